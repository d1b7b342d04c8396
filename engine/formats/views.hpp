// Readers that show another reader's array with its axes in another order, or with its numbers
// turned into the values that they stand for. Each reads a box at a time, like any other.
#pragma once

#include <functional>

#include "formats/format.hpp"

namespace flowrun::formats {

using ReaderPtr = std::unique_ptr<Reader>;

/// The axes that `wanted` names, in that order. Those that the file leaves unnamed take the letters
/// that are left over, as does one whose name is in lower case because it is only a guess. A letter
/// of TZCS that the file lacks adds an axis of length 1. Leaving out a longer one is an Error.
ReaderPtr with_axes(ReaderPtr source, std::string_view wanted, const std::string& path,
                    const InputSpec& spec);

/// Turned upright by the orientation of TIFF and Exif, from 1 to 8. `row_axis` is that of the
/// stored rows, and the columns follow it.
ReaderPtr upright(ReaderPtr source, int orientation, std::size_t row_axis);

/// "T=7, Z=5, Y=512, X=512"
std::string sizes_text(std::string_view names, const Shape& shape);

/// What stored numbers stand for.
struct Calibration {
  /// int16, float32 or float64, and no smaller than the stored dtype.
  DType dtype = DType::float64;
  double scale = 1;
  double offset = 0;
  /// Where given, it takes the place of `scale` and `offset`.
  std::function<double(double)> curve;
  /// The stored numbers that become NaN.
  std::vector<long double> missing;
};

ReaderPtr calibrated(ReaderPtr source, Calibration calibration);

/// The attributes of the CF conventions by which stored numbers differ from their values.
class Packing {
 public:
  struct Attribute {
    std::size_t element_bytes = 0;  ///< 0 where it is absent
    std::vector<long double> numbers;
    std::string text;
  };

  /// `title` is what messages call the array.
  Packing(const std::function<Attribute(const char* name)>& attribute, DType stored,
          std::string title);

  /// One more stored element that stands for no value, though no attribute names it.
  void add_marker(const std::byte* element);
  /// Throws unless `decode` says what to do about them, or there are none.
  void require_choice(const InputSpec& spec) const;
  [[nodiscard]] ReaderPtr apply(ReaderPtr reader, const InputSpec& spec) const;

 private:
  double coefficient(const Attribute& attribute, const char* name, double neutral);

  DType stored_;
  std::string title_;
  Calibration calibration_;
  std::vector<std::string> attributes_;
  std::string unusable_;
  bool has_double_coefficient_ = false;
};

}  // namespace flowrun::formats
