#include "graph/plots.hpp"

#include <algorithm>
#include <charconv>

#include "core/text.hpp"
#include "graph/derived.hpp"
#include "graph/path_template.hpp"
#include "ops/function.hpp"
#include "ops/functions/colour_tables.hpp"
#include "report/failure.hpp"
#include "report/plot/writer.hpp"

namespace flowrun::graph {
namespace {

namespace plot = report::plot;
using PlotRole = plot::Part::Role;

std::string palette_named(const std::string& name) {
  ops::to_choice({name}, "'colormap'", {"viridis", "magma", "gray"});
  const char* digits = name == "viridis" ? ops::viridis_colours : ops::magma_colours;
  std::string bytes;
  for (std::size_t place = 0; place < std::size_t{256} * 3; ++place) {
    std::size_t value = place / 3;
    if (name != "gray") std::from_chars(digits + 2 * place, digits + 2 * place + 2, value, 16);
    bytes += static_cast<char>(value);
  }
  return bytes;
}

/// What an axis is called unless told: the expression, or of `doses.level` its last part.
std::string label_for(const std::vector<job::Named>& entries) {
  if (entries.size() != 1 || !entries.front().name.text.empty()) return {};
  const job::Expression& tree = *entries.front().formula.tree;
  using Kind = job::Expression::Kind;
  if (tree.kind == Kind::name) return tree.text.substr(tree.text.rfind('.') + 1);
  const bool is_column = tree.kind == Kind::subscript && tree.operands.back().kind == Kind::text;
  return is_column ? tree.operands.back().text : entries.front().formula.text;
}

class PlotLowering {
 public:
  PlotLowering(const job::Plot& entry, const Frame& frame) : entry_(entry), frame_(frame) {}

  OutputPurpose purpose() && {
    const std::size_t first_delivery = frame_.graph().deliveries.size();
    const std::string name = with_params(entry_.name, frame_);
    spec_.path =
        std::filesystem::path(name.ends_with(".svg") ? name : name + ".svg").lexically_normal();
    spec_.kind = static_cast<plot::Kind>(entry_.kind);
    spec_.x = {.label = label_for(entry_.x),
               .is_logarithmic = entry_.log.starts_with('x'),
               .is_whole = true};
    spec_.y = {.label = label_for(entry_.y),
               .is_logarithmic = entry_.log.ends_with('y'),
               .is_whole = true};
    switch (spec_.kind) {
      case plot::Kind::histogram: add_histograms(); break;
      case plot::Kind::image: add_image(); break;
      default: add_points();
    }
    if (entry_.title) spec_.title = caption(*entry_.title);
    if (entry_.xlabel) spec_.x.label = caption(*entry_.xlabel);
    if (entry_.ylabel) spec_.y.label = caption(*entry_.ylabel);
    return {
        {.path = spec_.path},
        entry_.name.where,
        first_delivery,
        spec_.parts.size(),
        [spec = spec_](const std::filesystem::path& folder) { return open_plot(spec, folder); }};
  }

 private:
  /// A dollar sign that no param follows is just that, as in "cost ($)".
  [[nodiscard]] std::string caption(const job::Text& text) const {
    std::string shown = text.text;
    error_from([&] { shown = with_params(text, frame_); });
    return shown;
  }

  const ops::Value& value_of(std::string_view key, const job::Formula& formula,
                             const std::string& series = {}) {
    if (values_.contains(&formula)) return values_.at(&formula);
    const std::string name =
        fmt::format("plots.{}.{}{}{}", entry_.name.text, key, series.empty() ? "" : ".", series);
    const ops::Value value = derive_value(name, formula, frame_);
    const bool takes_texts = key == "x" || key == "y";
    if (!value.is<ops::Array>() && !(takes_texts && value.is<ops::TextArray>())) {
      throw invalid("'{}' takes an array of numbers, not {}", key, ops::describe_non_number(value))
          .at(formula.where);
    }
    return values_[&formula] = value;
  }

  ir::ArrayId array_of(std::string_view key, const job::Formula& formula,
                       const std::string& series = {}) {
    return ops::arrays_of(value_of(key, formula, series)).front();
  }

