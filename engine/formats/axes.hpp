// The names of an image's axes, and the size of its pixels.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace flowrun::formats {

struct Axes {
  /// A letter for each axis: T, Z, C, Y, X, S for the samples of a pixel, and Q where it has no
  /// name. Empty where the array is no image.
  std::string names;
  /// For each axis, and NaN where it is not known. T's is in seconds. Empty where the image has no
  /// pixel size.
  std::vector<double> spacing;
  std::string unit;  ///< of X, Y and Z; empty where there is none

  /// Puts a first axis before the others, such as the one over a glob's files.
  void prepend(char name);
  /// Keeps what it has in common with another file of its glob, whose last axes are its own.
  void merge(const Axes& other);
  /// Whether the files of its glob differ in their pixel size.
  [[nodiscard]] bool spacing_differs() const;
  /// Throws an Error where its own unit is not known.
  [[nodiscard]] std::vector<double> spacing_in(std::string_view wanted) const;
  /// "axes ZYX, spacing [2, 0.5, 0.5] um"
  [[nodiscard]] std::string text() const;
};

/// The names with each Q in turn replaced by the first of `letters` that they lack.
std::string with_unnamed_as(std::string names, std::string_view letters);

/// A unit of length or of time.
struct Unit {
  std::string_view name;       ///< flowrun's: "um"
  std::string_view symbol;     ///< OME's: "µm"
  std::string_view full_name;  ///< OME-Zarr's: "micrometer"
  double size;                 ///< in picometres or nanoseconds, so that it is exact
  bool is_time = false;
};

/// By any usual spelling, such as "um", "µm" or "microns". Null for an unknown one.
const Unit* find_unit(std::string_view spelling);

/// flowrun's name of a unit, or the spelling itself for an unknown one.
std::string unit_name(std::string_view spelling);

/// flowrun's name of a unit of length. Anything else is an Error.
std::string length_unit(std::string_view spelling);

/// NaN unless the units are the same, or are known and measure the same thing.
double converted(double value, std::string_view from, std::string_view to);

}  // namespace flowrun::formats
