// Loads, checks and stores.
#include "ops/lowering/body.hpp"

#include <algorithm>

#include "ops/evaluate.hpp"
#include "ops/lowering/known.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

std::string too_narrow(std::string_view number, DType dtype) {
  return fmt::format("overflow: {} does not fit in {}; cast the array to a wider type, as in {}(x)",
                     number, name_of(dtype), size_of(dtype) < 8 ? "int64" : "float64");
}

Number fitted_weak(const Number& number, DType dtype) {
  require_64_bits(number);
  if (!fits(number, dtype)) throw Error(Status::invalid, too_narrow(to_text(number), dtype));
  return number;
}

Complaint cast_complaint(DType from, DType to) {
  const Interval target = interval_of(to);
  return {fmt::format("overflow in a cast from {} to {}{}", name_of(from), name_of(to),
                      is_float(from) ? " (the value is out of range or NaN)" : ""),
          fmt::format("clip(x, {}, {}) first, choose a wider type, or set 'overflow: wrap'",
                      target.low, target.high)};
}

}  // namespace

Body::Body(Context& context, const Shape& extents) : context_(context), builder_(extents) {
  require_valid(extents);
}

ir::Instruction Body::instruction(Term term) const { return program().instructions[term.id]; }

Term Body::bounded(ir::ValueId id, const Interval& range) {
  if (id == ranges_.size()) {
    const DType dtype = builder_.dtype_of(id);
    const bool holds = !is_float(dtype) && range.within(interval_of(dtype));
    ranges_.push_back(holds ? range : interval_of(dtype));
  }
  return {this, id};
}

Interval Body::derived_range(const ir::Instruction& instruction) const {
  if (instruction.a == ir::none) return interval_of(instruction.dtype);
  const Interval a = ranges_[instruction.a];
  switch (instruction.opcode) {
    case FLOWRUN_OP_CAST:
    case FLOWRUN_OP_COMMIT:
    case FLOWRUN_OP_CHECK: return a;
    case FLOWRUN_OP_SELECT: return hull(ranges_[instruction.b], ranges_[instruction.c]);
    default:
      return exact_interval(instruction.opcode, a,
                            instruction.b == ir::none ? a : ranges_[instruction.b]);
  }
}

Term Body::add(const ir::Instruction& instruction) {
  return bounded(builder_.add(instruction), derived_range(instruction));
}

Term Body::constant(DType dtype, const Number& number) {
  const Integer whole = is_float(dtype) ? 0 : whole_of(number_from(cast_to(number, dtype), dtype));
  return bounded(builder_.constant(dtype, number), {whole, whole});
}

Term Body::param(DType dtype, const ir::Varying& number) {
  return bounded(builder_.param(dtype, number), interval_of(dtype));
}

Term Body::index(std::size_t axis, std::int64_t reach) {
  const DType dtype = index_dtype(4 * Integer{std::max(reach, extents()[axis])});
  return bounded(builder_.index(axis, dtype), {0, std::max<std::int64_t>(extents()[axis] - 1, 0)});
}

Term Body::position() {
  const std::int64_t count = element_count(extents());
  return bounded(
      builder_.access(FLOWRUN_OP_INDEX, index_dtype(count), {.strides = dense_strides(extents())}),
      {0, std::max<std::int64_t>(count - 1, 0)});
}

Term Body::address(const View& view) {
  const ir::Access access{ir::none, view.offset, view.broadcast(extents()).strides, 1, view.shift};
  return bounded(builder_.access(FLOWRUN_OP_INDEX, DType::int64, access), {0, max_elements});
}

Term Body::random(DType dtype, const Draw& draw, std::uint32_t stream) {
  // A param, so that another seed needs no other program.
  const Term key = param(DType::uint64, draw.key);
  const Term number = constant(DType::uint32, Integer{stream});
  ir::Access access{.strides = dense_strides(extents())};
  if (const Number* first = draw.first.fixed()) {
    access.offset = static_cast<std::int64_t>(whole_of(*first));
  } else {
    access.shift = draw.first;
  }
  return bounded(builder_.access(FLOWRUN_OP_RANDOM, dtype, access, key.id, number.id),
                 interval_of(dtype));
}

