#include "formats/tiff/descriptions.hpp"

#include <expat.h>

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "core/text.hpp"

namespace flowrun::formats {
namespace {

template <class Value>
std::optional<Value> parsed(std::string_view text) {
  Value value{};
  const bool is_number = std::from_chars(text.begin(), text.end(), value).ec == std::errc{};
  return is_number ? std::optional(value) : std::nullopt;
}

bool is_step(double size) { return std::isfinite(size) && size != 0; }

/// ImageJ's lines of key=value.
class ImageJSettings {
 public:
  explicit ImageJSettings(std::string_view text) : text_(text) {}

  [[nodiscard]] std::string text(std::string_view key, std::string_view otherwise = {}) const {
    const std::size_t at = text_.find(fmt::format("\n{}=", key));
    if (at == text_.npos) return std::string(otherwise);
    const std::string_view rest = text_.substr(at + key.size() + 2);
    return boost::trim_copy(std::string(rest.substr(0, rest.find('\n'))));
  }

  [[nodiscard]] std::int64_t count(std::string_view key) const {
    return std::max<std::int64_t>(parsed<std::int64_t>(text(key)).value_or(1), 1);
  }

 private:
  std::string_view text_;
};

void read_imagej_steps(const ImageJSettings& settings,
                       std::pair<long double, long double> pixels_per_unit, Series& series) {
  if (const double interval = parsed<double>(settings.text("finterval")).value_or(0);
      is_step(interval))
    series.steps['T'] = {interval, settings.text("tunit", "s")};
  std::string unit = settings.text("unit");
  const auto [x, y] = pixels_per_unit;
  const double depth = std::abs(parsed<double>(settings.text("spacing")).value_or(1));
  if (unit == "pixel" || unit == "pixels") unit.clear();
  // ImageJ leaves out a spacing of 1, and a unit that is the tags' own.
  series.steps['Z'] = {is_step(depth) ? depth : 1, settings.text("zunit", unit)};
  if (unit.empty() && (!is_step(x) || (x == 1 && y == 1 && depth == 1))) return;
  series.steps['X'] = {is_step(x) ? 1 / x : 1, unit};
  series.steps['Y'] = {is_step(y) ? 1 / y : series.steps['X'].first, settings.text("yunit", unit)};
}

/// tifffile writes JSON, and wrote "shape=(3, 4)" before 2014.
nlohmann::json tifffile_settings(std::string_view text) {
  if (text.starts_with("shape=(") && text.ends_with(')')) {
    std::string sizes(text.substr(7, text.size() - 8));
    if (sizes.ends_with(',')) sizes.pop_back();
    return nlohmann::json::parse("{\"shape\": [" + sizes + "]}", nullptr, false);
  }
  const bool may_be_one = text.starts_with('{') && text.find("\"shape\"") != text.npos;
  return may_be_one ? nlohmann::json::parse(text, nullptr, false) : nlohmann::json();
}

/// Collects the elements that bear on the pages.
class OmeParser {
 public:
  explicit OmeParser(std::string name) : name_(std::move(name)) {}

  std::optional<OmeDescription> parse(std::string_view text) {
    const std::unique_ptr<XML_ParserStruct, void (*)(XML_Parser)> parser(XML_ParserCreate(nullptr),
                                                                         XML_ParserFree);
    if (!parser) throw std::bad_alloc();
    XML_SetUserData(parser.get(), this);
    XML_SetElementHandler(
        parser.get(),
        [](void* self, const char* name, const char** attributes) {
          static_cast<OmeParser*>(self)->begin(name, attributes);
        },
        [](void* self, const char*) { static_cast<OmeParser*>(self)->end(); });
    XML_SetCharacterDataHandler(parser.get(), [](void* self, const char* part, int length) {
      OmeParser& owner = *static_cast<OmeParser*>(self);
      if (owner.uuid_) owner.uuid_->append(part, static_cast<std::size_t>(length));
    });
    if (XML_Parse(parser.get(), text.data(), static_cast<int>(text.size()), 1) != XML_STATUS_OK) {
      found_.fault = fmt::format("its OME-XML is damaged ({} in line {})",
                                 XML_ErrorString(XML_GetErrorCode(parser.get())),
                                 XML_GetCurrentLineNumber(parser.get()));
    }
    if (!is_ome_) return std::nullopt;
    std::erase_if(found_.images, [](const OmeImage& image) { return image.series.runs.empty(); });
    // A lone file that has no UUID of its own may have been renamed.
    if (own_uuid_.empty() && files_.size() == 1) {
      for (OmeImage& image : found_.images) {
        for (PageRun& run : image.series.runs) run.file.clear();
      }
    }
    return std::move(found_);
  }

