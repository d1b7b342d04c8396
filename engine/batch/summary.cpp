// Beside summary.csv lies a hidden index. It has each row with the stamp of the report that it came
// from, so that a shard reads only the reports that are new, and the checksum of summary.csv, so
// that a file of the user's is never replaced.
#include "batch/summary.hpp"

#include <algorithm>
#include <boost/algorithm/string.hpp>
#include <map>
#include <nlohmann/json.hpp>

#include "batch/provenance.hpp"
#include "batch/stored.hpp"
#include "core/text.hpp"
#include "formats/cells.hpp"
#include "formats/checksum.hpp"
#include "formats/glob.hpp"
#include "report/failure.hpp"
#include "report/json.hpp"
#include "report/text.hpp"
#include "results/lock.hpp"

namespace flowrun::batch {
namespace {

namespace fs = std::filesystem;

constexpr const char* index_name = ".flowrun-index";

struct Row {
  std::string stamp;      ///< of the point's reports; empty where the row did not come from them
  std::size_t basis = 0;  ///< in Index::bases
  std::vector<std::array<std::string, 3>> swept;  ///< each name, as written, and as JSON
  std::string status;
  std::string seconds;
  std::string metrics;  ///< the cells, each after its comma
  std::size_t warnings = 0;
  bool is_stale = false;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Row, stamp, basis, swept, status, seconds, metrics, warnings,
                                   is_stale)

struct Index {
  std::string owner;    ///< a report of the job, as JSON
  std::string content;  ///< of the job that the rows' cells were laid out for
  /// The checksums that each table may have: as it was last written, and before that.
  std::map<std::string, std::vector<std::string>> tables;
  /// What rows depend on besides their swept params, as reports in JSON. Most rows share one.
  std::vector<std::string> bases;
  std::map<std::string, Row> rows;
  decltype(ChecksumCache::known) checksums;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Index, owner, content, tables, bases, rows, checksums)

std::optional<Index> read_index(const fs::path& folder) try {
  const auto bytes = results::read_file(folder / index_name);
  return bytes ? std::optional(nlohmann::json::from_cbor(*bytes).get<Index>()) : std::nullopt;
} catch (const nlohmann::json::exception&) {
  return std::nullopt;
}

void write_index(const fs::path& folder, const Index& index) {
  std::string bytes;
  nlohmann::json::to_cbor(index, bytes);
  results::replace_file(folder / index_name, bytes);
}

/// Empty where the point has no report.
std::string stamp_of_point(const fs::path& folder) {
  std::string text;
  for (const fs::path& place : {folder, folder / results::failed_name}) {
    if (const auto stamp = formats::stamp_of(place / results::report_name)) {
      text += checksum_of_stamp(*stamp);
    }
  }
  return text;
}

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

void require_own_summary(const Entry& sweep, report::Report fresh,
                         const std::optional<Index>& index) {
  auto owner = index ? report::from_json(index->owner) : some_point(sweep.folder);
  fresh.point.clear();
  if (owner) {
    owner->point.clear();
    require_same_job(*owner, sweep.folder, fresh);
  }
  const fs::path path = sweep.folder / summary_name;
  if (results::entry_at(path) == results::Entry::absent) return;
  const bool was_written = index && index->tables.contains(summary_name);
  if (const auto text = results::read_file(path)) {
    if (was_written ? std::ranges::count(index->tables.at(summary_name),
                                         formats::checksum_of_bytes(*text)) > 0
                    : owner && (text->empty() || looks_like_own_summary(*text, sweep.job, *owner)))
      return;
  }
  throw invalid("{} is in the way: {}; move it, choose another --out, or pass --overwrite",
                path.string(),
                was_written ? "it has changed since flowrun wrote it"
                            : "it is no summary of this sweep, or has been edited");
}

/// A name that an earlier column has taken gets its section in front.
std::string summary_header(const job::Job& job) {
  std::unordered_set<std::string> taken{"status", "seconds", "warnings"};
  std::vector<std::string> cells;
  const auto add = [&](const std::string& section, const std::string& name) {
    cells.push_back(formats::text_cell(taken.insert(name).second ? name : section + '.' + name));
  };
  for (const job::Param& param : job.params) add("params", param.name);
  cells.insert(cells.end(), {"status", "seconds"});
  for (const job::Named& metric : job.metrics) add("metrics", metric.name.text);
  return joined(cells, ",") + ",warnings\n";
}

/// Tells whether the files that a stored run read are still the same.
class SourceChecker {
 public:
  SourceChecker(const Entry& sweep, const report::Report& fresh, ChecksumCache& cache)
      : sweep_(sweep), fresh_(fresh.provenance), cache_(cache) {}

