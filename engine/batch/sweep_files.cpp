#include "batch/sweep_files.hpp"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <unordered_map>

#include "core/text.hpp"
#include "formats/glob.hpp"
#include "formats/registry.hpp"
#include "formats/text/dialect.hpp"
#include "formats/text/rows.hpp"
#include "job/source_text.hpp"
#include "results/listing.hpp"

namespace flowrun::batch {
namespace {

constexpr std::int64_t most_sheet_bytes = 64 << 20;

/// The path with `$name`, `${name}` and `$$` replaced.
std::string with_params(std::string_view path, const job::Job& job,
                        const std::vector<Assignment>& assignments) {
  std::string text;
  for (std::size_t dollar = 0; (dollar = path.find('$')) != path.npos;) {
    text += path.substr(0, dollar);
    path.remove_prefix(dollar + 1);
    if (path.starts_with('$')) {
      text += '$';
      path.remove_prefix(1);
      continue;
    }
    const bool has_braces = path.starts_with('{') && path.find('}') != path.npos;
    const std::string name(path.begin() + (has_braces ? 1 : 0),
                           has_braces ? std::ranges::find(path, '}')
                                      : std::ranges::find_if_not(path, job::is_name_letter));
    path.remove_prefix(name.size() + (has_braces ? 2 : 0));
    const auto param = std::ranges::find(job.params, name, &job::Param::name);
    if (param == job.params.end() || param->swept) {
      throw invalid("'${}' must name a param that is not swept; write '$$' for a dollar sign",
                    name);
    }
    std::string value = param->value.written;
    for (const Assignment& given : assignments) value = given.name == name ? given.value : value;
    text += value;
  }
  return text += path;
}

void read_matches(job::Job& job, std::size_t axis, const formats::InputSpec& spec) {
  const formats::GlobMatches matches =
      formats::expand_glob(spec, formats::Matching::files_and_folders);
  // A param's path starts from the job's folder, like the pattern.
  const std::size_t home = spec.path.starts_with('/') ? 0 : (spec.folder / "").native().size();
  std::vector<std::string> paths;
  for (const std::string& path : matches.paths) {
    if (!results::is_listable(path.substr(home))) {
      throw invalid("the name of {} is not UTF-8 text, so no report could tell it; rename it",
                    path);
    }
    paths.push_back(path.substr(home));
  }
  job::set_matches(job, axis, paths, matches.fixed_length - home);
}

struct SheetRow {
  std::int64_t line = 0;
  std::vector<std::string> cells;  ///< up to the last that is not empty

