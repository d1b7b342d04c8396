// Runs of float arithmetic whose running value stays in registers. Each operation rounds by itself.
#include "loops/level.hpp"

namespace flowrun::eigen::LEVEL {
namespace {

/// Takes `Size` values of the type V, which is T or a vector of it, through all links.
template <class T, class V, int Size>
[[gnu::always_inline]] inline void follow(std::span<const Link> links, Count start) {
  constexpr Count lanes = sizeof(V) / sizeof(T);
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
      case Link::Kind::multiply: update([](V own, V other) { return own * other; }); break;
      case Link::Kind::divide: update([](V own, V other) { return own / other; }); break;
      case Link::Kind::divide_into: update([](V own, V other) { return other / own; }); break;
      case Link::Kind::square:
#pragma GCC unroll 16
        for (int k = 0; k < Size; ++k) held[k] *= held[k];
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
void follow_all(std::span<const Link> links, Count start, Count end) {
  // Half of the registers, which is enough to hide the cost of choosing an operation.
  constexpr int most = vector_bytes == 64 ? 16 : 8;
  for (; start + most * lanes_of<T> <= end; start += most * lanes_of<T>)
    follow<T, Vector<T>, most>(links, start);
  for (; start + 4 * lanes_of<T> <= end; start += 4 * lanes_of<T>)
    follow<T, Vector<T>, 4>(links, start);
  for (; start + lanes_of<T> <= end; start += lanes_of<T>) follow<T, Vector<T>, 1>(links, start);
  for (; start < end; ++start) follow<T, T, 1>(links, start);
}

}  // namespace

Chain chain_loop(flowrun_dtype dtype) {
  return dtype == FLOWRUN_FLOAT32 ? follow_all<float> : follow_all<double>;
}

}  // namespace flowrun::eigen::LEVEL
