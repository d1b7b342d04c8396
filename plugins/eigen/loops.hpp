// The inner loops of the backend, of which each instruction-set level has its own build.
#pragma once

#include <flowrun/plugin.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace flowrun::eigen {

using Count = std::int64_t;

/// The most elements that are interpreted at a time; a few such registers fit the first cache.
inline constexpr Count block_length = 1024;

/// Loops that "overrun" may read and write this many bytes beyond their last element.
inline constexpr Count overrun_bytes = 512;

// ---- Scalar programs ----

struct Operation {
  flowrun_opcode opcode = FLOWRUN_OP_CONST;
  flowrun_dtype dtype = FLOWRUN_BOOL;    ///< of the opcode's result
  flowrun_dtype operand = FLOWRUN_BOOL;  ///< of `a`
  bool fault = false;                    ///< gives a bool in place of the result: is it poisoned?
};

/// Which operand, if any, is one value rather than one per element.
enum class Form : std::uint8_t { arrays, scalar_a, scalar_b };

/// `out` may be an operand of the same width. For GATHER, `b` is the table.
using Elementwise = void (*)(void* out, const void* a, const void* b, const void* c, Count count);

/// One operation on the running value of a chain of float arithmetic.
struct Link {
  enum class Kind : std::uint8_t {
    load,
    add,
    subtract,
    subtract_from,
    multiply,
    // These take no operand that is computed.
    divide,
    divide_into,
    square
  };

  /// Choosing a link costs as much as running it, so one may also compute its operand.
  enum class Operand : std::uint8_t {
    a,
    scalar_a,
    a_plus_b,
    scalar_a_plus_b,
    a_minus_b,
    scalar_a_minus_b,
    a_times_b,
    scalar_a_times_b
  };

  static constexpr int code_of(Kind kind, Operand operand) {
    return 8 * static_cast<int>(kind) + static_cast<int>(operand);
  }

  int code = 0;
  // Where their addresses are kept, which may differ from block to block.
  const void* const* a = nullptr;
  const void* const* b = nullptr;
  void* const* out = nullptr;  ///< if not null, the running value is stored there afterwards
};

/// Takes the elements from `start` to below `end` through the links. True where it has met
/// denormals that slow this processor down. With `widens` it gives the same bits, and they do not.
using Chain = bool (*)(std::span<const Link> links, Count start, Count end, bool widens);

/// The addresses first + row * row_stride + column * stride, in row-major order.
struct Patch {
  Count first = 0;
  Count rows = 1;
  Count row_stride = 0;
  Count columns = 0;
  Count stride = 1;
};

struct RandomKey {
  std::uint64_t key;
  std::uint32_t stream;
};

/// Writes a value per address. `source` is a LOAD's array or a RANDOM's RandomKey.
using Fetch = void (*)(void* out, const void* source, const Patch& patch);

// ---- Reductions, scans and scatters ----

/// Running results, one per lane. Each field of the state has a plane of `capacity` 8-byte cells.
struct Lanes {
  std::byte* planes = nullptr;
  Count capacity = 0;
  Count first = 0;

  [[nodiscard]] Lanes from(Count lane) const { return {planes, capacity, first + lane}; }
};

/// Values to combine. Only ways of combining that have a second result look at the mask, which may
/// be null.
struct Values {
  const void* data = nullptr;
  const std::uint8_t* mask = nullptr;
  Count position = 0;  ///< among the reduced axes: of each row's first value, or of all columns
  const void* factors = nullptr;  ///< for the loops that add products
};

/// Dense [lines, length, inner] values, to be scanned along the middle axis.
struct ScanShape {
  Count lines = 1;
  Count length = 0;
  Count inner = 1;
};

/// The lanes of a scatter: one for each of `span` keys from `low` on, then one for all other keys.
struct Bins {
  /// Neighbouring elements go to different copies, so that equal keys do not wait for each other.
  static constexpr Count copies = 4;

  Count low = 0;
  Count span = 0;
  Count copy_pitch = 0;  ///< 0 where there is only one copy
};

/// Neighbouring elements with one key, as an object's are in a row of an image.
struct KeyRun {
  std::uint32_t place;
  std::int32_t start;
  std::int32_t length;
};

struct KeyPlacing {
  /// Finds the lane of each key.
  void (*each)(std::uint32_t* places, const void* keys, Count count, Bins bins);
  /// Lists the runs that have a bin, and gives their number, or -1 where runs seem to be short.
  Count (*runs)(KeyRun* runs, const void* keys, Count count, Bins bins);
};

/// One way to combine values of one dtype. Loops that make no sense for it are null.
struct Combiner {
  int planes = 0;
  flowrun_scalar neutral = 0;  ///< the value that changes nothing
  void (*clear)(Lanes lanes, Count count) = nullptr;
  /// Lane r takes row r, of at most block_length values.
  void (*add_rows)(Lanes lanes, Values values, Count rows, Count length) = nullptr;
  /// Lane i takes value i.
  void (*add_columns)(Lanes lanes, Values values, Count count) = nullptr;
  /// The same two for a sum of floats, with each value multiplied by its factor and rounded.
  void (*add_row_products)(Lanes lanes, Values values, Count rows, Count length) = nullptr;
  void (*add_column_products)(Lanes lanes, Values values, Count count) = nullptr;
  /// Restores accuracy; due after every few dozen calls of add_columns.
  void (*settle)(Lanes lanes, Count count) = nullptr;
  /// The positions in `from` count `shift` higher.
  void (*merge)(Lanes into, Lanes from, Count count, Count shift) = nullptr;
  /// `second` may be null.
  void (*finish)(Lanes lanes, Count count, void* out, void* second) = nullptr;
  /// Lane places[i] takes value i. An int64 SUM without values counts.
  void (*scatter)(Lanes lanes, const std::uint32_t* places, const void* values,
                  Count count) = nullptr;
  void (*scatter_runs)(Lanes lanes, std::span<const KeyRun> runs, const void* values) = nullptr;
  /// The first line goes on from `carry`, the others start afresh; `carry` ends as the last's
  /// total. Gives the first index whose result overflows, or -1. One loop that wraps, one that
  /// checks.
  Count (*scan[2])(Lanes carry, const void* values, void* out, ScanShape shape) = {};
};

