#include "graph/validations.hpp"

#include <algorithm>
#include <cmath>

#include "graph/cross_checks.hpp"
#include "graph/derived.hpp"
#include "graph/packed.hpp"
#include "ops/functions/complex.hpp"
#include "ops/functions/tables.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::graph {
namespace {

/// Beyond this, fetching both sides of `a < b` for the sake of a message would cost real time.
constexpr std::int64_t most_explained_elements = 1 << 16;

checks::Tolerances tolerances_of(const job::Tolerances& given, const job::Text& name,
                                 const Frame& outer) {
  checks::Tolerances tolerances;
  derive({name.text + ".tolerances", name.where}, ir::Role::derived, outer,
         [&](const Frame& frame) {
           tolerances = {tolerance_of(given.rtol, "'rtol'", frame),
                         tolerance_of(given.atol, "'atol'", frame)};
           return std::vector<ir::ArrayId>();
         });
  return tolerances;
}

bool is_relation(const job::Expression& tree) {
  static constexpr std::array<std::string_view, 6> symbols{"<", "<=", "==", "!=", ">=", ">"};
  return tree.kind == job::Expression::Kind::binary && std::ranges::count(symbols, tree.text) > 0;
}

/// The truth values of `a < b`, and then, where they are small, its two sides.
std::vector<ir::ArrayId> relation_with_sides(const job::Formula& formula, const Frame& frame) {
  job::Expression relation{.kind = formula.tree->kind, .text = formula.tree->text};
  Scope scope;
  std::vector<ops::Value> sides;
  for (const job::Expression& side : formula.tree->operands) {
    sides.push_back(frame.value({"", formula.where, {formula.tree, &side}}));
    const std::string name = sides.size() == 1 ? "left" : "right";
    scope.define({name}, "a side", sides.back());
    relation.operands.push_back({.kind = job::Expression::Kind::name, .text = name});
  }
  const auto tree = std::make_shared<const job::Expression>(std::move(relation));
  std::vector arrays{frame.within(scope, frame.block).array({"", formula.where, tree})};
  const ArrayType type = frame.type_of(arrays.front());
  const auto lines_up = [&](const ops::Value& side) {
    const auto* array = side.as<ops::Array>();
    if (array == nullptr) return ops::is_weak(side);
    const Shape shape = frame.type_of(array->id).shape;
    return shape.empty() || shape == type.shape;
  };
  if (type.count() <= most_explained_elements && std::ranges::all_of(sides, lines_up)) {
    ops::Context context = frame.context();
    // A plain number is shown as it is compared, which also asks no float64 of the device.
    const bool is_float32 = std::ranges::any_of(sides, [&](const ops::Value& side) {
      const auto* array = side.as<ops::Array>();
      return array != nullptr && frame.type_of(array->id).dtype == DType::float32;
    });
    for (const ops::Value& side : sides) {
      arrays.push_back(is_float32 && ops::is_weak(side)
                           ? ops::cast_array(side, DType::float32, context)
                           : ops::to_array(side, context));
    }
  }
  return arrays;
}

Judgement lower_condition(const job::Formula& formula, const job::Text& name, const Frame& outer) {
  const auto arrays = derive(name, ir::Role::derived, outer, [&](const Frame& frame) {
    return is_relation(*formula.tree) ? relation_with_sides(formula, frame)
                                      : std::vector{frame.array(formula)};
  });
  const ArrayType type = outer.type_of(arrays.front());
  if (type.dtype != DType::boolean) {
    throw invalid("a check is true or false, not {}; compare it, as in 'x >= 0'", to_text(type));
  }
  const checks::Condition condition{formula.text, type.shape, formula.tree->text};
  const std::size_t delivery = deliver(arrays, outer.draft);
  outer.draft.blueprint.graph.deliveries[delivery].is_condition = true;
  return {delivery, [condition] { return checks::everywhere(condition); }};
}

/// A plain number takes the dtype of the floats that it is compared with, as in an expression.
ir::ArrayId expected_array(const job::Formula& formula, DType actual, bool& has_half,
                           const Frame& frame) {
  return frame.read(formula, [&](const ops::Value& value, ops::Context& context) {
    has_half |= ops::is_half(value);
    const bool bends = is_float(actual) && (ops::is_weak(value) || is_weak_list(value));
    return bends ? ops::cast_array(value, actual, context) : ops::to_array(value, context);
  });
}

Judgement lower_complex_comparison(const job::Comparison& given, std::vector<ir::ArrayId> planes,
                                   const job::Text& name, const Frame& outer) {
  const ArrayType type = outer.type_of(planes[0]);
  const auto make = [&](const Frame& frame) {
    return frame.read(given.expected, [&](const ops::Value& value, ops::Context& context) {
      const ops::Value z = ops::numeric_from(value, context);
      const ArrayType own = ops::type_of(ops::real_of(z), context);
      checks::require_comparable(checks::Comparison{type, own});
      const DType dtype = ops::is_weak(ops::real_of(z)) ? type.dtype : ops::float_for(own.dtype);
      const ops::Value whole =
          ops::expand("broadcast_to(z, shape)",
                      {{"z", ops::cast_value(z, complex_dtype(dtype), context)},
                       {"shape", ops::shape_value(type.shape)}},
                      context);
      return ops::arrays_of(whole);
    });
  };
  for (const ir::ArrayId plane :
       derive({name.text + ".expected", given.expected.where}, ir::Role::reference, outer, make))
    planes.push_back(plane);
  const auto paired = [&](ir::ArrayId plane) {
    return ops::packed_type({complex_dtype(outer.type_of(plane).dtype), type.shape});
  };
  const checks::Comparison comparison{paired(planes[0]), paired(planes[2]),
                                      tolerances_of(given.tolerances, name, outer)};
  return {deliver(planes, outer.draft), [comparison] { return checks::compare(comparison); }};
}

Judgement lower_comparison(const job::Comparison& given, const job::Text& name,
                           const Frame& outer) {
  bool has_half = false;
  const std::vector<ir::ArrayId> planes =
      derive({name.text + ".actual", given.actual.where}, ir::Role::derived, outer,
             [&](const Frame& frame) {
               return frame.read(given.actual, [&](const ops::Value& value, ops::Context& context) {
                 has_half = ops::is_half(value);
                 return ops::arrays_of(ops::as_arrays(ops::numeric_from(value, context), context));
               });
             });
  if (planes.size() == 2) return lower_complex_comparison(given, planes, name, outer);
  const ir::ArrayId actual = planes.front();
  const ArrayType type = outer.type_of(actual);
  const auto make = [&](const Frame& frame) {
    return std::vector{expected_array(given.expected, type.dtype, has_half, frame)};
  };
  const ir::ArrayId expected =
      derive({name.text + ".expected", given.expected.where}, ir::Role::reference, outer, make)
          .front();
  checks::Comparison comparison{type, outer.type_of(expected),
                                tolerances_of(given.tolerances, name, outer)};
  if (has_half) comparison.tolerances.rtol = comparison.tolerances.rtol.value_or(float16_rtol);
  checks::require_comparable(comparison);
  return {deliver({actual, expected}, outer.draft),
          [comparison] { return checks::compare(comparison); }};
}

Judgement lower_ordering(const job::Ordering& given, const job::Text& name, const Frame& outer) {
  const ir::ArrayId sorted = derive(name.text + ".sorted", given.sorted, outer);
  checks::Ordering ordering{outer.type_of(sorted)};
  const std::size_t first_delivery = deliver({sorted}, outer.draft);
  if (given.permutation_of) {
    const ir::ArrayId source = derive(name.text + ".permutation_of", *given.permutation_of, outer);
    ordering.source = outer.type_of(source);
    deliver({source}, outer.draft);
  }
  checks::require_comparable(ordering);
  return {first_delivery, [ordering] { return checks::in_order(ordering); }};
}

CheckPurpose lower_check(const job::Check& check, const Frame& frame,
                         CrossChecks& cross_checks) try {
  const job::Text name{"validate." + check.name.text, check.name.where};
  CheckPurpose purpose{check.name.text, check.name.where};
  if (const auto* formula = std::get_if<job::Formula>(&check.form)) {
    purpose.judgements = {lower_condition(*formula, name, frame)};
  } else if (const auto* comparison = std::get_if<job::Comparison>(&check.form)) {
    purpose.judgements = {lower_comparison(*comparison, name, frame)};
  } else if (const auto* ordering = std::get_if<job::Ordering>(&check.form)) {
    purpose.judgements = {lower_ordering(*ordering, name, frame)};
  } else {
    const auto& cross_check = std::get<job::CrossCheck>(check.form);
    cross_checks.add(cross_check.stage, tolerances_of(cross_check.tolerances, name, frame),
                     purpose);
  }
  return purpose;
} catch (const Error& error) {
  throw about(error, "check", check.name);
}

}  // namespace

std::optional<double> tolerance_of(const std::optional<job::Formula>& formula,
                                   std::string_view what, const Frame& frame) {
  if (!formula) return std::nullopt;
  const double tolerance = to_double(frame.read(*formula, what, ops::to_number));
  if (tolerance >= 0 && std::isfinite(tolerance)) return tolerance;
  throw invalid("{} is a finite number from 0 up, not {}", what, tolerance).at(formula->where);
}

void lower_checks(const Frame& frame) {
  CrossChecks cross_checks(frame);
  for (const job::Check& check : frame.draft.job.checks) {
    frame.draft.attempt("validate." + check.name.text, [&] {
      frame.draft.purposes.checks.push_back(lower_check(check, frame, cross_checks));
    });
  }
  if (frame.draft.options.cross_check)
    frame.draft.attempt("--cross-check", [&] { cross_checks.add_the_rest(); });
}

}  // namespace flowrun::graph
