#include "report/plot/writer.hpp"

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "formats/checksum.hpp"
#include "formats/io/file.hpp"
#include "report/plot/svg.hpp"

namespace flowrun::report::plot {
namespace {

constexpr std::int64_t block_size = 4096;

/// Elements from `first` on, `stride` apart.
void read_doubles(const HostArray& array, std::int64_t first, std::int64_t stride,
                  std::span<double> into) {
  visit_dtype(array.dtype(), [&]<class Element>(Element) {
    const Element* element = array.elements<Element>().data() + first;
    for (std::int64_t k = 0; k < std::ssize(into); ++k)
      into[k] = static_cast<double>(element[k * stride]);
  });
}

/// Hands `take` all elements, a block at a time.
void for_each_block(const HostArray& array, const std::function<void(std::span<double>)>& take) {
  const std::int64_t count = array.type().count();
  std::vector<double> block;
  for (std::int64_t first = 0; first < count; first += block_size) {
    block.resize(std::min(block_size, count - first));
    read_doubles(array, first, 1, block);
    take(block);
  }
}

/// The texts along one axis, in the order in which they first come.
class Categories {
 public:
  /// Replaces positions among the words by places along the axis. Without words it does nothing.
  void place(std::span<double> values,
             const std::shared_ptr<const std::vector<std::string>>& words) {
    if (!words) return;
    const std::lock_guard lock(mutex_);
    for (double& value : values) {
      const auto [entry, is_new] =
          places_.try_emplace(words->at(static_cast<std::size_t>(value)), names_.size());
      if (is_new) names_.emplace_back(entry->first);
      value = static_cast<double>(entry->second);
    }
  }
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }

 private:
  std::mutex mutex_;
  std::unordered_map<std::string_view, std::size_t> places_;
  std::vector<std::string> names_;
};

/// Each part has one of these, and they may run at the same time.
class Collector : public Sink {
 public:
  bool end_pass() override {
    is_whole = true;
    return false;
  }
  virtual void add_to(Plot& plot) = 0;

  bool is_whole = false;
  std::int64_t left_out = 0;  ///< values that a logarithmic axis cannot show

 protected:
  void to_places(std::span<double> values, const Axis& axis) {
    if (!axis.is_logarithmic) return;
    for (double& value : values) {
      left_out += value <= 0 ? 1 : 0;
      value = std::log10(value);
    }
  }
};

class PointCollector final : public Collector {
 public:
  PointCollector(const Spec& spec, const Part& part, Categories& x, Categories& y)
      : spec_(spec), part_(part), x_texts_(x), y_texts_(y) {}

  void take(std::int64_t first_row, std::span<const HostArray> rows) override {
    const Shape& shape = rows.front().shape();
    const std::int64_t columns = shape.size() > 1 ? shape[1] : 1;
    for (auto column = std::ssize(series_); column < columns; ++column) {
      const std::string numbered =
          fmt::format("{} {}", part_.name.empty() ? "column" : part_.name, column);
      series_.emplace_back(columns > 1 ? numbered : part_.name, spec_.kind == Kind::line);
    }
    for (std::int64_t row = 0; row < shape[0]; row += block_size) {
      const std::int64_t count = std::min(block_size, shape[0] - row);
      for (std::int64_t column = 0; column < columns; ++column) {
        // An array that lacks an axis serves all along it.
        const auto read = [&](const HostArray& array, std::vector<double>& into) {
          const std::size_t rank = array.shape().size();
          const std::int64_t stride = rank > 1 ? columns : static_cast<std::int64_t>(rank);
          into.resize(count);
          read_doubles(array, row * stride + (rank > 1 ? column : 0), stride, into);
        };
        read(rows[0], y_);
        if (part_.has_x) {
          read(rows[1], x_);
        } else {
          x_.resize(count);
          for (std::int64_t k = 0; k < count; ++k) x_[k] = static_cast<double>(first_row + row + k);
        }
        if (part_.has_errors) read(rows.back(), errors_);
        add_block(series_[column]);
      }
    }
  }

