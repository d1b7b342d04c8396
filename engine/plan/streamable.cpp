#include "plan/streamable.hpp"

#include <algorithm>

#include "plan/selection.hpp"

namespace flowrun::plan {
namespace {

constexpr std::int64_t smallest_streamed_stack = std::int64_t{16} << 20;
constexpr std::int64_t smallest_streamed_single_file = std::int64_t{1} << 30;
constexpr std::int64_t smallest_streamed_follower = std::int64_t{4} << 20;

bool has_kept_axis(const Domain& domain) {
  return std::ranges::count(domain.axes, Domain::Axis::kept) != 0;
}

/// The operands of which a part of the node still needs all.
std::vector<ir::ArrayId> whole_operands(const ir::Node& node, const Domain& domain) {
  if (const auto* primitive = std::get_if<ir::Primitive>(&node.operation)) {
    const bool slices = has_kept_axis(domain) && !std::holds_alternative<ir::Stencil>(*primitive);
    return slices ? std::vector<ir::ArrayId>{} : ir::dense_operands(*primitive);
  }
  ir::Node rest = node;
  if (auto* each = std::get_if<ir::Each>(&rest.operation)) {
    for (ir::Each::Item& item : each->items) item.whole = ir::none;
  }
  return ir::operands_of(rest);
}

bool is_stack_of_frames(const ir::Node& node, std::int64_t bytes) {
  const auto* read = std::get_if<ir::Read>(&node.operation);
  if (read == nullptr) return false;
  if (read->source->is_file_stack()) return bytes > smallest_streamed_stack;
  return read->source->type().shape.size() >= 3 && bytes > smallest_streamed_single_file;
}

}  // namespace

std::vector<bool> needed_whole(const Work& work, const Chunker& chunker) {
  std::vector<bool> whole(work.nodes.size());
  for (std::size_t index = 0; index < work.nodes.size(); ++index) {
    const Domain domain = domain_of(work.nodes[index], work.graph.arrays);
    whole[index] = !has_kept_axis(domain);
    for (const ir::ArrayId operand : whole_operands(work.nodes[index], domain)) {
      whole[chunker.maker_of(operand).value()] = true;
    }
  }
  return whole;
}

std::vector<bool> choose_streamed(const Work& work, const Chunker& chunker,
                                  const StreamingPolicy& policy, const std::vector<bool>& whole) {
  std::vector<bool> streamed(work.nodes.size());
  if (policy.kind == StreamingPolicy::Kind::nothing) return streamed;
  for (std::size_t index = 0; index < work.nodes.size(); ++index) {
    if (whole[index]) continue;
    const ir::Node& node = work.nodes[index];
    std::int64_t bytes = 0;
    for (const ir::ArrayId result : node.results) bytes += work.graph.arrays[result].bytes();
    if (policy.kind == StreamingPolicy::Kind::large) {
      streamed[index] = bytes > policy.bytes;
      continue;
    }
    const bool follows = std::ranges::any_of(ir::operands_of(node), [&](ir::ArrayId operand) {
      return streamed[chunker.maker_of(operand).value()];
    });
    const bool keeps_frames = domain_of(node, work.graph.arrays).axes[0] == Domain::Axis::kept;
    streamed[index] = work.graph.stages[node.stage].fuse &&
                      (is_stack_of_frames(node, bytes) ||
                       (follows && keeps_frames && bytes > smallest_streamed_follower));
  }
  return streamed;
}

std::vector<bool> read_in_full(const Work& work, const Chunker& chunker) {
  std::vector<bool> read(work.nodes.size());
  const auto mark = [&](const std::vector<ir::ArrayId>& arrays) {
    for (const ir::ArrayId array : arrays) read[chunker.maker_of(array).value()] = true;
  };
  for (const ir::Delivery& delivery : work.graph.deliveries) {
    if (!is_dropped(delivery, work.placements)) mark(delivery.arrays);
  }
  for (const ir::Node& node : work.nodes) {
    const auto* primitive = std::get_if<ir::Primitive>(&node.operation);
    mark(primitive != nullptr ? ir::dense_operands(*primitive) : ir::operands_of(node));
    if (primitive == nullptr) continue;
    for (const ir::Program* program : ir::programs_of(*primitive)) {
      for (const ir::Access& access : program->accesses) {
        std::int64_t distinct = 1;
        for (std::size_t axis = 0; axis < program->extents.size(); ++axis) {
          if (access.strides[axis] != 0) distinct *= program->extents[axis];
        }
        if (access.array != ir::none && distinct >= work.graph.arrays[access.array].count()) {
          mark({access.array});
        }
      }
    }
  }
  return read;
}

}  // namespace flowrun::plan
