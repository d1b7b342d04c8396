#include "report/html/previews.hpp"

#include <algorithm>
#include <array>
#include <boost/algorithm/string/erase.hpp>
#include <cmath>
#include <fstream>
#include <functional>
#include <map>
#include <set>
#include <sstream>

#include "core/text.hpp"
#include "formats/checksum.hpp"
#include "formats/input.hpp"
#include "formats/registry.hpp"
#include "report/failure.hpp"
#include "report/plot/svg.hpp"

namespace flowrun::report::html {
namespace {

namespace fs = std::filesystem;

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

std::string png_of(const Thumbnail& small, double low, double high) {
  std::string pixels;
  for (const double value : small.values) {
    const double share = high > low ? (value / 2 - low / 2) / (high / 2 - low / 2) : 0.5;
    pixels += std::isfinite(value)
                  ? static_cast<char>(std::lround(std::clamp(share, 0.0, 1.0) * 255))
                  : not_finite_colour.at(pixels.size() % 3);
  }
  return plot::png_address(small.width, pixels);
}

/// Whether the last axis holds the red, green and blue of an integer picture, or those and alpha.
bool has_colour_channels(const ArrayType& type) {
  return (type.dtype == DType::uint8 || type.dtype == DType::uint16) && type.shape.size() >= 3 &&
         (type.shape.back() == 3 || type.shape.back() == 4);
}

/// For [height, width], or such an array with colour channels. All but uint8 colour is stretched
/// over the range of its values, which is said below the picture.
Markup picture(const HostArray& array) {
  const Thumbnail small = thumbnail_of(array);
  const bool is_true_colour = array.dtype() == DType::uint8 && array.shape().size() == 3;
  const auto [low, high] = is_true_colour ? std::pair(0.0, 255.0) : shown_range(small.values);
  Markup shown = markup(R"(<img alt="preview" src="{}">)", png_of(small, low, high));
  if (is_true_colour) return shown;
  const bool has_gaps =
      !std::ranges::all_of(small.values, [](double v) { return std::isfinite(v); });
  return shown += markup(R"(<div class="faint">black {:.5g}, white {:.5g}{}</div>)", low, high,
                         has_gaps ? ", pink not finite" : "");
}

constexpr std::size_t most_previews = 18;
constexpr std::int64_t most_preview_bytes = 128 << 20;

bool is_plot(const File& output) { return output.path.ends_with(".svg"); }

/// The first, middle and last of the files whose names differ only in their digits.
std::vector<const File*> samples_of(const std::vector<File>& outputs) {
  std::map<std::string, std::vector<const File*>> series;
  for (const File& file : outputs) {
    if (is_plot(file)) continue;
    std::string pattern = file.path;
    std::erase_if(pattern, [](char letter) { return letter >= '0' && letter <= '9'; });
    series[pattern].push_back(&file);
  }
  std::set<const File*> samples;
  for (const auto& [pattern, files] : series) {
    samples.insert({files.front(), files[files.size() / 2], files.back()});
  }
  std::vector<const File*> shown(samples.begin(), samples.end());
  shown.resize(std::min(shown.size(), most_previews));
  return shown;
}

/// `places` has the x of each row, where that is not its index.
plot::Series column_series(std::string name, const HostArray& array, std::int64_t column,
                           const HostArray* places = nullptr) {
  const std::int64_t rows = array.shape().front();
  const std::int64_t columns = array.type().count() / rows;
  plot::Series series(std::move(name), true);
  for (std::int64_t row = 0; row < rows; ++row) {
    series.add(places == nullptr ? static_cast<double>(row) : to_double(places->at(row)),
               to_double(array.at(row * columns + column)));
  }
  series.finish();
  return series;
}

Markup columns_plot(const HostArray& array) {
  const std::int64_t columns = array.type().count() / array.shape().front();
  plot::Plot lines{.x = {.label = "index", .is_whole = true}, .width = small_plot_width};
  for (std::int64_t column = 0; column < columns; ++column) {
    const std::string name = columns > 1 ? fmt::format("column {}", column) : "";
    lines.series.push_back(column_series(name, array, column));
  }
  return to_svg(lines);
}

bool is_stack(const ArrayType& type) {
  return type.shape.size() > (has_colour_channels(type) ? 3U : 2U);
}

/// As much as a preview needs and may take: a stack's middle item, or else the first rows.
HostArray sample_of(const ArraySource& source, std::string& caption) {
  const ArrayType& type = source.type();
  Slab slab = whole_slab(type.shape);
  const std::int64_t rows = std::min(slab.count, most_preview_bytes / (type.bytes() / slab.count));
  if (rows == 0) throw invalid("it is too large");
  if (is_stack(type)) {
    slab = {.start = slab.count / 2, .count = 1};
    caption += fmt::format(", item {}", slab.start);
  } else if (rows < slab.count) {
    slab.count = rows;
    caption += fmt::format(", the first {} rows", rows);
  }
  HostArray array({type.dtype, slab_shape(type.shape, slab)});
  source.read(slab, array);
  return array;
}

HostArray magnitudes_of(const HostArray& complex) {
  const std::int64_t count = complex.type().count();
  const HostArray parts({part_dtype(complex.dtype()), {2 * count}}, complex.block());
  HostArray magnitudes({DType::float64, complex.shape()});
  for (std::int64_t k = 0; k < count; ++k)
    magnitudes.set(k, std::hypot(to_double(parts.at(2 * k)), to_double(parts.at(2 * k + 1))));
  return magnitudes;
}

struct Preview {
  Markup content;
  std::string caption;
};

Preview array_preview(const formats::InputSpec& spec, std::string caption) {
  const auto source = open_input(spec).source;
  caption += ": " + to_text(source->type());
  if (source->type().count() == 0) throw invalid("it is empty");
  HostArray array = sample_of(*source, caption);
  if (is_complex(array.dtype())) {
    array = magnitudes_of(array);
    caption += ", its abs";
  }
  if (array.type().count() == 1) {
    return {markup(R"(<p class="value">{}</p>)", to_text(array.at(0))), caption};
  }
  while (is_stack(array.type())) {
    const Shape item(array.shape().begin() + 1, array.shape().end());
    array = HostArray({array.dtype(), item}, array.block(), array.offset());
  }
  const Shape& shape = array.shape();
  const bool is_narrow = shape.size() == 2 && shape[1] <= 4 && shape[0] > shape[1];
  return {shape.size() == 1 || is_narrow ? columns_plot(array) : picture(array), caption};
}

formats::InputSpec spec_for(const fs::path& file) {
  formats::InputSpec spec{.folder = file.parent_path(), .path = file.filename()};
  // A hyperstack is shown by its pages.
  const formats::KnownFormat* format = formats::find_format(file, std::nullopt);
  if (format != nullptr && std::ranges::count(format->keys, "decode") > 0) spec.decode = false;
  return spec;
}

/// A plot for each column of numbers, against the first where that rises, as a time or a position
/// does. Nothing where the file has no names for its columns.
std::vector<Preview> table_previews(const fs::path& file, const std::string& caption) {
  formats::InputSpec spec = spec_for(file);
  spec.table = true;
  std::vector<formats::TableColumn> columns;
  if (error_from([&] { columns = open_input(spec).columns; })) return {};
  std::erase_if(columns, [](const auto& column) { return column.words != nullptr; });
  if (columns.empty()) throw invalid("it has no numbers");
  if (columns.front().source->type().count() == 0) throw invalid("it has no rows");
  std::string unused;
  const HostArray first = sample_of(*columns.front().source, unused);
  bool has_axis = columns.size() > 1 && first.type().count() > 2 &&
                  first.type() == columns.front().source->type();
  for (std::int64_t row = 1; has_axis && row < first.type().count(); ++row)
    has_axis = to_double(first.at(row - 1)) < to_double(first.at(row));
  const plot::Axis x =
      has_axis ? plot::Axis{.label = columns.front().name, .is_time = columns.front().is_date}
               : plot::Axis{.label = "row", .is_whole = true};
  std::vector<Preview> shown;
  for (const formats::TableColumn& column : std::span(columns).subspan(has_axis ? 1 : 0)) {
    if (shown.size() == plot::colour_count) break;
    std::string title = fmt::format("{}, {}", caption, column.name);
    const HostArray values = sample_of(*column.source, title);
    const plot::Plot line{.x = x,
                          .y = {.is_time = column.is_date},
                          .series = {column_series("", values, 0, has_axis ? &first : nullptr)},
                          .width = small_plot_width};
    shown.push_back({to_svg(line), title});
  }
  return shown;
}

std::vector<Preview> dataset_previews(const fs::path& file, const std::string& caption) {
  std::vector<Preview> shown;
  formats::InputSpec spec = spec_for(file);
  for (const std::string& name : formats::datasets_in(file)) {
    if (shown.size() == plot::colour_count) break;
    spec.dataset = name;
    try {
      shown.push_back(array_preview(spec, fmt::format("{}, {}", caption, name)));
    } catch (const Error&) {
      continue;  // a dataset of text
    }
  }
  return shown;
}

Markup stored_plot(const fs::path& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  if (!plot::is_own_svg(text.view())) throw invalid("flowrun did not draw it");
  return {text.str()};
}

/// At least one, or an Error that says why there is none.
std::vector<Preview> file_previews(const File& output, const fs::path& folder) {
  const fs::path relative = fs::path(output.path).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == "..") {
    throw invalid("it lies outside the folder");
  }
  const fs::path file = folder / relative;
  const std::optional<formats::Stamp> stamp = formats::stamp_of(file);
  if (!stamp) throw invalid("it is missing");
  const auto bytes = static_cast<std::uintmax_t>(stamp->size);
  if (bytes <= most_preview_bytes && formats::checksum_of_file(file) != output.checksum) {
    throw invalid("it has changed since the run");
  }
  if (is_plot(output)) return {{stored_plot(file), output.path}};
  const std::string type = lowercase(file.extension().string());
  if (type == ".raw" || type == ".bin") throw invalid("a raw file does not say what it holds");
  const formats::KnownFormat* format = formats::find_format(file, std::nullopt);
  const bool is_table = format != nullptr && format->mapping == formats::Mapping::columns;
  if (is_table && bytes > most_preview_bytes) throw invalid("it is too large");
  std::vector<Preview> parts = (is_table ? table_previews : dataset_previews)(file, output.path);
  if (parts.empty()) parts.push_back(array_preview(spec_for(file), output.path));
  return parts;
}

Markup figures_of(const std::vector<const File*>& outputs, const fs::path& folder,
                  const char* layout) {
  if (outputs.empty()) return {};
  Markup figures;
  std::vector<std::string> notes;
  for (const File* output : outputs) {
    try {
      for (const Preview& part : file_previews(*output, folder))
        figures += figure(part.content, part.caption);
    } catch (const Error& error) {
      // What follows the cause is advice for a job that would read the file.
      const std::string_view message = error.what();
      const std::string cause = boost::erase_all_copy(
          std::string(message.substr(0, message.find("; "))), (folder / "").string());
      notes.push_back(fmt::format("No preview of {}: {}", output->path, cause));
    }
  }
  return markup(R"(<div class="{}">{}</div>{})", layout, figures, bullet_list(notes));
}

}  // namespace

Markup previews(const std::vector<File>& outputs, const fs::path& folder) {
  return figures_of(samples_of(outputs), folder, "figures");
}

Markup plots(const std::vector<File>& outputs, const fs::path& folder) {
  std::vector<const File*> drawn;
  for (const File& output : outputs) {
    if (is_plot(output)) drawn.push_back(&output);
  }
  return figures_of(drawn, folder, "figures large");
}

Markup first_preview(const std::vector<File>& outputs, const fs::path& folder,
                     const std::string& caption) try {
  if (outputs.empty()) return {};
  const auto drawn = std::ranges::find_if(outputs, is_plot);
  return figure(
      file_previews(drawn == outputs.end() ? outputs.front() : *drawn, folder).front().content,
      caption);
} catch (const Error&) {
  return {};
}

}  // namespace flowrun::report::html