  bool are_unchanged(const report::Report& stored) {
    // Release 1.0 recorded no patterns, so its globs can only be compared with this run's.
    if (stored.provenance.content.empty() && !fresh_.globs.empty()) {
      const auto checksum = &report::Source::checksum;
      return std::ranges::equal(stored.provenance.sources, fresh_.sources, {}, checksum, checksum);
    }
    const std::string old_home = stored.job.substr(0, stored.job.rfind('/') + 1);
    const auto is_unchanged = [&](const report::Source& source) {
      if (source.role == "match" || source.path == stored.job) return true;
      // The job may have moved since, or have been run from another folder.
      const bool is_at_home = source.path.starts_with(old_home);
      return checksum_now(source, is_at_home ? source.path.substr(old_home.size()) : source.path,
                          false) == source.checksum;
    };
    const auto has_same_matches = [&](const report::Source& glob) {
      return checksum_now(glob, glob.path, true) == glob.checksum;
    };
    return std::ranges::all_of(stored.provenance.sources, is_unchanged) &&
           std::ranges::all_of(stored.provenance.globs, has_same_matches);
  }

 private:
  /// By the method that the source's was made with. Empty where a file cannot be read.
  const std::string& checksum_now(const report::Source& source, const std::string& path,
                                  bool is_glob) {
    const bool by_content = !source.checksum.starts_with("stat:");
    const auto [entry, is_new] = found_.try_emplace({path, is_glob, by_content});
    std::string& checksum = entry->second;
    if (!is_new) return checksum;
    const fs::path home = sweep_.job.path.parent_path();
    error_from([&] {
      if (is_glob) {
        std::vector<std::string> matches =
            formats::expand_glob({.folder = home, .path = path, .order = "natural"}).paths;
        std::erase_if(matches, [&](const std::string& match) { return is_result(match); });
        checksum = glob_source(path, matches, by_content, cache_).checksum;
      } else if (const auto stamp = formats::stamp_of(home / path)) {
        checksum = cache_.checksum_of(home / path, *stamp, by_content);
      }
    });
    return checksum;
  }

  /// The sweep's own results may have joined a glob since it was opened.
  [[nodiscard]] bool is_result(const std::string& match) const {
    const std::string path = (directory_ / match).lexically_normal();
    if (!path.starts_with(results_)) return false;
    const std::string top =
        path.substr(results_.size(), path.find('/', results_.size()) - results_.size());
    return top == summary_name ||
           top.starts_with(sweep_.job.params[sweep_.job.sweep[0].param].name + '=');
  }

  const Entry& sweep_;
  const report::Provenance& fresh_;
  ChecksumCache& cache_;
  fs::path directory_ = fs::current_path();
  std::string results_ = (directory_ / sweep_.folder / "").lexically_normal();
  std::map<std::tuple<std::string, bool, bool>, std::string> found_;
};

/// Finds where in a sweep some values are.
class PointFinder {
 public:
  explicit PointFinder(const std::vector<job::SweepAxis>& axes) : positions_(axes.size()) {
    for (std::size_t k = 0; k < axes.size(); ++k) {
      for (const job::ParamValue& value : axes[k].values) {
        positions_[k].emplace(value.written, positions_[k].size());
      }
    }
  }

  [[nodiscard]] std::optional<std::int64_t> find(const std::vector<std::string>& values) const {
    std::int64_t point = 0;
    for (std::size_t k = 0; k < positions_.size(); ++k) {
      const auto found = positions_[k].find(values[k]);
      if (found == positions_[k].end()) return std::nullopt;
      point = point * std::ssize(positions_[k]) + found->second;
    }
    return point;
  }

 private:
  std::vector<std::unordered_map<std::string_view, std::int64_t>> positions_;
};

class SummaryBuilder {
 public:
  SummaryBuilder(const Entry& sweep, const report::Report& fresh, Index old)
      : sweep_(sweep), job_(sweep.job), fresh_(fresh), old_(std::move(old)) {
    cache_.known = std::move(old_.checksums);
    if (old_.content != fresh.provenance.content) old_.rows.clear();
  }

