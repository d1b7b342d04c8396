#include "formats/views.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "core/text.hpp"

namespace flowrun::formats {
namespace {

/// Where an axis of a view comes from.
struct SourceAxis {
  std::optional<std::size_t> position;  ///< nothing for a new axis of length 1
  bool is_reversed = false;
};

class TransposedReader final : public Reader {
 public:
  /// The source's axes that `order` leaves out have length 1.
  TransposedReader(ReaderPtr source, std::vector<SourceAxis> order)
      : Reader(*source), source_(std::move(source)), order_(std::move(order)) {
    const auto reorder = [&](auto& list, auto of_new_axis) {
      const auto before = std::exchange(list, {});
      for (const SourceAxis& axis : order_)
        list.push_back(axis.position ? before[*axis.position] : of_new_axis);
    };
    reorder(type.shape, 1);
    if (!block_shape.empty()) reorder(block_shape, 1);
    if (!axes.spacing.empty()) reorder(axes.spacing, 1);
  }

  void read(const Box& box, std::byte* into) const override {
    const Shape& shape = source_->type.shape;
    Box stored{Shape(shape.size()), Shape(shape.size(), 1)};
    Strides steps(shape.size());
    const Strides strides = dense_strides(box.count);
    for (std::size_t axis = 0; axis < order_.size(); ++axis) {
      const auto& [position, is_reversed] = order_[axis];
      if (!position) continue;
      stored.start[*position] = is_reversed ? shape[*position] - box.end(axis) : box.start[axis];
      stored.count[*position] = box.count[axis];
      steps[*position] = is_reversed ? -strides[axis] : strides[axis];
      if (is_reversed) into += (box.count[axis] - 1) * strides[axis] * size_of(type.dtype);
    }
    read_stored(stored, into, steps);
  }

 private:
  /// Reads a box of the source to places that are `steps` elements apart. It is halved until its
  /// elements are in order there, fit the cache, or lie in one of the source's blocks.
  void read_stored(const Box& box, std::byte* into, const Strides& steps) const {
    constexpr std::int64_t fits_the_cache = 512 << 10;
    const std::int64_t bytes = size_of(type.dtype);
    const Strides dense = dense_strides(box.count);
    bool is_in_order = true;
    for (std::size_t axis = 0; axis < dense.size(); ++axis)
      is_in_order = is_in_order && (box.count[axis] == 1 || steps[axis] == dense[axis]);
    if (is_in_order) return source_->read(box, into);

    const Shape block =
        source_->block_shape.empty() ? Shape(dense.size(), 1) : source_->block_shape;
    const Box touched = blocks_touched(box, block);
    if (box.elements() * bytes <= fits_the_cache || touched.elements() == 1) {
      const HostArray part({type.dtype, box.count});
      source_->read(box, part.data());
      return copy_strided(part.data(), dense, into, steps, box.count, bytes);
    }
    std::size_t axis = 0;
    while (touched.count[axis] == 1) ++axis;
    const std::int64_t middle = (touched.start[axis] + touched.count[axis] / 2) * block[axis];
    const auto [first, second] = box.cut(axis, middle);
    read_stored(first, into, steps);
    read_stored(second, into + first.count[axis] * steps[axis] * bytes, steps);
  }

  ReaderPtr source_;
  std::vector<SourceAxis> order_;
};

/// Finds, for each letter that a job asks for, the axis of a file that it means.
class AxisMatch {
 public:
  AxisMatch(const Reader& source, std::string_view wanted)
      : names_(source.axes.names),
        shape_(source.type.shape),
        wanted_(wanted),
        order_(wanted.size()) {
    for (std::size_t axis = 0; axis < names_.size(); ++axis) {
      if (shape_[axis] != 1 || names_[axis] == 'Y' || names_[axis] == 'X')
        give(axis, upper(names_[axis]));
    }
    // People say C for the colours of a pixel.
    for (std::size_t axis = 0; axis < names_.size(); ++axis) {
      if (shape_[axis] != 1 && upper(names_[axis]) == 'S') give(axis, 'C');
    }
    give_leftovers(false);
    for (std::size_t axis = 0; axis < names_.size(); ++axis) give(axis, upper(names_[axis]));
    give_leftovers(false);
    give_leftovers(true);
  }

  [[nodiscard]] const std::vector<SourceAxis>& order() const { return order_; }

  /// Why the letters do not fit the file; empty where they do.
  [[nodiscard]] std::string objection() const {
    for (std::size_t axis = 0; axis < names_.size(); ++axis) {
      if (shape_[axis] == 1 || is_taken(axis)) continue;
      return is_unnamed(axis) ? "needs one letter for each axis without a name, and no more"
                              : fmt::format("leaves out {}", names_[axis]);
    }
    for (std::size_t place = 0; place < wanted_.size(); ++place) {
      const char letter = wanted_[place];
      if (letter != 'Q' && wanted_.find(letter) != place) return fmt::format("repeats {}", letter);
      if (!order_[place].position && std::string_view("TZCSQ").find(letter) == wanted_.npos)
        return fmt::format("has the unknown letter '{}'", letter);
    }
    return {};
  }

