// curve_fit: makes one program of a job's function, and differentiates it by its parameters.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "ir/inlining.hpp"
#include "ops/functions/complex.hpp"
#include "ops/functions/families.hpp"
#include "ops/lowering/body.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

constexpr std::size_t most_model_instructions = 2000;

/// Copies the maps that lead from the parameters to the model's value into one program, in which
/// each parameter is a FILTERED. What does not depend on them stays an array.
class ModelInliner {
 public:
  ModelInliner(std::span<const ir::Node> nodes, const std::vector<ir::ArrayId>& parameters,
               Body& body)
      : parameters_(parameters), body_(body) {
    for (const ir::ArrayId parameter : parameters) makers_[parameter] = nullptr;
    for (const ir::Node& node : nodes) {
      const auto depends = [&](ir::ArrayId operand) { return makers_.contains(operand); };
      if (std::ranges::none_of(ir::operands_of(node), depends)) continue;
      for (const ir::ArrayId result : node.results) makers_[result] = node.as<ir::Map>();
    }
  }

  Term value_at(const ir::Access& access) {
    const ArrayType type = body_.context().type_of(access.array);
    if (!makers_.contains(access.array)) return body_.access(FLOWRUN_OP_LOAD, type.dtype, access);
    const auto known = std::ranges::find(found_, access, &Found::first);
    if (known != found_.end()) return known->second;
    const auto parameter = std::ranges::find(parameters_, access.array);
    if (parameter != parameters_.end()) {
      const View whole = view_of(access.array, body_.context()).broadcast(body_.extents());
      require_elementwise(access.offset == 0 && access.strides == whole.strides);
      const auto number = static_cast<std::uint64_t>(parameter - parameters_.begin());
      return body_.add({.opcode = FLOWRUN_OP_FILTERED, .dtype = type.dtype, .immediate = number});
    }
    const ir::Map* map = makers_.at(access.array);
    require_elementwise(map != nullptr && !access.shift && !map->program.can_trap());
    const Shape& own = map->program.extents;
    const auto at =
        own.empty() ? ir::Coordinates() : ir::coordinates_of(access, body_.extents(), own);
    require_elementwise(at.has_value());
    const Term value = copy(*map, *at);
    return found_.emplace_back(access, value).second;
  }

 private:
  using Found = std::pair<ir::Access, Term>;

  static void require_elementwise(bool holds) {
    if (!holds) {
      throw invalid(
          "the model must be element-wise in its parameters: it cannot sum, filter or index what "
          "depends on them, nor cast it to integers");
    }
  }

  Term copy(const ir::Map& map, const ir::Coordinates& at) {
    std::vector<Term> values;
    for (ir::Instruction instruction : map.program.instructions) {
      for (ir::ValueId* operand : {&instruction.a, &instruction.b, &instruction.c}) {
        if (*operand != ir::none) *operand = values[*operand].id;
      }
      if (instruction.opcode == FLOWRUN_OP_PARAM) {
        values.push_back(body_.param(instruction.dtype, map.program.params[instruction.immediate]));
      } else if (!ir::has_access(instruction)) {
        values.push_back(body_.add(instruction));
      } else {
        ir::Access access = map.program.accesses[instruction.immediate];
        const ir::Access address = at.empty()
                                       ? ir::Access{.strides = Strides(body_.extents().size())}
                                       : ir::address_from(at, access.strides);
        access.offset += address.offset;
        access.strides = address.strides;
        const bool loads = instruction.opcode == FLOWRUN_OP_LOAD;
        require_elementwise(loads || !makers_.contains(access.array));
        values.push_back(loads ? value_at(access)
                               : body_.access(instruction.opcode, instruction.dtype, access,
                                              instruction.a, instruction.b));
      }
    }
    if (body_.program().instructions.size() > most_model_instructions) {
      throw invalid("the model has over {} operations", most_model_instructions);
    }
    return values[map.stores[0]];
  }

  const std::vector<ir::ArrayId>& parameters_;
  Body& body_;
  /// Of each array that depends on the parameters; null where it is no map.
  std::map<ir::ArrayId, const ir::Map*> makers_;
  std::vector<Found> found_;
};

/// Nothing stands for 0.
using Slope = std::optional<Term>;