  /// Takes time for the points that have run, however many more the sweep has.
  void gather(const Failures& failures) {
    for (const auto& [name, report] : failures) index_.rows[name] = row_of(report, "");
    for (const std::string& name : names_in(sweep_.folder)) {
      if (name.find('=') == std::string::npos || failures.contains(name)) continue;
      const std::string stamp = stamp_of_point(sweep_.folder / name);
      if (stamp.empty()) continue;
      const auto old = old_.rows.find(name);
      if (old != old_.rows.end() && old->second.stamp == stamp) {
        Row& row = index_.rows[name] = std::move(old->second);
        row.basis = add_basis(old_.bases.at(row.basis));
      } else if (const auto report = latest_report(sweep_.folder / name)) {
        index_.rows[name] = row_of(*report, stamp);
      }
    }
  }

  /// Marks the stale rows. Running one point again with --set must not drop the others' rows, so
  /// the points that the job lists come first, and then any others of this run.
  std::string table() {
    std::map<std::int64_t, std::string> lines;
    const PointFinder written(sweep_.written_sweep);
    const PointFinder current(job_.sweep);
    for (auto& [name, row] : index_.rows) {
      const std::vector<std::string> values = axis_values(row);
      const bool is_point = !values.empty() && sweep_.point_names.of(values) == name;
      const auto listed = is_point ? written.find(values) : std::nullopt;
      const auto point = is_point && !listed ? current.find(values) : listed;
      const auto& axes = listed ? sweep_.written_sweep : job_.sweep;
      const Basis& basis = basis_at(row.basis);
      row.is_stale = !basis.is_current;
      if (!point) continue;
      const job::Params swept = swept_params_at(job_, axes, *point);
      row.is_stale = row.is_stale || !has_values(row, swept);
      stale_ += row.is_stale ? 1 : 0;
      lines[listed ? *point - std::numeric_limits<std::int64_t>::max() : *point] =
          line_of(row, basis);
    }
    std::string text = summary_header(job_);
    for (const auto& [point, line] : lines) text += line;
    return text;
  }

  /// The index goes first, so that it knows the table whenever a kill comes.
  void write(const std::string& table) {
    const fs::path path = sweep_.folder / summary_name;
    index_.owner = to_json(report::Report{.job = fresh_.job, .provenance = fresh_.provenance});
    index_.content = fresh_.provenance.content;
    index_.checksums = std::move(cache_.known);
    const auto before = results::read_file(path);
    index_.tables[summary_name] = {formats::checksum_of_bytes(table)};
    if (before) index_.tables[summary_name].push_back(formats::checksum_of_bytes(*before));
    write_index(sweep_.folder, index_);
    if (before != table) results::replace_file(path, table);
  }

  [[nodiscard]] std::int64_t stale() const { return stale_; }

 private:
  struct Basis {
    bool is_current = false;
    std::unordered_map<std::string, std::string> cells;  ///< of the params that are not swept
  };

  std::size_t add_basis(const std::string& text) {
    const auto [entry, is_new] = basis_numbers_.try_emplace(text, index_.bases.size());
    if (is_new) index_.bases.push_back(text);
    return entry->second;
  }

  Row row_of(const report::Report& report, const std::string& stamp) {
    const report::Provenance& origin = report.provenance;
    report::Report basis{
        .job = report.job,
        .provenance = {
            .sources = origin.sources, .content = origin.content, .globs = origin.globs}};
    for (const std::string& value : flag_values(report, "--set")) {
      basis.provenance.command.push_back("--set=" + value.substr(0, value.find('=')));
    }
    Row row{.stamp = stamp,
            .status = std::string(name_of(report.status)),
            .seconds = fmt::format("{:.6f}", report.seconds),
            .warnings = report.warnings.size()};
    for (const report::Param& param : report.params) {
      if (param.swept) row.swept.push_back({param.name, param.written, to_json(param.value)});
      if (!param.swept) basis.params.push_back(param);
    }
    row.basis = add_basis(to_json(basis));
    std::unordered_map<std::string_view, std::string> cells;
    for (const report::Metric& metric : report.metrics) {
      cells[metric.name] = formats::number_cell(metric.value);
    }
    for (const job::Named& metric : job_.metrics) row.metrics += ',' + cells[metric.name.text];
    return row;
  }

