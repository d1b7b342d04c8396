// The cases of map.
#include <flowrun/arithmetic.hpp>

#include "conformance/cases/builder.hpp"

namespace flowrun::conformance {

// Every opcode on every pair of edge values, and on a spread of others.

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
ProblemBuilder on_operand_pairs(Samples& samples, DType dtype, std::int64_t others,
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
  ProblemBuilder builder(type.shape);
  const ir::ValueId a = builder.read(left);
  const ir::ValueId b = builder.read(right);
  for (const Operation& each : operations) {
    builder.store(each.name, builder.apply(each.opcode, a, each.operands == 2 ? b : ir::none),
                  each.tolerance);
  }
  return builder;
}

void store_conversions(ProblemBuilder& builder, ir::ValueId value) {
  const DType from = builder.dtype_of(value);
  for (const DType to : all_dtypes) {
    if (to == from) continue;
    builder.store(fmt::format("CAST to {}", flowrun::name_of(to)), builder.cast(value, to), exact);
    if (size_of(to) == size_of(from) && to != DType::boolean && from != DType::boolean) {
      builder.store(fmt::format("BITCAST to {}", flowrun::name_of(to)),
                    builder.add({.opcode = FLOWRUN_OP_BITCAST, .dtype = to, .a = value}));
    }
  }
}

Problem plain_operations(Samples& samples, DType dtype, std::int64_t others) {
  ProblemBuilder builder = on_operand_pairs(samples, dtype, others, operations_on(dtype));
  const ir::ValueId a = 0;
  const ir::ValueId b = 1;
  store_conversions(builder, a);
  const ir::ValueId extreme = builder.add({.dtype = dtype, .immediate = edge_values(dtype).back()});
  builder.store("SELECT", builder.select(builder.apply(FLOWRUN_OP_LT, b, a), extreme, b));
  if (dtype != DType::boolean) {
    const ir::ValueId product = builder.apply(FLOWRUN_OP_MUL, a, b);
    builder.store("a * b - a, with two roundings", builder.apply(FLOWRUN_OP_SUB, product, a),
                  rounded);
    if (is_integer(dtype)) {
      builder.store("a * b < a, of the wrapped product", builder.apply(FLOWRUN_OP_LT, product, a));
    }
    const ir::ValueId divisor = builder.constant(dtype, Integer{7});
    builder.store("FLOORDIV by a constant", builder.apply(FLOWRUN_OP_FLOORDIV, a, divisor),
                  divided);
    builder.store("MOD by a constant", builder.apply(FLOWRUN_OP_MOD, a, divisor), rounded);
  }
  return builder.map();
}

}  // namespace

void add_operation_cases(CaseList& list) {
  const std::int64_t others = list.sized(3002, 10);
  for (const DType dtype : all_dtypes) {
    list.add("map", dtype, "operations and casts",
             [=](Samples& samples) { return plain_operations(samples, dtype, others); });
    if (!is_float(dtype)) continue;
    list.add("map", dtype, "functions", [=](Samples& samples) {
      return on_operand_pairs(samples, dtype, others, float_functions()).map();
    });
  }
}

// Checked instructions: a trap where one is due and nowhere else, at the lowest position.

namespace {

struct CheckedOperation {
  std::string name;
  flowrun_opcode opcode;
  DType result;
  bool binary = false;
};

std::vector<CheckedOperation> checked_operations(DType dtype) {
  std::vector<CheckedOperation> operations;
  if (is_integer(dtype)) {
    operations = {
        {"ADD", FLOWRUN_OP_ADD, dtype, true}, {"SUB", FLOWRUN_OP_SUB, dtype, true},
        {"MUL", FLOWRUN_OP_MUL, dtype, true}, {"FLOORDIV", FLOWRUN_OP_FLOORDIV, dtype, true},
        {"MOD", FLOWRUN_OP_MOD, dtype, true}, {"POW", FLOWRUN_OP_POW, dtype, true},
        {"NEG", FLOWRUN_OP_NEG, dtype},       {"ABS", FLOWRUN_OP_ABS, dtype}};
  }
  for (const DType to : all_dtypes) {
    if (!is_integer(to) || to == dtype) continue;
    operations.push_back({fmt::format("CAST to {}", flowrun::name_of(to)), FLOWRUN_OP_CAST, to});
  }
  return operations;
}

using OperandPair = std::array<flowrun_scalar, 2>;

bool is_faulty(const CheckedOperation& operation, DType dtype, const OperandPair& pair) {
  const auto from = static_cast<flowrun_dtype>(dtype);
  return operation.opcode == FLOWRUN_OP_CAST
             ? sdk::cast(pair[0], from, static_cast<flowrun_dtype>(operation.result)).faulty
             : sdk::compute(operation.opcode, from, pair[0], pair[1]).faulty;
}

/// One map holds all of a dtype's operations. Its third input says which one counts at each
/// position, so that the poison of the others must be dropped by SELECT.
class OverflowTest {
 public:
  static constexpr std::int64_t length = 101;