  static char upper(char name) {
    return name >= 'a' && name <= 'z' ? static_cast<char>(name - 'a' + 'A') : name;
  }

 private:
  [[nodiscard]] bool is_unnamed(std::size_t axis) const {
    return names_[axis] == 'Q' || names_[axis] != upper(names_[axis]);
  }

  [[nodiscard]] bool is_taken(std::size_t axis) const {
    return std::ranges::count(order_, std::optional(axis), &SourceAxis::position) > 0;
  }

  void give(std::size_t axis, char letter) {
    const std::size_t place = wanted_.find(letter);
    if (letter != 'Q' && place != wanted_.npos && !order_[place].position && !is_taken(axis))
      order_[place].position = axis;
  }

  /// The unnamed axes take the letters that are left in turn, where there are just as many.
  void give_leftovers(bool also_to_short_axes) {
    std::vector<std::size_t> axes;
    for (std::size_t axis = 0; axis < names_.size(); ++axis) {
      if (is_unnamed(axis) && !is_taken(axis) && (also_to_short_axes || shape_[axis] != 1))
        axes.push_back(axis);
    }
    if (std::ranges::count(order_, std::optional<std::size_t>(), &SourceAxis::position) !=
        std::ssize(axes))
      return;
    auto next = axes.begin();
    for (std::size_t place = 0; place < order_.size() && next != axes.end(); ++place) {
      const bool is_letter = wanted_[place] >= 'A' && wanted_[place] <= 'Z';
      if (!order_[place].position && is_letter) order_[place].position = *next++;
    }
  }

  const std::string& names_;
  const Shape& shape_;
  std::string_view wanted_;
  std::vector<SourceAxis> order_;
};

std::string uppercase_axes(std::string_view names) {
  std::string upper(names);
  std::ranges::transform(upper, upper.begin(), AxisMatch::upper);
  return upper;
}

class CalibratedReader final : public Reader {
 public:
  CalibratedReader(ReaderPtr source, Calibration calibration)
      : Reader(*source), source_(std::move(source)), calibration_(std::move(calibration)) {
    type.dtype = calibration_.dtype;
  }

  void read(const Box& box, std::byte* into) const override {
    source_->read(box, into);
    // From the end, because a value takes at least the room of its stored number.
    for (std::int64_t end = box.elements(); end > 0; end -= block_length) {
      const std::int64_t first = std::max<std::int64_t>(end - block_length, 0);
      const auto count = static_cast<std::size_t>(end - first);
      std::array<double, block_length> block;
      const std::span values(block.data(), count);
      visit_dtype(source_->type.dtype, [&](auto zero) {
        widen(reinterpret_cast<const decltype(zero)*>(into) + first, values);
      });
      for (double& value : values) {
        value = calibration_.curve ? calibration_.curve(value)
                                   : value * calibration_.scale + calibration_.offset;
      }
      const auto store = [&]<class Value>(Value) {
        std::ranges::transform(values, reinterpret_cast<Value*>(into) + first,
                               [](double value) { return static_cast<Value>(value); });
      };
      if (type.dtype == DType::int16) store(std::int16_t{});
      if (type.dtype == DType::float32) store(float{});
      if (type.dtype == DType::float64) store(double{});
    }
  }

 private:
  static constexpr std::int64_t block_length = 1024;

  template <class Stored>
  void widen(const Stored* stored, std::span<double> values) const {
    for (std::size_t k = 0; k < values.size(); ++k) values[k] = static_cast<double>(stored[k]);
    using Limits = std::numeric_limits<Stored>;
    for (const long double marker : calibration_.missing) {
      const bool can_be_stored =
          !Limits::is_integer ||
          (marker >= Limits::lowest() && marker <= Limits::max() && marker == std::trunc(marker));
      if (!can_be_stored) continue;
      const auto missing = static_cast<Stored>(marker);
      for (std::size_t k = 0; k < values.size(); ++k)
        values[k] = stored[k] == missing ? std::numeric_limits<double>::quiet_NaN() : values[k];
    }
  }

