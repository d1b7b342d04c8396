// Fuzzes the reader of text tables. The first four bytes choose the input's keys.
#include <cstring>

#include "file_input.hpp"
#include "formats/input.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size < 4) return 0;
  flowrun::formats::InputSpec spec{.format = "csv"};
  std::uint32_t choices = 0;
  std::memcpy(&choices, data, sizeof choices);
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
  if (const auto rows = choose(8); rows > 3) spec.rows = rows - 4;
  if (const auto blank = choose(4); blank > 1) spec.blank = blank == 2 ? "nan" : "skip";
  if (choose(4) == 3) spec.missing = {{"-999", "oops"}};
  if (const auto encoding = choose(8); encoding > 5)
    spec.encoding = encoding == 6 ? "utf-16" : "latin1";
  if (!spec.column && choose(2) == 1) spec.table = true;
  read_as_input({reinterpret_cast<const char*>(data) + 4, size - 4}, spec);
  return 0;
}
