// Where an axis has its marks, and what they say.
#pragma once

#include <string>
#include <vector>

namespace flowrun::report::plot {

struct Axis {
  std::string label;
  bool is_logarithmic = false;
  bool is_whole = false;                ///< its values are integers, so its ticks are too
  bool is_time = false;                 ///< seconds since 1970, shown as dates in UTC
  std::vector<std::string> categories;  ///< where given, its values count through these
};

struct Tick {
  double place = 0;  ///< a logarithm on a logarithmic axis, as `low` and `high` are
  std::string label;
};

/// Round numbers from `low` to `high`, at most `steps` + 1 of them.
std::vector<double> round_ticks(double low, double high, int steps = 6);

/// About `steps` of them, whose labels all differ.
std::vector<Tick> ticks_of(const Axis& axis, double low, double high, int steps);

}  // namespace flowrun::report::plot
