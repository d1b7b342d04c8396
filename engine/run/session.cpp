#include "run/session.hpp"

#include "core/machine.hpp"
#include "core/text.hpp"
#include "run/measurements.hpp"
#include "run/plan_runner.hpp"
#include "run/sweep_cache.hpp"

namespace flowrun::run {
namespace {

/// One plan of one graph. Whatever happens, the report ends up saying how far it got.
class Attempt {
 public:
  Attempt(const ir::Graph& graph, const Options& options, backend::Registry& registry,
          Observer& observer, std::deque<Lane>& lanes)
      : graph_(graph),
        setting_{plan_,
                 registry,
                 observer,
                 {.sanitize = options.sanitize, .counter_count = graph.counter_count}},
        lanes_(lanes),
        runs_{RunStats(graph.stages.size())} {
    setting_.run_equivalent = std::bind_front(&Attempt::run_equivalent, this);
  }
  ~Attempt() {
    for (Lane& lane : lanes_) lane.end_job();
  }
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;

  /// Without `compiles`, built-in primitives are only offered to their backends.
  void make_plan(const plan::Options& options, bool compiles) {
    setting_.keeps_traps_in_order = options.keeps_traps_in_order;
    const auto probe = [&](const ir::Node& node, std::span<const ArrayType> arrays,
                           const plan::Placement& placement) {
      prepare(node, arrays, placement, compiles);
    };
    plan::make_plan(graph_, options, setting_.registry, probe, plan_);
    if (setting_.kernel_options.sanitize) require_simulated();
  }

  [[nodiscard]] const plan::Plan& plan() const { return plan_; }

