// Fuzzes JPEG files, with their Exif data.
#include "file_input.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  read_as_input({reinterpret_cast<const char*>(data), size}, {.format = "jpg"}, true);
  return 0;
}