Term Body::read(flowrun_opcode opcode, const View& view, std::int64_t span, ir::ValueId further) {
  const ir::Access access{view.array, view.offset, view.broadcast(extents()).strides, span,
                          view.shift};
  const auto known = context_.known.ranges.find(view.array);
  return bounded(builder_.access(opcode, view.dtype, access, further),
                 known == context_.known.ranges.end() ? interval_of(view.dtype) : known->second);
}

Term Body::access(flowrun_opcode opcode, DType dtype, const ir::Access& from, ir::ValueId a,
                  ir::ValueId b) {
  return bounded(builder_.access(opcode, dtype, from, a, b), interval_of(dtype));
}

Term Body::load(const View& view) { return read(FLOWRUN_OP_LOAD, view, 1, ir::none); }

Term Body::gather(const View& view, const std::vector<Pick>& picks) {
  if (element_count(extents()) == 0) return constant(view.dtype, Integer{0});
  // The access starts at the lowest address that the picks can reach, and spans no more than they.
  View base = view;
  Integer span = 1;
  std::vector<Interval> reached;
  for (const Pick& pick : picks) {
    const Interval range = pick.index.range();
    reached.push_back({std::clamp<Integer>(range.low, 0, pick.extent - 1),
                       std::clamp<Integer>(range.high, 0, pick.extent - 1)});
    span += (reached.back().high - reached.back().low) * std::abs(pick.stride);
  }
  std::optional<Term> further;
  for (std::size_t place = 0; place < picks.size(); ++place) {
    const Pick& pick = picks[place];
    const Integer nearest = pick.stride < 0 ? reached[place].high : reached[place].low;
    base.offset += static_cast<std::int64_t>(nearest) * pick.stride;
    const Term steps = (pick.index.as(index_dtype(span)) - nearest) * pick.stride;
    further = further ? *further + steps : steps;
  }
  if (!further) return load(base);
  return read(FLOWRUN_OP_GATHER, base, static_cast<std::int64_t>(span), further->id);
}

Term Body::gather(const View& view, std::size_t axis, Term index) {
  if (view.shape[axis] == 1) return load(view);
  return gather(view.sliced(axis, 0, 1), {{index, view.shape[axis], view.strides[axis]}});
}

Term Body::look_up(const View& table, Term index) {
  return gather(table.without_axis(0), {{index, table.shape[0], table.strides[0]}});
}

Term Body::operand(const Value& value, DType dtype) {
  if (const auto* array = value.as<Array>()) return load(array->id).as(dtype);
  if (const auto* number = value.as<Number>()) return constant(dtype, fitted_weak(*number, dtype));
  Varying number = as_varying(value);
  if (is_integer(dtype)) {
    const Interval range = interval_of(dtype);
    number = ir::required(
        number, ir::within(ir::converted(number, NumberKind::integer), range.low, range.high),
        too_narrow("{}", dtype), {number});
  }
  const Guarded guard(number);
  return require(param(dtype, guard.value), guard);
}

Term Body::checked(flowrun_opcode opcode, Term a, Term b, std::string_view operation) {
  const DType dtype = a.dtype();
  const bool unary = b.id == ir::none;
  const Interval exact = exact_interval(opcode, a.range(), (unary ? a : b).range());
  if (!is_integer(dtype) || context_.overflow == Overflow::wrap ||
      exact.within(interval_of(dtype))) {
    return unary ? apply(opcode, a) : apply(opcode, a, b);
  }
  const ir::SiteId site = add_site(overflow_complaint(dtype, operation), context_);
  return add({.opcode = opcode, .dtype = dtype, .a = a.id, .b = b.id, .site = site});
}

Term Body::convert(Term value, DType dtype) {
  if (!is_integer(dtype) || context_.overflow == Overflow::wrap ||
      value.range().within(interval_of(dtype))) {
    return value.as(dtype);
  }
  const ir::SiteId site = add_site(cast_complaint(value.dtype(), dtype), context_);
  return add({.opcode = FLOWRUN_OP_CAST, .dtype = dtype, .a = value.id, .site = site});
}

Term Body::require(Term value, Term holds, const Complaint& complaint) {
  return add({.opcode = FLOWRUN_OP_CHECK,
              .dtype = value.dtype(),
              .a = value.id,
              .b = holds.id,
              .site = add_site(complaint, context_)});
}

