// Finds the maps and reductions that work row by row, and makes one launch of them.
#include <algorithm>
#include <cmath>
#include <flowrun/traits.hpp>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "plan/rewrites.hpp"

namespace flowrun::plan {
namespace {

/// The index space of a reduction over its last axes.
struct RowSpace {
  Shape extents;
  std::size_t row_axes = 0;

  [[nodiscard]] std::int64_t count() const { return element_count(extents); }
  [[nodiscard]] std::int64_t rows() const {
    return element_count(
        {extents.begin(), extents.begin() + static_cast<std::ptrdiff_t>(row_axes)});
  }

  /// Of a dense array with an element for each index, or for each row.
  [[nodiscard]] Strides strides(bool per_row) const {
    Strides all = dense_strides(extents);
    for (std::size_t axis = 0; axis < all.size(); ++axis) {
      if (per_row) all[axis] = axis < row_axes ? all[axis] / (count() / rows()) : 0;
      if (extents[axis] == 1) all[axis] = 0;
    }
    return all;
  }

  static std::optional<RowSpace> of(const ir::Reduce& reduce) {
    RowSpace space{reduce.program.extents};
    for (std::size_t axis = 0; axis < space.extents.size(); ++axis) {
      if (!reduce.reduces(axis) && space.extents[axis] > 1) space.row_axes = axis + 1;
    }
    if (space.rows() != element_count(reduce.kept_extents())) return std::nullopt;
    return space;
  }
};

/// A map or a reduction as a step over that space, which still loads what earlier steps make.
std::optional<ir::Rowwise::Step> step_of(const ir::Node& node, const RowSpace& space) {
  ir::Rowwise::Step step;
  if (const auto* reduce = node.as<ir::Reduce>()) {
    const std::optional<RowSpace> own = RowSpace::of(*reduce);
    if (!own || own->rows() != space.rows() || own->count() != space.count()) return std::nullopt;
    step = {reduce->program, reduce->accumulators};
  } else if (const auto* map = node.as<ir::Map>()) {
    const std::int64_t count = element_count(map->program.extents);
    if (count != space.count() && count != space.rows()) return std::nullopt;
    step = {.program = map->program, .per_row = count == space.rows()};
    for (const ir::ValueId store : map->stores) step.results.push_back({ir::none, store});
  } else {
    return std::nullopt;
  }
  ir::Program program = std::move(step.program);
  ir::join_axes(program);
  const auto at =
      ir::coordinates_of({.strides = space.strides(step.per_row)}, space.extents, program.extents);
  if (!at) return std::nullopt;
  ir::ProgramBuilder builder(space.extents);
  ir::Copier copier(program, builder, &*at);
  copier.copy_all();
  step.program = builder.program();
  for (ir::Accumulator& result : step.results) {
    result.value = copier[result.value];
    result.mask = copier[result.mask];
  }
  return step;
}

/// Turns the loads that `given_for` has a number for into GIVEN.
template <class GivenFor>
void take_as_given(ir::Rowwise::Step& step, const GivenFor& given_for) {
  ir::ProgramBuilder builder(step.program.extents);
  ir::Copier copier(step.program, builder);
  for (const ir::Instruction& each : step.program.instructions) {
    const std::uint32_t number = each.opcode == FLOWRUN_OP_LOAD
                                     ? given_for(step.program.accesses[each.immediate])
                                     : ir::none;
    if (number == ir::none) {
      copier.copy(each);
    } else {
      copier.replace(builder.given(each.dtype, number));
    }
  }
  for (ir::Accumulator& result : step.results) {
    result.value = copier[result.value];
    result.mask = copier[result.mask];
  }
  step.program = builder.program();
}

class RowJoiner {
 public:
  RowJoiner(Rewriting& rewriting, ir::Block& block, const std::vector<ir::ArrayId>& exits)
      : rewriting_(rewriting),
        graph_(rewriting.graph),
        block_(block),
        exits_(exits.begin(), exits.end()),
        is_taken_(block.size()),
        is_gone_(block.size()) {
    for (std::size_t index = 0; index < block.size(); ++index) {
      const ir::Node& node = block[index];
      for (const ir::ArrayId operand : ir::operands_of(node)) readers_[operand].push_back(index);
      // What is no primitive has a time of its own, and its stage can be nobody's guest.
      const bool is_free = std::holds_alternative<ir::Literal>(node.operation);
      work_[stage_of(index)] += node.primitive() != nullptr ? ir::work_of(*node.primitive())
                                : is_free                   ? 0
                                                            : HUGE_VAL;
    }
  }

