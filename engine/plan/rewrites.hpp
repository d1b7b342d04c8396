// The rewrites that take a placed graph to few, large launches.
//
// None of them changes a value, or whether the job traps. Arrays keep their ids, and new ones are
// added. A node's stage decides where it runs and who is charged for it.
#pragma once

#include "ir/inlining.hpp"
#include "plan/placement.hpp"

namespace flowrun::plan {

/// A graph on its way through the rewrites.
struct Rewriting {
  ir::Graph& graph;
  const std::vector<Placement>& placements;
  /// Per stage: the stage whose launches do its work, or `none`.
  std::vector<ir::StageId>& fused_into;
  /// Per stage of an `each` or a loop: whether its turns run together, or why not.
  std::map<ir::StageId, std::string>& batching;
  /// For a replay: nodes that can trap stay as they are, and all that they do not need goes.
  bool keeps_traps_in_order = false;

  /// The stage that is charged for this one's work.
  [[nodiscard]] ir::StageId host_of(ir::StageId stage) const;
  /// Whether one launch may do the work of both.
  [[nodiscard]] bool may_combine(ir::StageId first, ir::StageId second) const;
  [[nodiscard]] bool must_stay(const ir::Node& node) const {
    return keeps_traps_in_order && ir::can_trap(node);
  }
  /// Whether the node makes what its stage names.
  [[nodiscard]] bool is_named(const ir::Node& node) const;
  /// A stage is computed even where nothing reads it.
  [[nodiscard]] bool always_runs(const ir::Node& node) const;
  [[nodiscard]] std::vector<ir::ArrayId> delivered() const;
};

struct Rewrite {
  enum class Kind : std::uint8_t {
    required,
    optional,
    costs_memory,  ///< optional, and left out where the job does not fit with it
  };

  std::string_view name;
  Kind kind;
  void (*apply)(Rewriting&);
};

/// In the order in which they apply. A name may stand twice.
std::span<const Rewrite> rewrites();

// Those that have files of their own.
void batch_items(Rewriting& rewriting);
void unroll_reduced_axes(Rewriting& rewriting);
void unroll_kept_axes(Rewriting& rewriting);
void join_passes(Rewriting& rewriting);
void fuse(Rewriting& rewriting);
void merge_siblings(Rewriting& rewriting);
void join_row_steps(Rewriting& rewriting);

/// Beyond this, registers run out and compiling takes long.
inline constexpr ir::ProgramSize largest_fused{200, 28};

/// The number for every value of the counters that it reads, in an array with an axis for each.
/// The host computes them as it would before each launch, so they are exact on any device. Nothing
/// where they are none or too many.
std::optional<HostArray> table_of(const ir::Varying& number, DType dtype);
/// Reads that table with the index along one of `rank` axes in place of one counter.
ir::Access table_access(const ir::Varying& number, ir::ArrayId table, std::uint32_t counter,
                        std::size_t axis, std::size_t rank);

/// The access of a map that only names consecutive elements of its operand, and needs no launch.
const ir::Access* viewed_by(const ir::Node& node, const ir::Graph& graph);

}  // namespace flowrun::plan