  OverflowTest(Samples& samples, DType dtype) : samples_(samples), type_{dtype, {length}} {}

  Problem problem(std::size_t traps_per_operation) {
    Problem made = selecting_map();
    made.vectors.clear();
    for (std::size_t operation = 0; operation < operations_.size(); ++operation) {
      const std::vector<OperandPair> safe = pairs(operation, false);
      for (std::size_t first = 0; first < safe.size(); first += length) {
        const auto batch = std::span(safe).subspan(first);
        made.vectors.push_back(vector(operation,
                                      batch.first(std::min<std::size_t>(length, batch.size())), 0,
                                      operations_[operation].name + " of values that fit"));
      }
      const std::vector<OperandPair> faulty = pairs(operation, true);
      const std::size_t count = std::min(faulty.size(), traps_per_operation);
      for (std::size_t i = 0; i < count; ++i) {
        const OperandPair& pair = faulty[i * faulty.size() / count];
        made.vectors.push_back(
            vector(operation, {&pair, 1}, samples_.below(length), label(operation, pair)));
      }
    }
    return made;
  }

 private:
  Problem selecting_map() {
    ProblemBuilder builder(type_.shape);
    const ir::ValueId a = builder.read(HostArray(type_));
    const ir::ValueId b = builder.read(HostArray(type_));
    const ir::ValueId which = builder.read(HostArray({DType::int32, type_.shape}));
    ir::ValueId chosen = builder.constant(DType::int64, Integer{0});
    for (std::size_t i = 0; i < operations_.size(); ++i) {
      const CheckedOperation& operation = operations_[i];
      const ir::ValueId value = builder.add({.opcode = operation.opcode,
                                             .dtype = operation.result,
                                             .a = a,
                                             .b = operation.binary ? b : ir::none,
                                             .site = checked});
      const ir::ValueId wanted =
          builder.apply(FLOWRUN_OP_EQ, which, builder.constant(DType::int32, Integer{i}));
      chosen = builder.select(wanted, builder.cast(value, DType::int64), chosen);
    }
    builder.store("the result", chosen);
    return builder.map();
  }

  [[nodiscard]] std::vector<OperandPair> pairs(std::size_t operation, bool faulty) const {
    const std::vector<flowrun_scalar> edges = edge_values(type_.dtype);
    std::vector<OperandPair> found;
    for (const flowrun_scalar a : edges) {
      for (const flowrun_scalar b :
           std::span(edges).first(operations_[operation].binary ? edges.size() : 1)) {
        if (is_faulty(operations_[operation], type_.dtype, {a, b}) == faulty)
          found.push_back({a, b});
      }
    }
    return found;
  }

  [[nodiscard]] std::string label(std::size_t operation, const OperandPair& pair) const {
    const auto text = [&](flowrun_scalar bits) { return to_text(number_from(bits, type_.dtype)); };
    return operations_[operation].name + " of " + text(pair[0]) +
           (operations_[operation].binary ? " and " + text(pair[1]) : "");
  }

  TestVector vector(std::size_t operation, std::span<const OperandPair> operands,
                    std::int64_t position, std::string name) {
    const std::vector inputs{samples_.edges(type_), samples_.edges(type_),
                             filled({DType::int32, type_.shape}, Integer{-1})};
    for (const OperandPair& pair : operands) {
      set_bits(inputs[0], position, pair[0]);
      set_bits(inputs[1], position, pair[1]);
      set_bits(inputs[2], position++, operation);
    }
    return {std::move(name), inputs};
  }

