// scikit-image's peak_local_max. A filter finds the candidates, and all else works on a list of
// their positions, which is short.
#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "ops/functions/images.hpp"
#include "ops/functions/indexing.hpp"
#include "ops/lowering/reduction.hpp"

namespace flowrun::ops {
namespace {

constexpr double most_peak_neighbours = 1 << 22;

/// The steps along each axis to some of an element's neighbours.
using Offsets = std::vector<Shape>;

/// From the middle of a box to its other members, or without `members` to all others.
Offsets offsets_in(const Shape& box, const std::vector<bool>& members) {
  double count = 1;
  for (const std::int64_t side : box) count *= static_cast<double>(side);
  if (count > most_peak_neighbours) {
    throw invalid("'min_distance' is too large: it spans over {} elements", most_peak_neighbours);
  }
  Offsets offsets;
  for (std::int64_t place = 0; place < element_count(box); ++place) {
    Shape offset = unravel(place, box);
    for (std::size_t axis = 0; axis < box.size(); ++axis) offset[axis] -= box[axis] / 2;
    if (offset != Shape(box.size()) && (members.empty() || members[place]))
      offsets.push_back(std::move(offset));
  }
  return offsets;
}

/// The steps along the axis that has most.
std::int64_t reach_of(const Shape& offset) {
  return std::abs(std::ranges::max(offset, {}, [](std::int64_t step) { return std::abs(step); }));
}

/// Points that keep a distance, by the cells of a grid of that size.
class SpacedPoints {
 public:
  SpacedPoints(const Shape& space, std::int64_t distance, double power)
      : distance_(distance), power_(power) {
    Shape cells;
    for (const std::int64_t length : space) cells.push_back((length - 1) / distance + 1);
    strides_ = dense_strides(cells);
    for (std::size_t axis = 0; axis < cells.size(); ++axis) {
      for (std::size_t k = 0, count = around_.size(); k < count && cells[axis] > 1; ++k) {
        around_.insert(around_.end(), {around_[k] - strides_[axis], around_[k] + strides_[axis]});
      }
    }
  }

  /// False where it is too close to one that has been added.
  bool add(const Shape& point) {
    // On a plateau, most points are too close to the same one as the point before.
    if (rival_ != nullptr && are_close(point, *rival_)) return false;
    std::int64_t cell = 0;
    for (std::size_t axis = 0; axis < point.size(); ++axis) {
      cell += point[axis] / distance_ * strides_[axis];
    }
    for (const std::int64_t step : around_) {
      for (auto [other, end] = points_.equal_range(cell + step); other != end; ++other) {
        rival_ = &other->second;
        if (are_close(point, *rival_)) return false;
      }
    }
    rival_ = &points_.emplace(cell, point)->second;
    return true;
  }

  void clear() {
    points_ = Points();
    rival_ = nullptr;
  }

 private:
  using Points = std::unordered_multimap<std::int64_t, Shape>;

  [[nodiscard]] bool are_close(const Shape& a, const Shape& b) const {
    double sum = 0;
    for (std::size_t axis = 0; axis < a.size(); ++axis) {
      const std::int64_t steps = std::abs(a[axis] - b[axis]);
      if (steps >= distance_) return false;
      if (!std::isinf(power_)) sum += std::pow(static_cast<double>(steps), power_);
    }
    return std::isinf(power_) || sum < std::pow(static_cast<double>(distance_), power_);
  }

  std::int64_t distance_;
  double power_;  ///< of the norm
  Strides strides_;
  Shape around_{0};  ///< the steps from a cell to itself and to its neighbours
  Points points_;
  const Shape* rival_ = nullptr;
};

/// A list of peaks is an array of their flat positions.
class PeakFinder {
 public:
  explicit PeakFinder(const Call& call)
      : call_(call),
        context_(call.context()),
        image_(call.view("image")),
        min_distance_(std::min(call.count("min_distance"), max_elements)) {
    if (image_.rank() == 0 || image_.count() == 0)
      throw invalid("the image has no axes, or is empty");
    names_["image"] = whole_array(image_);
    names_["threshold"] =
        call.has("threshold_abs") ? call.operand("threshold_abs") : value("min(image)");
    if (call.has("threshold_rel")) {
      names_["share"] = call.operand("threshold_rel");
      names_["threshold"] = value("maximum(threshold, share * max(image))");
    }
    names_["interior"] =
        whole_array(inverted(border_mask(image_.shape, border_widths(), context_), context_));
    if (call.has("footprint")) names_["footprint"] = call.operand("footprint");
  }

