// Row programs: maps and reductions that each row goes through while it stays on the chip.
#pragma once

#include <fmt/format.h>

#include <algorithm>

#include "ir/rules.hpp"

namespace flowrun::ir {

/// Only the rewrite `rows` makes it, and leaves the nodes as they are where it is refused.
struct Rowwise {
  static constexpr const char* name = "rowwise";

  struct Step {
    Program program;
    std::vector<Accumulator> results;  ///< the combine `none` keeps the values as they are
    bool per_row = false;

    bool operator==(const Step&) const = default;
  };

  std::size_t row_axes = 1;
  std::vector<Step> steps;
  std::vector<std::uint32_t> stored;  ///< the GIVEN number of each result

  [[nodiscard]] const Shape& extents() const { return steps.front().program.extents; }

  /// With 1 for the axes along a row.
  [[nodiscard]] Shape per_row_extents() const {
    Shape shape = extents();
    std::fill(shape.begin() + static_cast<std::ptrdiff_t>(row_axes), shape.end(), 1);
    return shape;
  }

  /// By GIVEN number.
  [[nodiscard]] std::vector<ArrayType> given_types() const {
    std::vector<ArrayType> types;
    for (const Step& step : steps) {
      for (const Accumulator& result : step.results) {
        const DType dtype = step.program.dtype_of(result.value);
        const Shape shape = step.per_row || result.combine != none ? per_row_extents() : extents();
        const bool finds = sdk::combine_traits(result.combine).gives_position;
        types.push_back({finds ? DType::int64 : dtype, shape});
        types.push_back({dtype, shape});
      }
    }
    return types;
  }

  bool operator==(const Rowwise&) const = default;

  std::vector<ProgramUse> programs() {
    std::vector<ProgramUse> uses;
    for (Step& step : steps) {
      ProgramUse& use = uses.emplace_back(ProgramUse{&step.program});
      for (Accumulator& result : step.results) {
        use.values.push_back(&result.value);
        if (result.mask != none) use.values.push_back(&result.mask);
      }
    }
    return uses;
  }
  static std::vector<ArrayId*> dense_operands() { return {}; }

  [[nodiscard]] std::vector<ArrayType> result_types(Types /*arrays*/) const {
    const std::vector<ArrayType> given = given_types();
    std::vector<ArrayType> types;
    types.reserve(stored.size());
    for (const std::uint32_t number : stored) types.push_back(given.at(number));
    return types;
  }

  [[nodiscard]] std::string attributes() const {
    std::string text = fmt::format("from axis {} on", row_axes);
    std::size_t number = 0;
    for (const Step& step : steps) {
      for (const Accumulator& result : step.results) {
        const std::string_view how = step.per_row ? "row's" : "each";
        text += fmt::format("{} {} = {} v{}", &result == step.results.data() ? ";" : ",", number,
                            result.combine == none ? how : sdk::combine_traits(result.combine).name,
                            result.value);
        number += 2;
      }
    }
    return fmt::format("{}; stores {}", text, fmt::join(stored, " "));
  }

  [[nodiscard]] Domain domain() const {
    Domain domain{extents(), std::vector(extents().size(), Domain::Axis::needed)};
    std::fill_n(domain.axes.begin(), row_axes, Domain::Axis::kept);
    return domain;
  }

  std::vector<OperandView> cut(const Slab& slab) {
    for (Step& step : steps) step.program.cut(slab);
    return {};
  }

  static bool batch(Batcher& /*batcher*/) { return false; }

  [[nodiscard]] double work() const {
    double sum = 0;
    for (const Step& step : steps) sum += step.per_row ? 0 : step.program.work();
    return sum;
  }
  static std::int64_t scratch_bytes(const ScratchFor& /*backend*/) { return 0; }
  static bool decompose(auto& /*block*/, std::span<const ArrayId> /*results*/) { return false; }

  void encode(Encoder& encoder) {
    merge_axes();
    const auto slot_of = [&](std::uint32_t number) {
      const auto found = std::ranges::find(stored, number);
      return found == stored.end() ? none : static_cast<std::uint32_t>(found - stored.begin());
    };
    std::vector<flowrun_row_step> encoded;
    std::uint32_t number = 0;
    for (const Step& step : steps) {
      std::vector<flowrun_accumulator> results;
      for (const Accumulator& each : step.results) {
        results.push_back(
            {each.combine, each.value, each.mask, slot_of(number), slot_of(number + 1)});
        number += 2;
      }
      encoder.identify(results, step.per_row);
      encoded.push_back({encoder.add(step.program), encoder.keep(std::move(results)),
                         count_of(step.results), step.per_row});
    }
    encoder.identify(row_axes);
    encoder.describe(flowrun_rowwise{.row_axes = static_cast<std::uint32_t>(row_axes),
                                     .steps = encoder.keep(std::move(encoded)),
                                     .step_count = count_of(steps)});
  }

 private:
  void merge_axes() {
    std::vector kinds(extents().size(), AxisKind::reduced);
    std::fill_n(kinds.begin(), row_axes, AxisKind::plain);
    // A chunk of one row keeps an axis to number it.
    if (element_count(per_row_extents()) == 1) kinds[0] = AxisKind::fixed;
    std::vector<Program*> all;
    all.reserve(steps.size());
    for (Step& step : steps) all.push_back(&step.program);
    const std::vector<std::size_t> kept = join_axes(all, kinds);
    row_axes = static_cast<std::size_t>(std::ranges::lower_bound(kept, row_axes) - kept.begin());
  }
};

}  // namespace flowrun::ir
