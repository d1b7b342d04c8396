// Fuzzes the .npy reader.
#include "file_input.hpp"
#include "formats/input.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  // The dtype lets float16 through.
  read_as_input({reinterpret_cast<const char*>(data), size},
                {.format = "npy", .dtype = flowrun::DType::float32});
  return 0;
}
