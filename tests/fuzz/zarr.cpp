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
  // In memory, since a disk would take most of the time.
  const std::string store = "/dev/shm/flowrun-fuzz-" + std::to_string(getpid());
  std::filesystem::create_directories(store + "/0");
  std::ofstream(store + "/zarr.json") << take();
  const std::string_view array = take();
  const bool is_version_2 = array.find("dtype") != array.npos;
  std::ofstream(store + (is_version_2 ? "/0/.zarray" : "/0/zarr.json")) << array;
  std::ofstream(store + "/0/0.0") << rest;
  check_input({.path = store}, true);
  check_input({.path = store + "/0", .decode = true, .axes = "XCY"}, true);
  std::filesystem::remove_all(store);
  return 0;
}
