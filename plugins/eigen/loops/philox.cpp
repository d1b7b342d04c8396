// RANDOM: Philox4x32-10, with a block in each 64-bit lane of a few vectors.
#include <algorithm>
#include <array>

#include "loops/level.hpp"

#ifdef __SSE2__
#include <immintrin.h>
#endif

namespace flowrun::eigen::LEVEL {
namespace {

/// A word in the lower half of each lane; the upper half may hold anything.
using Words = Vector<std::uint64_t>;
constexpr std::uint64_t low_half = 0xffffffff;

Words multiply_words(Words a, std::uint64_t factor) {
#if defined(__AVX512F__)
  return Words(_mm512_maskz_mul_epu32(0xff, __m512i(a), __m512i(splat(factor))));
#elif defined(__AVX2__)
  return Words(_mm256_mul_epu32(__m256i(a), __m256i(splat(factor))));
#elif defined(__SSE2__)
  return Words(_mm_mul_epu32(__m128i(a), __m128i(splat(factor))));
#else
  return (a & low_half) * factor;
#endif
}

/// Independent vectors in flight, to hide the latency of a round.
constexpr int philox_groups = vector_bytes == 64 ? 4 : 2;
constexpr Count philox_batch = philox_groups * lanes_of<std::uint64_t>;

/// Writes the blocks from number `first` on, each as two pairs of words.
void philox_blocks(std::byte* out, std::uint64_t first, const RandomKey& random) {
  std::array<std::array<Words, 4>, philox_groups> state;
  for (int group = 0; group < philox_groups; ++group) {
    const Words number = lane_numbers<std::uint64_t>() + (first + group * lanes_of<std::uint64_t>);
    state[group] = {number, number >> 32, splat<std::uint64_t>(random.stream), Words{}};
  }
  Words key_low = splat(random.key);
  Words key_high = key_low >> 32;
#pragma GCC unroll 10
  for (int round = 0; round < 10; ++round) {
    for (auto& words : state) {
      const Words even = multiply_words(words[0], 0xD2511F53);
      const Words odd = multiply_words(words[2], 0xCD9E8D57);
      words = {(odd >> 32) ^ words[1] ^ key_low, odd, (even >> 32) ^ words[3] ^ key_high, even};
    }
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
  for (const auto& words : state) {
    const Words front = (words[0] & low_half) | words[1] << 32;
    const Words back = (words[2] & low_half) | words[3] << 32;
    for (const Words half : {interleaved<0>(front, back), interleaved<1>(front, back)}) {
      std::memcpy(out, &half, sizeof half);
      out += sizeof half;
    }
  }
}

template <class T>
void random_patch(void* out, const void* source, const Patch& patch) {
  static_assert(std::endian::native == std::endian::little);
  constexpr Count per_block = 16 / sizeof(T);
  constexpr Count per_batch = per_block * philox_batch;
  const auto& key = *static_cast<const RandomKey*>(source);
  std::array<std::byte, 16 * philox_batch> batch;
  Count held = -1;
  auto* to = static_cast<T*>(out);
  for (Count row = 0; row < patch.rows; ++row) {
    for (Count column = 0; column < patch.columns;) {
      const Count address = patch.first + row * patch.row_stride + column * patch.stride;
      const Count number = address / per_batch;
      const Count skip = address % per_batch;
      const Count run = patch.stride == 1 ? std::min(per_batch - skip, patch.columns - column) : 1;
      if (run == per_batch) {
        philox_blocks(reinterpret_cast<std::byte*>(to), number * philox_batch, key);
      } else {
        if (std::exchange(held, number) != number) {
          philox_blocks(batch.data(), number * philox_batch, key);
        }
        std::memcpy(to, batch.data() + skip * sizeof(T), run * sizeof(T));
      }
      to += run;
      column += run;
    }
  }
}

}  // namespace

Fetch random_loop(flowrun_dtype dtype) {
  return dtype == FLOWRUN_UINT32 ? random_patch<std::uint32_t> : random_patch<std::uint64_t>;
}

}  // namespace flowrun::eigen::LEVEL