  void join_all() {
    for (std::size_t seed = 0; seed < block_.size(); ++seed) {
      if (!begin_at(seed)) continue;
      for (const bool spans_stages : {true, false}) {
        if (!is_taken_[seed] && gather(seed, spans_stages)) replace();
      }
    }
    ir::Block kept;
    for (std::size_t index = 0; index < block_.size(); ++index) {
      if (!is_gone_[index]) kept.push_back(std::move(block_[index]));
    }
    block_ = std::move(kept);
  }

 private:
  static constexpr std::size_t furthest = 48;

  [[nodiscard]] ir::StageId stage_of(std::size_t index) const {
    return rewriting_.host_of(block_[index].stage);
  }

  /// A row must fit the registers of a GPU's group or a CPU's cache, and fill a CPU's vectors.
  bool begin_at(std::size_t seed) {
    constexpr std::int64_t fewest_rows = 4;
    const auto* reduce = block_[seed].as<ir::Reduce>();
    const std::optional<RowSpace> space = reduce != nullptr ? RowSpace::of(*reduce) : std::nullopt;
    if (!space || space->rows() < fewest_rows) return false;
    space_ = *space;
    const std::int64_t length = space_.count() / space_.rows();
    const Placement& placement = rewriting_.placements[block_[seed].stage];
    is_on_cpu_ = placement.is_on_cpu();
    // A native backend can put several rows in one vector, where a work-item has only its own.
    const std::int64_t shortest = placement.is_native() ? 8 : is_on_cpu_ ? 16 : 2;
    return length >= shortest && length <= (is_on_cpu_ ? 1 << 16 : 1 << 14);
  }

  [[nodiscard]] std::optional<ir::Rowwise::Step> candidate(std::size_t index) const {
    const ir::StageId stage = stage_of(index);
    const Constraint& constraint = rewriting_.placements[stage].constraint;
    const bool is_allowed = spans_stages_
                                ? rewriting_.may_combine(stage, stage_) &&
                                      graph_.stages[stage].role == graph_.stages[stage_].role
                                : stage == stage_ && !constraint.stands_alone;
    if (!is_allowed || is_taken_[index] || rewriting_.must_stay(block_[index]) ||
        constraint.lacking.contains(ir::Rowwise::name)) {
      return std::nullopt;
    }
    return is_slow_on_short_rows(block_[index]) ? std::nullopt : step_of(block_[index], space_);
  }

  /// A CPU finds positions, and skips values, faster with a vector across many such rows.
  [[nodiscard]] bool is_slow_on_short_rows(const ir::Node& node) const {
    const auto* reduce = node.as<ir::Reduce>();
    return is_on_cpu_ && space_.count() < 24 * space_.rows() && reduce != nullptr &&
           std::ranges::any_of(reduce->accumulators, [](const ir::Accumulator& each) {
             return each.mask != ir::none || sdk::combine_traits(each.combine).gives_position;
           });
  }

  /// Whether the step reads, of that node's results, only what belongs to its own index or row.
  [[nodiscard]] bool reads_in_step(const ir::Rowwise::Step& step, const ir::Node& maker) const {
    return std::ranges::all_of(step.program.accesses, [&](const ir::Access& access) {
      if (std::ranges::count(maker.results, access.array) == 0) return true;
      const bool per_row = graph_.arrays[access.array].count() == space_.rows();
      return access == ir::Access{access.array, 0, space_.strides(per_row)} &&
             std::ranges::none_of(step.program.instructions, [&](const ir::Instruction& each) {
               return each.opcode == FLOWRUN_OP_GATHER &&
                      step.program.accesses[each.immediate] == access;
             });
    });
  }

