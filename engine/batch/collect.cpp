#include "batch/collect.hpp"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <unordered_map>
#include <unordered_set>

#include "core/text.hpp"
#include "formats/cells.hpp"
#include "formats/text/numbers.hpp"
#include "formats/text/records.hpp"
#include "graph/purposes.hpp"
#include "job/source_text.hpp"

namespace flowrun::batch {
namespace {

constexpr std::int64_t joined_piece_bytes = 256 << 10;

/// Shows `take` each record of a file until it returns false. Memory stays small.
void for_each_record(const std::string& path, char separator,
                     const std::function<bool(const formats::Record&)>& take) {
  const formats::InFile file(path);
  std::string text;
  for (std::int64_t offset = 0; offset < file.size(); offset += joined_piece_bytes) {
    text += file.text(offset, joined_piece_bytes);
    formats::RecordReader reader(std::string_view(text).substr(0, text.rfind('\n') + 1), separator);
    for (formats::Record record; reader.next(record);) {
      if (!take(record)) return;
    }
    text.erase(0, reader.position());
  }
}

std::string cell_text(std::string_view cell) {
  return boost::replace_all_copy(std::string(cell), "\"\"", "\"");
}

struct TableHeader {
  std::vector<std::string> names;
  bool is_in_file = false;
};

/// A plain array is written without names, so its columns are called after the file.
TableHeader header_of(const std::string& path, char separator, bool has_named_columns) {
  TableHeader header;
  for_each_record(path, separator, [&](const formats::Record& record) {
    const auto is_number = [](std::string_view cell) {
      return formats::number_in(cell).has_value();
    };
    header.is_in_file = has_named_columns || !std::ranges::all_of(record.cells, is_number);
    if (header.is_in_file) {
      std::ranges::transform(record.cells, std::back_inserter(header.names), cell_text);
    } else {
      const ArrayType row{DType::float64, {1, std::ssize(record.cells)}};
      header.names = formats::column_names({.content = row}, std::filesystem::path(path).stem());
    }
    return false;
  });
  return header;
}

std::string cells_line(const std::vector<std::string>& texts, char separator) {
  std::string line;
  for (const std::string& text : texts) (line += formats::text_cell(text, separator)) += separator;
  return line;
}

/// One row of what a summary gets for that dtype.
HostArray cell_like(DType dtype) {
  HostArray cell({dtype == DType::boolean ? dtype
                  : is_integer(dtype)     ? DType::int64
                                          : DType::float64,
                  {1}});
  cell.set(0, Integer{1});
  return cell;
}

void add_columns(const formats::OutputPart& part, const std::string& stem,
                 std::vector<graph::GivenColumn>& columns) {
  for (std::string& name : formats::column_names(part, stem)) {
    if (part.is_text()) {
      columns.push_back({std::move(name), std::vector<std::string>{""}});
    } else {
      columns.push_back(
          {std::move(name), cell_like(std::get<ArrayType>(part.content).dtype), part.is_date});
    }
  }
}

}  // namespace

std::string collected_input(const job::Text& output) {
  std::string name = std::filesystem::path(output.text).stem();
  std::ranges::replace_if(name, std::not_fn(job::is_name_letter), '_');
  return name;
}

bool add_outlines(const job::Job& job, const graph::Blueprint& point, graph::Options& summary) {
  const std::vector<graph::MetricPurpose>& metrics = point.purposes->metrics;
  if (metrics.size() != job.metrics.size()) return false;
  std::vector<graph::GivenColumn>& points = summary.given.at("points");
  // The metrics stand before the last column, which counts the warnings.
  for (auto column = points.end() - 1 - std::ssize(metrics); const auto& metric : metrics) {
    const ir::ArrayId array = point.graph.deliveries[metric.delivery].arrays[0];
    (column++)->content = cell_like(point.graph.arrays[array].dtype);
  }
  for (const job::Text& output : job.collect) {
    const auto found =
        std::ranges::find(point.purposes->outputs, output.text, [](const auto& each) {
          return std::filesystem::path(each.spec.path).lexically_normal().string();
        });
    if (found == point.purposes->outputs.end()) return false;
    std::vector<graph::GivenColumn> columns;
    for (const formats::OutputPart& part : found->spec.parts)
      add_columns(part, std::filesystem::path(output.text).stem(), columns);
    for (std::size_t k = job.params.size(); k-- > 0;) {
      graph::GivenColumn param = points[k];
      if (std::ranges::count(columns, param.name, &graph::GivenColumn::name) > 0)
        param.name.insert(0, "params.");
      columns.insert(columns.begin(), std::move(param));
    }
    summary.given.emplace(collected_input(output), std::move(columns));
  }
  summary.are_given_rows_open = true;
  return true;
}

std::string collected_name(const job::Text& output) {
  return std::filesystem::path(output.text).filename();
}

void join_tables(const job::Job& job, const job::Text& output,
                 const std::vector<std::string>& param_names, const std::vector<PointTable>& tables,
                 const std::function<void(std::string_view)>& append) {
  const char separator = lowercase(output.text).ends_with(".csv") ? ',' : '\t';
  const bool has_named_columns = std::ranges::any_of(job.outputs, [&](const job::Output& each) {
    return std::filesystem::path(each.path.text).lexically_normal() == output.text &&
           !each.parts.front().name.empty();
  });
  std::vector<TableHeader> headers;
  std::vector<std::string> columns;
  std::unordered_map<std::string, std::size_t> positions;
  for (const PointTable& table : tables) {
    headers.push_back(header_of(table.path, separator, has_named_columns));
    for (const std::string& name : headers.back().names) {
      if (positions.try_emplace(name, columns.size()).second) columns.push_back(name);
    }
  }
  std::vector<std::string> names = param_names;
  for (std::string& name : names) name.insert(0, positions.contains(name) ? "params." : "");
  std::string text = cells_line(names, separator) + cells_line(columns, separator);
  text.back() = '\n';

  for (std::size_t k = 0; k < tables.size(); ++k) {
    const std::string params = cells_line(tables[k].params, separator);
    const std::vector<std::string>& own = headers[k].names;
    const bool has_all_columns = own == columns;
    bool is_header = headers[k].is_in_file;
    for_each_record(tables[k].path, separator, [&](const formats::Record& record) {
      if (std::exchange(is_header, false)) return true;
      text += params;
      if (has_all_columns) {
        (text += record.text) += '\n';
      } else {
        std::vector<std::string> cells(columns.size());
        for (std::size_t n = 0; n < std::min(own.size(), record.cells.size()); ++n) {
          cells[positions[own[n]]] = cell_text(record.cells[n]);
        }
        (text += cells_line(cells, separator)).back() = '\n';
      }
      if (std::ssize(text) >= joined_piece_bytes) append(std::exchange(text, {}));
      return true;
    });
  }
  append(text);
}

}  // namespace flowrun::batch