/// The derivative of y = f(a) by a.
Slope slope_of_function(flowrun_opcode opcode, Term a, Term y) {
  const Term one = a.like(1.0);
  switch (opcode) {
    case FLOWRUN_OP_NEG: return a.like(-1.0);
    case FLOWRUN_OP_ABS: return select(a < 0.0, a.like(-1.0), 1.0);
    case FLOWRUN_OP_SQRT: return a.like(0.5) / y;
    case FLOWRUN_OP_CBRT: return one / (y * y * 3.0);
    case FLOWRUN_OP_EXP: return y;
    case FLOWRUN_OP_EXP2: return y * std::numbers::ln2;
    case FLOWRUN_OP_EXPM1: return apply(FLOWRUN_OP_EXP, a);
    case FLOWRUN_OP_LOG: return one / a;
    case FLOWRUN_OP_LOG2: return a.like(std::numbers::log2e) / a;
    case FLOWRUN_OP_LOG10: return a.like(std::numbers::log10e) / a;
    case FLOWRUN_OP_LOG1P: return one / (a + 1.0);
    case FLOWRUN_OP_SIN: return apply(FLOWRUN_OP_COS, a);
    case FLOWRUN_OP_COS: return apply(FLOWRUN_OP_NEG, apply(FLOWRUN_OP_SIN, a));
    case FLOWRUN_OP_TAN: return y * y + 1.0;
    case FLOWRUN_OP_ASIN: return one / apply(FLOWRUN_OP_SQRT, one - a * a);
    case FLOWRUN_OP_ACOS: return a.like(-1.0) / apply(FLOWRUN_OP_SQRT, one - a * a);
    case FLOWRUN_OP_ATAN: return one / (a * a + 1.0);
    case FLOWRUN_OP_SINH: return apply(FLOWRUN_OP_COSH, a);
    case FLOWRUN_OP_COSH: return apply(FLOWRUN_OP_SINH, a);
    case FLOWRUN_OP_TANH: return one - y * y;
    case FLOWRUN_OP_ERF:
      return apply(FLOWRUN_OP_EXP, a * a * -1.0) * (2 * std::numbers::inv_sqrtpi);
    case FLOWRUN_OP_FLOOR:
    case FLOWRUN_OP_CEIL:
    case FLOWRUN_OP_TRUNC:
    case FLOWRUN_OP_RINT: return std::nullopt;
    default: throw invalid("the model's '{}' has no derivative", sdk::opcode_traits(opcode).name);
  }
}

/// The derivative of y = f(a, b) by a, or by b.
Slope slope_of_operation(flowrun_opcode opcode, Term a, Term b, Term y, bool by_a) {
  const Term one = y.like(1.0);
  switch (opcode) {
    case FLOWRUN_OP_ADD: return one;
    case FLOWRUN_OP_SUB: return y.like(by_a ? 1.0 : -1.0);
    case FLOWRUN_OP_MUL: return by_a ? b : a;
    case FLOWRUN_OP_DIV: return by_a ? one / b : y * (y.like(-1.0) / b);
    case FLOWRUN_OP_POW:
      return by_a ? b * apply(FLOWRUN_OP_POW, a, b - 1.0) : y * apply(FLOWRUN_OP_LOG, a);
    case FLOWRUN_OP_MOD:
      return by_a ? one : apply(FLOWRUN_OP_NEG, apply(FLOWRUN_OP_FLOORDIV, a, b));
    case FLOWRUN_OP_ATAN2: return (by_a ? b : apply(FLOWRUN_OP_NEG, a)) / (a * a + b * b);
    case FLOWRUN_OP_HYPOT: return (by_a ? a : b) / y;
    case FLOWRUN_OP_FLOORDIV: return std::nullopt;
    default: throw invalid("the model's '{}' has no derivative", sdk::opcode_traits(opcode).name);
  }
}

