// The primitives that hand values from program to program: rowwise and iterate.
#pragma once

#include <flowrun/evaluator.hpp>
#include <flowrun/iteration.hpp>
#include <flowrun/reference/accumulator.hpp>

namespace flowrun::sdk::reference {

using Values = std::vector<flowrun_scalar>;

class Rowwise : public Routine {
 public:
  explicit Rowwise(const flowrun_rowwise& rowwise) {
    for (const flowrun_row_step& step : copy_of(rowwise.steps, rowwise.step_count)) {
      steps_.push_back(
          {Program(*step.program), copy_of(step.results, step.result_count), step.per_row != 0});
      for (const flowrun_accumulator& rule : steps_.back().results) {
        if (rule.combine != FLOWRUN_NONE) require_known_combine(rule.combine);
      }
    }
    for (uint32_t axis = 0; axis < rowwise.row_axes; ++axis)
      rows_ *= steps_[0].program.extents[axis];
    length_ = steps_[0].program.size() / rows_;
  }

  Trap run(const flowrun_launch& launch) override {
    std::vector<Values> given;
    uint32_t first_instruction = 0;
    for (const Step& step : steps_) {
      for (const flowrun_accumulator& rule : step.results) {
        if (const Trap trap = add_result(launch, step, rule, given)) {
          return {first_instruction + trap.instruction, trap.position};
        }
      }
      first_instruction += static_cast<uint32_t>(step.program.instructions.size()) + 1;
    }
    return {};
  }

 private:
  struct Step {
    Program program;
    std::vector<flowrun_accumulator> results;
    bool per_row;
  };

  // Appends the result and its second one, with a value for each index.
  Trap add_result(const flowrun_launch& launch, const Step& step, const flowrun_accumulator& rule,
                  std::vector<Values>& given) const {
    const bool combines = rule.combine != FLOWRUN_NONE;
    const flowrun_dtype dtype = step.program.dtype_of(rule.value);
    Values first(rows_ * length_);
    Values second(first.size());
    std::vector<Accumulator> totals(rows_,
                                    Accumulator(combines ? rule.combine : +FLOWRUN_MIN, dtype));
    Evaluator evaluator(step.program, launch);
    evaluator.give([&](uint64_t number, int64_t position) { return given[number][position]; });
    const Trap trap = evaluator.for_each([&](int64_t position) {
      if (rule.mask != FLOWRUN_NONE && evaluator.take(rule.mask) == 0) return;
      first[position] = evaluator.take(rule.value);
      totals[position / length_].add(first[position], position % length_);
    });
    for (int64_t position = 0; combines && position < rows_ * length_; ++position) {
      first[position] = totals[position / length_].result();
      second[position] = totals[position / length_].second_result();
    }
    const int64_t stride = combines || step.per_row ? length_ : 1;
    const auto keep = [&](Values values, uint32_t slot, flowrun_dtype its_dtype) {
      for (int64_t place = 0; slot != FLOWRUN_NONE && place * stride < rows_ * length_; ++place) {
        HostSlot(launch, slot, its_dtype).set(place, values[place * stride]);
      }
      given.push_back(std::move(values));
    };
    keep(std::move(first), rule.slot, totals[0].result_dtype());
    keep(std::move(second), rule.second_slot, dtype);
    return trap;
  }

  std::vector<Step> steps_;
  int64_t rows_ = 1;
  int64_t length_ = 1;
};

class Iterate : public Routine {
 public:
  explicit Iterate(const flowrun_iterate& iterate) : work_(iterate), cells_(work_.fixed.size()) {}

  Trap run(const flowrun_launch& launch) override {
    std::vector<Values> fixed(work_.fixed_values.size());
    Evaluator fixing(work_.fixed, launch);
    fixing.for_each([&](int64_t /*cell*/) {
      for (size_t k = 0; k < fixed.size(); ++k)
        fixed[k].push_back(fixing.take(work_.fixed_values[k]));
    });
    fixed.emplace_back(cells_, 1);  // every cell is owned

    std::vector<Values> current(work_.states.size(), Values(cells_));
    for (size_t state = 0; state < current.size(); ++state) {
      const HostSlot input(launch, work_.states[state].input_slot, work_.state_dtype(state));
      for (int64_t cell = 0; cell < cells_; ++cell) current[state][cell] = input.get(cell);
    }
    std::vector<Values> next = current;
    Program step = work_.step;
    step.extents = {work_.passes(launch), cells_};
    Evaluator evaluator(step, launch);
    evaluator.give([&](uint64_t number, int64_t position) {
      if (number >= work_.taps.size()) return fixed[number - work_.taps.size()][position % cells_];
      return current[work_.taps[number].state][neighbour(position % cells_, work_.taps[number])];
    });
    const Trap trap = evaluator.for_each([&](int64_t position) {
      for (const uint32_t value : work_.checks) evaluator.take(value);
      for (size_t state = 0; state < next.size(); ++state) {
        next[state][position % cells_] = evaluator.take(work_.states[state].next);
      }
      if ((position + 1) % cells_ == 0) std::swap(current, next);
    });
    for (size_t state = 0; state < current.size(); ++state) {
      const HostSlot output(launch, work_.states[state].output_slot, work_.state_dtype(state));
      for (int64_t cell = 0; cell < cells_; ++cell) output.set(cell, current[state][cell]);
    }
    return {trap.instruction, trap.position / cells_};
  }

 private:
  int64_t neighbour(int64_t cell, const flowrun_tap& tap) const {
    int64_t found = cell;
    int64_t stride = 1;
    for (size_t axis = 3; axis-- > 0; stride *= work_.extents[axis]) {
      const int64_t extent = work_.extents[axis];
      const int64_t index = cell / stride % extent;
      found += (((index + tap.offsets[axis]) % extent + extent) % extent - index) * stride;
    }
    return found;
  }

  Iteration work_;
  int64_t cells_;
};

}  // namespace flowrun::sdk::reference
