#include "report/plot/svg.hpp"

#include <png.h>

#include <algorithm>
#include <array>
#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <utility>

#include "core/encoding.hpp"

namespace flowrun::report::plot {
namespace {

using html::markup;
using html::Markup;

/// Each has a contrast of 3 or more against both the light and the dark paper.
constexpr std::array<const char*, colour_count> series_colours{
    "#2f73d0", "#c97a0a", "#1a8f5a", "#cf3b3b", "#8a56cc", "#1799a8", "#d0539b", "#7f8a1e"};
constexpr std::array series_dashes{"none", "7 4", "1.5 4"};
constexpr std::size_t most_in_legend = series_colours.size() * series_dashes.size();

// Programs that know no media queries, such as those for drawing, take the light colours.
constexpr const char* plot_style =
    ".plot text{font:13px sans-serif;fill:#1c2330}.plot .title{font-size:16px;font-weight:600}"
    ".plot .paper{fill:#fff}.plot .rule{stroke:#e3e7ed}.plot .frame{fill:none;stroke:#626c7c}"
    "@media(prefers-color-scheme:dark){.plot text{fill:#e4e8ef}.plot .paper{fill:#14181f}"
    ".plot .rule{stroke:#2c333f}.plot .frame{stroke:#9aa4b4}}";

constexpr std::size_t bytes_for_data = 800'000;
constexpr std::size_t bytes_per_point = 13;
constexpr std::size_t bytes_per_bar = 52;
constexpr std::size_t most_marked_points = 30;
constexpr std::size_t most_plain_bars = 200;
constexpr double letter_width = 7.6;
constexpr double line_height = 18;

/// Clipped, and with nothing in it that XML forbids.
std::string shown_text(const std::string& text, std::size_t bytes) {
  return printable(html::clipped(text.substr(0, utf8_length(text)), bytes));
}

double text_width(std::string_view text) {
  const auto starts_letter = [](char byte) { return (byte & 0xC0) != 0x80; };
  return letter_width *
         static_cast<double>(std::ranges::count_if(text.substr(0, text.find('\n')), starts_letter));
}

Markup text_at(double x, double y, const char* anchor, std::string_view text, int angle = 0) {
  if (text.empty()) return {};
  const std::string turn =
      angle == 0 ? "" : fmt::format(R"svg( transform="rotate({} {:.1f} {:.1f})")svg", angle, x, y);
  return markup(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}"{}>{}</text>)"
                "\n",
                x, y, anchor, Markup{turn}, text);
}

/// From places along an axis to pixels.
struct Scale {
  Span span;
  double first = 0;
  double last = 0;
  std::vector<Tick> ticks;

  [[nodiscard]] double pixel(double place) const {
    // Halves keep the difference of the largest doubles finite.
    const double share = (place / 2 - span.low / 2) / (span.high / 2 - span.low / 2);
    return first + (std::isnan(share) ? 0.5 : std::clamp(share, 0.0, 1.0)) * (last - first);
  }
  [[nodiscard]] double widest_label() const {
    double widest = 0;
    for (const Tick& tick : ticks) widest = std::max(widest, text_width(tick.label));
    return widest;
  }
};

Scale scale_over(const Axis& axis, const Span& span, int steps) {
  const auto [low, high] = std::minmax(span.low, span.high);
  Scale scale{.span = span, .ticks = ticks_of(axis, low, high, steps)};
  if (axis.categories.empty()) return scale;
  for (Tick& tick : scale.ticks) tick.label = shown_text(tick.label, 24);
  return scale;
}

/// With a margin, so that no point lies on the frame.
Span padded(const Span& span, const Axis& axis) {
  if (!axis.categories.empty()) return {-0.5, static_cast<double>(axis.categories.size()) - 0.5};
  if (span.is_empty()) return {0, 1};
  const double alone = axis.is_time || axis.is_whole || span.low == 0 ? 1 : std::abs(span.low) / 20;
  const double margin = span.high > span.low ? span.high / 25 - span.low / 25 : alone;
  constexpr double largest = std::numeric_limits<double>::max();
  return {std::max(span.low - margin, -largest), std::min(span.high + margin, largest)};
}

std::string line_path(std::span<const Point> pixels) {
  std::string path;
  bool is_pen_down = false;
  for (const Point& point : pixels) {
    const bool continues = std::exchange(is_pen_down, !point.is_gap());
    if (point.is_gap()) continue;
    // A stroke of no length shows a point that stands alone between gaps.
    path += fmt::format("{}{:.1f} {:.1f}{}", continues ? 'L' : 'M', point.x, point.y,
                        continues ? "" : "h0");
  }
  return path;
}

class Painter {
 public:
  explicit Painter(const Plot& plot) : plot_(plot) {
    const auto [x, y] = spans();
    const bool is_small = plot.width < 600;
    y_ = scale_over(plot.y, y, is_small || !plot.y.categories.empty() ? 6 : 8);
    x_ = scale_over(plot.x, x, is_small || plot.x.is_time ? 6 : 9);
    if (plot.x.categories.empty() && !plot.x.is_time && is_crowded()) x_ = scale_over(plot.x, x, 4);
    if (plot.image) colour_bar_ = scale_over({}, plot.image->colours, 6);
    x_.first = y_.widest_label() + (plot.y.label.empty() ? 16 : 40);
    x_.last = plot.width - (plot.image ? colour_bar_.widest_label() + 52
                                       : std::max(20.0, x_.widest_label() / 2));
    y_.last = plot.title.empty() ? 16 : 40;
    double height = plot.width * 0.52;
    if (plot.image && plot.image->aspect) {
      height = std::min((x_.last - x_.first) * *plot.image->aspect, plot.width * 0.75);
      x_.last = x_.first + height / *plot.image->aspect;
    }
    y_.first = y_.last + height;
  }