  Samples& samples_;
  ArrayType type_;
  std::vector<CheckedOperation> operations_ = checked_operations(type_.dtype);
};

/// Four sources of poison, each at two positions that the counters choose.
Problem poison_rules(Samples& samples, const Shape& shape) {
  ProblemBuilder builder(shape);
  const ir::ValueId x = builder.read(samples.any({DType::int32, shape}));
  const ir::ValueId early = builder.poisoned(x, 0);
  const ir::ValueId late = builder.poisoned(x, 2);
  const ir::ValueId condition = builder.poisoned(builder.apply(FLOWRUN_OP_LT, x, x), 4);
  const ir::ValueId committed = builder.apply(FLOWRUN_OP_COMMIT, builder.poisoned(x, 6));
  builder.store("the first store", builder.cast(late, DType::float32));
  builder.store("the second store",
                builder.select(condition, committed, builder.apply(FLOWRUN_OP_XOR, late, early)));
  Problem problem = builder.map();
  const std::int64_t last = element_count(shape) - 1;
  const std::int64_t middle = last / 2;
  try_counters(problem, {{-1, -1, -1, -1, -1, -1, -1, -1},
                         {last, middle, -1, -1, -1, -1, -1, -1},
                         {last, -1, middle + 1, middle, -1, -1, -1, -1},
                         {middle, -1, middle, -1, -1, -1, -1, -1},
                         {-1, -1, -1, -1, last, -1, -1, -1},
                         {-1, -1, last, -1, -1, -1, 0, -1},
                         {-1, -1, 5, -1, -1, -1, 5, -1},
                         {-1, -1, -1, -1, -1, -1, -1, -1}});
  return problem;
}

}  // namespace

void add_trap_cases(CaseList& list) {
  const std::size_t traps_per_operation = list.sized(32, 1);
  for (const DType dtype : all_dtypes) {
    if (dtype == DType::boolean) continue;
    list.add("map", dtype, "overflow checks", [=](Samples& samples) {
      return OverflowTest(samples, dtype).problem(traps_per_operation);
    });
  }
  const auto shape = list.sized<Shape>({311, 257}, {9, 31});
  list.add("map", DType::int32, "poison and the lowest trap",
           [=](Samples& samples) { return poison_rules(samples, shape); });
}

// How a map finds its elements: offsets, strides, gathers, indices and random bits.

