// The checksums by which reports know files again.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace flowrun::formats {

/// "xxh3:9a1f03c2d4e5b677"
std::string checksum_of_bytes(std::string_view bytes);

/// The same for a file's content, or for a store's files. Throws an Error where it cannot be read.
std::string checksum_of_file(const std::string& path);

/// That of a store, from the checksum of each file by its path there.
std::string checksum_of_store(const std::map<std::string, std::string>& files);

/// The checksum of a file that several threads write in any order, taken while the bytes are still
/// in their caches. XXH3 sums each block of 1 KiB by itself, so only the mixing of those sums has
/// to go in order.
class RunningChecksum {
 public:
  RunningChecksum();

  /// A part that comes early waits as a sixteenth of its bytes. Beyond `room` for those, the
  /// farthest are left to `finish`.
  void add(std::int64_t offset, std::string_view bytes, std::int64_t room);
  /// Reads from the finished file what was not added, or all of it where a place came twice.
  std::string finish(const std::string& path);

 private:
  struct alignas(64) Sums : std::array<std::uint64_t, 8> {};
  struct Part {
    std::string head;  ///< the bytes before its first whole block
    std::vector<Sums> blocks;
    std::string tail;
    std::int64_t end = 0;
  };

  void restart();
  void append(const Part& part);
  void mix(const Sums& block);

  std::mutex guard_;
  Sums mixed_{};
  Sums before_last_{};  ///< since XXH3 treats the last block differently
  std::string begun_block_;
  std::int64_t done_ = 0;
  std::int64_t given_up_from_ = std::numeric_limits<std::int64_t>::max();
  std::multimap<std::int64_t, Part> waiting_;
  std::int64_t waiting_bytes_ = 0;
};

}  // namespace flowrun::formats