  [[nodiscard]] bool has_number() const {
    return std::ranges::any_of(
        cells, [](const auto& cell) { return formats::number_in(cell).has_value(); });
  }
};

/// Narrower lines above the header are a title or notes, where a gap or a row with numbers shows
/// which line the header is.
void drop_title(std::vector<SheetRow>& rows) {
  const auto header =
      std::ranges::max_element(rows, {}, [](const auto& row) { return row.cells.size(); });
  if (header == rows.begin() || header + 1 == rows.end() || header->has_number()) return;
  const bool is_below_title =
      std::all_of(rows.begin(), header, [](const auto& row) { return row.cells.size() == 1; });
  const bool follows_gap = header->line > header[-1].line + 1;
  if ((is_below_title && follows_gap) ||
      ((is_below_title || follows_gap) && header[1].has_number()))
    rows.erase(rows.begin(), header);
}

/// The header and the rows, without blank lines and comments. "#1" is a label and no comment.
std::vector<SheetRow> sheet_rows(formats::RecordReader& reader) {
  std::vector<SheetRow> rows;
  for (formats::Record record; reader.next(record);) {
    const std::size_t width = record.used_width();
    if (width == 0) continue;
    const std::string_view first = record.cells[0];
    const bool is_label = first.size() > 1 ? std::isdigit(static_cast<unsigned char>(first[1])) != 0
                                           : rows.empty() && width > 1;
    if ((record.starts_with_hash && !is_label) || first.starts_with("```")) continue;
    SheetRow& row = rows.emplace_back(SheetRow{record.line});
    for (std::size_t k = 0; k < width; ++k) {
      row.cells.push_back(boost::replace_all_copy(std::string(record.cells[k]), "\"\"", "\""));
    }
  }
  drop_title(rows);
  return rows;
}

/// A sheet need have no numbers, so its header shows the separator.
char separator_of(std::string_view text) {
  std::pair<char, std::size_t> best{formats::no_separator, 1};
  for (const char separator : {'\t', ';', '|', ','}) {
    formats::RecordReader reader(text, separator);
    const std::vector<SheetRow> rows = sheet_rows(reader);
    if (rows.empty()) continue;
    const std::size_t width = rows.front().cells.size();
    const auto fits = [&](const SheetRow& row) { return row.cells.size() == width; };
    if (width > 1 && std::ranges::all_of(rows, fits)) return separator;
    if (width > best.second) best = {separator, width};
  }
  return best.first;
}

bool is_spelt_plainly(std::string_view cell, std::optional<char> decimal = std::nullopt) {
  return std::ranges::all_of(cell, [&](char sign) {
    return std::isalnum(static_cast<unsigned char>(sign)) != 0 || sign == '-' || sign == '+' ||
           sign == decimal;
  });
}

/// Rewrites the numbers as a job would have them. The first column is a label, and stays.
void use_decimal_points(std::vector<SheetRow>& rows, char separator, const formats::InputSpec& spec,
                        const std::string& path) {
  if (spec.decimal && spec.decimal != "." && spec.decimal != ",") {
    throw invalid("`decimal` is '.' or ',', not '{}'", *spec.decimal);
  }
  for (std::size_t column = 1; column < rows.front().cells.size(); ++column) {
    std::vector<std::pair<std::string*, std::int64_t>> marked;
    std::string shown = spec.decimal.value_or("");
    bool has_text = false;
    for (auto row = rows.begin() + 1; row != rows.end(); ++row) {
      if (column >= row->cells.size()) continue;
      std::string& cell = row->cells[column];
      const std::size_t mark = cell.find_last_of(".,");
      if (is_spelt_plainly(cell)) continue;
      has_text |= !formats::number_in(cell);
      marked.emplace_back(&cell, row->line);
      if (shown.empty() && mark != cell.npos && !formats::has_two_values(cell))
        shown = cell.substr(mark, 1);
    }
    // Among file names and notes, "1,5" is text too.
    if (has_text && !spec.decimal) continue;
    for (const auto& [cell, line] : marked) {
      const char usual = separator == ';' ? ',' : '.';
      const char decimal = shown.empty() ? usual : shown.front();
      const bool is_plain = cell->find(decimal == '.' ? ',' : '.') == cell->npos;
      const bool is_number = formats::number_in(*cell, {decimal, !shown.empty()}).has_value();
      if (!is_number && !formats::number_in(*cell)) continue;
      if (!is_number || (!is_plain && !spec.decimal && cell->find(decimal) == cell->npos)) {
        throw formats::table_fault(
            path, line,
            fmt::format("{} may have a decimal mark or separate thousands; add `decimal: '.'` or "
                        "`decimal: ','` beside `rows`, or write all numbers alike",
                        formats::excerpt(*cell)));
      }
      if (!is_spelt_plainly(*cell, decimal))
        *cell = formats::plain_spelling(*cell, {decimal, true});
      std::ranges::replace(*cell, ',', '.');
    }
  }
}

void require_usable(const std::vector<SheetRow>& rows, const std::string& path) {
  if (rows.size() < 2) {
    throw invalid("{} has no rows below its header; give it one for each point", path);
  }
  const SheetRow& header = rows.front();
  if (std::ranges::all_of(header.cells,
                          [](const auto& cell) { return formats::number_in(cell).has_value(); })) {
    throw formats::table_fault(path, header.line,
                               "the first row must name the columns, which become params");
  }
  std::unordered_map<std::string_view, std::int64_t> lines;
  for (auto row = rows.begin() + 1; row != rows.end(); ++row) {
    const auto fault = [&](const std::string& text) {
      return formats::table_fault(path, row->line, text);
    };
    if (row->cells.size() > header.cells.size()) {
      throw fault(fmt::format(
          "this row has {} cells, and the header on line {} has {}; name each column, quote a cell "
          "that holds the separator, or pass over a title with `skip`",
          row->cells.size(), header.line, header.cells.size()));
    }
    if (row->cells.front().empty()) throw fault("a row's first cell names its point; fill it in");
    // A sample may be called "total", but then it has all of its cells.
    const bool has_gap =
        row->cells.size() < header.cells.size() || std::ranges::count(row->cells, "") > 0;
    const formats::SummaryLabel label = formats::summary_label(row->cells.front());
    if (has_gap &&
        (label == formats::SummaryLabel::total || label == formats::SummaryLabel::statistic)) {
      throw fault(
          fmt::format("{} may be a summary of the other rows; put # in front of it, or fill in its "
                      "cells to make it a point",
                      formats::excerpt(row->cells.front())));
    }
    if (const auto [first, is_new] = lines.emplace(row->cells.front(), row->line); !is_new) {
      throw fault(fmt::format(
          "{} also starts the row on line {}; the first cell names the point's folder, so put a "
          "column first whose cells all differ",
          formats::excerpt(first->first), first->second));
    }
  }
}

void read_sheet(job::Job& job, std::size_t axis, const formats::InputSpec& spec) {
  const std::string path = spec.folder / spec.path;
  const formats::KnownFormat* format = formats::find_format(path, std::nullopt);
  const auto text_of = format != nullptr ? format->load().table_text : formats::TableText::of_file;
  if (text_of == nullptr) throw invalid("{} is no table; save the sheet as .csv or .xlsx", path);
  const formats::TableText table = text_of(path, spec);
  if (table.size() > most_sheet_bytes) {
    throw invalid("{} is larger than the {} that a sample sheet may have", path,
                  bytes_text(most_sheet_bytes));
  }
  const formats::Sample start = sample_of(table, spec, formats::unknown_mark);
  const std::string text = table.checked_text(start.offset, table.size() - start.offset, spec);
  const char separator = start.separator_is_given ? start.separator : separator_of(text);
  formats::RecordReader reader(text, separator, start.first_line);
  std::vector<SheetRow> rows = sheet_rows(reader);
  if (reader.position() < text.size()) {
    throw formats::table_fault(path, reader.line(),
                               "a quote opens in this row and is never closed");
  }
  require_usable(rows, path);
  use_decimal_points(rows, separator, spec, path);

  std::vector<job::SheetColumn> columns;
  for (std::size_t k = 0; k < rows.front().cells.size(); ++k) {
    job::SheetColumn& column = columns.emplace_back();
    column.name = {rows.front().cells[k], {path, static_cast<int>(rows.front().line)}};
    for (auto row = rows.begin() + 1; row != rows.end(); ++row) {
      column.cells.push_back(k < row->cells.size() ? std::move(row->cells[k]) : "");
    }
  }
  job::set_rows(job, axis, columns);
}

}  // namespace

void read_sweep_files(job::Job& job, const std::vector<Assignment>& assignments) {
  for (std::size_t axis = 0; axis < job.sweep.size(); ++axis) {
    if (!job.sweep[axis].source) continue;
    job::SweepSource& source = *job.sweep[axis].source;
    try {
      source.path.text = with_params(source.path.text, job, assignments);
      // The order of the points changes no result, so it is never in doubt.
      const formats::InputSpec spec{.folder = job.path.parent_path(),
                                    .path = source.path.text,
                                    .skip = source.skip,
                                    .separator = source.separator,
                                    .decimal = source.decimal,
                                    .encoding = source.encoding,
                                    .sheet = source.sheet,
                                    .order = "natural"};
      (source.is_glob ? read_matches : read_sheet)(job, axis, spec);
    } catch (const Error& error) {
      throw error.at(source.path.where);
    }
  }
}

std::vector<std::string> files_of(const job::Job& job, const job::SweepAxis& axis) {
  const std::filesystem::path home = job.path.parent_path();
  if (!axis.source->is_glob) return {home / axis.source->path.text};
  std::vector<std::string> paths;
  for (const job::ParamValue& value : axis.values) paths.push_back(home / value.written);
  return paths;
}

}  // namespace flowrun::batch
