// The pixels of all pages lie in one piece behind the first header, and the other headers follow.
// ImageJ needs that and libtiff cannot write it. It also gives each row a place that is known
// ahead.
#include "formats/tiff/writer.hpp"

#include <tiff.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

#include "core/text.hpp"

namespace flowrun::formats {
namespace {

constexpr std::int64_t most_samples = 16;
constexpr std::int64_t largest_long = std::numeric_limits<std::uint32_t>::max();

/// How many of the last axes make a page. Three without names are one colour image where the last
/// has 3 or 4, and grey pages otherwise.
std::size_t page_rank(const Shape& shape, std::string_view names) {
  if (!names.empty()) return names.ends_with('X') ? 2 : 3;
  return shape.size() == 4 || (shape.size() == 3 && (shape[2] == 3 || shape[2] == 4)) ? 3 : 2;
}

/// An array as pages.
struct PagePlan {
  Shape stack;
  std::string stack_names;  ///< of TZC, or one Q
  std::int64_t height = 0;
  std::int64_t width = 0;
  std::int64_t samples = 1;
  std::int64_t bits = 0;

  PagePlan(const ArrayType& type, const std::string& names)
      : stack(type.shape), bits(type.dtype == DType::boolean ? 1 : 8 * size_of(type.dtype)) {
    const std::size_t rank = stack.size() - page_rank(stack, names);
    height = stack[rank];
    width = stack[rank + 1];
    if (rank + 2 < stack.size()) samples = stack.back();
    stack.resize(rank);
    stack_names = names.substr(0, rank);
    std::ranges::replace(stack_names, 'S', 'C');
    if (stack_names != "Q") stack_names = with_unnamed_as(stack_names, "TZC");
  }

  [[nodiscard]] std::int64_t pages() const { return element_count(stack); }
  [[nodiscard]] std::int64_t row_bytes() const { return (width * samples * bits + 7) / 8; }
  [[nodiscard]] std::int64_t page_bytes() const { return height * row_bytes(); }
  [[nodiscard]] std::int64_t rows_per_strip() const {
    return std::clamp<std::int64_t>((1 << 20) / row_bytes(), 1, height);
  }
  [[nodiscard]] bool is_colour() const { return (samples == 3 || samples == 4) && bits > 1; }

