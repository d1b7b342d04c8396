#include "plan/streaming.hpp"

#include <algorithm>
#include <tuple>

#include "plan/selection.hpp"
#include "plan/streamable.hpp"
#include "plan/survey.hpp"

namespace flowrun::plan {
namespace {

/// One way to cut a target, or several that share a pass, surveyed at one index per chunk.
struct Cutting {
  std::vector<Target> targets;
  std::int64_t extent;
  Survey survey;
};

/// A step's level is the number of passes that must have ended, one after another, before it.
struct Level {
  std::vector<std::pair<std::size_t, Step>> steps;  ///< each after the node of this number
  std::vector<Cutting> passes;
};

class StepOrderer {
 public:
  StepOrderer(const Work& work, const StreamingPolicy& policy)
      : work_(work),
        policy_(policy),
        surveyor_(work, streamed_),
        whole_(needed_whole(work, surveyor_.chunker())),
        read_in_full_(read_in_full(work, surveyor_.chunker())) {}

  Schedule order() && {
    for (;;) {
      streamed_ = choose_streamed(work_, surveyor_.chunker(), policy_, whole_);
      find_levels();
      const std::optional<std::size_t> obstacle = next_to_keep_whole();
      if (!obstacle) break;
      whole_[*obstacle] = true;
    }
    Schedule schedule{.streamed = streamed_};
    for (Level& level : levels_) {
      std::ranges::stable_sort(level.steps, {}, [](const auto& step) { return step.first; });
      for (auto& step : level.steps) schedule.steps.push_back(std::move(step.second));
      for (Cutting& pass : level.passes) {
        const Survey& survey = pass.survey;
        schedule.steps.push_back({Pass{.targets = std::move(pass.targets),
                                       .extent = pass.extent,
                                       .operands = {survey.operands.begin(), survey.operands.end()},
                                       .stages = survey.stages}});
      }
    }
    return schedule;
  }

 private:
  struct Readiness {
    std::size_t level = 0;
    std::size_t last_node = 0;
    bool streams = false;
  };

  [[nodiscard]] Readiness readiness_of(const std::vector<ir::ArrayId>& arrays) const {
    Readiness ready;
    for (const ir::ArrayId array : arrays) {
      const std::size_t maker = surveyor_.chunker().maker_of(array).value();
      ready.level = std::max(ready.level, available_at_[maker]);
      ready.last_node = std::max(ready.last_node, maker);
      ready.streams |= streamed_[maker];
    }
    return ready;
  }

  Level& level(std::size_t number) {
    if (levels_.size() <= number) levels_.resize(number + 1);
    return levels_[number];
  }

  [[nodiscard]] bool is_shared_among_devices(const ir::Node& node) const {
    const auto* each = std::get_if<ir::Each>(&node.operation);
    return each != nullptr && each->count > 1 && work_.placements[node.stage].devices.size() > 1;
  }

  [[nodiscard]] bool must_run_in_full(const ir::Node& node) const {
    const ir::Stage& stage = work_.graph.stages[node.stage];
    return stage.role != ir::Role::input &&
           std::ranges::find_first_of(node.results, stage.results) != node.results.end();
  }

  void find_levels() {
    levels_.clear();
    available_at_.assign(work_.nodes.size(), 0);
    for (std::size_t index = 0; index < work_.nodes.size(); ++index) {
      const ir::Node& node = work_.nodes[index];
      const Readiness ready = readiness_of(ir::operands_of(node));
      available_at_[index] = ready.level;
      if (streamed_[index]) {
        if (must_run_in_full(node) && !read_in_full_[index]) {
          add_target(level(ready.level), {Target::Kind::discard, index});
        }
      } else if (ready.streams || is_shared_among_devices(node)) {
        add_target(level(ready.level), {Target::Kind::node, index});
        ++available_at_[index];
      } else {
        level(ready.level).steps.emplace_back(index, Step{NodeStep{index}});
      }
    }
    for (std::size_t index = 0; index < work_.graph.deliveries.size(); ++index) {
      if (is_dropped(work_.graph.deliveries[index], work_.placements)) continue;
      const Readiness ready = readiness_of(work_.graph.deliveries[index].arrays);
      if (ready.streams) {
        add_target(level(ready.level), {Target::Kind::delivery, index});
      } else {
        level(ready.level).steps.emplace_back(ready.last_node, Step{DeliveryStep{index}});
      }
    }
  }

