// Fuzzes the .npy reader.
#include "file_input.hpp"
#include "formats/input.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  read_as_input({reinterpret_cast<const char*>(data), size}, {.format = "npy"});
  return 0;
}
