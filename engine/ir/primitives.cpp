#include "ir/primitives.hpp"

#include <array>

namespace flowrun::ir {

std::vector<DType> result_dtypes(const Reduce& reduce) {
  std::vector<DType> dtypes;
  for (const Accumulator& accumulator : reduce.accumulators) {
    const DType dtype = reduce.program.dtype_of(accumulator.value);
    const bool finds =
        accumulator.combine == FLOWRUN_ARGMIN || accumulator.combine == FLOWRUN_ARGMAX;
    dtypes.push_back(finds ? DType::int64 : dtype);
    if (accumulator.wants_second) dtypes.push_back(dtype);
  }
  return dtypes;
}

std::vector<ProgramUse> programs_of(Primitive& primitive) {
  std::vector<ProgramUse> uses;
  if (auto* map = std::get_if<Map>(&primitive)) {
    uses.push_back({&map->program, {}});
    for (ValueId& store : map->stores) uses[0].values.push_back(&store);
  } else if (auto* reduce = std::get_if<Reduce>(&primitive)) {
    uses.push_back({&reduce->program, {}});
    for (Accumulator& accumulator : reduce->accumulators) {
      uses[0].values.insert(uses[0].values.end(), {&accumulator.value, &accumulator.mask});
    }
  } else if (auto* scan = std::get_if<Scan>(&primitive)) {
    uses.push_back({&scan->program, {&scan->value}});
  } else if (auto* scatter = std::get_if<Scatter>(&primitive)) {
    uses.push_back({&scatter->program, {&scatter->key, &scatter->value}});
  } else if (auto* stencil = std::get_if<Stencil>(&primitive)) {
    uses.push_back({&stencil->source, {&stencil->source_value}});
    uses.push_back({&stencil->result, {&stencil->store}});
  }
  for (ProgramUse& use : uses) {
    std::erase_if(use.values, [](const ValueId* value) { return *value == none; });
  }
  return uses;
}

std::vector<const Program*> programs_of(const Primitive& primitive) {
  std::vector<const Program*> programs;
  for (const ProgramUse& use : programs_of(const_cast<Primitive&>(primitive))) {
    programs.push_back(use.program);
  }
  return programs;
}

std::vector<ArrayId> dense_operands(const Primitive& primitive) {
  if (const auto* sort = std::get_if<Sort>(&primitive)) return {sort->input};
  if (const auto* matmul = std::get_if<Matmul>(&primitive)) return {matmul->left, matmul->right};
  const auto* stencil = std::get_if<Stencil>(&primitive);
  if (stencil != nullptr && stencil->box_array != none) return {stencil->box_array};
  return {};
}

const char* name_of(const Primitive& primitive) {
  static constexpr std::array names{"map",     "reduce", "scan",  "scatter",
                                    "stencil", "sort",   "matmul"};
  return names.at(primitive.index());
}

}  // namespace flowrun::ir