  void add_to(Plot& plot) override {
    for (Series& series : series_) plot.series.emplace_back(std::move(series)).finish();
  }

 private:
  void add_block(Series& series) {
    x_texts_.place(x_, part_.x_words);
    y_texts_.place(y_, part_.y_words);
    if (part_.has_errors) values_ = y_;
    to_places(x_, spec_.x);
    to_places(y_, spec_.y);
    for (std::size_t k = 0; k < y_.size(); ++k) {
      series.add(x_[k], y_[k]);
      if (!part_.has_errors) continue;
      ErrorBar bar{x_[k], values_[k] - std::abs(errors_[k]), values_[k] + std::abs(errors_[k])};
      if (!std::isfinite(x_[k]) || !std::isfinite(y_[k]) || !std::isfinite(bar.high)) continue;
      if (spec_.y.is_logarithmic)
        bar = {bar.x, std::log10(std::max(bar.low, 0.0)), std::log10(bar.high)};
      series.add_bar(bar);
    }
  }

  const Spec& spec_;
  const Part& part_;
  Categories& x_texts_;
  Categories& y_texts_;
  std::vector<Series> series_;
  std::vector<double> x_;
  std::vector<double> y_;
  std::vector<double> values_;
  std::vector<double> errors_;
};

/// Equal bins follow from the range of the samples. Few of them are kept until that is known, and
/// more are asked for again.
class SampleCollector final : public Collector {
 public:
  SampleCollector(const Spec& spec, const Part& part, Categories& texts)
      : spec_(spec), part_(part), texts_(texts), bars_{.name = part.name, .edges = spec.edges} {
    to_places(bars_.edges, spec.x);
    if (!bars_.edges.empty()) bars_.counts.resize(bars_.edges.size() - 1);
  }

  void take(std::int64_t /*first_row*/, std::span<const HostArray> rows) override {
    are_whole_ = !is_float(rows.front().dtype()) && !spec_.x.is_logarithmic;
    for_each_block(rows.front(), [&](std::span<double> values) {
      texts_.place(values, part_.x_words);
      to_places(values, spec_.x);
      if (!bars_.edges.empty()) return count(values);
      for (const double value : values) {
        if (!std::isfinite(value)) continue;
        span_.take(value);
        if (++samples_ <= most_kept) kept_.push_back(value);
      }
    });
  }

  bool end_pass() override {
    if (!bars_.edges.empty()) return Collector::end_pass();
    choose_edges();
    if (samples_ > most_kept) {
      left_out = 0;
      return true;
    }
    count(kept_);
    return Collector::end_pass();
  }

  void add_to(Plot& plot) override { plot.histograms.push_back(std::move(bars_)); }

 private:
  static constexpr std::int64_t most_kept = 1 << 20;

  void choose_edges() {
    auto [low, high] = span_.is_empty() ? Span{0, 1} : span_;
    std::int64_t bins = spec_.bins;
    if (bins == 0) bins = std::clamp<std::int64_t>(std::llround(std::sqrt(samples_)), 10, 100);
    if (part_.x_words) bins = std::llround(high - low + 1);
    if (part_.x_words || (spec_.bins == 0 && are_whole_)) {
      // Bins that held now two integers and now three would look like a comb.
      const double width = std::ceil((high - low + 1) / static_cast<double>(bins));
      bins = std::llround(std::ceil((high - low + 1) / width));
      low -= 0.5;
      high = low + static_cast<double>(bins) * width;
    } else if (low == high) {
      low -= 0.5;
      high += 0.5;
    }
    const double half_step = (high / 2 - low / 2) / static_cast<double>(bins);
    for (std::int64_t k = 0; k < bins; ++k)
      bars_.edges.push_back(2 * (static_cast<double>(k) * half_step + low / 2));
    bars_.edges.push_back(high);
    bars_.counts.resize(bins);
  }