namespace {

Problem dense_sum(Samples& samples, const ArrayType& type, std::int64_t misalignment) {
  ProblemBuilder builder(type.shape);
  const ir::ValueId a = builder.read(samples.few(type));
  builder.store("ADD", builder.apply(FLOWRUN_OP_ADD, a, builder.read(samples.few(type))));
  Problem problem = builder.map();
  problem.misalignment = misalignment;
  return problem;
}

/// What slicing, broadcasting, flipping and transposing make of three axes.
Problem views(Samples& samples, DType dtype, const Shape& shape) {
  const std::int64_t count = element_count(shape);
  const std::int64_t plane = shape[1] * shape[2];
  ProblemBuilder builder(shape);
  const ir::ArrayId array = builder.input(samples.any({dtype, {3 * count + 1}}));
  const auto view = [&](const char* label, std::int64_t offset, const Strides& strides) {
    builder.store(label, builder.load(dtype, {array, offset, strides}));
  };
  view("one element", 5, {0, 0, 0});
  view("a broadcast row", 0, {0, 0, 1});
  view("a broadcast column", 0, {0, 1, 0});
  view("a broadcast plane", 0, {0, shape[2], 1});
  view("a shift by one", 1, {plane, shape[2], 1});
  view("rows with a gap", 0, {2 * plane + 2 * shape[1], shape[2] + 1, 1});
  view("every third element", 0, {3 * plane, 3 * shape[2], 3});
  view("a flip of all axes", count - 1, {-plane, -shape[2], -1});
  view("a flip of the middle axis", plane - shape[2], {plane, -shape[2], 1});
  view("a transpose", 0, {1, shape[0], shape[0] * shape[1]});
  return builder.map();
}

/// Axes of two elements, in an order that lets none of them merge.
Problem many_axes(Samples& samples, std::size_t rank) {
  const Shape shape(rank, 2);
  Strides strides(rank);
  for (std::size_t axis = 0; axis < rank; ++axis) strides[axis] = std::int64_t{1} << axis;
  ProblemBuilder builder(shape);
  builder.store("a transpose", builder.read(samples.any({DType::int16, shape}), strides));
  return builder.map();
}

Problem indices_and_gathers(Samples& samples, const Shape& shape) {
  constexpr std::int64_t span = 37;
  ProblemBuilder builder(shape);
  builder.store("an int32 INDEX", builder.index(1, DType::int32));
  builder.store("an INDEX beyond 32 bits",
                builder.access(FLOWRUN_OP_INDEX, DType::int64,
                               {.offset = -7, .strides = {std::int64_t{1} << 33, -3}}));
  builder.store("a PARAM", builder.counter(0, DType::float32));
  builder.store("a narrow PARAM", builder.counter(1, DType::int8));
  const ir::ArrayId table = builder.input(samples.any({DType::float32, {shape[0] * span + 3}}));
  for (const DType dtype : {DType::int32, DType::int64}) {
    const ir::ValueId place = builder.read(samples.between({dtype, shape}, 0, span));
    const Strides strides{dtype == DType::int32 ? 0 : span, 0};
    builder.store(
        fmt::format("a GATHER by {}", flowrun::name_of(dtype)),
        builder.access(FLOWRUN_OP_GATHER, DType::float32, {table, 3, strides, span}, place));
  }
  Problem problem = builder.map();
  try_counters(problem, {{12345, -100}, {-1, 7}});
  return problem;
}

Problem random_words(DType dtype, const Shape& shape) {
  ProblemBuilder builder(shape);
  const auto draw = [&](const char* label, ir::ValueId key, std::int64_t offset, Strides strides) {
    const ir::ValueId stream = builder.constant(DType::uint32, Integer{offset % 5});
    builder.store(label,
                  builder.access(FLOWRUN_OP_RANDOM, dtype,
                                 {.offset = offset, .strides = std::move(strides)}, key, stream));
  };
  const ir::ValueId fixed = builder.constant(DType::uint64, Integer{0x0123456789ABCDEF});
  draw("RANDOM in order", fixed, 0, {shape[1], 1});
  draw("RANDOM across block 2^32", builder.counter(0, DType::uint64), (std::int64_t{1} << 34) - 61,
       {shape[1], 1});
  draw("RANDOM transposed", fixed, 3, {1, shape[0]});
  Problem problem = builder.map();
  try_counters(problem, {{0}, {-2}});
  return problem;
}

}  // namespace

void add_layout_cases(CaseList& list) {
  const auto add_dense = [&](const char* title, const ArrayType& type, std::int64_t misalignment) {
    list.add("map", type.dtype, title,
             [=](Samples& samples) { return dense_sum(samples, type, misalignment); });
  };
  add_dense("one element", {DType::float32, {1}}, 0);
  add_dense("a long odd length", {DType::float32, {list.sized(1'000'003, 1031)}}, 0);
  add_dense("misaligned arrays", {DType::uint8, {list.sized(200'003, 523)}}, 3);

  const auto odd = list.sized<Shape>({7, 53, 131}, {3, 5, 19});
  const auto even = list.sized<Shape>({6, 48, 256}, {2, 4, 32});
  list.add("map", DType::float32, "views with odd extents",
           [=](Samples& samples) { return views(samples, DType::float32, odd); });
  list.add("map", DType::uint16, "views with even extents",
           [=](Samples& samples) { return views(samples, DType::uint16, even); });
  const std::size_t rank = list.sized(FLOWRUN_MAX_RANK, 8);
  list.add("map", DType::int16, "many axes",
           [=](Samples& samples) { return many_axes(samples, rank); });

  const auto table = list.sized<Shape>({211, 300}, {7, 36});
  list.add("map", DType::float32, "indices, params and gathers",
           [=](Samples& samples) { return indices_and_gathers(samples, table); });
  for (const DType dtype : {DType::uint32, DType::uint64}) {
    list.add("map", dtype, "random bits", [=](Samples&) { return random_words(dtype, table); });
  }
}

}  // namespace flowrun::conformance
