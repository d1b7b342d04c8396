#include "plan/streaming.hpp"

#include <algorithm>

namespace flowrun::plan {
namespace {

constexpr std::int64_t smallest_streamed_stack = std::int64_t{16} << 20;
constexpr std::int64_t smallest_streamed_single_file = std::int64_t{1} << 30;
constexpr std::int64_t smallest_streamed_follower = std::int64_t{4} << 20;

/// An array that more passes would compute is kept: in memory where it streams only by choice, and
/// else in a temporary file.
constexpr std::size_t most_free_passes = 2;
constexpr std::size_t most_recomputing_passes = 4;

/// The operands of which a part of the node still needs all.
std::vector<ir::ArrayId> whole_operands(const ir::Node& node, const ir::Domain& domain) {
  if (const ir::Primitive* primitive = node.primitive()) {
    return domain.has_kept_axis() ? std::vector<ir::ArrayId>{} : ir::dense_operands(*primitive);
  }
  ir::Node rest = node;
  if (auto* each = std::get_if<ir::Each>(&rest.operation)) {
    for (ir::Each::Item& item : each->items) item.whole = ir::none;
  }
  return ir::operands_of(rest);
}

/// The operands of which a whole node reads every element.
std::vector<ir::ArrayId> covered_operands(const ir::Node& node, ir::Types arrays) {
  const ir::Primitive* primitive = node.primitive();
  if (primitive == nullptr) return ir::operands_of(node);
  std::vector<ir::ArrayId> covered = ir::dense_operands(*primitive);
  for (const ir::Program* program : ir::programs_of(*primitive)) {
    for (const ir::Access& access : program->accesses) {
      if (access.array != ir::none &&
          ir::covers(access, program->extents, arrays[access.array].count())) {
        covered.push_back(access.array);
      }
    }
  }
  return covered;
}

bool is_stack_of_frames(const ir::Node& node, std::int64_t bytes) {
  const auto* read = std::get_if<ir::Read>(&node.operation);
  if (read == nullptr) return false;
  if (read->source->is_file_stack()) return bytes > smallest_streamed_stack;
  return read->source->type().shape.size() >= 3 && bytes > smallest_streamed_single_file;
}

/// One way to cut a target, or several that share a pass, estimated at one index per chunk.
struct Cutting {
  std::vector<Target> targets;
  std::int64_t extent;
  Footprint footprint;
};

/// A step's level is the number of passes that must have ended, one after another, before it.
struct Level {
  std::vector<std::pair<std::size_t, Step>> steps;  ///< each after the node of this number
  std::vector<Target> targets;
  std::vector<Cutting> passes;
};

class StepOrderer {
 public:
  StepOrderer(const Work& work, const StreamingPolicy& policy)
      : work_(work),
        nodes_(work.graph.nodes),
        policy_(policy),
        estimator_(work, storage_),
        whole_(nodes_.size()) {
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      const ir::Domain domain = ir::domain_of(nodes_[index], work.graph.arrays);
      operands_.push_back(makers_of(ir::operands_of(nodes_[index])));
      whole_[index] = !domain.has_kept_axis();
      for (const std::size_t maker : makers_of(whole_operands(nodes_[index], domain))) {
        whole_[maker] = true;
      }
    }
  }

  Schedule order() && {
    while (!settles()) {
    }
    Schedule schedule{.storage = storage_};
    for (Level& level : levels_) {
      std::ranges::stable_sort(level.steps, {}, [](const auto& step) { return step.first; });
      for (auto& step : level.steps) schedule.steps.push_back(std::move(step.second));
      for (auto& [targets, extent, footprint] : level.passes) {
        schedule.steps.push_back({Pass{std::move(targets),
                                       extent,
                                       {footprint.operands.begin(), footprint.operands.end()},
                                       std::move(footprint.stages),
                                       std::move(footprint.producers)}});
      }
    }
    return schedule;
  }

 private:
  [[nodiscard]] bool is_by_choice() const { return policy_.kind == StreamingPolicy::Kind::frames; }

  [[nodiscard]] std::vector<std::size_t> makers_of(const std::vector<ir::ArrayId>& arrays) const {
    std::vector<std::size_t> makers;
    makers.reserve(arrays.size());
    for (const ir::ArrayId array : arrays) {
      makers.push_back(estimator_.chunker().maker_of(array).value());
    }
    return makers;
  }

