// Element-wise work: a program, and a result for each of its stores.
#pragma once

#include <fmt/format.h>

#include "ir/rules.hpp"

namespace flowrun::ir {

struct Map {
  static constexpr const char* name = "map";

  Program program;
  std::vector<ValueId> stores;

  /// Copies what the access reads.
  static Map copying(DType dtype, Access access, Shape extents) {
    return {{std::move(extents), {{FLOWRUN_OP_LOAD, dtype}}, {std::move(access)}}, {0}};
  }

  /// The access, where it does no more than name consecutive elements of its operand.
  [[nodiscard]] const Access* view() const {
    const bool loads = stores.size() == 1 && program.instructions.size() == 1 &&
                       program.instructions[0].opcode == FLOWRUN_OP_LOAD;
    if (!loads) return nullptr;
    const Access& access = program.accesses[program.instructions[0].immediate];
    return is_dense(program.extents, access.strides) ? &access : nullptr;
  }

  bool operator==(const Map&) const = default;

  std::vector<ProgramUse> programs() {
    ProgramUse use{&program};
    for (ValueId& store : stores) use.values.push_back(&store);
    return {std::move(use)};
  }
  static std::vector<ArrayId*> dense_operands() { return {}; }

  [[nodiscard]] std::vector<ArrayType> result_types(Types /*arrays*/) const {
    std::vector<ArrayType> types;
    for (const ValueId store : stores) types.push_back({program.dtype_of(store), program.extents});
    return types;
  }

  [[nodiscard]] std::string attributes() const {
    std::string text = "stores";
    for (const ValueId store : stores) text += fmt::format(" v{}", store);
    return text;
  }

  [[nodiscard]] Domain domain() const { return Domain::of(program.extents); }

  std::vector<OperandView> cut(const Slab& slab) {
    program.cut(slab);
    return {};
  }

  bool batch(Batcher& batcher) {
    batcher.add_axis(programs()[0]);
    return true;
  }

  [[nodiscard]] double work() const { return program.work(); }
  static std::int64_t scratch_bytes(const ScratchFor& /*backend*/) { return 0; }
  static bool decompose(auto& /*block*/, std::span<const ArrayId> /*results*/) { return false; }

  void encode(Encoder& encoder) {
    join_axes(program);
    std::vector<flowrun_store> encoded;
    for (const ValueId value : stores) encoded.push_back({value, count_of(encoded)});
    encoder.identify(encoded);
    encoder.describe(flowrun_map{.store_count = count_of(stores),
                                 .stores = encoder.keep(std::move(encoded)),
                                 .program = encoder.add(program)});
  }
};

}  // namespace flowrun::ir
