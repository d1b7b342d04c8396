#include "report/html/plot.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace flowrun::report::html {
namespace {

constexpr double plot_width = 480;
constexpr double plot_height = 270;
constexpr double plot_left = 72;
constexpr double plot_right = plot_width - 20;
constexpr double plot_top = 12;
constexpr double plot_bottom = plot_height - 44;
constexpr std::size_t most_marked_points = 100;

bool is_drawable(const Point& point) { return std::isfinite(point.x) && std::isfinite(point.y); }

/// From values to pixels.
struct Axis {
  double low = std::numeric_limits<double>::infinity();
  double high = -std::numeric_limits<double>::infinity();
  double first_pixel = 0;
  double last_pixel = 0;
  bool is_logarithmic = false;

  [[nodiscard]] double pixel(double value) const {
    // Halves keep the difference of the largest doubles finite.
    const auto along = [&](double at) { return is_logarithmic ? std::log10(at) : at / 2; };
    const double share =
        high > low ? (along(value) - along(low)) / (along(high) - along(low)) : 0.5;
    return first_pixel + (0.04 + 0.92 * share) * (last_pixel - first_pixel);
  }
};

struct Tick {
  double value = 0;
  std::string label;
};

Axis axis_over(const Plot& plot, double Point::*coordinate, Axis axis) {
  for (const Series& series : plot.series) {
    for (const Point& point : series.points) {
      if (!is_drawable(point)) continue;
      axis.low = std::min(axis.low, point.*coordinate);
      axis.high = std::max(axis.high, point.*coordinate);
    }
  }
  return axis;
}

std::vector<Tick> ticks_of(const Axis& axis) {
  std::vector<Tick> ticks;
  if (axis.is_logarithmic) {
    const int first = static_cast<int>(std::floor(std::log10(axis.low)));
    const int last = static_cast<int>(std::log10(axis.high));
    const auto factors = last - first < 3 ? std::vector{1, 2, 5} : std::vector{1};
    for (int power = first; power <= last; power += (last - first) / 7 + 1) {
      for (const int factor : factors) {
        const double value = factor * std::pow(10, power);
        const bool is_inside = value > axis.low * 0.999 && value < axis.high * 1.001;
        if (is_inside) ticks.push_back({value, fmt::format("{:g}", value)});
      }
    }
    return ticks;
  }
  for (const double value : round_ticks(axis.low, axis.high)) {
    ticks.push_back({value, fmt::format("{:.8g}", value)});
  }
  return ticks;
}

std::vector<Tick> category_ticks(const std::vector<std::string>& categories) {
  std::vector<Tick> ticks;
  for (std::size_t k = 0; k < categories.size(); k += categories.size() / 7 + 1) {
    ticks.push_back({static_cast<double>(k), clipped(categories[k], 10)});
  }
  return ticks;
}

Markup grid(const Plot& plot, const Axis& x, const Axis& y) {
  Markup svg;
  for (const Tick& tick : plot.categories.empty() ? ticks_of(x) : category_ticks(plot.categories)) {
    svg += markup(R"(<path class="grid" d="M{0:.1f} {1}V{2}"/>)"
                  R"(<text x="{0:.1f}" y="{3}" text-anchor="middle">{4}</text>)",
                  x.pixel(tick.value), plot_top, plot_bottom, plot_bottom + 16, tick.label);
  }
  for (const Tick& tick : ticks_of(y)) {
    svg += markup(R"(<path class="grid" d="M{1} {0:.1f}H{2}"/>)"
                  R"(<text x="{3}" y="{0:.1f}" dy="4" text-anchor="end">{4}</text>)",
                  y.pixel(tick.value), plot_left, plot_right, plot_left - 6, tick.label);
  }
  return svg += markup(R"(<text x="{}" y="{}" text-anchor="middle">{}</text>)",
                       (plot_left + plot_right) / 2, plot_height - 8, plot.x_label);
}

Markup curve(const Series& series, const Axis& x, const Axis& y) {
  const bool is_marked = !series.is_joined || series.points.size() <= most_marked_points;
  std::string path;
  Markup marks;
  bool is_pen_down = false;
  for (const Point& point : series.points) {
    const bool continues = std::exchange(is_pen_down, is_drawable(point));
    if (!is_pen_down) continue;
    const double across = x.pixel(point.x);
    const double down = y.pixel(point.y);
    // A stroke of no length shows a point that stands alone between gaps.
    path += fmt::format("{}{:.1f} {:.1f}{}", continues ? 'L' : 'M', across, down,
                        continues ? "" : "h0");
    if (!is_marked) continue;
    marks += markup(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"><title>{}</title></circle>)", across,
                    down, point.y);
  }
  return series.is_joined ? markup(R"(<path d="{}"/>{})", path, marks) : marks;
}

}  // namespace

std::vector<double> round_ticks(double low, double high) {
  const double rough = high / 6 - low / 6;
  const double decade = std::pow(10, std::floor(std::log10(rough)));
  if (!std::isnormal(decade)) return {low};
  const double ratio = rough / decade;
  const double step = decade * (ratio <= 1 ? 1 : ratio <= 2 ? 2 : ratio <= 5 ? 5 : 10);
  std::vector<double> ticks;
  for (int k = 0; k <= 6; ++k) {
    const double tick = (std::ceil(low / step - 1e-9) + k) * step;
    if (tick - high <= step * 1e-9) ticks.push_back(tick);
  }
  return ticks;
}

Markup drawn(const Plot& plot) {
  Axis x = axis_over(plot, &Point::x, {.first_pixel = plot_left, .last_pixel = plot_right});
  const Axis y = axis_over(plot, &Point::y, {.first_pixel = plot_bottom, .last_pixel = plot_top});
  if (x.low > x.high) return markup(R"(<p class="faint">No finite values.</p>)");
  x.is_logarithmic = plot.is_logarithmic;
  Markup svg = grid(plot, x, y);
  Markup legend;
  for (std::size_t k = 0; k < plot.series.size(); ++k) {
    const Series& series = plot.series[k];
    svg += markup(R"(<g class="series colour{}">{}</g>)", k % most_series, curve(series, x, y));
    if (series.name.empty()) continue;
    legend += markup(R"(<span class="key colour{}">{}</span> )", k % most_series, series.name);
  }
  return markup(R"(<svg class="plot" viewBox="0 0 {} {}">{}</svg><div>{}</div>)", plot_width,
                plot_height, svg, legend);
}

}  // namespace flowrun::report::html
