// The points of one line or cloud, in bounded memory however many come, and with every peak.
#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace flowrun::report::plot {

struct Point {
  double x = 0;
  double y = 0;

  [[nodiscard]] bool is_gap() const { return std::isnan(y); }
};

struct ErrorBar {
  double x = 0;
  double low = 0;  ///< minus infinity where it reaches below a logarithmic axis
  double high = 0;
};

struct Span {
  double low = HUGE_VAL;
  double high = -HUGE_VAL;

  void take(double value) {
    if (value < low) low = value;
    if (value > high) high = value;
  }
  void take(const Span& other) {
    if (other.is_empty()) return;
    take(other.low);
    take(other.high);
  }
  [[nodiscard]] bool is_empty() const { return low > high; }
};

/// Of each run of points whose `floor(x * scale)` is the same, keeps the first, the lowest, the
/// highest and the last. Where that is a column of pixels, the line looks as it did (Jugel's M4).
std::vector<Point> thinned(std::span<const Point> points, double scale);

/// The cells of a grid that points, or the lines between them, have touched.
class Raster {
 public:
  /// Makes the cells cover both spans, which only ever grow.
  void cover(const Span& x, const Span& y);
  void draw(std::span<const Point> points, bool is_joined);
  /// Calls `take` with the middle of each touched cell.
  void for_each(const std::function<void(Point)>& take) const;
  [[nodiscard]] bool is_empty() const { return bits_.empty(); }

 private:
  /// Cells are a power of two wide and start at a multiple of that, so coarser ones hold them
  /// whole.
  struct Axis {
    double scale = 0;
    double origin = 0;
    std::int64_t cells = 0;

    [[nodiscard]] std::int64_t cell(double value) const;
    bool operator==(const Axis&) const = default;
  };

  void touch(std::int64_t column, std::int64_t row);

  Axis x_;
  Axis y_;
  std::vector<std::uint64_t> bits_;
  std::int64_t steps_left_ = 1 << 27;  ///< for lines; past them, a tangle gains only its points
};

/// Coordinates are those along the axes: logarithms where an axis is logarithmic.
class Series {
 public:
  Series(std::string name, bool is_joined) : name_(std::move(name)), is_joined_(is_joined) {}

  /// A point that is not finite leaves a gap.
  void add(double x, double y) {
    const bool is_finite = std::isfinite(x) && std::isfinite(y);
    points_.push_back({x, is_finite ? y : NAN});
    if (is_finite) {
      x_.take(x);
      y_.take(y);
    }
    if (points_.size() >= most_points) shrink();
  }
  /// For the last point, which was finite.
  void add_bar(const ErrorBar& bar);
  /// Call after the last point.
  void finish();

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] bool is_joined() const { return is_joined_; }
  [[nodiscard]] const Span& x() const { return x_; }
  [[nodiscard]] const Span& y() const { return y_; }
  /// One of these two is empty.
  [[nodiscard]] const std::vector<Point>& points() const { return points_; }
  [[nodiscard]] const Raster& raster() const { return raster_; }
  /// At most `count` + 1: those that are close together are merged.
  [[nodiscard]] std::vector<ErrorBar> bars(std::size_t count) const;
  /// The same series with all its points in the raster.
  [[nodiscard]] Series rasterized() const;

 private:
  static constexpr std::size_t most_points = 1 << 16;

  void shrink();
  void spill();

  std::string name_;
  bool is_joined_;
  Span x_;
  Span y_;
  std::vector<Point> points_;
  std::vector<ErrorBar> bars_;
  Raster raster_;
};

}  // namespace flowrun::report::plot
