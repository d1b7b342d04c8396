// Loops over the taps of a window, comparator networks, and ranks by counting bits.
#include <algorithm>

#include "loops/intrinsics.hpp"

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

using TapBits = Vector<std::uint16_t>;

/// Makes a plane of what `bit_of` says of each key.
template <class Key, class BitOf>
void fill_plane(std::uint16_t* plane, const Key* keys, Count count, Count step, BitOf bit_of) {
  INDEPENDENT
  for (Count i = 0; i < count; ++i) plane[i] = bit_of(keys[i]);
  std::fill_n(plane + count, 2 * lanes_of<std::uint16_t>, 0);
  for (int held = 1; held < 16; held *= 2) {
    const std::uint16_t* further = plane + std::min(held * step, count);
    for (Count i = 0; i < count - held * step; i += lanes_of<std::uint16_t>) {
      store(plane + i, load<std::uint16_t>(plane + i) | load<std::uint16_t>(further + i) << held);
    }
  }
}

template <class Key>
void split_keys(BitPlanes& planes, const void* from, Count count) {
  const auto* keys = static_cast<const Key*>(from);
  Key varying = 0;
  Key greatest = 0;
  for (Count i = 0; i < count; ++i) {
    varying |= keys[i] ^ keys[0];
    greatest = greater(greatest, keys[i]);
  }
  planes.varying = varying;
  planes.greatest = greatest;
  std::uint16_t* plane = planes.planes;
  for (Key rest = varying; rest != 0; rest ^= std::bit_floor(rest), plane += planes.pitch) {
    fill_plane(plane, keys, count, planes.step,
               [bit = std::bit_floor(rest)](Key key) { return (key & bit) != 0; });
  }
  if (greatest <= planes.nan_above) return;
  fill_plane(plane, keys, count, planes.step,
             [most = static_cast<Key>(planes.nan_above)](Key key) { return key > most; });
}

/// The set bits of each byte.
TapBits byte_counts(TapBits bits) {
  bits -= bits >> 1 & 0x5555;
  bits = (bits & 0x3333) + (bits >> 2 & 0x3333);
  return (bits + (bits >> 4)) & 0x0F0F;
}

/// Keeps the taps whose bit in `last` is not `unwanted`, and counts those that are set in `plane`.
TapBits narrow_and_count(TapBits* agreed, std::span<const TapWord> words, const std::uint16_t* last,
                         TapBits unwanted, const std::uint16_t* plane) {
  constexpr std::size_t most_in_a_byte = 31;
  TapBits ones{};
  for (std::size_t first = 0; first < words.size(); first += most_in_a_byte) {
    TapBits bytes{};
    for (std::size_t k = first; k < std::min(first + most_in_a_byte, words.size()); ++k) {
      const Count offset = words[k].offset;
      const TapBits taps = last == nullptr
                               ? splat(words[k].mask)
                               : agreed[k] & (load<std::uint16_t>(last + offset) ^ unwanted);
      agreed[k] = taps;
      bytes += byte_counts(taps & load<std::uint16_t>(plane + offset));
    }
    ones += (bytes & 0xFF) + (bytes >> 8);
  }
  return ones;
}

/// Finds the answer from the top bit down, by counting that bit in the taps that agree so far.
template <class Key>
void select_by_bits(void* out, const BitPlanes& planes, std::span<const TapWord> words, Count above,
                    Count first, Count count, void* room) {
  constexpr Count lanes = lanes_of<std::uint16_t>;
  const auto greatest = static_cast<Key>(planes.greatest);
  const auto varying = static_cast<Key>(planes.varying);
  for (Count done = 0; done < count; done += lanes) {
    const std::uint16_t* plane = planes.planes + first + done;
    const std::uint16_t* last = nullptr;
    TapBits pieces[sizeof(Key) / 2] = {};
    TapBits after = splat(static_cast<std::uint16_t>(above));
    TapBits is_clear{};
    for (Key rest = varying; rest != 0; rest ^= std::bit_floor(rest)) {
      const int bit = bit_count<Key> - 1 - std::countl_zero(rest);
      const TapBits ones =
          narrow_and_count(static_cast<TapBits*>(room), words, last, is_clear, plane);
      is_clear = TapBits(ones <= after);
      after -= ones & is_clear;
      pieces[bit / 16] |= ~is_clear & static_cast<std::uint16_t>(1U << bit % 16);
      last = std::exchange(plane, plane + planes.pitch);
    }
    TapBits nans{};
    if (greatest > planes.nan_above) {
      for (const TapWord& word : words)
        nans |= load<std::uint16_t>(plane + word.offset) & word.mask;
    }
    Key* keys = static_cast<Key*>(out) + done;
    for (Count lane = 0; lane < lanes; ++lane) {
      Key key = greatest & ~varying;
      for (std::size_t piece = 0; piece < sizeof(Key) / 2; ++piece)
        key |= static_cast<Key>(pieces[piece][lane]) << 16 * piece;
      keys[lane] = nans[lane] != 0 ? greatest : key;
    }
  }
}

template <class Key>
constexpr BitLoops bit_loops_of{.split = split_keys<Key>, .select = select_by_bits<Key>};

}  // namespace

BitLoops bit_loops(Count key_bytes) {
  if (key_bytes == 2) return bit_loops_of<std::uint16_t>;
  return key_bytes == 4 ? bit_loops_of<std::uint32_t> : bit_loops_of<std::uint64_t>;
}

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