/// By the chain rule, from the last value back to the first, which serves all parameters at once.
std::vector<Term> derivatives_of(Term result, std::size_t parameters) {
  Body& body = *result.body;
  std::vector<bool> depends;
  for (const ir::Instruction& each : std::span(body.program().instructions).first(result.id + 1)) {
    const auto of = [&](ir::ValueId operand) { return operand != ir::none && depends[operand]; };
    depends.push_back(is_float(each.dtype) && (each.opcode == FLOWRUN_OP_FILTERED || of(each.a) ||
                                               of(each.b) || of(each.c)));
  }
  std::vector<Slope> slopes(result.id + 1);
  slopes.back() = result.like(1.0);
  std::vector<Term> found(parameters, result.like(0.0));
  for (ir::ValueId id = result.id + 1; id-- > 0;) {
    if (!slopes[id] || !depends[id]) continue;
    const Term y{&body, id};
    const Term slope = *slopes[id];
    const ir::Instruction made = body.instruction(y);
    const Term a{&body, made.a};
    const Term b{&body, made.b};
    // A term that is no number comes from a branch that is not taken or a value that has saturated.
    const auto pass_on = [&](ir::ValueId operand, const std::function<Slope()>& share) {
      const Slope own = operand != ir::none && depends[operand] ? share() : std::nullopt;
      if (!own) return;
      const auto finite = [](Term x) { return select(magnitude(x) < HUGE_VAL, x, 0.0); };
      slopes[operand] = slopes[operand] ? finite(*slopes[operand]) + finite(*own) : *own;
    };
    const auto times = [&](const Slope& factor) {
      return factor ? Slope(slope.fixed() ? *factor * slope : slope * *factor) : factor;
    };
    const auto choose = [&](Term condition, ir::ValueId yes, ir::ValueId no) {
      pass_on(yes, [&] { return select(condition, slope, 0.0); });
      pass_on(no, [&] { return select(condition, slope.like(0.0), slope); });
    };
    if (made.opcode == FLOWRUN_OP_FILTERED) {
      found[made.immediate] = select(magnitude(slope) < HUGE_VAL, slope, 0.0);
    } else if (made.opcode == FLOWRUN_OP_SELECT) {
      choose(a, made.b, made.c);
    } else if (made.opcode == FLOWRUN_OP_MIN || made.opcode == FLOWRUN_OP_MAX) {
      choose(equal(y, a), made.a, made.b);
    } else if (made.opcode == FLOWRUN_OP_CAST || made.opcode == FLOWRUN_OP_COMMIT) {
      pass_on(made.a, [&] { return slope.as(a.dtype()); });
    } else if (made.b == ir::none) {
      pass_on(made.a, [&] { return times(slope_of_function(made.opcode, a, y)); });
    } else {
      pass_on(made.a, [&] { return times(slope_of_operation(made.opcode, a, b, y, true)); });
      pass_on(made.b, [&] { return times(slope_of_operation(made.opcode, a, b, y, false)); });
    }
  }
  return found;
}

class CurveFit {
 public:
  explicit CurveFit(const Call& call)
      : call_(call), context_(call.context()), model_(call["f"].callable()) {
    if (model_ == nullptr || model_->parameters.size() < 2) {
      throw invalid(
          "'f' is the name of one of the job's functions, which takes x and then the parameters");
    }
    const View y = call.view("ydata");
    if (y.rank() == 0) throw invalid("'ydata' needs a last axis, which runs over the points");
    extents_ = y.shape;
    batch_.assign(y.shape.begin(), y.shape.end() - 1);
    result_dtype_ = float_for(y.dtype);
    read_start();
    if (extents_.back() < count_)
      throw invalid("{} points cannot determine {} parameters", extents_.back(), count_);
  }

