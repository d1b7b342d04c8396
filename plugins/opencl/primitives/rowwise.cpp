// rowwise: shares a row among a team of work-items, and hands values from step to step.
#include <algorithm>
#include <flowrun/status.hpp>

#include "primitives/primitives.hpp"

namespace flowrun::opencl {
namespace {

struct RowStep {
  sdk::Program program;
  std::vector<flowrun_accumulator> results;
  bool per_row;

  [[nodiscard]] bool is_per_element(const flowrun_accumulator& result) const {
    return !per_row && result.combine == FLOWRUN_NONE;
  }
};

struct Team {
  std::int64_t across = 1;
  std::int64_t packs = 1;
};

/// Sets the layout's lanes too.
Team team_for(const Target& target, const std::vector<RowStep>& steps,
              const std::vector<flowrun_slot>& slots, Layout& layout) {
  std::vector<Stream> streams;
  std::int64_t instructions = 0;
  std::int64_t held_bytes = 0;
  std::int64_t widest = 4;
  for (const RowStep& step : steps) {
    if (step.per_row) continue;
    std::ranges::copy(streams_of(step.program, slots), std::back_inserter(streams));
    instructions += std::ssize(step.program.instructions);
    for (const flowrun_accumulator& result : step.results) {
      const std::int64_t bytes = bytes_of(step.program.dtype_of(result.value));
      widest = std::max(widest, bytes);
      if (!step.is_per_element(result)) continue;
      held_bytes += bytes;
      if (result.slot != FLOWRUN_NONE)
        streams.push_back({dense_strides(layout.extents), slots[result.slot]});
    }
  }
  if (target.is_cpu) {
    if (held_bytes * layout.columns() > cpu_private_bytes)
      throw sdk::Refused("its rows are too long for the cache");
    layout.lanes = cpu_lanes;
    return {};
  }
  // Many values for each item leave less to merge, but few rows want many items.
  constexpr std::int64_t most_copied_instructions = 4000;
  const std::int64_t most = std::min(256 / widest, most_copied_instructions / instructions);
  const std::int64_t spread = layout.rows() * layout.columns() / target.busy_items();
  layout.lanes =
      widest_lanes(layout, streams, std::min<std::int64_t>(power_of_two_below(most), 16));
  const std::int64_t wanted = std::max(std::min({spread, 64 / widest, most}), layout.lanes);
  const std::int64_t across =
      std::min(power_of_two_above(ceil_div(layout.columns(), wanted)), target.group);
  const std::int64_t packs = ceil_div(layout.columns(), across * layout.lanes);
  if (packs * layout.lanes > most) throw sdk::Refused("its rows are too long for the registers");
  return {across, packs};
}

class RowRenderer {
 public:
  RowRenderer(Module& module, const Layout& layout) : module_(module), layout_(layout) {}

  /// Declares Held, with `held` elements of what differs along a row.
  void declare(const std::vector<RowStep>& steps, std::int64_t held) {
    std::string members;
    const auto add = [&](flowrun_dtype dtype, bool per_element) {
      const std::string name = fmt::format("given_{}", givens_.size());
      members += fmt::format("  {} {}[{}];\n", type_name(dtype), name, per_element ? held : 1);
      givens_.push_back(
          fmt::format("in->held->{}[{}]", name, per_element ? "in->first + lane" : "0"));
    };
    for (const RowStep& step : steps) {
      for (const flowrun_accumulator& result : step.results) {
        const flowrun_dtype dtype = step.program.dtype_of(result.value);
        add(sdk::combine_traits(result.combine).gives_position ? flowrun_dtype{FLOWRUN_INT64}
                                                               : dtype,
            step.is_per_element(result));
        add(dtype, false);
      }
    }
    module_.add(fmt::format("typedef struct {{\n{}}} Held;\n", members));
  }

  /// Gives the name of its function.
  std::string add(const RowStep& step) {
    const std::string prefix = fmt::format("step{}_", number_);
    Rendering rendering{.prefix = prefix,
                        .members = "  const Held* held;\n  int first;\n",
                        .givens = givens_,
                        .first_poison = poisons_};
    for (const flowrun_accumulator& result : step.results)
      rendering.sinks.push_back({result.value, result.mask});
    render_functions(module_, step.program, layout_, rendering);
    poisons_ += step.program.instructions.size() + 1;

    lists_ = {};
    for (const flowrun_accumulator& result : step.results) {
      list(step, result);
      number_ += 2;
    }
    module_.include("rowwise.cl#step", {{"NAME(name)", prefix + "##name"},
                                        {"PER_ROW", step.per_row},
                                        {"EACH_KEPT(DO)", lists_.kept},
                                        {"EACH_STORE(DO)", lists_.stores},
                                        {"EACH_ACCUMULATOR(DO)", lists_.accumulators},
                                        {"EACH_RESULT(DO)", lists_.results},
                                        {"EACH_OUTPUT(DO)", lists_.outputs}});
    return prefix + "run";
  }

