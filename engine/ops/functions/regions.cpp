// scikit-image's regionprops_table, as scatters by label.
//
// Every sum is exact, so the order in which a backend adds changes no bit of the table.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/text.hpp"
#include "ops/functions/families.hpp"
#include "ops/functions/images.hpp"
#include "ops/functions/tables.hpp"

namespace flowrun::ops {
namespace {

/// A quantity of each element of the image.
using PerElement = std::function<Term(Body&)>;

/// The eigenvalues of a symmetric matrix, by Jacobi's rotations, which keep small ones accurate.
std::vector<Term> eigenvalues_of(std::vector<std::vector<Term>> matrix) {
  const std::size_t size = matrix.size();
  for (std::size_t turn = 0; turn < (size == 2 ? 1 : 12); ++turn) {
    const std::size_t p = turn % size;
    const std::size_t q = (turn + 1) % size;
    const Term off = matrix[p][q];
    const Term half = (matrix[q][q] - matrix[p][p]) * 0.5;
    const Term root = apply(FLOWRUN_OP_SQRT, half * half + off * off);
    const Term tangent = select(root > 0, off / select(half < 0, half - root, half + root), 0);
    matrix[p][p] = matrix[p][p] - tangent * off;
    matrix[q][q] = matrix[q][q] + tangent * off;
    matrix[p][q] = matrix[q][p] = off.like(0.0);
    if (size == 2) break;
    const std::size_t r = 3 - p - q;
    const Term secant = apply(FLOWRUN_OP_SQRT, tangent * tangent + 1);
    const Term with_p = matrix[r][p];
    matrix[r][p] = matrix[p][r] = (with_p - tangent * matrix[r][q]) / secant;
    matrix[r][q] = matrix[q][r] = (matrix[r][q] + tangent * with_p) / secant;
  }
  std::vector<Term> diagonal;
  for (std::size_t axis = 0; axis < size; ++axis)
    diagonal.push_back(greatest(matrix[axis][axis], 0));
  return diagonal;
}

/// The measurements of each label from 1 to the highest, of which some may have no elements.
class Regions {
 public:
  explicit Regions(const Call& call)
      : call_(call), context_(call.context()), labels_(call.view("label_image")) {
    if (!is_integer(labels_.dtype)) {
      throw invalid("'label_image' must be integers, not {}; label(mask) numbers a mask's objects",
                    name_of(labels_.dtype));
    }
    if (rank() != 2 && rank() != 3) {
      throw invalid("'label_image' needs 2 or 3 axes, not {}", rank());
    }
    for (const Value& given : call.has("spacing") ? call.per_axis("spacing", rank())
                                                  : std::vector(rank(), integer_value(1))) {
      spacing_.push_back(to_double(to_number(given, "'spacing'", context_)));
      if (!(spacing_.back() > 0) || std::isinf(spacing_.back())) {
        throw invalid("'spacing' must be above 0 and finite, not {}", spacing_.back());
      }
    }
    const TableLabels low = table_labels(labels_, context_);
    labels_ = low.labels;
    length_ = low.highest;
    values_ = low.given;
    counts_ = scatter(FLOWRUN_SUM, nullptr);
  }

  [[nodiscard]] std::size_t rank() const { return labels_.rank(); }

  /// Adds a column, or one for each axis or channel.
  void measure(std::string_view property, const std::string& name);

  [[nodiscard]] Value table() const {
    const ir::ArrayId present = column([&](Body& row) { return row.load(counts_) > 0; });
    std::vector<Value> rows;
    rows.reserve(columns_.size());
    for (const ir::ArrayId all : columns_) rows.push_back({Array{all}});
    return {Masked{{make_table(names_, rows, context_)}, present}};
  }

 private:
  /// The label's row, and below 0 for the background.
  Term row_of(Body& body) const {
    const Term label = body.load(labels_);
    const Term wide = size_of(label.dtype()) < 4 ? label.as(DType::int32) : label;
    return greatest(wide, 0).as(index_dtype(3 * Integer{length_})) - 1;
  }

  /// Each element's entry of a column.
  Term of_own_row(Body& body, ir::ArrayId column) const {
    return body.look_up(view_of(column, context_), clamped(row_of(body), {0, length_ - 1}));
  }

