#include "run/plan_runner.hpp"

namespace flowrun::run {

PlanRunner::PlanRunner(const Setting& setting, std::deque<Lane>& lanes,
                       std::span<Sink* const> sinks)
    : setting_(setting),
      lanes_(lanes),
      sinks_(sinks),
      chunker_(setting.graph, setting.plan.fused.nodes, setting.plan.schedule.streamed) {}

Executor& PlanRunner::executor(std::size_t lane) {
  if (lanes_.size() == lane) lanes_.emplace_back(lane);
  if (executors_.size() == lane) executors_.emplace_back(setting_, device_turns_, lanes_[lane]);
  return executors_[lane];
}

void PlanRunner::run() {
  // Some slack, or a loop over arrays of several sizes would allocate in every pass.
  constexpr std::int64_t slack = std::int64_t{16} << 20;
  const plan::Plan& plan = setting_.plan;
  Executor& main = executor(0);
  main.lane().keep_within(std::min(plan.limits.min(), 2 * plan.schedule.peak.max() + slack));
  for (const plan::Step& step : plan.schedule.steps) {
    if (const auto* node = std::get_if<plan::NodeStep>(&step.work)) {
      main.run_node(plan.fused.nodes[node->index]);
    } else if (const auto* delivery = std::get_if<plan::DeliveryStep>(&step.work)) {
      deliver(delivery->index);
    } else {
      run_pass(std::get<plan::Pass>(step.work));
    }
    main.release(step.released);
  }
}

Tallies PlanRunner::tallies() const {
  Tallies total(setting_.graph.stages.size());
  for (const Executor& each : executors_) {
    each.lane().abandon();  // times arrive when launches have been waited for
    for (std::size_t stage = 0; stage < total.size(); ++stage)
      total[stage].add(each.tallies()[stage]);
  }
  return total;
}

void PlanRunner::hand_to_sink(std::size_t delivery, std::int64_t first_row,
                              std::span<const HostArray> rows) {
  has_delivered_ = true;
  const ir::StageId stage = setting_.graph.deliveries[delivery].stage;
  const std::string_view name =
      stage == ir::none ? std::string_view("results") : setting_.graph.stages[stage].name;
  const Stopwatch watch(setting_.observer, Activity::writing, name);
  sinks_[delivery]->take(first_row, rows);
}

void PlanRunner::deliver(std::size_t delivery) {
  std::vector<HostArray> arrays;
  for (const ir::ArrayId array : setting_.graph.deliveries[delivery].arrays)
    arrays.push_back(executor(0).fetch(array));
  if (sinks_.empty()) return;
  do {
    hand_to_sink(delivery, 0, arrays);
  } while (sinks_[delivery]->end_pass());
}

std::vector<Executor*> PlanRunner::staff(const plan::Pass& pass) {
  std::vector<Executor*> executors{&executor(0)};
  executors[0]->lane().trim();
  for (std::size_t lane = 1; lane < pass.lanes; ++lane) {
    Executor& helper = *executors.emplace_back(&executor(lane));
    helper.lane().keep_within(pass.lane_usage.max());
    for (const ir::ArrayId operand : pass.operands)
      helper.provide(operand, executors[0]->fetch(operand));
  }
  if (pass.pins_for == ir::none) return executors;
  for (Executor* each : executors)
    each->pin_chunks(pass.pins_for, pass.host_room / std::ssize(executors));
  return executors;
}

Outlet PlanRunner::outlet_for(const plan::Target& target, Assembly* assembly) {
  using Rows = std::span<const HostArray>;
  if (assembly != nullptr) {
    return {target, assembly->is_ordered(),
            [assembly](std::int64_t start, std::int64_t count, Rows parts) {
              assembly->add(start, count, parts);
            }};
  }
  if (target.kind == plan::Target::Kind::discard || sinks_.empty()) return {target};
  return {target, !sinks_[target.index]->takes_any_order(),
          [this, delivery = target.index](std::int64_t start, std::int64_t /*count*/, Rows rows) {
            hand_to_sink(delivery, start, rows);
          }};
}

void PlanRunner::run_pass(const plan::Pass& pass) {
  const std::vector<Executor*> executors = staff(pass);
  std::map<std::size_t, std::unique_ptr<Assembly>> assemblies;
  std::vector<Outlet> outlets;
  for (const plan::Target& target : pass.targets) {
    Assembly* assembly = nullptr;
    if (target.kind == plan::Target::Kind::node) {
      assemblies[target.index] =
          assembly_for(setting_.plan.fused.nodes[target.index], target.axis, setting_.graph.arrays);
      assembly = assemblies[target.index].get();
    }
    outlets.push_back(outlet_for(target, assembly));
  }
  while (!outlets.empty()) {
    const BlockReuse reuse(pass.host_room);
    run_chunks(pass, outlets, chunker_, executors, setting_);
    std::erase_if(outlets, [&](const Outlet& outlet) {
      return outlet.target.kind != plan::Target::Kind::delivery || sinks_.empty() ||
             !sinks_[outlet.target.index]->end_pass();
    });
  }
  for (Executor* each : executors) {
    if (each != executors[0]) each->release(pass.operands);
    each->lane().trim();
  }
  for (const auto& [index, assembly] : assemblies) {
    const std::vector<HostArray> results = assembly->results();
    const ir::Node& node = setting_.plan.fused.nodes[index];
    for (std::size_t i = 0; i < results.size(); ++i)
      executors[0]->provide(node.results[i], results[i]);
  }
}

}  // namespace flowrun::run
