// `flowrun info FILE...`: what files hold, and the `inputs` lines that read them. Each line that a
// refusal suggests is tried as a job would read it, so a line that is shown is known to work.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "cli/commands.hpp"
#include "cli/log.hpp"
#include "core/text.hpp"
#include "formats/glob.hpp"
#include "formats/registry.hpp"
#include "formats/text/layout.hpp"
#include "graph/blueprint.hpp"

namespace flowrun::cli {
namespace {

/// An `inputs` line, and what it gives or why it gives nothing.
struct Finding {
  std::string line;
  std::string meaning;
  std::optional<ArrayType> type;  ///< for a table, that of its first column
  /// For a table: each column's name, with its dtype, "text" or "dates".
  std::vector<std::pair<std::string, std::string>> columns;
  formats::Axes axes;
  std::size_t files = 0;  ///< of a glob
  std::vector<std::string> warnings;
  std::string fault;

  void describe(formats::Input input) {
    type = (input.source ? input.source : input.columns.at(0).source)->type();
    for (const formats::TableColumn& column : input.columns) {
      const std::string_view dtype = name_of(column.source->type().dtype);
      columns.emplace_back(column.name, column.words ? "text" : column.is_date ? "dates" : dtype);
    }
    axes = std::move(input.axes);
    files = input.stems.size();
    warnings = std::move(input.warnings);
  }
};

formats::Input open_line(const std::string& line) {
  graph::OpenInputs opened;
  const job::Job job = job::parse_job("inputs:\n  " + line + "\nstages: {y: x}", "");
  graph::build(job, {}, {.open_inputs = &opened});
  return opened.at("x");
}

class FileInfo {
 public:
  explicit FileInfo(const std::string& path) : spec_{.path = path} {
    const bool is_glob = formats::is_glob({}, path);
    const std::string first = is_glob ? formats::expand_glob(spec_).paths.front() : path;
    const formats::KnownFormat* format = formats::format_of_input(first, std::nullopt);
    if (format != nullptr) title_ = format->title;
    for (const std::string& dataset : formats::datasets_in(first)) {
      formats::InputSpec one = spec_;
      one.dataset = dataset;
      follow({.line = input_line(one)}, [&] { return open_input(one); });
    }
    if (findings_.empty()) follow({.line = input_line(spec_)}, [&] { return open_input(spec_); });
    if (format != nullptr && format->load().table_text != nullptr) {
      list_columns(format->load(), first);
      if (!is_glob) try_whole_table();
    }
    if (findings_.size() == 1 && !findings_.front().type) throw *last_error_;
  }

  [[nodiscard]] std::string text() const {
    std::string text = fmt::format("{}: {}\n", spec_.path, title_);
    if (!columns_.empty()) text += fmt::format("  # columns: {}\n", joined(columns_));
    for (const std::string& doubt : doubts_) text += fmt::format("  # {}\n", doubt);
    for (const Finding& found : findings_) {
      if (!found.type) {
        text += fmt::format("  # {} is not read: {}\n", found.line.substr(3), found.fault);
        continue;
      }
      std::vector<std::string> facts{to_text(*found.type)};
      if (!found.columns.empty()) facts = {fmt::format("a table of {} rows", found.type->count())};
      for (const auto& [name, kind] : found.columns)
        facts.push_back(fmt::format("{} as {}", name, kind));
      if (found.files > 0) facts.push_back(fmt::format("from {} files", found.files));
      if (!found.axes.names.empty()) facts.push_back(found.axes.text());
      text += fmt::format("  {}  # {}{}\n", found.line, joined(facts),
                          found.meaning.empty() ? "" : "; " + found.meaning);
      for (const std::string& warning : found.warnings) text += fmt::format("    # {}\n", warning);
    }
    return text;
  }

