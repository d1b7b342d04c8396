// Fuzzes the descriptions of ImageJ, OME and tifffile, in a file of six sound pages.
#include <tuple>

#include "file_input.hpp"

namespace {

std::string file_with(std::string_view description) {
  constexpr std::uint32_t pages = 6;
  constexpr std::uint32_t pixels = 8;
  constexpr std::uint32_t text = pixels + pages * 12;
  std::string file = "II*";
  const auto append = [&](auto number) {
    file.append(reinterpret_cast<const char*>(&number), sizeof number);
  };
  append(std::uint8_t{0});
  const auto length = static_cast<std::uint32_t>(description.size() + 1);
  append(text + length);
  for (std::uint8_t value = 0; value < pages * 12; ++value) append(value);
  file.append(description).push_back('\0');
  for (std::uint32_t page = 0; page < pages; ++page) {
    using Entry = std::tuple<std::uint16_t, std::uint16_t, std::uint32_t, std::uint32_t>;
    const std::initializer_list<Entry> entries{
        {256, 4, 1, 4}, {257, 4, 1, 3},         {258, 3, 1, 8},
        {262, 3, 1, 1}, {270, 2, length, text}, {273, 4, 1, pixels + page * 12},
        {279, 4, 1, 12}};
    append(static_cast<std::uint16_t>(entries.size()));
    for (const Entry& entry : entries)
      std::apply([&](auto... part) { (append(part), ...); }, entry);
    append(static_cast<std::uint32_t>(page + 1 < pages ? file.size() + 4 : 0));
  }
  return file;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string file = file_with({reinterpret_cast<const char*>(data), size});
  read_as_input(file, {.format = "tif"});
  read_as_input(file, {.format = "tif", .decode = false, .series = 0});
  read_as_input(file, {.format = "tif", .decode = true, .axes = "XCTZY", .series = 0});
  return 0;
}
