// Any text is either refused with an Error or lowers to well-formed primitives.
#include "job/expression.hpp"

#include <cstddef>
#include <cstdint>

#include "../unit/ops/bench.hpp"
#include "ir/primitives.hpp"
#include "ops/evaluate.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace flowrun;
  ops::Bench bench;
  try {
    ops::to_array(bench.value({reinterpret_cast<const char*>(data), size}), bench.context());
  } catch (const Error&) {
    return 0;
  }
  const std::vector<ArrayType>& arrays = bench.context().graph.arrays;
  for (const ir::Node& node : bench.block()) {
    const auto* primitive = std::get_if<ir::Primitive>(&node.operation);
    if (primitive != nullptr && arrays[node.results.front()].count() > 0) {
      const ir::Descriptor verified(*primitive, node.results, arrays);
    }
  }
  return 0;
}
