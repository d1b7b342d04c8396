// Products and diagonals. Two float matrices take the Matmul primitive, and all else a Reduce.
#include <algorithm>
#include <cmath>
#include <sstream>

#include "ops/functions/complex.hpp"
#include "ops/functions/families.hpp"
#include "ops/functions/operators.hpp"
#include "ops/lowering/promotion.hpp"
#include "ops/lowering/reduction.hpp"

namespace flowrun::ops {
namespace {

Shape batch_of(const View& matrices) { return {matrices.shape.begin(), matrices.shape.end() - 2}; }

Shape followed_by(Shape shape, const Shape& more) {
  shape.insert(shape.end(), more.begin(), more.end());
  return shape;
}

/// Both are stacks of matrices.
struct Factors {
  View left;
  View right;
  Shape batch = broadcast_shapes(batch_of(left), batch_of(right));
  std::int64_t rows = left.shape[left.rank() - 2];
  std::int64_t depth = left.shape.back();
  std::int64_t columns = right.shape.back();
  DType dtype = promote(left.dtype, right.dtype);
};

/// A matrix times a vector is bound by memory, so it gains more from fusing than from blocking.
ir::ArrayId product_by_reducing(const Factors& factors, Context& context) {
  const Shape extents = followed_by(factors.batch, {factors.rows, factors.depth, factors.columns});
  Reduction reduction(context, extents, {extents.size() - 2}, false);
  Body& body = reduction.body();
  const Term a = body.load(factors.left.with_axis(factors.left.rank())).as(factors.dtype);
  const Term b = body.load(factors.right.with_axis(factors.right.rank() - 2)).as(factors.dtype);
  const Term product =
      factors.dtype == DType::boolean ? a & b : body.checked(FLOWRUN_OP_MUL, a, b, "matmul");
  return to_array(reduction.finish(reduction.sum(product)), context);
}

ir::ArrayId product_by_matmul(const Factors& factors, Context& context) {
  const auto is_shared = [](const View& matrices) {
    return element_count(batch_of(matrices)) == 1;
  };
  const auto dense = [&](const View& matrices, const Shape& matrix) {
    Body body(context, is_shared(matrices) ? matrices.shape : followed_by(factors.batch, matrix));
    return body.store(body.load(matrices).as(factors.dtype));
  };
  const ir::Matmul matmul{.left = dense(factors.left, {factors.rows, factors.depth}),
                          .right = dense(factors.right, {factors.depth, factors.columns}),
                          .batch_size = element_count(factors.batch),
                          .rows = factors.rows,
                          .depth = factors.depth,
                          .columns = factors.columns,
                          .left_is_shared = is_shared(factors.left),
                          .right_is_shared = is_shared(factors.right)};
  return emit(matmul,
              ArrayType{factors.dtype, followed_by(factors.batch, {factors.rows, factors.columns})},
              context);
}

// ---- einsum ----

/// An array with a letter for each of its axes.
struct Labelled {
  Value value;
  std::string labels;
};

class Einsum {
 public:
  Einsum(std::string subscripts, const std::vector<Value>& operands, Context& context)
      : context_(context) {
    std::erase(subscripts, ' ');
    const std::size_t arrow = subscripts.find("->");
    std::istringstream inputs(subscripts.substr(0, arrow) + ',');
    std::vector<std::string> terms;
    for (std::string term; std::getline(inputs, term, ',');) terms.push_back(term);
    if (terms.size() != operands.size()) {
      throw invalid("'{}' has {} terms, for {} arrays", subscripts, terms.size(), operands.size());
    }
    for (std::size_t k = 0; k < terms.size(); ++k) add_operand(terms[k], operands[k]);
    if (arrow != std::string::npos) {
      output_ = spelled_out(subscripts.substr(arrow + 2), unnamed_);
    } else {
      for (const auto& entry : sizes_) {
        if (std::ranges::count(subscripts, entry.first) <= 1) output_ += entry.first;
      }
    }
    for (const char label : output_) {
      if (!sizes_.contains(label) || std::ranges::count(output_, label) > 1) {
        throw invalid("the result's '{}' must stand once there, and in some term", label);
      }
    }
    if (unnamed_ > 0 && !has(output_, max_rank)) throw invalid("the result needs '...' too");
  }

