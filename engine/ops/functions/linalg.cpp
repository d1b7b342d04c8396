// numpy.linalg: systems, decompositions and norms, and the statistics and fits made of them.
#include <algorithm>
#include <cmath>

#include "ops/functions/complex.hpp"
#include "ops/functions/families.hpp"
#include "ops/functions/householder.hpp"
#include "ops/lowering/body.hpp"
#include "ops/lowering/promotion.hpp"
#include "ops/lowering/reduction.hpp"

namespace flowrun::ops {
namespace {

using Names = std::map<std::string, Value>;

/// Beyond this, one decomposition takes hours.
constexpr std::int64_t most_matrix_columns = 1 << 15;

/// An array of floats or complex numbers.
Value floats_from(const Value& value, Context& context) {
  const Value numeric = numeric_from(value, context);
  if (numeric.is<Complex>())
    return cast_value(numeric, visible_type(numeric, context).dtype, context);
  return cast_value(numeric, float_for(type_of(numeric, context).dtype), context);
}

/// The dtype of a result that is computed from both.
DType dtype_of_both(const Value& a, const Value& b, Context& context) {
  const DType dtype =
      promote(type_of(real_of(a), context).dtype, type_of(real_of(b), context).dtype);
  return a.is<Complex>() || b.is<Complex>() ? complex_dtype(dtype) : dtype;
}

/// A stack of matrices.
struct Matrices {
  Matrices(const Value& given, Context& context) : value(floats_from(given, context)) {
    const ArrayType type = visible_type(value, context);
    if (type.shape.size() < 2 || type.shape.back() == 0 || type.shape.end()[-2] == 0) {
      throw invalid("a matrix has two last axes that are not empty, but the shape is {}",
                    to_text(type.shape));
    }
    dtype = type.dtype;
    batch.assign(type.shape.begin(), type.shape.end() - 2);
    rows = type.shape.end()[-2];
    columns = type.shape.back();
  }

  [[nodiscard]] Shape shape_with(const Shape& last) const {
    Shape shape = batch;
    shape.insert(shape.end(), last.begin(), last.end());
    return shape;
  }

  void require_square() const {
    if (rows != columns)
      throw invalid("the matrix must be square, not {} by {}; lstsq takes any", rows, columns);
  }

  /// Appends the primitive, whose results have these last axes.
  std::vector<Value> decompose(flowrun_linalg_kind kind, const std::vector<Shape>& results,
                               Context& context, std::int64_t width = 0,
                               ir::ArrayId sides = ir::none) const {
    if (columns > most_matrix_columns)
      throw invalid("a matrix has at most {} columns, not {}", most_matrix_columns, columns);
    const ir::Linalg linalg{
        kind, to_array(value, context), sides, element_count(batch), rows, columns, width};
    std::vector<ir::ArrayId> arrays;
    std::vector<Value> values;
    for (const ArrayType& type : linalg.result_types(context.graph.arrays)) {
      arrays.push_back(context.graph.add_array({type.dtype, shape_with(results[arrays.size()])}));
      values.push_back({Array{arrays.back()}});
    }
    emit(linalg, arrays, context);
    return values;
  }

