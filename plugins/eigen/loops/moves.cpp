// Loops that move elements without looking at them: loads, addresses, gathers and selects.
#include <algorithm>

#include "loops/level.hpp"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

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

template <class T, class At>
void walk_patch(T* out, const Patch& patch, At at) {
  const auto [first, rows, row_stride, columns, stride] = patch;
  if (stride == 0 && row_stride == 1) {
    if (columns == 2) return repeat_each<2>(out, patch, at);
    if (columns == 3) return repeat_each<3>(out, patch, at);
    if (columns == 4) return repeat_each<4>(out, patch, at);
  }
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

template <class T>
void load_patch(void* out, const void* source, const Patch& patch) {
  const auto* array = static_cast<const T*>(source);
  walk_patch(static_cast<T*>(out), patch, [array](Count address) { return array[address]; });
}

template <class T>
void index_patch(void* out, const void* /*source*/, const Patch& patch) {
  walk_patch(static_cast<T*>(out), patch, [](Count address) { return static_cast<T>(address); });
}

template <class T, class Index>
void gather(void* out, const void* a, const void* b, const void* /*c*/, Count count) {
  auto* to = static_cast<T*>(out);
  const auto* indices = static_cast<const Index*>(a);
  const auto* table = static_cast<const T*>(b);
#pragma GCC unroll 4
  for (Count i = 0; i < count; ++i) to[i] = table[indices[i]];
}

template <class T>
void choose(void* out, const void* a, const void* b, const void* c, Count count) {
  auto* to = static_cast<T*>(out);
  const auto* condition = static_cast<const std::int8_t*>(a);
  const auto* yes = static_cast<const T*>(b);
  const auto* no = static_cast<const T*>(c);
  INDEPENDENT
  for (Count i = 0; i < count; ++i) {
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

void stream(void* to, const void* from, Count bytes) {
  auto* out = static_cast<std::byte*>(to);
  const auto* in = static_cast<const std::byte*>(from);
  Count done = 0;
#ifdef __SSE2__
  constexpr Count line = 64;
  done = std::min(bytes, static_cast<Count>(-reinterpret_cast<std::uintptr_t>(to) % line));
  std::memcpy(out, in, done);
  for (; done + line <= bytes; done += line) {
    for (int part = 0; part < 4; ++part) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(out + done) + part,
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(in + done) + part));
    }
  }
#endif
  std::memcpy(out + done, in + done, bytes - done);
}

void end_streaming() {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

}  // namespace flowrun::eigen::LEVEL
