#include "batch/summary.hpp"

#include <algorithm>
#include <map>
#include <sstream>

#include "batch/collect.hpp"
#include "batch/stored.hpp"
#include "batch/summary_index.hpp"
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

/// A name that an earlier column has taken gets its section in front.
std::vector<std::string> summary_columns(const job::Job& job) {
  std::unordered_set<std::string> taken{"status", "seconds", "warnings"};
  std::vector<std::string> cells;
  const auto add = [&](const std::string& section, const std::string& name) {
    cells.push_back(taken.insert(name).second ? name : section + '.' + name);
  };
  for (const job::Param& param : job.params) add("params", param.name);
  cells.insert(cells.end(), {"status", "seconds"});
  for (const job::Named& metric : job.metrics) add("metrics", metric.name.text);
  cells.emplace_back("warnings");
  return cells;
}

/// Booleans, integers or floats where all cells are such, and else the cells as text.
graph::GivenColumn typed_column(std::string name, std::vector<std::string> cells, bool is_text) {
  std::vector<Number> numbers;
  for (const std::string& cell : cells) {
    const auto number = is_text ? std::nullopt : job::number_in(cell);
    if (!number) return {std::move(name), std::move(cells)};
    numbers.push_back(*number);
  }
  const auto all_fit = [&](DType dtype) {
    return std::ranges::all_of(numbers, [&](const Number& number) {
      return dtype == DType::boolean
                 ? std::holds_alternative<bool>(number)
                 : !std::holds_alternative<double>(number) && fits(number, dtype);
    });
  };
  const std::array dtypes{DType::boolean, DType::int64, DType::uint64};
  const auto* dtype = std::ranges::find_if(dtypes, all_fit);
  const HostArray array(
      ArrayType{dtype == dtypes.end() ? DType::float64 : *dtype, {std::ssize(numbers)}});
  for (std::int64_t k = 0; k < std::ssize(numbers); ++k) array.set(k, numbers[k]);
  return {std::move(name), array};
}

/// Tells whether the files that a stored run read are still the same.
class SourceChecker {
 public:
  SourceChecker(const Entry& sweep, const report::Report& fresh, ChecksumCache& cache)
      : sweep_(sweep), fresh_(fresh.provenance), cache_(cache) {}

  bool are_unchanged(const report::Report& stored) {
    // Release 1.0 recorded no patterns, so its globs can only be compared with this run's.
    if (stored.provenance.is_of_release_1_0() && !fresh_.globs.empty()) {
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
    return std::ranges::count(table_names(sweep_.job), top) > 0 ||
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
  SummaryBuilder(const Entry& sweep, const report::Report& fresh, SummaryIndex old)
      : sweep_(sweep), job_(sweep.job), fresh_(fresh), old_(std::move(old)) {
    cache_.known = std::move(old_.checksums);
    index_.owner = to_json(report::Report{.job = fresh.job, .provenance = fresh.provenance});
    index_.content = fresh.provenance.content;
    for (const job::Text& output : job_.collect) index_.content += '\n' + output.text;
    if (old_.content != index_.content) old_.rows.clear();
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
        SummaryRow& row = index_.rows[name] = std::move(old->second);
        row.basis = add_basis(old_.bases.at(row.basis));
      } else if (const auto report = latest_report(sweep_.folder / name)) {
        index_.rows[name] = row_of(*report, stamp);
      }
    }
  }

