#include "run/session.hpp"

#include "core/machine.hpp"
#include "core/text.hpp"
#include "run/describe.hpp"
#include "run/plan_runner.hpp"
#include "run/sweep_memory.hpp"

namespace flowrun::run {
namespace {

/// One plan of one graph. Whatever happens, the report ends up saying how far it got.
class Attempt {
 public:
  Attempt(const ir::Graph& graph, const Options& options, Observer& observer,
          std::deque<Lane>& lanes)
      : setting_{graph,
                 plan_,
                 observer,
                 {.sanitize = options.sanitize, .counter_count = graph.counter_count}},
        lanes_(lanes),
        runs_{Tallies(graph.stages.size())} {}
  ~Attempt() {
    for (Lane& lane : lanes_) lane.end_job();
  }
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;

  /// Without `compiles`, built-in primitives are only offered to their backends.
  void make_plan(const plan::Budgets& budgets, backend::Registry& registry, bool compiles) {
    const auto probe = [&](const ir::Node& node, std::span<const ArrayType> arrays,
                           const plan::Placement& placement) {
      prepare(node, arrays, placement, compiles);
    };
    plan::make_plan(setting_.graph, budgets, registry, probe, plan_);
    if (setting_.kernel_options.sanitize) require_simulated();
  }

  void run(std::span<Sink* const> sinks, int runs) {
    const Tallies planning = runs_.front();
    runs_.clear();
    for (int number = 1; number <= runs; ++number) {
      setting_.observer.run_begins();
      PlanRunner runner(setting_, lanes_, number == runs ? sinks : std::span<Sink* const>());
      const auto record = [&] {
        has_delivered_ = runner.has_delivered();
        Tallies& tallies = runs_.emplace_back(runner.tallies());
        for (std::size_t stage = 0; stage < tallies.size(); ++stage) {
          if (number == 1) tallies[stage].add(planning[stage]);
        }
      };
      try {
        runner.run();
      } catch (...) {
        record();
        throw;
      }
      record();
    }
  }

  void describe_in(report::Report& report) const {
    describe(setting_.graph, plan_, median_of(runs_), report);
  }

  /// Halves the budget of the memory that ran out. False where the run cannot begin again.
  bool lower(plan::Budgets& budgets, bool on_device) const {
    const plan::Usage& peak = plan_.schedule.peak;
    if (has_delivered_ || peak.size() == 0) return false;
    if (on_device && peak.size() > 1) {
      budgets.device = *std::max_element(std::begin(peak) + 1, std::end(peak)) / 2;
    } else {
      budgets.host = peak[0] / 2;
    }
    return true;
  }

 private:
  void require_simulated() const {
    for (ir::StageId id = 0; id < plan_.placements.size(); ++id) {
      const ir::Stage& stage = setting_.graph.stages[id];
      const plan::Placement& placement = plan_.placements[id];
      if (!placement.uses_equivalent || stage.role == ir::Role::replica) continue;
      std::string reasons;
      for (const plan::Skipped& skipped : placement.skipped) {
        reasons += fmt::format("\n  {}: {}", skipped.backend, skipped.reason);
      }
      throw cannot_run(
          "--sanitize cannot simulate the kernel, since only its `equivalent` would run, on {}; "
          "allow an OpenCL backend that can run it{}",
          placement.plugin->name(), reasons)
          .at(stage.where)
          .in_stage(stage.name);
    }
  }

  void prepare(const ir::Node& node, std::span<const ArrayType> arrays,
               const plan::Placement& placement, bool compiles) {
    ir::Stage stage = setting_.graph.stages[node.stage];
    // Or a short timeout would pass or fail by what happens to be in the cache.
    constexpr double least_seconds_to_compile = 60;
    if (stage.timeout) stage.timeout = std::max(*stage.timeout, least_seconds_to_compile);
    const StageAtWork at_work(setting_.observer, stage);
    Lane& lane = lanes_.front();
    backend::Context& context = lane.context(placement);
    Tally& tally = runs_.front()[node.stage];
    const Stopwatch watch(setting_.observer, Activity::compiling, stage.name,
                          &tally.compile_seconds);
    if (const auto* kernel = std::get_if<ir::Kernel>(&node.operation)) {
      tally.kernel.reset();
      tally.note(lane.kernel(placement, *kernel, setting_.kernel_options));
      return;
    }
    ir::Descriptor descriptor(std::get<ir::Primitive>(node.operation), node.results, arrays);
    const auto bindings = nominal_bindings(descriptor);
    if (compiles) {
      lane.prepared(placement, descriptor, bindings);
    } else {
      context.require_support(descriptor.aligned_like(bindings));
    }
  }

  plan::Plan plan_;
  Setting setting_;
  std::deque<Lane>& lanes_;
  std::vector<Tallies> runs_;  ///< before the first run, what planning measured
  bool has_delivered_ = false;
};

}  // namespace

struct Session::State {
  explicit State(backend::Registry& plugins) : registry(plugins) { lanes.emplace_back(0); }

  /// Plans again with less memory after a failed allocation, as long as that can be done.
  void run(const ir::Graph& graph, std::span<Sink* const> sinks, plan::Budgets budgets,
           const Options& options, Observer& observer, report::Report& report) {
    constexpr int most_attempts = 4;
    for (int number = 1;; ++number) {
      Attempt attempt(graph, options, observer, lanes);
      std::string shortage;
      bool on_device = false;
      try {
        attempt.make_plan(budgets, registry, true);
        attempt.describe_in(report);
        attempt.run(sinks, options.runs);
      } catch (const backend::OutOfMemory& failure) {
        shortage = failure.what();
        on_device = true;
      } catch (const std::bad_alloc&) {
        shortage = "the host has no memory left";
      } catch (...) {
        attempt.describe_in(report);
        throw;
      }
      attempt.describe_in(report);
      if (shortage.empty()) return;
      if (number == most_attempts || !attempt.lower(budgets, on_device)) {
        throw cannot_run("out of memory: {}; a --memory below the {} planned makes the job stream",
                         shortage, bytes_text(report.memory.planned_peak_bytes));
      }
      report.warnings.push_back(fmt::format("planned again with less memory: {}", shortage));
      for (Lane& lane : lanes) lane.trim();
    }
  }

  backend::Registry& registry;
  std::deque<Lane> lanes;
  SweepMemory sweep_memory;
};

Session::Session(backend::Registry& registry) : state_(std::make_unique<State>(registry)) {}

Session::~Session() = default;

void Session::check(const ir::Graph& graph, const Options& options, Observer& observer,
                    report::Report& report) {
  Attempt attempt(graph, options, observer, state_->lanes);
  try {
    attempt.make_plan({options.memory, options.memory}, state_->registry, false);
  } catch (...) {
    attempt.describe_in(report);
    throw;
  }
  attempt.describe_in(report);
}

void Session::run(const ir::Graph& graph, std::span<Sink* const> sinks, const Options& options,
                  Observer& observer, report::Report& report) {
  constexpr std::int64_t budget_per_kept_byte = 4;
  plan::Budgets budgets{options.memory, options.memory};
  const std::int64_t room =
      options.sweep.empty() ? 0 : options.memory.value_or(usable_memory()) / budget_per_kept_byte;
  const auto point = state_->sweep_memory.begin(options.sweep, graph, sinks, room);
  if (!point) {
    state_->run(graph, sinks, budgets, options, observer, report);
    return;
  }
  if (budgets.host) *budgets.host -= point->collected_bytes;
  state_->run(point->graph, point->sinks, budgets, options, observer, report);
  state_->sweep_memory.end(report);
}

}  // namespace flowrun::run
