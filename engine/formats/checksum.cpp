#include "formats/checksum.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

#include "core/host_array.hpp"
#include "formats/io/file.hpp"

namespace flowrun::formats {
namespace {

std::string checksum_text(XXH64_hash_t hash) { return fmt::format("xxh3:{:016x}", hash); }

}  // namespace

std::string checksum_of_bytes(std::string_view bytes) {
  return checksum_text(XXH3_64bits(bytes.data(), bytes.size()));
}

std::string checksum_of_file(const std::string& path) {
  constexpr std::int64_t fits_the_cache = 96 << 10;
  const InFile file(path);
  const HostBlock block = allocate_host(std::min(fits_the_cache, file.size()));
  XXH3_state_t state{};
  XXH3_64bits_reset(&state);
  for (std::int64_t offset = 0; offset < file.size(); offset += fits_the_cache) {
    const std::int64_t bytes = std::min(fits_the_cache, file.size() - offset);
    file.read(offset, bytes, block.get());
    XXH3_64bits_update(&state, block.get(), static_cast<std::size_t>(bytes));
  }
  return checksum_text(XXH3_64bits_digest(&state));
}

}  // namespace flowrun::formats
