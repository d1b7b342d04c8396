#include "report/html/diagrams.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "report/plot/ticks.hpp"
#include "report/text.hpp"

namespace flowrun::report::html {
namespace {

constexpr std::size_t most_stages_drawn = 200;

constexpr int box_width = 184;
constexpr int box_height = 56;
constexpr int column_pitch = box_width + 48;
constexpr int row_pitch = box_height + 16;

constexpr double timeline_width = 1000;
constexpr double timeline_left = 170;
constexpr int lane_pitch = 22;

struct Box {
  const Stage* stage = nullptr;
  int column = -1;
  int row = 0;

  [[nodiscard]] int x() const { return 2 + column * column_pitch; }
  [[nodiscard]] int y() const { return 2 + row * row_pitch; }
};
using Boxes = std::map<std::string, Box>;

/// To the right of all that it reads. A loop's way back counts as coming from the first column.
int column_of(Box& box, Boxes& boxes) {
  if (box.column >= 0) return box.column;
  box.column = 0;
  int column = 0;
  for (const std::string& name : box.stage->uses) {
    const auto used = boxes.find(name);
    if (used != boxes.end()) column = std::max(column, column_of(used->second, boxes) + 1);
  }
  return box.column = column;
}

std::string mode_class(const Stage& stage) {
  return "mode-" + (stage.mode.empty() ? "none" : stage.mode);
}

/// An arrow that spans columns runs in the gap between two rows, so it passes behind no box.
Markup arrow(const Box& from, const Box& to) {
  constexpr int gap = column_pitch - box_width;
  const auto bend = [](int x, int from_y, int to_y) {
    return fmt::format("C{0} {1} {0} {2} {3} {2}", x + gap / 2, from_y, to_y, x + gap);
  };
  const int start = from.x() + box_width;
  const int start_y = from.y() + box_height / 2;
  const int end_y = to.y() + box_height / 2;
  std::string path = bend(start, start_y, end_y);
  if (to.column != from.column + 1) {
    const int lane = start_y + (to.row < from.row ? -row_pitch : row_pitch) / 2;
    path = fmt::format("{}H{}{}", bend(start, start_y, lane), to.x() - gap,
                       bend(to.x() - gap, lane, end_y));
  }
  return markup(R"(<path class="edge" d="M{} {}{}l-6 -4m6 4l-6 4"/>)", start, start_y, path);
}

/// A stage that reads nothing moves up to the first that reads it.
void pull_sources_right(Boxes& boxes) {
  std::map<std::string, int> first_reader;
  for (const auto& [name, box] : boxes) {
    for (const std::string& used : box.stage->uses) {
      int& column = first_reader.try_emplace(used, box.column).first->second;
      column = std::min(column, box.column);
    }
  }
  for (auto& [name, box] : boxes) {
    if (box.stage->uses.empty() && first_reader.contains(name)) box.column = first_reader[name] - 1;
  }
}

/// Orders each column by the rows of what its stages read, which spares crossings. Returns the
/// count of rows.
int assign_rows(const std::vector<const Stage*>& stages, Boxes& boxes) {
  std::map<int, std::vector<Box*>> columns;
  for (const Stage* stage : stages)
    columns[boxes[stage->name].column].push_back(&boxes[stage->name]);
  const auto mean_row_read = [&](const Box* box) {
    double sum = 0;
    for (const std::string& used : box->stage->uses)
      sum += boxes.contains(used) ? boxes.at(used).row : 0;
    return box->stage->uses.empty() ? HUGE_VAL : sum / static_cast<double>(box->stage->uses.size());
  };
  int rows = 0;
  for (auto& [number, column] : columns) {
    std::ranges::stable_sort(column, {}, mean_row_read);
    int row = 0;
    for (Box* box : column) box->row = row++;
    rows = std::max(rows, row);
  }
  return rows;
}

Markup drawn_box(const Box& box) {
  const Stage& stage = *box.stage;
  const std::string time = stage.time_ms.run > 0 ? ", " + duration_text(stage.time_ms.run) : "";
  const std::string read = stage.time_ms.read > 0 ? " in " + duration_text(stage.time_ms.read) : "";
  const std::string place = stage.backend.empty() ? "read" + read : stage.backend + time;
  return markup(R"html(<g class="box {} {}" transform="translate({} {})"><title>{}</title>)html"
                R"(<rect width="{}" height="{}" rx="6"/><text class="name" x="10" y="18">{}</text>)"
                R"(<text x="10" y="33">{}</text><text x="10" y="48">{}</text></g>)",
                mode_class(stage), stage.fused_into.empty() ? "" : "fused", box.x(), box.y(),
                stage.name, box_width, box_height, clipped(stage.name, 21),
                stage.results.empty() ? "" : clipped(to_text(stage.results.front()), 28),
                clipped(place, 28));
}

Markup mode_legend(const std::vector<const Stage*>& stages) {
  std::set<std::string> modes;
  for (const Stage* stage : stages) modes.insert(stage->mode);
  modes.erase("");
  Markup keys;
  for (const std::string& mode : modes)
    keys += markup(R"(<span class="key mode-{0}">{0}</span> )", mode);
  return keys;
}

Markup too_many_stages() {
  return markup(R"(<p class="faint">Drawn for up to {} stages.</p>)", most_stages_drawn);
}

Markup scrolling_svg(double width, double height, const Markup& content) {
  return markup(R"(<div class="wide"><svg width="{}" height="{}">{}</svg></div>)", width, height,
                content);
}

}  // namespace

Markup stage_graph(const Report& report) {
  const std::vector<const Stage*> stages = listed_stages(report);
  if (stages.empty()) return {};
  if (stages.size() > most_stages_drawn) return too_many_stages();
  Boxes boxes;
  for (const Stage* stage : stages) boxes[stage->name].stage = stage;
  int columns = 0;
  for (const Stage* stage : stages)
    columns = std::max(columns, column_of(boxes[stage->name], boxes) + 1);
  pull_sources_right(boxes);
  const int rows = assign_rows(stages, boxes);
  Markup svg;
  for (const auto& [name, box] : boxes) {
    for (const std::string& used : box.stage->uses) {
      if (boxes.contains(used)) svg += arrow(boxes.at(used), box);
    }
  }
  for (const auto& [name, box] : boxes) svg += drawn_box(box);
  const bool has_fused =
      std::ranges::any_of(stages, [](const Stage* stage) { return !stage->fused_into.empty(); });
  return markup(R"({}<p>{}<span class="faint">{}</span></p>)",
                scrolling_svg((columns - 1) * column_pitch + box_width + 4, rows * row_pitch, svg),
                mode_legend(stages), has_fused ? "A dashed stage is fused into another." : "");
}

Markup timeline(const Report& report) {
  std::vector<Span> spans = report.timeline;
  if (spans.empty()) return {};
  std::ranges::stable_sort(spans, {}, &Span::start);
  const double total = std::max(report.seconds * 1000, 1e-3);
  const double scale = (timeline_width - timeline_left - 30) / total;
  std::map<std::string, std::string> classes;
  for (const Stage* stage : listed_stages(report)) classes[stage->name] = mode_class(*stage);

  std::map<std::string, int> lanes;
  Markup bars;
  for (const Span& span : spans) {
    const auto [lane, is_new] = lanes.try_emplace(span.name, lanes.size());
    const int top = lane->second * lane_pitch;
    if (is_new) {
      bars += markup(R"(<text x="{}" y="{}" text-anchor="end">{}</text>)", timeline_left - 8,
                     top + 15, clipped(span.name, 24));
    }
    bars +=
        markup(R"(<rect class="bar {} {}" x="{:.1f}" y="{}" width="{:.1f}" height="16">)"
               "<title>{}: {}</title></rect>",
               classes[span.name], span.activity, timeline_left + span.start * scale, top + 3,
               std::max(span.duration * scale, 1.5), span.activity, duration_text(span.duration));
  }
  if (lanes.size() > most_stages_drawn) return too_many_stages();
  const int bottom = static_cast<int>(lanes.size()) * lane_pitch;
  Markup svg;
  for (const double tick : plot::round_ticks(0, total)) {
    svg += markup(R"(<path class="grid" d="M{0:.1f} 0V{1}"/>)"
                  R"(<text x="{0:.1f}" y="{2}" text-anchor="middle">{3}</text>)",
                  timeline_left + tick * scale, bottom, bottom + 16,
                  tick > 0 ? duration_text(tick) : "0");
  }
  return markup(R"({}<p class="faint">A pale bar is preparation, such as compiling.</p>)",
                scrolling_svg(timeline_width, bottom + 22, svg += bars));
}

}  // namespace flowrun::report::html