  Value evaluate() {
    for (Labelled& operand : operands_) operand = arranged(operand, distinct(operand.labels));
    while (operands_.size() > 1) contract_cheapest_pair();
    Labelled last = std::move(operands_.back());
    operands_.clear();
    return arranged(summed(last, ""), output_).value;
  }

 private:
  static bool has(const std::string& labels, char label) {
    return labels.find(label) != std::string::npos;
  }

  static std::string kept(std::string labels, const std::function<bool(char)>& keeps) {
    std::erase_if(labels, std::not_fn(keeps));
    return labels;
  }

  static std::string distinct(const std::string& labels) {
    std::string once;
    for (const char label : labels) once += has(once, label) ? "" : std::string(1, label);
    return once;
  }

  /// The axes of "..." get the control characters, so that they sort first; the last is always the
  /// same.
  static std::string spelled_out(std::string term, std::size_t unnamed) {
    const std::size_t dots = term.find("...");
    if (dots != std::string::npos) term.erase(dots, 3);
    if (!std::ranges::all_of(term, [](unsigned char c) { return std::isalpha(c) != 0; })) {
      throw invalid("a term has letters and at most one '...', unlike '{}'", term);
    }
    for (std::size_t k = 0; dots != std::string::npos && k < unnamed; ++k)
      term.insert(dots, 1, static_cast<char>(max_rank - k));
    return term;
  }

  void add_operand(const std::string& term, const Value& given) {
    const Value value = numeric_from(given, context_);
    const Shape shape = visible_type(value, context_).shape;
    const std::size_t named = spelled_out(term, 0).size();
    const std::string labels = spelled_out(term, shape.size() - std::min(named, shape.size()));
    if (labels.size() != shape.size())
      throw invalid("the term '{}' does not fit the shape {}", term, to_text(shape));
    unnamed_ = std::max(unnamed_, labels.size() - named);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      std::int64_t& size = sizes_.try_emplace(labels[axis], 1).first->second;
      const bool is_diagonal = shape[labels.find(labels[axis])] == shape[axis];
      if (!is_diagonal || (size != 1 && shape[axis] != 1 && size != shape[axis])) {
        throw invalid("axis {} of the term '{}' has the size {}, and elsewhere {}", axis, term,
                      shape[axis], size);
      }
      if (size == 1) size = shape[axis];
    }
    operands_.push_back({value, labels});
  }

  [[nodiscard]] Shape shape_of(const std::string& labels) const {
    Shape shape;
    for (const char label : labels) shape.push_back(sizes_.at(label));
    return shape;
  }

  /// Transposed and broadcast, and along the diagonal of axes that share a letter.
  Labelled arranged(const Labelled& operand, const std::string& labels) {
    const auto arrange = [&](const Value& part) {
      const View given = view_of(part, context_).broadcast(shape_of(operand.labels));
      View view{given.array, given.dtype, shape_of(labels), Strides(labels.size())};
      for (std::size_t axis = 0; axis < given.rank(); ++axis)
        view.strides[labels.find(operand.labels[axis])] += given.strides[axis];
      return value_of(view, context_);
    };
    return {on_parts(operand.value, arrange, context_), labels};
  }

  [[nodiscard]] bool is_needed(char label) const {
    return has(output_, label) || std::ranges::any_of(operands_, [&](const Labelled& each) {
             return has(each.labels, label);
           });
  }

  /// Over the axes that neither the result, the operands that wait, nor `partner` has.
  Labelled summed(const Labelled& operand, const std::string& partner) {
    const std::string labels =
        kept(operand.labels, [&](char label) { return is_needed(label) || has(partner, label); });
    Shape axes;
    for (std::size_t axis = 0; axis < operand.labels.size(); ++axis) {
      if (!has(labels, operand.labels[axis])) axes.push_back(static_cast<std::int64_t>(axis));
    }
    if (axes.empty()) return operand;
    return {expand("sum(x, axes)", {{"x", operand.value}, {"axes", shape_value(axes)}}, context_),
            labels};
  }

