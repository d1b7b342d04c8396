#include "report/html/page.hpp"

#include <algorithm>
#include <set>

#include "core/text.hpp"
#include "page_assets.hpp"
#include "report/html/diagrams.hpp"
#include "report/html/previews.hpp"
#include "report/html/sweep.hpp"
#include "report/wording.hpp"

namespace flowrun::report::html {
namespace {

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
  return markup("<p>flowrun {} on {}, at {} UTC. To repeat it:</p><pre>{}\n{}</pre>{}",
                origin.version, origin.host, origin.started.substr(0, origin.started.find('.')),
                shell_line({"cd", origin.directory}), shell_line(origin.command),
                plain_table(sources));
}

Markup in_full(const Run& run) {
  const Report& report = run.report;
  Markup body = faults(report);
  body += overview(report);
  body += section("Results", output_files(run));
  body += section("Checks", checks(report));
  body += section("Stage graph", stage_graph(report));
  body += section("Stages", plain_table(stage_table(report)) += bullet_list(stage_notes(report)));
  body += section("Timeline", timeline(report));
  return body += section("Provenance", origins(report));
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
             R"(<meta name="viewport" content="width=device-width">)"
             "<title>{} - flowrun</title>\n<style>{}</style></head>\n"
             "<body>{}<script>{}</script></body></html>\n",
             title, Markup{page_style}, body, Markup{page_script})
      .html;
}

}  // namespace

std::string run_page(const std::vector<Run>& runs) {
  const Report& latest = runs.front().report;
  Markup body = headline(title_of(latest), latest.status, latest.description);
  body += in_full(runs.front());
  for (auto run = runs.begin() + 1; run != runs.end(); ++run) {
    body += headline("Earlier results, still in the folder", run->report.status, "");
    body += in_full(*run);
  }
  return document(title_of(latest), body);
}

std::string batch_page(const std::vector<Run>& runs) {
  const auto status_of = [](const Run& run) { return run.report.status; };
  const Run& best = *std::ranges::min_element(runs, {}, status_of);
  const Status worst = status_of(*std::ranges::max_element(runs, {}, status_of));
  const bool is_sweep = !best.report.point.empty();
  const std::string title =
      is_sweep ? fmt::format("{}: {}", best.report.job, counted(std::ssize(runs), "point"))
               : counted(std::ssize(runs), "job");
  Markup body = headline(title, worst, is_sweep ? best.report.description : "");
  body += batch_overview(runs);
  body += section("Metrics", metric_plots(runs));
  body += section("Runs", sortable_table(runs));
  body += section("First output of each", gallery(runs));
  body += section("Warnings", batch_warnings(runs));
  body += headline("In full: " + title_of(best.report), best.report.status, "");
  return document(title, body += in_full(best));
}

}  // namespace flowrun::report::html
