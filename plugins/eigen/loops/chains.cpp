// Runs of float arithmetic whose running value stays in registers. Each operation rounds by itself.
#include "loops/intrinsics.hpp"

namespace flowrun::eigen::LEVEL {
namespace {

/// A product of two floats is exact in a double, so it still rounds once.
template <bool Widens, class V>
[[gnu::always_inline]] inline V times(V a, V b) {
  if constexpr (Widens) {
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

/// Hides how an address was found. GCC would else keep an offset for each vector in a register.
template <class T>
[[gnu::always_inline]] inline T* opaque(T* address) {
  asm("" : "+r"(address));
  return address;
}

/// `Size` vectors on their way through the links. A single one has only `count` lanes.
template <class T, int Size, bool Widens>
class Running {
 public:
  [[gnu::always_inline]] static void follow(std::span<const Link> links, Count start, Count count) {
    Running running(start, count);
    for (const Link& link : links) {
      running.choose(link, std::make_integer_sequence<int, codes>{});
      if (link.out != nullptr) running.put(opaque(static_cast<T*>(*link.out) + start));
    }
  }

 private:
  using V = Vector<T>;
  using enum Link::Kind;
  using enum Link::Operand;
  static constexpr int codes = Link::code_of(square, a) + 1;

  Running(Count start, Count count) : start_(start), count_(count) {}

  /// Compilers make one jump of it.
  template <int... Code>
  [[gnu::always_inline]] void choose(const Link& link,
                                     std::integer_sequence<int, Code...> /*all*/) {
    const int code = link.code;
    (void)((code == Code &&
            (take<static_cast<Link::Kind>(Code / 8), static_cast<Link::Operand>(Code % 8)>(link),
             true)) ||
           ...);
  }

  [[nodiscard, gnu::always_inline]] V vector_at(const T* values, int k) const {
    return Size == 1 ? load_lanes(values, count_) : LEVEL::load<T>(values + k * lanes_of<T>);
  }

  template <Link::Kind Kind, Link::Operand Operand>
  [[gnu::always_inline]] void take(const Link& link) {
    constexpr bool has_b = Operand > scalar_a;
    constexpr bool is_scalar = static_cast<int>(Operand) % 2 == 1;
    if constexpr (Kind <= multiply || !has_b) {
      const T* first = opaque(static_cast<const T*>(*link.a) + (is_scalar ? 0 : start_));
      const T* second = has_b ? opaque(static_cast<const T*>(*link.b) + start_) : nullptr;
      const V scalar = is_scalar ? splat(*first) : V{};
#pragma GCC unroll 16
      for (int k = 0; k < Size; ++k) {
        V& own = held_[k];
        V other = Kind == square ? own : is_scalar ? scalar : vector_at(first, k);
        if constexpr (Operand >= a_times_b) {
          other = times<Widens>(other, vector_at(second, k));
        } else if constexpr (Operand >= a_minus_b) {
          other -= vector_at(second, k);
        } else if constexpr (has_b) {
          other += vector_at(second, k);
        }
        if constexpr (Kind == Link::Kind::load) own = other;
        if constexpr (Kind == add) own += other;
        if constexpr (Kind == subtract) own -= other;
        if constexpr (Kind == subtract_from) own = other - own;
        if constexpr (Kind == multiply || Kind == square) own = times<Widens>(own, other);
        if constexpr (Kind == divide) own /= other;
        if constexpr (Kind == divide_into) own = other / own;
      }
    }
  }

  [[gnu::always_inline]] void put(T* out) const {
    if constexpr (Size == 1) return store_lanes(out, held_[0], count_);
#pragma GCC unroll 16
    for (int k = 0; k < Size; ++k) store<T>(out + k * lanes_of<T>, held_[k]);
  }

  V held_[Size] = {};
  Count start_;
  Count count_;
};

template <class T, bool Widens>
void follow_all(std::span<const Link> links, Count start, Count end) {
  constexpr Count lanes = lanes_of<T>;
  // Enough vectors to hide the cost of choosing an operation, and few enough to stay in registers.
  constexpr int most = vector_bytes == 64 ? 16 : 12;
  if constexpr (!Widens) {
    for (; start + most * lanes <= end; start += most * lanes)
      Running<T, most, Widens>::follow(links, start, lanes);
  }
  for (; start + 4 * lanes <= end; start += 4 * lanes)
    Running<T, 4, Widens>::follow(links, start, lanes);
  for (; start < end; start += lanes)
    Running<T, 1, Widens>::follow(links, start, std::min(lanes, end - start));
}

bool follow_floats(std::span<const Link> links, Count start, Count end, bool widens) {
  (widens ? follow_all<float, true> : follow_all<float, false>)(links, start, end);
  return has_met_slow_denormals();
}

bool follow_doubles(std::span<const Link> links, Count start, Count end, bool /*widens*/) {
  follow_all<double, false>(links, start, end);
  return false;
}

}  // namespace

Chain chain_loop(flowrun_dtype dtype) {
  return dtype == FLOWRUN_FLOAT32 ? follow_floats : follow_doubles;
}

}  // namespace flowrun::eigen::LEVEL