  void contract_cheapest_pair() {
    std::tuple<double, std::size_t, std::size_t> best{HUGE_VAL, 0, 1};
    for (std::size_t j = 1; j < operands_.size(); ++j) {
      for (std::size_t i = 0; i < j; ++i) {
        double cost = 1;
        for (const std::int64_t size :
             shape_of(distinct(operands_[i].labels + operands_[j].labels)))
          cost *= static_cast<double>(size);
        best = std::min(best, {cost, i, j});
      }
    }
    const auto take = [&](std::size_t place) {
      Labelled taken = std::move(operands_[place]);
      operands_.erase(operands_.begin() + static_cast<std::ptrdiff_t>(place));
      return taken;
    };
    const Labelled second = take(std::get<2>(best));
    const Labelled a = summed(take(std::get<1>(best)), second.labels);
    const Labelled b = summed(second, a.labels);
    const std::string batch =
        kept(a.labels, [&](char label) { return has(b.labels, label) && is_needed(label); });
    const std::string depth = kept(a.labels, [&](char label) { return !is_needed(label); });
    const std::string rows = kept(a.labels, [&](char label) { return !has(b.labels, label); });
    const std::string columns = kept(b.labels, [&](char label) { return !has(a.labels, label); });
    const auto as_matrices = [&](const Labelled& operand, const std::string& down,
                                 const std::string& across) {
      const Shape shape{element_count(shape_of(batch)), element_count(shape_of(down)),
                        element_count(shape_of(across))};
      return expand(
          "reshape(x, shape)",
          {{"x", arranged(operand, batch + down + across).value}, {"shape", shape_value(shape)}},
          context_);
    };
    const std::string labels = batch + rows + columns;
    const Value product = expand(depth.empty() ? "reshape(a * b, shape)" : "reshape(a @ b, shape)",
                                 {{"a", as_matrices(a, rows, depth)},
                                  {"b", as_matrices(b, depth, columns)},
                                  {"shape", shape_value(shape_of(labels))}},
                                 context_);
    operands_.push_back({product, labels});
  }

  Context& context_;
  std::vector<Labelled> operands_;
  std::map<char, std::int64_t> sizes_;
  std::size_t unnamed_ = 0;
  std::string output_;
};

Value lower_einsum(const Call& call) {
  constexpr std::size_t most_operands = 32;
  const auto* subscripts = call["subscripts"].as<std::string>();
  const std::vector<Value>& operands = call["operands"].as<List>()->items;
  if (subscripts == nullptr)
    throw invalid("the subscripts come first, in quotes, as in 'ij,jk->ik'");
  if (operands.size() > most_operands) throw invalid("it takes at most {} arrays", most_operands);
  return Einsum(*subscripts, operands, call.context()).evaluate();
}

// ---- Products and diagonals ----

Value lower_dot(const Call& call) {
  Context& context = call.context();
  const std::map<std::string, Value> names{{"a", numeric_from(call["a"], context)},
                                           {"b", numeric_from(call["b"], context)}};
  const std::size_t rank = visible_type(names.at("b"), context).shape.size();
  if (rank == 0 || visible_type(names.at("a"), context).shape.empty())
    return expand("a * b", names, context);
  if (rank <= 2) return expand("a @ b", names, context);
  return expand(
      "reshape(a @ reshape(moveaxis(b, -2, 0), (shape(b)[-2], -1)), shape(a)[:-1] + shape(b)[:-2] "
      "+ shape(b)[-1:])",
      names, context);
}

Value lower_eye(const Call& call) {
  const std::int64_t rows = call.count("N");
  const std::int64_t columns = call.has("M") ? call.count("M") : rows;
  const std::int64_t above =
      std::clamp(to_integer(call["k"], "'k'", call.context()), -rows, columns);
  Body body(call.context(), {rows, columns});
  const Term distance = body.index(1, rows + columns) - body.index(0, rows + columns);
  return body.result(equal(distance, Integer{above}).as(call.dtype().value_or(DType::float64)));
}

/// The diagonal of two axes, as a last axis in their place.
Value diagonal_of(View view, std::int64_t above, std::size_t down, std::size_t across,
                  Context& context) {
  if (down == across) throw invalid("a diagonal needs two different axes");
  above = std::clamp(above, -view.shape[down], view.shape[across]);
  const std::int64_t top = std::max<std::int64_t>(-above, 0);
  const std::int64_t length = std::min(view.shape[down] - top, view.shape[across] - top - above);
  const std::int64_t stride = view.strides[down] + view.strides[across];
  view = view.sliced(down, top, length).sliced(across, top + above, length);
  view = view.without_axis(std::max(down, across)).without_axis(std::min(down, across));
  view.shape.push_back(length);
  view.strides.push_back(stride);
  return value_of(view, context);
}

Value lower_diag(const Call& call) {
  Context& context = call.context();
  const View v = call.view("v");
  const std::int64_t above = to_integer(call["k"], "'k'", context);
  if (v.rank() == 2) return diagonal_of(v, above, 0, 1, context);
  if (v.rank() != 1) throw invalid("'v' must have one or two axes, not {}", v.rank());
  return expand(
      "where(eye(len(v) + abs(k), k=k, dtype=bool), pad(v, (maximum(k, 0), maximum(-k, 0))), "
      "False)",
      {{"v", {Array{v.array}}}, {"k", integer_value(above)}}, context);
}

Value lower_trace(const Call& call) {
  Context& context = call.context();
  const View a = call.view("a");
  const auto axis = [&](const char* name) {
    return resolve_axis(to_integer(call[name], name, context), a.rank());
  };
  const Value diagonal = diagonal_of(a, to_integer(call["offset"], "'offset'", context),
                                     axis("axis1"), axis("axis2"), context);
  return expand("sum(d, -1, dtype)", {{"d", diagonal}, {"dtype", call["dtype"]}}, context);
}

}  // namespace

