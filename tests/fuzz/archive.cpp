// Fuzzes the readers of workbooks and .npz archives. The first byte chooses which, and how.
#include "file_input.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size == 0) return 0;
  flowrun::formats::InputSpec spec{.format = data[0] % 3 == 0 ? "npz" : "xlsx"};
  if (data[0] % 3 == 1) spec.table = true;
  read_as_input({reinterpret_cast<const char*>(data) + 1, size - 1}, spec, true);
  return 0;
}
