#include "report/html/previews.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <map>
#include <set>
#include <sstream>

#include "core/text.hpp"
#include "formats/checksum.hpp"
#include "formats/input.hpp"
#include "report/html/picture.hpp"
#include "report/html/plot.hpp"

namespace flowrun::report::html {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_previews = 18;
constexpr std::int64_t most_preview_bytes = 128 << 20;
constexpr std::int64_t plot_buckets = 500;

/// The first, middle and last of the files whose names differ only in their digits.
std::vector<const File*> samples_of(const std::vector<File>& outputs) {
  std::map<std::string, std::vector<const File*>> series;
  for (const File& file : outputs) {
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

/// Of a long column, the extremes of each stretch, so that no spike is lost.
Series column_series(std::string name, const HostArray& array, std::int64_t column) {
  const std::int64_t rows = array.shape().front();
  const std::int64_t columns = array.type().count() / rows;
  const std::int64_t stretch = (rows - 1) / plot_buckets + 1;
  Series series{.name = std::move(name)};
  for (std::int64_t start = 0; start < rows; start += stretch) {
    double low = NAN;
    double high = NAN;
    for (std::int64_t row = start; row < std::min(rows, start + stretch); ++row) {
      const double value = to_double(array.at(row * columns + column));
      if (!std::isfinite(value)) continue;
      low = std::fmin(low, value);
      high = std::fmax(high, value);
    }
    series.points.push_back({static_cast<double>(start), low});
    if (high > low) series.points.push_back({static_cast<double>(start), high});
  }
  return series;
}

Markup columns_plot(const HostArray& array) {
  const std::int64_t columns = array.type().count() / array.shape().front();
  Plot plot{.x_label = "index"};
  for (std::int64_t column = 0; column < columns; ++column) {
    const std::string name = columns > 1 ? fmt::format("column {}", column) : "";
    plot.series.push_back(column_series(name, array, column));
  }
  return drawn(plot);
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

Markup array_preview(const ArraySource& source, std::string& caption) {
  caption += ": " + to_text(source.type());
  if (source.type().count() == 0) throw invalid("it is empty");
  HostArray array = sample_of(source, caption);
  if (array.type().count() == 1) return markup(R"(<p class="value">{}</p>)", to_text(array.at(0)));
  while (is_stack(array.type())) {
    const Shape item(array.shape().begin() + 1, array.shape().end());
    array = HostArray({array.dtype(), item}, array.block(), array.offset());
  }
  const Shape& shape = array.shape();
  const bool is_narrow = shape.size() == 2 && shape[1] <= 4 && shape[0] > shape[1];
  return shape.size() == 1 || is_narrow ? columns_plot(array) : picture(array);
}

formats::InputSpec spec_for(const fs::path& file) {
  return {.folder = file.parent_path(), .path = file.filename()};
}

/// A plot for each column of numbers. Nothing where the table has no names for its columns.
Markup table_previews(const fs::path& file, const std::string& caption) {
  std::string header;
  std::getline(std::ifstream(file), header);
  std::istringstream names(header);
  Markup figures;
  formats::InputSpec spec = spec_for(file);
  std::size_t count = 0;
  const char separator = header.find('\t') == std::string::npos ? ',' : '\t';
  for (std::string name; std::getline(names, name, separator) && count++ < most_series;) {
    spec.column = name;
    std::string label = fmt::format("{}, {}", caption, name);
    try {
      const Markup plot = array_preview(*open_input(spec).source, label);
      figures += figure(plot, label);
    } catch (const Error&) {
      continue;  // a column of text
    }
  }
  return figures;
}

bool is_text_table(const fs::path& file) {
  const std::string type = lowercase(file.extension().string());
  return type == ".csv" || type == ".tsv" || type == ".txt" || type == ".dat";
}

Markup file_preview(const File& output, const fs::path& folder) {
  const fs::path relative = fs::path(output.path).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == "..") {
    throw invalid("it lies outside the folder");
  }
  const fs::path file = folder / relative;
  std::error_code missing;
  const auto bytes = fs::file_size(file, missing);
  if (missing) throw invalid("it is missing");
  if (bytes <= most_preview_bytes && formats::checksum_of_file(file) != output.checksum) {
    throw invalid("it has changed since the run");
  }
  if (is_text_table(file)) {
    if (bytes > most_preview_bytes) throw invalid("it is too large");
    if (Markup plots = table_previews(file, output.path); !plots.html.empty()) return plots;
  }
  std::string caption = output.path;
  const Markup shown = array_preview(*open_input(spec_for(file)).source, caption);
  return figure(shown, caption);
}

}  // namespace

Markup previews(const std::vector<File>& outputs, const fs::path& folder) {
  Markup figures;
  std::vector<std::string> notes;
  for (const File* output : samples_of(outputs)) {
    try {
      figures += file_preview(*output, folder);
    } catch (const Error& error) {
      notes.push_back(fmt::format("No preview of {}: {}", output->path, error.what()));
    }
  }
  if (outputs.empty()) return {};
  return markup(R"(<div class="figures">{}</div>{})", figures, bullet_list(notes));
}

}  // namespace flowrun::report::html
