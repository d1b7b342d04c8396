#include "batch/show.hpp"

#include <algorithm>
#include <cmath>
#include <deque>

#include "core/dates.hpp"
#include "core/text.hpp"
#include "report/text.hpp"

namespace flowrun::batch {
namespace {

constexpr std::int64_t table_rows = 10;

template <class Element>
std::string element_text(Element value) {
  if constexpr (std::is_same_v<Element, bool>) {
    return value ? "True" : "False";
  } else if constexpr (std::is_integral_v<Element>) {
    return std::to_string(value);
  } else {
    return fmt::format("{:.7g}", value);
  }
}

/// How many items are shown at each end of an axis that has this many axes after it.
std::int64_t shown_at_ends(std::size_t inner_axes) { return inner_axes < 2 ? 3 : 1; }

/// As NumPy prints them, with each row on a line of its own.
std::string bracketed(const std::vector<std::string>& items, std::size_t axis, std::size_t rank) {
  return '[' + joined(items, axis + 1 == rank ? ", " : ",\n" + std::string(axis + 3, ' ')) + ']';
}

std::pair<double, double> parts_at(const HostArray& complex, std::int64_t position) {
  return visit_dtype(part_dtype(complex.dtype()), [&]<class Part>(Part) {
    const Part* parts = reinterpret_cast<const Part*>(complex.data()) + 2 * position;
    return std::pair<double, double>(parts[0], parts[1]);
  });
}

/// Of the part that starts at `position` and has the axes from `axis` on.
std::string corners_text(const formats::OutputPart& part, const HostArray& array,
                         std::int64_t position, std::size_t axis) {
  const Shape& shape = array.shape();
  if (axis == shape.size() && is_complex(array.dtype())) {
    const auto [real, imaginary] = parts_at(array, position);
    return fmt::format("{:.7g}{:+.7g}j", real, imaginary);
  }
  if (axis == shape.size()) {
    if (array.dtype() == DType::float16) return element_text(to_double(array.at(position)));
    if (part.words) return part.words->at(array.elements<std::int32_t>()[position]);
    if (part.is_date) return date_text(array.elements<double>()[position]);
    return visit_dtype(array.dtype(), [&]<class Element>(Element) {
      return element_text(array.elements<Element>()[position]);
    });
  }
  const std::int64_t stride = element_count(std::span(shape).subspan(axis + 1));
  const std::int64_t ends = shown_at_ends(shape.size() - axis - 1);
  std::vector<std::string> items;
  for (std::int64_t k = 0; k < shape[axis]; ++k) {
    if (k == ends && shape[axis] > 2 * ends) {
      items.emplace_back("...");
      k = shape[axis] - ends;
    }
    items.push_back(corners_text(part, array, position + k * stride, axis + 1));
  }
  return bracketed(items, axis, shape.size());
}

class ArrayDisplay final : public Sink {
 public:
  explicit ArrayDisplay(const formats::OutputPart& part) : part_(part) {}

  void take(std::int64_t first_row, std::span<const HostArray> rows) override {
    const HostArray& array = rows.front();
    type_ = array.type();
    if (!part_.words) measure(array);
    if (type_.shape.empty()) {
      head_ = {corners_text(part_, array, 0, 0)};
      return;
    }
    const std::int64_t count = std::exchange(type_.shape[0], first_row + type_.shape[0]);
    const std::int64_t ends = shown_at_ends(type_.shape.size() - 1);
    const std::int64_t head = part_.is_from_table ? table_rows : ends;
    for (std::int64_t row = 0; row < count; ++row) {
      if (first_row + row >= head) row = std::max(row, count - ends);
      std::string text = corners_text(part_, array, row * (array.type().count() / count), 1);
      (first_row + row < head ? head_ : tail_).push_back(std::move(text));
      if (std::ssize(tail_) > ends) tail_.erase(tail_.begin());
    }
  }
  bool end_pass() override {
    is_whole_ = true;
    return false;
  }

  [[nodiscard]] bool is_whole() const { return is_whole_; }
  [[nodiscard]] const Shape& shape() const { return type_.shape; }
  [[nodiscard]] std::string kind() const {
    return part_.words ? "text" : part_.is_date ? "date" : std::string(name_of(type_.dtype));
  }
  [[nodiscard]] const std::vector<std::string>& head() const { return head_; }