  Value lower() {
    define("x", call_["xdata"]);
    define("y", call_["ydata"]);
    define("sigma", call_.has("sigma") ? call_["sigma"] : Value{Number{1.0}});
    const Shape errors = type_of(names_["sigma"], context_).shape;
    if (broadcast_shapes(errors, extents_) != extents_) {
      throw invalid(
          "'sigma' has the shape {}, which does not broadcast to that of 'ydata'; it cannot be a "
          "covariance matrix",
          to_text(errors));
    }
    const bool omits =
        call_.has("nan_policy") && call_.choice("nan_policy", {"raise", "omit"}) == "omit";
    // Scaled so, residuals neither overflow nor vanish in any unit, and their rounding is known.
    names_["size"] = evaluated(omits ? "nanmax(abs(y / sigma), -1, keepdims=True)"
                                     : "max(abs(y / sigma), -1, keepdims=True)");
    names_["unit"] = evaluated("where(size == 0, 1, 1 / size)");
    emit_fit(omits);

    define("freedom", evaluated(omits ? "sum(~isnan(y), -1) - n" : "shape(y)[-1] - n"));
    names_["converged"] = evaluated("~isnan(squares)");
    if (batch_.empty()) {
      require_convergence();
    } else {
      warn_of(evaluated("sum(~converged)"),
              fmt::format("curve_fit(): {{}} of the fits of {} did not converge, and are NaN; look "
                          "for NaN in the data, or give a closer 'p0' or 'bounds'{}",
                          model_->name,
                          dtype() == DType::float32 ? ", or cast 'ydata' to float64" : ""),
              context_);
    }
    if (dtype() == DType::float64) {
      warn_of(
          evaluated("sum(isinf(inverse[..., 0, 0]))"),
          fmt::format("curve_fit(): in {{}} of the fits of {}, the data do not determine all "
                      "parameters, so 'perr' is inf; drop one, or subtract a large offset from x",
                      model_->name),
          context_);
    }
    names_["pcov"] =
        evaluated(call_.flag("absolute_sigma") ? "inverse * unit[..., None] * unit[..., None]"
                                               : "where(converged & (freedom < 1), inf, squares / "
                                                 "freedom)[..., None, None] * inverse");
    names_["perr"] = evaluated("sqrt(einsum('...ii->...i', pcov))");
    Record results;
    for (const char* name : {"popt", "pcov", "perr"})
      results.set(name, cast_value(names_[name], result_dtype_, context_));
    results.set("converged", names_["converged"]);
    return {std::move(results)};
  }

 private:
  /// A lone fit costs nothing in float64, and may need its digits.
  [[nodiscard]] DType dtype() const { return batch_.empty() ? DType::float64 : result_dtype_; }
  Value evaluated(std::string_view formula) { return expand(formula, names_, context_); }
  void define(const std::string& name, const Value& value) {
    names_[name] = cast_value(value, dtype(), context_);
  }

  [[nodiscard]] Shape per_fit(const Shape& last) const {
    Shape shape = batch_;
    shape.insert(shape.end(), last.begin(), last.end());
    return shape;
  }

  /// A list may mix numbers with arrays that have a value for each fit.
  Value by_parameter(const Value& given) {
    if (!given.is<List>() || given.as<List>()->items.empty() ||
        given.as<List>()->items[0].is<List>())
      return operand_from(given, context_);
    List items = *given.as<List>();
    for (Value& item : items.items) item = operand_from(item, context_);
    const Shape shape = common_shape(items.items, context_);
    for (Value& item : items.items)
      item = {Array{fit_array(
          item, {all_weak(given.as<List>()->items) ? DType::float64 : result_dtype_, shape},
          context_)}};
    return expand("stack(items, -1)", {{"items", {items}}}, context_);
  }

  void read_start() {
    const auto* bounds = call_["bounds"].as<List>();
    if (call_.has("bounds") && (bounds == nullptr || bounds->items.size() != 2)) {
      throw invalid(
          "'bounds' is a pair of lower and upper, each one number or one for each parameter");
    }
    count_ = std::ssize(model_->parameters) - 1;
    if (call_.has("p0")) {
      names_["p0"] = by_parameter(call_["p0"]);
      const Shape shape = type_of(names_["p0"], context_).shape;
      count_ = shape.empty() ? 1 : shape.back();
      if (!shape.empty()) batch_ = broadcast_shapes(batch_, {shape.begin(), shape.end() - 1});
      extents_ = per_fit({extents_.back()});
    }
    if (count_ < 1 || count_ > FLOWRUN_FIT_MOST_PARAMETERS) {
      throw invalid("a fit has 1 to {} parameters, not {}", FLOWRUN_FIT_MOST_PARAMETERS, count_);
    }
    names_["n"] = integer_value(count_);
    define("low", bounds != nullptr ? by_parameter(bounds->items[0]) : Value{Number{-HUGE_VAL}});
    define("high", bounds != nullptr ? by_parameter(bounds->items[1]) : Value{Number{HUGE_VAL}});
    define("p0", call_.has("p0") ? names_["p0"]
                                 : evaluated("where(isinf(low), where(isinf(high), 1, high - 1), "
                                             "where(isinf(high), low + 1, (low + high) / 2))"));
    Body body(context_, per_fit({count_}));
    const auto load = [&](const char* name) { return body.load(view_of(names_[name], context_)); };
    const Term is_outside = (load("p0") < load("low")) | (load("p0") > load("high"));
    names_["p0"] =
        body.result(bounds == nullptr ? load("p0")
                                      : body.require(load("p0"), ~is_outside,
                                                     {"the first guess 'p0' lies outside 'bounds'",
                                                      "move it inside, or widen them"}));
  }