  Value coordinates() {
    const View peaks = call_.has("labels") ? in_each_object() : in_whole_image();
    names_["strides"] = shape_value(dense_strides(image_.shape));
    names_["lengths"] = shape_value(image_.shape);
    return whole_array(of(peaks, "peaks[:, None] // int64(strides) % int64(lengths)"));
  }

 private:
  [[nodiscard]] Value value(std::string_view formula) const {
    return expand(formula, names_, context_);
  }

  /// A formula in `peaks` and the other names.
  View of(const View& peaks, std::string_view formula) {
    names_["peaks"] = whole_array(peaks);
    return view_of(value(formula), context_);
  }

  [[nodiscard]] View positions_where(std::string_view formula) const {
    const ir::ArrayId mask = to_array(value(fmt::format("ravel({})", formula)), context_);
    return view_of(select_where(mask, {ir::none}, context_)[0], context_);
  }

  [[nodiscard]] View kept_where(const View& peaks, const View& mask) const {
    return view_of(select_where(mask.array, {peaks.array}, context_)[0], context_);
  }

  [[nodiscard]] Shape border_widths() const {
    const Value& given = call_["exclude_border"];
    if (given.is<Number>() && kind_of(*given.as<Number>()) == NumberKind::boolean) {
      Shape widths(image_.rank(), call_.flag("exclude_border") ? min_distance_ : 0);
      return widths;
    }
    Shape widths;
    for (const Value& width : call_.per_axis("exclude_border", image_.rank())) {
      widths.push_back(to_count(width, "'exclude_border'", context_));
    }
    return widths;
  }

  /// A box that reaches this far, but no further than the image does.
  [[nodiscard]] Shape box_within(std::int64_t reach) const {
    Shape box;
    for (const std::int64_t length : image_.shape)
      box.push_back(2 * std::min(reach, length - 1) + 1);
    return box;
  }

  [[nodiscard]] bool has_window() const {
    if (image_.count() == 1) return false;
    return call_.has("footprint") ? call_.view("footprint").count() > 1 : min_distance_ > 0;
  }

  /// Nothing where there is no limit.
  [[nodiscard]] std::optional<std::int64_t> limit_named(std::string_view name) const {
    if (!call_.has(name) || std::isinf(to_double(call_.number(name)))) return {};
    return call_.count(name);
  }

  /// Whether any neighbour of each peak is higher, and in its object.
  [[nodiscard]] View topped(const View& peaks, const Offsets& offsets) const {
    Reduction reduction(context_, {std::ssize(offsets), peaks.count()}, {0}, false);
    Body& body = reduction.body();
    const DType dtype = index_dtype(4 * Integer{image_.count()});
    const Term own = body.load(peaks).as(dtype);
    Term other = own;
    Term is_inside = body.constant(DType::boolean, true);
    for (std::size_t axis = 0; axis < image_.rank(); ++axis) {
      const HostArray steps(ArrayType{dtype, {std::ssize(offsets), 1}});
      for (std::int64_t place = 0; place < std::ssize(offsets); ++place) {
        steps.set(place, Integer{offsets[place][axis]});
      }
      const Term step = body.load(add_literal(steps, context_));
      Body list(context_, peaks.shape);
      const Term index =
          apply(FLOWRUN_OP_FLOORDIV, list.load(peaks), image_.strides[axis]) % image_.shape[axis];
      const Term moved = body.load(list.store(index.as(dtype))) + step;
      is_inside = is_inside & (moved >= 0) & (moved < image_.shape[axis]);
      other = other + step * image_.strides[axis];
    }
    other = select(is_inside, other, own);
    const View heights = image_.flattened();
    const View labels = view_of(names_.at("labels"), context_).flattened();
    const Term tops = (body.look_up(heights, other) > body.look_up(heights, own)) &
                      equal(body.look_up(labels, other), body.look_up(labels, own));
    return view_of(reduction.finish(reduction.accumulate(FLOWRUN_MAX, tops)), context_);
  }

  View highest_first(const View& peaks) {
    return of(peaks, is_float(image_.dtype) ? "peaks[argsort(-ravel(image)[peaks])]"
                                            : "peaks[argsort(~ravel(image)[peaks])]");
  }

