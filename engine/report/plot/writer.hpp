// One entry of a job's `plots`, as an output: it takes arrays a slab at a time, and writes an SVG.
#pragma once

#include "formats/output.hpp"
#include "report/plot/ticks.hpp"

namespace flowrun::report::plot {

inline constexpr std::size_t max_series = 256;
inline constexpr std::int64_t max_bins = 100'000;

/// In the order of job::plot_kinds.
enum class Kind { line, scatter, histogram, image };

/// What one delivery holds.
struct Part {
  enum class Role {
    points,   ///< y, then x and the errors where it has them; a series for each column of y
    samples,  ///< one array, for a histogram
    pixels,
    extent,
    low,
    high,
  };
  Role role = Role::points;
  std::string name;  ///< for the legend
  bool has_x = false;
  bool has_errors = false;
  /// Where an axis has texts: its array holds positions among these.
  std::shared_ptr<const std::vector<std::string>> x_words;
  std::shared_ptr<const std::vector<std::string>> y_words;
};

struct Spec {
  std::string path;
  Kind kind = Kind::line;
  std::string title;
  Axis x;
  Axis y;
  std::vector<Part> parts;
  std::int64_t bins = 0;      ///< 0 leaves it to the samples
  std::vector<double> edges;  ///< or else these
  std::string palette;        ///< 256 times red, green and blue
};

/// It has a sink for each of the parts.
std::unique_ptr<formats::OutputWriter> open_plot(Spec spec, const std::filesystem::path& folder);

}  // namespace flowrun::report::plot
