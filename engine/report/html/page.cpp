#include "report/html/page.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/text.hpp"
#include "page_assets.hpp"
#include "report/html/diagrams.hpp"
#include "report/html/previews.hpp"
#include "report/html/privacy.hpp"
#include "report/plot/svg.hpp"
#include "report/text.hpp"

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

using Line = std::vector<plot::Point>;

/// As 1, 2, 4, 8, 16 do: then most of the values would crowd at the left of a linear axis.
bool grows_by_factors(const std::vector<Line>& lines) {
  std::set<double> values;
  for (const Line& line : lines) {
    for (const plot::Point& point : line) values.insert(point.x);
  }
  if (values.size() < 3) return false;
  const double low = *values.begin();
  const double high = *values.rbegin();
  const double middle = *std::next(values.begin(), (std::ssize(values) - 1) / 2);
  return low > 0 && high >= 10 * low && middle <= high / 3;
}

plot::Plot metric_plot(const std::vector<Run>& runs, const std::string& metric_name,
                       const std::string& param_name) {
  const bool is_numeric = is_always_a_number(runs, param_name);
  NameList categories;
  NameList settings;
  std::vector<Line> lines;
  for (const Run& run : runs) {
    const Param* param = item_named(run.report.params, param_name);
    const Metric* metric = item_named(run.report.metrics, metric_name);
    if (param == nullptr) continue;
    const double x = is_numeric ? to_double(std::get<Number>(param->value.content))
                                : static_cast<double>(categories.add(value_text(param->value)));
    const bool is_sound = metric != nullptr && run.report.status == Status::ok;
    const std::size_t line = settings.add(other_settings(run.report, param_name));
    lines.resize(settings.names().size());
    lines[line].push_back({x, is_sound ? to_double(metric->value) : NAN});
  }
  plot::Plot drawn{.x = {.label = param_name,
                         .is_logarithmic = is_numeric && grows_by_factors(lines),
                         .categories = categories.names()},
                   .width = small_plot_width};
  // More lines than colours would only tangle, so they make one cloud.
  const bool are_joined = lines.size() <= plot::colour_count;
  for (std::size_t k = 0; k < lines.size(); ++k) {
    if (are_joined || k == 0)
      drawn.series.emplace_back(are_joined ? settings.names()[k] : "", are_joined);
    std::ranges::stable_sort(lines[k], {}, &plot::Point::x);
    for (const plot::Point& point : lines[k]) {
      drawn.series.back().add(drawn.x.is_logarithmic ? std::log10(point.x) : point.x, point.y);
    }
  }
  for (plot::Series& series : drawn.series) series.finish();
  return drawn;
}

std::string_view status_text(const Run& run) {
  return run.is_stale ? "stale" : name_of(run.report.status);
}

/// How many runs ended how, and their time.
Markup batch_overview(const std::vector<Run>& runs) {
  std::map<std::string_view, int> counts;
  double seconds = 0;
  for (const Run& run : runs) {
    ++counts[status_text(run)];
    seconds += run.report.seconds;
  }
  Markup tiles;
  for (const auto& [status, count] : counts) tiles += tile(status, std::to_string(count));
  return markup(R"(<div class="tiles">{}{}</div>)", tiles,
                tile("time in all", duration_text(seconds * 1000)));
}

/// A click on a heading sorts by that column.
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
    row.emplace_back(status_text(run));
    row.push_back(fmt::format("{:.4f}", report.seconds));
    std::map<std::string_view, std::string> metrics;
    for (const Metric& metric : report.metrics) metrics[metric.name] = rounded_text(metric.value);
    for (const std::string& name : columns.metrics.names()) {
      row.push_back(metrics[name]);
    }
    if (has_errors) row.push_back(report.error ? report.error->describe() : "");
  }
  return markup(R"(<div class="sortable">{}</div>)", plain_table(table, failed));
}

/// Each metric against each swept param, with a line for each setting of the others.
Markup metric_plots(const std::vector<Run>& runs) {
  const Columns columns = columns_of(runs);
  Markup figures;
  std::size_t count = 0;
  for (const std::string& metric : columns.metrics.names()) {
    for (const std::string& param : columns.params.names()) {
      if (count++ >= most_metric_plots) continue;
      figures += figure(to_svg(metric_plot(runs, metric, param)),
                        fmt::format("{} against {}", metric, param));
    }
  }
  return count == 0 ? figures : markup(R"(<div class="figures">{}</div>)", figures);
}