  /// Marks the stale rows, and lists those of the sweep. Running one point again with --set must
  /// not drop the others' rows, so the points that the job lists come first, then any others of
  /// this run.
  void judge() {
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
      row.is_stale = row.is_stale || !has_values(row, basis, swept) || !has_its_tables(name, row);
      stale_ += row.is_stale ? 1 : 0;
      tried_ += !row.is_stale && current.find(values) ? 1 : 0;
      listed_[{!listed, *point}] = name;
    }
  }

  /// The index goes first, so that it knows the tables whenever a kill comes.
  void write(const results::FolderLock& lock) {
    std::map<std::string, results::PendingFile> files;
    const auto file_named = [&](const std::string& name) -> results::PendingFile& {
      return files.try_emplace(name, sweep_.folder / name).first->second;
    };
    file_named(summary_name).append(summary_text());
    for (const job::Text& output : job_.collect) {
      results::PendingFile& file = file_named(collected_name(output));
      collect(output, [&](std::string_view text) {
        file.append(text);
        lock.renew();
      });
    }
    for (auto& [name, file] : files) {
      index_.tables[name] = {file.finish()};
      error_from([&, path = sweep_.folder / name, &known = index_.tables[name]] {
        known.push_back(formats::checksum_of_file(path));
      });
    }
    // A table that is no longer collected would go stale unseen.
    for (const auto& [name, checksums] : old_.tables) {
      if (!files.contains(name) && is_own_table(sweep_.folder, name, old_)) {
        fs::remove(sweep_.folder / name);
      }
    }
    index_.checksums = std::move(cache_.known);
    write_index(sweep_.folder, index_);
    for (auto& [name, file] : files) file.publish();
  }

  [[nodiscard]] SweepState state() const {
    std::vector<const SummaryRow*> good;
    SweepState state{.stale = stale_, .is_complete = tried_ == point_count(job_)};
    for (const auto& [place, name] : listed_) {
      if (!is_good(index_.rows.at(name))) continue;
      good.push_back(&index_.rows.at(name));
      if (state.good++ == 0) state.first_good = name;
    }
    if (state.is_complete && job_.summary) state.points = points_table(good);
    return state;
  }

 private:
  struct Basis {
    bool is_current = false;
    std::unordered_map<std::string, std::string> values;  ///< of the params not swept, as written
    std::vector<std::string> were_set;
  };

  std::size_t add_basis(const std::string& text) {
    const auto [entry, is_new] = basis_numbers_.try_emplace(text, index_.bases.size());
    if (is_new) index_.bases.push_back(text);
    return entry->second;
  }

  SummaryRow row_of(const report::Report& report, const std::string& stamp) {
    const report::Provenance& origin = report.provenance;
    report::Report basis{
        .job = report.job,
        .provenance = {
            .sources = origin.sources, .content = origin.content, .globs = origin.globs}};
    for (const std::string& value : flag_values(report, "--set")) {
      basis.provenance.command.push_back("--set=" + value.substr(0, value.find('=')));
    }
    SummaryRow row{.stamp = stamp,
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
      if (std::holds_alternative<bool>(metric.value)) row.booleans.push_back(metric.name);
    }
    for (const job::Named& metric : job_.metrics) row.metrics += ',' + cells[metric.name.text];
    for (const job::Text& output : job_.collect) {
      const auto file = std::ranges::find(report.outputs, output.text, &report::File::path);
      row.tables.push_back(file == report.outputs.end() ? "" : file->checksum);
    }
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
    basis.were_set = flag_values(stored, "--set");
    for (std::size_t k = 0; k < job_.params.size(); ++k) {
      const auto found = params.find(job_.params[k].name);
      if (found == params.end()) continue;
      const report::Param& param = *found->second;
      // Release 1.0 recorded no spellings, so it gets the job's.
      const bool lacks_spelling = stored.provenance.is_of_release_1_0();
      const report::Param listed = reported(sweep_.written_params[k]);
      const bool takes_listed = lacks_spelling && is_same_param(param, listed, {});
      basis.values[param.name] = (takes_listed ? listed : param).written;
      // A value from --set is no other version of the job, and the row shows it.
      basis.is_current &= std::ranges::count(basis.were_set, param.name) > 0 || lacks_spelling ||
                          is_same_param(param, reported(job_.params[k]), in_names_) ||
                          is_same_param(param, listed, in_names_);
    }
    basis.is_current = basis.is_current && checker_.are_unchanged(stored);
    return basis;
  }

  static const std::array<std::string, 3>* swept_value(const SummaryRow& row,
                                                       const std::string& name) {
    const auto found = std::ranges::find(row.swept, name, [](const auto& each) { return each[0]; });
    return found == row.swept.end() ? nullptr : &*found;
  }

  /// As written; none where the row lacks one.
  [[nodiscard]] std::vector<std::string> axis_values(const SummaryRow& row) const {
    std::vector<std::string> values;
    for (const job::SweepAxis& axis : job_.sweep) {
      const auto* value = swept_value(row, job_.params[axis.param].name);
      if (value == nullptr) return {};
      values.push_back((*value)[1]);
    }
    return values;
  }

  /// The cells of a sample sheet may have been edited, and --set may have stood in for a column.
  [[nodiscard]] bool has_values(const SummaryRow& row, const Basis& basis,
                                const job::Params& swept) const {
    std::size_t found = 0;
    const bool are_same = std::ranges::all_of(swept, [&](const job::Param& param) {
      const auto* value = swept_value(row, param.name);
      if (value == nullptr) return std::ranges::count(basis.were_set, param.name) > 0;
      ++found;
      return (*value)[2] == to_json(reported(param).value) &&
             (!in_names_.contains(param.name) || (*value)[1] == param.value.written);
    });
    return are_same && found == row.swept.size();
  }

  /// Whether the tables to collect are still as the point wrote them.
  bool has_its_tables(const std::string& point, const SummaryRow& row) {
    for (std::size_t k = 0; k < row.tables.size() && row.status == name_of(Status::ok); ++k) {
      const std::string path = sweep_.folder / point / job_.collect[k].text;
      std::string checksum;
      error_from(
          [&] { checksum = cache_.checksum_of(path, formats::stamp_of(path).value(), true); });
      if (checksum.empty() || checksum != row.tables[k]) return false;
    }
    return true;
  }

  /// As it was written for that run.
  [[nodiscard]] std::string value_in(const SummaryRow& row, const std::string& param) const {
    if (const auto* value = swept_value(row, param)) return (*value)[1];
    const auto& values = bases_.at(row.basis).values;
    return values.contains(param) ? values.at(param) : "";
  }

  [[nodiscard]] std::string summary_text() const {
    std::string text;
    for (const std::string& name : summary_columns(job_)) (text += formats::text_cell(name)) += ',';
    text.back() = '\n';
    for (const auto& [place, name] : listed_) {
      const SummaryRow& row = index_.rows.at(name);
      for (const job::Param& param : job_.params) {
        (text += formats::text_cell(value_in(row, param.name))) += ',';
      }
      text += fmt::format("{},{}{},{}\n", row.is_stale ? "stale" : row.status, row.seconds,
                          row.is_stale ? std::string(job_.metrics.size(), ',') : row.metrics,
                          row.warnings);
    }
    return text;
  }

  static bool is_good(const SummaryRow& row) {
    return !row.is_stale && row.status == name_of(Status::ok);
  }

  /// A param is text where the job has it as text, even if it looks like a number.
  [[nodiscard]] std::vector<graph::GivenColumn> points_table(
      const std::vector<const SummaryRow*>& rows) const {
    const std::vector<std::string> names = summary_columns(job_);
    std::vector<std::vector<std::string>> columns(names.size());
    std::vector<bool> are_texts(names.size());
    for (const SummaryRow* row : rows) {
      std::size_t k = 0;
      for (const job::Param& param : job_.params) {
        const auto* swept = swept_value(*row, param.name);
        if (swept != nullptr ? (*swept)[2].starts_with('"')
                             : std::holds_alternative<std::string>(param.value.value))
          are_texts[k] = true;
        // A float may have been written as 1, or with a decimal comma.
        columns[k].push_back(swept != nullptr && job::number_in((*swept)[2])
                                 ? (*swept)[2]
                                 : value_in(*row, param.name));
        ++k;
      }
      std::istringstream cells(
          fmt::format("{},{}{},{}", row->status, row->seconds, row->metrics, row->warnings));
      while (k < names.size()) std::getline(cells, columns[k++].emplace_back(), ',');
      // As an integer, `points[points.passed]` would take rows 0 and 1 in place of a mask.
      k = names.size() - 1 - job_.metrics.size();
      for (const job::Named& metric : job_.metrics) {
        std::string& cell = columns[k++].back();
        if (std::ranges::count(row->booleans, metric.name.text) > 0)
          cell = cell == "1" ? "true" : "false";
      }
    }
    std::vector<graph::GivenColumn> table;
    for (std::size_t k = 0; k < names.size(); ++k)
      table.push_back(typed_column(names[k], std::move(columns[k]), are_texts[k]));
    return table;
  }

  /// The first columns are the swept params, and any other in which --set has made points differ.
  void collect(const job::Text& output, const std::function<void(std::string_view)>& append) const {
    std::vector<const SummaryRow*> rows;
    std::vector<PointTable> tables;
    for (const auto& [place, name] : listed_) {
      const SummaryRow& row = index_.rows.at(name);
      if (!is_good(row)) continue;
      rows.push_back(&row);
      tables.push_back({sweep_.folder / name / output.text});
    }
    std::vector<std::string> names;
    for (const job::Param& param : swept_params_at(job_, job_.sweep, 0))
      names.push_back(param.name);
    for (const job::Param& param : job_.params) {
      const auto differs = [&](const SummaryRow* row) {
        return value_in(*row, param.name) != value_in(*rows.front(), param.name);
      };
      if (!param.swept && std::ranges::any_of(rows, differs) &&
          std::ranges::count(names, param.name) == 0) {
        names.push_back(param.name);
      }
    }
    for (std::size_t k = 0; k < rows.size(); ++k) {
      for (const std::string& name : names) tables[k].params.push_back(value_in(*rows[k], name));
    }
    join_tables(job_, output, names, tables, append);
  }

  const Entry& sweep_;
  const job::Job& job_;
  const report::Report& fresh_;
  std::unordered_set<std::string> in_names_ = params_in_names(job_);
  SummaryIndex old_;
  SummaryIndex index_;
  ChecksumCache cache_;
  SourceChecker checker_{sweep_, fresh_, cache_};
  std::unordered_map<std::string, std::size_t> basis_numbers_;
  std::unordered_map<std::size_t, Basis> bases_;
  std::map<std::pair<bool, std::int64_t>, std::string> listed_;  ///< the names, in their order
  std::int64_t stale_ = 0;
  std::int64_t tried_ = 0;
};

}  // namespace