  [[nodiscard]] std::string text() const {
    if (type_.shape.empty())
      return fmt::format("{}\n  {}\n", kind() + to_text(shape()), head_.front());
    std::vector<std::string> facts;
    if (least_)
      facts.push_back(fmt::format("least {}, greatest {}", least_->second, greatest_->second));
    if (is_float(type_.dtype) || !is_computed(type_.dtype))
      facts.push_back(fmt::format("{} NaN", nan_));
    std::vector<std::string> items = head_;
    if (std::ssize(head_) + std::ssize(tail_) < type_.shape[0]) items.emplace_back("...");
    items.insert(items.end(), tail_.begin(), tail_.end());
    facts.insert(facts.begin(), kind() + to_text(shape()));
    return fmt::format("{}\n  {}\n", joined(facts), bracketed(items, 0, type_.shape.size()));
  }

 private:
  using Extreme = std::optional<std::pair<long double, std::string>>;

  /// Complex numbers have no order, so only their NaN are counted.
  void measure(const HostArray& array) {
    const std::int64_t count = array.type().count();
    if (is_complex(array.dtype())) {
      for (std::int64_t k = 0; k < count; ++k) {
        const auto [real, imaginary] = parts_at(array, k);
        nan_ += std::isnan(real) || std::isnan(imaginary) ? 1 : 0;
      }
    } else if (array.dtype() == DType::float16) {
      std::vector<double> values;
      for (std::int64_t k = 0; k < count; ++k) values.push_back(to_double(array.at(k)));
      measure(std::span(values));
    } else {
      visit_dtype(array.dtype(),
                  [&]<class Element>(Element) { measure(array.elements<Element>()); });
    }
  }

  template <class Element>
  void measure(std::span<Element> elements) {
    const auto is_number = [](Element value) { return !std::isnan(static_cast<double>(value)); };
    const auto first = std::ranges::find_if(elements, is_number);
    nan_ += std::ssize(elements) - std::ranges::count_if(elements, is_number);
    if (first == elements.end()) return;
    const auto text_of = [&](Element value) {
      return part_.is_date ? date_text(static_cast<double>(value)) : element_text(value);
    };
    Element low = *first;
    Element high = *first;
    for (const Element value : elements) {
      low = value < low ? value : low;
      high = value > high ? value : high;
    }
    if (!least_ || low < least_->first) least_.emplace(low, text_of(low));
    if (!greatest_ || high > greatest_->first) greatest_.emplace(high, text_of(high));
  }

  const formats::OutputPart& part_;
  ArrayType type_;
  std::vector<std::string> head_;
  std::vector<std::string> tail_;
  Extreme least_;
  Extreme greatest_;
  std::int64_t nan_ = 0;
  bool is_whole_ = false;
};

class Display final : public formats::OutputWriter {
 public:
  Display(formats::OutputSpec spec, std::string& text) : spec_(std::move(spec)), text_(text) {
    for (const formats::OutputPart& part : spec_.parts) arrays_.emplace_back(part);
  }

  Sink& sink(std::size_t delivery) override { return arrays_[delivery]; }

  std::vector<formats::WrittenFile> close() override {
    if (!std::ranges::all_of(arrays_, &ArrayDisplay::is_whole)) return {};
    if (std::ranges::all_of(arrays_, [&](const auto& array) { return is_column(array); })) {
      text_ += fmt::format("{}: {}", spec_.path, table_text());
      return {};
    }
    for (std::size_t k = 0; k < arrays_.size(); ++k) {
      const std::string& name = spec_.parts[k].name;
      text_ +=
          fmt::format("{}{}{}: {}", spec_.path, name.empty() ? "" : ".", name, arrays_[k].text());
    }
    return {};
  }

 private:
  /// Several results may hold tables of different lengths.
  [[nodiscard]] bool is_column(const ArrayDisplay& array) const {
    return std::ranges::all_of(spec_.parts, &formats::OutputPart::is_from_table) &&
           array.shape().front() == arrays_.front().shape().front();
  }

  [[nodiscard]] std::string table_text() const {
    const std::int64_t rows = arrays_.front().shape().front();
    report::Table table(2 + std::min(rows, table_rows));
    for (std::size_t k = 0; k < arrays_.size(); ++k) {
      table[0].push_back(spec_.parts[k].name);
      table[1].push_back(arrays_[k].kind());
      for (std::size_t row = 2; row < table.size(); ++row)
        table[row].push_back(arrays_[k].head()[row - 2]);
    }
    return fmt::format("a table of {}\n{}{}", report::counted(rows, "row"), report::aligned(table),
                       rows > table_rows ? "  ...\n" : "");
  }

  formats::OutputSpec spec_;
  std::string& text_;
  std::deque<ArrayDisplay> arrays_;
};

}  // namespace

std::unique_ptr<formats::OutputWriter> open_display(const formats::OutputSpec& spec,
                                                    std::string& text) {
  return std::make_unique<Display>(spec, text);
}

}  // namespace flowrun::batch