  [[nodiscard]] std::vector<std::optional<std::size_t>> axes_to_try(const Target& target) const {
    if (target.kind == Target::Kind::delivery) return {0};
    const Domain domain = domain_of(work_.nodes[target.index], work_.graph.arrays);
    std::vector<std::optional<std::size_t>> axes;
    for (std::size_t axis = 0; axis < domain.axes.size(); ++axis) {
      if (domain.axes[axis] != Domain::Axis::needed && domain.extents[axis] > 1)
        axes.emplace_back(axis);
    }
    axes.emplace_back();
    return axes;
  }

  Cutting cutting_of(std::vector<Target> targets) {
    const std::int64_t extent = surveyor_.chunker().extent_of(targets.front());
    Survey survey = surveyor_.survey(targets, 1);
    return {std::move(targets), extent, std::move(survey)};
  }

  /// Lower is better: it leaves room, reads files in their own order, and keeps nothing whole.
  [[nodiscard]] auto drawbacks(const Cutting& cutting) const {
    const std::int64_t roomy = work_.memories.limits().min() / 4;
    return std::tuple(std::max(cutting.survey.usage.max(), roomy),
                      !cutting.survey.crosswise.empty(), !cutting.survey.uncut.empty());
  }

  /// Joins a pass that computes the same slabs anyway, or begins one.
  void add_target(Level& level, Target target) {
    std::optional<Cutting> best;
    for (const std::optional<std::size_t> axis : axes_to_try(target)) {
      target.axis = axis;
      Cutting cutting = cutting_of({target});
      if (!best || drawbacks(cutting) < drawbacks(*best)) best = std::move(cutting);
    }
    target = best->targets.front();
    // Each trial surveys a whole pass, so these keep planning linear in the number of stages.
    constexpr std::size_t most_targets = 32;
    constexpr std::size_t most_trials = 16;
    for (Cutting& pass : std::span(level.passes).last(std::min(level.passes.size(), most_trials))) {
      if (pass.targets.size() == most_targets) continue;
      const auto shared = std::ranges::find_first_of(pass.survey.producers, best->survey.producers);
      if (pass.extent != best->extent || shared == pass.survey.producers.end()) continue;
      std::vector<Target> targets = pass.targets;
      targets.push_back(target);
      Cutting together = cutting_of(std::move(targets));
      const bool saves =
          together.survey.usage.sum() < pass.survey.usage.sum() + best->survey.usage.sum();
      if (saves && drawbacks(together) <= std::max(drawbacks(pass), drawbacks(*best))) {
        pass = std::move(together);
        return;
      }
    }
    level.passes.push_back(std::move(*best));
  }

  /// The last streamed node that streams in name only, or at a cost that the policy rules out.
  [[nodiscard]] std::optional<std::size_t> next_to_keep_whole() const {
    constexpr int most_free_passes = 2;
    const bool by_choice = policy_.kind == StreamingPolicy::Kind::frames;
    std::set<std::size_t> obstacles;
    std::map<std::size_t, int> passes_over;
    for (const Level& level : levels_) {
      for (const Cutting& pass : level.passes) {
        obstacles.insert(pass.survey.uncut.begin(), pass.survey.uncut.end());
        if (!by_choice) continue;
        obstacles.insert(pass.survey.crosswise.begin(), pass.survey.crosswise.end());
        for (const std::size_t node : pass.survey.producers) {
          if (++passes_over[node] > most_free_passes) obstacles.insert(node);
        }
      }
    }
    return obstacles.empty() ? std::nullopt : std::optional(*obstacles.rbegin());
  }

  const Work& work_;
  StreamingPolicy policy_;
  std::vector<bool> streamed_;
  Surveyor surveyor_;
  std::vector<bool> whole_;
  std::vector<bool> read_in_full_;
  std::vector<Level> levels_;
  std::vector<std::size_t> available_at_;  ///< per node: the level from which it can be read
};

}  // namespace

Schedule order_steps(const Work& work, const StreamingPolicy& policy) {
  return StepOrderer(work, policy).order();
}

}  // namespace flowrun::plan
