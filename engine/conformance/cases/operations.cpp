// Every opcode on every pair of edge values, and on a spread of others.
#include "conformance/cases/catalogue.hpp"

namespace flowrun::conformance {
namespace {

constexpr Tolerance exact{.signed_zeros = true};
constexpr Tolerance rounded{.signed_zeros = true, .may_flush = true};
constexpr Tolerance divided{.signed_zeros = true, .may_flush = true, .divides = true};

struct Operation {
  const char* name;
  flowrun_opcode opcode;
  int operands = 2;
  Tolerance tolerance = rounded;
};
using Operations = std::vector<Operation>;

// The reference has an error of its own, of up to two ulp.
constexpr Tolerance function_tolerance{.ulps = 4 + 2, .signed_zeros = true, .may_flush = true};
constexpr Tolerance wide_tolerance{.ulps = 16 + 2, .signed_zeros = true, .may_flush = true};

Operations operations_on(DType dtype) {
  Operations all{
      {"LT", FLOWRUN_OP_LT}, {"LE", FLOWRUN_OP_LE}, {"EQ", FLOWRUN_OP_EQ}, {"NE", FLOWRUN_OP_NE}};
  const auto add_if = [&](bool applies, const Operations& more) {
    if (applies) all.insert(all.end(), more.begin(), more.end());
  };
  add_if(dtype != DType::boolean, {{"ADD", FLOWRUN_OP_ADD},
                                   {"SUB", FLOWRUN_OP_SUB},
                                   {"MUL", FLOWRUN_OP_MUL},
                                   {"FLOORDIV", FLOWRUN_OP_FLOORDIV, 2, divided},
                                   {"MOD", FLOWRUN_OP_MOD},
                                   {"NEG", FLOWRUN_OP_NEG, 1, exact},
                                   {"ABS", FLOWRUN_OP_ABS, 1, exact},
                                   {"MIN", FLOWRUN_OP_MIN, 2, {}},
                                   {"MAX", FLOWRUN_OP_MAX, 2, {}}});
  add_if(!is_float(dtype), {{"AND", FLOWRUN_OP_AND},
                            {"OR", FLOWRUN_OP_OR},
                            {"XOR", FLOWRUN_OP_XOR},
                            {"NOT", FLOWRUN_OP_NOT, 1}});
  add_if(is_integer(dtype),
         {{"POW", FLOWRUN_OP_POW}, {"SHL", FLOWRUN_OP_SHL}, {"SHR", FLOWRUN_OP_SHR}});
  add_if(is_unsigned(dtype) && size_of(dtype) >= 4, {{"MULHI", FLOWRUN_OP_MULHI}});
  add_if(is_float(dtype), {{"DIV", FLOWRUN_OP_DIV, 2, divided},
                           {"SQRT", FLOWRUN_OP_SQRT, 1, divided},
                           {"FLOOR", FLOWRUN_OP_FLOOR, 1},
                           {"CEIL", FLOWRUN_OP_CEIL, 1},
                           {"TRUNC", FLOWRUN_OP_TRUNC, 1},
                           {"RINT", FLOWRUN_OP_RINT, 1}});
  return all;
}

Operations float_functions() {
  Operations all{{"POW", FLOWRUN_OP_POW, 2, wide_tolerance},
                 {"ERF", FLOWRUN_OP_ERF, 1, wide_tolerance},
                 {"ATAN2", FLOWRUN_OP_ATAN2, 2, function_tolerance},
                 {"HYPOT", FLOWRUN_OP_HYPOT, 2, function_tolerance}};
  for (const Operation& each : Operations{{"CBRT", FLOWRUN_OP_CBRT},
                                          {"EXP", FLOWRUN_OP_EXP},
                                          {"EXP2", FLOWRUN_OP_EXP2},
                                          {"EXPM1", FLOWRUN_OP_EXPM1},
                                          {"LOG", FLOWRUN_OP_LOG},
                                          {"LOG2", FLOWRUN_OP_LOG2},
                                          {"LOG10", FLOWRUN_OP_LOG10},
                                          {"LOG1P", FLOWRUN_OP_LOG1P},
                                          {"SIN", FLOWRUN_OP_SIN},
                                          {"COS", FLOWRUN_OP_COS},
                                          {"TAN", FLOWRUN_OP_TAN},
                                          {"ASIN", FLOWRUN_OP_ASIN},
                                          {"ACOS", FLOWRUN_OP_ACOS},
                                          {"ATAN", FLOWRUN_OP_ATAN},
                                          {"SINH", FLOWRUN_OP_SINH},
                                          {"COSH", FLOWRUN_OP_COSH},
                                          {"TANH", FLOWRUN_OP_TANH}}) {
    all.push_back({each.name, each.opcode, 1, function_tolerance});
  }
  return all;
}

/// A map of `operations` whose values 0 and 1 are the operands.
Draft on_operand_pairs(Samples& samples, DType dtype, std::int64_t others,
                       const Operations& operations) {
  const std::vector<flowrun_scalar> edges = edge_values(dtype);
  const std::int64_t count = std::ssize(edges);
  const ArrayType type{dtype, {count * count + others}};
  const HostArray left = samples.any(type);
  const HostArray right = samples.any(type);
  for (std::int64_t pair = 0; pair < count * count; ++pair) {
    set_bits(left, pair, edges[pair / count]);
    set_bits(right, pair, edges[pair % count]);
  }
  Draft draft(type.shape);
  const ir::ValueId a = draft.read(left);
  const ir::ValueId b = draft.read(right);
  for (const Operation& each : operations) {
    draft.store(each.name, draft.apply(each.opcode, a, each.operands == 2 ? b : ir::none),
                each.tolerance);
  }
  return draft;
}

void store_conversions(Draft& draft, ir::ValueId value) {
  const DType from = draft.dtype_of(value);
  for (const DType to : all_dtypes) {
    if (to == from) continue;
    draft.store(fmt::format("CAST to {}", flowrun::name_of(to)), draft.cast(value, to), exact);
    if (size_of(to) == size_of(from) && to != DType::boolean && from != DType::boolean) {
      draft.store(fmt::format("BITCAST to {}", flowrun::name_of(to)),
                  draft.add({.opcode = FLOWRUN_OP_BITCAST, .dtype = to, .a = value}));
    }
  }
}

Problem plain_operations(Samples& samples, DType dtype, std::int64_t others) {
  Draft draft = on_operand_pairs(samples, dtype, others, operations_on(dtype));
  const ir::ValueId a = 0;
  const ir::ValueId b = 1;
  store_conversions(draft, a);
  const ir::ValueId extreme = draft.add({.dtype = dtype, .immediate = edge_values(dtype).back()});
  draft.store("SELECT", draft.select(draft.apply(FLOWRUN_OP_LT, b, a), extreme, b));
  if (dtype != DType::boolean) {
    const ir::ValueId product = draft.apply(FLOWRUN_OP_MUL, a, b);
    draft.store("a * b - a, with two roundings", draft.apply(FLOWRUN_OP_SUB, product, a), rounded);
    if (is_integer(dtype)) {
      draft.store("a * b < a, of the wrapped product", draft.apply(FLOWRUN_OP_LT, product, a));
    }
    const ir::ValueId divisor = draft.constant(dtype, Integer{7});
    draft.store("FLOORDIV by a constant", draft.apply(FLOWRUN_OP_FLOORDIV, a, divisor), divided);
    draft.store("MOD by a constant", draft.apply(FLOWRUN_OP_MOD, a, divisor), rounded);
  }
  return draft.map();
}

}  // namespace

void add_operation_cases(Catalogue& catalogue) {
  const std::int64_t others = catalogue.sized(3002, 10);
  for (const DType dtype : all_dtypes) {
    catalogue.add("map", dtype, "operations and casts",
                  [=](Samples& samples) { return plain_operations(samples, dtype, others); });
    if (!is_float(dtype)) continue;
    catalogue.add("map", dtype, "functions", [=](Samples& samples) {
      return on_operand_pairs(samples, dtype, others, float_functions()).map();
    });
  }
}

}  // namespace flowrun::conformance