 private:
  void begin(std::string_view element, const char** attributes) {
    attributes_ = attributes;
    element.remove_prefix(element.find(':') + 1);  // a namespace's prefix
    if (++depth_ == 1 && element == "OME") {
      is_ome_ = true;
      own_uuid_ = text("UUID");
    }
    if (!is_ome_) return;
    if (depth_ == 2) is_in_image_ = element == "Image";
    if (depth_ == 2 && is_in_image_) found_.images.emplace_back().series.title = text("Name");
    if (depth_ == 2 && element == "BinaryOnly") {
      found_.fault = fmt::format("it is one file of a multi-file OME set, which {} describes",
                                 text("MetadataFile"));
    }
    if (!is_in_image_) return;
    OmeImage& image = found_.images.back();
    const bool has_pixels = !image.series.stack_names.empty();
    if (depth_ == 3 && element == "Pixels" && !has_pixels) read_pixels(image.series);
    if (depth_ == 4 && element == "TiffData" && has_pixels) read_run(image);
    if (depth_ == 5 && element == "UUID" && !image.series.runs.empty()) {
      uuid_.emplace();
      image.series.runs.back().file = text("FileName");
    }
  }

  void end() {
    if (depth_-- != 5 || !uuid_) return;
    const std::string uuid = boost::trim_copy(*std::exchange(uuid_, std::nullopt));
    std::string& file = found_.images.back().series.runs.back().file;
    const bool has_own_name = file == name_;
    if (file.empty()) file = uuid;
    files_.insert(file);
    if (has_own_name || (!uuid.empty() && uuid == own_uuid_)) file.clear();
  }

  void read_pixels(Series& series) {
    const std::string order = text("DimensionOrder");
    if (!order.starts_with("XY") ||
        !std::ranges::is_permutation(order, std::string_view("XYZCT"))) {
      found_.fault = fmt::format("its OME-XML has the DimensionOrder '{:.20}'", order);
      return;
    }
    series.is_described = true;
    series.stack_names.assign(order.rbegin(), order.rend() - 2);
    for (const char axis : series.stack_names)
      series.stack_shape.push_back(count(fmt::format("Size{}", axis)).value_or(1));
    for (const char axis : std::string_view("XYZT")) {
      const std::string key = axis == 'T' ? "TimeIncrement" : fmt::format("PhysicalSize{}", axis);
      const double size = parsed<double>(text(key)).value_or(0);
      const std::string unit = text(key + "Unit", axis == 'T' ? "s" : "um");
      if (is_step(size)) series.steps[axis] = {size, unit == "pixel" ? "" : unit};
    }
  }

  void read_run(OmeImage& image) {
    PageRun run{.first_page = count("IFD").value_or(0), .count = count("PlaneCount")};
    if (!run.count) run.count = count("NumPlanes");  // its name until 2009
    if (!run.count && count("IFD")) run.count = 1;
    if (run.count == 0) run.count.reset();
    image.series.runs.push_back(run);
    Shape& first = image.first_planes.emplace_back();
    for (const char axis : image.series.stack_names)
      first.push_back(count(fmt::format("First{}", axis)).value_or(0));
  }

  [[nodiscard]] std::string text(std::string_view key, const char* otherwise = "") const {
    for (const char** pair = attributes_; *pair != nullptr; pair += 2) {
      if (key == pair[0]) return pair[1];
    }
    return otherwise;
  }

  std::optional<std::int64_t> count(std::string_view key) {
    const std::string typed = text(key);
    const auto number = parsed<std::uint32_t>(typed);
    if (!number && !typed.empty())
      found_.fault = fmt::format("its OME-XML has the {} '{:.20}'", key, typed);
    return number;
  }

  std::string name_;
  OmeDescription found_;
  const char** attributes_ = nullptr;
  int depth_ = 0;
  bool is_ome_ = false;
  bool is_in_image_ = false;
  std::string own_uuid_;
  std::optional<std::string> uuid_;  ///< the text so far, within such an element
  std::set<std::string> files_;
};

}  // namespace

std::optional<Series> imagej_series(std::string_view text,
                                    std::pair<long double, long double> pixels_per_unit,
                                    const std::string& path) {
  if (!text.starts_with("ImageJ=") && !text.starts_with("SCIFIO=")) return std::nullopt;
  const ImageJSettings settings(text);
  Series series{.headers = Series::Headers::first_if_alone, .is_described = true};
  std::string order = lowercase(settings.text("order"));  // the fastest first
  if (!std::ranges::is_permutation(order, std::string_view("czt"))) order = "czt";
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    series.stack_names += *axis == 'c' ? 'C' : *axis == 'z' ? 'Z' : 'T';
    series.stack_shape.push_back(settings.count(*axis == 'c'   ? "channels"
                                                : *axis == 'z' ? "slices"
                                                               : "frames"));
  }
  require_valid_in(path, series.stack_shape);
  // ImageJ shows a plain stack where there are more images than the axes account for.
  if (const std::int64_t images = settings.count("images"); images > series.planes()) {
    series.stack_names = "Q";
    series.stack_shape = {images};
    require_valid_in(path, series.stack_shape);
  }
  read_imagej_steps(settings, pixels_per_unit, series);