  /// Without a quantity, it counts.
  [[nodiscard]] ir::ArrayId scatter(flowrun_combine combine, const PerElement& quantity) const {
    Body body(context_, labels_.shape);
    const Term key = row_of(body);
    const Term value = quantity ? quantity(body) : Term{};
    const ArrayType type{quantity ? value.dtype() : DType::int64, {length_}};
    if (labels_.count() == 0) return filled(type, Integer{0}, context_);
    return emit(ir::Scatter{body.program(), combine, length_, key.id, value.id}, type, context_);
  }

  /// Of floats. Adding and taking away a number above the whole sum rounds each of them to a
  /// multiple of one unit, and such multiples add up exactly.
  [[nodiscard]] ir::ArrayId real_sum(const PerElement& quantity) const {
    const ir::ArrayId peaks =
        scatter(FLOWRUN_MAX, [&](Body& body) { return magnitude(quantity(body)); });
    const ir::ArrayId bounds = column([&](Body& row) {
      const Term bound = real(row, peaks) * real(row, counts_) * 4;
      return select(bound < HUGE_VAL, bound, 0);
    });
    return scatter(FLOWRUN_SUM, [&](Body& body) {
      const Term bound = of_own_row(body, bounds);
      return quantity(body).as(DType::float64) + bound - bound;
    });
  }

  [[nodiscard]] ir::ArrayId column(const std::function<Term(Body&)>& entry) const {
    Body row(context_, {length_});
    return row.store(entry(row));
  }

  void add(std::string name, const std::function<Term(Body&)>& entry) {
    if (std::ranges::count(names_, name) > 0) return;
    names_.push_back(std::move(name));
    columns_.push_back(column(entry));
  }

  static Term real(Body& row, ir::ArrayId column) { return row.load(column).as(DType::float64); }

  // ---- Shapes

  Term area(Body& row) const {
    double element = 1;
    for (const double step : spacing_) element *= step;
    return real(row, counts_) * element;
  }

  /// The sum of the products of the indices along those axes. It may wrap.
  ir::ArrayId moment(const std::vector<std::size_t>& axes) {
    if (!moments_.contains(axes)) {
      moments_[axes] = scatter(FLOWRUN_SUM, [&](Body& body) {
        Term product = body.constant(DType::int64, Integer{1});
        for (const std::size_t axis : axes)
          product = body.index(axis, 0).as(DType::int64) * product;
        return product;
      });
    }
    return moments_[axes];
  }

  /// The moments are first moved to an element near the centroid, in integers, where wrapping
  /// cancels. So a thin object far from the origin has no width, and a symmetric one no direction.
  Term covariance(Body& row, std::size_t a, std::size_t b) {
    const Term count = greatest(row.load(counts_), 1);
    const Term sum_a = row.load(moment({a}));
    const Term sum_b = row.load(moment({b}));
    const Term near_a = apply(FLOWRUN_OP_FLOORDIV, sum_a, count);
    const Term near_b = apply(FLOWRUN_OP_FLOORDIV, sum_b, count);
    const Term products = row.load(moment({std::min(a, b), std::max(a, b)})) - near_a * sum_b -
                          near_b * sum_a + near_a * near_b * count;
    const Term rests =
        (sum_a - near_a * count).as(DType::float64) * (sum_b - near_b * count).as(DType::float64);
    const Term n = count.as(DType::float64);
    return (products.as(DType::float64) * n - rests) / (n * n) * (spacing_[a] * spacing_[b]);
  }

  /// The least and the greatest variance along any direction.
  std::pair<Term, Term> variances(Body& row) {
    std::vector<std::vector<Term>> matrix(rank());
    for (std::size_t a = 0; a < rank(); ++a) {
      for (std::size_t b = 0; b < rank(); ++b) {
        matrix[a].push_back(covariance(row, std::min(a, b), std::max(a, b)));
      }
    }
    const std::vector<Term> all = eigenvalues_of(std::move(matrix));
    return {least(least(all[0], all[1]), all.back()),
            greatest(greatest(all[0], all[1]), all.back())};
  }

  /// Of the ellipse or the ellipsoid with that variance along it.
  [[nodiscard]] Term axis_length(Term variance) const {
    return apply(FLOWRUN_OP_SQRT, variance * (rank() == 2 ? 16 : 20));
  }