Value matrix_product(const Value& left, const Value& right, Context& context) {
  const View a = view_of(left, context);
  const View b = view_of(right, context);
  if (a.rank() == 0 || b.rank() == 0)
    throw invalid("a matrix product takes no single number; use *");
  const Factors factors{a.rank() == 1 ? a.with_axis(0) : a, b.rank() == 1 ? b.with_axis(1) : b};
  if (factors.depth != factors.right.shape[factors.right.rank() - 2]) {
    throw invalid(
        "the shapes {} and {} have no matrix product: the first needs as many columns as the "
        "second has rows",
        to_text(a.shape), to_text(b.shape));
  }
  const bool blocked =
      is_float(factors.dtype) && factors.rows > 1 && factors.columns > 1 && factors.depth > 0;
  const ir::ArrayId product =
      blocked ? product_by_matmul(factors, context) : product_by_reducing(factors, context);
  Shape shape = factors.batch;
  if (a.rank() > 1) shape.push_back(factors.rows);
  if (b.rank() > 1) shape.push_back(factors.columns);
  return value_of(view_of(product, context).reshaped(shape), context);
}

Family matrix_family() {
  return {
      "Matrices",
      "The last two axes are a matrix and those before them broadcast. An array with one axis "
      "is a vector.",
      {{"matmul(x1, x2)", "The matrix product, also written `x1 @ x2`.",
        [](const Call& call) { return matrix_product(call["x1"], call["x2"], call.context()); }},
       {"dot(a, b)", "The sum of products over the last axis of `a` and the last but one of `b`.",
        lower_dot},
       {"outer(a, b)", "Each element of `a` times each of `b`, as a matrix.",
        [](const Call& call) {
          return expand("ravel(a)[:, None] * ravel(b)", {{"a", call["a"]}, {"b", call["b"]}},
                        call.context());
        }},
       {"einsum(subscripts, *operands, optimize=True)",
        "Sums of products by Einstein's notation, as in `einsum('bij,bkj->bik', x, y)`. The "
        "cheapest pair is always multiplied first.",
        lower_einsum},
       {"eye(N, M=None, k=0, dtype=None)",
        "Ones on the diagonal that lies `k` above the main one; float64 unless told.", lower_eye},
       {"diag(v, k=0)",
        "That diagonal of a matrix, or the matrix that has a vector as that diagonal.", lower_diag},
       {"trace(a, offset=0, axis1=0, axis2=1, dtype=None)",
        "The sum along a diagonal of those axes, by default the first two.", lower_trace}}};
}

}  // namespace flowrun::ops
