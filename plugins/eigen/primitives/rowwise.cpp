// rowwise: takes a slab of rows that fits the cache through all steps, then the next slab.
#include <deque>
#include <set>

#include "interpreter/machine.hpp"
#include "primitives/accumulators.hpp"
#include "primitives/routines.hpp"

namespace flowrun::eigen {
namespace {

/// What GIVEN names by one number.
struct RowValue {
  Count width = 0;
  Count per_row = 1;  ///< its elements in a row
  std::uint32_t slot = none;
};

struct RowStep {
  Script script;
  std::vector<Accumulator> accumulators;  ///< none for a step that maps
  std::size_t first_value = 0;
  std::uint32_t first_instruction = 0;
  Count length = 1;  ///< of a row
};

struct RowPlan {
  RowPlan(const flowrun_rowwise& rowwise, std::uint32_t slots) : slot_count(slots) {
    const sdk::Program first(*rowwise.steps[0].program);
    rows = product_of(std::span(first.extents).first(rowwise.row_axes));
    length = first.size() / rows;
    std::uint32_t instructions = 0;
    for (const flowrun_row_step& step : std::span(rowwise.steps, rowwise.step_count)) {
      add(step, rowwise.row_axes, instructions);
      instructions += step.program->instruction_count + 1;
    }
    slab_rows = std::max<Count>(1, 4 * block_length / length);
    for (const RowStep& step : steps) {
      prefetch_turns += divide_up(slab_rows * step.length, step.script.fit(0, block_length)) *
                        (step.script.prefetch_turns + std::ssize(step.accumulators));
    }
  }

  void add(const flowrun_row_step& step, std::size_t row_axes, std::uint32_t first_instruction) {
    sdk::Program program(*step.program);
    std::vector<Count> per_row = program.extents;
    std::fill(per_row.begin() + static_cast<Count>(row_axes), per_row.end(), 1);
    if (step.per_row != 0) program.extents = per_row;
    per_row = dense_strides(per_row);
    std::fill(per_row.begin() + static_cast<Count>(row_axes), per_row.end(), 0);
    load_givens(program, slot_count, [&](std::uint64_t number) {
      return values[number].per_row == 1 ? per_row : dense_strides(program.extents);
    });

    const std::size_t first_value = values.size();
    const Count own_length = step.per_row != 0 ? 1 : length;
    std::vector<Sink> sinks;
    std::vector<Accumulator> accumulators;
    for (const flowrun_accumulator& result : std::span(step.results, step.result_count)) {
      if ((result.combine == none) != (step.results[0].combine == none)) {
        throw sdk::Refused("a step that both maps and reduces is unknown here");
      }
      const Count width = width_of(program.dtype_of(result.value));
      if (result.combine == none) {
        sinks.push_back({result.value});
        values.push_back({width, own_length, result.slot});
      } else {
        values.push_back(
            {accumulators.emplace_back(result, program, sinks).result_width, 1, result.slot});
      }
      values.push_back(
          {sdk::combine_traits(result.combine).has_second() ? width : 0, 1, result.second_slot});
    }
    Script script(std::move(program), std::move(sinks), {.first_given_slot = slot_count});
    std::erase_if(script.streamed, [&](const Step& load) {
      const std::uint32_t slot = script.program.accesses[load.immediate].slot;
      return slot >= slot_count || !streamed_slots.insert(slot).second;
    });
    steps.push_back(
        {std::move(script), std::move(accumulators), first_value, first_instruction, own_length});
  }

  std::uint32_t slot_count;
  Count rows = 1;
  Count length = 1;
  Count slab_rows = 1;
  Count prefetch_turns = 1;  ///< in a slab
  std::set<std::uint32_t> streamed_slots;
  std::vector<RowStep> steps;
  std::vector<RowValue> values;
};

/// One thread's share of a launch.
class RowWorker {
 public:
  RowWorker(const RowPlan& plan, const flowrun_launch& launch)
      : plan_(plan),
        launch_(launch, plan.slot_count, plan.values.size()),
        places_(plan.values.size()) {
    for (const RowValue& value : plan.values) {
      memory_.emplace_back(value.slot == none ? plan.slab_rows * value.per_row * value.width : 0);
    }
    for (const RowStep& step : plan.steps) {
      machines_.emplace_back(step.script, launch_.launch()).prefetch_through(prefetcher_);
      std::vector<Totals>& own = totals_.emplace_back();
      for (const Accumulator& each : step.accumulators)
        own.emplace_back(each.combiner, plan.slab_rows);
    }
  }