  /// A peak stays unless an earlier one that stays is too close. So they are taken in turn, on the
  /// host, which has picked them.
  View spaced(const View& peaks, bool per_object) {
    const double power = to_double(call_.number("p_norm"));
    if (!(power >= 1)) throw invalid("'p_norm' must be 1 or more");
    if (min_distance_ <= 1 || peaks.count() < 2) return peaks;
    // The object counts as one more axis, before the image's.
    const View keys =
        per_object ? of(peaks, "int64(ravel(labels)[peaks]) * size(image) + peaks") : peaks;
    const HostArray found = context_.sizes->elements_of(keys.array, context_);
    const HostArray stays(ArrayType{DType::boolean, peaks.shape});
    SpacedPoints points(image_.shape, min_distance_, power);
    std::int64_t object = 0;
    for (std::int64_t place = 0; const std::int64_t key : found.elements<const std::int64_t>()) {
      if (std::exchange(object, key / image_.count()) != key / image_.count()) points.clear();
      stays.set(place++, points.add(unravel(key % image_.count(), image_.shape)));
    }
    return kept_where(peaks, view_of(add_literal(stays, context_), context_));
  }

  View highest_of(const View& candidates) {
    const View peaks = spaced(highest_first(candidates), false);
    const std::int64_t count =
        std::min(peaks.count(), limit_named("num_peaks").value_or(peaks.count()));
    return view_of(materialize(peaks.sliced(0, 0, count), context_), context_);
  }

  View in_whole_image() {
    if (!has_window()) return highest_of(positions_where("interior & (image > threshold)"));
    names_["size"] = shape_value(box_within(min_distance_));
    names_["is_top"] =
        value(call_.has("footprint")
                  ? "image == maximum_filter(image, footprint=footprint, mode='nearest')"
                  : "image == maximum_filter(image, size, mode='nearest')");
    return highest_of(positions_where("is_top & ~all(is_top) & interior & (image > threshold)"));
  }

  [[nodiscard]] Offsets window_offsets() const {
    if (!call_.has("footprint")) return offsets_in(box_within(min_distance_), {});
    const View footprint = call_.view("footprint");
    if (footprint.rank() != image_.rank()) {
      throw invalid("'footprint' needs the image's {} axes, not {}", image_.rank(),
                    footprint.rank());
    }
    return offsets_in(footprint.shape, members_of(footprint, "footprint", context_));
  }

  /// Those that no element of their own object tops. Each ring of the window is wider than the one
  /// before, and is searched for fewer of them.
  View tops_of_objects(View peaks) {
    Offsets window = window_offsets();
    for (std::int64_t reach = 1; !window.empty(); reach *= 4) {
      const auto near = std::partition(window.begin(), window.end(), [&](const Shape& offset) {
        return reach_of(offset) > reach;
      });
      const Offsets ring(near, window.end());
      window.erase(near, window.end());
      if (!ring.empty()) peaks = kept_where(peaks, inverted(topped(peaks, ring), context_));
    }
    // A flat object has no peaks, but for the elements that an opening takes from it.
    names_["cross"] = connectivity_structure(image_.rank(), 1, context_);
    names_["is_flat"] = value("group_min(image, labels, count) == group_max(image, labels, count)");
    names_["opened"] = value(
        "binary_dilation((labels > 0) & (minimum_filter(labels, footprint=cross, mode='constant') "
        "== maximum_filter(labels, footprint=cross)))");
    return kept_where(peaks, of(peaks, "~(is_flat[ravel(labels)[peaks]] & ravel(opened)[peaks])"));
  }

  View in_each_object() {
    const View labels = call_.view("labels");
    if (is_float(labels.dtype) || labels.shape != image_.shape) {
      throw invalid("'labels' must be bools or integers of the image's shape {}, not {}",
                    to_text(image_.shape), to_text(ArrayType{labels.dtype, labels.shape}));
    }
    const TableLabels low = table_labels(labels, context_);
    names_["labels"] = whole_array(low.labels);
    names_["count"] = integer_value(low.highest + 1);
    names_["labels"] = value("where(interior & (labels > 0), int32(labels), 0)");
    View peaks = positions_where("(labels > 0) & (image > threshold)");
    if (has_window()) peaks = tops_of_objects(peaks);
    peaks = spaced(of(highest_first(peaks), "peaks[argsort(ravel(labels)[peaks])]"), true);
    if (const auto most = limit_named("num_peaks_per_label"); most && peaks.count() > 0) {
      names_["most"] = integer_value(*most);
      names_["own"] = whole_array(of(peaks, "ravel(labels)[peaks]"));
      peaks = kept_where(peaks, of(peaks, "arange(len(own)) - searchsorted(own, own) < most"));
    }
    const bool are_too_many = peaks.count() > limit_named("num_peaks").value_or(peaks.count());
    return are_too_many ? highest_of(of(peaks, "sort(peaks)")) : peaks;
  }

  const Call& call_;
  Context& context_;
  View image_;
  std::int64_t min_distance_;
  std::map<std::string, Value> names_;
};

}  // namespace

Value lower_peak_local_max(const Call& call) { return PeakFinder(call).coordinates(); }

}  // namespace flowrun::ops
