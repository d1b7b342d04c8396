// Running sums and products along one axis of a program.
#pragma once

#include <fmt/format.h>

#include <algorithm>

#include "ir/rules.hpp"

namespace flowrun::ir {

struct Scan {
  static constexpr const char* name = "scan";

  Program program;
  std::size_t axis = 0;
  flowrun_combine combine = FLOWRUN_SUM;
  ValueId value = none;
  SiteId site = none;  ///< makes it checked

  bool operator==(const Scan& other) const {
    return program == other.program && axis == other.axis && combine == other.combine &&
           value == other.value && flags_for(site) == flags_for(other.site);
  }

  std::vector<ProgramUse> programs() { return {{&program, {&value}, true, site}}; }
  static std::vector<ArrayId*> dense_operands() { return {}; }

  [[nodiscard]] std::vector<ArrayType> result_types(Types /*arrays*/) const {
    return {{program.dtype_of(value), program.extents}};
  }

  [[nodiscard]] std::string attributes() const {
    return fmt::format("along {}, {}{} v{}", axis, sdk::combine_traits(combine).name,
                       site == none ? "" : "!", value);
  }

  [[nodiscard]] Domain domain() const { return Domain::of(program.extents, axis); }

  std::vector<OperandView> cut(const Slab& slab) {
    program.cut(slab);
    return {};
  }

  bool batch(Batcher& batcher) {
    batcher.add_axis(programs()[0]);
    ++axis;
    return true;
  }

  [[nodiscard]] double work() const { return program.work(); }
  static std::int64_t scratch_bytes(const ScratchFor& /*backend*/) { return 0; }
  static bool decompose(auto& /*block*/, std::span<const ArrayId> /*results*/) { return false; }

  void encode(Encoder& encoder) {
    std::vector kinds(program.extents.size(), AxisKind::plain);
    kinds.at(axis) = AxisKind::fixed;
    const std::vector<std::size_t> kept = join_axes({&program}, kinds);
    axis = static_cast<std::size_t>(std::ranges::find(kept, axis) - kept.begin());
    encoder.identify(axis, combine, flags_for(site), value);
    encoder.describe(flowrun_scan{.axis = static_cast<std::uint32_t>(axis),
                                  .program = encoder.add(program),
                                  .combine = combine,
                                  .flags = flags_for(site),
                                  .value = value,
                                  .slot = 0});
  }
};

}  // namespace flowrun::ir
