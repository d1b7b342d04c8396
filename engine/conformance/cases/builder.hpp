// What the cases are written with: sample arrays, the same in every run, and a builder of programs.
#pragma once

#include "conformance/problem.hpp"
#include "core/host_array.hpp"

namespace flowrun::conformance {

/// The values of a dtype at which arithmetic, casts and shifts change their behaviour.
std::vector<flowrun_scalar> edge_values(DType dtype);

void set_bits(const HostArray& array, std::int64_t position, flowrun_scalar bits);
HostArray filled_with_bits(const ArrayType& type, flowrun_scalar bits);
HostArray filled(const ArrayType& type, const Number& value);

class Samples {
 public:
  /// From 0 to `limit` - 1.
  std::int64_t below(std::int64_t limit);

  /// From `low` up to but excluding `high`; whole numbers unless the dtype is a float.
  HostArray between(const ArrayType& type, double low, double high);
  /// Of every magnitude and both signs; finite.
  HostArray any(const ArrayType& type);
  /// A few values, of both signs where the dtype has them: many ties, and exact float sums.
  HostArray few(const ArrayType& type);
  /// Values whose product is the same in any order, and never zero.
  HostArray factors(const ArrayType& type);
  HostArray edges(const ArrayType& type);
  /// Overwrites that many elements, chosen at random, and gives the array back.
  HostArray sprinkle(HostArray array, const Number& value, std::int64_t count);

 private:
  std::uint64_t next();
  double fraction();

  std::uint64_t drawn_ = 0;
};

/// Makes an instruction checked. No site is ever looked up here.
inline constexpr ir::SiteId checked = 0;

/// For a float sum of any length, where one that adds in sequence is off by thousands.
inline constexpr Tolerance long_sum_tolerance{.ulps = 128};

class CaseList {
 public:
  explicit CaseList(Scale scale) : scale_(scale) {}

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

/// A program with the inputs of its first vector, and the results so far.
class ProblemBuilder : public ir::ProgramBuilder {
 public:
  using ProgramBuilder::ProgramBuilder;

  ir::ArrayId input(HostArray array);
  /// Of an array that has the program's extents.
  ir::ValueId read(const HostArray& array);
  ir::ValueId read(const HostArray& array, Strides strides, std::int64_t offset = 0);
  /// The vector's counter of that number, as a PARAM.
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

/// Replaces the one vector by several with the same inputs and these counters.
void try_counters(Problem& problem, const std::vector<std::vector<std::int64_t>>& counters);

void add_call_cases(CaseList& list);
void add_operation_cases(CaseList& list);
void add_trap_cases(CaseList& list);
void add_layout_cases(CaseList& list);
void add_reduce_cases(CaseList& list);
void add_block_cases(CaseList& list);
void add_scan_cases(CaseList& list);
void add_scatter_cases(CaseList& list);
void add_stencil_cases(CaseList& list);
void add_sort_cases(CaseList& list);
void add_matmul_cases(CaseList& list);
void add_image_cases(CaseList& list);
void add_numeric_cases(CaseList& list);
void add_large_cases(CaseList& list);

}  // namespace flowrun::conformance
