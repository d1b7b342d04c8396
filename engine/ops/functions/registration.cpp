// scikit-image's shift between two images.
#include "ops/functions/complex.hpp"
#include "ops/functions/families.hpp"

namespace flowrun::ops {
namespace {

/// The index of the largest magnitude, as floats.
Value brightest(const Value& z, DType dtype, Context& context) {
  const Shape shape = visible_type(z, context).shape;
  return cast_value(
      expand("argmax(real(z) ** 2 + imag(z) ** 2) // int64(strides) % int64(shape(z))",
             {{"z", z}, {"strides", shape_value(dense_strides(shape))}}, context),
      dtype, context);
}

// Guizar-Sicairos, Thurman and Fienup's method: the inverse transform finds the peak to a pixel,
// and matrix products evaluate it finely around there.
Value lower_phase_correlation(const Call& call) {
  constexpr std::int64_t finest = 10'000;
  Context& context = call.context();
  std::map<std::string, Value> names{{"a", numeric_from(call["reference_image"], context)},
                                     {"b", numeric_from(call["moving_image"], context)}};
  const auto evaluated = [&](std::string_view formula) { return expand(formula, names, context); };
  const Shape shape = visible_type(names["a"], context).shape;
  if (shape != visible_type(names["b"], context).shape || shape.empty()) {
    throw invalid(
        "the images must have one shape, not {} and {}; `each` takes the frames of a stack one by "
        "one",
        to_text(shape), to_text(visible_type(names["b"], context).shape));
  }
  const std::int64_t factor = call.count("upsample_factor");
  if (factor < 1 || factor > finest)
    throw invalid("'upsample_factor' is from 1 to {}, not {}", finest, factor);
  names["p"] =
      evaluated(call.choice("space", {"real", "fourier"}) == "real" ? "fftn(a) * conj(fftn(b))"
                                                                    : "a * conj(b) + 0j");
  const DType dtype = part_dtype(visible_type(names["p"], context).dtype);
  if (call.has("normalization") && call.choice("normalization", {"phase"}) == "phase") {
    names["least"] = {Number{dtype == DType::float32 ? 100 * 0x1p-23 : 100 * 0x1p-52}};
    names["p"] = evaluated("p / maximum(abs(p), least)");
  } else {
    // Or else the squares of the correlation could overflow.
    names["p"] = evaluated("p / maximum(max(abs(p)), 1e-30)");
  }
  names["sizes"] = cast_value(shape_value(shape), dtype, context);
  names["c"] = evaluated("ifftn(p)");
  names["shift"] = brightest(names["c"], dtype, context);
  // One NaN makes the whole correlation NaN, and so the shift.
  names["shift"] =
      evaluated("where(shift > trunc(sizes / 2), shift - sizes, shift) + 0 * ravel(real(c))[0]");
  if (factor == 1) return names["shift"];

  const std::int64_t count = (3 * factor + 1) / 2;
  names["steps"] =
      cast_value(expand("(arange(count) - count // 2) / u",
                        {{"count", integer_value(count)}, {"u", integer_value(factor)}}, context),
                 dtype, context);
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    names["axis"] = integer_value(axis);
    names["turns"] =
        cast_value(evaluated("2 * pi * fftfreq(shape(a)[axis])[:, None]"), dtype, context);
    names["p"] = evaluated("moveaxis(p @ exp(1j * (turns * (shift[axis] + steps))), -1, 0)");
  }
  names["peak"] = brightest(names["p"], DType::int64, context);
  return evaluated("where(sizes == 1, 0, shift + steps[peak])");
}

}  // namespace

Family registration_family() {
  return {"Registration",
          "As in scikit-image.",
          {
              {"phase_cross_correlation(reference_image, moving_image, *, upsample_factor=1, "
               "space='real', normalization='phase')",
               "The shift along each axis that brings the moving image onto the reference, to `1 / "
               "upsample_factor` of a pixel; NaN if either has a NaN. `normalization=None` suits "
               "noisy images.",
               lower_phase_correlation, "shift"},
          }};
}

}  // namespace flowrun::ops