  [[nodiscard]] std::string json() const {
    using Json = nlohmann::ordered_json;
    Json inputs = Json::array();
    for (const Finding& found : findings_) {
      Json& entry = inputs.emplace_back(Json{{"line", found.line}});
      if (!found.type) {
        entry["error"] = found.fault;
        continue;
      }
      if (!found.columns.empty()) {
        entry.update({{"rows", found.type->count()},
                      {"columns", Json::object()},
                      {"warnings", found.warnings}});
        for (const auto& [name, kind] : found.columns) entry["columns"][name] = kind;
        continue;
      }
      entry.update({{"dtype", name_of(found.type->dtype)},
                    {"shape", found.type->shape},
                    {"axes", found.axes.names},
                    {"spacing", found.axes.spacing},
                    {"unit", found.axes.unit},
                    {"meaning", found.meaning},
                    {"warnings", found.warnings}});
    }
    const Json all{
        {"file", spec_.path}, {"columns", columns_}, {"doubts", doubts_}, {"inputs", inputs}};
    return all.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
  }

 private:
  /// Each of the first few gets its line, since trying one reads the whole table.
  void list_columns(const formats::Format& format, const std::string& path) {
    constexpr std::size_t most_tried = 20;
    formats::InputSpec one = spec_;
    try {
      columns_ = formats::layout_of(format.table_text(path, one), one).names;
    } catch (const Error&) {
      return;  // The findings say why.
    }
    for (std::size_t k = 0; k < std::min(columns_.size(), most_tried); ++k) {
      one.column = columns_[k];
      if (columns_[k].empty() || std::ranges::count(columns_, columns_[k]) > 1)
        one.column = static_cast<std::int64_t>(k);
      follow({.line = input_line(one)}, [&] { return open_input(one); });
    }
  }

  /// Without a header, `table: true` is worth showing only where it works, as for a table of words.
  void try_whole_table() {
    formats::InputSpec whole = spec_;
    whole.table = true;
    Finding found{.line = input_line(whole)};
    if (!columns_.empty()) return follow(std::move(found), [&] { return open_input(whole); });
    try {
      found.describe(open_input(whole));
      findings_.push_back(std::move(found));
    } catch (const Error& error) {
      if (error.status() != Status::invalid) throw;
    }
  }

  /// Tries a line, and where that is refused the lines that the refusal suggests.
  void follow(Finding found, const std::function<formats::Input()>& open) {
    constexpr std::size_t most_lines = 10'000;
    if (tried_.size() == most_lines || !tried_.insert(found.line).second) return;
    try {
      found.describe(open());
    } catch (const Error& error) {
      if (error.status() != Status::invalid) throw;
      last_error_ = error;
      const formats::Refusal refusal = formats::split_refusal(error.what());
      found.fault = refusal.cause.substr(refusal.cause.starts_with("input 'x': ") ? 11 : 0);
      // Any column of text could be read as missing values, one word after another. A whole table
      // tells its columns of text apart, so there one word is worth a try.
      const auto drops_a_word = [](const auto& line) {
        return line.first.find(", missing: [") != std::string::npos;
      };
      if (std::ranges::any_of(refusal.lines, drops_a_word) &&
          !found.line.ends_with("table: true}")) {
        found.fault.resize(std::min(found.fault.size(), found.fault.rfind("; ")));
      } else if (!refusal.lines.empty()) {
        if (std::ranges::count(doubts_, found.fault) == 0) doubts_.push_back(found.fault);
        for (const auto& [line, meaning] : refusal.lines)
          follow({line, meaning}, [&line = line] { return open_line(line); });
        return;
      }
    }
    findings_.push_back(std::move(found));
  }

  formats::InputSpec spec_;
  std::string_view title_;
  std::vector<std::string> columns_;
  std::vector<std::string> doubts_;
  std::vector<Finding> findings_;
  std::set<std::string> tried_;
  std::optional<Error> last_error_;
};

}  // namespace

int info_command(const std::vector<std::string>& paths, bool json) {
  int code = 0;
  for (const std::string& path : paths) {
    try {
      const FileInfo info(path);
      print(json ? info.json() : info.text());
    } catch (const Error& error) {
      log(Level::error, error.describe());
      const nlohmann::ordered_json failure{{"file", path}, {"error", error.describe()}};
      if (json)
        print(failure.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n');
      code = std::max(code, static_cast<int>(error.status()));
    }
  }
  return code;
}

}  // namespace flowrun::cli
