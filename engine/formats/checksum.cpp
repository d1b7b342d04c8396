#include "formats/checksum.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

#include "core/host_memory.hpp"
#include "formats/io/file.hpp"
#include "formats/io/parallel.hpp"

namespace flowrun::formats {
namespace {

constexpr std::int64_t stripe_length = 64;
constexpr std::int64_t hashed_block = 16 * stripe_length;
const auto* const last_secret = XXH3_kSecret + sizeof XXH3_kSecret - stripe_length;

std::string checksum_text(XXH64_hash_t hash) { return fmt::format("xxh3:{:016x}", hash); }

void add_stripes(std::uint64_t* sums, const char* bytes, std::int64_t count) {
  for (std::int64_t stripe = 0; stripe < count; ++stripe, bytes += stripe_length) {
    __builtin_prefetch(bytes + 2 * hashed_block);
    XXH3_accumulate_512(sums, bytes, XXH3_kSecret + 8 * stripe);
  }
}

/// What a part takes while it waits.
std::int64_t waiting_size(std::int64_t bytes) { return bytes / 16 + 2 * hashed_block; }

}  // namespace

std::string checksum_of_bytes(std::string_view bytes) {
  return checksum_text(XXH3_64bits(bytes.data(), bytes.size()));
}

std::string checksum_of_file(const std::string& path) {
  if (!is_store(path)) return RunningChecksum().finish(path);
  const std::vector<std::string> names = files_of_store(path);
  std::vector<std::string> checksums(names.size());
  for_each_piece(std::ssize(names), [&](std::int64_t piece) {
    const auto file = static_cast<std::size_t>(piece);
    checksums[file] = RunningChecksum().finish(path + '/' + names[file]);
  });
  std::map<std::string, std::string> files;
  for (std::size_t file = 0; file < names.size(); ++file) files[names[file]] = checksums[file];
  return checksum_of_store(files);
}

std::string checksum_of_store(const std::map<std::string, std::string>& files) {
  std::string lines;
  for (const auto& [name, checksum] : files) lines += fmt::format("{} {}\n", checksum, name);
  return checksum_of_bytes(lines);
}

RunningChecksum::RunningChecksum() { restart(); }

void RunningChecksum::restart() {
  mixed_ = {{XXH3_INIT_ACC}};
  begun_block_.clear();
  done_ = 0;
}

void RunningChecksum::add(std::int64_t offset, std::string_view bytes, std::int64_t room) {
  if (const std::lock_guard lock(guard_); bytes.empty() || offset >= given_up_from_) return;
  Part part{.end = offset + std::ssize(bytes)};
  part.head = bytes.substr(0, static_cast<std::size_t>(-offset & (hashed_block - 1)));
  bytes.remove_prefix(part.head.size());
  part.blocks.resize(bytes.size() / hashed_block);
  for (Sums& block : part.blocks) {
    Sums sums{};
    add_stripes(sums.data(), bytes.data(), hashed_block / stripe_length);
    block = sums;
    bytes.remove_prefix(hashed_block);
  }
  part.tail = bytes;

  const std::lock_guard lock(guard_);
  waiting_bytes_ += waiting_size(part.end - offset);
  waiting_.emplace(offset, std::move(part));
  while (!waiting_.empty() && (waiting_.begin()->first <= done_ || waiting_bytes_ > room)) {
    const bool is_due = waiting_.begin()->first <= done_;
    const auto next = waiting_.extract(is_due ? waiting_.begin() : std::prev(waiting_.end()));
    waiting_bytes_ -= waiting_size(next.mapped().end - next.key());
    if (next.key() < done_) {
      restart();
      given_up_from_ = 0;
    } else if (!is_due) {
      given_up_from_ = std::min(given_up_from_, next.key());
    } else if (next.mapped().end <= given_up_from_) {
      append(next.mapped());
    }
  }
}

void RunningChecksum::append(const Part& part) {
  begun_block_ += part.head;
  if (std::ssize(begun_block_) == hashed_block) {
    Sums sums{};
    add_stripes(sums.data(), begun_block_.data(), hashed_block / stripe_length);
    mix(sums);
    begun_block_.clear();
  }
  for (const Sums& block : part.blocks) mix(block);
  begun_block_ += part.tail;
  done_ = part.end;
}

void RunningChecksum::mix(const Sums& block) {
  before_last_ = mixed_;
  for (std::size_t lane = 0; lane < block.size(); ++lane) mixed_[lane] += block[lane];
  XXH3_scrambleAcc(mixed_.data(), last_secret);
}

std::string RunningChecksum::finish(const std::string& path) {
  constexpr std::int64_t fits_the_cache = 96 << 10;
  constexpr std::int64_t read_together = 64 << 20;
  constexpr std::int64_t unlimited = std::numeric_limits<std::int64_t>::max();
  const InFile file(path);
  const std::int64_t size = file.size();
  if (size <= hashed_block) return checksum_of_bytes(file.text(0, size));

  if (done_ > size) restart();
  waiting_.clear();
  waiting_bytes_ = 0;
  given_up_from_ = unlimited;
  while (done_ < size) {
    const std::int64_t start = done_;
    const std::int64_t bytes = std::min(read_together, size - start);
    const auto read_piece = [&](std::int64_t piece) {
      const std::int64_t count = std::min(fits_the_cache, bytes - piece * fits_the_cache);
      const HostBlock block = allocate_host(count);
      file.read(start + piece * fits_the_cache, count, block.get());
      add(start + piece * fits_the_cache,
          {reinterpret_cast<const char*>(block.get()), static_cast<std::size_t>(count)}, unlimited);
    };
    for_each_piece((bytes - 1) / fits_the_cache + 1, read_piece);
  }

  // The last stripe ends with the file, so it may reach back into the block before.
  const std::int64_t rest = (size - 1) % hashed_block + 1;
  const std::string end = file.text(size - hashed_block, hashed_block);
  Sums sums = rest == hashed_block ? before_last_ : mixed_;
  add_stripes(sums.data(), end.data() + hashed_block - rest, (rest - 1) / stripe_length);
  XXH3_accumulate_512(sums.data(), end.data() + hashed_block - stripe_length,
                      last_secret - XXH_SECRET_LASTACC_START);
  return checksum_text(XXH3_mergeAccs(sums.data(), XXH3_kSecret + XXH_SECRET_MERGEACCS_START,
                                      static_cast<std::uint64_t>(size) * XXH_PRIME64_1));
}

}  // namespace flowrun::formats
