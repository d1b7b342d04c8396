#include "report/html/sweep.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/text.hpp"
#include "report/html/plot.hpp"
#include "report/html/previews.hpp"
#include "report/wording.hpp"

namespace flowrun::report::html {
namespace {

constexpr std::size_t most_metric_plots = 60;
constexpr std::size_t most_in_gallery = 24;

/// Names in the order in which they first came.
class NameList {
 public:
  std::size_t add(const std::string& name) {
    const auto [entry, is_new] = positions_.try_emplace(name, names_.size());
    if (is_new) names_.push_back(name);
    return entry->second;
  }
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }

 private:
  std::vector<std::string> names_;
  std::map<std::string, std::size_t> positions_;
};

struct Columns {
  NameList params;
  NameList metrics;
};

Columns columns_of(const std::vector<Run>& runs) {
  Columns columns;
  for (const Run& run : runs) {
    for (const Param& param : run.report.params) {
      if (param.swept) columns.params.add(param.name);
    }
    for (const Metric& metric : run.report.metrics) columns.metrics.add(metric.name);
  }
  return columns;
}

template <class Item>
const Item* item_named(const std::vector<Item>& items, const std::string& name) {
  const auto found = std::ranges::find(items, name, &Item::name);
  return found == items.end() ? nullptr : &*found;
}

/// "cut=0.1, mode=fast"
std::string other_settings(const Report& report, const std::string& varied) {
  std::vector<std::string> parts;
  for (const Param& param : report.params) {
    if (!param.swept || param.name == varied) continue;
    parts.push_back(param.name + '=' + value_text(param.value));
  }
  return joined(parts);
}

bool is_always_a_number(const std::vector<Run>& runs, const std::string& name) {
  return std::ranges::all_of(runs, [&](const Run& run) {
    const Param* param = item_named(run.report.params, name);
    if (param == nullptr) return true;
    const auto* number = std::get_if<Number>(&param->value.content);
    return number != nullptr && !std::holds_alternative<bool>(*number) &&
           std::isfinite(to_double(*number));
  });
}

/// More lines than colours would only tangle.
std::vector<Series> as_one_cloud(const std::vector<Series>& lines) {
  Series cloud{.is_joined = false};
  for (const Series& line : lines) {
    cloud.points.insert(cloud.points.end(), line.points.begin(), line.points.end());
  }
  return {cloud};
}

/// As 1, 2, 4, 8, 16 do: then most of the values would crowd at the left of a linear axis.
bool grows_by_factors(const std::vector<Series>& lines) {
  std::set<double> values;
  for (const Series& line : lines) {
    for (const Point& point : line.points) values.insert(point.x);
  }
  if (values.size() < 3) return false;
  const double low = *values.begin();
  const double high = *values.rbegin();
  const double middle = *std::next(values.begin(), (std::ssize(values) - 1) / 2);
  return low > 0 && high >= 10 * low && middle <= high / 3;
}

Plot metric_plot(const std::vector<Run>& runs, const std::string& metric_name,
                 const std::string& param_name) {
  const bool is_numeric = is_always_a_number(runs, param_name);
  Plot plot{.x_label = param_name};
  NameList categories;
  NameList lines;
  for (const Run& run : runs) {
    const Param* param = item_named(run.report.params, param_name);
    const Metric* metric = item_named(run.report.metrics, metric_name);
    if (param == nullptr) continue;
    const double x = is_numeric ? to_double(std::get<Number>(param->value.content))
                                : static_cast<double>(categories.add(value_text(param->value)));
    const bool is_sound = metric != nullptr && run.report.status == Status::ok;
    const std::size_t line = lines.add(other_settings(run.report, param_name));
    if (line == plot.series.size()) plot.series.push_back({.name = lines.names().back()});
    plot.series[line].points.push_back({x, is_sound ? to_double(metric->value) : NAN});
  }
  for (Series& series : plot.series) std::ranges::stable_sort(series.points, {}, &Point::x);
  if (plot.series.size() > most_series) plot.series = as_one_cloud(plot.series);
  plot.categories = categories.names();
  plot.is_logarithmic = is_numeric && grows_by_factors(plot.series);
  return plot;
}

}  // namespace

Markup batch_overview(const std::vector<Run>& runs) {
  std::map<Status, int> counts;
  double seconds = 0;
  for (const Run& run : runs) {
    ++counts[run.report.status];
    seconds += run.report.seconds;
  }
  Markup tiles;
  for (const auto& [status, count] : counts) tiles += tile(name_of(status), std::to_string(count));
  return markup(R"(<div class="tiles">{}{}</div>)", tiles,
                tile("time in all", duration_text(seconds * 1000)));
}

Markup sortable_table(const std::vector<Run>& runs) {
  const Columns columns = columns_of(runs);
  const bool is_sweep = !columns.params.names().empty();
  Table table{is_sweep ? columns.params.names() : std::vector<std::string>{"job"}};
  table.front().insert(table.front().end(), {"status", "seconds"});
  for (const std::string& name : columns.metrics.names()) table.front().push_back(name);
  std::vector<bool> failed;
  for (const Run& run : runs) failed.push_back(run.report.error.has_value());
  const bool has_errors = std::ranges::count(failed, true) > 0;
  if (has_errors) table.front().emplace_back("error");
  for (const Run& run : runs) {
    const Report& report = run.report;
    std::vector<std::string>& row = table.emplace_back();
    if (!is_sweep) row.push_back(report.job);
    for (const std::string& name : columns.params.names()) {
      const Param* param = item_named(report.params, name);
      row.push_back(param == nullptr ? "" : value_text(param->value));
    }
    row.emplace_back(name_of(report.status));
    row.push_back(fmt::format("{:.4f}", report.seconds));
    for (const std::string& name : columns.metrics.names()) {
      const Metric* metric = item_named(report.metrics, name);
      row.push_back(metric == nullptr ? "" : rounded_text(metric->value));
    }
    if (has_errors) row.push_back(report.error ? report.error->describe() : "");
  }
  return markup(R"(<div class="sortable">{}</div>)", plain_table(table, failed));
}

Markup metric_plots(const std::vector<Run>& runs) {
  const Columns columns = columns_of(runs);
  Markup figures;
  std::size_t count = 0;
  for (const std::string& metric : columns.metrics.names()) {
    for (const std::string& param : columns.params.names()) {
      if (count++ >= most_metric_plots) continue;
      figures += figure(drawn(metric_plot(runs, metric, param)),
                        fmt::format("{} against {}", metric, param));
    }
  }
  return count == 0 ? figures : markup(R"(<div class="figures">{}</div>)", figures);
}

Markup gallery(const std::vector<Run>& runs) {
  Markup figures;
  for (std::size_t k = 0; k < runs.size(); k += (runs.size() - 1) / most_in_gallery + 1) {
    const Report& report = runs[k].report;
    if (report.outputs.empty()) continue;
    figures += first_preview(report.outputs.front(), runs[k].folder,
                             report.point.empty() ? report.job : report.point);
  }
  return figures.html.empty() ? figures : markup(R"(<div class="figures small">{}</div>)", figures);
}

}  // namespace flowrun::report::html