  /// As in NumPy, the last bin has both its edges.
  void count(std::span<const double> values) {
    const std::vector<double>& edges = bars_.edges;
    const auto last = static_cast<double>(bars_.counts.size() - 1);
    const double scale = (last + 1) / (edges.back() - edges.front());
    for (const double value : values) {
      if (!(value >= edges.front() && value <= edges.back())) continue;
      auto bin = static_cast<std::size_t>(std::min(last, (value - edges.front()) * scale));
      if (value < edges[bin] || value >= edges[bin + 1]) {
        bin = static_cast<std::size_t>(std::upper_bound(edges.begin(), edges.end() - 1, value) -
                                       edges.begin() - 1);
      }
      ++bars_.counts[bin];
    }
  }

  const Spec& spec_;
  const Part& part_;
  Categories& texts_;
  Histogram bars_;
  Span span_;
  bool are_whole_ = false;
  std::int64_t samples_ = 0;
  std::vector<double> kept_;
};

/// A large image keeps the least and the greatest value of each block of pixels, and shows the one
/// that is farther from the mean of all. So a lone hot or dead pixel stays in sight.
class PixelCollector final : public Collector {
 public:
  void take(std::int64_t first_row, std::span<const HostArray> rows) override {
    const Shape& shape = rows.front().shape();
    columns_ = shape[1];
    rows_ = first_row + shape[0];
    if (columns_ == 0) return;
    const std::int64_t step = (columns_ - 1) / most_blocks + 1;
    width_ = (columns_ - 1) / step + 1;
    std::vector<double> line(columns_);
    for (std::int64_t row = first_row; row < rows_; ++row) {
      if (row / row_step_ == 4 * most_blocks) merge_rows(2);
      blocks_.resize((row / row_step_ + 1) * width_);
      read_doubles(rows.front(), (row - first_row) * columns_, 1, line);
      Span* block = &blocks_[row / row_step_ * width_];
      for (std::int64_t first = 0; first < columns_; first += step, ++block) {
        for (const double value :
             std::span(line).subspan(first, std::min(step, columns_ - first))) {
          block->take(value);
          if (!std::isfinite(value)) continue;
          finite_.take(value);
          sum_ += value;
          ++count_;
        }
      }
    }
  }

  void add_to(Plot& plot) override {
    if (!blocks_.empty()) merge_rows((std::ssize(blocks_) / width_ - 1) / most_blocks + 1);
    const auto width = static_cast<double>(std::max<std::int64_t>(columns_, 1));
    const auto height = static_cast<double>(std::max<std::int64_t>(rows_, 1));
    Image& image = plot.image.emplace(Image{.width = width_,
                                            .x = {-0.5, width - 0.5},
                                            .y = {height - 0.5, -0.5},
                                            .colours = finite_.is_empty() ? Span{0, 1} : finite_});
    if (height < 4 * width && width < 4 * height) image.aspect = height / width;
    const double mean = sum_ / static_cast<double>(count_);
    for (const Span& block : blocks_) {
      image.values.push_back(block.is_empty()                       ? NAN
                             : mean - block.low > block.high - mean ? block.low
                                                                    : block.high);
    }
  }

 private:
  /// No more than are shown, so that a viewer need not leave any out.
  static constexpr std::int64_t most_blocks = 512;

  void merge_rows(std::int64_t factor) {
    std::vector<Span> merged(((std::ssize(blocks_) / width_ - 1) / factor + 1) * width_);
    for (std::int64_t k = 0; k < std::ssize(blocks_); ++k)
      merged[k / width_ / factor * width_ + k % width_].take(blocks_[k]);
    blocks_ = std::move(merged);
    row_step_ *= factor;
  }

