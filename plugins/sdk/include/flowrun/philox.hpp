// The bits behind the RANDOM instruction: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
#pragma once

#include <array>
#include <cstdint>

namespace flowrun::sdk {

using PhiloxBlock = std::array<uint32_t, 4>;

constexpr PhiloxBlock philox(PhiloxBlock counter, uint64_t key) {
  auto key_low = static_cast<uint32_t>(key);
  auto key_high = static_cast<uint32_t>(key >> 32);
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * counter[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * counter[2];
    counter = {
        static_cast<uint32_t>(second >> 32) ^ counter[1] ^ key_low, static_cast<uint32_t>(second),
        static_cast<uint32_t>(first >> 32) ^ counter[3] ^ key_high, static_cast<uint32_t>(first)};
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
  return counter;
}

// The uint32, or if `wide` the uint64, at one address of a stream.
constexpr uint64_t random_bits(uint64_t key, uint32_t stream, uint64_t address, bool wide) {
  const uint64_t block = address / (wide ? 2 : 4);
  const PhiloxBlock words =
      philox({static_cast<uint32_t>(block), static_cast<uint32_t>(block >> 32), stream, 0}, key);
  if (!wide) return words[address % 4];
  const uint64_t low = 2 * (address % 2);
  return words[low] | uint64_t{words[low + 1]} << 32;
}

}  // namespace flowrun::sdk