  [[nodiscard]] std::int64_t bytes_of(const ir::Node& node) const {
    std::int64_t bytes = 0;
    for (const ir::ArrayId result : node.results) bytes += work_.graph.arrays[result].bytes();
    return bytes;
  }

  [[nodiscard]] bool any_streams(const std::vector<std::size_t>& nodes) const {
    return std::ranges::any_of(nodes, [&](std::size_t node) { return storage_.streamed[node]; });
  }

  [[nodiscard]] bool is_spilled(std::size_t index) const {
    return storage_.spilled.contains(nodes_[index].results[0]);
  }

  /// False where it has found a node that must be kept whole.
  bool settles() {
    choose_streamed();
    find_levels();
    if (keep_recomputed()) {
      if (is_by_choice()) return false;
      find_levels();
    }
    for (Level& level : levels_) {
      for (const Target& target : level.targets) add_to_a_pass(level, target);
    }
    const std::optional<std::size_t> obstacle = next_to_keep_whole();
    if (obstacle) whole_[*obstacle] = true;
    return !obstacle;
  }

  void choose_streamed() {
    storage_ = {std::vector<bool>(nodes_.size())};
    if (policy_.kind == StreamingPolicy::Kind::nothing) return;
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      if (whole_[index]) continue;
      const ir::Node& node = nodes_[index];
      const std::int64_t bytes = bytes_of(node);
      if (!is_by_choice()) {
        storage_.streamed[index] = bytes > policy_.bytes;
        continue;
      }
      const bool follows =
          any_streams(operands_[index]) && bytes > smallest_streamed_follower &&
          ir::domain_of(node, work_.graph.arrays).axes[0] == ir::Domain::Axis::kept;
      storage_.streamed[index] =
          work_.graph.stages[node.stage].fuse && (follows || is_stack_of_frames(node, bytes));
    }
  }

  [[nodiscard]] bool is_stage_result(const ir::Node& node) const {
    const ir::Stage& stage = work_.graph.stages[node.stage];
    return stage.role != ir::Role::input &&
           std::ranges::find_first_of(node.results, stage.results) != node.results.end();
  }

  /// Per node: whether it streams and needs a target of its own. A stage is computed even where
  /// nothing reads it, and a node that can trap is computed at every index, so that a reader which
  /// wants only some of them hides no fault.
  [[nodiscard]] std::vector<bool> find_discarded() const {
    std::vector<bool> is_read(nodes_.size());
    for (const ir::Delivery& delivery : work_.graph.deliveries) {
      for (const std::size_t maker : makers_of(delivery.arrays)) is_read[maker] = true;
    }
    std::vector<bool> runs_in_full = is_read;
    std::vector<bool> discarded(nodes_.size());
    for (std::size_t index = nodes_.size(); index-- > 0;) {
      const ir::Node& node = nodes_[index];
      if (!storage_.streamed[index] || is_spilled(index)) {
        runs_in_full[index] = true;
      } else if (ir::can_trap(node) ? work_.keeps_traps_in_order || !runs_in_full[index]
                                    : is_stage_result(node) && !is_read[index]) {
        runs_in_full[index] = discarded[index] = true;
      }
      if (!any_streams(operands_[index])) continue;
      for (const std::size_t maker : makers_of(covered_operands(node, work_.graph.arrays))) {
        is_read[maker] = true;
        if (runs_in_full[index]) runs_in_full[maker] = true;
      }
    }
    return discarded;
  }

  Level& level(std::size_t number) {
    if (levels_.size() <= number) levels_.resize(number + 1);
    return levels_[number];
  }

  [[nodiscard]] bool is_shared_among_devices(const ir::Node& node) const {
    const auto* each = std::get_if<ir::Each>(&node.operation);
    return each != nullptr && each->count > 1 && work_.placements[node.stage].devices().size() > 1;
  }

  void find_levels() {
    levels_.clear();
    const std::vector<bool> discarded = find_discarded();
    std::vector<std::size_t> available_at(nodes_.size());
    const auto ready_at = [&](const std::vector<std::size_t>& makers) {
      std::size_t ready = 0;
      for (const std::size_t maker : makers) ready = std::max(ready, available_at[maker]);
      return ready;
    };
    std::size_t after_last_trap = 0;
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      const bool waits = work_.keeps_traps_in_order && ir::can_trap(nodes_[index]);
      const std::size_t ready = std::max(ready_at(operands_[index]), waits ? after_last_trap : 0);
      const auto complete_in_pass = [&](Target::Kind kind, bool before_its_readers) {
        level(ready).targets.push_back({kind, index});
        if (before_its_readers) ++available_at[index];
      };
      available_at[index] = ready;
      if (is_spilled(index)) {
        complete_in_pass(Target::Kind::spill, true);
      } else if (storage_.streamed[index]) {
        if (discarded[index]) complete_in_pass(Target::Kind::discard, waits);
      } else if (any_streams(operands_[index]) || is_shared_among_devices(nodes_[index])) {
        complete_in_pass(Target::Kind::node, true);
      } else {
        level(ready).steps.emplace_back(index, Step{NodeStep{index}});
      }
      if (waits) after_last_trap = available_at[index];
    }

