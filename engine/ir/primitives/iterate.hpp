// Many passes of a loop in one launch, over a grid whose cells see only their near neighbours.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "ir/rules.hpp"

namespace flowrun::ir {

/// Its results are the states after the last pass. Only the rewrite `passes` makes it, and leaves
/// the loop as it is where it is refused.
struct Iterate {
  static constexpr const char* name = "iterate";

  struct State {
    ArrayId initial = none;
    ValueId next = none;

    bool operator==(const State&) const = default;
  };

  struct Tap {
    std::uint32_t state = 0;
    std::array<std::int32_t, 3> offsets{};  ///< along the grid's last three axes

    bool operator==(const Tap&) const = default;
  };

  Program fixed;  ///< over the grid
  std::vector<ValueId> fixed_values;
  Program step;    ///< over the most passes that a launch makes
  Varying passes;  ///< of this launch
  std::vector<State> states;
  std::vector<Tap> taps;
  std::vector<ValueId> checks;

  bool operator==(const Iterate&) const = default;

  std::vector<ProgramUse> programs() {
    std::vector<ProgramUse> uses{{.program = &fixed, .may_trap = false}, {&step}};
    for (ValueId& value : fixed_values) uses[0].values.push_back(&value);
    for (State& state : states) uses[1].values.push_back(&state.next);
    for (ValueId& value : checks) uses[1].values.push_back(&value);
    return uses;
  }

  std::vector<ArrayId*> dense_operands() {
    std::vector<ArrayId*> operands;
    operands.reserve(states.size());
    for (State& state : states) operands.push_back(&state.initial);
    return operands;
  }

  [[nodiscard]] std::vector<ArrayType> result_types(Types /*arrays*/ = {}) const {
    std::vector<ArrayType> types;
    types.reserve(states.size());
    for (const State& state : states) types.push_back({step.dtype_of(state.next), fixed.extents});
    return types;
  }

  [[nodiscard]] std::string attributes() const {
    std::string text = fmt::format("for {} passes", to_text(passes));
    for (const State& state : states)
      text += fmt::format(", a{} to v{}", state.initial, state.next);
    text += "; given";
    for (const Tap& tap : taps) {
      text += fmt::format(" a{}[{}]", states[tap.state].initial, fmt::join(tap.offsets, ","));
    }
    for (const ValueId value : fixed_values) text += fmt::format(" v{}", value);
    return text;
  }

  /// It stands in a loop, which is never cut.
  [[nodiscard]] Domain domain() const {
    return {fixed.extents, std::vector(fixed.extents.size(), Domain::Axis::needed)};
  }
  static std::vector<OperandView> cut(const Slab& /*slab*/) { return {}; }
  static bool batch(Batcher& /*batcher*/) { return false; }

  [[nodiscard]] double work() const {
    return step.work() * static_cast<double>(element_count(fixed.extents));
  }

  /// Tiles read each other's cells, so launches go back and forth between two copies.
  [[nodiscard]] std::int64_t scratch_bytes(const ScratchFor& /*backend*/) const {
    std::int64_t bytes = 0;
    for (const ArrayType& type : result_types()) bytes += type.bytes();
    return moves_along(0) || moves_along(1) || moves_along(2) ? bytes : 0;
  }

  static bool decompose(auto& /*block*/, std::span<const ArrayId> /*results*/) { return false; }

  void encode(Encoder& encoder) {
    merge_axes();
    std::vector<flowrun_state> encoded_states;
    for (const State& state : states) {
      const std::uint32_t number = count_of(encoded_states);
      encoded_states.push_back({encoder.operand_slot(number), number, state.next});
    }
    std::vector<flowrun_tap> encoded_taps;
    encoded_taps.reserve(taps.size());
    for (const auto& [state, offsets] : taps) {
      encoded_taps.push_back({state, {offsets[0], offsets[1], offsets[2]}});
    }
    encoder.identify(encoded_states, encoded_taps, fixed_values, checks);
    encoder.describe(flowrun_iterate{.passes_param = encoder.add_param(DType::int64, passes),
                                     .fixed = encoder.add(fixed),
                                     .step = encoder.add(step),
                                     .states = encoder.keep(std::move(encoded_states)),
                                     .taps = encoder.keep(std::move(encoded_taps)),
                                     .fixed_values = encoder.keep(fixed_values),
                                     .checks = encoder.keep(checks),
                                     .state_count = count_of(states),
                                     .tap_count = count_of(taps),
                                     .fixed_count = count_of(fixed_values),
                                     .check_count = count_of(checks)});
  }

 private:
  [[nodiscard]] bool moves_along(std::size_t axis) const {
    return std::ranges::any_of(taps, [&](const Tap& tap) { return tap.offsets.at(axis) != 0; });
  }

  void merge_axes() {
    const std::size_t first = fixed.extents.size() - 3;
    std::vector kinds(fixed.extents.size(), AxisKind::plain);
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (moves_along(axis)) kinds[first + axis] = AxisKind::fixed;
    }
    const std::vector<std::size_t> kept = join_axes({&fixed}, kinds);
    for (Tap& tap : taps) {
      const std::array before = std::exchange(tap.offsets, {});
      for (std::size_t back = 1; back <= std::min<std::size_t>(kept.size(), 3); ++back) {
        const std::size_t axis = kept[kept.size() - back];
        if (axis >= first) tap.offsets.at(3 - back) = before.at(axis - first);
      }
    }
    while (fixed.extents.size() < 3) {
      fixed.extents.insert(fixed.extents.begin(), 1);
      for (Access& access : fixed.accesses) access.strides.insert(access.strides.begin(), 0);
    }
  }
};

}  // namespace flowrun::ir