  [[nodiscard]] std::set<std::size_t> readers_of(std::size_t index) const {
    std::set<std::size_t> all;
    for (const ir::ArrayId result : block_[index].results) {
      const auto found = readers_.find(result);
      if (found != readers_.end()) all.insert(found->second.begin(), found->second.end());
    }
    return all;
  }

  /// Adds the earlier nodes that, up to `last`, only steps read.
  void add_makers(std::size_t last) {
    for (std::size_t index = last; index-- > 0 && last - index <= furthest;) {
      std::set<std::size_t> readers = readers_of(index);
      readers.erase(readers.upper_bound(last), readers.end());
      const auto fits = [&](std::size_t reader) {
        return steps_.contains(reader) && reads_in_step(steps_[reader], block_[index]);
      };
      if (steps_.contains(index) || readers.empty() || !std::ranges::all_of(readers, fits))
        continue;
      if (std::optional<ir::Rowwise::Step> step = candidate(index)) add(index, std::move(*step));
    }
  }

  bool add(std::size_t index, ir::Rowwise::Step step) {
    // Less than for other launches, since a GPU has a copy of it for each value that an item holds.
    constexpr std::size_t most_instructions = 160;
    constexpr std::size_t most_steps = 12;
    std::size_t instructions = step.program.instructions.size();
    std::size_t accesses = step.program.accesses.size();
    for (const auto& [other, own] : steps_) {
      instructions += own.program.instructions.size();
      accesses += own.program.accesses.size();
    }
    if (instructions > most_instructions || accesses > largest_fused.accesses + steps_.size() ||
        steps_.size() == most_steps) {
      return false;
    }
    return steps_.emplace(index, std::move(step)).second;
  }

  /// The launch will stand where the last step does, so the first other reader ends the search.
  /// False unless it saves a pass over the elements.
  bool gather(std::size_t seed, bool spans_stages) {
    steps_.clear();
    stage_ = stage_of(seed);
    spans_stages_ = spans_stages;
    for (std::size_t next = seed; next < block_.size() && next - seed <= furthest;) {
      std::optional<ir::Rowwise::Step> step = candidate(next);
      const auto fits = [&](const auto& earlier) {
        return reads_in_step(*step, block_[earlier.first]);
      };
      if (!step || !std::ranges::all_of(steps_, fits) || !add(next, std::move(*step))) break;
      add_makers(next);
      const std::size_t last = std::exchange(next, block_.size());
      for (const auto& [index, own] : steps_) {
        const std::set<std::size_t> readers = readers_of(index);
        if (readers.upper_bound(last) != readers.end())
          next = std::min(next, *readers.upper_bound(last));
      }
    }
    const auto passes =
        std::ranges::count_if(steps_, [](const auto& each) { return !each.second.per_row; });
    return passes >= 2 && choose_host();
  }

  /// The report charges all of a guest to its host, so little of a guest may stay outside.
  bool choose_host() {
    std::map<ir::StageId, double> inside;
    for (const auto& [index, step] : steps_) {
      inside[stage_of(index)] += ir::work_of(*block_[index].primitive());
    }
    stage_ = stage_of(steps_.rbegin()->first);
    int hosts = 0;
    for (const auto& [stage, work] : inside) {
      if (4 * work >= 3 * work_[stage]) continue;
      stage_ = stage;
      ++hosts;
    }
    return hosts <= 1;
  }

  /// On a GPU, what several steps load is loaded once by a first step, and stays in registers.
  [[nodiscard]] ir::Rowwise::Step shared_loads(const std::unordered_set<ir::ArrayId>& made) const {
    ir::ProgramBuilder builder(space_.extents);
    ir::Rowwise::Step loading;
    std::vector<ir::Access> seen;
    for (const auto& [index, step] : steps_) {
      for (const ir::Instruction& each : step.program.instructions) {
        if (each.opcode != FLOWRUN_OP_LOAD || is_on_cpu_) continue;
        const ir::Access& access = step.program.accesses[each.immediate];
        if (made.contains(access.array) || graph_.arrays[access.array].count() < space_.count() ||
            step.per_row)
          continue;
        seen.push_back(access);
        if (std::ranges::count(seen, access) == 2) {
          loading.results.push_back({ir::none, builder.load(each.dtype, access)});
        }
      }
    }
    loading.program = builder.program();
    return loading;
  }