  [[nodiscard]] std::int64_t size_along(char name) const {
    const std::size_t axis = stack_names.find(name);
    return axis == stack_names.npos ? 1 : stack[axis];
  }
};

/// The distance between pixels or planes; nothing where it is not known.
std::optional<double> step_along(const Axes& axes, char name) {
  const std::size_t axis = axes.names.find(name);
  if (axes.spacing.empty() || axis == axes.names.npos || std::isnan(axes.spacing[axis]))
    return std::nullopt;
  return axes.spacing[axis];
}

std::string imagej_description(const PagePlan& plan, const Axes& axes) {
  std::string text = fmt::format("ImageJ=1.11a\nimages={}\n", plan.pages());
  for (const auto& [name, key] : {std::pair('C', "channels"), {'Z', "slices"}, {'T', "frames"}}) {
    if (plan.size_along(name) > 1) text += fmt::format("{}={}\n", key, plan.size_along(name));
  }
  if (plan.stack_names != "Q" && plan.pages() > 1) text += "hyperstack=true\n";
  if (plan.size_along('C') > 1 && plan.samples == 1) text += "mode=grayscale\n";
  if (!axes.unit.empty()) text += fmt::format("unit={}\n", axes.unit);
  if (const auto depth = step_along(axes, 'Z')) text += fmt::format("spacing={}\n", *depth);
  if (const auto interval = step_along(axes, 'T')) text += fmt::format("finterval={}\n", *interval);
  return text;
}

std::string ome_xml(const PagePlan& plan, const Axes& axes, DType dtype) {
  const std::string names = with_unnamed_as(plan.stack_names, "ZTC");
  std::string order = "XY" + std::string(names.rbegin(), names.rend());
  std::string pixels = fmt::format(R"(SizeX="{}" SizeY="{}")", plan.width, plan.height);
  std::int64_t channels = 1;
  for (const char name : std::string_view("CZT")) {
    const std::size_t axis = names.find(name);
    const std::int64_t size = axis == names.npos ? 1 : plan.stack[axis];
    if (axis == names.npos) order += name;
    if (name == 'C') channels = size;
    pixels += fmt::format(R"( Size{}="{}")", name, name == 'C' ? size * plan.samples : size);
  }
  for (const char name : std::string_view("XYZT")) {
    const std::optional<double> step = step_along(axes, name);
    const Unit* unit = find_unit(name == 'T' ? "s" : axes.unit);
    if (!step) continue;
    pixels += fmt::format(R"( {0}="{1}" {0}Unit="{2}")",
                          name == 'T' ? "TimeIncrement" : fmt::format("PhysicalSize{}", name),
                          *step, unit == nullptr ? "pixel" : unit->symbol);
  }
  std::string elements;
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    elements +=
        fmt::format(R"(<Channel ID="Channel:0:{}" SamplesPerPixel="{}"/>)", channel, plan.samples);
  }
  return fmt::format(
      R"(<?xml version="1.0" encoding="UTF-8"?>)"
      R"(<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" Creator="flowrun">)"
      R"(<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="{}" Type="{}" {} )"
      R"(BigEndian="false" Interleaved="{}">{}<TiffData IFD="0" PlaneCount="{}"/></Pixels></Image>)"
      "</OME>",
      order,
      dtype == DType::boolean   ? "bit"
      : dtype == DType::float32 ? "float"
      : dtype == DType::float64 ? "double"
                                : name_of(dtype),
      pixels, plan.samples > 1, elements, plan.pages());
}

/// The closest fraction of two 32-bit integers, by its continued fraction.
Shape as_rational(double value) {
  Shape before{0, 1};
  Shape best{1, 0};
  for (double rest = value; rest <= largest_long; rest = 1 / (rest - std::floor(rest))) {
    const auto term = [&](std::size_t k) { return Integer(rest) * best[k] + before[k]; };
    if (std::max(term(0), term(1)) > largest_long) break;
    before = std::exchange(best, {std::int64_t(term(0)), std::int64_t(term(1))});
  }
  return best;
}

/// The header of one page.
class TiffDirectory {
 public:
  explicit TiffDirectory(bool is_big) : word_(is_big ? 8 : 4) {}

  void set(std::uint16_t tag, TIFFDataType type, const Shape& numbers) {
    const std::size_t bytes = type == TIFF_SHORT ? 2 : type == TIFF_LONG8 ? 8 : 4;
    Entry& entry = entries_[tag] = {type, std::ssize(numbers) / (type == TIFF_RATIONAL ? 2 : 1)};
    for (const std::int64_t number : numbers) append(entry.values, number, bytes);
  }

  void set(std::uint16_t tag, const std::string& text) {
    entries_[tag] = {TIFF_ASCII, std::ssize(text) + 1, text + '\0'};
  }

  /// The bytes of its long values, which come before its entries.
  [[nodiscard]] std::int64_t value_bytes() const {
    std::size_t bytes = 0;
    for (const auto& [tag, entry] : entries_) {
      if (entry.values.size() > word_) bytes += entry.values.size() + entry.values.size() % 2;
    }
    return static_cast<std::int64_t>(bytes);
  }

  /// As it is stored from `start` on. `next` is where the next page's entries are, or 0.
  [[nodiscard]] std::string bytes(std::int64_t start, std::int64_t next) const {
    std::string values;
    std::string list;
    append(list, std::ssize(entries_), word_ == 8 ? 8 : 2);
    for (const auto& [tag, entry] : entries_) {
      append(list, tag, 2);
      append(list, entry.type, 2);
      append(list, entry.count, word_);
      if (entry.values.size() <= word_) {
        list += entry.values + std::string(word_ - entry.values.size(), '\0');
      } else {
        append(list, start + std::ssize(values), word_);
        values += entry.values + std::string(entry.values.size() % 2, '\0');
      }
    }
    append(list, next, word_);
    return values + list;
  }

