// Accumulators wrap, so exact integer results are pieced together from several of them.
#include "ops/lowering/reduction.hpp"

#include <algorithm>
#include <cmath>

namespace flowrun::ops {

Reduction::Reduction(Context& context, const Shape& extents, const std::vector<std::size_t>& axes,
                     bool keepdims)
    : body_(context, extents), result_shape_(reduced_shape(extents, axes, keepdims)) {
  for (const std::size_t axis : axes) {
    reduce_.reduced_axes |= 1U << axis;
    length_ *= extents[axis];
  }
}

Outcome Reduction::accumulate(flowrun_combine combine, Term value) {
  const bool finds = sdk::combine_traits(combine).gives_position;
  const DType dtype = finds ? DType::int64 : value.dtype();
  if (element_count(body_.extents()) == 0) {
    return [=](Body& after) { return after.constant(dtype, identity_of(combine, dtype)); };
  }
  const ir::ArrayId result = body_.context().graph.add_array({dtype, result_shape_});
  if (finds) body_.context().known.ranges[result] = {0, length_ - 1};
  reduce_.accumulators.push_back({combine, value.id, mask_ ? mask_->id : ir::none});
  results_.push_back(result);
  return [result](Body& after) { return after.load(result); };
}

std::pair<Outcome, Outcome> Reduction::scaled_moments(Term value) {
  const Outcome squares = accumulate(FLOWRUN_SCALED_MOMENTS, value);
  if (element_count(body_.extents()) == 0) {
    return {squares, [](Body& after) { return after.constant(DType::float32, 1.0); }};
  }
  reduce_.accumulators.back().wants_second = true;
  const ir::ArrayId scales = body_.context().graph.add_array({DType::float32, result_shape_});
  results_.push_back(scales);
  return {squares, [scales](Body& after) { return after.load(scales); }};
}

Outcome Reduction::sum(Term value) {
  const DType dtype = value.dtype();
  if (dtype == DType::boolean) return accumulate(FLOWRUN_MAX, value);
  if (is_float(dtype)) return accumulate(FLOWRUN_SUM, value);
  const Interval total = exact_interval(FLOWRUN_OP_MUL, value.range(), {0, length_});
  const bool wraps = body_.context().overflow == Overflow::wrap;
  if (wraps && !total.within(interval_of(DType::int32))) return accumulate(FLOWRUN_SUM, value);
  for (const DType wide : {DType::int32, DType::int64, DType::uint64}) {
    if (!total.within(interval_of(wide))) continue;
    return [=, exact = accumulate(FLOWRUN_SUM, value.as(wide))](Body& after) {
      const Term whole = after.assume(exact(after), total);
      if (wraps || total.within(interval_of(dtype))) return whole.as(dtype);
      return after.require(whole.as(dtype), equal(clamped(whole, interval_of(dtype)), whole),
                           overflow_complaint(dtype, "sum"));
    };
  }
  return sum_in_limbs(value);
}

/// Sums the values' digits in a base small enough that no sum of digits wraps, and then carries.
Outcome Reduction::sum_in_limbs(Term value) {
  const DType dtype = value.dtype();
  const DType wide = is_signed(dtype) ? DType::int64 : DType::uint64;
  const int bits = length_ <= std::int64_t{1} << 31 ? 32 : 16;
  const Integer digit_mask = (Integer{1} << bits) - 1;
  std::vector<Outcome> limbs;
  for (int shift = 0; shift < 64; shift += bits) {
    const Term upper = value.as(wide) >> shift;
    const bool is_top = shift + bits == 64;
    limbs.push_back(
        accumulate(FLOWRUN_SUM, is_top ? upper : (upper & digit_mask).as(DType::uint64)));
  }
  return [=](Body& after) {
    Term low_digits = after.constant(DType::uint64, Integer{0});
    Term carry = low_digits;
    for (std::size_t limb = 0; limb + 1 < limbs.size(); ++limb) {
      const Term digits = limbs[limb](after) + carry;
      low_digits = low_digits | (digits & digit_mask) << Integer{bits} * limb;
      carry = digits >> bits;
    }
    const Term top = limbs.back()(after) + carry.as(wide);
    const Term whole = top << (64 - bits) | low_digits.as(wide);
    const Term holds =
        equal(whole >> (64 - bits), top) & equal(clamped(whole, interval_of(dtype)), whole);
    return after.require(whole.as(dtype), holds, overflow_complaint(dtype, "sum"));
  };
}

/// A product that has wrapped is off by half its size or more, which a float32 estimate shows. A
/// factor of 0 makes the estimate 0 or NaN, and the product right.
Outcome Reduction::product(Term value) {
  const DType dtype = value.dtype();
  if (dtype == DType::boolean) return accumulate(FLOWRUN_MIN, value);
  Outcome modular = accumulate(FLOWRUN_PROD, value);
  if (is_float(dtype) || body_.context().overflow == Overflow::wrap) return modular;
  return [=, rough = accumulate(FLOWRUN_PROD, value.as(DType::float32))](Body& after) {
    const Term whole = modular(after);
    const Term estimate = rough(after);
    const Term far_off =
        magnitude(estimate - whole.as(DType::float32)) > magnitude(estimate) * 0.25;
    const Term too_large = magnitude(estimate) > 0x1p65;
    return after.require(whole, ~(far_off | too_large), overflow_complaint(dtype, "product"));
  };
}

Outcome Reduction::count() {
  const DType dtype = index_dtype(length_);
  if (mask_) return accumulate(FLOWRUN_SUM, body_.constant(dtype, Integer{1}));
  return [dtype, all = length_](Body& after) { return after.constant(dtype, Integer{all}); };
}

Value Reduction::finish(const Outcome& result) {
  Context& context = body_.context();
  if (!results_.empty()) {
    reduce_.program = body_.program();
    emit(reduce_, results_, context);
  }
  Body after(context, result_shape_);
  return after.result(result(after));
}

Shape reduced_shape(const Shape& shape, const std::vector<std::size_t>& axes, bool keepdims) {
  Shape left;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const bool reduced = std::ranges::count(axes, axis) > 0;
    if (!reduced || keepdims) left.push_back(reduced ? 1 : shape[axis]);
  }
  return left;
}

Number identity_of(flowrun_combine combine, DType dtype) {
  if (combine != FLOWRUN_MIN && combine != FLOWRUN_MAX)
    return Integer{combine == FLOWRUN_PROD ? 1 : 0};
  if (is_float(dtype)) return combine == FLOWRUN_MIN ? HUGE_VAL : -HUGE_VAL;
  return combine == FLOWRUN_MIN ? interval_of(dtype).high : interval_of(dtype).low;
}

}  // namespace flowrun::ops
