// reduce: folds along rows or across columns, in pieces that are merged in a fixed order.
//
// The pieces do not depend on the number of threads, so neither does any result.
#include <algorithm>
#include <flowrun/program.hpp>
#include <vector>

#include "interpreter/machine.hpp"
#include "loops.hpp"
#include "primitives/accumulators.hpp"
#include "primitives/routines.hpp"
#include "workers.hpp"

namespace flowrun::eigen {
namespace {

/// With its axes in `axis_order`, the space is [outer, length, inner] and `length` is reduced.
struct ReducePlan {
  ReducePlan(const sdk::Program& program, const flowrun_reduce& reduce);

  std::vector<std::size_t> axis_order;
  Count outer = 1;
  Count length = 1;
  Count inner = 1;

  /// A task takes this much of each of the three. Its outputs are always consecutive.
  Count outer_part = 1;
  Count length_part = 1;
  Count inner_part = 1;

  /// Where inner is 1, rows that share a block; otherwise steps along `length` that do.
  Count stacked = 1;
};

constexpr Count reduce_task_elements = 64 * block_length;
constexpr Count enough_reduce_tasks = 64;
constexpr Count long_rows_at_a_time = 16;
constexpr Count widest_strip = 4 * block_length;

/// The axis along which most loads are contiguous, and then fewest leap; of equals, the last.
std::size_t fastest_axis(const sdk::Program& program) {
  std::size_t best = 0;
  std::pair<Count, Count> best_votes{-1, 0};
  for (std::size_t axis = 0; axis < program.rank(); ++axis) {
    std::pair<Count, Count> votes;
    for (const flowrun_access& access : program.accesses) {
      votes.first += std::abs(access.strides[axis]) == 1 ? 1 : 0;
      votes.second -= std::abs(access.strides[axis]) > 1 ? 1 : 0;
    }
    if (program.extents[axis] > 1 && votes >= best_votes) {
      best = axis;
      best_votes = votes;
    }
  }
  return best;
}

/// Below this, vectors go across rows rather than along. Plain floats share the end of their folds.
Count shortest_folded_row(const sdk::Program& program, const flowrun_reduce& reduce) {
  const auto is_plain = [&](const flowrun_accumulator& each) {
    return sdk::is_float(program.dtype_of(each.value)) && each.mask == none &&
           !sdk::combine_traits(each.combine).gives_position;
  };
  return std::ranges::all_of(std::span(reduce.accumulators, reduce.accumulator_count), is_plain)
             ? 12
             : 24;
}

ReducePlan::ReducePlan(const sdk::Program& program, const flowrun_reduce& reduce) {
  const std::uint32_t reduced_axes = reduce.reduced_axes;
  std::vector<std::size_t> kept;
  std::vector<std::size_t> reduced;
  for (std::size_t axis = 0; axis < program.rank(); ++axis) {
    if ((reduced_axes >> axis & 1) != 0) {
      reduced.push_back(axis);
      length *= program.extents[axis];
    } else if (program.extents[axis] > 1) {
      kept.push_back(axis);
    }
  }

  // Kept axes move inside the reduced ones, last first, while vectors are better spent on them.
  Count row = 1;
  for (std::size_t axis = fastest_axis(program) + 1; axis-- > 0 && (reduced_axes >> axis & 1) != 0;)
    row *= program.extents[axis];
  const bool along_rows = row >= shortest_folded_row(program, reduce);
  std::size_t split = kept.size();
  while (!along_rows && split > 0 && (inner == 1 || length * inner < 8 * block_length) &&
         inner < block_length) {
    inner *= program.extents[kept[--split]];
  }
  axis_order = kept;
  axis_order.insert(axis_order.begin() + static_cast<Count>(split), reduced.begin(), reduced.end());
  outer = program.size() / length / inner;

  stacked = std::max<Count>(1, block_length / (inner == 1 ? length : inner));
  // Each stacked step has lanes of its own, which must be merged in the end.
  if (inner > 1) stacked = std::min(stacked, divide_up(length, 16));
  inner_part = std::min(inner, length >= 64 ? widest_strip : block_length);
  if (inner_part == inner) outer_part = std::max<Count>(1, reduce_task_elements / (length * inner));

  const Count groups = divide_up(outer, outer_part) * divide_up(inner, inner_part);
  const Count least_length = std::max<Count>(reduce_task_elements / inner_part, 64);
  const Count pieces =
      std::clamp<Count>(length / least_length, 1, divide_up(enough_reduce_tasks, groups));
  const Count step = inner == 1 ? block_length : stacked;
  length_part = divide_up(divide_up(length, pieces), step) * step;
}

/// Indices from `start` up to `end`.
struct Interval {
  Count start;
  Count end;