  Term orientation(Body& row) {
    const Term shared = covariance(row, 0, 1);
    const Term excess = covariance(row, 0, 0) - covariance(row, 1, 1);
    const Term diagonal =
        select(shared > 0, shared.like(std::numbers::pi / 4), -std::numbers::pi / 4);
    return select(equal(excess, 0), diagonal, apply(FLOWRUN_OP_ATAN2, shared * 2, excess) * 0.5);
  }

  /// Benkrid and Crookes' estimate: an element of the outline counts as a straight, a diagonal or a
  /// bent step, by how many of its direct and of its diagonal neighbours are on that outline.
  Term perimeter(Body& row) const {
    if (spacing_[0] != spacing_[1]) throw invalid("'perimeter' needs one spacing for both axes");
    if (labels_.count() == 0) return real(row, counts_);
    const auto count_equal = [&](Body& body, const View& padded, bool diagonal) {
      const auto at = [&](std::int64_t down, std::int64_t right) {
        return body.load(
            padded.sliced(0, down, labels_.shape[0]).sliced(1, right, labels_.shape[1]));
      };
      Term count = body.constant(DType::uint8, Integer{0});
      for (const std::int64_t way : diagonal ? Shape{0, 2, 6, 8} : Shape{1, 3, 5, 7}) {
        count = count + equal(at(way / 3, way % 3), at(1, 1)).as(DType::uint8);
      }
      return count;
    };
    const auto padded = [&](ir::ArrayId image) {
      return view_of(expand("pad(x, 1)", {{"x", {Array{image}}}}, context_), context_);
    };
    Body first(context_, labels_.shape);
    const Term is_outline = count_equal(first, padded(labels_.array), false) < 4;
    const View outlines = padded(first.store(select(is_outline, first.load(labels_), 0)));

    Body body(context_, labels_.shape);
    const Term direct = count_equal(body, outlines, false);
    const Term diagonal = count_equal(body, outlines, true);
    const auto is = [&](int sides, int corners) {
      return equal(direct, sides) & equal(diagonal, corners);
    };
    const Term key = row_of(body);
    Term kind = select((direct >= 2) & (direct <= 3) & (diagonal <= 2), key.like(Integer{0}), -1);
    kind = select(is(0, 2) | is(1, 3), key.like(Integer{1}), kind);
    kind = select(is(1, 1) | is(1, 2), key.like(Integer{2}), kind);
    const Term own =
        body.load(outlines.sliced(0, 1, labels_.shape[0]).sliced(1, 1, labels_.shape[1]));
    const Term bin = select((own > 0) & (kind >= 0), key * 3 + kind, -1);
    const View steps = view_of(emit(ir::Scatter{body.program(), FLOWRUN_SUM, 3 * length_, bin.id},
                                    ArrayType{DType::int64, {3 * length_}}, context_),
                               context_);
    const auto count = [&](std::int64_t of) {
      return row.load(steps.sliced(0, of, length_, 3)).as(DType::float64);
    };
    constexpr double root = std::numbers::sqrt2;
    return (count(0) + count(1) * root + count(2) * ((1 + root) / 2)) * spacing_[0];
  }

  // ---- Intensities

  /// The image, or each channel of its last axis, with the end of its columns' names.
  [[nodiscard]] std::vector<std::pair<std::string, View>> channels(
      std::string_view property) const {
    if (!call_.has("intensity_image")) throw invalid("'{}' needs an 'intensity_image'", property);
    const View image = call_.view("intensity_image");
    if (image.shape == labels_.shape) return {{"", image}};
    if (image.rank() != rank() + 1 || image.without_axis(rank()).shape != labels_.shape) {
      throw invalid(
          "'intensity_image' has the shape {}, but needs the labels', {}, and at most a last axis "
          "of channels",
          to_text(image.shape), to_text(labels_.shape));
    }
    if (image.shape.back() > 1024) throw invalid("'intensity_image' has over 1024 channels");
    std::vector<std::pair<std::string, View>> all;
    for (std::int64_t channel = 0; channel < image.shape.back(); ++channel) {
      all.emplace_back(fmt::format("_{}", channel),
                       image.sliced(rank(), channel, 1).without_axis(rank()));
    }
    return all;
  }