/// The first output of each run, or of runs at even steps where there are many.
Markup gallery(const std::vector<Run>& runs) {
  Markup figures;
  for (std::size_t k = 0; k < runs.size(); k += (runs.size() - 1) / most_in_gallery + 1) {
    const Report& report = runs[k].report;
    figures += first_preview(report.outputs, runs[k].folder,
                             report.point.empty() ? report.job : report.point);
  }
  return figures.html.empty() ? figures : markup(R"(<div class="figures small">{}</div>)", figures);
}

constexpr std::size_t most_outputs_listed = 50;

Markup badge(Status status) {
  return markup(R"(<span class="badge {0}">{0}</span>)", name_of(status));
}

Markup headline(const std::string& title, Status status, const std::string& description) {
  return markup(R"(<header><h1>{} {}</h1><p class="description">{}</p></header>)", title,
                badge(status), description);
}

Markup faults(const Report& report) {
  Markup notices;
  if (report.error)
    notices += markup(R"(<pre class="notice error">{}</pre>)", report.error->describe());
  for (const std::string& warning : report.warnings) {
    notices += markup(R"(<pre class="notice warning">{}</pre>)", warning);
  }
  return notices;
}

Markup overview(const Report& report) {
  Markup tiles;
  for (const Metric& metric : report.metrics)
    tiles += tile(metric.name, rounded_text(metric.value));
  if (const std::size_t count = report.validations.size(); count > 0) {
    const auto passed = std::ranges::count(report.validations, true, &Validation::passed);
    tiles += tile("checks passed", fmt::format("{} of {}", passed, count));
  }
  if (report.seconds > 0) tiles += tile("time", duration_text(report.seconds * 1000));
  if (report.memory.budget_bytes > 0) {
    tiles += tile("memory for arrays", bytes_text(report.memory.planned_peak_bytes));
  }
  Markup params;
  for (const Param& param : report.params) {
    params += markup("<code>{} = {}</code> ", param.name, clipped(value_text(param.value), 200));
  }
  return markup(R"(<div class="tiles">{}</div><p>{}</p>)", tiles, params);
}

Markup checks(const Report& report) {
  Table table{{"check", "result", "mismatches", "details"}};
  std::vector<bool> failed;
  for (const Validation& check : report.validations) {
    table.push_back({check.name, check.passed ? "passed" : "FAILED",
                     std::to_string(check.mismatches), check.message});
    failed.push_back(!check.passed);
  }
  return plain_table(table, failed);
}

Markup output_files(const Run& run) {
  const std::vector<File>& outputs = run.report.outputs;
  Table table{{"file", "checksum"}};
  for (std::size_t k = 0; k < std::min(outputs.size(), most_outputs_listed); ++k) {
    table.push_back({outputs[k].path, outputs[k].checksum});
  }
  if (outputs.size() > most_outputs_listed) {
    table.push_back({fmt::format("and {} more", outputs.size() - most_outputs_listed), ""});
  }
  if (outputs.empty()) return {};
  return markup("{}<details><summary>{}</summary>{}</details>", previews(outputs, run.folder),
                counted(std::ssize(outputs), "file"), plain_table(table));
}

Markup origins(const Report& report) {
  const Provenance& origin = report.provenance;
  if (origin.version.empty()) return {};
  Table sources{{"source", "files", "size", "checksum"}};
  for (const Source& source : origin.sources) {
    sources.push_back(
        {source.path, std::to_string(source.files), bytes_text(source.bytes), source.checksum});
  }
  return markup("<p>flowrun {}, at {} UTC. The command was:</p><pre>{}</pre>{}", origin.version,
                origin.started.substr(0, origin.started.find('.')), shell_line(origin.command),
                plain_table(sources));
}