  static Interval part(Count number, Count part_size, Count total) {
    return {number * part_size, std::min(total, (number + 1) * part_size)};
  }
  [[nodiscard]] Count size() const { return end - start; }
};

/// One thread's share of a launch.
class Reducer {
 public:
  /// Takes the first `count` lanes of the totals, as the results from `output` on.
  using Deliver = std::function<void(const std::vector<Totals>&, Count output, Count count)>;

  Reducer(const ReducePlan& plan, const Script& script, std::span<const Accumulator> accumulators,
          const flowrun_launch& launch)
      : plan_(plan), script_(script), accumulators_(accumulators), machine_(script, launch) {
    for (const Accumulator& accumulator : accumulators) {
      totals_.emplace_back(accumulator.combiner,
                           std::max(plan.stacked * plan.inner_part, long_rows_at_a_time));
    }
  }

  void reduce(Interval outer, Interval along, Interval inner, const Deliver& deliver) {
    const Count step = plan_.inner > 1     ? 1
                       : plan_.stacked > 1 ? plan_.stacked
                                           : long_rows_at_a_time;
    for (Count index = outer.start; index < outer.end; index += step) {
      const Count rows = std::min(step, outer.end - index);
      if (plan_.inner == 1) {
        fold_rows(index, rows, along);
      } else {
        fold_columns(index, along, inner);
      }
      deliver(totals_, index * plan_.inner + inner.start, rows * inner.size());
    }
  }

  [[nodiscard]] sdk::Trap trap() const { return machine_.trap(); }

 private:
  /// Evaluates a block, and calls add(combiner, totals, values) for each accumulator.
  template <class Add>
  void evaluate(Count position, Count count, Count along, const Add& add) {
    machine_.run(position, count);
    for (std::size_t k = 0; k < accumulators_.size(); ++k) {
      add(accumulators_[k].combiner, totals_[k], accumulators_[k].values(machine_, along));
    }
  }

  void fold_rows(Count first_row, Count rows, Interval along) {
    for (const Totals& totals : totals_) totals.clear(rows);
    const Count stacked = std::min(rows, plan_.stacked);
    for (Count row = 0; row < rows; row += stacked) {
      for (Count at = along.start, length = 0; at < along.end; at += length) {
        const Count position = (first_row + row) * plan_.length + at;
        length = script_.fit(position, along.end - at);
        evaluate(position, stacked * length, at,
                 [&](const Combiner& how, const Totals& totals, Values values) {
                   how.add_rows(totals.lanes(row), values, stacked, length);
                 });
      }
    }
  }

  void fold_columns(Count outer, Interval along, Interval inner) {
    constexpr Count steps_to_settle = 32;
    for (const Totals& totals : totals_) totals.clear(plan_.stacked * inner.size());
    Count steps = 0;
    for (Count at = along.start; at < along.end; at += plan_.stacked) {
      const Count start = (outer * plan_.length + at) * plan_.inner + inner.start;
      const Count lanes = std::min(plan_.stacked, along.end - at) * inner.size();
      const bool settles = ++steps % steps_to_settle == 0;
      for (Count lane = 0, count = 0; lane < lanes; lane += count) {
        count = script_.fit(start + lane, lanes - lane);
        evaluate(start + lane, count, at,
                 [&](const Combiner& how, const Totals& totals, Values values) {
                   how.add_columns(totals.lanes(lane), values, count);
                   if (settles && how.settle != nullptr) how.settle(totals.lanes(lane), count);
                 });
      }
    }
    for (const Totals& totals : totals_) totals.fold_rows(plan_.stacked, inner.size(), 1);
  }