  void run(std::span<Sink* const> sinks, int runs, bool continues = false) {
    const RunStats planning = runs_.front();
    runs_.clear();
    for (int number = 1; number <= runs; ++number) {
      if (!continues || runs > 1) setting_.observer.run_begins();
      PlanRunner runner(setting_, lanes_, number == runs ? sinks : std::span<Sink* const>());
      const auto record = [&] {
        has_delivered_ = runner.has_delivered();
        RunStats& stats = runs_.emplace_back(runner.stats());
        for (std::size_t stage = 0; stage < stats.size(); ++stage) {
          if (number == 1) stats[stage].add(planning[stage]);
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
    describe(graph_, plan_, median_of(runs_), report);
  }

  /// What each launch compiles, under a heading. Launches of the same program share one.
  [[nodiscard]] std::string sources() const {
    std::string text;
    std::set<std::string> shown;
    plan::for_each_launch(plan_, [&](const ir::Node& node, ir::Types arrays) {
      const plan::Placement& placement = plan_.placements[node.stage];
      std::string source;
      if (const ir::Primitive* primitive = node.primitive()) {
        ir::Descriptor descriptor(*primitive, node.results, arrays);
        if (!shown.insert(placement.backend + descriptor.identity()).second) return;
        backend::Context& context = lanes_.front().device(placement, setting_.registry).context;
        source = context.generated_source(descriptor.aligned_like(descriptor.nominal_bindings()));
      } else {
        source = std::get<ir::Kernel>(node.operation).call->text;
      }
      text += fmt::format(
          "\nthe source of a{} in {}, on {}:\n{}\n", node.origin, graph_.stages[node.stage].name,
          placement.backend,
          source.empty() ? "  none: this backend runs the program above as it is" : source);
    });
    return text;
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
  /// The `equivalent` becomes a graph of its own, with the arguments as literals. Like any
  /// expected value, it runs on the native backend.
  [[nodiscard]] std::vector<HostArray> run_equivalent(const ir::Node& launched,
                                                      std::span<const HostArray> arrays,
                                                      ir::Counters counters) const {
    const ir::Kernel* kernel = nullptr;
    ir::for_each_node(graph_.nodes, [&](const ir::Node& node) {
      if (node.results[0] == launched.origin) kernel = std::get_if<ir::Kernel>(&node.operation);
    });
    if (kernel == nullptr || !kernel->equivalent) return {};
    ir::Graph graph{graph_.arrays, {}, graph_.sites, {}, {}, graph_.counter_count};
    const ir::Stage& stage = graph_.stages[launched.stage];
    graph.stages.push_back({stage.name, ir::Role::reference, stage.where});
    std::map<ir::ArrayId, HostArray> literals;
    for (auto array = arrays.begin();
         const ir::KernelArgument& argument : kernel->call->arguments) {
      if (argument.array != ir::none) literals.emplace(argument.array, *array++);
    }
    for (const auto& [id, array] : literals) graph.nodes.push_back({ir::Literal{array}, {id}});
    std::ranges::copy(*kernel->equivalent, std::back_inserter(graph.nodes));
    ir::for_each_node(graph.nodes, [](ir::Node& node) { node.stage = 0; });
    for (ir::TrapSite& site : graph.sites) site.stage = 0;
    std::deque<Collector> collectors;
    std::vector<Sink*> sinks;
    for (const ir::ArrayId result : launched.results) {
      graph.deliveries.push_back({0, {result}});
      sinks.push_back(&collectors.emplace_back(graph.arrays[result]));
    }
    Observer unwatched;
    std::deque<Lane> lanes;
    lanes.emplace_back(0);
    Attempt attempt(graph, {}, setting_.registry, unwatched, lanes);
    attempt.setting_.counters.assign(counters.begin(), counters.end());
    attempt.make_plan({}, true);
    attempt.run(sinks, 1);
    std::vector<HostArray> results;
    for (const Collector& collector : collectors) results.push_back(collector.array);
    return results;
  }

  void require_simulated() const {
    for (ir::StageId id = 0; id < plan_.placements.size(); ++id) {
      const ir::Stage& stage = graph_.stages[id];
      const plan::Placement& placement = plan_.placements[id];
      if (!placement.uses_equivalent || stage.role == ir::Role::replica) continue;
      std::string reasons;
      for (const plan::Skipped& skipped : placement.skipped) {
        reasons += fmt::format("\n  {}: {}", skipped.backend, skipped.reason);
      }
      throw cannot_run(
          "--sanitize cannot simulate the kernel, since only its `equivalent` would run, on {}; "
          "allow an OpenCL backend that can run it{}",
          placement.backend, reasons)
          .at(stage.where)
          .in_stage(stage.name);
    }
  }

  void prepare(const ir::Node& node, std::span<const ArrayType> arrays,
               const plan::Placement& placement, bool compiles) {
    ir::Stage stage = graph_.stages[node.stage];
    // Or a short timeout would pass or fail by what happens to be in the cache.
    constexpr double least_seconds_to_compile = 60;
    if (stage.timeout) stage.timeout = std::max(*stage.timeout, least_seconds_to_compile);
    const StageAtWork at_work(setting_.observer, stage);
    Lane::Device& device = lanes_.front().device(placement, setting_.registry);
    StageStats& own = runs_.front()[node.stage];
    const Stopwatch watch(setting_.observer, Activity::compiling, stage.name, &own.compile_seconds);
    if (const auto* kernel = std::get_if<ir::Kernel>(&node.operation)) {
      own.kernel.reset();
      own.note(device.kernel(*kernel, setting_.kernel_options));
      return;
    }
    ir::Descriptor descriptor(std::get<ir::Primitive>(node.operation), node.results, arrays);
    const auto bindings = descriptor.nominal_bindings();
    if (compiles) {
      device.prepared(descriptor, bindings);
    } else {
      device.context.require_support(descriptor.aligned_like(bindings));
    }
  }

  const ir::Graph& graph_;
  plan::Plan plan_;
  Setting setting_;
  std::deque<Lane>& lanes_;
  std::vector<RunStats> runs_;  ///< before the first run, what planning measured
  bool has_delivered_ = false;
};

/// The nodes that can trap, in the order in which they run. Nothing where passes mix that order.
std::optional<std::vector<std::vector<ir::ArrayId>>> order_of_traps(const plan::Plan& plan) {
  for (const plan::Step& step : plan.schedule.steps) {
    if (std::holds_alternative<plan::Pass>(step.work)) return std::nullopt;
  }
  std::vector<std::vector<ir::ArrayId>> order;
  ir::for_each_node(plan.graph.nodes, [&](const ir::Node& node) {
    if (ir::can_trap(node)) order.push_back(node.results);
  });
  return order;
}

plan::Options planning_for(const Options& options) {
  plan::Options planning = plan::Options::from_environment();
  planning.budgets = {options.memory, options.memory};
  return planning;
}

}  // namespace

struct Session::State {
  explicit State(backend::Registry& plugins) : registry(plugins) { lanes.emplace_back(0); }

  /// Rewrites and chunks change which of several faults is met first, and lose its item and its
  /// position. So the job runs again with each node that can trap as it was lowered, and in order.
  Error first_trap(const Trap& met, const plan::Plan& plan, const ir::Graph& graph,
                   plan::Options planning, const Options& options, Observer& observer) try {
    for (Lane& lane : lanes) {
      lane.end_job();
      lane.trim();
    }
    planning.keeps_traps_in_order = true;
    Attempt replay(graph, options, registry, observer, lanes);
    replay.make_plan(planning, true);
    const auto order = order_of_traps(plan);
    if (!order || order != order_of_traps(replay.plan())) replay.run({}, 1);
    return met;
  } catch (const Trap& first) {
    return first;
  } catch (const std::exception&) {
    return met;  // it is a true fault all the same
  }

  /// Plans again with less memory after a failed allocation, as long as that can be done.
  void run(const ir::Graph& graph, std::span<Sink* const> sinks, plan::Options planning,
           const Options& options, Observer& observer, report::Report& report) {
    constexpr int most_attempts = 4;
    for (int number = 1;; ++number) {
      Attempt attempt(graph, options, registry, observer, lanes);
      std::string shortage;
      bool on_device = false;
      try {
        attempt.make_plan(planning, true);
        attempt.describe_in(report);
        attempt.run(sinks, options.runs, options.continues);
      } catch (const backend::OutOfMemory& failure) {
        shortage = failure.what();
        on_device = true;
      } catch (const std::bad_alloc&) {
        shortage = "the host has no memory left";
      } catch (const Trap& trap) {
        attempt.describe_in(report);
        throw first_trap(trap, attempt.plan(), graph, planning, options, observer);
      } catch (...) {
        attempt.describe_in(report);
        throw;
      }
      attempt.describe_in(report);
      if (shortage.empty()) return;
      if (number == most_attempts || !attempt.lower(planning.budgets, on_device)) {
        throw cannot_run("out of memory: {}; a --memory below the {} planned makes the job stream",
                         shortage, bytes_text(report.memory.planned_peak_bytes));
      }
      report.warnings.push_back(fmt::format("planned again with less memory: {}", shortage));
      for (Lane& lane : lanes) lane.trim();
    }
  }

  backend::Registry& registry;
  std::deque<Lane> lanes;
  SweepCache sweep_cache;
};

Session::Session(backend::Registry& registry) : state_(std::make_unique<State>(registry)) {}

Session::~Session() = default;

void Session::trim() {
  state_->sweep_cache = {};
  for (Lane& lane : state_->lanes) lane.trim();
}

void Session::check(const ir::Graph& graph, const Options& options, Observer& observer,
                    report::Report& report) {
  Attempt attempt(graph, options, state_->registry, observer, state_->lanes);
  try {
    attempt.make_plan(planning_for(options), false);
  } catch (...) {
    attempt.describe_in(report);
    throw;
  }
  attempt.describe_in(report);
}

void Session::explain(const ir::Graph& graph, const Options& options, bool with_source,
                      Observer& observer, report::Report& report) {
  plan::Options planning = planning_for(options);
  std::string last;
  planning.watch = [&](std::string_view rewrite, const ir::Graph& now) {
    // Only the attempt that is accepted is shown.
    if (rewrite == "lower") report.explanation = last = "";
    std::string text = ir::to_text(now);
    if (text != last) report.explanation += fmt::format("\nafter {}:\n{}", rewrite, text);
    last = std::move(text);
  };
  Attempt attempt(graph, options, state_->registry, observer, state_->lanes);
  attempt.make_plan(planning, false);
  attempt.describe_in(report);
  report.explanation += "\nthe plan:\n" + plan::to_text(attempt.plan());
  if (with_source) report.explanation += attempt.sources();
}

void Session::run(const ir::Graph& graph, std::span<Sink* const> sinks, const Options& options,
                  Observer& observer, report::Report& report) {
  constexpr std::int64_t budget_per_kept_byte = 4;
  plan::Options planning = planning_for(options);
  const std::int64_t room =
      options.sweep.empty() ? 0 : options.memory.value_or(usable_memory()) / budget_per_kept_byte;
  const auto point = state_->sweep_cache.begin(options.sweep, graph, sinks, room);
  if (!point) {
    state_->run(graph, sinks, planning, options, observer, report);
    return;
  }
  if (planning.budgets.host) *planning.budgets.host -= point->collected_bytes;
  state_->run(point->graph, point->sinks, planning, options, observer, report);
  state_->sweep_cache.end(report);
}

}  // namespace flowrun::run
