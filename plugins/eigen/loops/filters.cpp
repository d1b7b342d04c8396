// Loops over the taps of a window, and comparator networks.
#include <algorithm>

#include "loops/multiply_add.hpp"

namespace flowrun::eigen::LEVEL {
namespace {

/// The sums are parameters, since a compiler keeps those in registers more surely than an array.
template <class T, class... Sum>
[[gnu::always_inline]] inline void weigh_vectors(T* out, const T* in,
                                                 std::span<const Count> offsets, const T* weights,
                                                 Sum... sums) {
  for (const Count offset : offsets) {
    const Vector<T> weight = splat(*weights++);
    const T* from = in + offset;
    ((sums = multiply_add<T>(weight, load<T>(from), sums), from += lanes_of<T>), ...);
  }
  ((store(out, sums), out += lanes_of<T>), ...);
}

template <class T>
void weighted_sum(void* out, const void* in, std::span<const Count> offsets, const void* weights,
                  Count count) {
  auto* to = static_cast<T*>(out);
  const auto* from = static_cast<const T*>(in);
  const auto* factors = static_cast<const T*>(weights);
  const Vector<T> zero{};
  Count i = 0;
  for (; count - i > 4 * lanes_of<T>; i += 8 * lanes_of<T>) {
    weigh_vectors(to + i, from + i, offsets, factors, zero, zero, zero, zero, zero, zero, zero,
                  zero);
  }
  if (i < count) weigh_vectors(to + i, from + i, offsets, factors, zero, zero, zero, zero);
}

constexpr int wire_vectors = wire_bytes / vector_bytes;

template <class T>
void run_network(Network network) {
  auto* wires = static_cast<Vector<T>*>(network.wires);
  for (const Exchange exchange : network.exchanges) {
    Vector<T>* low = wires + exchange.low * wire_vectors;
    Vector<T>* high = wires + exchange.high * wire_vectors;
    for (int k = 0; k < wire_vectors; ++k) {
      const Vector<T> a = low[k];
      const Vector<T> b = high[k];
      low[k] = a < b ? a : b;
      high[k] = b < a ? a : b;
    }
  }
}

template <class T>
void select_in_windows(void* out, const void* in, std::span<const Count> offsets, Network network,
                       Count order, Count count) {
  auto* to = static_cast<T*>(out);
  const auto* from = static_cast<const T*>(in);
  auto* wires = static_cast<Vector<T>*>(network.wires);
  using Mask = Vector<Bits<T>>;
  for (Count i = 0; i < count; i += wire_vectors * lanes_of<T>) {
    Mask any_nan[wire_vectors] = {};
    Vector<T>* wire = wires;
    for (const Count offset : offsets) {
      for (int k = 0; k < wire_vectors; ++k) {
        const Vector<T> values = load<T>(from + i + offset + k * lanes_of<T>);
        *wire++ = values;
        if constexpr (Float<T>) any_nan[k] |= Mask(is_nan(values));
      }
    }
    run_network<T>(network);
    for (int k = 0; k < wire_vectors; ++k) {
      const Vector<T> chosen = wires[order * wire_vectors + k];
      const Vector<T> nan = splat(std::numeric_limits<T>::quiet_NaN());
      store(to + i + k * lanes_of<T>, any_nan[k] != 0 ? nan : chosen);
    }
  }
}

}  // namespace

WeightedSum weighted_sum_loop(flowrun_dtype dtype) {
  if (!sdk::is_float(dtype)) return nullptr;
  return dtype == FLOWRUN_FLOAT32 ? weighted_sum<float> : weighted_sum<double>;
}

OrderLoops order_loops(flowrun_dtype dtype) {
  return with_element(dtype, []<class T>(T) {
    return OrderLoops{.exchange = run_network<T>, .select = select_in_windows<T>};
  });
}

}  // namespace flowrun::eigen::LEVEL
