// Fuzzes Zarr stores: an image's metadata, its array's, and a chunk, with a zero byte between.
#include <fstream>

#include "file_input.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::string_view rest(reinterpret_cast<const char*>(data), size);
  const auto take = [&rest] {
    const std::string_view part = rest.substr(0, rest.find('\0'));
    rest.remove_prefix(std::min(part.size() + 1, rest.size()));
    return part;
  };
  std::filesystem::remove_all("input.zarr");
  std::filesystem::create_directories("input.zarr/0");
  std::ofstream("input.zarr/zarr.json") << take();
  const std::string_view array = take();
  const bool is_version_2 = array.find("dtype") != array.npos;
  std::ofstream(is_version_2 ? "input.zarr/0/.zarray" : "input.zarr/0/zarr.json") << array;
  std::ofstream("input.zarr/0/0.0") << rest;
  check_input({.path = "input.zarr"}, true);
  check_input({.path = "input.zarr/0", .decode = true, .axes = "XCY"}, true);
  return 0;
}
