// Gathers one level's loops into its table.
#include "loops/level.hpp"

#define TEXT_OF(name) #name
#define NAME_OF(macro) TEXT_OF(macro)

namespace flowrun::eigen::LEVEL {
namespace {

Elementwise elementwise_loop(Operation operation, Form form) {
  const bool arrays = form == Form::arrays;
  switch (operation.opcode) {
    case FLOWRUN_OP_CAST: return arrays ? cast_loop(operation) : nullptr;
    case FLOWRUN_OP_SELECT: return arrays ? select_loop(operation.dtype) : nullptr;
    case FLOWRUN_OP_GATHER: return arrays ? gather_loop(operation) : nullptr;
    default: break;
  }
  if (operation.fault) return fault_loop(operation, form);
  const Elementwise function = function_loop(operation, form);
  return function != nullptr ? function : arithmetic_loop(operation, form);
}

Fetch fetch_loop(flowrun_opcode opcode, flowrun_dtype dtype) {
  if (opcode == FLOWRUN_OP_INDEX) return index_loop(dtype);
  return opcode == FLOWRUN_OP_RANDOM ? random_loop(dtype) : load_loop(dtype);
}

}  // namespace

extern const Loops table = {.level = NAME_OF(LEVEL),
                            .elementwise = elementwise_loop,
                            .chain = chain_loop,
                            .fetch = fetch_loop,
                            .combiner = combiner,
                            .place_keys = placing_loop,
                            .weighted_sum = weighted_sum_loop,
                            .order = order_loops,
                            .keys = key_loops,
                            .bits = bit_loops,
                            .find_cells = cell_loop,
                            .multiply = multiply,
                            .numerics = numeric_loops,
                            .back_projection = back_projection_loop,
                            .strip_bytes = Count{strip_vectors} * vector_bytes,
                            .vector_bytes = vector_bytes,
                            .distances = distance_loops};

}  // namespace flowrun::eigen::LEVEL
