// The primitives that are one program and a rule for its output: map, reduce, scan and scatter.
#pragma once

#include <flowrun/evaluator.hpp>
#include <flowrun/reference/accumulator.hpp>

namespace flowrun::sdk::reference {

inline void store(const flowrun_launch& launch, uint32_t slot,
                  const std::vector<Accumulator>& results) {
  const HostSlot output(launch, slot, results.front().result_dtype());
  int64_t place = 0;
  for (const Accumulator& each : results) output.set(place++, each.result());
}

class Map : public Routine {
 public:
  explicit Map(const flowrun_map& map)
      : program_(*map.program), stores_(copy_of(map.stores, map.store_count)) {}

  Trap run(const flowrun_launch& launch) override {
    Evaluator evaluator(program_, launch);
    return evaluator.for_each([&](int64_t position) {
      for (const auto& [value, slot] : stores_) {
        HostSlot(launch, slot, program_.dtype_of(value)).set(position, evaluator.take(value));
      }
    });
  }

 private:
  Program program_;
  std::vector<flowrun_store> stores_;
};

class Reduce : public Routine {
 public:
  explicit Reduce(const flowrun_reduce& reduce)
      : program_(*reduce.program),
        reduced_axes_(reduce.reduced_axes),
        rules_(copy_of(reduce.accumulators, reduce.accumulator_count)) {
    for (const flowrun_accumulator& rule : rules_) require_known_combine(rule.combine);
  }

  Trap run(const flowrun_launch& launch) override {
    std::vector<std::vector<Accumulator>> results;
    results.reserve(rules_.size());
    for (const flowrun_accumulator& rule : rules_) {
      results.emplace_back(output_size(), Accumulator(rule.combine, program_.dtype_of(rule.value)));
    }
    Evaluator evaluator(program_, launch);
    const Trap trap = evaluator.for_each([&](int64_t /*position*/) {
      const int64_t kept = position_among(~reduced_axes_, evaluator.index());
      const int64_t reduced = position_among(reduced_axes_, evaluator.index());
      for (size_t i = 0; i < rules_.size(); ++i) {
        if (rules_[i].mask != FLOWRUN_NONE && evaluator.take(rules_[i].mask) == 0) continue;
        results[i][kept].add(evaluator.take(rules_[i].value), reduced);
      }
    });
    for (size_t i = 0; i < rules_.size(); ++i) store_both(launch, rules_[i], results[i]);
    return trap;
  }

 private:
  int64_t position_among(uint32_t axes, const std::vector<int64_t>& index) const {
    int64_t position = 0;
    for (size_t axis = 0; axis < index.size(); ++axis) {
      if ((axes >> axis & 1) != 0) position = position * program_.extents[axis] + index[axis];
    }
    return position;
  }

  int64_t output_size() const {
    std::vector<int64_t> last = program_.extents;
    for (int64_t& extent : last) --extent;
    return position_among(~reduced_axes_, last) + 1;
  }

  void store_both(const flowrun_launch& launch, const flowrun_accumulator& rule,
                  const std::vector<Accumulator>& results) const {
    store(launch, rule.slot, results);
    if (rule.second_slot == FLOWRUN_NONE) return;
    const HostSlot output(launch, rule.second_slot, program_.dtype_of(rule.value));
    int64_t place = 0;
    for (const Accumulator& each : results) output.set(place++, each.second_result());
  }

  Program program_;
  uint32_t reduced_axes_;
  std::vector<flowrun_accumulator> rules_;
};

class Scan : public Routine {
 public:
  explicit Scan(const flowrun_scan& scan) : program_(*scan.program), scan_(scan) {
    require_known_combine(scan.combine);
  }

  Trap run(const flowrun_launch& launch) override {
    int64_t inner = 1;
    for (size_t axis = scan_.axis + 1; axis < program_.rank(); ++axis) {
      inner *= program_.extents[axis];
    }
    const flowrun_dtype dtype = program_.dtype_of(scan_.value);
    const Accumulator empty(scan_.combine, dtype);
    std::vector<Accumulator> lanes(inner, empty);
    const HostSlot output(launch, scan_.slot, dtype);
    Evaluator evaluator(program_, launch);
    return evaluator.for_each([&](int64_t position) {
      Accumulator& lane = lanes[position % inner];
      if (evaluator.index()[scan_.axis] == 0) lane = empty;
      if (!lane.add(evaluator.take(scan_.value)) && (scan_.flags & FLOWRUN_CHECKED) != 0) {
        evaluator.trap_as(static_cast<uint32_t>(program_.instructions.size()));
      }
      output.set(position, lane.result());
    });
  }

 private:
  Program program_;
  flowrun_scan scan_;  // but for its pointer
};

class Scatter : public Routine {
 public:
  explicit Scatter(const flowrun_scatter& scatter, uint32_t batch_rank = 0)
      : program_(*scatter.program), scatter_(scatter) {
    for (uint32_t axis = 0; axis < batch_rank; ++axis) batch_ *= program_.extents[axis];
    require_known_combine(scatter.combine);
  }

  Trap run(const flowrun_launch& launch) override {
    const bool counts = scatter_.value == FLOWRUN_NONE;
    const flowrun_dtype dtype = counts ? +FLOWRUN_INT64 : program_.dtype_of(scatter_.value);
    std::vector<Accumulator> bins(batch_ * scatter_.length, Accumulator(scatter_.combine, dtype));
    Evaluator evaluator(program_, launch);
    const int64_t item_size = program_.size() / batch_;
    const Trap trap = evaluator.for_each([&](int64_t position) {
      const Exact key = integer_of(evaluator.take(scatter_.key), program_.dtype_of(scatter_.key));
      const flowrun_scalar value = counts ? 1 : evaluator.take(scatter_.value);
      if (key < 0 || key >= scatter_.length) return;
      bins[position / item_size * scatter_.length + static_cast<int64_t>(key)].add(value);
    });
    if (!bins.empty()) store(launch, scatter_.slot, bins);
    return trap;
  }

 private:
  Program program_;
  flowrun_scatter scatter_;  // but for its pointer
  int64_t batch_ = 1;
};

}  // namespace flowrun::sdk::reference
