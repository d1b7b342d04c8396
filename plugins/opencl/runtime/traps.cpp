#include "runtime/traps.hpp"

#include <algorithm>
#include <utility>

namespace flowrun::opencl {
namespace {

constexpr std::size_t trap_slots = 4096;
constexpr std::uint64_t no_trap = ~std::uint64_t{0};

}  // namespace

TrapLog::Slot TrapLog::claim(std::uint64_t tag, std::uint32_t poisons) {
  if (!words_.memory) {
    words_ = context_.allocate(trap_slots * sizeof no_trap);
    clear();
  }
  if (claims_.size() == trap_slots) collect();
  claims_.push_back({tag, poisons});
  return {words_.memory.get(), static_cast<cl_uint>(claims_.size() - 1)};
}

std::optional<flowrun_trap> TrapLog::take() {
  if (!claims_.empty()) collect();
  return std::exchange(first_, std::nullopt);
}

void TrapLog::collect() {
  const std::vector<Claim> claims = std::exchange(claims_, {});
  std::vector<std::uint64_t> words(claims.size());
  context_.download(words.data(), words_.memory.get(), 0, words.size() * sizeof no_trap);
  const auto word = std::ranges::find_if(words, [](std::uint64_t w) { return w != no_trap; });
  if (word == words.end()) return;
  clear();
  if (first_) return;
  const Claim& claim = claims[word - words.begin()];
  // Without 64-bit atomics, kernels lower only the low half.
  const std::uint64_t key = context_.traits().has_int64_atomics ? *word : *word & UINT32_MAX;
  first_ = {.size = sizeof(flowrun_trap),
            .instruction = static_cast<std::uint32_t>(key % claim.poisons),
            .tag = claim.tag,
            .position = static_cast<std::int64_t>(key / claim.poisons)};
}

void TrapLog::clear() {
  context_.fill(words_.memory.get(), 0, words_.bytes, no_trap, sizeof no_trap);
}

}  // namespace flowrun::opencl
