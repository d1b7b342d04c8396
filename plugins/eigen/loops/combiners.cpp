// Loops that reduce, scatter and scan, for each kind of state.
#include <array>

#include "loops/states.hpp"

namespace flowrun::eigen::LEVEL {
namespace {

template <class State>
class Planes;

template <class... Field>
class Planes<std::tuple<Field...>> {
 public:
  explicit Planes(Lanes lanes) {
    int plane = 0;
    const auto next = [&] { return lanes.planes + 8 * lanes.capacity * plane++; };
    planes_ = {reinterpret_cast<Field*>(next()) + lanes.first...};
  }
  std::tuple<Field...> operator[](Count lane) const {
    return std::apply([lane](Field*... plane) { return std::tuple(plane[lane]...); }, planes_);
  }
  void set(Count lane, std::tuple<Field...> state) const {
    std::apply([&](Field*... plane) { std::tie(plane[lane]...) = state; }, planes_);
  }

 private:
  std::tuple<Field*...> planes_;
};

template <class C>
using PlanesOf = Planes<typename C::State>;

/// Those with a second result also have no neutral value that could stand for a skipped one.
template <class C>
concept HasSecond = requires(typename C::State state) {
  C::second(state);
};
template <class C>
concept Settles = requires(typename C::State state) {
  C::settled(state);
};

// ---- Reductions ----

template <class C>
void clear_lanes(Lanes lanes, Count count) {
  const PlanesOf<C> states(lanes);
  INDEPENDENT
  for (Count i = 0; i < count; ++i) states.set(i, C::empty);
}

template <class C, class T>
typename C::State of_masked_row(const T* values, const Bool* mask, Count count, Count position) {
  if constexpr (Settles<C>) {
    std::array<T, block_length> kept;
    Count kept_count = 0;
    for (Count i = 0; i < count; ++i) {
      kept[kept_count] = values[i];
      kept_count += mask[i];
    }
    return kept_count == 0 ? C::empty : C::of_row(kept.data(), kept_count, position);
  } else {
    auto state = C::empty;
    for (Count i = 0; i < count; ++i) {
      if (mask[i] != 0) state = C::add(state, values[i], position + i);
    }
    return state;
  }
}

template <class C>
void add_rows(Lanes lanes, Values values, Count rows, Count length) {
  const PlanesOf<C> states(lanes);
  const auto* data = static_cast<const typename C::Value*>(values.data);
  for (Count row = 0; row < rows; ++row) {
    const Count start = row * length;
    const auto part =
        HasSecond<C> && values.mask != nullptr
            ? of_masked_row<C>(data + start, values.mask + start, length, values.position)
            : C::of_row(data + start, length, values.position);
    states.set(row, C::merge(states[row], part, 0));
  }
}

template <class... Field, std::size_t... K>
std::tuple<Field...> either(bool first, std::tuple<Field...> a, std::tuple<Field...> b,
                            std::index_sequence<K...> /*fields*/) {
  return {(first ? std::get<K>(a) : std::get<K>(b))...};
}

template <class C>
void add_columns(Lanes lanes, Values values, Count count) {
  const PlanesOf<C> states(lanes);
  const auto* data = static_cast<const typename C::Value*>(values.data);
  const Bool* mask = values.mask;
  const Count position = values.position;
  if (HasSecond<C> && mask != nullptr) {
    constexpr std::make_index_sequence<std::tuple_size_v<typename C::State>> fields;
    INDEPENDENT
    for (Count i = 0; i < count; ++i) {
      const auto state = states[i];
      states.set(i, either(mask[i] != 0, C::add(state, data[i], position), state, fields));
    }
    return;
  }
  INDEPENDENT
  for (Count i = 0; i < count; ++i) states.set(i, C::add(states[i], data[i], position));
}

template <class C>
void settle_lanes(Lanes lanes, Count count) {
  const PlanesOf<C> states(lanes);
  INDEPENDENT
  for (Count i = 0; i < count; ++i) states.set(i, C::settled(states[i]));
}

template <class C>
void merge_lanes(Lanes into, Lanes from, Count count, Count shift) {
  const PlanesOf<C> states(into);
  const PlanesOf<C> others(from);
  INDEPENDENT
  for (Count i = 0; i < count; ++i) states.set(i, C::merge(states[i], others[i], shift));
}

template <class C>
void finish_lanes(Lanes lanes, Count count, void* out, void* second) {
  const PlanesOf<C> states(lanes);
  auto* results = static_cast<decltype(C::result(C::empty))*>(out);
  INDEPENDENT
  for (Count i = 0; i < count; ++i) results[i] = C::result(states[i]);
  if constexpr (HasSecond<C>) {
    if (second == nullptr) return;
    auto* seconds = static_cast<typename C::Value*>(second);
    INDEPENDENT
    for (Count i = 0; i < count; ++i) seconds[i] = C::second(states[i]);
  }
}

// ---- Scatters ----

template <class C, class Key>
void scatter_values(Lanes lanes, const void* keys, const void* values, Count count, Count low,
                    Count span) {
  const PlanesOf<C> states(lanes);
  const auto* key = static_cast<const Key*>(keys);
  const auto* data = static_cast<const typename C::Value*>(values);
  for (Count i = 0; i < count; ++i) {
    const auto lane =
        static_cast<Count>(std::min<std::uint64_t>(wrapping_subtract<Count>(key[i], low), span));
    states.set(lane, C::add(states[lane], data[i], 0));
  }
}

// ---- Scans ----

/// Rows narrower than this are scanned a column at a time, with the state in registers.
constexpr Count narrow_scan = 8;

constexpr auto never_overflows = [](auto /*a*/, auto /*b*/) { return false; };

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

template <class C, class T, Bool (*Overflows)(T, T)>
Count checked_scan(Lanes carry, const void* values, void* out, ScanShape shape) {
  return scan_values<C>(carry, values, out, shape, [](auto a, auto b) {
    return Overflows(static_cast<T>(a), static_cast<T>(b));
  });
}

// ---- The tables ----

template <class C>
Combiner reducing() {
  Combiner made{.planes = std::tuple_size_v<typename C::State>,
                .neutral = sdk::to_scalar(C::neutral),
                .clear = clear_lanes<C>,
                .add_rows = add_rows<C>,
                .add_columns = add_columns<C>,
                .merge = merge_lanes<C>,
                .finish = finish_lanes<C>};
  if constexpr (Settles<C>) made.settle = settle_lanes<C>;
  return made;
}

template <class C>
Combiner scattering() {
  Combiner made = reducing<C>();
  if constexpr (sizeof(typename C::Value) >= 4) {
    made.scatter[0] = scatter_values<C, std::int32_t>;
    made.scatter[1] = scatter_values<C, std::int64_t>;
  }
  return made;
}

template <class T>
Combiner summing() {
  using Wide = std::conditional_t<Float<T>, double, Bits<T>>;
  using C =
      std::conditional_t<std::is_same_v<T, double>, CompensatedSum, Plain<Wrapping<T>, Plus, Wide>>;
  Combiner made = scattering<C>();
  made.scan[0] = made.scan[1] = wrapping_scan<C>;
  if constexpr (Integer<T>) made.scan[1] = checked_scan<C, T, add_overflows<T>>;
  return made;
}

template <class T>
Combiner multiplying() {
  using C = Plain<Wrapping<T>, Times, std::conditional_t<Float<T>, double, Bits<T>>>;
  Combiner made = reducing<C>();
  made.scan[0] = made.scan[1] = wrapping_scan<C>;
  if constexpr (Integer<T>) made.scan[1] = checked_scan<C, T, multiply_overflows<T>>;
  return made;
}

}  // namespace

Combiner combiner(flowrun_combine combine, flowrun_dtype dtype) {
  Combiner made = with_element(dtype, [combine]<class T>(T) {
    switch (combine) {
      case FLOWRUN_SUM: return summing<T>();
      case FLOWRUN_PROD: return multiplying<T>();
      case FLOWRUN_MIN: return scattering<Plain<T, Least>>();
      case FLOWRUN_MAX: return scattering<Plain<T, Greatest>>();
      case FLOWRUN_ARGMIN: return reducing<Extreme<T, Least>>();
      case FLOWRUN_ARGMAX: return reducing<Extreme<T, Greatest>>();
      default: break;
    }
    if constexpr (Float<T>) {
      if (combine == FLOWRUN_MOMENTS) return reducing<Moments<T>>();
    }
    return Combiner{};
  });
  if (dtype == FLOWRUN_BOOL && combine == FLOWRUN_MIN) made.neutral = 1;
  return made;
}

}  // namespace flowrun::eigen::LEVEL