  /// For `x` or `y`. Gives `words` those of an array of texts.
  ir::ArrayId values_along(plot::Axis& axis, std::string_view key, const job::Named& entry,
                           ops::Words& words) {
    const ops::Value& value = value_of(key, entry.formula, entry.name.text);
    if (const auto* texts = value.as<ops::TextArray>()) words = texts->words;
    const bool has_texts = words != nullptr;
    if (have_texts_.try_emplace(key, has_texts).first->second != has_texts ||
        (has_texts && axis.is_logarithmic)) {
      throw invalid("an axis with texts can neither have numbers too nor be logarithmic")
          .at(entry.formula.where);
    }
    const ir::ArrayId array = ops::arrays_of(value).front();
    axis.is_time |= !has_texts && value.as<ops::Array>()->is_date;
    axis.is_whole &= !is_float(frame_.type_of(array).dtype);
    return array;
  }

  void add_part(plot::Part part, std::vector<ir::ArrayId> arrays) {
    spec_.parts.push_back(std::move(part));
    deliver(std::move(arrays), frame_.draft);
  }

  /// The one for all series, or else that of the same name. Null where there is none.
  static const job::Named* entry_for(const job::Named& y, const std::vector<job::Named>& entries) {
    const auto found = std::ranges::find_if(entries, [&](const job::Named& entry) {
      return entry.name.text.empty() || entry.name.text == y.name.text;
    });
    return found == entries.end() ? nullptr : &*found;
  }

  void require_names_of_y(std::string_view key, const std::vector<job::Named>& entries) const {
    std::vector<std::string> names;
    for (const job::Named& y : entry_.y) names.push_back(y.name.text);
    for (const job::Named& entry : entries) {
      if (entry.name.text.empty() || std::ranges::count(names, entry.name.text) > 0) continue;
      throw invalid("'{}' has an entry '{}', and 'y' has none of that name{}", key, entry.name.text,
                    did_you_mean(entry.name.text, names))
          .at(entry.name.where);
    }
  }

  void require_fit(std::string_view key, const job::Named& entry, ir::ArrayId array,
                   const Shape& y) const {
    const Shape shape = frame_.type_of(array).shape;
    if (shape == y || shape == Shape{y.front()} || (shape.empty() && key == "yerr")) return;
    throw invalid("'{}' has the shape {}, and 'y' has {}; it needs one value for each row of 'y'",
                  key, to_text(shape), to_text(y))
        .at(entry.formula.where);
  }

  void add_points() {
    require_names_of_y("x", entry_.x);
    require_names_of_y("yerr", entry_.yerr);
    if (entry_.x.empty()) spec_.x.label = "index";
    std::int64_t series = 0;
    for (const job::Named& y : entry_.y) {
      plot::Part part{PlotRole::points, y.name.text};
      std::vector arrays{values_along(spec_.y, "y", y, part.y_words)};
      const Shape shape = frame_.type_of(arrays.front()).shape;
      if (shape.empty() || shape.size() > 2) {
        throw invalid("'y' needs one axis, or two for a line in each column, and has the shape {}",
                      to_text(shape))
            .at(y.formula.where);
      }
      require_few(series += shape.size() == 2 ? shape[1] : 1, y);
      const job::Named* x = entry_for(y, entry_.x);
      const job::Named* errors = entry_for(y, entry_.yerr);
      if (x == nullptr && !entry_.x.empty())
        throw invalid("'x' has no entry for '{}'", y.name.text).at(y.name.where);
      if (x != nullptr)
        require_fit("x", *x, arrays.emplace_back(values_along(spec_.x, "x", *x, part.x_words)),
                    shape);
      if (errors != nullptr) {
        require_fit("yerr", *errors,
                    arrays.emplace_back(array_of("yerr", errors->formula, errors->name.text)),
                    shape);
        spec_.y.is_whole = false;
      }
      part.has_x = x != nullptr;
      part.has_errors = errors != nullptr;
      add_part(std::move(part), std::move(arrays));
    }
  }