  const Basis& basis_at(std::size_t number) {
    const auto [entry, is_new] = bases_.try_emplace(number);
    Basis& basis = entry->second;
    if (!is_new) return basis;
    const report::Report stored =
        report::from_json(index_.bases[number]).value_or(report::Report());
    basis.is_current = is_same_content(stored, fresh_);
    std::unordered_map<std::string_view, const report::Param*> params;
    for (const report::Param& param : stored.params) params[param.name] = &param;
    const std::vector<std::string> were_set = flag_values(stored, "--set");
    for (std::size_t k = 0; k < job_.params.size(); ++k) {
      const auto found = params.find(job_.params[k].name);
      if (found == params.end()) continue;
      const report::Param& param = *found->second;
      // Release 1.0 recorded no spellings, so it gets the job's.
      const bool lacks_spelling = stored.provenance.content.empty();
      const report::Param listed = reported(sweep_.written_params[k]);
      const bool takes_listed = lacks_spelling && is_same_param(param, listed, {});
      basis.cells[param.name] = formats::text_cell((takes_listed ? listed : param).written);
      // A value from --set is no other version of the job, and the row shows it.
      basis.is_current &= std::ranges::count(were_set, param.name) > 0 || lacks_spelling ||
                          is_same_param(param, reported(job_.params[k]), in_names_) ||
                          is_same_param(param, listed, in_names_);
    }
    basis.is_current = basis.is_current && checker_.are_unchanged(stored);
    return basis;
  }

  static const std::array<std::string, 3>* swept_value(const Row& row, const std::string& name) {
    const auto found = std::ranges::find(row.swept, name, [](const auto& each) { return each[0]; });
    return found == row.swept.end() ? nullptr : &*found;
  }

  /// As written; none where the row lacks one.
  [[nodiscard]] std::vector<std::string> axis_values(const Row& row) const {
    std::vector<std::string> values;
    for (const job::SweepAxis& axis : job_.sweep) {
      const auto* value = swept_value(row, job_.params[axis.param].name);
      if (value == nullptr) return {};
      values.push_back((*value)[1]);
    }
    return values;
  }

  [[nodiscard]] bool has_values(const Row& row, const job::Params& swept) const {
    return std::ranges::all_of(swept, [&](const job::Param& param) {
      const auto* value = swept_value(row, param.name);
      return value != nullptr && (*value)[2] == to_json(reported(param).value) &&
             (!in_names_.contains(param.name) || (*value)[1] == param.value.written);
    });
  }

  [[nodiscard]] std::string line_of(const Row& row, const Basis& basis) const {
    std::string line;
    for (const job::Param& param : job_.params) {
      if (const auto cell = basis.cells.find(param.name); cell != basis.cells.end()) {
        line += cell->second;
      } else if (const auto* value = swept_value(row, param.name)) {
        line += formats::text_cell((*value)[1]);
      }
      line += ',';
    }
    return fmt::format("{}{},{}{},{}\n", line, row.is_stale ? "stale" : row.status, row.seconds,
                       row.is_stale ? std::string(job_.metrics.size(), ',') : row.metrics,
                       row.warnings);
  }

  const Entry& sweep_;
  const job::Job& job_;
  const report::Report& fresh_;
  std::unordered_set<std::string> in_names_ = params_in_names(job_);
  Index old_;
  Index index_;
  ChecksumCache cache_;
  SourceChecker checker_{sweep_, fresh_, cache_};
  std::unordered_map<std::string, std::size_t> basis_numbers_;
  std::unordered_map<std::size_t, Basis> bases_;
  std::int64_t stale_ = 0;
};

}  // namespace

void require_room_for_summary(const Entry& sweep, const report::Report& fresh) {
  const auto look = [&] { require_own_summary(sweep, fresh, read_index(sweep.folder)); };
  if (!error_from(look)) return;
  // Another shard may have been writing just then.
  const results::FolderLock lock(sweep.folder);
  look();
}

std::int64_t write_summary(const Entry& sweep, const report::Report& fresh,
                           const Failures& failures, bool overwrite) {
  // Under the lock, the last shard to write has also seen the most.
  const results::FolderLock lock(sweep.folder);
  std::optional<Index> index = read_index(sweep.folder);
  if (!overwrite) require_own_summary(sweep, fresh, index);
  SummaryBuilder builder(sweep, fresh, std::move(index).value_or(Index()));
  builder.gather(failures);
  builder.write(builder.table());
  return builder.stale();
}

std::unordered_set<std::string> stale_points(const fs::path& folder) {
  std::unordered_set<std::string> names;
  const Index index = read_index(folder).value_or(Index());
  for (const auto& [name, row] : index.rows) {
    if (row.is_stale && row.stamp == stamp_of_point(folder / name)) names.insert(name);
  }
  return names;
}

}  // namespace flowrun::batch
