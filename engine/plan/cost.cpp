#include "plan/cost.hpp"

#include <algorithm>
#include <numeric>

#include "core/machine.hpp"

namespace flowrun::plan {
namespace {

constexpr double seconds_per_addition = 0.15e-9;
constexpr double transfer_bytes_per_second = 10e9;
constexpr unsigned cores_that_fill_memory_bandwidth = 8;
constexpr int sort_work = 100;

int instruction_weight(const ir::Instruction& instruction) {
  switch (instruction.opcode) {
    case FLOWRUN_OP_CONST:
    case FLOWRUN_OP_PARAM:
    case FLOWRUN_OP_INDEX:
    case FLOWRUN_OP_LOAD:
    case FLOWRUN_OP_FILTERED:
    case FLOWRUN_OP_BITCAST:
    case FLOWRUN_OP_COMMIT: return 0;
    case FLOWRUN_OP_DIV:
    case FLOWRUN_OP_SQRT:
    case FLOWRUN_OP_GATHER: return 4;
    case FLOWRUN_OP_RANDOM:
    case FLOWRUN_OP_FLOORDIV:
    case FLOWRUN_OP_MOD:
    case FLOWRUN_OP_POW: return 20;
    default: break;
  }
  return instruction.opcode > FLOWRUN_OP_SQRT && instruction.opcode <= FLOWRUN_OP_ERF ? 10 : 1;
}

double taps_of(const ir::Stencil& stencil) {
  double sum = 0;
  double product = 1;
  for (const ir::Window& window : stencil.windows) {
    sum += static_cast<double>(window.taps);
    product *= static_cast<double>(window.taps);
  }
  return stencil.filter == FLOWRUN_FILTER_SEPARABLE ? sum : product;
}

double work_of(const ir::Primitive& primitive) {
  if (const auto* sort = std::get_if<ir::Sort>(&primitive)) {
    return sort_work * static_cast<double>(element_count(sort->shape));
  }
  if (const auto* matmul = std::get_if<ir::Matmul>(&primitive)) {
    const auto results = static_cast<double>(matmul->batch * matmul->rows * matmul->columns);
    return results * static_cast<double>(matmul->depth) / 4;
  }
  const ir::Program& program = *ir::programs_of(primitive).back();
  const auto* stencil = std::get_if<ir::Stencil>(&primitive);
  const double each = 2 + arithmetic_of(program) + (stencil != nullptr ? taps_of(*stencil) : 0);
  return each * static_cast<double>(element_count(program.extents));
}

void add_work(const ir::Block& block, double times, std::vector<double>& work) {
  for (const ir::Node& node : block) {
    if (const auto* primitive = std::get_if<ir::Primitive>(&node.operation)) {
      work[node.stage] += times * work_of(*primitive);
    } else if (const auto* loop = std::get_if<ir::Loop>(&node.operation)) {
      add_work(loop->body, times * static_cast<double>(loop->passes), work);
    } else if (const auto* each = std::get_if<ir::Each>(&node.operation)) {
      add_work(each->body, times * static_cast<double>(each->count), work);
    }
  }
}

}  // namespace

int arithmetic_of(const ir::Program& program) {
  int work = 0;
  for (const ir::Instruction& instruction : program.instructions)
    work += instruction_weight(instruction);
  return work;
}

std::vector<double> native_seconds(const ir::Graph& graph) {
  std::vector<double> seconds(graph.stages.size());
  const unsigned cores = std::min(usable_cores(), cores_that_fill_memory_bandwidth);
  add_work(graph.nodes, seconds_per_addition / cores, seconds);
  return seconds;
}

double transfer_seconds(const ir::Graph& graph) {
  double bytes = 0;
  const auto add = [&](const std::vector<ir::ArrayId>& arrays) {
    for (const ir::ArrayId array : arrays)
      bytes += static_cast<double>(graph.arrays[array].bytes());
  };
  for (const ir::Node& node : graph.nodes) {
    if (std::holds_alternative<ir::Read>(node.operation)) add(node.results);
  }
  for (const ir::Delivery& delivery : graph.deliveries) add(delivery.arrays);
  return bytes / transfer_bytes_per_second;
}

}  // namespace flowrun::plan