  ReaderPtr source_;
  Calibration calibration_;
};

}  // namespace

std::string sizes_text(std::string_view names, const Shape& shape) {
  std::vector<std::string> sizes;
  for (std::size_t axis = 0; axis < names.size(); ++axis)
    sizes.push_back(fmt::format("{}={}", AxisMatch::upper(names[axis]), shape[axis]));
  return joined(sizes);
}

ReaderPtr with_axes(ReaderPtr source, std::string_view wanted, const std::string& path,
                    const InputSpec& spec) {
  const std::string letters = uppercase_axes(wanted);
  if (letters.size() > max_rank)
    throw invalid("`axes: {}` has more than {} letters", wanted, max_rank);
  const AxisMatch match(*source, letters);
  if (const std::string objection = match.objection(); !objection.empty()) {
    throw ambiguous(
        spec,
        {{"axes: " + uppercase_axes(source->axes.names), "or these letters in another order"}},
        "`axes: {}` {}: {} has {}", wanted, objection, path,
        sizes_text(source->axes.names, source->type.shape));
  }
  // The step of 1 along an unnamed axis is none in space or time.
  for (std::size_t place = 0; !source->axes.spacing.empty() && place < letters.size(); ++place) {
    const std::optional<std::size_t> axis = match.order()[place].position;
    const bool is_renamed = axis && source->axes.names[*axis] != letters[place];
    if (is_renamed && source->type.shape[*axis] > 1 &&
        std::string_view("TZ").find(letters[place]) != letters.npos)
      source->axes.spacing[*axis] = NAN;
  }
  if (letters != source->axes.names)
    source = std::make_unique<TransposedReader>(std::move(source), match.order());
  source->axes.names = letters;
  return source;
}

ReaderPtr upright(ReaderPtr source, int orientation, std::size_t row_axis) {
  if (orientation < 2 || orientation > 8) return source;
  std::vector<SourceAxis> order(source->type.shape.size());
  for (std::size_t axis = 0; axis < order.size(); ++axis) order[axis].position = axis;
  const auto is_among = [&](std::string_view digits) {
    return digits.find(static_cast<char>('0' + orientation)) != digits.npos;
  };
  order[row_axis].is_reversed = is_among("3467");
  order[row_axis + 1].is_reversed = is_among("2378");
  if (is_among("5678")) std::swap(order[row_axis], order[row_axis + 1]);
  return std::make_unique<TransposedReader>(std::move(source), std::move(order));
}

ReaderPtr calibrated(ReaderPtr source, Calibration calibration) {
  return std::make_unique<CalibratedReader>(std::move(source), std::move(calibration));
}

Packing::Packing(const std::function<Attribute(const char* name)>& attribute, DType stored,
                 std::string title)
    : stored_(stored), title_(std::move(title)) {
  if (is_signed(stored) && lowercase(attribute("_Unsigned").text) == "true") {
    stored_ = *dtype_named(fmt::format("u{}", name_of(stored)));
    attributes_.emplace_back("_Unsigned");
  }
  calibration_.scale = coefficient(attribute("scale_factor"), "scale_factor", 1);
  calibration_.offset = coefficient(attribute("add_offset"), "add_offset", 0);
  for (const char* name : {"_FillValue", "missing_value"}) {
    for (const long double marker : attribute(name).numbers) {
      if (std::isnan(marker)) continue;
      const bool wraps = stored_ != stored && marker < 0;
      calibration_.missing.push_back(
          marker + (wraps ? std::ldexp(1.0L, static_cast<int>(8 * size_of(stored))) : 0));
      attributes_.push_back(fmt::format("{} = {}", name, static_cast<double>(marker)));
    }
  }
}

double Packing::coefficient(const Attribute& attribute, const char* name, double neutral) {
  if (attribute.element_bytes == 0) return neutral;
  if (attribute.numbers.size() != 1) {
    unusable_ = fmt::format("a {} that is not one number", name);
    return neutral;
  }
  const auto number = static_cast<double>(attribute.numbers.front());
  has_double_coefficient_ = has_double_coefficient_ || attribute.element_bytes > 4;
  if (number != neutral) attributes_.push_back(fmt::format("{} = {:.7g}", name, number));
  return number;
}

void Packing::add_marker(const std::byte* element) {
  if (!is_computed(stored_)) return;
  visit_dtype(stored_, [&](auto marker) {
    std::memcpy(&marker, element, sizeof marker);
    calibration_.missing.push_back(static_cast<long double>(marker));
  });
}

void Packing::require_choice(const InputSpec& spec) const {
  if (!spec.decode && (!attributes_.empty() || !unusable_.empty())) {
    std::vector<Reading> readings{{"decode: false", "the stored numbers"}};
    if (unusable_.empty())
      readings.insert(readings.begin(), {"decode: true", "the values, with NaN where missing"});
    throw ambiguous(spec, readings, "the numbers of {} are not its values: it has {}", title_,
                    unusable_.empty() ? joined(attributes_) : unusable_);
  }
  if (spec.decode == true && !unusable_.empty()) {
    throw ambiguous(spec, {{"decode: false", "the stored numbers"}}, "{} has {}", title_,
                    unusable_);
  }
}

ReaderPtr Packing::apply(ReaderPtr reader, const InputSpec& spec) const {
  reader->type.dtype = stored_;
  if (calibration_.scale == 1 && calibration_.offset == 0 && calibration_.missing.empty())
    return reader;
  if (!is_computed(stored_)) {
    throw ambiguous(spec, {{"decode: false", "the stored numbers"}},
                    "{} holds {}, which flowrun does not unpack", title_, name_of(stored_));
  }
  Calibration calibration = calibration_;
  const bool fits_float32 = stored_ == DType::float32 || size_of(stored_) <= 2;
  if (fits_float32 && !has_double_coefficient_ && spec.dtype != DType::float64)
    calibration.dtype = DType::float32;
  return calibrated(std::move(reader), std::move(calibration));
}

}  // namespace flowrun::formats
