// Input arrays for the cases: the same ones in every run.
#pragma once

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

}  // namespace flowrun::conformance
