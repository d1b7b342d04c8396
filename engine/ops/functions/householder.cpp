// A reflection G = I - v v^H / d takes a column to a real multiple of one unit vector, and leaves
// the elements above that alone. d follows from v. A loop makes one for each column.
#include "ops/functions/householder.hpp"

#include "ops/functions/complex.hpp"
#include "ops/lowering/body.hpp"

namespace flowrun::ops {
namespace {

class Reflections {
 public:
  Reflections(const Value& matrices, Context& context) : context_(context) {
    const Shape shape = visible_type(matrices, context).shape;
    columns_ = shape.back();
    names_ = {{"a", matrices}, {"n", integer_value(columns_)}};
  }

  Value operator()(std::string_view formula) const { return expand(formula, names_, context_); }
  void define(const std::string& name, std::string_view formula) {
    names_[name] = (*this)(formula);
  }

  /// A loop with a pass for each column `k`, in which `step` defines those states anew.
  void for_each_column(std::vector<std::string> states, const std::function<void()>& step) {
    define("k", "int64(0)");
    states.emplace_back("k");
    ir::Loop loop{.passes = columns_, .counter = context_.graph.counter_count++};
    for (const std::string& name : states) {
      names_[name] = map_arrays(names_[name], [&](ir::ArrayId initial) {
        loop.states.push_back({initial, context_.graph.add_array(context_.type_of(initial))});
        return loop.states.back().current;
      });
    }
    const std::ptrdiff_t outside = std::ssize(context_.block);
    step();
    define("k", "k + 1");
    std::vector<ir::ArrayId> results;
    for (const std::string& name : states) {
      names_[name] = map_arrays(names_[name], [&](ir::ArrayId next) {
        loop.states[results.size()].next = next;
        return results.emplace_back(context_.graph.add_array(context_.type_of(next)));
      });
    }
    loop.body.assign(std::make_move_iterator(context_.block.begin() + outside),
                     std::make_move_iterator(context_.block.end()));
    context_.block.erase(context_.block.begin() + outside, context_.block.end());
    context_.block.push_back({std::move(loop), std::move(results), context_.stage});
  }

  /// Reflects `a` so that its column k ends at row k + `below`, and defines that `v` and `d`.
  void clear_column(std::int64_t below) {
    names_["below"] = integer_value(below);
    define("e", "arange(shape(a)[-2]) == k + below");
    define("x", "where(arange(shape(a)[-2]) >= k + below, a[..., k], 0)");
    // Scaled first, since the squares may leave the range that the elements lie in.
    define("size", "max(abs(x), -1, keepdims=True)");
    define("x", "where(size == 0, e, x / size)");
    define("x", "x / maximum(norm(x, axis=-1, keepdims=True), 0.5)");
    define("v", "where(e, where(real(x) < 0, x - 1, x + 1), x)");
    define_divisor();
    reflect("a", "d");
  }

  void reflect(const std::string& name, std::string_view divisor) {
    define(name, fmt::format(
                     "{0} - v[..., None] * (sum(conj(v)[..., None] * {0}, -2) / {1})[..., None, :]",
                     name, divisor));
  }

  void take_adjoint() { define("a", "conj(swapaxes(a, -1, -2))"); }

  /// Puts `v` into row k of those.
  void keep_in(const std::string& kept) {
    define(kept, fmt::format("where(arange(n)[:, None] == k, v[..., None, :], {})", kept));
  }

  /// Applies to real vectors the inverse of the reflections that were kept.
  Value undone(std::string_view vectors, const std::string& kept, std::int64_t below) {
    names_["below"] = integer_value(below);
    define("t", fmt::format("{} + 0j", vectors));
    for_each_column({"t"}, [&] {
      define("v", fmt::format("{}[..., n - 1 - k, :]", kept));
      define("e", "arange(shape(v)[-1]) == n - 1 - k + below");
      define_divisor();
      reflect("t", "conj(d)");
    });
    return names_["t"];
  }

 private:
  /// Past the last row there is no reflection, and `v` is 0.
  void define_divisor() {
    define("d", "sum(where(e, v, 0), -1, keepdims=True)");
    define("d", "where(d == 0, 1, where(real(d) < 0, -d, d))");
  }

  Context& context_;
  std::int64_t columns_ = 0;
  std::map<std::string, Value> names_;
};

}  // namespace

Value complex_determinant(const Value& matrices, Context& context) {
  Reflections r(matrices, context);
  r.define("total", "ones_like(a[..., 0, 0])");
  r.for_each_column({"a", "total"}, [&] {
    r.clear_column(0);
    r.define("total", "total * real(a)[..., k][..., k] * (-d / conj(d))[..., 0]");
  });
  return r("total");
}

std::vector<Value> complex_eigensystem(const Value& matrices, Context& context) {
  Reflections r(matrices, context);
  r.define("a",
           "where(arange(n)[:, None] > arange(n), a, where(eye(n, dtype=bool), real(a), "
           "conj(swapaxes(a, -1, -2))))");
  r.define("left", "zeros_like(a)");
  r.for_each_column({"a", "left"}, [&] {
    r.clear_column(1);
    r.keep_in("left");
    r.take_adjoint();
    r.reflect("a", "d");
  });
  r.define("made", "eigh(real(a))");
  const Value values = r("made.eigenvalues");
  return {values, r.undone("made.eigenvectors", "left", 1)};
}

std::vector<Value> complex_singular_system(const Value& matrices, bool is_full, Context& context) {
  Reflections r(matrices, context);
  r.define("left", "zeros_like(swapaxes(a, -1, -2))");
  r.define("right", "zeros_like(a[..., :n, :])");
  r.for_each_column({"a", "left", "right"}, [&] {
    r.clear_column(0);
    r.keep_in("left");
    r.take_adjoint();
    r.clear_column(1);
    r.keep_in("right");
    r.take_adjoint();
  });
  r.define("made", is_full ? "svd(real(a))" : "svd(real(a), full_matrices=False)");
  const Value values = r("made.S");
  const Value u = r.undone("made.U", "left", 0);
  const Value v = r.undone("swapaxes(made.Vh, -1, -2)", "right", 1);
  return {values, u, expand("conj(swapaxes(v, -1, -2))", {{"v", v}}, context)};
}

}  // namespace flowrun::ops
