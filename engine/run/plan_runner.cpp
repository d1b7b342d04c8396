#include "run/plan_runner.hpp"

#include <algorithm>
#include <condition_variable>
#include <thread>

#include "core/host_memory.hpp"
#include "core/machine.hpp"
#include "formats/io/parallel.hpp"

namespace flowrun::run {
namespace {

class ChunkQueue {
 public:
  ChunkQueue(const plan::Pass& pass, const std::vector<Outlet>& outlets,
             const plan::Chunker& chunker, const Setting& setting, std::size_t lanes)
      : pass_(pass),
        outlets_(outlets),
        chunker_(chunker),
        setting_(setting),
        chunks_((pass.extent + pass.chunk - 1) / pass.chunk),
        lanes_(static_cast<std::int64_t>(lanes)),
        unclaimed_(lanes_) {
    for (const Outlet& outlet : outlets) targets_.push_back(outlet.target);
    for (const ir::StageId stage : pass.stages) {
      if (name_.empty() || setting.plan.graph.stages[stage].role == ir::Role::stage)
        name_ = setting.plan.graph.stages[stage].name;
    }
  }

  /// Every lane starts with the chunk of its own number; after that, faster ones claim more.
  void work(Executor& executor, std::int64_t first) {
    for (std::int64_t number = first; number < chunks_; number = claim_next()) {
      try {
        run_one(executor, number);
      } catch (const Trap& trap) {
        const bool searches_on = setting_.keeps_traps_in_order && !trap.is_lowest_of_pass;
        fail(searches_on ? trap.position : Shape{number}, !searches_on);
        executor.abandon_chunk();
      } catch (...) {
        fail({number}, true);
        return;
      }
    }
  }

  void throw_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  /// Of several failures, the one that comes first in this order is thrown.
  void fail(const Shape& order, bool stops) {
    const std::lock_guard lock(mutex_);
    if (!failure_ || order < failure_order_) {
      failure_ = std::current_exception();
      failure_order_ = order;
    }
    has_stopped_ |= stops;
    turn_changed_.notify_all();
  }

  void run_one(Executor& executor, std::int64_t number) {
    const std::int64_t start = number * pass_.chunk;
    const std::int64_t count = std::min(pass_.chunk, pass_.extent - start);
    std::vector<std::vector<HostArray>> products;
    const auto hand_over = [&](bool ordered) {
      for (std::size_t i = 0; i < outlets_.size(); ++i) {
        if (outlets_[i].take && outlets_[i].is_ordered == ordered)
          outlets_[i].take(start, count, products[i]);
      }
    };
    const auto compute = [&](std::int64_t sharers) {
      products = executor.run_chunk(chunker_.chunk(targets_, start, count), sharers);
      executor.count_rows(pass_.stages, count);
      hand_over(false);
    };
    // A lane on its own cores never waits for another's threads. The last chunks take all cores in
    // turn, so that none is idle at the end, and so does whatever must go in order.
    if (pass_.splits_cores && lanes_ > 1 && number < chunks_ - lanes_) {
      const auto threads = static_cast<unsigned>((usable_cores() + lanes_ - 1) / lanes_);
      formats::run_on_threads(threads, [&] { compute(lanes_); });
    } else {
      compute(1);
    }
    if (std::ranges::none_of(outlets_, &Outlet::is_ordered)) return;

    std::unique_lock lock(mutex_);
    turn_changed_.wait(lock, [&] { return failure_ || in_turn_ == number; });
    if (failure_) return;
    lock.unlock();
    hand_over(true);
    lock.lock();
    ++in_turn_;
    turn_changed_.notify_all();
  }

  std::int64_t claim_next() {
    const std::lock_guard lock(mutex_);
    if (has_stopped_) return chunks_;
    setting_.observer.progress(name_, std::min(++finished_ * pass_.chunk, pass_.extent),
                               pass_.extent);
    return unclaimed_++;
  }

  const plan::Pass& pass_;
  const std::vector<Outlet>& outlets_;
  const plan::Chunker& chunker_;
  const Setting& setting_;
  std::vector<plan::Target> targets_;
  std::string name_;
  std::int64_t chunks_;
  std::int64_t lanes_;

