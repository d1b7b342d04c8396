// Histograms and their kin: the values of a program, combined by a key.
#pragma once

#include <flowrun/batched_scatter.h>
#include <fmt/format.h>

#include <algorithm>

#include "ir/rules.hpp"

namespace flowrun::ir {

struct Scatter {
  Program program;
  flowrun_combine combine = FLOWRUN_SUM;
  std::int64_t length = 0;
  ValueId key = none;
  ValueId value = none;        ///< none counts
  std::size_t batch_rank = 0;  ///< the first axes run over items, which have bins of their own
  const char* name = "scatter";

  bool operator==(const Scatter&) const = default;

  std::vector<ProgramUse> programs() {
    if (value == none) return {{&program, {&key}}};
    return {{&program, {&key, &value}}};
  }
  static std::vector<ArrayId*> dense_operands() { return {}; }

  [[nodiscard]] std::vector<ArrayType> result_types(Types /*arrays*/) const {
    Shape shape = program.extents;
    shape.resize(batch_rank);
    shape.push_back(length);
    return {{value == none ? DType::int64 : program.dtype_of(value), std::move(shape)}};
  }

  [[nodiscard]] std::string attributes() const {
    const std::string values =
        value == none ? "count" : fmt::format("{} v{}", sdk::combine_traits(combine).name, value);
    return fmt::format("{} by v{} into {}", values, key, length);
  }

  [[nodiscard]] Domain domain() const {
    std::vector axes(program.extents.size(), Domain::Axis::merged);
    std::fill_n(axes.begin(), batch_rank, Domain::Axis::kept);
    return {program.extents, std::move(axes), {{combine}}};
  }

  std::vector<OperandView> cut(const Slab& slab) {
    program.cut(slab);
    return {};
  }

  bool batch(Batcher& batcher) {
    batcher.add_axis(programs()[0]);
    ++batch_rank;
    name = "batched_scatter";
    return true;
  }

  [[nodiscard]] double work() const { return program.work(); }
  static std::int64_t scratch_bytes(const ScratchFor& /*backend*/) { return 0; }
  static bool decompose(auto& /*block*/, std::span<const ArrayId> /*results*/) { return false; }

  void encode(Encoder& encoder) {
    std::vector kinds(program.extents.size(), AxisKind::reduced);
    std::fill_n(kinds.begin(), batch_rank, AxisKind::plain);
    const std::vector<std::size_t> kept = join_axes({&program}, kinds);
    const auto items = static_cast<std::uint32_t>(
        std::ranges::count_if(kept, [&](std::size_t axis) { return axis < batch_rank; }));
    if (items == kept.size()) append_unit_axis(program);
    encoder.identify(combine, length, key, value, items);
    const flowrun_scatter scatter{.size = sizeof scatter,
                                  .combine = combine,
                                  .program = encoder.add(program),
                                  .length = length,
                                  .key = key,
                                  .value = value,
                                  .slot = 0};
    if (batch_rank == 0) return encoder.describe(scatter);
    encoder.describe(flowrun_batched_scatter{.batch_rank = items,
                                             .scatter = encoder.keep(std::vector{scatter})});
  }
};

}  // namespace flowrun::ir