void require_room_for_summary(const Entry& sweep, const report::Report& fresh) {
  const auto look = [&] { require_own_tables(sweep, fresh, read_index(sweep.folder)); };
  if (!error_from(look)) return;
  // Another shard may have been writing just then.
  const results::FolderLock lock(sweep.folder);
  look();
}

std::vector<graph::GivenColumn> outline_of_points(const job::Job& job) {
  std::vector<std::vector<job::ParamValue>> values;
  for (const job::Param& param : job.params) values.push_back({param.value});
  for (const job::SweepAxis& axis : job.sweep) {
    values[axis.param] = axis.values;
    for (const job::SweepColumn& column : axis.columns) values[column.param] = column.values;
  }
  std::vector<graph::GivenColumn> table;
  for (std::string& name : summary_columns(job)) {
    bool is_text = table.size() == values.size();
    std::vector<std::string> cells{name == "seconds" ? "0.5" : "0"};
    if (table.size() < values.size()) cells.clear();
    for (std::size_t k = 0; table.size() < values.size() && k < values[table.size()].size(); ++k) {
      const auto* number = std::get_if<Number>(&values[table.size()][k].value);
      is_text |= number == nullptr;
      cells.push_back(number == nullptr ? "" : to_text(*number));
    }
    auto& content = table.emplace_back(typed_column(std::move(name), cells, is_text)).content;
    if (const auto* array = std::get_if<HostArray>(&content)) {
      content = array->slab({0, 0, 1});
    } else {
      content = std::vector<std::string>{""};
    }
  }
  return table;
}

SweepState write_summary(const Entry& sweep, const report::Report& fresh, const Failures& failures,
                         bool overwrite) {
  // Under the lock, the last shard to write has also seen the most.
  const results::FolderLock lock(sweep.folder);
  std::optional<SummaryIndex> index = read_index(sweep.folder);
  if (!overwrite) require_own_tables(sweep, fresh, index);
  SummaryBuilder builder(sweep, fresh, std::move(index).value_or(SummaryIndex()));
  builder.gather(failures);
  builder.judge();
  builder.write(lock);
  return builder.state();
}

}  // namespace flowrun::batch
