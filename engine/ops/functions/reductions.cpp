// Reductions: each is one pass over its operand.
#include <cmath>

#include "ops/functions/families.hpp"
#include "ops/lowering/promotion.hpp"
#include "ops/lowering/reduction.hpp"

namespace flowrun::ops {
namespace {

enum class Nans { count, skip };

/// Says what to accumulate, given the element.
using Recipe = std::function<Outcome(const Call&, Reduction&, Term element)>;

Function reducing(std::string signature, std::string help, const Recipe& recipe,
                  Nans nans = Nans::count) {
  return {std::move(signature), std::move(help), [=](const Call& call) {
            const View input = call.view("a");
            Reduction reduction(call.context(), input.shape, call.axes("axis", input.rank()),
                                call.flag("keepdims"));
            const Term element = reduction.body().load(input);
            const auto* everywhere = call.has("where") ? call["where"].as<Number>() : nullptr;
            if (call.has("where") && (everywhere == nullptr || !is_true(*everywhere))) {
              const View mask = call.view("where");
              if (mask.dtype != DType::boolean) {
                throw invalid("'where' must be bool, not {}; compare it, as in mask != 0",
                              name_of(mask.dtype));
              }
              reduction.keep_only(reduction.body().load(mask));
            }
            if (nans == Nans::skip && is_float(input.dtype)) {
              reduction.keep_only(equal(element, element));
            }
            return reduction.finish(recipe(call, reduction, element));
          }};
}

Term initial_value(const Call& call, Body& after, DType dtype) {
  return after.load(fit_array(call["initial"], {dtype, {}}, call.context()));
}

Recipe total_by(flowrun_opcode opcode) {
  return [opcode](const Call& call, Reduction& reduction, Term element) -> Outcome {
    const DType dtype = call.dtype().value_or(sum_dtype(element.dtype()));
    const Term value = reduction.body().convert(element, dtype);
    const bool adds = opcode == FLOWRUN_OP_ADD;
    Outcome total = adds ? reduction.sum(value) : reduction.product(value);
    if (!call.has("initial")) return total;
    return [=, &call](Body& after) {
      const Term initial = initial_value(call, after, dtype);
      if (dtype == DType::boolean) return adds ? total(after) | initial : total(after) & initial;
      return after.checked(opcode, total(after), initial, adds ? "sum" : "product");
    };
  };
}

void require_elements(const Reduction& reduction) {
  if (reduction.length() == 0) throw invalid("the array is empty along the reduced axes");
}

Recipe extreme_by(flowrun_combine combine, Nans nans = Nans::count) {
  return [=](const Call& call, Reduction& reduction, Term element) -> Outcome {
    const DType dtype = element.dtype();
    if (!call.has("initial")) require_elements(reduction);
    Outcome extreme = reduction.accumulate(combine, element);
    if (call.has("initial")) {
      return [=, &call](Body& after) {
        const DType ordered = dtype == DType::boolean ? DType::uint8 : dtype;
        const Term initial = initial_value(call, after, dtype).as(ordered);
        const Term found = extreme(after).as(ordered);
        return (combine == FLOWRUN_MIN ? least(found, initial) : greatest(found, initial))
            .as(dtype);
      };
    }
    if (!is_float(dtype) && reduction.is_masked()) {
      return [=, count = reduction.count()](Body& after) {
        return after.require(extreme(after), count(after) > 0,
                             {"`where` selects no element, and integers have no infinity",
                              "give `initial`, the value to take then"});
      };
    }
    if (nans == Nans::count || !is_float(dtype)) return extreme;
    return [=, count = reduction.count()](Body& after) {
      return select(count(after) > 0, extreme(after), std::nan(""));
    };
  };
}

Outcome mean_recipe(const Call& call, Reduction& reduction, Term element) {
  const DType dtype = call.dtype().value_or(mean_dtype(element.dtype()));
  // Integers are summed exactly where int64 is sure to hold the sum, which is also faster.
  const Interval bounds = exact_interval(FLOWRUN_OP_MUL, element.range(), {0, reduction.length()});
  const bool exact = is_float(dtype) && bounds.within(interval_of(DType::int64));
  const Outcome total =
      reduction.sum(reduction.body().convert(element, exact ? DType::int64 : dtype));
  return [=, count = reduction.count()](Body& after) {
    const DType real = mean_dtype(dtype);
    return after.convert(total(after).as(real) / count(after).as(real), dtype);
  };
}

Recipe spread_by(bool root, Nans nans = Nans::count) {
  return [=](const Call& call, Reduction& reduction, Term element) -> Outcome {
    const DType dtype = call.dtype().value_or(mean_dtype(element.dtype()));
    if (!is_float(dtype)) throw invalid("'dtype' must be a float, not {}", name_of(dtype));
    const double ddof = to_double(call.number("ddof"));
    const bool undefined_is_nan = nans == Nans::skip && is_float(element.dtype());
    // The squares of float32 values leave its range long before their deviation does.
    Outcome squares;
    Outcome scale;
    if (dtype == DType::float32 && is_float(element.dtype())) {
      std::tie(squares, scale) = reduction.scaled_moments(element.as(dtype));
    } else {
      squares = reduction.accumulate(FLOWRUN_MOMENTS, element.as(dtype));
    }
    return [=, count = reduction.count()](Body& after) {
      const Term items = count(after).as(dtype);
      const Term freedom = items.fixed()
                               ? items.like(std::max(to_double(*items.fixed()) - ddof, 0.0))
                               : greatest(items - ddof, 0);
      Term variance = squares(after) / freedom;
      if (undefined_is_nan) variance = select(freedom > 0, variance, std::nan(""));
      const Term spread = root ? apply(FLOWRUN_OP_SQRT, variance) : variance;
      if (!scale) return spread;
      return root ? spread / scale(after) : spread / scale(after) / scale(after);
    };
  };
}

Recipe truth_by(flowrun_combine combine) {
  return [combine](const Call& /*call*/, Reduction& reduction, Term element) {
    return reduction.accumulate(combine, element.as(DType::boolean));
  };
}

Recipe position_by(flowrun_combine combine) {
  return [combine](const Call& call, Reduction& reduction, Term element) {
    if (call["axis"].is<List>()) throw invalid("'axis' must be one axis, or None for all");
    require_elements(reduction);
    const bool flags = element.dtype() == DType::boolean;
    return reduction.accumulate(combine, flags ? element.as(DType::uint8) : element);
  };
}

Recipe nan_position_by(flowrun_combine combine) {
  return [combine](const Call& call, Reduction& reduction, Term element) -> Outcome {
    if (!is_float(element.dtype())) return position_by(combine)(call, reduction, element);
    const Term is_number = equal(element, element);
    const double worst = combine == FLOWRUN_ARGMIN ? HUGE_VAL : -HUGE_VAL;
    const Term value = select(is_number, element, worst);
    const Outcome position = position_by(combine)(call, reduction, value);
    // Where all numbers are that infinity, a NaN would tie with them.
    const Outcome all_tie = reduction.accumulate(FLOWRUN_MIN, equal(value, worst));
    const Outcome first_number = position_by(FLOWRUN_ARGMAX)(call, reduction, is_number);
    return [=, has_number = reduction.accumulate(FLOWRUN_MAX, is_number)](Body& after) {
      return after.require(select(all_tie(after), first_number(after), position(after)),
                           has_number(after),
                           {"all elements are NaN, so none is the least or the greatest",
                            "replace them first, with nan_to_num()"});
    };
  };
}

Outcome nonzero_recipe(const Call& /*call*/, Reduction& reduction, Term element) {
  return reduction.sum(element.as(DType::boolean).as(DType::int64));
}

/// max(a, b) is Python's way to compare two values, and here would take `b` for the axis.
Function minding_pairs(Function function, std::string_view pairwise) {
  function.lower = [reduce = function.lower, pairwise](const Call& call) {
    const auto* axis = call["axis"].as<Number>();
    if (call["axis"].is<Array>() || (is_weak(call["a"]) && call.has("axis")) ||
        (axis != nullptr && kind_of(*axis) == NumberKind::real)) {
      throw invalid("the second argument is an axis; {}(a, b) compares two values", pairwise);
    }
    return reduce(call);
  };
  return function;
}

}  // namespace

Family reduction_family() {
  const auto totalling = [](std::string_view name) {
    return fmt::format("{}(a, axis=None, dtype=None, *, keepdims=False, initial=None, where=True)",
                       name);
  };
  const auto bounding = [](std::string_view name) {
    return fmt::format("{}(a, axis=None, *, keepdims=False, initial=None, where=True)", name);
  };
  const auto averaging = [](std::string_view name, std::string_view more = "") {
    return fmt::format("{}(a, axis=None, dtype=None, *, {}keepdims=False, where=True)", name, more);
  };
  return {
      "Reductions",
      "`axis` is one axis, a tuple, or None for all; `keepdims=True` leaves those axes with size "
      "1. `where` is a bool array that selects the elements, `dtype` the type to compute in, and "
      "`initial` one more element. Float results stay accurate at any length and offset. An "
      "integer result overflows only where its true value does not fit.",
      {
          reducing(totalling("sum"), "The sum; int64 or uint64 for integers.",
                   total_by(FLOWRUN_OP_ADD)),
          reducing(totalling("prod"), "The product; int64 or uint64 for integers.",
                   total_by(FLOWRUN_OP_MUL)),
          minding_pairs(reducing(bounding("min"),
                                 "The least element; NaN if any is. Where `where` selects none, "
                                 "floats give inf, and integers need `initial`.",
                                 extreme_by(FLOWRUN_MIN)),
                        "minimum"),
          minding_pairs(reducing(bounding("max"),
                                 "The greatest element; NaN if any is. Where `where` selects none, "
                                 "floats give -inf, and integers need `initial`.",
                                 extreme_by(FLOWRUN_MAX)),
                        "maximum"),
          reducing(averaging("mean"), "The mean; float64 for integers, and NaN of no elements.",
                   mean_recipe),
          reducing(averaging("var", "ddof=0, "),
                   "The sum of squared deviations from the mean, over the count less `ddof`.",
                   spread_by(false)),
          reducing(averaging("std", "ddof=0, "),
                   "The standard deviation; `ddof=1` gives that of a sample.", spread_by(true)),
          reducing("any(a, axis=None, *, keepdims=False, where=True)",
                   "Whether any element is not 0.", truth_by(FLOWRUN_MAX)),
          reducing("all(a, axis=None, *, keepdims=False, where=True)", "Whether no element is 0.",
                   truth_by(FLOWRUN_MIN)),
          reducing("argmin(a, axis=None, *, keepdims=False)",
                   "The int64 index of the first least element or first NaN, along one axis or in "
                   "the flat array.",
                   position_by(FLOWRUN_ARGMIN)),
          reducing("argmax(a, axis=None, *, keepdims=False)", "As `argmin`, for the greatest.",
                   position_by(FLOWRUN_ARGMAX)),
          reducing("count_nonzero(a, axis=None, *, keepdims=False)",
                   "How many elements are not 0, as int64.", nonzero_recipe),
          reducing(totalling("nansum"), "`sum` of the elements that are not NaN.",
                   total_by(FLOWRUN_OP_ADD), Nans::skip),
          reducing(averaging("nanmean"), "`mean` of the elements that are not NaN.", mean_recipe,
                   Nans::skip),
          reducing(averaging("nanstd", "ddof=0, "), "`std` of the elements that are not NaN.",
                   spread_by(true, Nans::skip), Nans::skip),
          reducing(averaging("nanvar", "ddof=0, "), "`var` of the elements that are not NaN.",
                   spread_by(false, Nans::skip), Nans::skip),
          reducing("nanargmin(a, axis=None, *, keepdims=False)",
                   "`argmin` of the elements that are not NaN. It stops the run if all are.",
                   nan_position_by(FLOWRUN_ARGMIN)),
          reducing("nanargmax(a, axis=None, *, keepdims=False)",
                   "As `nanargmin`, for the greatest.", nan_position_by(FLOWRUN_ARGMAX)),
          reducing(bounding("nanmin"), "`min` of the elements that are not NaN; NaN if all are.",
                   extreme_by(FLOWRUN_MIN, Nans::skip), Nans::skip),
          reducing(bounding("nanmax"), "`max` of the elements that are not NaN; NaN if all are.",
                   extreme_by(FLOWRUN_MAX, Nans::skip), Nans::skip),
      }};
}

}  // namespace flowrun::ops