  sdk::Trap run(Count first_row, Count rows) {
    for (std::size_t number = 0; number < places_.size(); ++number) {
      const RowValue& value = plan_.values[number];
      const Count first = first_row * value.per_row;
      places_[number] = value.slot == none ? memory_[number].data()
                                           : bound(launch_.launch(), value.slot, value.width) +
                                                 first * value.width;
      launch_.give(number, places_[number], -first);
    }
    plan_prefetch(first_row + rows, std::min(rows, plan_.rows - first_row - rows));
    for (std::size_t k = 0; k < plan_.steps.size(); ++k) {
      const RowStep& step = plan_.steps[k];
      if (step.accumulators.empty()) {
        map(step, machines_[k], first_row * step.length, rows * step.length);
      } else {
        reduce(step, machines_[k], totals_[k], first_row, rows);
      }
      if (!machines_[k].has_trapped()) continue;
      const sdk::Trap trap = machines_[k].take_trap();
      return {step.first_instruction + trap.instruction,
              trap.position * (plan_.length / step.length)};
    }
    return {};
  }

 private:
  /// The first step of a slab reads it and the last writes it, so all of them ask for the next.
  void plan_prefetch(Count first_row, Count rows) {
    if (plan_.rows * plan_.length < Prefetcher::fewest_elements) return;
    prefetcher_.restart(plan_.prefetch_turns);
    for (std::size_t k = 0; k < plan_.steps.size(); ++k) {
      const Count length = plan_.steps[k].length;
      machines_[k].list_loads(first_row * length, rows * length, prefetcher_);
    }
    for (const RowValue& value : plan_.values) {
      if (value.slot == none || value.per_row == 1) continue;
      const Count row_bytes = value.per_row * value.width;
      prefetcher_.add(bound(launch_.launch(), value.slot, value.width) + first_row * row_bytes,
                      rows * row_bytes);
    }
  }

  void map(const RowStep& step, Machine& machine, Count first, Count count) const {
    for (Count done = 0, length = 0; done < count; done += length) {
      length = step.script.fit(first + done, count - done);
      machine.run_into(first + done, length, step.script.sinks.size(), [&](std::size_t k) {
        return places_[step.first_value + 2 * k] + done * step.script.result_widths[k];
      });
    }
  }

  void reduce(const RowStep& step, Machine& machine, const std::vector<Totals>& all_totals,
              Count first_row, Count rows) {
    for (const Totals& totals : all_totals) totals.clear(rows);
    const Count first = first_row * step.length;
    for (Count done = 0, count = 0; done < rows * step.length; done += count) {
      // A block is some whole rows, or a part of one.
      const Count along = done % step.length;
      count = step.script.fit(first + done,
                              along == 0 ? rows * step.length - done : step.length - along);
      const Count stacked = std::max<Count>(count / step.length, 1);
      count = std::min(count, stacked * step.length);
      machine.run(first + done, count);
      for (std::size_t k = 0; k < all_totals.size(); ++k) {
        const Accumulator& each = step.accumulators[k];
        each.combiner.add_rows(all_totals[k].lanes(done / step.length), each.values(machine, along),
                               stacked, count / stacked);
        prefetcher_.advance(1);
      }
    }
    for (std::size_t k = 0; k < all_totals.size(); ++k) {
      const std::size_t number = step.first_value + 2 * k;
      step.accumulators[k].combiner.finish(
          all_totals[k].lanes(), rows, places_[number],
          plan_.values[number + 1].width == 0 ? nullptr : places_[number + 1]);
    }
  }

  const RowPlan& plan_;
  LaunchWithGivens launch_;
  std::vector<std::byte*> places_;  ///< of each value, for the slab at hand
  std::vector<Scratch> memory_;
  Prefetcher prefetcher_;
  std::deque<Machine> machines_;
  std::vector<std::vector<Totals>> totals_;
};

class Rowwise : public sdk::Routine {
 public:
  Rowwise(const flowrun_primitive& primitive, Workers& workers)
      : plan_(sdk::detail_of<flowrun_rowwise>(primitive), primitive.slot_count), workers_(workers) {
    for (const RowStep& step : plan_.steps) cost_ += step.script.cost();
    workers.expect(cost_);
  }

  sdk::Trap run(const flowrun_launch& launch) override {
    const Count task_rows =
        plan_.slab_rows * std::max<Count>(1, 32 * block_length / (plan_.slab_rows * plan_.length));

    return workers_.share(divide_up(plan_.rows, task_rows), cost_, [&](Tasks& tasks) {
      RowWorker worker(plan_, launch);
      sdk::Trap trap;
      while (const auto task = tasks.next()) {
        const Count end = std::min(plan_.rows, (*task + 1) * task_rows);
        for (Count row = *task * task_rows; row < end && !trap; row += plan_.slab_rows) {
          trap = worker.run(row, std::min(plan_.slab_rows, end - row));
        }
      }
      return trap;
    });
  }

 private:
  RowPlan plan_;
  Workers& workers_;
  Count cost_ = 0;
};

}  // namespace

RoutinePointer prepare_rowwise(const flowrun_primitive& primitive, Workers& workers) {
  return std::make_unique<Rowwise>(primitive, workers);
}

}  // namespace flowrun::eigen