  Markup svg() && {
    paint_axes();
    const std::size_t budget =
        bytes_for_data / std::max<std::size_t>(1, plot_.series.size() + plot_.histograms.size());
    for (const Series& series : plot_.series) paint(series.name(), series_marks(series, budget));
    for (const Histogram& bars : plot_.histograms) paint(bars.name, outline(bars, budget));
    if (plot_.image) paint_image(*plot_.image);
    body_ += rectangle("frame", x_.first, x_.last);
    paint_legend();
    if (!plot_.footnote.empty())
      body_ += text_at(x_.first, bottom_ += line_height, "start", plot_.footnote);
    if (!plot_.title.empty()) {
      const std::string title = shown_text(plot_.title, 400);
      const double size = std::clamp(plot_.width / text_width(title) * 11, 7.0, 16.0);
      body_ += markup(
          R"(<text class="title" x="{:.1f}" y="25" text-anchor="middle" style="font-size:{:.1f}px">{}</text>)",
          size < 16 ? plot_.width / 2 : (x_.first + x_.last) / 2, size, title);
    }
    return markup(
        R"(<svg xmlns="http://www.w3.org/2000/svg" class="plot" width="{0:.0f}" height="{1:.0f}" )"
        R"(viewBox="0 0 {0:.0f} {1:.0f}"><style>{2}</style>)"
        "\n"
        R"(<rect class="paper" width="100%" height="100%"/>)"
        "\n{3}</svg>\n",
        plot_.width, bottom_ + 12, Markup{plot_style}, body_);
  }

 private:
  [[nodiscard]] double height_of(double count) const {
    return plot_.y.is_logarithmic ? std::log10(count) : count;
  }

  [[nodiscard]] std::pair<Span, Span> spans() const {
    if (plot_.image) return {plot_.image->x, plot_.image->y};
    Span x;
    Span y;
    for (const Series& series : plot_.series) {
      x.take(series.x());
      y.take(series.y());
    }
    for (const Histogram& bars : plot_.histograms) {
      x.take({bars.edges.front(), bars.edges.back()});
      for (const double count : bars.counts) {
        if (count > 0) y.take(height_of(count));
      }
    }
    if (plot_.histograms.empty() || y.is_empty()) return {padded(x, plot_.x), padded(y, plot_.y)};
    const double floor = plot_.y.is_logarithmic ? y.low - 0.5 : 0;
    return {padded(x, plot_.x), {floor, y.high + (y.high - floor) / 25}};
  }

  [[nodiscard]] bool is_crowded() const {
    return (x_.widest_label() + 8) * static_cast<double>(x_.ticks.size()) > plot_.width - 100;
  }