  /// A scatter is 32 bits wide at least.
  static Term intensity(Body& body, const View& image) {
    return size_of(image.dtype) < 4 ? body.load(image).as(DType::int32) : body.load(image);
  }

  /// Of the intensities, each times its index along `axis` where there is one.
  [[nodiscard]] ir::ArrayId weighted_sum(const View& image, std::optional<std::size_t> axis) const {
    const auto product = [&](Body& body, DType dtype) {
      const Term value = body.load(image).as(dtype);
      return axis ? value * body.index(*axis, 0).as(dtype) : value;
    };
    const Integer most = Integer{labels_.count()} * (axis ? labels_.shape[*axis] : 1);
    if (!is_float(image.dtype) &&
        exact_interval(FLOWRUN_OP_MUL, interval_of(image.dtype), {0, most})
            .within(interval_of(DType::int64))) {
      return scatter(FLOWRUN_SUM, [&](Body& body) { return product(body, DType::int64); });
    }
    const DType dtype = image.dtype == DType::float32 && !axis ? DType::float32 : DType::float64;
    return real_sum([&](Body& body) { return product(body, dtype); });
  }

  Term total(Body& row, const View& image) {
    if (!totals_.contains(image.offset)) totals_[image.offset] = weighted_sum(image, {});
    return real(row, totals_[image.offset]);
  }

  Term mean(Body& row, const View& image) { return total(row, image) / real(row, counts_); }

  Term deviation(Body& row, const View& image) {
    const ir::ArrayId means = column([&](Body& other) { return mean(other, image); });
    const ir::ArrayId squares = real_sum([&](Body& body) {
      const Term away = body.load(image).as(DType::float64) - of_own_row(body, means);
      return away * away;
    });
    return apply(FLOWRUN_OP_SQRT, real(row, squares) / real(row, counts_));
  }

  void measure_intensity(std::string_view property, const std::string& name) {
    const auto images = channels(name);
    for (std::size_t axis = 0; axis < rank() && property == "centroid_weighted"; ++axis) {
      for (const auto& channel : images) {
        add(fmt::format("{}_{}{}", name, axis, channel.first), [&](Body& row) {
          return real(row, weighted_sum(channel.second, axis)) / total(row, channel.second) *
                 spacing_[axis];
        });
      }
    }
    if (property == "centroid_weighted") return;
    for (const auto& channel : images) {
      const View& image = channel.second;
      add(name + channel.first, [&](Body& row) {
        if (property == "intensity_mean") return mean(row, image);
        if (property == "intensity_std") return deviation(row, image);
        const flowrun_combine extreme = property == "intensity_min" ? FLOWRUN_MIN : FLOWRUN_MAX;
        return real(row, scatter(extreme, [&](Body& body) { return intensity(body, image); }));
      });
    }
  }

  void measure_outline(std::string_view property, const std::string& name) {
    if (rank() != 2) throw invalid("'{}' is only for an image of 2 axes", name);
    add(name, [&](Body& row) {
      if (property == "perimeter") return perimeter(row);
      if (property == "orientation") return orientation(row);
      const auto [low, high] = variances(row);
      return select(high > 0, apply(FLOWRUN_OP_SQRT, (high - low) / high), 0);
    });
  }