  static void append(std::string& to, std::int64_t number, std::size_t bytes) {
    to.append(reinterpret_cast<const char*>(&number), bytes);
  }

 private:
  struct Entry {
    TIFFDataType type = TIFF_NOTYPE;
    std::int64_t count = 0;
    std::string values;
  };

  std::size_t word_;
  std::map<std::uint16_t, Entry> entries_;
};

class TiffWriter final : public Writer {
 public:
  TiffWriter(OutFile& file, const ArrayType& type, const Axes& axes)
      : file_(file), plan_(type, axes.names), page_strides_(dense_strides(plan_.stack)) {
    const std::string description = describe(type, axes);
    constexpr std::int64_t generous_header = 512;
    const std::int64_t per_page =
        plan_.page_bytes() + generous_header + 8 * (plan_.height / plan_.rows_per_strip());
    is_big_ = plan_.pages() * per_page + generous_header + std::ssize(description) > largest_long;
    write_headers(page_header(type.dtype, axes, description.starts_with("ImageJ")), description);
  }

  void write(std::size_t /*first_array*/, std::int64_t first_row,
             std::span<const HostArray> rows) override {
    const HostArray& part = rows.front();
    const std::int64_t per_line = plan_.width * plan_.samples;
    const std::int64_t lines = part.type().count() / per_line;
    const std::int64_t first = lines == 0 ? 0 : first_row * (lines / part.shape().front());
    for (std::int64_t line = first; line < first + lines;) {
      const std::int64_t row = line % plan_.height;
      const std::int64_t count = std::min(plan_.height - row, first + lines - line);
      const std::int64_t offset = page_offset(line / plan_.height) + row * plan_.row_bytes();
      const std::byte* from = part.data() + (line - first) * per_line * size_of(part.dtype());
      // Pages in their own order go in one piece.
      const bool goes_on = page_strides_ == dense_strides(plan_.stack) && plan_.bits > 1;
      line += write_lines(offset, from, goes_on ? lines : count);
    }
  }

 private:
  /// Also decides the order of the pages.
  std::string describe(const ArrayType& type, const Axes& axes) {
    // With this, tifffile gives back axes of length 1 too.
    if (axes.names.empty()) return fmt::format("{{\"shape\": {}}}", to_text(type.shape));
    const bool suits_imagej =
        plan_.samples == 1 || (plan_.samples == 3 && type.dtype == DType::uint8);
    const bool suits_ome = is_computed(type.dtype) && (!is_integer(type.dtype) || plan_.bits < 64);
    const std::string name = lowercase(std::filesystem::path(file_.path()).stem().string());
    if (suits_ome && (name.ends_with(".ome") || !suits_imagej))
      return ome_xml(plan_, axes, type.dtype);
    std::int64_t stride = 1;
    for (const char letter : std::string_view("CZTQ")) {
      const std::size_t axis = plan_.stack_names.find(letter);
      if (axis != std::string::npos) page_strides_[axis] = stride;
      stride *= plan_.size_along(letter);
    }
    return imagej_description(plan_, axes);
  }

