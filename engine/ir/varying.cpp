#include "ir/varying.hpp"

#include <algorithm>
#include <cmath>
#include <flowrun/arithmetic.hpp>
#include <map>

#include "core/error.hpp"
#include "core/interval.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"

namespace flowrun::ir {

struct Varying::Node {
  enum class Form : std::uint8_t {
    constant,
    counter,
    compute,
    choose,
    convert,
    require,
    look_up,
    or_zero,
    succeeds
  };
  struct Bounds {
    Number low;
    Number high;
  };
  /// constant + the sum of slope * counter
  struct Affine {
    Integer constant = 0;
    std::map<std::uint32_t, Integer> slopes;
  };

  Form form = Form::constant;
  NumberKind kind = NumberKind::integer;
  flowrun_opcode opcode = 0;
  std::vector<Varying> operands;
  std::vector<Number> numbers;  ///< the constant, or the table
  std::string message;

  // What holds in every pass, worked out as the node is made.
  std::vector<Counter> counters;
  std::optional<Bounds> bounds;
  std::optional<Affine> affine;
  bool can_fail = false;
  int depth = 1;
  int operations = 1;
};

namespace {

using Expression = Varying::Node;
using Form = Expression::Form;
using Bounds = Expression::Bounds;
using Affine = Expression::Affine;

constexpr int max_depth = 2000;
constexpr int max_operations = 20'000;
constexpr std::int64_t most_sampled_passes = 1024;

/// Exact for every float and every 64-bit integer.
long double exactly(const Number& number) {
  return std::visit([](auto value) { return static_cast<long double>(value); }, number);
}

Number as_kind(const Number& number, NumberKind kind) {
  if (kind == NumberKind::boolean) return is_true(number);
  return kind == NumberKind::real ? Number{to_double(number)} : Number{whole_of(number)};
}

/// 2**64 itself is let through, so that 2**64 - 1 can be written.
Integer within_64_bits(Integer value) {
  if (value > Integer{1} << 64 || value < -(Integer{1} << 64)) {
    throw invalid("overflow: an integer is beyond 64 bits; use a float, as in 2.0 ** 100");
  }
  return value;
}

Integer whole_power(Integer base, Integer exponent) {
  Integer power = 1;
  for (; exponent > 0; exponent >>= 1) {
    if ((exponent & 1) != 0) power = within_64_bits(saturated_product(power, base));
    if (exponent > 1) base = within_64_bits(saturated_product(base, base));
  }
  return power;
}

Integer whole_result(flowrun_opcode opcode, Integer a, Integer b) {
  if ((opcode == FLOWRUN_OP_SHL || opcode == FLOWRUN_OP_SHR) && b < 0) {
    throw invalid("a shift by {} bits is negative", b);
  }
  const Integer bits = std::clamp<Integer>(b, 0, 70);
  switch (opcode) {
    case FLOWRUN_OP_ADD: return within_64_bits(a + b);
    case FLOWRUN_OP_SUB: return within_64_bits(a - b);
    case FLOWRUN_OP_MUL: return within_64_bits(saturated_product(a, b));
    case FLOWRUN_OP_FLOORDIV: return floor_quotient(a, b);
    case FLOWRUN_OP_MOD: return floor_remainder(a, b);
    case FLOWRUN_OP_POW: return whole_power(a, b);
    case FLOWRUN_OP_ABS: return a < 0 ? -a : a;
    case FLOWRUN_OP_MIN: return std::min(a, b);
    case FLOWRUN_OP_MAX: return std::max(a, b);
    case FLOWRUN_OP_AND: return a & b;
    case FLOWRUN_OP_OR: return a | b;
    case FLOWRUN_OP_XOR: return a ^ b;
    case FLOWRUN_OP_SHL: return within_64_bits(saturated_product(a, Integer{1} << bits));
    case FLOWRUN_OP_SHR: return a >> bits;
    default: throw std::logic_error("an opcode is not for plain integers");
  }
}

Number result_of(const Expression& node, const Number& a, const Number& b) {
  const flowrun_opcode opcode = node.opcode;
  switch (opcode) {
    case FLOWRUN_OP_LT: return exactly(a) < exactly(b);
    case FLOWRUN_OP_LE: return exactly(a) <= exactly(b);
    case FLOWRUN_OP_EQ: return exactly(a) == exactly(b);
    case FLOWRUN_OP_NE: return exactly(a) != exactly(b);
    default: break;
  }
  const bool by_zero = opcode == FLOWRUN_OP_POW ? to_double(b) < 0 && !is_true(a) : !is_true(b);
  if (by_zero && sdk::is_a(opcode, sdk::OpcodeKind::division)) {
    throw invalid("division by zero; check the divisor, or write inf for infinity");
  }
  if (node.kind != NumberKind::real) {
    return as_kind(whole_result(opcode, whole_of(a), whole_of(b)), node.kind);
  }
  return from_scalar<double>(
      sdk::compute(opcode, FLOWRUN_FLOAT64, to_scalar(to_double(a)), to_scalar(to_double(b))).bits);
}

std::optional<Number> attempt(const Varying& value, Counters counters);

Number evaluate(const Expression& node, Counters counters) {
  const auto operand = [&](std::size_t place) {
    return evaluate(node.operands[place].node(), counters);
  };
  switch (node.form) {
    case Form::constant: return node.numbers[0];
    case Form::counter: return Integer{counters[node.counters[0].id]};
    case Form::compute: {
      const Number a = operand(0);
      return result_of(node, a, node.operands.size() > 1 ? operand(1) : a);
    }
    case Form::choose: return operand(is_true(operand(0)) ? 1 : 2);
    case Form::convert: return as_kind(operand(0), node.kind);
    case Form::look_up: return node.numbers.at(static_cast<std::size_t>(whole_of(operand(0))));
    case Form::or_zero:
      return attempt(node.operands[0], counters).value_or(as_kind(false, node.kind));
    case Form::succeeds: return attempt(node.operands[0], counters).has_value();
    case Form::require: break;
  }
  if (is_true(operand(1))) return operand(0);
  std::string message = node.message;
  for (std::size_t shown = 2; shown < node.operands.size(); ++shown) {
    message.replace(message.find("{}"), 2, flowrun::to_text(operand(shown)));
  }
  throw Error(Status::invalid, message);
}

std::optional<Number> attempt(const Varying& value, Counters counters) try {
  return evaluate(value.node(), counters);
} catch (const Error&) {
  return std::nullopt;
}

double passes_of(const std::vector<Counter>& counters) {
  double passes = 1;
  for (const Counter& counter : counters) {
    passes *= static_cast<double>(std::max<std::int64_t>(counter.count, 1));
  }
  return passes;
}

// ---- What holds in every pass

bool is_always(const Varying& condition, bool outcome) {
  const Expression& node = condition.node();
  return !node.can_fail && node.kind == NumberKind::boolean && node.bounds &&
         is_true(node.bounds->low) == outcome && is_true(node.bounds->high) == outcome;
}

std::optional<Bounds> hull_of(const std::vector<Number>& values) {
  const auto is_finite = [](const Number& value) { return std::isfinite(to_double(value)); };
  if (values.empty() || !std::ranges::all_of(values, is_finite)) return std::nullopt;
  const auto [low, high] = std::ranges::minmax(values, {}, exactly);
  return Bounds{low, high};
}

bool excludes_zero(const std::optional<Bounds>& bounds) {
  return bounds && (exactly(bounds->low) > 0 || exactly(bounds->high) < 0);
}

bool is_not_negative(const std::optional<Bounds>& bounds) {
  return bounds && exactly(bounds->low) >= 0;
}

/// Whether the result never turns back while one operand rises within its bounds.
bool is_monotonic(flowrun_opcode opcode, const Bounds& a, const Bounds& b) {
  const auto is_single = [](const Bounds& bounds) { return bounds.low == bounds.high; };
  switch (opcode) {
    case FLOWRUN_OP_DIV:
    case FLOWRUN_OP_FLOORDIV: return excludes_zero(b);
    case FLOWRUN_OP_POW:
    case FLOWRUN_OP_ABS: return is_not_negative(a);
    case FLOWRUN_OP_EQ:
    case FLOWRUN_OP_NE:
      return (is_single(a) && is_single(b)) || exactly(a.high) < exactly(b.low) ||
             exactly(b.high) < exactly(a.low);
    case FLOWRUN_OP_AND:
    case FLOWRUN_OP_OR:
      return kind_of(a.low) == NumberKind::boolean && kind_of(b.low) == NumberKind::boolean;
    case FLOWRUN_OP_MOD:
    case FLOWRUN_OP_XOR: return false;
    case FLOWRUN_OP_EXP:
    case FLOWRUN_OP_LOG: return true;
    default: return !sdk::is_a(opcode, sdk::OpcodeKind::function);
  }
}

/// Only where the operation cannot fail.
std::optional<Bounds> bounds_of_computed(const Expression& node) try {
  const std::optional<Bounds>& a = node.operands.front().node().bounds;
  const std::optional<Bounds>& b = node.operands.back().node().bounds;
  if (node.kind == NumberKind::integer && is_not_negative(b)) {
    if (node.opcode == FLOWRUN_OP_AND) return Bounds{Integer{0}, whole_of(b->high)};
    if (node.opcode == FLOWRUN_OP_MOD && excludes_zero(b)) {
      return Bounds{Integer{0}, whole_of(b->high) - 1};
    }
  }
  if (!a || !b || !is_monotonic(node.opcode, *a, *b)) return std::nullopt;
  return hull_of({result_of(node, a->low, b->low), result_of(node, a->low, b->high),
                  result_of(node, a->high, b->low), result_of(node, a->high, b->high)});
} catch (const Error&) {
  return std::nullopt;
}

bool may_fail_unbounded(const Expression& node) {
  const std::optional<Bounds>& b = node.operands.back().node().bounds;
  switch (node.opcode) {
    case FLOWRUN_OP_ADD:
    case FLOWRUN_OP_SUB:
    case FLOWRUN_OP_MUL: return node.kind != NumberKind::real;
    case FLOWRUN_OP_POW:
      return node.kind != NumberKind::real ||
             !(is_not_negative(b) || excludes_zero(node.operands[0].node().bounds));
    case FLOWRUN_OP_SHL:
    case FLOWRUN_OP_SHR: return true;
    default: return sdk::is_a(node.opcode, sdk::OpcodeKind::division) && !excludes_zero(b);
  }
}

std::optional<Affine> affine_of_computed(const Expression& node) {
  const std::optional<Affine>& a = node.operands.front().node().affine;
  const std::optional<Affine>& b = node.operands.back().node().affine;
  if (!a || !b || node.can_fail || node.kind != NumberKind::integer) return std::nullopt;
  Affine sum;
  const auto add = [&](const Affine& term, Integer factor) {
    sum.constant += saturated_product(term.constant, factor);
    for (const auto& [id, slope] : term.slopes) sum.slopes[id] += saturated_product(slope, factor);
  };
  if (node.opcode == FLOWRUN_OP_ADD || node.opcode == FLOWRUN_OP_SUB) {
    add(*a, 1);
    add(*b, node.opcode == FLOWRUN_OP_ADD ? 1 : -1);
  } else if (node.opcode == FLOWRUN_OP_MUL && (a->slopes.empty() || b->slopes.empty())) {
    add(a->slopes.empty() ? *b : *a, (a->slopes.empty() ? a : b)->constant);
  } else {
    return std::nullopt;
  }
  return sum;
}

Bounds bounds_of_affine(const Affine& affine, const std::vector<Counter>& counters) {
  Interval range{affine.constant, affine.constant};
  for (const Counter& counter : counters) {
    const Integer reach = saturated_product(affine.slopes.at(counter.id),
                                            std::max<std::int64_t>(counter.count - 1, 0));
    (reach < 0 ? range.low : range.high) += reach;
  }
  return {range.low, range.high};
}

void analyse(Expression& node) {
  const auto bounds = [&](std::size_t place) { return node.operands[place].node().bounds; };
  switch (node.form) {
    case Form::compute:
      node.bounds = bounds_of_computed(node);
      node.can_fail |= !node.bounds && may_fail_unbounded(node);
      node.affine = affine_of_computed(node);
      if (node.affine) node.bounds = bounds_of_affine(*node.affine, node.counters);
      break;
    case Form::choose:
      if (!bounds(1) || !bounds(2)) break;
      node.bounds = hull_of({bounds(1)->low, bounds(1)->high, bounds(2)->low, bounds(2)->high});
      break;
    case Form::convert:
      if (!bounds(0) || node.kind == NumberKind::boolean) break;
      node.bounds = {as_kind(bounds(0)->low, node.kind), as_kind(bounds(0)->high, node.kind)};
      break;
    case Form::require:
      node.bounds = bounds(0);
      node.can_fail = true;
      break;
    case Form::look_up: node.bounds = hull_of(node.numbers); break;
    case Form::or_zero:
    case Form::succeeds: node.can_fail = false; break;
    case Form::constant:
    case Form::counter: break;
  }
  if (!node.bounds && node.kind == NumberKind::boolean) node.bounds = {false, true};
}

Varying make(Expression node) {
  for (const Varying& operand : node.operands) {
    for (const Counter& counter : operand.counters()) {
      if (std::ranges::count(node.counters, counter) == 0) node.counters.push_back(counter);
    }
    node.can_fail |= operand.node().can_fail;
    node.depth = std::max(node.depth, operand.node().depth + 1);
    node.operations += operand.node().operations;
  }
  if (node.counters.empty()) return evaluate(node, {});
  if (node.depth > max_depth || node.operations > max_operations) {
    throw invalid("over {} operations depend on a loop's index; start from int64(index) instead",
                  node.depth > max_depth ? max_depth : max_operations);
  }
  analyse(node);
  return Varying(std::make_shared<const Expression>(std::move(node)));
}

/// Python's 2 ** -index is an integer in one pass and a float in the next; here it is a float.
bool is_ever_negative(const Varying& exponent) {
  if (is_not_negative(exponent.node().bounds)) return false;
  return passes_of(exponent.counters()) > most_sampled_passes ||
         std::ranges::any_of(sample_values(exponent),
                             [](const Number& value) { return exactly(value) < 0; });
}

NumberKind kind_of_computed(flowrun_opcode opcode, const Varying& a, const Varying& b) {
  const sdk::OpcodeTraits& traits = sdk::opcode_traits(opcode);
  const NumberKind kind = std::max(a.kind(), b.kind());
  if (traits.kind == sdk::OpcodeKind::comparison) return NumberKind::boolean;
  if (traits.kind == sdk::OpcodeKind::bitwise && kind == NumberKind::real) {
    throw invalid("bitwise operators take integers or bools, not floats");
  }
  if (traits.takes == sdk::Takes::floats) return NumberKind::real;
  if (opcode == FLOWRUN_OP_POW && is_ever_negative(b)) return NumberKind::real;
  const bool keeps_bool = traits.takes == sdk::Takes::integers_or_bool ||
                          opcode == FLOWRUN_OP_MIN || opcode == FLOWRUN_OP_MAX;
  return keeps_bool ? kind : std::max(kind, NumberKind::integer);
}

}  // namespace

bool is_true(const Number& number) { return to_double(number) != 0; }

Integer whole_of(const Number& number) {
  if (const auto* real = std::get_if<double>(&number)) {
    return static_cast<Integer>(std::isnan(*real) ? 0x1p65 : std::clamp(*real, -0x1p65, 0x1p65));
  }
  return std::visit([](auto value) { return static_cast<Integer>(value); }, number);
}

Varying::Varying(const Number& constant) {
  Node node{.kind = kind_of(constant), .numbers = {constant}};
  if (std::isfinite(to_double(constant))) node.bounds = {constant, constant};
  if (node.kind == NumberKind::integer) node.affine = {whole_of(constant), {}};
  node_ = std::make_shared<const Node>(std::move(node));
}

Varying::Varying(const Counter& counter) {
  Node node{.form = Form::counter, .counters = {counter}, .affine = Affine{0, {{counter.id, 1}}}};
  node.bounds = bounds_of_affine(*node.affine, node.counters);
  node_ = std::make_shared<const Node>(std::move(node));
}

Number Varying::at(Counters counters) const try {
  return evaluate(*node_, counters);
} catch (const Error& error) {
  throw wrong("{}", error.what());
}

NumberKind Varying::kind() const { return node_->kind; }

const Number* Varying::fixed() const {
  return node_->form == Form::constant ? node_->numbers.data() : nullptr;
}

const std::vector<Counter>& Varying::counters() const { return node_->counters; }

bool Varying::reads(std::uint32_t counter) const {
  return node_ != nullptr && std::ranges::count(node_->counters, counter, &Counter::id) != 0;
}

bool Varying::can_fail() const {
  // Bounds can be too wide to tell. Few passes are all tried.
  const double passes = passes_of(counters());
  return node_->can_fail && (passes > most_sampled_passes ||
                             static_cast<double>(sample_values(*this).size()) < passes);
}

std::optional<Integer> Varying::slope(std::uint32_t counter) const {
  if (!reads(counter)) return 0;
  return node_->affine ? std::optional(node_->affine->slopes.at(counter)) : std::nullopt;
}

Varying Varying::with(std::uint32_t counter, const Varying& value) const {
  if (!reads(counter)) return *this;
  if (node_->form == Form::counter) return value;
  Node node{node_->form, node_->kind, node_->opcode, {}, node_->numbers, node_->message};
  for (const Varying& operand : node_->operands) {
    node.operands.push_back(operand.with(counter, value));
  }
  return make(std::move(node));
}

bool Varying::operator==(const Varying& other) const {
  if (node_ == other.node_ || node_ == nullptr || other.node_ == nullptr) {
    return node_ == other.node_;
  }
  const auto fields = [](const Node& node) {
    return std::tie(node.form, node.kind, node.opcode, node.counters, node.numbers, node.operands);
  };
  const bool same_sign = fixed() == nullptr || other.fixed() == nullptr ||
                         std::signbit(exactly(*fixed())) == std::signbit(exactly(*other.fixed()));
  return same_sign && fields(*node_) == fields(*other.node_);
}

Varying compute(flowrun_opcode opcode, const Varying& a, const Varying& b) {
  const NumberKind kind = kind_of_computed(opcode, a, b ? b : a);
  if (!b) return make({Form::compute, kind, opcode, {a}});
  if ((opcode == FLOWRUN_OP_MIN || opcode == FLOWRUN_OP_MAX) && a.fixed() == nullptr &&
      is_always(opcode == FLOWRUN_OP_MIN ? a <= b : b <= a, true)) {
    return converted(a, kind);
  }
  return make({Form::compute, kind, opcode, {a, b}});
}

Varying choose(const Varying& condition, const Varying& yes, const Varying& no) {
  const NumberKind kind = std::max(yes.kind(), no.kind());
  const Varying test = converted(condition, NumberKind::boolean);
  for (const bool outcome : {true, false}) {
    // A number that names `index` stays one, so that what fails with it can still be guarded.
    const Varying& chosen = outcome ? yes : no;
    if (is_always(test, outcome) && (test.fixed() != nullptr || chosen.fixed() == nullptr)) {
      return converted(chosen, kind);
    }
  }
  return make({Form::choose, kind, 0, {test, converted(yes, kind), converted(no, kind)}});
}

Varying converted(const Varying& value, NumberKind kind) {
  return value.kind() == kind ? value : make({Form::convert, kind, 0, {value}});
}

Varying required(const Varying& value, const Varying& holds, std::string message,
                 std::vector<Varying> shown) {
  if (is_always(holds, true)) return value;
  // What fails in every pass is the job's fault, whatever the value.
  const bool is_fixed = holds.fixed() != nullptr && std::ranges::all_of(shown, &Varying::fixed);
  shown.insert(shown.begin(), {is_fixed ? holds : value, holds});
  return make({Form::require, value.kind(), 0, std::move(shown), {}, std::move(message)});
}

Varying look_up(std::vector<Number> table, const Varying& place) {
  const NumberKind kind = kind_of(table.at(0));
  return make({Form::look_up, kind, 0, {place}, std::move(table)});
}

Varying or_zero(const Varying& value) { return make({Form::or_zero, value.kind(), 0, {value}}); }

Varying succeeds(const Varying& value) {
  return make({Form::succeeds, NumberKind::boolean, 0, {value}});
}

std::vector<Number> sample_values(const Varying& value) {
  std::vector<Counter> taken = value.counters();
  while (passes_of(taken) > most_sampled_passes) {
    std::ranges::max_element(taken, {}, &Counter::count)->count /= 2;
  }
  Shape counts;
  std::vector<std::int64_t> counters;
  for (const Counter& counter : taken) {
    counts.push_back(std::max<std::int64_t>(counter.count, 1));
    counters.resize(std::max<std::size_t>(counters.size(), counter.id + std::size_t{1}));
  }
  std::vector<Number> values;
  for (std::int64_t sample = 0; sample < element_count(counts); ++sample) {
    const Shape steps = unravel(sample, counts);
    for (std::size_t loop = 0; loop < taken.size(); ++loop) {
      const Counter& counter = value.counters()[loop];
      const bool is_early = 2 * steps[loop] < counts[loop];
      counters[counter.id] = steps[loop] + (is_early ? 0 : counter.count - counts[loop]);
    }
    if (const std::optional<Number> number = attempt(value, counters)) values.push_back(*number);
  }
  return values;
}

std::string to_text(const Varying& value) {
  const Expression& node = value.node();
  std::vector<std::string> operands;
  for (const Varying& operand : node.operands) operands.push_back(to_text(operand));
  const auto call = [&](std::string_view name) {
    return fmt::format("{}({})", name, joined(operands));
  };
  switch (node.form) {
    case Form::constant: return flowrun::to_text(node.numbers[0]);
    case Form::counter: return fmt::format("index{}", node.counters[0].id);
    case Form::compute: return call(sdk::opcode_traits(node.opcode).name);
    case Form::choose: return call("select");
    case Form::convert: return call(std::array{"bool", "int", "float"}[std::size_t(node.kind)]);
    case Form::require: operands.resize(2); return call("check");
    case Form::look_up: return call("look_up");
    case Form::or_zero: return call("or_zero");
    case Form::succeeds: break;
  }
  return call("succeeds");
}

}  // namespace flowrun::ir
