// Runs recipes with the SDK's reference routines, so a known value is the one that a run gives.
#include "ops/lowering/known.hpp"

#include <algorithm>
#include <flowrun/reference.hpp>

#include "ir/primitives.hpp"
#include "ops/evaluate.hpp"

namespace flowrun::ops {
namespace {

constexpr std::int64_t max_known_elements = 1 << 16;

bool is_small_and_fixed(const ir::Primitive& primitive) {
  if (std::holds_alternative<ir::Stencil>(primitive)) return false;
  if (const auto* linalg = std::get_if<ir::Linalg>(&primitive)) return linalg->work() < 1e7;
  if (const auto* back = std::get_if<ir::BackProject>(&primitive)) return back->work() < 1e6;
  if (const auto* fft = std::get_if<ir::Fft>(&primitive); fft != nullptr && fft->work() > 1e7)
    return false;
  if (std::holds_alternative<ir::Fit>(primitive) || std::holds_alternative<ir::Mend>(primitive))
    return false;
  if (const auto* product = std::get_if<ir::Matmul>(&primitive)) {
    return product->batch_size * product->rows * product->columns <=
           max_known_elements / product->depth;
  }
  return std::ranges::all_of(ir::programs_of(primitive), [](const ir::Program* program) {
    const auto varies = [](const ir::Access& access) { return static_cast<bool>(access.shift); };
    return element_count(program->extents) <= max_known_elements && program->params.empty() &&
           std::ranges::none_of(program->accesses, varies);
  });
}

/// Its operands are among the known values. False where it traps.
bool follow_recipe(const ir::Node& node, Context& context) {
  std::unordered_map<ir::ArrayId, HostArray> made;
  for (const ir::ArrayId result : node.results) made.emplace(result, context.type_of(result));
  if (made.begin()->second.type().count() > 0) {
    ir::Descriptor descriptor(std::get<ir::Primitive>(node.operation), node.results,
                              context.graph.arrays);
    std::vector<flowrun_binding> bindings;
    for (const ir::Descriptor::Argument& argument : descriptor.arguments()) {
      const auto& holder = made.contains(argument.array) ? made : context.known.values;
      bindings.push_back({argument.array == ir::none ? nullptr : holder.at(argument.array).data(),
                          argument.offset});
    }
    const flowrun_launch launch{.size = sizeof(flowrun_launch), .bindings = bindings.data()};
    if (sdk::reference::prepare(descriptor.aligned_like(bindings))->run(launch)) return false;
  }
  context.known.values.merge(made);
  return true;
}

}  // namespace

void remember_recipe(const ir::Node& node, Context& context) {
  KnownArrays& known = context.known;
  const auto is_small = [&](ir::ArrayId array) {
    return context.graph.arrays[array].count() <= max_known_elements;
  };
  const auto is_known = [&](ir::ArrayId array) {
    return is_small(array) && (known.values.contains(array) || known.recipes.contains(array));
  };
  if (std::ranges::all_of(node.results, is_small) &&
      std::ranges::all_of(ir::operands_of(node), is_known) &&
      is_small_and_fixed(std::get<ir::Primitive>(node.operation))) {
    for (const ir::ArrayId result : node.results) known.recipes.emplace(result, node);
  }
}

std::optional<HostArray> known_elements(ir::ArrayId array, Context& context) {
  KnownArrays& known = context.known;
  std::vector<ir::ArrayId> wanted{array};
  while (!wanted.empty()) {
    if (known.values.contains(wanted.back())) {
      wanted.pop_back();
      continue;
    }
    const auto recipe = known.recipes.find(wanted.back());
    if (recipe == known.recipes.end()) return std::nullopt;
    std::vector<ir::ArrayId> missing = ir::operands_of(recipe->second);
    std::erase_if(missing, [&](ir::ArrayId operand) { return known.values.contains(operand); });
    if (missing.empty() && !follow_recipe(recipe->second, context)) return std::nullopt;
    wanted.insert(wanted.end(), missing.begin(), missing.end());
  }
  return known.values.at(array);
}

std::optional<std::vector<Number>> known_numbers(const Value& value, Context& context) {
  if (const auto* number = value.as<Number>()) return std::vector{*number};
  const std::optional<HostArray> elements = known_elements(to_array(value, context), context);
  if (!elements) return std::nullopt;
  std::vector<Number> numbers;
  for (std::int64_t place = 0; place < elements->type().count(); ++place) {
    numbers.push_back(elements->at(place));
  }
  return numbers;
}

ir::ArrayId settled(ir::ArrayId array, Context& context) {
  const std::optional<HostArray> elements = known_elements(array, context);
  return elements ? add_literal(*elements, context) : array;
}

}  // namespace flowrun::ops