Term Body::require(Term value, const Guarded& guard) {
  if (!guard.failing) return value;
  const Term checked = require(value, param(DType::boolean, ir::succeeds(guard.failing)), {});
  context_.graph.sites.back().number = guard.failing;
  return checked;
}

Term Body::commit(Term value) {
  return add({.opcode = FLOWRUN_OP_COMMIT, .dtype = value.dtype(), .a = value.id});
}

Term Body::assume(Term value, const Interval& range) {
  Interval& known = ranges_[value.id];
  if (!is_float(value.dtype()) && range.low <= range.high) {
    known = {std::max(known.low, range.low), std::min(known.high, range.high)};
  }
  return value;
}

ir::ArrayId Body::store(Term value) {
  const ir::Instruction made = instruction(value);
  if (made.opcode == FLOWRUN_OP_LOAD) {
    const ir::Access& access = program().accesses[made.immediate];
    const bool is_whole =
        access.offset == 0 && !access.shift && is_dense(extents(), access.strides);
    if (is_whole && context_.type_of(access.array).shape == extents()) return access.array;
  }
  return store_anew(value);
}

ir::ArrayId Body::store_anew(Term value) {
  const ir::ArrayId array =
      emit(ir::Map{program(), {value.id}}, ArrayType{value.dtype(), extents()}, context_);
  if (is_integer(value.dtype())) context_.known.ranges[array] = value.range();
  const ir::Instruction made = instruction(value);
  if (made.opcode == FLOWRUN_OP_CAST && !is_float(program().dtype_of(made.a))) {
    context_.known.cast_from_integers.insert(array);
  }
  return array;
}

ir::SiteId add_site(const Complaint& complaint, Context& context) {
  context.graph.sites.push_back({context.stage, complaint.cause, complaint.remedy});
  return static_cast<ir::SiteId>(context.graph.sites.size() - 1);
}

Complaint overflow_complaint(DType dtype, std::string_view operation) {
  const DType wider = size_of(dtype) < 4 ? DType::int32 : promote(dtype, DType::int64);
  return {fmt::format("integer overflow in {} {}", name_of(dtype), operation),
          fmt::format("cast to a wider type first, as in {}(x), or set 'overflow: wrap'",
                      name_of(wider == dtype ? DType::float64 : wider))};
}

void emit(ir::Primitive primitive, std::vector<ir::ArrayId> results, Context& context) {
  context.block.push_back({std::move(primitive), std::move(results), context.stage});
  remember_recipe(context.block.back(), context);
}

ir::ArrayId emit(ir::Primitive primitive, ArrayType result, Context& context) {
  const ir::ArrayId array = context.graph.add_array(std::move(result));
  emit(std::move(primitive), std::vector{array}, context);
  return array;
}

void warn_of(const Value& counts, std::string warning, Context& context) {
  if (context.graph.stages[context.stage].role == ir::Role::replica) return;
  context.known.warnings.emplace_back(cast_array(counts, DType::int64, context),
                                      std::move(warning));
}

Value required(const Value& x, std::string_view condition, const Complaint& complaint,
               Context& context) {
  const Value holds = expand(condition, {{"x", x}}, context);
  if (const auto known = known_numbers(holds, context)) {
    if (std::ranges::all_of(*known, [](const Number& each) { return is_true(each); })) return x;
    throw invalid("{}; {}", complaint.cause, complaint.remedy);
  }
  const View values = view_of(x, context);
  Body body(context, values.shape);
  return body.result(
      body.require(body.load(values), body.load(view_of(holds, context)), complaint));
}

ir::ArrayId filled(const ArrayType& type, const Number& number, Context& context) {
  Body body(context, type.shape);
  return body.store(body.constant(type.dtype, number));
}

Value map_operands(const std::vector<Value>& operands, DType dtype, Context& context,
                   const std::function<Term(Terms)>& formula) {
  Body body(context, common_shape(operands, context));
  std::vector<Term> terms;
  terms.reserve(operands.size());
  for (const Value& operand : operands) terms.push_back(body.operand(operand, dtype));
  return body.result(formula(terms));
}

}  // namespace flowrun::ops
