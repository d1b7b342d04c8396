#include "batch/summary.hpp"

#include <algorithm>
#include <fstream>
#include <unordered_set>

#include "batch/point_name.hpp"
#include "batch/stored.hpp"
#include "core/text.hpp"
#include "formats/cells.hpp"
#include "report/text.hpp"
#include "results/folder.hpp"

namespace flowrun::batch {
namespace {

/// A name that an earlier column has taken gets its section in front.
std::string summary_header(const job::Job& job) {
  std::unordered_set<std::string> taken{"status", "seconds"};
  std::vector<std::string> cells;
  const auto add = [&](const std::string& section, const std::string& name) {
    cells.push_back(formats::text_cell(taken.insert(name).second ? name : section + '.' + name));
  };
  for (const job::Param& param : job.params) add("params", param.name);
  cells.insert(cells.end(), {"status", "seconds"});
  for (const job::Named& metric : job.metrics) add("metrics", metric.name.text);
  return joined(cells, ",") + '\n';
}

/// As it was typed, unless the report is of a run with another value.
std::string param_cell(const job::Param& param, const report::Report& report) {
  const auto stored = std::ranges::find(report.params, param.name, &report::Param::name);
  if (stored == report.params.end()) return {};
  const std::string text = value_text(stored->value);
  const bool is_same = param.swept || text == value_text(reported_value(param.value));
  return formats::text_cell(is_same ? param.value.written : text);
}

std::string summary_row(const job::Job& job, const job::Params& params,
                        const report::Report& report) {
  std::vector<std::string> cells;
  for (const job::Param& param : params) cells.push_back(param_cell(param, report));
  cells.emplace_back(name_of(report.status));
  cells.push_back(fmt::format("{:.6f}", report.seconds));
  for (const job::Named& metric : job.metrics) {
    const auto found = std::ranges::find(report.metrics, metric.name.text, &report::Metric::name);
    cells.push_back(found == report.metrics.end() ? "" : formats::number_cell(found->value));
  }
  return joined(cells, ",") + '\n';
}

std::string summary_text(const Entry& sweep, const Failures& failures) {
  std::string text = summary_header(sweep.job);
  std::unordered_set<std::string> listed;
  const auto add_points_of = [&](const job::Job& job) {
    for (std::int64_t point = 0; point < point_count(job); ++point) {
      const job::Params params = params_at(job, point);
      const std::string name = point_name(job, params);
      if (!listed.insert(name).second) continue;
      const auto failure = failures.find(name);
      const auto report =
          failure == failures.end() ? latest_report(sweep.folder / name) : failure->second;
      if (report) text += summary_row(job, params, *report);
    }
  };
  // Running one point again with --set must not drop the others' rows.
  job::Job as_written = sweep.job;
  as_written.sweep = sweep.written_sweep;
  add_points_of(as_written);
  add_points_of(sweep.job);
  return text;
}

}  // namespace

void require_room_for_summary(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / summary_name;
  std::error_code unknown;
  if (!std::filesystem::exists(path, unknown)) return;
  std::string header;
  if (std::filesystem::is_regular_file(path, unknown)) std::getline(std::ifstream(path), header);
  if (header.find(",status,seconds") != std::string::npos) return;
  throw invalid("{} is in the way, and is no sweep's summary; move it, or pass --overwrite",
                path.string());
}

void write_summary(const Entry& sweep, const Failures& failures) {
  results::rewrite(sweep.folder, summary_name, [&] { return summary_text(sweep, failures); });
}

}  // namespace flowrun::batch
