// What ImageJ, OME and tifffile say of a TIFF file's pages in the tag ImageDescription.
#pragma once

#include <map>

#include "formats/views.hpp"

namespace flowrun::formats {

/// Consecutive pages of one file that are consecutive planes of a series.
struct PageRun {
  std::int64_t first_page = 0;
  std::int64_t first_plane = 0;
  std::optional<std::int64_t> count;  ///< by default, all that are left
  /// Beside the file that has the description; empty for that file itself.
  std::string file;
};

/// The pages that make one array.
struct Series {
  /// Of the axes over pages, the slowest first.
  std::string stack_names;
  Shape stack_shape;
  /// Of a page's height, width and samples. A lower-case letter is only a guess.
  std::string page_names = "YXS";
  /// The pixels of all pages may follow the header of the first alone: where tifffile says so, and
  /// for ImageJ and MetaMorph where the file has no other header.
  enum class Headers { all, first, first_if_alone } headers = Headers::all;
  bool is_described = false;
  std::vector<PageRun> runs;
  std::string title;

  /// The distance from one pixel or plane to the next, by the axis's letter, and its unit.
  std::map<char, std::pair<double, std::string>> steps;
  /// ImageJ's function from stored numbers to values, as it is numbered there, and its
  /// coefficients.
  std::optional<int> function;
  std::vector<double> coefficients;

  [[nodiscard]] std::int64_t planes() const { return element_count(stack_shape); }
};

/// A page as the descriptions count its axes.
struct PageLayout {
  Shape shape;  ///< [height, width] or [height, width, samples]
  bool is_planar = false;
};

/// Nothing where the text is not ImageJ's. `pixels_per_unit` is from the tags, for X and Y.
std::optional<Series> imagej_series(std::string_view text,
                                    std::pair<long double, long double> pixels_per_unit,
                                    const std::string& path);

/// Nothing where ImageJ's function is none that flowrun knows.
std::optional<Calibration> imagej_calibration(const Series& series, DType stored);

/// Nothing unless the text is tifffile's, with a shape that ends in the page's.
std::optional<Series> tifffile_series(std::string_view text, const PageLayout& page,
                                      const std::string& path);

/// An image of OME-XML. Its C still counts each sample of a pixel, and its runs have no plane yet.
struct OmeImage {
  Series series;
  std::vector<Shape> first_planes;  ///< of each run, as an index over the stack's axes
};

struct OmeDescription {
  std::vector<OmeImage> images;
  /// Why it says nothing usable of the pages; empty where it does.
  std::string fault;
};

/// Nothing where the text is not OME-XML. `name` is that of the file which has it.
std::optional<OmeDescription> ome_description(std::string_view text, const std::string& name);

}  // namespace flowrun::formats
