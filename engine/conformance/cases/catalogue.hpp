// What the files of cases are written with.
#pragma once

#include "conformance/cases/samples.hpp"
#include "conformance/problem.hpp"

namespace flowrun::conformance {

/// Makes an instruction checked. No site is ever looked up here.
inline constexpr ir::SiteId checked = 0;

/// For a float sum of any length, where one that adds in sequence is off by thousands.
inline constexpr Tolerance long_sum_tolerance{.ulps = 128};

class Catalogue {
 public:
  explicit Catalogue(Scale scale) : scale_(scale) {}

  template <class Size>
  [[nodiscard]] Size sized(Size full, Size small) const {
    return scale_ == Scale::full ? full : small;
  }

  void add(Case one) { cases_.push_back(std::move(one)); }
  /// The problem is made only when the case runs.
  void add(const char* primitive, DType dtype, std::string title,
           std::function<Problem(Samples&)> make);

  [[nodiscard]] const std::vector<Case>& cases() const { return cases_; }

 private:
  Scale scale_;
  std::vector<Case> cases_;
};

/// A program with the inputs of its first trial, and the results so far.
class Draft : public ir::ProgramBuilder {
 public:
  using ProgramBuilder::ProgramBuilder;

  ir::ArrayId input(HostArray array);
  /// Of an array that has the program's extents.
  ir::ValueId read(const HostArray& array);
  ir::ValueId read(const HostArray& array, Strides strides, std::int64_t offset = 0);
  /// The trial's counter of that number, as a PARAM.
  ir::ValueId counter(std::size_t number, DType dtype);
  /// The row-major position, as int64.
  ir::ValueId position();
  /// `value`, poisoned at the positions that the counters `number` and `number` + 1 name.
  ir::ValueId poisoned(ir::ValueId value, std::size_t number);

  void store(std::string label, ir::ValueId value, Tolerance tolerance = {});
  /// Of all the stores.
  [[nodiscard]] Problem map() const;
  [[nodiscard]] Problem problem(ir::Primitive primitive, std::vector<Result> results) const;

 private:
  std::vector<HostArray> inputs_;
  std::vector<ir::ValueId> stores_;
  std::vector<Result> results_;
};

/// Replaces the one trial by several with the same inputs and these counters.
void try_counters(Problem& problem, const std::vector<std::vector<std::int64_t>>& counters);

void add_call_cases(Catalogue& catalogue);
void add_operation_cases(Catalogue& catalogue);
void add_trap_cases(Catalogue& catalogue);
void add_layout_cases(Catalogue& catalogue);
void add_reduce_cases(Catalogue& catalogue);
void add_scan_cases(Catalogue& catalogue);
void add_scatter_cases(Catalogue& catalogue);
void add_stencil_cases(Catalogue& catalogue);
void add_sort_cases(Catalogue& catalogue);
void add_matmul_cases(Catalogue& catalogue);
void add_large_cases(Catalogue& catalogue);

}  // namespace flowrun::conformance
