#include "conformance/suite.hpp"

#include "conformance/cases/catalogue.hpp"

namespace flowrun::conformance {

std::string_view name_of(Verdict verdict) {
  static constexpr std::array<std::string_view, 3> names{"refused", "passed", "wrong"};
  return names.at(static_cast<std::size_t>(verdict));
}

std::string Case::name() const {
  if (!dtype) return fmt::format("{}: {}", primitive, title);
  return fmt::format("{} {}: {}", primitive, flowrun::name_of(*dtype), title);
}

Finding Case::run(backend::Context& context) const {
  try {
    return attempt(context);
  } catch (const std::exception& failure) {
    return {Verdict::wrong, fmt::format("a call failed: {}", failure.what())};
  }
}

std::vector<Case> all_cases(Scale scale) {
  Catalogue catalogue(scale);
  add_call_cases(catalogue);
  add_operation_cases(catalogue);
  add_trap_cases(catalogue);
  add_layout_cases(catalogue);
  add_reduce_cases(catalogue);
  add_scan_cases(catalogue);
  add_scatter_cases(catalogue);
  add_stencil_cases(catalogue);
  add_sort_cases(catalogue);
  add_matmul_cases(catalogue);
  add_large_cases(catalogue);
  return catalogue.cases();
}

}  // namespace flowrun::conformance