  [[nodiscard]] TiffDirectory page_header(DType dtype, const Axes& axes, bool is_imagej) const {
    TiffDirectory header(is_big_);
    const auto for_each_sample = [&](std::int64_t value) {
      return Shape(static_cast<std::size_t>(plan_.samples), value);
    };
    header.set(TIFFTAG_IMAGEWIDTH, TIFF_LONG, {plan_.width});
    header.set(TIFFTAG_IMAGELENGTH, TIFF_LONG, {plan_.height});
    header.set(TIFFTAG_ROWSPERSTRIP, TIFF_LONG, {plan_.rows_per_strip()});
    header.set(TIFFTAG_SAMPLESPERPIXEL, TIFF_SHORT, {plan_.samples});
    header.set(TIFFTAG_BITSPERSAMPLE, TIFF_SHORT, for_each_sample(plan_.bits));
    header.set(TIFFTAG_SAMPLEFORMAT, TIFF_SHORT,
               for_each_sample(is_complex(dtype) ? SAMPLEFORMAT_COMPLEXIEEEFP
                               : is_float(dtype) || dtype == DType::float16 ? SAMPLEFORMAT_IEEEFP
                               : is_signed(dtype)                           ? SAMPLEFORMAT_INT
                                                                            : SAMPLEFORMAT_UINT));
    header.set(TIFFTAG_PHOTOMETRIC, TIFF_SHORT,
               {plan_.is_colour() ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK});
    header.set(TIFFTAG_PLANARCONFIG, TIFF_SHORT, {PLANARCONFIG_CONTIG});
    header.set(TIFFTAG_COMPRESSION, TIFF_SHORT, {COMPRESSION_NONE});
    const Shape extra(static_cast<std::size_t>(plan_.samples - (plan_.is_colour() ? 3 : 1)),
                      plan_.is_colour() ? EXTRASAMPLE_UNASSALPHA : EXTRASAMPLE_UNSPECIFIED);
    if (!extra.empty()) header.set(TIFFTAG_EXTRASAMPLES, TIFF_SHORT, extra);

    // ImageJ's unit is in its description. Other programs know only inches and centimetres.
    const bool is_metric = !is_imagej && find_unit(axes.unit) != nullptr;
    for (const auto& [name, tag] :
         {std::pair('X', TIFFTAG_XRESOLUTION), {'Y', TIFFTAG_YRESOLUTION}}) {
      const std::optional<double> step = step_along(axes, name);
      if (!step) continue;
      const Shape pixels = as_rational(1 / (is_metric ? converted(*step, axes.unit, "cm") : *step));
      if (pixels[0] == 0 || pixels[1] == 0) continue;
      header.set(static_cast<std::uint16_t>(tag), TIFF_RATIONAL, pixels);
      header.set(TIFFTAG_RESOLUTIONUNIT, TIFF_SHORT,
                 {is_metric ? RESUNIT_CENTIMETER : RESUNIT_NONE});
    }
    return header;
  }

  void set_strips(TiffDirectory& header, std::int64_t page) const {
    Shape offsets;
    Shape lengths;
    for (std::int64_t row = 0; row < plan_.height; row += plan_.rows_per_strip()) {
      offsets.push_back(pixels_ + page * plan_.page_bytes() + row * plan_.row_bytes());
      lengths.push_back(std::min(plan_.rows_per_strip(), plan_.height - row) * plan_.row_bytes());
    }
    header.set(TIFFTAG_STRIPOFFSETS, is_big_ ? TIFF_LONG8 : TIFF_LONG, offsets);
    header.set(TIFFTAG_STRIPBYTECOUNTS, is_big_ ? TIFF_LONG8 : TIFF_LONG, lengths);
  }

  void write_headers(TiffDirectory header, const std::string& description) {
    const auto aligned = [](std::int64_t offset) { return (offset + 15) / 16 * 16; };
    set_strips(header, 0);
    TiffDirectory first = header;
    first.set(TIFFTAG_IMAGEDESCRIPTION, description);
    std::string bytes = is_big_ ? std::string("II+\0\x08\0\0\0", 8) : std::string("II*\0", 4);
    const std::int64_t start = 2 * std::ssize(bytes);
    TiffDirectory::append(bytes, start + first.value_bytes(), bytes.size());
    pixels_ = aligned(start + std::ssize(first.bytes(0, 0)));
    set_strips(first, 0);

    std::int64_t at = aligned(pixels_ + plan_.pages() * plan_.page_bytes());
    const std::int64_t header_bytes = std::ssize(header.bytes(0, 0));
    const auto link_to = [&](std::int64_t page, std::int64_t offset) {
      return page < plan_.pages() ? offset + header.value_bytes() : 0;
    };
    bytes += first.bytes(start, link_to(1, at));
    bytes.resize(static_cast<std::size_t>(pixels_));
    file_.append(bytes);
    bytes.clear();
    for (std::int64_t page = 1; page < plan_.pages(); ++page) {
      set_strips(header, page);
      bytes += header.bytes(at, link_to(page + 1, at + header_bytes));
      at += header_bytes;
      if (page + 1 < plan_.pages() && bytes.size() < 1U << 20U) continue;
      file_.write_at(at - std::ssize(bytes), bytes.data(), std::ssize(bytes));
      bytes.clear();
    }
  }

