#include "report/html/sweep.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/text.hpp"
#include "report/html/plot.hpp"
#include "report/wording.hpp"

namespace flowrun::report::html {
namespace {

constexpr std::size_t most_metric_plots = 60;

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

Plot metric_plot(const std::vector<Run>& runs, const std::string& metric_name,
                 const std::string& param_name) {
  const bool is_numeric = is_always_a_number(runs, param_name);
  Plot plot{.x_label = param_name, .may_be_logarithmic = is_numeric};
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
  return plot;
}

}  // namespace

Markup sortable_table(const std::vector<Run>& runs) {
  const Columns columns = columns_of(runs);
  const bool is_sweep = !columns.params.names().empty();
  Table table{is_sweep ? columns.params.names() : std::vector<std::string>{"job"}};
  table.front().insert(table.front().end(), {"status", "seconds"});
  for (const std::string& name : columns.metrics.names()) table.front().push_back(name);
  table.front().emplace_back("error");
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
      row.push_back(metric == nullptr ? "" : to_text(metric->value));
    }
    row.push_back(report.error ? report.error->describe() : "");
  }
  return markup(R"(<div class="sortable">{}</div>)", plain_table(table));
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

}  // namespace flowrun::report::html