  static void require_few(std::int64_t series, const job::Named& last) {
    if (std::cmp_less_equal(series, plot::max_series)) return;
    throw invalid(
        "this makes {} series, and a plot has at most {}; transpose the array if its rows are the "
        "lines, or use 'kind: image'",
        series, plot::max_series)
        .at(last.formula.where);
  }

  void add_histograms() {
    require_few(std::ssize(entry_.x), entry_.x.back());
    spec_.y.label = "count";
    for (const job::Named& x : entry_.x) {
      plot::Part part{PlotRole::samples, x.name.text};
      const ir::ArrayId samples = values_along(spec_.x, "x", x, part.x_words);
      if (part.x_words && entry_.bins)
        throw invalid("each text has a bar of its own, so leave 'bins' out").at(entry_.bins->where);
      add_part(std::move(part), {samples});
    }
    if (!entry_.bins) return;
    derive({fmt::format("plots.{}.bins", entry_.name.text), entry_.bins->where}, ir::Role::derived,
           frame_, [&](const Frame& frame) {
             frame.read(*entry_.bins, [&](const ops::Value& value, ops::Context& context) {
               read_bins(ops::items_of(value, "'bins'", context), context);
             });
             return std::vector<ir::ArrayId>();
           });
  }

  void read_bins(const std::vector<ops::Value>& items, ops::Context& context) {
    const std::int64_t count =
        items.size() == 1 ? ops::to_count(items.front(), "'bins'", context) : std::ssize(items) - 1;
    if (count < 1 || count > plot::max_bins)
      throw invalid("a plot has 1 to {} bins, not {}", plot::max_bins, count);
    spec_.bins = count;
    if (items.size() == 1) return;
    for (const ops::Value& item : items) {
      const double edge = to_double(ops::to_number(item, "an edge in 'bins'", context));
      // Edges that depend on values are all the same stand-in until the run.
      if (frame_.draft.cutter.stand_in && frame_.draft.cutter.questions > 0) continue;
      const double least = spec_.x.is_logarithmic ? 0 : -HUGE_VAL;
      if (!(edge > (spec_.edges.empty() ? least : spec_.edges.back())) || std::isinf(edge)) {
        throw invalid("the edges in 'bins' must be finite{} and rise",
                      spec_.x.is_logarithmic ? ", positive" : "");
      }
      spec_.edges.push_back(edge);
    }
    spec_.x.is_whole = false;
  }

  void add_image() {
    const ir::ArrayId data = array_of("data", *entry_.data);
    if (frame_.type_of(data).shape.size() != 2) {
      throw invalid("'data' needs two axes, and is {}; choose one plane, as in x[0]",
                    to_text(frame_.type_of(data)))
          .at(entry_.data->where);
    }
    add_part({PlotRole::pixels}, {data});
    const auto add_limit = [&](PlotRole role, std::string_view key,
                               const std::optional<job::Formula>& formula) {
      if (!formula) return;
      const ir::ArrayId array = array_of(key, *formula);
      if (frame_.type_of(array).count() != (role == PlotRole::extent ? 4 : 1)) {
        throw invalid("'{}' is {}, not {}", key,
                      role == PlotRole::extent ? "[left, right, bottom, top]" : "one number",
                      to_text(frame_.type_of(array)))
            .at(formula->where);
      }
      add_part({role}, {array});
    };
    add_limit(PlotRole::extent, "extent", entry_.extent);
    add_limit(PlotRole::low, "low", entry_.low);
    add_limit(PlotRole::high, "high", entry_.high);
    spec_.x.is_whole = spec_.y.is_whole = !entry_.extent;
    spec_.palette =
        palette_named(entry_.colormap ? with_params(*entry_.colormap, frame_) : "viridis");
  }

  const job::Plot& entry_;
  const Frame& frame_;
  plot::Spec spec_;
  std::unordered_map<const job::Formula*, ops::Value> values_;
  std::map<std::string_view, bool> have_texts_;  ///< by axis
};

}  // namespace

void lower_plot(const job::Plot& entry, const Frame& frame) try {
  OutputPurpose purpose = PlotLowering(entry, frame).purpose();
  frame.draft.purposes.outputs.push_back(std::move(purpose));
} catch (const Error& error) {
  throw about(error, "plot", entry.name);
}

}  // namespace flowrun::graph