  void emit_fit(bool omits) {
    const ir::ArrayId start = to_array(
        evaluated("stack((p0, broadcast_to(low, shape(p0)), broadcast_to(high, shape(p0))), -2)"),
        context_);
    // The model is lowered at the first guess, and the fit's program is read from those nodes.
    std::vector<ir::ArrayId> parameters;
    std::vector arguments{names_["x"]};
    for (std::int64_t k = 0; k < count_; ++k) {
      const View guess = view_of(names_["p0"], context_).sliced(batch_.size(), k, 1);
      parameters.push_back(copy_array(
          materialize(batch_.empty() ? guess.without_axis(0) : guess, context_), context_));
      context_.known.forget(parameters.back());
      arguments.push_back({Array{parameters.back()}});
    }
    const std::size_t first_node = context_.block.size();
    const View model = view_of(model_->call(arguments, {}, context_), context_);
    if (broadcast_shapes(model.shape, extents_) != extents_) {
      throw invalid("the model gives the shape {}, and 'ydata' has {}", to_text(model.shape),
                    to_text(extents_));
    }
    Body body(context_, extents_);
    ModelInliner inliner(std::span(context_.block).subspan(first_node), parameters, body);
    const Term value =
        inliner.value_at({model.array, 0, model.broadcast(extents_).strides}).as(dtype());
    const auto load = [&](const char* name) { return body.load(view_of(names_[name], context_)); };
    Term residual =
        (value - load("y")) * (call_.has("sigma") ? load("unit") / load("sigma") : load("unit"));
    if (omits) residual = select(is_nan(load("y")), residual.like(0.0), residual);
    ir::Fit fit{.values = {residual.id},
                .start = start,
                .most_evaluations = call_.has("maxfev")
                                        ? call_.count("maxfev")
                                        : (batch_.empty() ? 2500 : 100) * (count_ + 1)};
    for (const Term& slope : derivatives_of(residual, parameters.size()))
      fit.values.push_back(slope.id);
    fit.program = body.program();
    std::vector<ir::ArrayId> results;
    for (const auto& [name, last] : {std::pair("popt", Shape{count_}),
                                     {"inverse", Shape{count_, count_}},
                                     {"squares", Shape{}}}) {
      results.push_back(context_.graph.add_array({dtype(), per_fit(last)}));
      names_[name] = {Array{results.back()}};
    }
    emit(std::move(fit), results, context_);
  }

  void require_convergence() {
    Body body(context_, {});
    names_["one"] = body.result(
        body.require(body.constant(dtype(), 1.0), body.load(view_of(names_["converged"], context_)),
                     {fmt::format("the fit of {} did not converge", model_->name),
                      "look for NaN in the data, or give a closer 'p0' or 'bounds'"}));
    names_["popt"] = evaluated("popt * one");
    names_["inverse"] = evaluated("inverse * one");
  }

  const Call& call_;
  Context& context_;
  const Callable* model_;
  Shape extents_;
  Shape batch_;
  DType result_dtype_ = DType::float64;
  std::int64_t count_ = 0;
  std::map<std::string, Value> names_;
};

}  // namespace

Family fit_family() {
  return {
      "Fits",
      "As in scipy.optimize. The model is one of the job's `functions`, which flowrun "
      "differentiates: it takes x and then the parameters, and is element-wise in them.",
      {{"curve_fit(f, xdata, ydata, p0=None, sigma=None, absolute_sigma=False, *, bounds=None, "
        "maxfev=None, nan_policy=None)",
        "The least-squares parameters `popt`, their covariances `pcov` and standard errors `perr` "
        "(inf where the data do not determine them), and `converged`. First axes of `ydata` and "
        "`p0` are separate fits, in the float type of `ydata`; one that does not converge is NaN, "
        "and a warning counts those. A lone fit computes in float64, and stops the run if it "
        "fails. `bounds` is `(lower, upper)`, and `nan_policy='omit'` skips NaN in `ydata`.",
        [](const Call& call) { return CurveFit(call).lower(); }}}};
}

}  // namespace flowrun::ops
