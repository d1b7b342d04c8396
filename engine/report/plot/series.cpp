#include "report/plot/series.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace flowrun::report::plot {
namespace {

constexpr std::int64_t raster_columns = 2048;
constexpr std::int64_t raster_rows = 1024;
constexpr std::int64_t thinned_columns = 4096;

/// The greatest power of two that puts the span into no more than that many cells.
double scale_for(const Span& span, std::int64_t cells) {
  // Halves keep the difference of the largest doubles finite.
  const double half = std::max(span.high / 2 - span.low / 2, std::abs(span.low) * 0x1p-52);
  const double scale = static_cast<double>(cells - 1) / 2 / std::max(half, 0x1p-1000);
  return std::ldexp(1.0, std::ilogb(scale));
}

}  // namespace

std::vector<Point> thinned(std::span<const Point> points, double scale) {
  std::vector<Point> kept;
  for (std::size_t first = 0, next = 0; first < points.size(); first = std::max(next, first + 1)) {
    if (points[first].is_gap()) {
      if (!kept.empty() && !kept.back().is_gap()) kept.push_back(points[first]);
      continue;
    }
    const double column = std::floor(points[first].x * scale);
    std::size_t lowest = first;
    std::size_t highest = first;
    std::size_t last = first;
    for (next = first + 1; next < points.size(); ++next) {
      const Point& point = points[next];
      if (point.is_gap()) continue;
      const double place = point.x * scale - column;
      if (place < 0 || place >= 1) break;
      if (point.y < points[lowest].y) lowest = next;
      if (point.y > points[highest].y) highest = next;
      last = next;
    }
    const std::array chosen{first, std::min(lowest, highest), std::max(lowest, highest), last};
    for (std::size_t k = 0; k < chosen.size(); ++k) {
      if (k == 0 || chosen[k] != chosen[k - 1]) kept.push_back(points[chosen[k]]);
    }
    if (last + 1 < next) kept.push_back(points[last + 1]);  // a gap
  }
  return kept;
}

std::int64_t Raster::Axis::cell(double value) const {
  const double place = std::clamp(value * scale - origin, 0.0, static_cast<double>(cells - 1));
  return static_cast<std::int64_t>(place);
}

void Raster::cover(const Span& x, const Span& y) {
  const auto axis_over = [](const Span& span, std::int64_t cells) {
    const double scale = scale_for(span, cells);
    return Axis{scale, std::floor(span.low * scale), cells};
  };
  Raster wider;
  wider.x_ = axis_over(x, raster_columns);
  wider.y_ = axis_over(y, raster_rows);
  if (wider.x_ == x_ && wider.y_ == y_) return;
  wider.bits_.resize(raster_columns * raster_rows / 64);
  wider.steps_left_ = steps_left_;
  for_each([&](Point point) { wider.touch(wider.x_.cell(point.x), wider.y_.cell(point.y)); });
  *this = std::move(wider);
}

void Raster::touch(std::int64_t column, std::int64_t row) {
  const auto place = static_cast<std::size_t>(row * raster_columns + column);
  bits_[place / 64] |= std::uint64_t{1} << place % 64;
}

void Raster::draw(std::span<const Point> points, bool is_joined) {
  bool is_pen_down = false;
  std::int64_t last_column = 0;
  std::int64_t last_row = 0;
  for (const Point& point : points) {
    const bool continues = std::exchange(is_pen_down, !point.is_gap());
    if (point.is_gap()) continue;
    const std::int64_t column = x_.cell(point.x);
    const std::int64_t row = y_.cell(point.y);
    touch(column, row);
    if (!is_joined) continue;
    const std::int64_t across = std::exchange(last_column, column) - column;
    const std::int64_t up = std::exchange(last_row, row) - row;
    const std::int64_t steps = std::max(std::abs(across), std::abs(up));
    steps_left_ += 2;
    if (!continues || steps > steps_left_) continue;
    steps_left_ -= steps;
    for (std::int64_t k = 1; k < steps; ++k)
      touch(column + across * k / steps, row + up * k / steps);
  }
}

void Raster::for_each(const std::function<void(Point)>& take) const {
  for (std::size_t word = 0; word < bits_.size(); ++word) {
    for (std::uint64_t rest = bits_[word]; rest != 0; rest &= rest - 1) {
      const auto place = static_cast<std::int64_t>(word * 64) + std::countr_zero(rest);
      const auto [row, column] = std::div(place, raster_columns);
      take({(x_.origin + column + 0.5) / x_.scale, (y_.origin + row + 0.5) / y_.scale});
    }
  }
}

void Series::add_bar(const ErrorBar& bar) {
  if (std::isfinite(bar.low)) y_.take(bar.low);
  y_.take(bar.high);
  bars_.push_back(bar);
  if (bars_.size() >= most_points) bars_ = bars(thinned_columns);
}

std::vector<ErrorBar> Series::bars(std::size_t count) const {
  if (bars_.size() <= count) return bars_;
  const double scale = scale_for(x_, static_cast<std::int64_t>(count));
  const double origin = std::floor(x_.low * scale);
  std::vector<ErrorBar> merged(count + 1, {0, HUGE_VAL, -HUGE_VAL});
  for (const ErrorBar& bar : bars_) {
    ErrorBar& column = merged[std::min(static_cast<std::size_t>(bar.x * scale - origin), count)];
    column = {bar.x, std::min(column.low, bar.low), std::max(column.high, bar.high)};
  }
  std::erase_if(merged, [](const ErrorBar& bar) { return bar.low > bar.high; });
  return merged;
}

void Series::finish() {
  if (!raster_.is_empty()) *this = rasterized();
}

Series Series::rasterized() const {
  Series copy = *this;
  copy.spill();
  copy.points_.clear();
  return copy;
}

void Series::shrink() {
  if (x_.is_empty()) points_.clear();
  if (is_joined_ && raster_.is_empty()) points_ = thinned(points_, scale_for(x_, thinned_columns));
  // What is left then is a cloud, or a line that goes to and fro too often.
  if (points_.size() > most_points * 3 / 4) spill();
}

void Series::spill() {
  if (x_.is_empty()) return;
  raster_.cover(x_, y_);
  raster_.draw(points_, is_joined_);
  if (!points_.empty()) points_ = {points_.back()};
}

}  // namespace flowrun::report::plot
