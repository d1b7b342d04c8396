// Loops between values and the unsigned keys that sort as they do.
#include "loops/elementwise.hpp"

namespace flowrun::eigen::LEVEL {
namespace {

template <class T>
using KeyOf = std::conditional_t<sizeof(T) == 1, std::uint16_t, Bits<T>>;

template <class T>
constexpr Bits<T> sign_bit = std::is_signed_v<T> ? Bits<T>{1} << (bit_count<T> - 1) : 0;

template <class T>
KeyOf<T> key_of(T value) {
  const auto bits = std::bit_cast<Bits<T>>(value);
  if constexpr (Float<T>) {
    return (bits & sign_bit<T>) != 0 && !is_nan(value) ? ~bits : bits | sign_bit<T>;
  }
  return bits ^ sign_bit<T>;
}

template <class T>
T value_of(KeyOf<T> key) {
  const bool was_negative_float = Float<T> && (key & sign_bit<T>) == 0;
  return std::bit_cast<T>(static_cast<Bits<T>>(was_negative_float ? ~key : key ^ sign_bit<T>));
}

template <class T>
void encode(void* keys, const void* values, Count count) {
  unary<T, key_of<T>>(keys, values, nullptr, nullptr, count);
}

template <class T>
void decode(void* values, const void* keys, Count count) {
  unary<KeyOf<T>, value_of<T>>(values, keys, nullptr, nullptr, count);
}

template <class T>
void encode_placed(void* keys, const void* values, Count count, Count first, Count step) {
  auto* to = static_cast<std::uint64_t*>(keys);
  const auto* from = static_cast<const T*>(values);
  auto place = static_cast<std::uint64_t>(first);
  INDEPENDENT
  for (Count i = 0; i < count; ++i, place += step) {
    const T plain_zero = from[i] + T{0};
    const std::uint64_t key = is_nan(from[i]) ? highest<KeyOf<T>> : key_of(plain_zero);
    if constexpr (sizeof(T) == 8) {
      to[2 * i] = place;
      to[2 * i + 1] = key;
    } else {
      to[i] = key << 32 | place;
    }
  }
}

template <bool Wide>
void decode_places(void* places, const void* keys, Count count) {
  auto* to = static_cast<std::uint64_t*>(places);
  const auto* from = static_cast<const std::uint64_t*>(keys);
  INDEPENDENT
  for (Count i = 0; i < count; ++i) to[i] = Wide ? from[2 * i] : from[i] & 0xffffffff;
}

template <class Key>
void find_cells(std::uint16_t* cells, const void* keys, Count count, const void* range, int shift) {
  const auto* from = static_cast<const Key*>(keys);
  const Key low = static_cast<const Key*>(range)[0];
  const Key high = static_cast<const Key*>(range)[1];
  INDEPENDENT
  for (Count i = 0; i < count; ++i) {
    cells[i] = static_cast<std::uint16_t>((lesser(greater(from[i], low), high) - low) >> shift);
  }
}

}  // namespace

KeyLoops key_loops(flowrun_dtype dtype) {
  return with_element(dtype, []<class T>(T) {
    return KeyLoops{encode<T>, decode<T>, encode_placed<T>, decode_places<sizeof(T) == 8>};
  });
}

FindCells cell_loop(Count key_bytes) {
  switch (key_bytes) {
    case 2: return find_cells<std::uint16_t>;
    case 4: return find_cells<std::uint32_t>;
    case 8: return find_cells<std::uint64_t>;
    default: return find_cells<__uint128_t>;
  }
}

}  // namespace flowrun::eigen::LEVEL