  [[nodiscard]] Markup rectangle(const char* kind, double left, double right) const {
    return markup(R"(<rect class="{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"/>)"
                  "\n",
                  kind, left, y_.last, right - left, y_.first - y_.last);
  }

  /// It moves left where it would reach past the picture's edge.
  [[nodiscard]] Markup centred_text(double x, double y, const std::string& text) const {
    return text_at(std::min(x, plot_.width - text_width(text) / 2 - 2), y, "middle", text);
  }

  void paint_axes() {
    const bool is_slanted = !plot_.x.categories.empty() && is_crowded();
    std::string rules;
    std::string marks;
    bottom_ = y_.first + (is_slanted ? 20 + x_.widest_label() * 0.7 : line_height);
    for (const Tick& tick : x_.ticks) {
      const double x = x_.pixel(tick.place);
      rules += fmt::format("M{:.1f} {:.1f}V{:.1f}", x, y_.first, y_.last);
      marks += fmt::format("M{:.1f} {:.1f}v4", x, y_.first);
      const std::size_t end = plot_.x.is_time ? tick.label.find('\n') : std::string::npos;
      const std::string first_line = tick.label.substr(0, end);
      body_ += is_slanted ? text_at(x, y_.first + line_height, "end", first_line, -45)
                          : centred_text(x, y_.first + line_height, first_line);
      if (end == std::string::npos) continue;
      bottom_ = y_.first + 2 * line_height;
      body_ += centred_text(x, bottom_, tick.label.substr(end + 1));
    }
    for (const Tick& tick : y_.ticks) {
      const double y = y_.pixel(tick.place);
      rules += fmt::format("M{:.1f} {:.1f}H{:.1f}", x_.first, y, x_.last);
      marks += fmt::format("M{:.1f} {:.1f}h-4", x_.first, y);
      body_ += text_at(x_.first - 8, y + 4.5, "end", tick.label.substr(0, tick.label.find('\n')));
    }
    if (!plot_.image) body_ += markup(R"(<path class="rule" d="{}"/>)", rules);
    body_ += markup(R"(<path class="frame" d="{}"/>)"
                    "\n",
                    marks);
    if (!plot_.x.label.empty()) {
      body_ += text_at((x_.first + x_.last) / 2, bottom_ += 22, "middle",
                       shown_text(plot_.x.label, 120));
    }
    body_ += text_at(18, (y_.first + y_.last) / 2, "middle", shown_text(plot_.y.label, 80), -90);
  }

  [[nodiscard]] Markup styled(std::size_t number, const char* kind, const Markup& marks) const {
    const bool has_dashes = plot_.series.size() <= most_in_legend;
    return markup(
        R"(<g class="{}" color="{}" stroke="currentColor" stroke-dasharray="{}" stroke-width="1.5" )"
        R"(stroke-linecap="round" stroke-linejoin="round" fill="none">{}</g>)"
        "\n",
        kind, series_colours.at(number % colour_count),
        series_dashes.at(has_dashes ? number / colour_count % series_dashes.size() : 0), marks);
  }

  void paint(const std::string& name, const Markup& marks) {
    body_ += styled(names_.size(), "series", marks);
    names_.push_back(name);
  }

  void paint_legend() {
    if (names_.size() > most_in_legend) return;
    double x = HUGE_VAL;
    for (std::size_t k = 0; k < names_.size(); ++k) {
      if (names_[k].empty()) continue;
      const std::string name = shown_text(names_[k], 80);
      const double width = text_width(name) + 44;
      if (x + width > plot_.width) {
        x = x_.first;
        bottom_ += line_height + 2;
      }
      const bool is_joined = k < plot_.series.size() && plot_.series[k].is_joined();
      body_ +=
          styled(k, "key",
                 markup(R"(<path stroke-width="{}" d="M{:.1f} {:.1f}h{}"/>)", is_joined ? 2.5 : 9,
                        is_joined ? x : x + 15, bottom_ - 4.5, is_joined ? 20 : 0));
      body_ += text_at(x + 26, bottom_, "start", name);
      x += width;
    }
  }

  [[nodiscard]] Markup series_marks(const Series& series, std::size_t budget) const {
    const std::vector<ErrorBar> bars =
        series.bars(std::min<std::size_t>(budget / 3 / bytes_per_bar, 2048));
    Markup marks = error_bars(bars);
    budget -= marks.html.size();
    std::vector<Point> pixels;
    for (const Point& point : series.points()) {
      if (point.is_gap() && !series.is_joined()) continue;
      pixels.push_back({x_.pixel(point.x), point.is_gap() ? NAN : y_.pixel(point.y)});
    }
    const std::size_t most_points = budget / (bytes_per_point + 2);
    const bool is_few = pixels.size() <= (series.is_joined() ? most_marked_points : 2000) &&
                        pixels.size() * 80 <= budget;
    if (series.is_joined() && !is_few) {
      if (pixels.size() > 2000) pixels = thinned(pixels, 2);
      // Wider columns still keep every peak of a line that never turns back.
      for (double scale = 1; pixels.size() > most_points && runs_one_way(pixels); scale /= 2)
        pixels = thinned(pixels, scale);
    }
    if (!series.raster().is_empty() || pixels.size() > most_points)
      return marks += cells(series.rasterized(), budget);
    if (series.is_joined()) marks += markup(R"(<path d="{}"/>)", line_path(pixels));
    if (is_few) return marks += dots(pixels);
    if (series.is_joined()) return marks;
    std::string path;
    for (const Point& point : pixels) path += line_path({&point, 1});
    return marks += markup(R"(<path stroke-width="2.5" stroke-dasharray="none" d="{}"/>)", path);
  }

  static bool runs_one_way(std::vector<Point> pixels) {
    std::erase_if(pixels, std::mem_fn(&Point::is_gap));
    return std::ranges::is_sorted(pixels, {}, &Point::x) ||
           std::ranges::is_sorted(pixels, std::greater(), &Point::x);
  }

  static Markup dots(std::span<const Point> pixels) {
    Markup circles;
    for (const Point& point : pixels) {
      if (point.is_gap()) continue;
      circles += markup(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}"/>)", point.x, point.y,
                        pixels.size() > 200 ? 2 : 3);
    }
    return markup(R"(<g fill="currentColor" stroke="none">{}</g>)", circles);
  }

