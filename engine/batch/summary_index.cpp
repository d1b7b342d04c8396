#include "batch/summary_index.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "batch/collect.hpp"
#include "batch/stored.hpp"
#include "formats/checksum.hpp"
#include "report/failure.hpp"
#include "report/json.hpp"

namespace flowrun::batch {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SummaryRow, stamp, basis, swept, status, seconds, metrics,
                                   booleans, tables, warnings, is_stale)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SummaryIndex, owner, content, tables, bases, rows, checksums)

namespace {

namespace fs = std::filesystem;

constexpr const char* index_name = ".flowrun-index";

/// Any point that has a report.
std::optional<report::Report> some_point(const fs::path& folder) {
  for (const std::string& name : names_in(folder)) {
    if (name.find('=') == std::string::npos) continue;
    auto report = stored_report(folder / name);
    if (!report) report = latest_report(folder / name);
    if (report && report->point == name) return report;
  }
  return std::nullopt;
}

/// For a folder without an index, as release 1.0 left them. Its columns must be the job's, and its
/// times must still have their six decimals, which a spreadsheet's saving would not leave them all.
bool looks_like_own_summary(const std::string& text, const job::Job& job,
                            const report::Report& point) {
  std::unordered_set<std::string> known{"status", "seconds", "warnings"};
  const auto allow = [&](const std::string& name) {
    known.insert({name, "params." + name, "metrics." + name});
  };
  for (const report::Param& param : point.params) allow(param.name);
  for (const report::Metric& metric : point.metrics) allow(metric.name);
  for (const job::Named& metric : job.metrics) allow(metric.name.text);

  std::vector<std::vector<std::string>> rows{{""}};
  bool is_quoted = false;
  for (const char letter : text) {
    is_quoted ^= letter == '"';
    if (letter == '\n' && !is_quoted) {
      rows.push_back({""});
    } else if (letter == ',' && !is_quoted) {
      rows.back().emplace_back();
    } else if (letter != '"') {
      rows.back().back() += letter;
    }
  }
  const std::vector<std::string>& header = rows.front();
  const auto column =
      static_cast<std::size_t>(std::ranges::find(header, "seconds") - header.begin());
  const auto is_own_row = [&](const std::vector<std::string>& row) {
    return row.size() == header.size() && row[column].size() - row[column].find('.') == 7;
  };
  return text.ends_with('\n') && column < header.size() &&
         std::ranges::all_of(header, [&](const auto& name) { return known.contains(name); }) &&
         std::all_of(rows.begin() + 1, rows.end() - 1, is_own_row);
}

}  // namespace

std::optional<SummaryIndex> read_index(const fs::path& folder) try {
  const auto bytes = results::read_file(folder / index_name);
  return bytes ? std::optional(nlohmann::json::from_cbor(*bytes).get<SummaryIndex>())
               : std::nullopt;
} catch (const nlohmann::json::exception&) {
  return std::nullopt;
}

void write_index(const fs::path& folder, const SummaryIndex& index) {
  std::string bytes;
  nlohmann::json::to_cbor(index, bytes);
  results::replace_file(folder / index_name, bytes);
}

std::string stamp_of_point(const fs::path& folder) {
  std::string text;
  for (const fs::path& place : {folder, folder / results::failed_name}) {
    if (const auto stamp = formats::stamp_of(place / results::report_name)) {
      text += checksum_of_stamp(*stamp);
    }
  }
  return text;
}

std::unordered_set<std::string> stale_points(const fs::path& folder) {
  std::unordered_set<std::string> names;
  const SummaryIndex index = read_index(folder).value_or(SummaryIndex());
  for (const auto& [name, row] : index.rows) {
    if (row.is_stale && row.stamp == stamp_of_point(folder / name)) names.insert(name);
  }
  return names;
}

std::vector<std::string> table_names(const job::Job& job) {
  std::vector<std::string> names{summary_name};
  for (const job::Text& output : job.collect) names.push_back(collected_name(output));
  return names;
}

bool is_own_table(const fs::path& folder, const std::string& name, const SummaryIndex& index) {
  const auto known = index.tables.find(name);
  if (known == index.tables.end() || results::entry_at(folder / name) != results::Entry::file) {
    return false;
  }
  std::string checksum;
  error_from([&] { checksum = formats::checksum_of_file(folder / name); });
  return std::ranges::count(known->second, checksum) > 0;
}

void require_own_tables(const Entry& sweep, report::Report fresh,
                        const std::optional<SummaryIndex>& index) {
  auto owner = index ? report::from_json(index->owner) : some_point(sweep.folder);
  fresh.point.clear();
  if (owner) {
    owner->point.clear();
    require_same_job(*owner, sweep.folder, fresh);
  }
  for (const std::string& name : table_names(sweep.job)) {
    const fs::path path = sweep.folder / name;
    if (results::entry_at(path) == results::Entry::absent) continue;
    if (index && is_own_table(sweep.folder, name, *index)) continue;
    if (!index && owner && name == summary_name) {
      const auto text = results::read_file(path);
      if (text && (text->empty() || looks_like_own_summary(*text, sweep.job, *owner))) continue;
    }
    throw invalid(
        "{} is in the way: {}; move it, choose another --out, or pass --overwrite", path.string(),
        index && index->tables.contains(name) ? "it has changed since flowrun wrote it"
                                              : "it is no table of this sweep, or has been edited");
  }
}

}  // namespace flowrun::batch