  void replace() {
    std::unordered_set<ir::ArrayId> made;
    for (const auto& [index, step] : steps_) {
      made.insert(block_[index].results.begin(), block_[index].results.end());
    }
    ir::Rowwise rowwise{space_.row_axes};
    const ir::Rowwise::Step loading = shared_loads(made);
    if (!loading.results.empty()) rowwise.steps.push_back(loading);

    std::unordered_map<ir::ArrayId, std::uint32_t> numbers;
    std::vector<ir::ArrayId> results;
    std::uint32_t number = 2 * ir::count_of(loading.results);
    const auto given_for = [&](const ir::Access& access) {
      const std::vector<ir::Access>& shared = loading.program.accesses;
      const auto found = std::ranges::find(shared, access);
      if (found != shared.end()) return static_cast<std::uint32_t>(2 * (found - shared.begin()));
      return made.contains(access.array) ? numbers.at(access.array) : ir::none;
    };
    for (auto& [index, step] : steps_) {
      take_as_given(step, given_for);
      auto array = block_[index].results.begin();
      for (const ir::Accumulator& result : step.results) {
        for (std::uint32_t second = 0; second <= (result.wants_second ? 1U : 0U);
             ++second, ++array) {
          numbers[*array] = number + second;
          if (!is_needed_outside(*array)) continue;
          results.push_back(*array);
          rowwise.stored.push_back(number + second);
        }
        number += 2;
      }
      rowwise.steps.push_back(step);
    }
    take_places();
    block_[steps_.rbegin()->first] = {std::move(rowwise), results, stage_, results.at(0)};
  }

  [[nodiscard]] bool is_needed_outside(ir::ArrayId array) const {
    const auto readers = readers_.find(array);
    return exits_.contains(array) || readers == readers_.end() ||
           !std::ranges::all_of(readers->second,
                                [&](auto index) { return steps_.contains(index); });
  }

  /// Notes that the last step now does the work, and the reading, of all.
  void take_places() {
    const std::size_t last = steps_.rbegin()->first;
    for (const auto& [index, step] : steps_) {
      is_taken_[index] = true;
      is_gone_[index] = index != last;
      for (const ir::ArrayId operand : ir::operands_of(block_[index])) {
        std::ranges::replace(readers_[operand], index, last);
      }
      const ir::StageId guest = stage_of(index);
      if (guest == stage_) continue;
      rewriting_.fused_into[guest] = stage_;
      work_[stage_] += work_[guest];
    }
  }

  Rewriting& rewriting_;
  const ir::Graph& graph_;
  ir::Block& block_;
  std::unordered_set<ir::ArrayId> exits_;
  std::unordered_map<ir::ArrayId, std::vector<std::size_t>> readers_;
  std::unordered_map<ir::StageId, double> work_;
  std::vector<bool> is_taken_;
  std::vector<bool> is_gone_;

  // Of the launch at hand.
  RowSpace space_;
  std::map<std::size_t, ir::Rowwise::Step> steps_;  ///< by their nodes' places
  ir::StageId stage_ = ir::none;
  bool spans_stages_ = true;
  bool is_on_cpu_ = false;
};

void join_rows_in(ir::Block& block, const std::vector<ir::ArrayId>& exits, Rewriting& rewriting) {
  for (ir::Node& node : block) {
    if (ir::Block* body = ir::body_of(node)) join_rows_in(*body, ir::exits_of(node), rewriting);
  }
  RowJoiner(rewriting, block, exits).join_all();
}

}  // namespace

/// Takes each row through a chain of reductions and maps at once. No row reads another's values.
///
///   m = reduce(max a, along j); e = exp(a - m[i]); s = reduce(sum e, along j); y = e / s[i]
///   y = rowwise(m = max a; e = exp(a - m); s = sum e; e / s)
void join_row_steps(Rewriting& rewriting) {
  join_rows_in(rewriting.graph.nodes, rewriting.delivered(), rewriting);
}

}  // namespace flowrun::plan