  const ReducePlan& plan_;
  const Script& script_;
  std::span<const Accumulator> accumulators_;
  Machine machine_;
  std::vector<Totals> totals_;
};

class Reduce : public sdk::Routine {
 public:
  Reduce(const flowrun_reduce& reduce, const sdk::Program& program, Workers& workers)
      : plan_(program, reduce),
        script_(program, add_accumulators(reduce, program),
                {.whole_blocks = plan_.inner == 1 && plan_.stacked > 1,
                 .axis_order = plan_.axis_order}),
        workers_(workers) {
    workers.expect(script_.cost());
  }

  sdk::Trap run(const flowrun_launch& launch) override {
    const Count outputs = plan_.outer * plan_.inner;
    const Count pieces = divide_up(plan_.length, plan_.length_part);
    if (pieces == 1) {
      return run_tasks(
          launch, 1, [&](Count, const std::vector<Totals>& all_totals, Count output, Count count) {
            finish(launch, all_totals, output, count);
          });
    }
    std::vector<Totals> parts;
    parts.reserve(accumulators_.size());
    for (const Accumulator& each : accumulators_)
      parts.emplace_back(each.combiner, pieces * outputs);
    const sdk::Trap trap = run_tasks(
        launch, pieces,
        [&](Count piece, const std::vector<Totals>& all_totals, Count output, Count count) {
          for (std::size_t k = 0; k < parts.size(); ++k) {
            parts[k].assign(piece * outputs + output, all_totals[k].lanes(), count);
          }
        });
    for (const Totals& part : parts) part.fold_rows(pieces, outputs, 0);
    finish(launch, parts, 0, outputs);
    return trap;
  }

 private:
  std::vector<Sink> add_accumulators(const flowrun_reduce& reduce, const sdk::Program& program) {
    std::vector<Sink> sinks;
    for (const flowrun_accumulator& each :
         std::span(reduce.accumulators, reduce.accumulator_count)) {
      accumulators_.emplace_back(each, program, sinks);
    }
    return sinks;
  }

  /// Calls deliver(piece, all_totals, output, count) as results are ready.
  template <class Deliver>
  sdk::Trap run_tasks(const flowrun_launch& launch, Count pieces, const Deliver& deliver) {
    const Count strips = divide_up(plan_.inner, plan_.inner_part);
    const Count task_count = divide_up(plan_.outer, plan_.outer_part) * pieces * strips;
    return workers_.share(task_count, script_.cost(), [&](Tasks& tasks) {
      Reducer reducer(plan_, script_, accumulators_, launch);
      while (const auto task = tasks.next()) {
        const Count piece = *task / strips % pieces;
        reducer.reduce(
            Interval::part(*task / strips / pieces, plan_.outer_part, plan_.outer),
            Interval::part(piece, plan_.length_part, plan_.length),
            Interval::part(*task % strips, plan_.inner_part, plan_.inner),
            [&deliver, piece](const std::vector<Totals>& all_totals, Count output, Count count) {
              deliver(piece, all_totals, output, count);
            });
      }
      return reducer.trap();
    });
  }

  void finish(const flowrun_launch& launch, const std::vector<Totals>& all_totals, Count output,
              Count count) const {
    const auto place = [&](std::uint32_t slot, Count width) {
      return slot == none ? nullptr : bound(launch, slot, width) + output * width;
    };
    for (std::size_t k = 0; k < accumulators_.size(); ++k) {
      const Accumulator& each = accumulators_[k];
      each.combiner.finish(all_totals[k].lanes(), count, place(each.slot, each.result_width),
                           place(each.second_slot, each.width));
    }
  }

  std::vector<Accumulator> accumulators_;
  ReducePlan plan_;
  Script script_;
  Workers& workers_;
};

}  // namespace

RoutinePointer prepare_reduce(const flowrun_primitive& primitive, Workers& workers) {
  const auto& reduce = sdk::detail_of<flowrun_reduce>(primitive);
  return std::make_unique<Reduce>(reduce, sdk::Program(*reduce.program), workers);
}

}  // namespace flowrun::eigen
