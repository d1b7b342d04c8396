// Loops for running sums and products.
#pragma once

#include "loops/planes.hpp"

namespace flowrun::eigen::LEVEL {

/// Rows narrower than this are scanned a column at a time, with the state in registers.
inline constexpr Count narrow_scan = 8;

inline constexpr auto never_overflows = [](auto /*a*/, auto /*b*/) { return false; };

template <class C, class T, class Overflows>
Count scan_columns(PlanesOf<C> carry, const T* values, T* out, ScanShape shape,
                   Overflows overflows) {
  const Count line_size = shape.length * shape.inner;
  Count first = highest<Count>;
  for (Count line = 0; line < shape.lines; ++line) {
    for (Count column = 0; column < shape.inner; ++column) {
      auto state = line == 0 ? carry[column] : C::empty;
      for (Count i = line * line_size + column; i < (line + 1) * line_size; i += shape.inner) {
        const T value = values[i];
        if (overflows(C::result(state), value)) [[unlikely]] {
          first = std::min(first, i);
        }
        state = C::add(state, value, 0);
        out[i] = C::result(state);
      }
      carry.set(column, state);
    }
  }
  return first;
}

template <class C, class T, class Overflows>
Count scan_rows(Lanes lanes, const T* values, T* out, ScanShape shape, Overflows overflows) {
  const PlanesOf<C> carry(lanes);
  const Count inner = shape.inner;
  Count first = highest<Count>;
  for (Count row = 0; row < shape.lines * shape.length; ++row, values += inner, out += inner) {
    if (row > 0 && row % shape.length == 0) clear_lanes<C>(lanes, inner);
    Bits<T> any = 0;
    for (Count i = 0; i < inner; ++i) any |= overflows(C::result(carry[i]), values[i]);
    for (Count i = 0; any != 0 && i < inner; ++i) {
      if (overflows(C::result(carry[i]), values[i])) first = std::min(first, row * inner + i);
    }
    INDEPENDENT
    for (Count i = 0; i < inner; ++i) {
      const auto state = C::add(carry[i], values[i], 0);
      carry.set(i, state);
      out[i] = C::result(state);
    }
  }
  return first;
}

template <class C, class Overflows>
Count scan_values(Lanes carry, const void* values, void* out, ScanShape shape,
                  Overflows overflows) {
  const auto* from = static_cast<const typename C::Value*>(values);
  auto* to = static_cast<typename C::Value*>(out);
  const Count first = shape.inner < narrow_scan
                          ? scan_columns<C>(PlanesOf<C>(carry), from, to, shape, overflows)
                          : scan_rows<C>(carry, from, to, shape, overflows);
  return first == highest<Count> ? -1 : first;
}

template <class C>
Count wrapping_scan(Lanes carry, const void* values, void* out, ScanShape shape) {
  return scan_values<C>(carry, values, out, shape, never_overflows);
}

template <class C, class T>
Count checked_product_scan(Lanes carry, const void* values, void* out, ScanShape shape) {
  return scan_values<C>(carry, values, out, shape, [](auto a, auto b) {
    return multiply_overflows(static_cast<T>(a), static_cast<T>(b));
  });
}

/// Each lane becomes the sum of itself and the lanes before it.
template <std::size_t Distance = 1, class V, std::size_t... Lane>
V running_sums(V vector, std::index_sequence<Lane...> lanes) {
  if constexpr (Distance == sizeof...(Lane)) {
    return vector;
  } else {
    const V earlier = __builtin_shufflevector(V{}, vector, (sizeof...(Lane) + Lane - Distance)...);
    return running_sums<2 * Distance>(vector + earlier, lanes);
  }
}

/// Gives the line's total.
template <class Wide, class T>
Wide sum_along_line(Wide start, const T* values, T* out, Count length) {
  constexpr Count lanes = lanes_of<Wide>;
  using Narrow = Vector<T, lanes * sizeof(T)>;
  Vector<Wide> before = splat(start);
  Count i = 0;
  for (; i + lanes <= length; i += lanes) {
    __builtin_prefetch(out + i + block_length, 1);
    const auto sums = running_sums(load<Wide>(values + i), std::make_index_sequence<lanes>{});
    const Narrow results = __builtin_convertvector(before + sums, Narrow);
    std::memcpy(out + i, &results, sizeof results);
    before += sums[lanes - 1];
  }
  Wide total = before[0];
  for (; i < length; ++i) out[i] = static_cast<T>(total += values[i]);
  return total;
}

/// As wrapping_scan, with vectors along the lines where nothing lies beside them.
template <class C>
Count wrapping_sum_scan(Lanes lanes, const void* values, void* out, ScanShape shape) {
  using T = typename C::Value;
  if constexpr (sizeof(T) >= 4 && std::tuple_size_v<typename C::State> == 1) {
    if (shape.inner == 1) {
      const PlanesOf<C> carry(lanes);
      for (Count line = 0; line < shape.lines; ++line) {
        const Count start = line * shape.length;
        carry.set(0, {sum_along_line(std::get<0>(line == 0 ? carry[0] : C::empty),
                                     static_cast<const T*>(values) + start,
                                     static_cast<T*>(out) + start, shape.length)});
      }
      return -1;
    }
  }
  return wrapping_scan<C>(lanes, values, out, shape);
}

/// Each sum less its value is the sum before it, so overflow can be looked for afterwards.
template <class C, class T>
Count checked_sum_scan(Lanes carry, const void* values, void* out, ScanShape shape) {
  wrapping_sum_scan<C>(carry, values, out, shape);
  const auto* from = static_cast<const T*>(values);
  const auto* sums = static_cast<const T*>(out);
  const auto overflows = [&](Count i) {
    return add_overflows(wrapping_subtract(sums[i], from[i]), from[i]);
  };
  const Count count = shape.lines * shape.length * shape.inner;
  Bits<T> any = 0;
  for (Count i = 0; i < count; ++i) any |= overflows(i);
  if (any == 0) return -1;
  Count first = 0;
  while (!overflows(first)) ++first;
  return first;
}

}  // namespace flowrun::eigen::LEVEL
