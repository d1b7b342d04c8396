// scikit-image's peak_local_max. A filter finds the candidates, and all else works on a list of
// their positions, which is short.
#include <algorithm>
#include <cmath>

#include "ops/functions/images.hpp"
#include "ops/functions/indexing.hpp"
#include "ops/lowering/known.hpp"
#include "ops/lowering/reduction.hpp"

namespace flowrun::ops {
namespace {

constexpr double most_peak_neighbours = 1 << 22;

/// The steps along each axis to some of an element's neighbours.
using Offsets = std::vector<Shape>;

/// Those elements of a box around its middle, but for the middle, that `is_member` accepts.
Offsets offsets_in(const Shape& box,
                   const std::function<bool(std::int64_t, const Shape&)>& is_member) {
  double count = 1;
  for (const std::int64_t side : box) count *= static_cast<double>(side);
  if (count > most_peak_neighbours) {
    throw invalid("'min_distance' is too large: it spans over {} elements", most_peak_neighbours);
  }
  Offsets offsets;
  for (std::int64_t place = 0; place < element_count(box); ++place) {
    Shape offset = unravel(place, box);
    for (std::size_t axis = 0; axis < box.size(); ++axis) offset[axis] -= box[axis] / 2;
    if (offset != Shape(box.size()) && is_member(place, offset))
      offsets.push_back(std::move(offset));
  }
  return offsets;
}

double norm_of(const Shape& offset, double power) {
  double total = 0;
  for (const std::int64_t step : offset) {
    const auto length = static_cast<double>(std::abs(step));
    total = std::isinf(power) ? std::max(total, length) : total + std::pow(length, power);
  }
  return std::isinf(power) ? total : std::pow(total, 1 / power);
}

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
    Body body(context_, image_.shape);
    names_["interior"] = body.result(~near_border(body, border_widths()));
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

  /// Whether `test` holds for any neighbour of each peak. It gets both positions.
  [[nodiscard]] View any_neighbour(const View& peaks, const Offsets& offsets,
                                   const std::function<Term(Body&, Term, Term)>& test) const {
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
    const Term holds = is_inside & test(body, own, select(is_inside, other, own));
    return view_of(reduction.finish(reduction.accumulate(FLOWRUN_MAX, holds)), context_);
  }

  [[nodiscard]] Term in_one_object(Body& body, Term own, Term other) const {
    const View labels = view_of(names_.at("labels"), context_).flattened();
    return equal(body.look_up(labels, own), body.look_up(labels, other));
  }

  View highest_first(const View& peaks) {
    return of(peaks, is_float(image_.dtype) ? "peaks[argsort(-ravel(image)[peaks])]"
                                            : "peaks[argsort(~ravel(image)[peaks])]");
  }

  /// A peak stays unless an earlier one that stays is too close. Each pass of the loop settles at
  /// least the first one that is wrong, and mostly all of them.
  [[nodiscard]] View spaced(const View& peaks, bool per_object) const {
    const double power = to_double(call_.number("p_norm"));
    if (!(power >= 1)) throw invalid("'p_norm' must be 1 or more");
    if (min_distance_ <= 1 || peaks.count() < 2) return peaks;
    const Offsets close =
        offsets_in(box_within(min_distance_ - 1), [&](std::int64_t, const Shape& offset) {
          return norm_of(offset, power) < static_cast<double>(min_distance_);
        });
    Body list(context_, peaks.shape);
    const Term key = list.load(peaks);
    const Term place = list.position();
    const View places =
        view_of(emit(ir::Scatter{list.program(), FLOWRUN_MIN, image_.count(), key.id, place.id},
                     ArrayType{place.dtype(), {image_.count()}}, context_),
                context_);
    const View all = view_of(filled({DType::boolean, peaks.shape}, true, context_), context_);
    return kept_where(
        peaks, iterated(all, {}, context_, [&](const View& stays) {
          const View is_crowded =
              any_neighbour(peaks, close, [&](Body& body, Term own, Term other) {
                const Term rival = body.look_up(places, other);
                const Term is_earlier = rival < body.index(1, 0).as(rival.dtype());
                const Term beats = is_earlier & body.look_up(stays, select(is_earlier, rival, 0));
                return per_object ? beats & in_one_object(body, own, other) : beats;
              });
          return view_of(expand("~x", {{"x", whole_array(is_crowded)}}, context_), context_);
        }));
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
    if (!call_.has("footprint")) {
      return offsets_in(box_within(min_distance_), [](std::int64_t, const Shape&) { return true; });
    }
    const View footprint = call_.view("footprint");
    const auto flags = known_numbers(whole_array(footprint), context_);
    if (!flags || footprint.rank() != image_.rank()) {
      throw invalid("'footprint' must be known before the run, and have the image's {} axes",
                    image_.rank());
    }
    return offsets_in(footprint.shape,
                      [&](std::int64_t place, const Shape&) { return is_true((*flags)[place]); });
  }

  /// Those that no element of their own object tops. The nearest neighbours rule out most.
  View tops_of_objects(View peaks) {
    const Offsets window = window_offsets();
    Offsets nearest = window;
    std::erase_if(nearest, [](const Shape& offset) { return norm_of(offset, 1) > 1; });
    for (const Offsets& offsets : {nearest, window}) {
      names_["is_topped"] =
          whole_array(any_neighbour(peaks, offsets, [&](Body& body, Term own, Term other) {
            const View flat = image_.flattened();
            return (body.look_up(flat, other) > body.look_up(flat, own)) &
                   in_one_object(body, own, other);
          }));
      peaks = kept_where(peaks, of(peaks, "~is_topped"));
    }
    // A flat object has no peaks, but for the elements that an opening takes from it.
    names_["count"] =
        integer_value(to_integer(value("int64(max(labels)) + 1"), "a label", context_));
    names_["cross"] = connectivity_structure(image_.rank(), 1, context_);
    names_["is_flat"] = value("group_min(image, labels, count) == group_max(image, labels, count)");
    names_["opened"] = value(
        "binary_dilation((labels > 0) & (minimum_filter(labels, footprint=cross, mode='constant') "
        "== "
        "maximum_filter(labels, footprint=cross)))");
    return kept_where(peaks, of(peaks, "~(is_flat[ravel(labels)[peaks]] & ravel(opened)[peaks])"));
  }

  View in_each_object() {
    const View labels = call_.view("labels");
    if (is_float(labels.dtype) || labels.shape != image_.shape) {
      throw invalid("'labels' must be bools or integers of the image's shape {}, not {}",
                    to_text(image_.shape), to_text(ArrayType{labels.dtype, labels.shape}));
    }
    names_["labels"] = whole_array(labels);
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