  const Call& call_;
  Context& context_;
  View labels_;
  std::vector<double> spacing_;
  std::int64_t length_ = 1;
  ir::ArrayId values_ = ir::none;  ///< each row's label
  ir::ArrayId counts_ = ir::none;
  std::map<std::vector<std::size_t>, ir::ArrayId> moments_;
  std::map<std::int64_t, ir::ArrayId> totals_;  ///< of the intensities, by their channel's offset
  std::vector<std::string> names_;
  std::vector<ir::ArrayId> columns_;
};

void Regions::measure(std::string_view property, const std::string& name) {
  if (property == "label") {
    add(name, [&](Body& row) { return row.convert(row.load(values_), DType::int64); });
  } else if (property == "area") {
    add(name, [&](Body& row) { return area(row); });
  } else if (property == "equivalent_diameter_area") {
    const double factor = 2 * static_cast<double>(rank()) / std::numbers::pi;
    add(name, [&](Body& row) {
      return apply(rank() == 2 ? FLOWRUN_OP_SQRT : FLOWRUN_OP_CBRT, area(row) * factor);
    });
  } else if (property == "centroid") {
    for (std::size_t axis = 0; axis < rank(); ++axis) {
      add(fmt::format("{}_{}", name, axis), [&](Body& row) {
        return real(row, moment({axis})) / real(row, counts_) * spacing_[axis];
      });
    }
  } else if (property == "bbox") {
    for (std::size_t place = 0; place < 2 * rank(); ++place) {
      const bool is_end = place >= rank();
      const ir::ArrayId ends = scatter(is_end ? FLOWRUN_MAX : FLOWRUN_MIN,
                                       [&](Body& body) { return body.index(place % rank(), 0); });
      add(fmt::format("{}_{}", name, place),
          [&](Body& row) { return row.load(ends).as(DType::int64) + (is_end ? 1 : 0); });
    }
  } else if (property == "axis_major_length") {
    add(name, [&](Body& row) { return axis_length(variances(row).second); });
  } else if (property == "axis_minor_length") {
    add(name, [&](Body& row) { return axis_length(variances(row).first); });
  } else if (property == "centroid_weighted" || property.starts_with("intensity")) {
    measure_intensity(property, name);
  } else {
    measure_outline(property, name);
  }
}

const std::vector<std::string>& region_properties() {
  static const std::vector<std::string> all{"label",
                                            "area",
                                            "bbox",
                                            "centroid",
                                            "centroid_weighted",
                                            "intensity_mean",
                                            "intensity_min",
                                            "intensity_max",
                                            "intensity_std",
                                            "equivalent_diameter_area",
                                            "axis_major_length",
                                            "axis_minor_length",
                                            "eccentricity",
                                            "orientation",
                                            "perimeter"};
  return all;
}

/// scikit-image still takes the names that it had before 0.19.
std::string property_named(const Value& given) {
  static const std::map<std::string, std::string> earlier{
      {"weighted_centroid", "centroid_weighted"},
      {"mean_intensity", "intensity_mean"},
      {"min_intensity", "intensity_min"},
      {"max_intensity", "intensity_max"},
      {"equivalent_diameter", "equivalent_diameter_area"},
      {"major_axis_length", "axis_major_length"},
      {"minor_axis_length", "axis_minor_length"}};
  const auto* name = given.as<std::string>();
  if (name != nullptr && earlier.contains(*name)) return earlier.at(*name);
  return to_choice(given, "a property", region_properties());
}

Value lower_regionprops_table(const Call& call) {
  std::vector<Value> wanted{{std::string("label")}, {std::string("bbox")}};
  if (call.has("properties")) wanted = items_of(call["properties"], "'properties'", call.context());
  if (wanted.empty()) throw invalid("'properties' names none");
  std::vector<std::string> properties;
  properties.reserve(wanted.size());
  for (const Value& given : wanted) properties.push_back(property_named(given));
  Regions regions(call);
  for (std::size_t place = 0; place < wanted.size(); ++place) {
    regions.measure(properties[place], *wanted[place].as<std::string>());
  }
  return regions.table();
}

}  // namespace

Family region_family() {
  return {
      "Measuring objects",
      "As in scikit-image. How many rows these give is found during the run.",
      {{"regionprops_table(label_image, intensity_image=None, properties=None, *, spacing=None)",
        fmt::format(
            "A table with a row for each label above 0 that an image of 2 or 3 axes has, in "
            "rising order. `properties`, by default ('label', 'bbox'), are any of `{}`; the last "
            "three only for 2 axes. One with a value for each axis or channel has the columns "
            "`centroid_0`, `centroid_1` and so on. `spacing` is the size of an element.",
            joined(region_properties(), "`, `")),
        lower_regionprops_table},
       {"peak_local_max(image, min_distance=1, threshold_abs=None, threshold_rel=None, "
        "exclude_border=True, num_peaks=inf, footprint=None, labels=None, "
        "num_peaks_per_label=inf, p_norm=inf)",
        "The int64 indices of the elements that are above the thresholds and the greatest within "
        "`min_distance` or `footprint`: a row for each, the highest first. Of peaks that are "
        "closer than `min_distance`, the earlier stays. With `labels`, each object has its own, in "
        "the order of the labels.",
        lower_peak_local_max}}};
}

}  // namespace flowrun::ops
