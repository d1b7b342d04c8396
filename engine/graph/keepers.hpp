// The sinks that keep on the host what a cut has found: an array, a selection, or numbered keys.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "core/spill_file.hpp"

namespace flowrun::graph {

/// So little is never worth a temporary file.
inline constexpr std::int64_t always_held_bytes = 1 << 16;

/// Thrown where no backend has run what a size needs, as happens in a cross-check's replica.
struct NotRun {};

/// Takes one array, whole or a slab at a time.
class ArrayKeeper final : public Sink {
 public:
  ArrayKeeper(ArrayType type, std::int64_t most_held_bytes)
      : type_(std::move(type)), elements_(type_.dtype, most_held_bytes) {}

  void take(std::int64_t first_row, std::span<const HostArray> rows) override;
  /// Throws NotRun where it has been given nothing.
  [[nodiscard]] StoredArray finish() const;

 private:
  ArrayType type_;
  GrowingArray elements_;
  bool is_given_ = false;
};

/// Keeps the parts of some arrays where a mask is true. The mask comes first in its delivery.
class Selection final : public Sink {
 public:
  /// A part has the type of one selected piece, or is nothing for the positions.
  Selection(std::vector<std::optional<ArrayType>> parts, std::int64_t room);

  void take(std::int64_t first_row, std::span<const HostArray> rows) override;
  /// Throws NotRun where it has been given nothing.
  [[nodiscard]] StoredArray finish(std::size_t part) const;

 private:
  void copy_chosen(std::span<const std::uint8_t> mask, std::int64_t first, std::int64_t count,
                   const std::byte* from, std::int64_t bytes, std::byte* into) const;

  std::vector<std::optional<ArrayType>> parts_;
  std::deque<GrowingArray> kept_;
  std::optional<std::int64_t> count_;
  std::int64_t seen_ = 0;
};

/// Numbers distinct elements through a hash table with open addressing.
class Factorizer final : public Sink {
 public:
  void take(std::int64_t first_row, std::span<const HostArray> rows) override;
  /// The element that each number stands for.
  [[nodiscard]] HostArray elements(DType dtype) const;

  std::optional<GrowingArray> codes;  ///< of the array at hand

 private:
  struct Slot {
    std::uint64_t bits = 0;
    std::int32_t number = -1;
  };

  Slot& slot_for(std::uint64_t bits);
  std::int32_t add(std::uint64_t bits);

  int shift_ = 64 - 13;
  std::vector<Slot> slots_ = std::vector<Slot>(1 << 13);
  std::vector<std::uint64_t> distinct_;  ///< the bits, by number
};

}  // namespace flowrun::graph
