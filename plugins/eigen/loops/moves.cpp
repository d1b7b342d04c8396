// Loops that move elements without looking at them: loads, addresses, gathers and selects.
#include <algorithm>
#include <array>

#include "loops/level.hpp"

namespace flowrun::eigen::LEVEL {
namespace {

/// Rows shorter than this are walked down their columns, so that the inner loop stays long.
constexpr Count short_row = 12;

template <int Stride, class T, class At>
void walk_fixed_row(T* out, Count first, Count columns, At at) {
  INDEPENDENT
  for (Count i = 0; i < columns; ++i) out[i] = at(first + i * Stride);
}

template <class T, class At>
void walk_row(T* out, Count first, Count columns, Count stride, At at) {
  switch (stride) {
    case -1: return walk_fixed_row<-1>(out, first, columns, at);
    case 0: return walk_fixed_row<0>(out, first, columns, at);
    case 1: return walk_fixed_row<1>(out, first, columns, at);
    case 2: return walk_fixed_row<2>(out, first, columns, at);
    case 3: return walk_fixed_row<3>(out, first, columns, at);
    case 4: return walk_fixed_row<4>(out, first, columns, at);
    default:
      for (Count i = 0; i < columns; ++i) out[i] = at(first + i * stride);
  }
}

template <int Columns, class T, class At>
void repeat_each(T* out, const Patch& patch, At at) {
  const Count first = patch.first;
  const Count rows = patch.rows;
  INDEPENDENT
  for (Count row = 0; row < rows; ++row) {
    for (int column = 0; column < Columns; ++column) out[row * Columns + column] = at(first + row);
  }
}

/// Fills rows that each repeat one value with whole vectors, which spill into the rows after them.
/// So it leaves the last rows, and says how many it has filled.
template <class T, class At>
Count splat_rows(T* out, const Patch& patch, At at) {
  const auto [first, rows, row_stride, columns, stride] = patch;
  const Count filled = std::max<Count>(0, rows - 1 - lanes_of<T> / columns);
  for (Count row = 0; row < filled; ++row) {
    const Vector<T> value = splat<T>(at(first + row * row_stride));
    for (Count i = 0; i < columns; i += lanes_of<T>) store(out + row * columns + i, value);
  }
  return filled;
}

template <class T, class At>
void walk_patch(T* out, Patch patch, At at) {
  if (patch.stride == 0 && patch.row_stride == 1) {
    if (patch.columns == 2) return repeat_each<2>(out, patch, at);
    if (patch.columns == 3) return repeat_each<3>(out, patch, at);
    if (patch.columns == 4) return repeat_each<4>(out, patch, at);
  }
  if (patch.stride == 0 && patch.rows > 1 && patch.columns > 1) {
    const Count filled = splat_rows(out, patch, at);
    out += filled * patch.columns;
    patch.first += filled * patch.row_stride;
    patch.rows -= filled;
  }
  const auto [first, rows, row_stride, columns, stride] = patch;
  if (columns < short_row && rows > columns) {
    for (Count column = 0; column < columns; ++column) {
      for (Count row = 0; row < rows; ++row) {
        out[row * columns + column] = at(first + row * row_stride + column * stride);
      }
    }
    return;
  }
  for (Count row = 0; row < rows; ++row) {
    walk_row(out + row * columns, first + row * row_stride, columns, stride, at);
  }
}

/// Transposes a square whose sides are 16 bytes long.
template <class T>
void turn_square(T* out, Count out_pitch, const T* in, Count in_pitch) {
  constexpr int side = 16 / sizeof(T);
  std::array<Vector<T, 16>, side> rows;
  for (int k = 0; k < side; ++k) std::memcpy(&rows[k], in + k * in_pitch, 16);
#pragma GCC unroll 4
  for (int round = 1; round < side; round *= 2) {
    const auto old = rows;
#pragma GCC unroll 8
    for (int k = 0; k < side / 2; ++k) {
      rows[2 * k] = interleaved<0>(old[k], old[k + side / 2]);
      rows[2 * k + 1] = interleaved<1>(old[k], old[k + side / 2]);
    }
  }
  for (int k = 0; k < side; ++k) std::memcpy(out + k * out_pitch, &rows[k], 16);
}

/// Loads a patch whose columns are contiguous, and is at least one square in size. The last
/// squares overlap those before them.
template <class T>
void load_turned(T* out, const T* in, Patch patch) {
  constexpr Count side = 16 / sizeof(T);
  constexpr Count columns_ahead = 16;
  // The processor sees for itself what comes next where columns lie close together.
  const bool is_spread = std::abs(patch.stride) > 8 * side;
  for (Count left = 0; left < patch.columns; left += side) {
    for (Count column = left + columns_ahead; is_spread && column < left + columns_ahead + side;
         ++column) {
      for (Count row = 0; row < patch.rows && column < patch.columns; row += 4 * side) {
        __builtin_prefetch(in + column * patch.stride + row, 0, 2);
      }
    }
    const Count column = std::min(left, patch.columns - side);
    for (Count top = 0; top < patch.rows; top += side) {
      const Count row = std::min(top, patch.rows - side);
      turn_square(out + row * patch.columns + column, patch.columns,
                  in + column * patch.stride + row, patch.stride);
    }
  }
}

template <class T>
void load_patch(void* out, const void* source, const Patch& patch) {
  const auto* array = static_cast<const T*>(source);
  if (patch.row_stride == 1 && patch.stride != 0 &&
      std::min(patch.rows, patch.columns) * sizeof(T) >= 16) {
    return load_turned(static_cast<T*>(out), array + patch.first, patch);
  }
  walk_patch(static_cast<T*>(out), patch, [array](Count address) { return array[address]; });
}

template <class T>
void index_patch(void* out, const void* /*source*/, const Patch& patch) {
  walk_patch(static_cast<T*>(out), patch, [](Count address) { return static_cast<T>(address); });
}

template <int Step, int Length, class Index>
bool is_progression(const Index* indices) {
  if (indices[Length - 1] - indices[0] != Step * (Length - 1)) return false;
  Index differences = 0;
  for (Index i = 0; i < Length; ++i) differences |= (indices[i] - Step * i) ^ indices[0];
  return differences == 0;
}

template <class T, class Index>
void gather(void* out, const void* a, const void* b, const void* /*c*/, Count count) {
  auto* to = static_cast<T*>(out);
  const auto* indices = static_cast<const Index*>(a);
  const auto* table = static_cast<const T*>(b);
  // Padding, rolling and joining take long runs of elements that are adjacent, or all the same.
  constexpr Count run = 64;
  for (; count > 0; count -= run, to += run, indices += run) {
    const Index first = indices[0];
    if (count >= run && is_progression<1, run>(indices)) {
      std::copy_n(table + first, run, to);
    } else if (count >= run && is_progression<0, run>(indices)) {
      std::fill_n(to, run, T{table[first]});
    } else {
      const Count length = std::min(count, run);
#pragma GCC unroll 8
      for (Count i = 0; i < length; ++i) to[i] = table[indices[i]];
    }
  }
}

template <class T>
void choose(void* out, const void* a, const void* b, const void* c, Count count) {
  auto* to = static_cast<T*>(out);
  const auto* condition = static_cast<const std::int8_t*>(a);
  const auto* yes = static_cast<const T*>(b);
  const auto* no = static_cast<const T*>(c);
  INDEPENDENT
  for (Count i = 0; i < count; ++i) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): the sign is meant to fill the mask
    const auto mask = static_cast<T>(static_cast<std::int8_t>(-condition[i]));
    to[i] = static_cast<T>((yes[i] & mask) | (no[i] & ~mask));
  }
}

}  // namespace

Fetch load_loop(flowrun_dtype dtype) {
  return with_element(dtype, []<class T>(T) -> Fetch { return load_patch<Bits<T>>; });
}

Fetch index_loop(flowrun_dtype dtype) {
  return dtype == FLOWRUN_INT32 ? index_patch<std::int32_t> : index_patch<std::int64_t>;
}

Elementwise gather_loop(Operation operation) {
  return with_element(operation.dtype, [&]<class T>(T) -> Elementwise {
    return operation.operand == FLOWRUN_INT32 ? gather<Bits<T>, std::int32_t>
                                              : gather<Bits<T>, std::int64_t>;
  });
}

Elementwise select_loop(flowrun_dtype dtype) {
  return with_element(dtype, []<class T>(T) -> Elementwise { return choose<Bits<T>>; });
}

}  // namespace flowrun::eigen::LEVEL