/// The time of each trial, with the best so far, and a table of them all.
Markup tuning_of(const Stage& stage, const Tuning& tuning) {
  plot::Plot drawn{.x = {.label = "trial"}, .y = {.label = "ms"}};
  drawn.series = {{"a right candidate", false}, {"best so far", true}};
  Table table{{"trial", "values", "status", "ms", "message"}};
  std::vector<bool> failed;
  double best = NAN;
  for (const Trial& trial : tuning.trials) {
    const auto number = static_cast<double>(table.size());
    best = std::fmin(best, trial.time_ms.value_or(NAN));
    drawn.series[0].add(number, trial.time_ms.value_or(NAN));
    drawn.series[1].add(number, best);
    table.push_back({std::to_string(table.size()), settings_text(trial.values),
                     std::string(name_of(trial.status)),
                     trial.time_ms ? fmt::format("{:.4f}", *trial.time_ms) : "", trial.message});
    failed.push_back(trial.status != Status::ok);
  }
  for (plot::Series& series : drawn.series) series.finish();
  return markup(
      R"(<div class="figures">{}</div><details><summary>All trials</summary><div class="sortable">{}</div></details>)",
      figure(to_svg(drawn), fmt::format("{}: {}", stage.name, settings_text(tuning.chosen))),
      plain_table(table, failed));
}

Markup in_full(const Run& run) {
  const Report& report = run.report;
  Markup body = faults(report);
  body += overview(report);
  body += section("Plots", plots(report.outputs, run.folder));
  body += section("Results", output_files(run));
  body += section("Checks", checks(report));
  body += section("Stage graph", stage_graph(report));
  body += section("Stages", plain_table(stage_table(report)) += bullet_list(stage_notes(report)));
  Markup tunings;
  for (const Stage& stage : report.stages) {
    if (stage.tuning && !stage.tuning->trials.empty()) tunings += tuning_of(stage, *stage.tuning);
  }
  body += section("Tuning", tunings);
  body += section("Timeline", timeline(report));
  return body += section("Provenance", origins(report));
}

Markup summary_results(const Run& run) {
  Markup tiles;
  for (const Metric& metric : run.report.metrics)
    tiles += tile(metric.name, rounded_text(metric.value));
  return markup(R"({}<div class="tiles">{}</div>{}{}{})", faults(run.report), tiles,
                plots(run.report.outputs, run.folder), output_files(run), checks(run.report));
}

Markup batch_warnings(const std::vector<Run>& runs) {
  std::set<std::string> warnings;
  for (const Run& run : runs)
    warnings.insert(run.report.warnings.begin(), run.report.warnings.end());
  return bullet_list({warnings.begin(), warnings.end()});
}

std::string document(const std::string& title, const Markup& body) {
  return markup(
             "<!doctype html>\n"
             R"(<html lang="en"><head><meta charset="utf-8">)"
             R"(<meta name="generator" content="flowrun">)"
             R"(<meta name="viewport" content="width=device-width">)"
             "<title>{} - flowrun</title>\n<style>{}</style></head>\n"
             "<body>{}<script>{}</script></body></html>\n",
             title, Markup{page_style}, body, Markup{page_script})
      .html;
}

}  // namespace

std::string run_page(std::vector<Run> runs) {
  for (Run& run : runs) anonymize(run.report);
  const Report& latest = runs.front().report;
  Markup body = headline(title_of(latest), latest.status, latest.description);
  body += in_full(runs.front());
  for (auto run = runs.begin() + 1; run != runs.end(); ++run) {
    body += headline("Earlier results, still in the folder", run->report.status, "");
    body += in_full(*run);
  }
  return document(title_of(latest), body);
}

std::string batch_page(std::vector<Run> runs, std::optional<Run> summary) {
  if (summary) anonymize(summary->report);
  Status worst = summary ? summary->report.status : Status::ok;
  for (Run& run : runs) {
    anonymize(run.report);
    if (run.is_stale) {
      run.report = {.job = run.report.job, .point = run.report.point, .params = run.report.params};
    }
    worst = std::max(worst, run.report.status);
  }
  const auto rank = [](const Run& run) { return std::pair(run.is_stale, run.report.status); };
  const Run& best = *std::ranges::min_element(runs, {}, rank);
  const bool is_sweep = !best.report.point.empty();
  const std::string title =
      is_sweep ? fmt::format("{}: {}", best.report.job, counted(std::ssize(runs), "point"))
               : counted(std::ssize(runs), "job");
  Markup body = headline(title, worst, is_sweep ? best.report.description : "");
  body += batch_overview(runs);
  if (summary) body += section("Summary", summary_results(*summary));
  body += section("Metrics", metric_plots(runs));
  body += section("Runs", sortable_table(runs));
  body += section("First output of each", gallery(runs));
  body += section("Warnings", batch_warnings(runs));
  if (best.is_stale) return document(title, body);
  body += headline("In full: " + title_of(best.report), best.report.status, "");
  return document(title, body += in_full(best));
}

}  // namespace flowrun::report::html