  /// Many bars merge into a faint band.
  [[nodiscard]] Markup error_bars(const std::vector<ErrorBar>& bars) const {
    if (bars.empty()) return {};
    const bool are_few = bars.size() <= most_plain_bars;
    std::string path;
    for (const ErrorBar& bar : bars) {
      path += fmt::format(
          fmt::runtime(are_few ? "M{0:.1f} {1:.1f}V{2:.1f}m-3 0h6M{0:.1f} {1:.1f}m-3 0h6"
                               : "M{:.1f} {:.1f}V{:.1f}"),
          x_.pixel(bar.x), y_.pixel(bar.low), y_.pixel(bar.high));
    }
    return markup(
        R"(<path class="errors" stroke-width="1.2" stroke-dasharray="none" opacity="{}" d="{}"/>)",
        are_few ? 1 : 0.35, path);
  }

  /// The touched pixels as strokes along rows, with pixels as fine as the budget allows.
  [[nodiscard]] Markup cells(const Series& series, std::size_t budget) const {
    for (double size = 1;; size *= 2) {
      const auto columns = static_cast<std::size_t>(x_.last / size) + 3;
      std::vector<bool> touched(columns * (static_cast<std::size_t>(y_.first / size) + 2));
      series.raster().for_each([&](Point point) {
        touched[std::lround(y_.pixel(point.y) / size) * columns +
                std::lround(x_.pixel(point.x) / size)] = true;
      });
      std::string path;
      for (std::size_t place = 0; place < touched.size() && path.size() <= budget; ++place) {
        const std::size_t start = place;
        while (touched[place]) ++place;  // the last column is never touched
        if (place == start) continue;
        const auto step = static_cast<std::size_t>(size);
        path += fmt::format("M{} {}h{}", start % columns * step, start / columns * step,
                            (place - start - 1) * step);
      }
      if (path.size() > budget) continue;
      return markup(R"(<path stroke-width="{}" stroke-dasharray="none" d="{}"/>)",
                    std::max(size * 1.3, series.is_joined() ? 1.5 : 2.5), path);
    }
  }

  [[nodiscard]] Markup outline(const Histogram& bars, std::size_t budget) const {
    std::vector<Point> corners{{x_.pixel(bars.edges.front()), y_.first}};
    for (std::size_t k = 0; k < bars.counts.size(); ++k) {
      const double top = y_.pixel(height_of(bars.counts[k]));
      corners.insert(corners.end(),
                     {{x_.pixel(bars.edges[k]), top}, {x_.pixel(bars.edges[k + 1]), top}});
    }
    corners.push_back({corners.back().x, y_.first});
    for (double scale = 2; corners.size() * bytes_per_point > budget; scale /= 2)
      corners = thinned(corners, scale);
    return markup(R"(<path fill="currentColor" fill-opacity="0.4" stroke-width="1.2" d="{}"/>)",
                  line_path(corners));
  }