  /// Of the page with this row-major position in the array.
  [[nodiscard]] std::int64_t page_offset(std::int64_t position) const {
    const Shape index = unravel(position, plan_.stack);
    return pixels_ + plan_.page_bytes() * std::inner_product(index.begin(), index.end(),
                                                             page_strides_.begin(),
                                                             std::int64_t{0});
  }

  std::int64_t write_lines(std::int64_t offset, const std::byte* from, std::int64_t count) const {
    std::vector<std::byte> packed;
    if (plan_.bits == 1) {
      packed.resize(static_cast<std::size_t>(count * plan_.row_bytes()));
      for (std::byte* row = packed.data(); row != packed.data() + packed.size();
           row += plan_.row_bytes()) {
        for (std::int64_t k = 0; k < plan_.width * plan_.samples; ++k)
          row[k / 8] |= *from++ << (7 - k % 8);
      }
      from = packed.data();
    }
    file_.write_at(offset, from, count * plan_.row_bytes());
    return count;
  }

  OutFile& file_;
  PagePlan plan_;
  Strides page_strides_;
  bool is_big_ = false;
  std::int64_t pixels_ = 0;  ///< their offset
};

std::string axes_objection(const Shape& shape, const Axes& axes) {
  const std::string& names = axes.names;
  if (!names.ends_with("YX") && !names.ends_with("YXS") && !names.ends_with("YXC")) {
    return fmt::format(
        "TIFF's axes end in YX, or in YXS for colours, and these are {}; transpose it", names);
  }
  std::string stack = PagePlan({DType::uint8, shape}, names).stack_names;
  std::ranges::sort(stack);
  if (stack != "Q" && !std::ranges::includes(std::string_view("CTZ"), stack))
    return fmt::format("TIFF has the axes T, Z and C over its pages, and these are {}", names);
  for (const char name : {'X', 'Y'}) {
    const double step = step_along(axes, name).value_or(1);
    if (step < 1e-9 || step > 1e9)
      return fmt::format("TIFF cannot hold a pixel size of {}; give it in another unit", step);
  }
  return {};
}

}  // namespace

std::string tiff_objection(const Parts& parts) {
  const Shape& shape = only_array(parts).shape;
  const Axes& axes = parts.front().axes;
  if (!axes.names.empty()) {
    if (std::string objection = axes_objection(shape, axes); !objection.empty()) return objection;
  }
  const bool is_image = shape.size() >= 2 && (shape.size() <= 4 || !axes.names.empty()) &&
                        (page_rank(shape, axes.names) == 2 || shape.back() <= most_samples);
  if (is_image && element_count(shape) > 0 &&
      std::ranges::max(shape) <= std::numeric_limits<std::int32_t>::max())
    return {};
  return fmt::format(
      "TIFF takes [height, width], with a first axis of pages or a last one of up to {} channels, "
      "and this is {}; name its `axes`, reshape it, or use .npy or .h5",
      most_samples, to_text(shape));
}

std::int64_t least_tiff_bytes(const ArrayType& type) {
  return type.dtype == DType::boolean ? type.count() / 8 : type.bytes();
}

std::unique_ptr<Writer> create_tiff(OutFile& file, const Parts& parts) {
  return std::make_unique<TiffWriter>(file, only_array(parts), parts.front().axes);
}

}  // namespace flowrun::formats