  constexpr int no_function = 20;
  series.function = parsed<int>(settings.text("cf"));
  while (const auto value =
             parsed<double>(settings.text(fmt::format("c{}", series.coefficients.size())))) {
    series.coefficients.push_back(*value);
    if (series.coefficients.size() > 10) break;
  }
  if (series.function == no_function ||
      (series.function == 0 && series.coefficients == std::vector{0.0, 1.0}))
    series.function.reset();
  return series;
}

std::optional<Calibration> imagej_calibration(const Series& series, DType stored) {
  const std::vector<double>& c = series.coefficients;
  Calibration calibration{size_of(stored) <= 2 || stored == DType::float32 ? DType::float32
                                                                           : DType::float64};
  const auto is = [&](int function, std::size_t count) {
    return series.function == function && c.size() >= count;
  };
  if (is(0, 2)) {
    calibration.offset = c[0];
    calibration.scale = c[1];
    // This is how ImageJ saves signed 16-bit images.
    if (stored == DType::uint16 && c[0] == -32768 && c[1] == 1) calibration.dtype = DType::int16;
  } else if (is(1, 3) || is(2, 4) || is(3, 5)) {
    calibration.curve = [c, degree = *series.function + 1](double x) {
      double sum = 0;
      for (int power = degree; power >= 0; --power) sum = sum * x + c[std::size_t(power)];
      return sum;
    };
  } else if (is(4, 2)) {
    calibration.curve = [c](double x) { return c[0] * std::exp(c[1] * x); };
  } else if (is(5, 2)) {
    calibration.curve = [c](double x) { return x == 0 ? 0 : c[0] * std::pow(x, c[1]); };
  } else if (is(7, 4)) {  // Rodbard's
    calibration.curve = [c](double x) {
      return c[3] + (c[0] - c[3]) / (1 + (x == 0 ? 0 : std::pow(x / c[2], c[1])));
    };
  } else {
    return std::nullopt;
  }
  return calibration;
}

std::optional<Series> tifffile_series(std::string_view text, const PageLayout& page,
                                      const std::string& path) {
  const nlohmann::json settings = tifffile_settings(text);
  const auto sizes = settings.find("shape");
  if (sizes == settings.end() || !sizes->is_array() ||
      !std::ranges::all_of(*sizes, &nlohmann::json::is_number_unsigned))
    return std::nullopt;
  Series series{.stack_shape = sizes->get<Shape>(), .is_described = true};
  const auto axes = settings.find("axes");
  std::string names = axes != settings.end() && axes->is_string() ? axes->get<std::string>() : "";
  std::ranges::transform(names, names.begin(), [](unsigned char name) {
    return std::isalpha(name) != 0 && name != 'I' ? static_cast<char>(std::toupper(name)) : 'Q';
  });
  const auto is_repeated = [&](char name) {
    return name != 'Q' && std::ranges::count(names, name) > 1;
  };
  const bool is_named = names.size() == series.stack_shape.size() && names.size() <= max_rank &&
                        std::ranges::none_of(names, is_repeated);
  if (!is_named) names.assign(series.stack_shape.size(), 'Q');

  // The page's axes are taken off the end, where axes of length 1 may come and go.
  std::vector<std::size_t> page_axes{1, 0};
  if (page.shape.size() == 3)
    page_axes.insert(page.is_planar ? page_axes.end() : page_axes.begin(), 2);
  for (const std::size_t axis : page_axes) {
    Shape& rest = series.stack_shape;
    while (!rest.empty() && rest.back() == 1 && page.shape[axis] != 1) rest.pop_back();
    if (!rest.empty() && rest.back() == page.shape[axis]) {
      const char name = names[rest.size() - 1];
      if (name != 'Q' || names.find(series.page_names[axis]) != names.npos)
        series.page_names[axis] = name;
      rest.pop_back();
    } else if (page.shape[axis] == 1) {
      if (names.find(series.page_names[axis]) != names.npos) series.page_names[axis] = 'Q';
    } else {
      return std::nullopt;
    }
  }
  // tifffile stores any three or four frames as the planes of a colour image.
  const char planes = page.is_planar ? names[series.stack_shape.size()] : 'S';
  if (planes == 'Q' || planes == 'C')
    series.page_names[2] = static_cast<char>(std::tolower(series.page_names[2]));
  series.stack_names = names.substr(0, series.stack_shape.size());
  require_valid_in(path, series.stack_shape);
  if (settings.contains("truncated") && settings.at("truncated") == true)
    series.headers = Series::Headers::first;
  return series.planes() == 0 ? std::nullopt : std::optional(std::move(series));
}

std::optional<OmeDescription> ome_description(std::string_view text, const std::string& name) {
  const std::size_t start = text.find_first_not_of(" \t\r\n");
  if (start == text.npos || text[start] != '<' || text.find("OME") == text.npos)
    return std::nullopt;
  return OmeParser(name).parse(text.substr(start));
}

}  // namespace flowrun::formats
