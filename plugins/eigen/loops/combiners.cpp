// Loops that reduce, scatter and scan, for each kind of state.
#include <array>

#include "loops/planes.hpp"
#include "loops/scans.hpp"
#include "runs.hpp"

namespace flowrun::eigen::LEVEL {
namespace {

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

template <class C, class Row>
void add_grouped_rows(Lanes lanes, Row values, Count rows, Count length) {
  constexpr Count most = lanes_of<std::tuple_element_t<0, typename C::State>>;
  const PlanesOf<C> states(lanes);
  for (Count row = 0; row < rows; row += most) {
    const RowGroup<Row> group{values + row * length, std::min(most, rows - row), length,
                              (rows - row) * length};
    const auto parts = C::of_rows(group);
    const auto merge = [&](Count count) {
      INDEPENDENT
      for (Count k = 0; k < count; ++k) {
        const auto lane = [k](const auto&... fields) { return typename C::State{fields[k]...}; };
        states.set(row + k, C::merge(states[row + k], std::apply(lane, parts), 0));
      }
    };
    group.rows == most ? merge(most) : merge(group.rows);
  }
}

template <class C, class Row>
void add_unmasked_rows(Lanes lanes, Row values, Count rows, Count length, Count position) {
  if constexpr (requires(RowGroup<Row> group) { C::of_rows(group); }) {
    // The end of a row's fold costs as much as a hundred elements, so short rows share it.
    constexpr Count longest_grouped = 128;
    if (length <= longest_grouped) return add_grouped_rows<C>(lanes, values, rows, length);
  }
  const PlanesOf<C> states(lanes);
  for (Count row = 0; row < rows; ++row)
    states.set(row, C::merge(states[row], C::of_row(values + row * length, length, position), 0));
}

template <class C>
void add_rows(Lanes lanes, Values values, Count rows, Count length) {
  const auto* data = static_cast<const typename C::Value*>(values.data);
  if (!HasSecond<C> || values.mask == nullptr)
    return add_unmasked_rows<C>(lanes, data, rows, length, values.position);
  const PlanesOf<C> states(lanes);
  for (Count row = 0; row < rows; ++row) {
    const Count start = row * length;
    const auto part = of_masked_row<C>(data + start, values.mask + start, length, values.position);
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

template <class T>
Products<T> products_of(Values values) {
  return {static_cast<const T*>(values.data), static_cast<const T*>(values.factors)};
}

template <class C>
void add_row_products(Lanes lanes, Values values, Count rows, Count length) {
  add_unmasked_rows<C>(lanes, products_of<typename C::Value>(values), rows, length, 0);
}

template <class C>
void add_column_products(Lanes lanes, Values values, Count count) {
  const PlanesOf<C> states(lanes);
  const auto products = products_of<typename C::Value>(values);
  INDEPENDENT
  for (Count i = 0; i < count; ++i) states.set(i, C::add(states[i], products[i], 0));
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

template <class Key>
void place_keys(std::uint32_t* places, const void* keys, Count count, Bins bins) {
  const auto* key = static_cast<const Key*>(keys);
  // Keys of this type may reach only some of the bins, or none.
  const auto low = static_cast<Bits<Key>>(bins.low);
  const auto reached =
      static_cast<Bits<Key>>(std::clamp<Count>(highest<Key> - bins.low, -1, bins.span - 1) + 1);
  const auto others = static_cast<std::uint32_t>(bins.span);
  const auto pitch = static_cast<std::uint32_t>(bins.copy_pitch);
  INDEPENDENT
  for (std::uint32_t i = 0; i < static_cast<std::uint32_t>(count); ++i) {
    const Bits<Key> bin = static_cast<Bits<Key>>(key[i]) - low;
    const auto copy = i % static_cast<std::uint32_t>(Bins::copies);
    places[i] = (bin < reached ? static_cast<std::uint32_t>(bin) : others) + copy * pitch;
  }
}

template <class C>
void scatter_values(Lanes lanes, const std::uint32_t* places, const void* values, Count count) {
  using T = typename C::Value;
  const PlanesOf<C> states(lanes);
  const auto scatter = [&](auto value_at) {
#pragma GCC unroll 8
    for (Count i = 0; i < count; ++i) {
      states.set(places[i], C::add(states[places[i]], value_at(i), 0));
    }
  };
  if constexpr (std::is_same_v<C, Plain<std::uint64_t, Plus>>) {
    if (values == nullptr) return scatter([](Count) { return T{1}; });
  }
  scatter([values](Count i) { return static_cast<const T*>(values)[i]; });
}

template <class Key>
Count place_runs(KeyRun* runs, const void* keys, Count count, Bins bins) {
  constexpr Count word = 64;
  constexpr int most_runs_in_first_word = 12;
  const auto* key = static_cast<const Key*>(keys);
  if (count <= word) return -1;
  Count found = 0;
  Count start = 0;
  const auto end_run = [&](Count end) {
    const auto bin = static_cast<std::uint64_t>(key[start]) - bins.low;
    runs[found] = {static_cast<std::uint32_t>(bin), static_cast<std::int32_t>(start),
                   static_cast<std::int32_t>(end - start)};
    found += bin < static_cast<std::uint64_t>(bins.span) ? 1 : 0;
    start = end;
  };
  for (Count first = 1; first < count; first += word) {
    // The last word overlaps the one before.
    const Count from = std::min(first, count - word);
    std::array<Bool, word> differs;
    for (Count i = 0; i < word; ++i) differs[i] = key[from + i] != key[from + i - 1];
    std::uint64_t changes = bits_of(differs.data(), word) >> (first - from);
    if (first == 1 && std::popcount(changes) > most_runs_in_first_word) return -1;
    for (; changes != 0; changes &= changes - 1) end_run(first + std::countr_zero(changes));
  }
  end_run(count);
  return found;
}

template <class C>
void scatter_runs(Lanes lanes, std::span<const KeyRun> runs, const void* values) {
  using T = typename C::Value;
  const PlanesOf<C> states(lanes);
  for (const KeyRun run : runs) {
    const auto own = values == nullptr
                         ? C::add(C::empty, static_cast<T>(run.length), 0)
                         : C::of_row(static_cast<const T*>(values) + run.start, run.length, 0);
    states.set(run.place, C::merge(states[run.place], own, 0));
  }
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
    made.scatter = scatter_values<C>;
    made.scatter_runs = scatter_runs<C>;
  }
  return made;
}

template <class T>
Combiner summing() {
  using Wide = std::conditional_t<Float<T>, double, Bits<T>>;
  using C =
      std::conditional_t<std::is_same_v<T, double>, CompensatedSum, Plain<Wrapping<T>, Plus, Wide>>;
  Combiner made = scattering<C>();
  made.scan[0] = made.scan[1] = wrapping_sum_scan<C>;
  if constexpr (Integer<T>) {
    made.scan[1] = checked_sum_scan<C, T>;
  } else {
    made.add_row_products = add_row_products<C>;
    made.add_column_products = add_column_products<C>;
  }
  return made;
}

template <class T>
Combiner multiplying() {
  using C = Plain<Wrapping<T>, Times, std::conditional_t<Float<T>, double, Bits<T>>>;
  Combiner made = reducing<C>();
  made.scan[0] = made.scan[1] = wrapping_scan<C>;
  if constexpr (Integer<T>) made.scan[1] = checked_product_scan<C, T>;
  return made;
}

}  // namespace

KeyPlacing placing_loop(flowrun_dtype dtype) {
  if (dtype == FLOWRUN_INT32) return {place_keys<std::int32_t>, place_runs<std::int32_t>};
  return {place_keys<std::int64_t>, place_runs<std::int64_t>};
}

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
    if constexpr (std::is_same_v<T, float>) {
      if (combine == FLOWRUN_SCALED_MOMENTS) return reducing<ScaledMoments>();
    }
    return Combiner{};
  });
  if (dtype == FLOWRUN_BOOL && combine == FLOWRUN_MIN) made.neutral = 1;
  return made;
}

}  // namespace flowrun::eigen::LEVEL
