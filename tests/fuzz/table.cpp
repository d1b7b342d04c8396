// Fuzzes the reader of text tables. The first two bytes choose the input's keys.
#include "file_input.hpp"
#include "formats/input.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size < 2) return 0;
  flowrun::formats::InputSpec spec{.format = "csv"};
  unsigned choices = data[0] * 256U + data[1];
  const auto choose = [&](std::size_t count) {
    return std::exchange(choices, choices / count) % count;
  };
  if (const auto column = choose(6); column > 0)
    spec.column = static_cast<std::int64_t>(column) - 3;
  if (spec.column && std::get<std::int64_t>(*spec.column) == -2) spec.column = "signal";
  if (const auto skip = choose(4); skip > 0) spec.skip = skip - 1;
  if (const auto separator = choose(8); separator > 3) spec.separator = {",;\t "[separator - 4]};
  if (const auto decimal = choose(4); decimal > 1) spec.decimal = {".,"[decimal - 2]};
  if (const auto dtype = choose(16); dtype > 4) spec.dtype = flowrun::all_dtypes.at(dtype - 5);
  read_as_input({reinterpret_cast<const char*>(data) + 2, size - 2}, spec);
  return 0;
}
