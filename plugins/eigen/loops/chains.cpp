// Runs of float arithmetic whose running value stays in registers. Each operation rounds by itself.
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "loops/level.hpp"

namespace flowrun::eigen::LEVEL {
namespace {

/// A product of two floats is exact in a double, so it still rounds once.
template <bool Widens, class V>
[[gnu::always_inline]] inline V times(V a, V b) {
  if constexpr (Widens && !std::is_scalar_v<V>) {
    using Wide = Vector<double, 2 * sizeof(V)>;
    return __builtin_convertvector(
        __builtin_convertvector(a, Wide) * __builtin_convertvector(b, Wide), V);
  } else {
    return a * b;
  }
}

/// Since the last call. Intel's processors take a hundred times as long over a product with a
/// denormal, and fields that decay are full of them.
bool has_met_slow_denormals() {
#ifdef __x86_64__
  constexpr unsigned flags = _MM_EXCEPT_DENORM | _MM_EXCEPT_UNDERFLOW;
  if (__builtin_cpu_is("intel") == 0 || (_mm_getcsr() & flags) == 0) return false;
  _mm_setcsr(_mm_getcsr() & ~flags);
  return true;
#else
  return false;
#endif
}

/// Takes `Size` values of the type V, which is T or a vector of it, through all links.
template <class T, class V, int Size, bool Widens = false>
[[gnu::always_inline]] inline void follow(std::span<const Link> links, Count start) {
  constexpr Count lanes = std::is_scalar_v<V> ? 1 : lanes_of<T>;
  V held[Size] = {};
  for (const Link& link : links) {
    T* const values = static_cast<T*>(link.values);
    const auto update = [&](auto operation) {
      if (link.is_scalar) {
        const V scalar = *values - V{};
#pragma GCC unroll 16
        for (int k = 0; k < Size; ++k) held[k] = operation(held[k], scalar);
        return;
      }
#pragma GCC unroll 16
      for (int k = 0; k < Size; ++k) {
        V operand;
        std::memcpy(&operand, values + start + k * lanes, sizeof operand);
        held[k] = operation(held[k], operand);
      }
    };
    switch (link.kind) {
      case Link::Kind::load: update([](V /*own*/, V other) { return other; }); break;
      case Link::Kind::add: update([](V own, V other) { return own + other; }); break;
      case Link::Kind::subtract: update([](V own, V other) { return own - other; }); break;
      case Link::Kind::subtract_from: update([](V own, V other) { return other - own; }); break;
      case Link::Kind::multiply:
        update([](V own, V other) { return times<Widens>(own, other); });
        break;
      case Link::Kind::divide: update([](V own, V other) { return own / other; }); break;
      case Link::Kind::divide_into: update([](V own, V other) { return other / own; }); break;
      case Link::Kind::square:
#pragma GCC unroll 16
        for (int k = 0; k < Size; ++k) held[k] = times<Widens>(held[k], held[k]);
        break;
      case Link::Kind::store:
#pragma GCC unroll 16
        for (int k = 0; k < Size; ++k) {
          const V result = held[k];
          std::memcpy(values + start + k * lanes, &result, sizeof result);
        }
    }
  }
}

template <class T>
bool follow_all(std::span<const Link> links, Count start, Count end, bool widens) {
  constexpr bool can_widen = std::is_same_v<T, float>;
  if constexpr (can_widen) {
    for (; widens && start + 4 * lanes_of<T> <= end; start += 4 * lanes_of<T>)
      follow<T, Vector<T>, 4, true>(links, start);
    for (; widens && start + lanes_of<T> <= end; start += lanes_of<T>)
      follow<T, Vector<T>, 1, true>(links, start);
  }
  // Half of the registers, which is enough to hide the cost of choosing an operation.
  constexpr int most = vector_bytes == 64 ? 16 : 8;
  for (; start + most * lanes_of<T> <= end; start += most * lanes_of<T>)
    follow<T, Vector<T>, most>(links, start);
  for (; start + 4 * lanes_of<T> <= end; start += 4 * lanes_of<T>)
    follow<T, Vector<T>, 4>(links, start);
  for (; start + lanes_of<T> <= end; start += lanes_of<T>) follow<T, Vector<T>, 1>(links, start);
  for (; start < end; ++start) follow<T, T, 1>(links, start);
  return can_widen && has_met_slow_denormals();
}

}  // namespace

Chain chain_loop(flowrun_dtype dtype) {
  return dtype == FLOWRUN_FLOAT32 ? follow_all<float> : follow_all<double>;
}

}  // namespace flowrun::eigen::LEVEL
