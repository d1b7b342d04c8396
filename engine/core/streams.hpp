// Where arrays enter and leave a run, whole or a slab at a time.
#pragma once

#include <span>

#include "core/host_array.hpp"

namespace flowrun {

/// An array in one or more files.
class ArraySource {
 public:
  virtual ~ArraySource() = default;

  [[nodiscard]] virtual const ArrayType& type() const = 0;

  /// Fills `into`, which has the slab's shape. Several threads may call at once. Needs little
  /// memory of its own, and throws an Error that names the file.
  virtual void read(const Slab& slab, const HostArray& into) const = 0;

  /// Whether the first axis runs over separate files, of which there may be any number.
  [[nodiscard]] virtual bool is_file_stack() const { return false; }

  /// Along one axis, the length of the tiles or chunks that are decoded whole for any slab that
  /// touches them.
  [[nodiscard]] virtual std::int64_t block_length(std::size_t /*axis*/) const { return 1; }
};

/// Takes finished arrays: an output file, a check, a metric.
class Sink {
 public:
  virtual ~Sink() = default;

  /// The same rows of each array of a delivery; an array without axes comes whole each time. A
  /// pass hands over every row once, in at least one call, except rows of a condition that holds.
  /// Only `rows` may be kept, by copying the HostArray, and only where the arrays came whole.
  virtual void take(std::int64_t first_row, std::span<const HostArray> rows) = 0;

  /// True where `take` may be called in any order, from several threads at once.
  [[nodiscard]] virtual bool takes_any_order() const { return false; }

  /// Ends a pass. True asks for another one over the same values.
  virtual bool end_pass() { return false; }
};

}  // namespace flowrun