  Value value;
  DType dtype = DType::float32;
  Shape batch;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
};

/// Matrices that trap at the position of the first whose flag is set.
Value unless_flagged(const Value& matrices, const Value& flags, const Complaint& complaint,
                     Context& context) {
  Body body(context, type_of(flags, context).shape);
  const Term one = body.constant(type_of(matrices, context).dtype, 1.0);
  const Value checked =
      body.result(body.commit(body.require(one, ~body.load(to_array(flags, context)), complaint)));
  return expand("x * one[..., None, None]", {{"x", matrices}, {"one", checked}}, context);
}

// A complex matrix acts as the real one that has [[a, -b], [b, a]] for each element a + bi. The
// first column of each such pair serves as a complex column.

Value real_columns(const Value& z, Context& context) {
  return expand(
      "reshape(stack((real(z), imag(z)), -2), shape(z)[:-2] + (2 * shape(z)[-2], shape(z)[-1]))",
      {{"z", z}}, context);
}

Value real_matrices(const Value& z, Context& context) {
  return real_columns(expand("reshape(stack((z, 1j * z), -1), shape(z)[:-1] + (2 * shape(z)[-1],))",
                             {{"z", z}}, context),
                      context);
}

Value complex_columns(const Value& x, Context& context) {
  return expand("x[..., ::2, :] + 1j * x[..., 1::2, :]", {{"x", x}}, context);
}

Value solve_systems(const Value& left, const Value& right, Context& context) {
  Matrices a(left, context);
  const Matrices b(right, context);
  a.require_square();
  if (b.rows != a.rows) {
    throw invalid(
        "the matrix has {} rows and 'b' has {}; a stack of vectors is written b[..., None]", a.rows,
        b.rows);
  }
  const DType dtype = dtype_of_both(a.value, b.value, context);
  const Names names{{"a", cast_value(a.value, dtype, context)},
                    {"b", cast_value(b.value, dtype, context)}};
  if (is_complex(dtype)) {
    const Value real_left = real_matrices(names.at("a"), context);
    return complex_columns(solve_systems(real_left, real_columns(names.at("b"), context), context),
                           context);
  }
  const Shape batch = broadcast_shapes(a.batch, b.batch);
  // Very many sides for each matrix are a matrix product.
  if (element_count(batch) * b.columns >
      element_count(a.batch) * std::max<std::int64_t>(4 * a.rows, 1024)) {
    return expand("inv(a) @ b", names, context);
  }
  a.batch = batch;
  a.value = {Array{fit_array(a.value, {dtype, a.shape_with({a.rows, a.rows})}, context)}};
  const ir::ArrayId sides = fit_array(b.value, {dtype, a.shape_with({a.rows, b.columns})}, context);
  const auto made =
      a.decompose(FLOWRUN_LINALG_SOLVE, {{a.rows, b.columns}, {}}, context, b.columns, sides);
  return unless_flagged(made[0], made[1],
                        {"a matrix is singular",
                         "lstsq solves such a system, and det or svd tells which matrices are so"},
                        context);
}

/// A `b` with one axis is a column, and so is the result.
Value with_sides(const Call& call, const std::function<Value(const Value&)>& solve) {
  Context& context = call.context();
  const Value b = floats_from(call["b"], context);
  if (visible_type(b, context).shape.size() != 1) return solve(b);
  return expand("x[..., 0]", {{"x", solve(expand("b[:, None]", {{"b", b}}, context))}}, context);
}

Value lower_inv(const Call& call) {
  const Matrices a(call["a"], call.context());
  const Value identity =
      expand("eye(n, dtype=t)", {{"n", integer_value(a.rows)}, {"t", {part_dtype(a.dtype)}}},
             call.context());
  return solve_systems(a.value, identity, call.context());
}

Value lower_det(const Call& call) {
  const Matrices a(call["a"], call.context());
  a.require_square();
  if (a.value.is<Complex>()) return complex_determinant(a.value, call.context());
  return a.decompose(FLOWRUN_LINALG_DET, {{}}, call.context())[0];
}

Value factor_by_cholesky(const Value& given, Context& context) {
  const Matrices a(given, context);
  a.require_square();
  if (a.value.is<Complex>()) {
    const Value hermitian =
        expand("where(eye(shape(a)[-1], dtype=bool), real(a), a)", {{"a", a.value}}, context);
    const Value lower = factor_by_cholesky(real_matrices(hermitian, context), context);
    return complex_columns(expand("x[..., ::2]", {{"x", lower}}, context), context);
  }
  const auto made = a.decompose(FLOWRUN_LINALG_CHOLESKY, {{a.rows, a.rows}, {}}, context);
  return unless_flagged(made[0], made[1],
                        {"a matrix is not positive definite: it is indefinite or singular",
                         "eigh gives its eigenvalues"},
                        context);
}

Value adjoint_of(const Value& a, Context& context) {
  return expand("conj(swapaxes(a, -1, -2))", {{"a", a}}, context);
}

Value lower_cholesky(const Call& call) {
  Context& context = call.context();
  if (!call.flag("upper")) return factor_by_cholesky(call["a"], context);
  return adjoint_of(
      factor_by_cholesky(adjoint_of(Matrices(call["a"], context).value, context), context),
      context);
}

Value lower_eigh(const Call& call) {
  Matrices a(call["a"], call.context());
  a.require_square();
  if (call.choice("UPLO", {"L", "U"}) == "U") a.value = adjoint_of(a.value, call.context());
  return {
      Record{{"eigenvalues", "eigenvectors"},
             a.value.is<Complex>()
                 ? complex_eigensystem(a.value, call.context())
                 : a.decompose(FLOWRUN_LINALG_EIGH, {{a.rows}, {a.rows, a.rows}}, call.context())}};
}

Value lower_svd(const Call& call) {
  Context& context = call.context();
  Matrices a(call["a"], context);
  const bool is_wide = a.rows < a.columns;
  if (is_wide) a = Matrices(adjoint_of(a.value, context), context);
  const std::int64_t n = a.columns;
  // A decomposition for each use, of which only those that are read will run.
  const auto with_vectors = [&](std::int64_t width) {
    return a.decompose(FLOWRUN_LINALG_SVD, {{n}, {a.rows, width}, {n, n}}, context, width);
  };
  const bool is_full = call.flag("full_matrices") && call.flag("compute_uv") && a.rows > n;
  const bool is_real = !a.value.is<Complex>();
  if (is_real && !call.flag("compute_uv"))
    return a.decompose(FLOWRUN_LINALG_SVD, {{n}}, context)[0];
  std::vector<Value> made =
      is_real ? with_vectors(n) : complex_singular_system(a.value, is_full, context);
  if (!call.flag("compute_uv")) return made[0];
  if (is_real && is_full) made[1] = with_vectors(a.rows)[1];
  if (is_wide) made = {made[0], adjoint_of(made[2], context), adjoint_of(made[1], context)};
  return {Record{{"U", "S", "Vh"}, {made[1], made[0], made[2]}}};
}

/// In float64, as NumPy: float32 would take a column that is only small for a lack of rank. Also
/// gives how many singular values were left out.
std::pair<Value, Value> least_squares(const Value& left, const Value& right, const Value& cutoff,
                                      Context& context) {
  const Matrices a(left, context);
  const Matrices b(right, context);
  if (b.rows != a.rows)
    throw invalid("there are {} rows of equations, and {} of values", a.rows, b.rows);
  const DType dtype = dtype_of_both(a.value, b.value, context);
  const bool embeds = a.value.is<Complex>();
  Names names{
      {"a", embeds ? real_matrices(a.value, context) : a.value},
      {"b", embeds ? real_columns(b.value, context) : b.value},
      {"rcond", cutoff.is<None>()
                    ? Value{Number{0x1p-52 * static_cast<double>(std::max(a.rows, a.columns))}}
                    : cutoff}};
  names["d"] = expand("svd(float64(a), full_matrices=False)", names, context);
  names["counts"] =
      expand("d.S > where(rcond < 0, 2.0 ** -52, rcond) * d.S[..., :1]", names, context);
  Value x = expand(
      "swapaxes(d.Vh, -1, -2) @ (where(counts, 1 / d.S, 0)[..., None] * (swapaxes(d.U, -1, -2) @ "
      "b))",
      names, context);
  if (embeds) x = complex_columns(x, context);
  return {cast_value(x, dtype, context), expand("shape(a)[-1] - sum(counts, -1)", names, context)};
}

Value lower_polyfit(const Call& call) {
  Context& context = call.context();
  const View x = call.view("x");
  const Value y = floats_from(call["y"], context);
  const Shape shape = visible_type(y, context).shape;
  if (x.rank() != 1 || shape.empty() || shape.size() > 2 || shape[0] != x.shape[0]) {
    throw invalid(
        "'x' has one axis, and 'y' a value or a row for each of its elements; the shapes are {} "
        "and {}",
        to_text(x.shape), to_text(shape));
  }
  Names names{{"x", floats_from(call["x"], context)},
              {"y", y},
              {"n", integer_value(call.count("deg"))},
              {"w", call.has("w") ? call.operand("w") : Value{Number{1.0}}}};
  names["w"] = expand("broadcast_to(float64(w), shape(x))[:, None]", names, context);
  names["powers"] = expand("float64(x)[:, None] ** arange(n, -1, -1) * w", names, context);
  names["scale"] = expand("maximum(norm(powers, axis=0), 1e-300)", names, context);
  const Value left = expand("powers / scale", names, context);
  const auto [scaled, lacking] = least_squares(
      left, expand("reshape(y, (len(x), -1)) * w", names, context), call["rcond"], context);
  warn_of(lacking,
          "polyfit(): the points leave {} of the coefficients undetermined; lower the degree, or "
          "centre x",
          context);
  names["c"] = scaled;
  return cast_value(expand("reshape(c / scale[:, None], (n + 1,) + shape(y)[1:])", names, context),
                    dtype_of_both(names["x"], y, context), context);
}

Value lower_polyval(const Call& call) {
  constexpr std::int64_t most_coefficients = 1000;
  Context& context = call.context();
  const Value p = call["p"].is<List>() ? call["p"] : numeric_from(call["p"], context);
  const Shape shape =
      p.is<List>() ? Shape{std::ssize(p.as<List>()->items)} : visible_type(p, context).shape;
  if (shape.empty() || shape[0] > most_coefficients) {
    throw invalid("'p' needs a first axis, of at most {} coefficients", most_coefficients);
  }
  Names names{{"p", p}, {"x", numeric_from(call["x"], context)}};
  // NumPy makes an int64 array of a list of integers.
  const DType dtype = visible_type(names["x"], context).dtype;
  const bool widens = is_integer(dtype) && size_of(dtype) < 8 && p.is<List>() &&
                      std::ranges::all_of(p.as<List>()->items, [](const Value& item) {
                        return is_weak(item) && weak_kind(item) != NumberKind::real;
                      });
  names["y"] = expand(widens ? "zeros_like(x, int64)" : "zeros_like(x)", names, context);
  for (std::int64_t k = 0; k < shape[0]; ++k)
    names["y"] = expand(fmt::format("y * x + p[{}]", k), names, context);
  return names["y"];
}

std::string_view norm_formula(const Value& order, std::size_t axes) {
  const std::string text = order.is<std::string>() ? *order.as<std::string>() : "";
  const double p = order.is<Number>() ? to_double(*order.as<Number>()) : NAN;
  if (order.is<None>() || (axes == 2 && text == "fro") || (axes == 1 && p == 2)) {
    return "sqrt(sum(squares, axes, keepdims=True))";
  }
  if (axes == 1 && std::isinf(p))
    return p > 0 ? "max(a, axes, keepdims=True, initial=0)" : "min(a, axes, keepdims=True)";
  if (axes == 1 && p == 0) return "sum(where(a == 0, a, 1), axes, keepdims=True)";
  if (axes == 1 && !std::isnan(p)) return "sum(a ** p, axes, keepdims=True) ** (1 / p)";
  if (axes == 2 && p == 1) return "max(sum(a, axes[0], keepdims=True), axes[1], keepdims=True)";
  if (axes == 2 && p == -1) return "min(sum(a, axes[0], keepdims=True), axes[1], keepdims=True)";
  if (axes == 2 && p == HUGE_VAL)
    return "max(sum(a, axes[1], keepdims=True), axes[0], keepdims=True)";
  if (axes == 2 && p == -HUGE_VAL)
    return "min(sum(a, axes[1], keepdims=True), axes[0], keepdims=True)";
  if (axes == 2 && p == 2) return "svd(moveaxis(x, axes, (-2, -1)), compute_uv=False)[..., 0]";
  if (axes == 2 && p == -2) return "svd(moveaxis(x, axes, (-2, -1)), compute_uv=False)[..., -1]";
  if (axes == 2 && text == "nuc")
    return "sum(svd(moveaxis(x, axes, (-2, -1)), compute_uv=False), -1)";
  throw invalid(
      "'ord' is a number for one axis, and 1, 2, inf, their negatives, 'fro' or 'nuc' for two; "
      "here it is {} for {}",
      describe(order), axes);
}

Value lower_norm(const Call& call) {
  Context& context = call.context();
  const Value x = floats_from(call["x"], context);
  const Shape shape = visible_type(x, context).shape;
  const std::vector<std::size_t> axes = call.axes("axis", shape.size());
  Names names{{"x", x}, {"p", call["ord"]}, {"axes", shape_value({axes.begin(), axes.end()})}};
  names["a"] = expand("abs(x)", names, context);
  names["squares"] =
      expand(x.is<Complex>() ? "real(x) ** 2 + imag(x) ** 2" : "x * x", names, context);
  return expand("reshape(n, shape)",
                {{"n", expand(norm_formula(call["ord"], axes.size()), names, context)},
                 {"shape", shape_value(reduced_shape(shape, axes, call.flag("keepdims")))}},
                context);
}

/// The covariances of `m`, and of `y` if given, as a matrix.
Value covariances(const Call& call, std::string_view first, double ddof) {
  Context& context = call.context();
  const bool in_rows = call.flag("rowvar");
  List variables;
  for (const std::string_view name : {first, std::string_view("y")}) {
    if (!call.has(name)) continue;
    const Value given = floats_from(call[name], context);
    const std::size_t rank = visible_type(given, context).shape.size();
    if (rank == 0 || rank > 2) throw invalid("'{}' must have one or two axes, not {}", name, rank);
    variables.items.push_back(expand(rank == 2 ? "x"
                                     : in_rows ? "x[None]"
                                               : "x[:, None]",
                                     {{"x", given}}, context));
  }
  Names names{{"variables", {variables}},
              {"along", integer_value(in_rows ? 1 : 0)},
              {"ddof", {Number{ddof}}}};
  names["x"] = variables.items.size() == 1
                   ? variables.items[0]
                   : expand("concatenate(variables, 1 - along)", names, context);
  names["d"] = names["e"] = expand("x - mean(x, along, keepdims=True)", names, context);
  names["freedom"] = expand("shape(x)[along] - ddof", names, context);
  if (call.has("fweights") || call.has("aweights")) {
    const DType dtype = part_dtype(visible_type(names["x"], context).dtype);
    const auto weights = [&](std::string_view name, std::string_view condition, const char* fault) {
      const Value given =
          cast_value(call.has(name) ? call[name] : integer_value(1), dtype, context);
      return required(given, condition,
                      {fmt::format("one of '{}' is {}", name, fault),
                       "'fweights' count observations, and 'aweights' say how reliable each is"},
                      context);
    };
    names["f"] = weights("fweights", "(x >= 0) & (x == floor(x))", "negative or not whole");
    names["a"] = weights("aweights", "~(x < 0)", "negative");
    names["w"] = expand("expand_dims(f * a, 1 - along)", names, context);
    names["d"] = expand("x - sum(x * w, along, keepdims=True) / sum(w)", names, context);
    names["e"] = expand("d * w", names, context);
    names["freedom"] = expand("sum(w) - ddof * sum(f * a * a) / sum(w)", names, context);
  }
  names["c"] =
      expand(in_rows ? "d @ conj(transpose(e))" : "transpose(d) @ conj(e)", names, context);
  return expand("c / maximum(freedom, 0)", names, context);
}

Value lower_cov(const Call& call) {
  const double ddof = call.has("ddof") ? to_double(call.number("ddof")) : call.flag("bias") ? 0 : 1;
  return expand("squeeze(c)", {{"c", covariances(call, "m", ddof)}}, call.context());
}

Value lower_corrcoef(const Call& call) {
  Context& context = call.context();
  Names names{{"c", covariances(call, "x", 1)}};
  names["s"] = expand("sqrt(real(diag(c)))", names, context);
  return on_parts(
      expand("c / s[:, None] / s", names, context),
      [&](const Value& r) {
        return expand("squeeze(clip(r, -1, 1))", {{"r", r}}, context);
      },
      context);
}

}  // namespace

Family linalg_family() {
  return {
      "Linear algebra",
      "As in numpy.linalg: the last two axes are a matrix, and those before them a batch. float32 "
      "stays float32, and integers become floats as for `sqrt`. A singular or indefinite matrix "
      "stops the run with its position; a NaN gives NaN. All take complex matrices too. The signs "
      "of the vectors of `eigh` and `svd` follow one rule on all backends, which is not LAPACK's.",
      {
          {"solve(a, b)",
           "The `x` with `a @ x == b`, where `b` is one vector, or matrices. A matrix counts as "
           "singular where a pivot is no more than its own rounding error.",
           [](const Call& call) {
             return with_sides(
                 call, [&](const Value& b) { return solve_systems(call["a"], b, call.context()); });
           }},
          {"inv(a)", "The inverse.", lower_inv},
          {"det(a)", "The determinant.", lower_det},
          {"cholesky(a, *, upper=False)",
           "The lower triangular `L` with `L @ transpose(L) == a`, or its transpose.",
           lower_cholesky},
          {"eigh(a, UPLO='L')",
           "Of the symmetric or Hermitian matrix with that triangle: `eigenvalues` in ascending "
           "order, and `eigenvectors` as columns.",
           lower_eigh},
          {"svd(a, full_matrices=True, compute_uv=True)",
           "`U`, the singular values `S` in descending order, and `Vh`; or only the values. For a "
           "tall matrix give `full_matrices=False`.",
           lower_svd},
          {"lstsq(a, b, rcond=None)",
           "The shortest `x` that brings `a @ x` closest to `b`, computed in float64. Singular "
           "values below `rcond` times the largest count as 0.",
           [](const Call& call) {
             return with_sides(call, [&](const Value& b) {
               return least_squares(call["a"], b, call["rcond"], call.context()).first;
             });
           },
           "solution"},
          {"norm(x, ord=None, axis=None, keepdims=False)",
           "The length of a vector along one axis, or a matrix norm along two; by default the root "
           "of the sum of all squares.",
           lower_norm},
          {"cov(m, y=None, rowvar=True, bias=False, ddof=None, fweights=None, aweights=None)",
           "The covariances of the rows, or with `rowvar=False` of the columns.", lower_cov},
          {"corrcoef(x, y=None, rowvar=True)", "Pearson's correlations, likewise.", lower_corrcoef},
          {"polyfit(x, y, deg, rcond=None, *, w=None)",
           "The least-squares polynomial, highest power first, for `y` or each of its columns; "
           "computed in float64. `w` is 1 / sigma. A warning says where the points do not "
           "determine it.",
           lower_polyfit},
          {"polyval(p, x)", "That polynomial at `x`.", lower_polyval},
      }};
}

}  // namespace flowrun::ops