    for (std::size_t index = 0; index < work_.graph.deliveries.size(); ++index) {
      const std::vector<std::size_t> makers = makers_of(work_.graph.deliveries[index].arrays);
      if (makers.empty()) continue;
      Level& own = level(ready_at(makers));
      if (any_streams(makers)) {
        own.targets.push_back({Target::Kind::delivery, index});
      } else {
        own.steps.emplace_back(std::ranges::max(makers), Step{DeliveryStep{index}});
      }
    }
  }

  /// A file can be read again, and so can what is made from files alone.
  [[nodiscard]] bool is_worth_spilling(std::size_t index) const {
    constexpr std::int64_t files_at_once = 3;
    const auto is_computed = [&](std::size_t maker) {
      return storage_.streamed[maker] && !operands_[maker].empty();
    };
    return std::ranges::any_of(operands_[index], is_computed) &&
           files_at_once * bytes_of(nodes_[index]) <= SpillFile::room();
  }

  /// In a chain of `s - mean(s)`, each pass would compute all the links before its own. Keeping the
  /// arrays that too many passes want makes the work proportional. Returns whether there were any.
  bool keep_recomputed() {
    const std::size_t most = is_by_choice() ? most_free_passes : most_recomputing_passes;
    std::vector<std::set<std::size_t>> wanted_at(nodes_.size());
    const auto want = [&](const std::vector<std::size_t>& makers, std::size_t number) {
      for (const std::size_t maker : makers) {
        if (storage_.streamed[maker] && wanted_at[maker].size() <= most) {
          wanted_at[maker].insert(number);
        }
      }
    };
    for (std::size_t number = 0; number < levels_.size(); ++number) {
      for (const Target& target : levels_[number].targets) {
        want(target.kind == Target::Kind::delivery
                 ? makers_of(work_.graph.deliveries[target.index].arrays)
                 : operands_[target.index],
             number);
      }
    }
    bool keeps_any = false;
    for (std::size_t index = nodes_.size(); index-- > 0;) {
      std::set<std::size_t>& numbers = wanted_at[index];
      if (numbers.size() > most && (is_by_choice() || is_worth_spilling(index))) {
        keep(index);
        keeps_any = true;
        numbers = {*numbers.begin()};
      }
      for (const std::size_t number : numbers) want(operands_[index], number);
    }
    return keeps_any;
  }

  void keep(std::size_t index) {
    if (is_by_choice()) {
      whole_[index] = true;
      return;
    }
    for (const ir::ArrayId result : nodes_[index].results) {
      storage_.spilled[result] = std::make_shared<SpillFile>(work_.graph.arrays[result]);
    }
  }

  [[nodiscard]] std::vector<std::optional<std::size_t>> axes_to_try(const Target& target) const {
    if (target.kind == Target::Kind::delivery) return {0};
    const ir::Domain domain = ir::domain_of(work_.graph.nodes[target.index], work_.graph.arrays);
    std::vector<std::optional<std::size_t>> axes;
    for (std::size_t axis = 0; axis < domain.axes.size(); ++axis) {
      const bool can_cut = target.kind == Target::Kind::spill
                               ? domain.axes[axis] == ir::Domain::Axis::kept
                               : domain.axes[axis] != ir::Domain::Axis::needed;
      if (can_cut && domain.extents[axis] > 1) axes.emplace_back(axis);
    }
    axes.emplace_back();
    return axes;
  }

  Cutting cutting_of(std::vector<Target> targets) {
    const std::int64_t extent = estimator_.chunker().extent_of(targets.front());
    Footprint footprint = estimator_.footprint(targets, 1);
    return {std::move(targets), extent, std::move(footprint)};
  }

  /// Lower is better: it leaves room, reads files in their own order, and keeps nothing whole.
  [[nodiscard]] auto drawbacks(const Cutting& cutting) const {
    const std::int64_t roomy = work_.memories.limits().min() / 4;
    return std::tuple(std::max(cutting.footprint.usage.max(), roomy),
                      !cutting.footprint.crosswise.empty(), !cutting.footprint.uncut.empty());
  }

  /// Joins a pass that computes the same slabs anyway, or begins one.
  void add_to_a_pass(Level& level, Target target) {
    std::optional<Cutting> best;
    for (const std::optional<std::size_t> axis : axes_to_try(target)) {
      target.axis = axis;
      Cutting cutting = cutting_of({target});
      if (!best || drawbacks(cutting) < drawbacks(*best)) best = std::move(cutting);
    }
    target = best->targets.front();
    // Each try estimates a whole pass, so these keep planning linear in the number of stages.
    constexpr std::size_t most_targets = 32;
    constexpr std::size_t most_tries = 16;
    for (Cutting& pass : std::span(level.passes).last(std::min(level.passes.size(), most_tries))) {
      if (pass.targets.size() == most_targets) continue;
      const auto shared =
          std::ranges::find_first_of(pass.footprint.producers, best->footprint.producers);
      if (pass.extent != best->extent || shared == pass.footprint.producers.end()) continue;
      std::vector<Target> targets = pass.targets;
      targets.push_back(target);
      Cutting together = cutting_of(std::move(targets));
      const bool saves =
          together.footprint.usage.sum() < pass.footprint.usage.sum() + best->footprint.usage.sum();
      if (saves && drawbacks(together) <= std::max(drawbacks(pass), drawbacks(*best))) {
        pass = std::move(together);
        return;
      }
    }
    level.passes.push_back(std::move(*best));
  }

  /// The last streamed node that streams in name only, or at a cost that the policy rules out.
  [[nodiscard]] std::optional<std::size_t> next_to_keep_whole() const {
    std::set<std::size_t> obstacles;
    std::map<std::size_t, std::size_t> passes_over;
    for (const Level& level : levels_) {
      for (const Cutting& pass : level.passes) {
        obstacles.insert(pass.footprint.uncut.begin(), pass.footprint.uncut.end());
        if (!is_by_choice()) continue;
        obstacles.insert(pass.footprint.crosswise.begin(), pass.footprint.crosswise.end());
        for (const std::size_t node : pass.footprint.producers) {
          if (++passes_over[node] > most_free_passes) obstacles.insert(node);
        }
      }
    }
    return obstacles.empty() ? std::nullopt : std::optional(*obstacles.rbegin());
  }

  const Work& work_;
  const ir::Block& nodes_;
  StreamingPolicy policy_;
  Storage storage_;
  Estimator estimator_;
  std::vector<std::vector<std::size_t>> operands_;  ///< per node: the nodes whose results it reads
  std::vector<bool> whole_;                         ///< per node: it may not stream
  std::vector<Level> levels_;
};

}  // namespace

