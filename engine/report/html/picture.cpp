#include "report/html/picture.hpp"

#include <png.h>

#include <algorithm>
#include <array>
#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <cmath>

namespace flowrun::report::html {
namespace {

constexpr std::int64_t longest_picture_side = 512;
constexpr std::array<char, 3> not_finite_colour{'\xe6', '\x00', '\x7e'};

/// Three values to a pixel.
struct Thumbnail {
  std::int64_t width = 0;
  std::int64_t height = 0;
  std::vector<double> values;
};

Thumbnail thumbnail_of(const HostArray& array) {
  const Shape& shape = array.shape();
  const std::int64_t channels = shape.size() == 3 ? shape[2] : 1;
  const std::int64_t step = (std::max(shape[0], shape[1]) - 1) / longest_picture_side + 1;
  Thumbnail small{.width = (shape[1] - 1) / step + 1, .height = (shape[0] - 1) / step + 1};
  for (std::int64_t y = 0; y < shape[0]; y += step) {
    for (std::int64_t x = 0; x < shape[1]; x += step) {
      for (int c = 0; c < 3; ++c) {
        small.values.push_back(to_double(array.at((y * shape[1] + x) * channels + c % channels)));
      }
    }
  }
  return small;
}

/// Without the outermost thousandths, so that a hot pixel does not leave the rest black.
std::pair<double, double> shown_range(std::vector<double> values) {
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  if (values.empty()) return {0, 0};
  std::ranges::sort(values);
  const std::size_t outliers = values.size() / 1000;
  const std::pair inner(values[outliers], values[values.size() - 1 - outliers]);
  return inner.first < inner.second ? inner : std::pair(values.front(), values.back());
}

std::string as_png(const Thumbnail& small, double low, double high) {
  std::string pixels;
  for (const double value : small.values) {
    const double share = high > low ? (value / 2 - low / 2) / (high / 2 - low / 2) : 0.5;
    pixels += std::isfinite(value)
                  ? static_cast<char>(std::lround(std::clamp(share, 0.0, 1.0) * 255))
                  : not_finite_colour.at(pixels.size() % 3);
  }
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(small.width),
                  .height = static_cast<png_uint_32>(small.height),
                  .format = PNG_FORMAT_RGB};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(size, '\0');
  if (png_image_write_to_memory(&image, file.data(), &size, 0, pixels.data(), 0, nullptr) == 0) {
    throw cannot_run("cannot encode a picture: {}", image.message);
  }
  file.resize(size);
  return file;
}

std::string as_base64(const std::string& bytes) {
  namespace iterators = boost::archive::iterators;
  using Encoder = iterators::base64_from_binary<iterators::transform_width<const char*, 6, 8>>;
  std::string text(Encoder(bytes.data()), Encoder(bytes.data() + bytes.size()));
  return text.append((3 - bytes.size() % 3) % 3, '=');
}

}  // namespace

bool has_colour_channels(const ArrayType& type) {
  return (type.dtype == DType::uint8 || type.dtype == DType::uint16) && type.shape.size() >= 3 &&
         (type.shape.back() == 3 || type.shape.back() == 4);
}

Markup picture(const HostArray& array) {
  const Thumbnail small = thumbnail_of(array);
  const bool is_true_colour = array.dtype() == DType::uint8 && array.shape().size() == 3;
  const auto [low, high] = is_true_colour ? std::pair(0.0, 255.0) : shown_range(small.values);
  Markup shown = markup(R"(<img alt="preview" src="data:image/png;base64,{}">)",
                        as_base64(as_png(small, low, high)));
  if (is_true_colour) return shown;
  const bool has_gaps =
      !std::ranges::all_of(small.values, [](double v) { return std::isfinite(v); });
  return shown += markup(R"(<div class="faint">black {:.5g}, white {:.5g}{}</div>)", low, high,
                         has_gaps ? ", pink not finite" : "");
}

}  // namespace flowrun::report::html