  std::int64_t rows_ = 0;
  std::int64_t columns_ = 0;
  std::int64_t width_ = 0;
  std::int64_t row_step_ = 1;
  std::vector<Span> blocks_;
  Span finite_;
  double sum_ = 0;
  std::int64_t count_ = 0;
};

/// For an image's `extent`, `low` or `high`, which follow its pixels.
class LimitCollector final : public Collector {
 public:
  explicit LimitCollector(Part::Role role) : role_(role) {}

  void take(std::int64_t /*first_row*/, std::span<const HostArray> rows) override {
    for_each_block(rows.front(), [&](std::span<double> values) {
      values_.insert(values_.end(), values.begin(), values.end());
    });
  }

  void add_to(Plot& plot) override {
    if (!std::ranges::all_of(values_, [](double value) { return std::isfinite(value); })) {
      throw wrong(
          "the plot's '{}' is not finite; leave it out, or use nanmin, nanmax or nanpercentile",
          role_ == Part::Role::extent ? "extent"
          : role_ == Part::Role::low  ? "low"
                                      : "high");
    }
    Image& image = *plot.image;
    if (role_ == Part::Role::low) image.colours.low = values_.front();
    if (role_ == Part::Role::high) image.colours.high = values_.front();
    if (role_ != Part::Role::extent) return;
    image.x = {values_[0], values_[1]};
    image.y = {values_[2], values_[3]};
    const double aspect = std::abs((values_[3] - values_[2]) / (values_[1] - values_[0]));
    image.aspect = aspect < 4 && aspect > 0.25 ? std::optional(aspect) : std::nullopt;
  }

 private:
  Part::Role role_;
  std::vector<double> values_;
};

class PlotWriter final : public formats::OutputWriter {
 public:
  PlotWriter(Spec spec, std::filesystem::path folder)
      : spec_(std::move(spec)), folder_(std::move(folder)) {
    for (const Part& part : spec_.parts) collectors_.push_back(collector_for(part));
  }

  Sink& sink(std::size_t delivery) override { return *collectors_[delivery]; }

  std::vector<formats::WrittenFile> close() override {
    if (!std::ranges::all_of(collectors_, &Collector::is_whole)) return {};
    Plot plot{.title = spec_.title, .x = spec_.x, .y = spec_.y};
    plot.x.categories = x_texts_.names();
    plot.y.categories = y_texts_.names();
    std::int64_t left_out = 0;
    for (const auto& collector : collectors_) {
      collector->add_to(plot);
      left_out += collector->left_out;
    }
    if (plot.image) plot.image->palette = spec_.palette;
    if (left_out > 0)
      plot.footnote = fmt::format("Left out: {} of 0 or less", counted(left_out, "value"));
    const std::string text = to_svg(plot).html;
    std::filesystem::create_directories((folder_ / spec_.path).parent_path());
    formats::OutFile file(folder_ / spec_.path, spec_.path);
    file.append(text);
    file.close();
    return {{spec_.path, formats::checksum_of_bytes(text)}};
  }

 private:
  [[nodiscard]] std::unique_ptr<Collector> collector_for(const Part& part) {
    switch (part.role) {
      case Part::Role::points:
        return std::make_unique<PointCollector>(spec_, part, x_texts_, y_texts_);
      case Part::Role::samples: return std::make_unique<SampleCollector>(spec_, part, x_texts_);
      case Part::Role::pixels: return std::make_unique<PixelCollector>();
      default: return std::make_unique<LimitCollector>(part.role);
    }
  }

  Spec spec_;
  std::filesystem::path folder_;
  Categories x_texts_;
  Categories y_texts_;
  std::vector<std::unique_ptr<Collector>> collectors_;
};

}  // namespace

std::unique_ptr<formats::OutputWriter> open_plot(Spec spec, const std::filesystem::path& folder) {
  return std::make_unique<PlotWriter>(std::move(spec), folder);
}

}  // namespace flowrun::report::plot
