// Line plots, as inline SVG.
#pragma once

#include <string>
#include <vector>

#include "report/html/markup.hpp"

namespace flowrun::report::html {

struct Point {
  double x = 0;
  double y = 0;
};

struct Series {
  std::string name;           ///< for the legend, if any
  std::vector<Point> points;  ///< one that is not finite leaves a gap
  bool is_joined = true;
};

struct Plot {
  std::string x_label;
  std::vector<std::string> categories;  ///< where given, x counts through these
  std::vector<Series> series;
  bool is_logarithmic = false;  ///< along x, which must be positive
};

/// As many series as have a colour of their own.
inline constexpr std::size_t most_series = 8;

/// Round numbers from `low` to `high`, about five of them.
std::vector<double> round_ticks(double low, double high);

Markup drawn(const Plot& plot);

}  // namespace flowrun::report::html