  std::mutex mutex_;
  std::condition_variable turn_changed_;
  std::int64_t unclaimed_;
  std::int64_t in_turn_ = 0;
  std::int64_t finished_ = 0;
  std::exception_ptr failure_;
  Shape failure_order_;
  bool has_stopped_ = false;
};

Outlet spill_outlet(const plan::Target& target, const plan::Plan& plan) {
  const ir::Node& node = plan.graph.nodes[target.index];
  const auto write = [&, target, domain = ir::domain_of(node, plan.graph.arrays),
                      types = ir::result_types(node, plan.graph.arrays)](
                         std::int64_t start, std::int64_t count, std::span<const HostArray> parts) {
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const Slab slab = target.axis ? domain.in_results({*target.axis, start, count}).value()
                                    : whole_slab(types[i].shape);
      plan.schedule.storage.spilled.at(node.results[i])->write(types[i].shape, slab, parts[i]);
    }
  };
  return {target, false, write};
}

/// Where the steps begin with a read and then a launch, and both are large enough to be worth a
/// thread: the launch. Its results count towards the peak together with what is read.
const ir::Node* launch_after_read(const plan::Plan& plan, std::span<const plan::Step> steps) {
  const auto is_large = [&](const ir::Node& node) {
    return std::ranges::any_of(node.results, [&](ir::ArrayId result) {
      return plan.graph.arrays[result].bytes() >= 256 << 10;
    });
  };
  const ir::Node& first = plan.graph.nodes[std::get<plan::NodeStep>(steps[0].work).index];
  if (!std::holds_alternative<ir::Read>(first.operation) || !is_large(first) ||
      !steps[0].released.empty())
    return nullptr;
  for (const plan::Step& step : steps.subspan(1)) {
    const auto* work = std::get_if<plan::NodeStep>(&step.work);
    if (work == nullptr) break;
    const ir::Node& node = plan.graph.nodes[work->index];
    if (std::holds_alternative<ir::Literal>(node.operation) ||
        plan::viewed_by(node, plan.graph) != nullptr)
      continue;
    const bool launches = node.primitive() != nullptr || ir::body_of(node) != nullptr;
    return launches && is_large(node) ? &node : nullptr;
  }
  return nullptr;
}

/// The first executor runs on the calling thread.
void run_chunks(const plan::Pass& pass, const std::vector<Outlet>& outlets,
                const plan::Chunker& chunker, std::span<Executor* const> executors,
                const Setting& setting) {
  ChunkQueue queue(pass, outlets, chunker, setting, executors.size());
  {
    std::vector<std::jthread> threads;
    for (std::size_t lane = 1; lane < executors.size(); ++lane) {
      threads.emplace_back(
          [&, lane] { queue.work(*executors[lane], static_cast<std::int64_t>(lane)); });
    }
    queue.work(*executors[0], 0);
  }
  queue.throw_failure();
}

}  // namespace

PlanRunner::PlanRunner(const Setting& setting, std::deque<Lane>& lanes,
                       std::span<Sink* const> sinks)
    : setting_(setting),
      lanes_(lanes),
      sinks_(sinks),
      chunker_(setting.plan.graph, setting.plan.schedule.storage) {}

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
  const plan::Step* const end = std::to_address(plan.schedule.steps.end());
  for (const plan::Step& step : plan.schedule.steps) {
    if (const auto* node = std::get_if<plan::NodeStep>(&step.work)) {
      if (const ir::Node* launching = launch_after_read(plan, {&step, end})) {
        main.read_before(plan.graph.nodes[node->index], *launching);
      } else {
        main.run_node(plan.graph.nodes[node->index], step.released);
      }
    } else if (const auto* delivery = std::get_if<plan::DeliveryStep>(&step.work)) {
      deliver(delivery->index);
    } else {
      run_pass(std::get<plan::Pass>(step.work));
    }
    main.release(step.released);
    for (const ir::ArrayId array : step.released) {
      const auto& spilled = plan.schedule.storage.spilled;
      if (spilled.contains(array)) spilled.at(array)->close();
    }
  }
}

RunStats PlanRunner::stats() const {
  RunStats total(setting_.plan.graph.stages.size());
  for (const Executor& each : executors_) {
    each.lane().abandon();  // times arrive when launches have been waited for
    for (std::size_t stage = 0; stage < total.size(); ++stage)
      total[stage].add(each.stats()[stage]);
  }
  return total;
}

void PlanRunner::hand_to_sink(std::size_t delivery, std::int64_t first_row,
                              std::span<const HostArray> rows) {
  if (rows.empty()) return;
  has_delivered_ = true;
  const ir::StageId stage = setting_.plan.graph.deliveries[delivery].stage;
  const std::string_view name =
      stage == ir::none ? std::string_view("results") : setting_.plan.graph.stages[stage].name;
  const Stopwatch watch(setting_.observer, Activity::writing, name);
  sinks_[delivery]->take(first_row, rows);
}

void PlanRunner::deliver(std::size_t delivery) {
  const std::vector<HostArray> arrays = executor(0).fetch(setting_.plan.graph.deliveries[delivery]);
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
  if (target.kind == plan::Target::Kind::spill) return spill_outlet(target, setting_.plan);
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
      assemblies[target.index] = assembly_for(setting_.plan.graph.nodes[target.index], target.axis,
                                              setting_.plan.graph.arrays);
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
    const ir::Node& node = setting_.plan.graph.nodes[index];
    for (std::size_t i = 0; i < results.size(); ++i)
      executors[0]->provide(node.results[i], results[i]);
  }
}

}  // namespace flowrun::run