 private:
  void list(const RowStep& step, const flowrun_accumulator& result) {
    const flowrun_dtype dtype = step.program.dtype_of(result.value);
    const std::string value = value_name(result.value);
    if (result.slot != FLOWRUN_NONE && step.is_per_element(result)) {
      lists_.stores +=
          fmt::format("DO({}, {}, {}) ", type_name(dtype), module_.output(result.slot), value);
    } else if (result.slot != FLOWRUN_NONE) {
      lists_.outputs += fmt::format("DO({}, {}) ", number_, module_.output(result.slot));
    }
    if (result.second_slot != FLOWRUN_NONE) {
      lists_.outputs += fmt::format("DO({}, {}) ", number_ + 1, module_.output(result.second_slot));
    }
    if (result.combine == FLOWRUN_NONE) {
      lists_.kept += fmt::format("DO({}, {}) ", number_, value);
      return;
    }
    const std::string suffix = fmt::format("_{}", number_);
    add_combiner(module_, result.combine, dtype, suffix);
    add_exchange(module_, "State" + suffix, suffix);
    module_.include("rowwise.cl#team", {{"NAME(name)", "name##" + suffix}});
    const bool is_masked = result.mask != FLOWRUN_NONE;
    lists_.accumulators +=
        fmt::format("DO({}, {}, {}, {:d}, {}) ", number_, type_name(dtype), value, is_masked,
                    is_masked ? value_name(result.mask) : value);
    lists_.results += fmt::format("DO({0}, first, {0}) ", number_);
    if (sdk::combine_traits(result.combine).has_second()) {
      lists_.results += fmt::format("DO({}, second, {}) ", number_, number_ + 1);
    }
  }

  struct Lists {
    std::string kept, stores, accumulators, results, outputs;
  };

  Module& module_;
  const Layout& layout_;
  std::vector<std::string> givens_;
  Lists lists_;
  std::size_t number_ = 0;
  std::uint32_t poisons_ = 0;
};

}  // namespace

std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_rowwise& rowwise) {
  std::vector<RowStep> steps;
  std::uint32_t poisons = 0;
  std::int64_t state_words = 1;
  bool has_checks = false;
  for (const flowrun_row_step& given : sdk::copy_of(rowwise.steps, rowwise.step_count)) {
    const RowStep& step = steps.emplace_back(
        RowStep{sdk::Program(*given.program), sdk::copy_of(given.results, given.result_count),
                given.per_row != 0});
    poisons += given.program->instruction_count + 1;
    has_checks |= step.program.has_checks();
    for (const flowrun_accumulator& result : step.results) {
      state_words = std::max(state_words,
                             state_bytes(result.combine, step.program.dtype_of(result.value)) / 8);
    }
  }
  Target target = setting.target;
  target.group = std::min(target.group, power_of_two_below(target.local_bytes / 8 / state_words));
  const sdk::Program& first = steps[0].program;
  Layout layout{.extents = first.extents,
                .row = axes_between(0, rowwise.row_axes),
                .column = axes_between(rowwise.row_axes, first.rank())};
  const Team team = team_for(target, steps, setting.slots, layout);

  Module module(target, setting.slots);
  module.define({{"LANES", layout.lanes},
                 {"PACKS", team.packs},
                 {"ACROSS", team.across},
                 {"RAGGED", layout.columns() % layout.lanes != 0},
                 {"STATE_WORDS", state_words}});
  module.cover(layout.rows() * team.across);
  render_space(module, layout, "", has_checks ? poisons : 0);
  module.include("prelude.cl#stores");
  module.require("combine.cl");
  RowRenderer renderer(module, layout);
  renderer.declare(steps, target.is_cpu ? layout.columns() : team.packs * layout.lanes);
  std::string functions;
  for (const RowStep& step : steps) functions += fmt::format("DO({}) ", renderer.add(step));
  module.include("rowwise.cl#kernel", {{"EACH_STEP(DO)", functions}});
  const std::int64_t items = layout.rows() * team.across;
  return compile(setting, module, [=](Call& call) { call.run("rowwise", items); });
}

}  // namespace flowrun::opencl