Schedule order_steps(const Work& work, const StreamingPolicy& policy) {
  return StepOrderer(work, policy).order();
}

Footprint Estimator::footprint(std::span<const Target> targets, std::int64_t count) {
  const std::size_t whole_arrays = work_.graph.arrays.size();
  const std::int64_t last = chunker_.extent_of(targets.front()) - count;
  Footprint worst{work_.memories.nothing()};
  for (const std::int64_t start : std::set{std::int64_t{0}, last / 2, last}) {
    Chunk chunk = chunker_.chunk(targets, start, count);
    arrays_.resize(whole_arrays);
    arrays_.insert(arrays_.end(), chunk.arrays.begin(), chunk.arrays.end());
    raise_to(worst.usage,
             work_.memories.peak_of(chunk.nodes, {.used = chunk.all_products()}, arrays_));
    worst.producers.merge(chunk.producers);
    worst.uncut.merge(chunk.uncut);
    worst.crosswise.merge(chunk.crosswise);
    worst.block_share = std::max(worst.block_share, chunk.block_share);
    for (const ir::Node& node : chunk.nodes) {
      worst.stages.insert(node.stage);
      if (std::holds_alternative<ir::Each>(node.operation)) {
        worst.item_bytes =
            std::max(worst.item_bytes, work_.memories.event_of(node, arrays_).extra[0]);
      }
      for (const ir::ArrayId operand : ir::operands_of(node)) {
        if (operand < whole_arrays) worst.operands.insert(operand);
      }
    }
  }
  return worst;
}

}  // namespace flowrun::plan
