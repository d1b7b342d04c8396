// Plots as SVG, for a file of its own or within a page, readable in light and in dark.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/html/markup.hpp"
#include "report/plot/series.hpp"
#include "report/plot/ticks.hpp"

namespace flowrun::report::plot {

/// As many series as have a colour of their own.
inline constexpr std::size_t colour_count = 8;

struct Histogram {
  std::string name;
  std::vector<double> edges;   ///< along the axis, as a Series' points are
  std::vector<double> counts;  ///< one fewer
};

struct Image {
  std::int64_t width = 0;
  std::vector<double> values;    ///< row by row, from the top
  Span x;                        ///< from left to right, so `low` may be the greater
  Span y;                        ///< from bottom to top
  Span colours;                  ///< the values that get the end colours
  std::string palette;           ///< 256 times red, green and blue
  std::optional<double> aspect;  ///< its height over its width, where pixels are to be square
};

struct Plot {
  std::string title;
  Axis x;
  Axis y;
  std::vector<Series> series;
  std::vector<Histogram> histograms;
  std::optional<Image> image;
  std::string footnote;
  double width = 720;
};

/// Under 1 MB, whatever the plot holds.
html::Markup to_svg(const Plot& plot);

/// Whether the text has only what to_svg writes, so that a page can take it in as it is.
bool is_own_svg(std::string_view text);

/// A `data:` address of a PNG. A pixel is three bytes, or with a palette of RGBA one.
std::string png_address(std::int64_t width, const std::string& pixels,
                        const std::string& palette = {});

}  // namespace flowrun::report::plot