  void paint_image(const Image& image) {
    // The last entry of the palette is clear, for NaN.
    constexpr std::size_t levels = 255;
    std::string palette;
    std::string ramp;
    for (std::size_t level = 0; level < levels; ++level) {
      palette += image.palette.substr((level * 255 + 127) / (levels - 1) * 3, 3) + '\xff';
      ramp += static_cast<char>(levels - 1 - level);
    }
    palette.append(4, '\0');
    const Scale colours{image.colours, 0, levels - 0.001};
    std::string pixels;
    for (const double value : image.values) {
      pixels += static_cast<char>(
          std::isnan(value) ? levels : static_cast<std::size_t>(colours.pixel(value)));
    }
    const auto paste = [&](double left, double right, std::int64_t width,
                           const std::string& levels_shown) {
      if (levels_shown.empty()) return;
      body_ += markup(
          R"(<image x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" preserveAspectRatio="none" )"
          R"(style="image-rendering:pixelated" href="{}"/>)"
          "\n",
          left, y_.last, right - left, y_.first - y_.last,
          png_address(width, levels_shown, palette));
    };
    paste(x_.first, x_.last, image.width, pixels);
    paste(x_.last + 16, x_.last + 32, 1, ramp);
    body_ += rectangle("frame", x_.last + 16, x_.last + 32);
    colour_bar_.first = y_.first;
    colour_bar_.last = y_.last;
    for (const Tick& tick : colour_bar_.ticks) {
      const double y = colour_bar_.pixel(tick.place);
      body_ += markup(R"(<path class="frame" d="M{:.1f} {:.1f}h4"/>)", x_.last + 32, y);
      body_ += text_at(x_.last + 40, y + 4.5, "start", tick.label);
    }
  }

  const Plot& plot_;
  Scale x_;
  Scale y_;
  Scale colour_bar_;
  double bottom_ = 0;  ///< the baseline of the lowest text so far
  std::vector<std::string> names_;
  Markup body_;
};

}  // namespace

Markup to_svg(const Plot& plot) { return Painter(plot).svg(); }

bool is_own_svg(std::string_view text) {
  constexpr std::array<std::string_view, 8> elements{"svg",  "style",  "g",    "path",
                                                     "rect", "circle", "text", "image"};
  for (std::size_t start = text.find('<'); start != text.npos; start = text.find('<', start + 1)) {
    std::string_view tag = text.substr(start + 1, text.find_first_of("<>", start + 1) - start - 1);
    if (tag == "style" && !text.substr(start + 7).starts_with(std::string(plot_style) + '<'))
      return false;
    tag.remove_prefix(tag.starts_with('/') ? 1 : 0);
    const std::string_view name = tag.substr(0, tag.find(' '));
    if (std::ranges::count(elements, name) == 0) return false;
    // Each attribute is ` name="value"`.
    for (tag.remove_prefix(name.size()); !tag.empty() && tag != "/";) {
      const std::size_t value = tag.find_first_not_of("abcdefghijklmnopqrstuvwxyzABR-", 1);
      if (value == tag.npos || !tag.substr(value).starts_with("=\"") || !tag.starts_with(' '))
        return false;
      const std::size_t end = tag.find('"', value + 2);
      const bool is_link = tag.starts_with(" href") && !tag.starts_with(" href=\"data:image/png;");
      if (end == tag.npos || is_link || tag.starts_with(" on") || name == "style") return false;
      tag.remove_prefix(end + 1);
    }
  }
  return text.starts_with("<svg ") && text.ends_with("</svg>\n");
}

std::string png_address(std::int64_t width, const std::string& pixels, const std::string& palette) {
  png_image image{
      .version = PNG_IMAGE_VERSION,
      .width = static_cast<png_uint_32>(width),
      .height = static_cast<png_uint_32>(std::ssize(pixels) / width / (palette.empty() ? 3 : 1)),
      .format = palette.empty() ? PNG_FORMAT_RGB : PNG_FORMAT_RGBA_COLORMAP,
      .colormap_entries = static_cast<png_uint_32>(palette.size() / 4)};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(size, '\0');
  if (png_image_write_to_memory(&image, file.data(), &size, 0, pixels.data(), 0, palette.data()) ==
      0) {
    throw cannot_run("cannot encode a picture: {}", image.message);
  }
  namespace iterators = boost::archive::iterators;
  using Base64 = iterators::base64_from_binary<iterators::transform_width<const char*, 6, 8>>;
  std::string text(Base64(file.data()), Base64(file.data() + size));
  return "data:image/png;base64," + text.append((3 - size % 3) % 3, '=');
}

}  // namespace flowrun::report::plot
