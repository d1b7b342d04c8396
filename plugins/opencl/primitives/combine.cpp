#include "primitives/combine.hpp"

namespace flowrun::opencl {
namespace {

Macro name_macro(const std::string& suffix) {
  return {"NAME(name)", suffix.empty() ? "name" : "name##" + suffix};
}

}  // namespace

void add_combiner(Module& module, flowrun_combine combine, flowrun_dtype dtype,
                  const std::string& suffix) {
  module.require("combine.cl");
  const sdk::CombineTraits& traits = sdk::combine_traits(combine);
  const char* file = traits.seeks_extreme  ? "combine_extreme.cl"
                     : traits.gives_spread ? "combine_moments.cl"
                                           : "combine_total.cl";
  module.include(file, type_macros(dtype, {{"COMBINE", combine}, name_macro(suffix)}));
}

std::int64_t state_bytes(flowrun_combine combine, flowrun_dtype dtype) {
  if (combine == FLOWRUN_SCALED_MOMENTS) return 32;
  return combine == FLOWRUN_MOMENTS ? 4 * bytes_of(dtype) + 8 : 16;
}

void add_exchange(Module& module, const std::string& type, const std::string& suffix) {
  module.include("exchange.cl", {{"Exchanged", type}, name_macro(suffix)});
}

}  // namespace flowrun::opencl