// ---- Filters and sorting ----

/// out[i] = the sum of weights[k] * in[i + offsets[k]]. Overruns.
using WeightedSum = void (*)(void* out, const void* in, std::span<const Count> offsets,
                             const void* weights, Count count);

/// Puts the lesser of two wires on `low` and the greater on `high`.
struct Exchange {
  std::uint16_t low;
  std::uint16_t high;
};

/// A wire carries this many bytes: an element for each of the windows or lines taken at once.
inline constexpr Count wire_bytes = 128;

struct Network {
  std::span<const Exchange> exchanges;
  void* wires;
};

struct OrderLoops {
  /// Runs the network on its wires. Not for NaN.
  void (*exchange)(Network network) = nullptr;
  /// out[i] = what ends on wire `order` of the values in[i + offsets[k]], or NaN if one is.
  /// Overruns.
  void (*select)(void* out, const void* in, std::span<const Count> offsets, Network network,
                 Count order, Count count) = nullptr;
};

/// Up to 16 taps of a window that are evenly spaced. Each has a bit of the mask.
struct TapWord {
  Count offset;
  std::uint16_t mask;
};

/// An array of keys as one plane for each bit in which they differ. Bit j of a plane's element i is
/// that of key i + j * step, so that one element stands for a TapWord.
struct BitPlanes {
  std::uint16_t* planes;  ///< room for one more than a key has bits
  Count pitch;            ///< the keys, and then room for overruns
  Count step;
  std::uint64_t nan_above;  ///< greater keys are NaNs
  // `split` finds these:
  std::uint64_t varying = 0;   ///< the bits that have a plane, highest first
  std::uint64_t greatest = 0;  ///< of the keys; if it is a NaN, a last plane marks those
};

struct BitLoops {
  void (*split)(BitPlanes& planes, const void* keys, Count count) = nullptr;
  /// keys[i] = the key that has `above` after it in the window at first + i, or a NaN if one is.
  /// `room` has a vector for each word. Overruns.
  void (*select)(void* keys, const BitPlanes& planes, std::span<const TapWord> words, Count above,
                 Count first, Count count, void* room) = nullptr;
};

/// Unsigned keys that are in the order of their values, NaN last. They are at least 16 bits wide.
struct KeyLoops {
  void (*encode)(void* keys, const void* values, Count count) = nullptr;
  void (*decode)(void* values, const void* keys, Count count) = nullptr;
  /// Keys of 64 bits (128 for 64-bit values) whose lower half is first + i * step. Values that
  /// compare equal, and all NaNs, share the upper half.
  void (*encode_placed)(void* keys, const void* values, Count count, Count first,
                        Count step) = nullptr;
  void (*decode_places)(void* places, const void* keys, Count count) = nullptr;
};

/// cells[i] = how far keys[i], clamped to the two keys in `range`, is above the first, >> shift.
using FindCells = void (*)(std::uint16_t* cells, const void* keys, Count count, const void* range,
                           int shift);

// ---- Matrices ----

/// A batch of blocks to multiply. Strides count elements.
struct Product {
  const void* left;
  /// Strips of Loops::strip_bytes, the last perhaps narrower, each a dense matrix. Overruns.
  const void* right;
  void* out;
  Count batch, rows, depth, columns;
  Count left_row_stride, left_depth_stride, out_pitch;
  bool adds;       ///< to what `out` holds
  Count diagonal;  ///< in row r, the columns before r + diagonal may be left as they are
};

struct DistanceLoops;  // see distances.hpp
struct NumericLoops;
struct SliceBand;
using BackProjection = void (*)(const SliceBand& band);

/// Each function gives null for what it has no loop for.
struct Loops {
  const char* level;
  Elementwise (*elementwise)(Operation operation, Form form);
  Chain (*chain)(flowrun_dtype dtype);
  Fetch (*fetch)(flowrun_opcode opcode, flowrun_dtype dtype);
  Combiner (*combiner)(flowrun_combine combine, flowrun_dtype dtype);
  KeyPlacing (*place_keys)(flowrun_dtype dtype);
  WeightedSum (*weighted_sum)(flowrun_dtype dtype);
  OrderLoops (*order)(flowrun_dtype dtype);
  KeyLoops (*keys)(flowrun_dtype dtype);
  BitLoops (*bits)(Count key_bytes);
  FindCells (*find_cells)(Count key_bytes);
  void (*multiply)(flowrun_dtype dtype, const Product& product);
  const NumericLoops& (*numerics)(flowrun_dtype dtype);
  BackProjection (*back_projection)(flowrun_dtype dtype);
  Count strip_bytes;
  Count vector_bytes;
  DistanceLoops (*distances)(flowrun_dtype dtype);
};

/// The loops of the highest level that this processor runs. Refuses if it runs none.
const Loops& loops();

}  // namespace flowrun::eigen
