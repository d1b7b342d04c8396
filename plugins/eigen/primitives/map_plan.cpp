#include "primitives/map_plan.hpp"

#include <numeric>

namespace flowrun::eigen {
namespace {

constexpr Count shortest_turned_row = 64;
constexpr Count map_task_operations = 256 * block_length;

/// The axis along which the load is contiguous, if that is not the last and is worth turning.
std::optional<std::size_t> turned_axis(const sdk::Program& program, const flowrun_access& access) {
  const std::size_t last = program.rank() - 1;
  if (program.extents[last] < shortest_turned_row || std::abs(access.strides[last]) < 8) return {};
  for (std::size_t axis = 0; axis < last; ++axis) {
    if (access.strides[axis] == 1 && program.extents[axis] >= 8) return axis;
  }
  return {};
}

}  // namespace

std::vector<std::size_t> map_axis_order(const sdk::Program& program) {
  for (const flowrun_instruction& instruction : program.instructions) {
    if (instruction.opcode != FLOWRUN_OP_LOAD) continue;
    const auto axis = turned_axis(program, program.accesses[instruction.immediate]);
    if (!axis) continue;
    std::vector<std::size_t> order(program.rank());
    std::iota(order.begin(), order.end(), 0);
    const auto place = order.begin() + static_cast<Count>(*axis);
    std::rotate(place, place + 1, order.end() - 1);
    return order;
  }
  return {};
}

MapPlan::MapPlan(const Script& script) : row_length(script.size) {
  const std::vector<std::size_t>& order = script.options.axis_order;
  Count longest_period = 0;
  for (const Step& step : script.body) {
    if (step.kind != Step::Kind::load) continue;
    const auto axis = turned_axis(script.program, script.program.accesses[step.immediate]);
    if (axis && axis == order[order.size() - 2]) turned.push_back(step);
    longest_period = std::max(longest_period, script.layouts[step.immediate].period());
  }
  const Count task_blocks = map_task_operations / script.cost_per_element / block_length;
  tile_columns = std::max<Count>(1, task_blocks) * block_length;

  if (!order.empty()) {
    row_length = script.program.extents.back();
    tile_rows = 64;
    tile_columns = 496;  // rows of the copy must not lie a power of two apart
  } else if (longest_period >= 32 * block_length) {
    // A frame that is applied to a whole stack is read from memory once, a part at a time.
    row_length = longest_period;
    tile_rows = 32;
    tile_columns = 8 * block_length;
  }
}

}  // namespace flowrun::eigen
