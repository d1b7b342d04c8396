// How long arrays live, and how much memory that takes on the host and on each device.
#pragma once

#include <valarray>

#include "plan/placement.hpp"

namespace flowrun::plan {

/// Bytes, per memory.
using Usage = std::valarray<std::int64_t>;

/// One step of a sequence, as far as memory goes.
struct Event {
  std::vector<ir::ArrayId> made;
  std::vector<ir::ArrayId> used;
  std::size_t memory = 0;  ///< where all of those must be
  Usage extra;             ///< held only meanwhile; may be empty
};

/// Per event: the arrays, of those that any event makes, that no later one uses.
std::vector<std::vector<ir::ArrayId>> last_uses(std::span<const Event> events);

/// The same per node of a block, whose `exits` stay.
std::vector<std::vector<ir::ArrayId>> last_uses(const ir::Block& block,
                                                const std::vector<ir::ArrayId>& exits);

/// Bytes for arrays. Without one, a share of what there really is.
struct Budgets {
  std::optional<std::int64_t> host;
  std::optional<std::int64_t> device;
};

/// The host's memory, which is number 0, and that of each backend with memory of its own.
class Memories {
 public:
  Memories(const std::vector<Placement>& placements, const Budgets& budgets);

  [[nodiscard]] const Usage& limits() const { return limits_; }
  [[nodiscard]] Usage nothing() const { return Usage(limits_.size()); }
  [[nodiscard]] std::size_t of_stage(ir::StageId stage) const { return of_stage_[stage]; }
  /// The smallest `largest_allocation` among the devices.
  [[nodiscard]] std::int64_t largest_array() const { return largest_array_; }

  [[nodiscard]] Event event_of(const ir::Node& node, std::span<const ArrayType> arrays) const;

  /// What is held during each event, of the arrays that the events make.
  [[nodiscard]] std::vector<Usage> usage_during(std::span<const Event> events,
                                                std::span<const ArrayType> arrays) const;

  /// The most that a block holds, when at its end `last.used` are still there.
  [[nodiscard]] Usage peak_of(const ir::Block& block, const Event& last,
                              std::span<const ArrayType> arrays) const;

 private:
  Usage limits_;
  std::vector<std::size_t> of_stage_;
  std::int64_t largest_array_ = max_elements * size_of(DType::float64);
};

/// Raises each entry of `peak` to at least that of `usage`.
void raise_to(Usage& peak, const Usage& usage);

}  // namespace flowrun::plan
