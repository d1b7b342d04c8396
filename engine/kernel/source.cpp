#include "kernel/source.hpp"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <cmath>
#include <flowrun/source_lines.hpp>
#include <fstream>
#include <iomanip>
#include <limits>
#include <sstream>

#include "core/encoding.hpp"
#include "core/text.hpp"

namespace flowrun::kernel {
namespace {

std::string integer_literal(const Number& number, std::optional<DType> dtype) {
  // A literal has no sign, and 2^63 no signed type.
  if (number == Number(Integer{std::numeric_limits<std::int64_t>::min()})) {
    return "-9223372036854775807L - 1";
  }
  if (dtype == DType::uint64 || !fits(number, DType::int64)) return to_text(number) + "UL";
  return to_text(number) + (dtype == DType::int64 ? "L" : dtype == DType::uint32 ? "U" : "");
}

std::string real_literal(double real, std::optional<DType> dtype) {
  if (std::isnan(real)) return "NAN";
  if (std::isinf(real)) return real < 0 ? "-INFINITY" : "INFINITY";
  return to_text(Number(real)) + (dtype == DType::float32 ? "f" : "");
}

std::string number_literal(const Number& number, std::optional<DType> dtype = {}) {
  if (const auto* flag = std::get_if<bool>(&number)) return *flag ? "1" : "0";
  const auto* real = std::get_if<double>(&number);
  const std::string text =
      real != nullptr ? real_literal(*real, dtype) : integer_literal(number, dtype);
  return text.starts_with('-') ? "(" + text + ")" : text;
}

namespace fs = std::filesystem;

constexpr std::size_t most_source_bytes = std::size_t{64} << 20;
constexpr std::size_t most_include_depth = 200;

// `#include MODEL` becomes `#include "flowrun_header 0 \"high.h\""`, by the compiler's own
// expansion. No such file exists, and the error quotes its name.
constexpr std::string_view request_macros =
    "#define flowrun_name(text) #text\n#define flowrun_request(text) flowrun_name(text)\n";
constexpr std::string_view request_mark = "flowrun_header ";

/// The `"a.h"` or `<a.h>` that the text begins with, or nothing.
std::string_view header_name_in(std::string_view text) {
  if (!text.starts_with('"') && !text.starts_with('<')) return {};
  const std::size_t end = text.find(text[0] == '"' ? '"' : '>', 1);
  return end == text.npos ? std::string_view() : text.substr(0, end + 1);
}

std::string line_mark(const Location& next) {
  std::ostringstream file;
  file << std::quoted(next.file);
  return fmt::format("#line {} {}\n", next.line, file.str());
}

class IncludeResolver {
 public:
  IncludeResolver(const ir::KernelCall& call, const HeaderRequests& requests)
      : requests_(requests) {
    take_options(call);
    const Location top{call.origin.file, std::max(call.origin.line, 1)};
    add_text(call.text, top, call.folder, "FLOWRUN_ONCE");
    if (deferred_ > 0) whole_.text.insert(0, std::string(request_macros) + line_mark(top));
  }

  WholeSource result() && { return std::move(whole_); }

 private:
  /// Takes out the flags that name folders, and refuses those that would read a file unseen.
  void take_options(const ir::KernelCall& call) {
    const std::string& options = call.options;
    constexpr const char* spaces = " \t\r\n";
    for (auto at = options.find_first_not_of(spaces); at < options.size();
         at = options.find_first_not_of(spaces, at)) {
      const std::string word = options.substr(at, options.find_first_of(spaces, at) - at);
      const std::array flags{"-I", "-isystem", "-iquote", "-idirafter"};
      const auto* flag =
          std::ranges::find_if(flags, [&](const char* one) { return word.starts_with(one); });
      if (flag != flags.end()) {
        at += std::string_view(*flag).size();
        std::istringstream rest(options.substr(at) + " ");
        std::string folder;
        if (!(rest >> std::quoted(folder))) throw invalid("{} in `options` names no folder", *flag);
        at += static_cast<std::size_t>(rest.tellg());
        folders_.push_back(fs::path(call.where.file).parent_path() / folder);
        folders_.push_back(call.folder / folder);
        continue;
      }
      for (const char* reader : {"-include", "--include", "-imacros", "--imacros", "@"}) {
        if (!word.starts_with(reader)) continue;
        throw invalid("`options` cannot name a file with {}; write an #include in the source",
                      reader);
      }
      whole_.options += (whole_.options.empty() ? "" : " ") + word;
      at += word.size();
    }
  }

  /// Returns whether the text has a `#pragma once`, which then defines `guard`.
  bool add_text(std::string text, Location place, const fs::path& folder,
                const std::string& guard) {
    text.erase(0, text.size() - without_byte_order_mark(text).size());
    boost::replace_all(text, "\r\n", "\n");
    std::ranges::replace(text, '\r', '\n');
    if (!text.empty() && !text.ends_with('\n')) text += '\n';
    bool has_marks = false;
    bool has_once = false;
    for (const sdk::LogicalLine& line : sdk::logical_lines(text)) {
      const std::string& directive = line.directive;
      bool is_changed = true;
      if (directive == "include") {
        include(line.text, place, folder);
      } else if (directive == "include_next" || directive == "import" || directive == "embed") {
        whole_.text += fmt::format("#error #{} is not supported; write #include\n", directive);
      } else if (directive == "pragma" && line.text == "once") {
        whole_.text += fmt::format("#define {}\n", guard);
        has_once = true;
      } else if (!directive.empty() && line.text.find("__has_include") != std::string::npos) {
        whole_.text +=
            fmt::format("#{} {}\n", directive, with_searches_done(line.text, place, folder));
      } else {
        whole_.text += line.raw;
        is_changed = false;
      }
      place.line += static_cast<int>(std::ranges::count(line.raw, '\n'));
      has_marks |= is_changed;
      // A compiler that skips a branch skips the marks in it too.
      if (is_changed || (has_marks && (directive.starts_with("el") || directive == "endif"))) {
        whole_.text += line_mark(place);
      }
    }
    return has_once;
  }

  /// Replaces each `__has_include("a.h")` by 1 or 0.
  [[nodiscard]] std::string with_searches_done(std::string text, const Location& place,
                                               const fs::path& folder) const {
    constexpr std::string_view word = "__has_include";
    for (auto at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) {
      const std::size_t open = text.find_first_not_of(" \t", at + word.size());
      if (open == std::string::npos || text[open] != '(') continue;
      const std::string rest = boost::trim_left_copy(text.substr(open + 1));
      const std::string_view name = header_name_in(rest);
      const std::size_t close = rest.find(')', name.size());
      if (name.empty() || close == std::string::npos) {
        throw invalid("__has_include takes a header's name in quotes, not a macro").at(place);
      }
      text = text.substr(0, at) + (find_header(name, folder) ? "1" : "0") + rest.substr(close + 1);
    }
    return text;
  }

  void include(const std::string& operand, const Location& place, const fs::path& folder) {
    std::string_view name = header_name_in(operand);
    whole_.has_computed_include |= name.empty();
    auto path = find_header(name, folder);
    if (name.empty() || (path && std::ranges::count(open_, fs::canonical(*path)) > 0)) {
      const auto request = requests_.find(deferred_++);
      if (request == requests_.end()) {
        // A name in brackets is not expanded, but within the request it would be.
        whole_.text += fmt::format("#include flowrun_request({}{} {})\n", request_mark,
                                   deferred_ - 1, name.empty() ? operand : "again");
        return;
      }
      if (name.empty()) name = header_name_in(request->second);
      if (name.empty()) {
        throw invalid("`#include {}` needs a name in quotes or brackets, and gets `{}`", operand,
                      request->second)
            .at(place);
      }
      path = find_header(name, folder);
    }
    if (path) {
      add_file(*path);
    } else {
      whole_.text +=
          fmt::format("#error cannot read the header \"{}\", which belongs in \"{}\"\n",
                      name.substr(1, name.size() - 2), folder.empty() ? "." : folder.string());
    }
  }

  /// As compilers search: a name in quotes first beside its includer, one in brackets there last.
  [[nodiscard]] std::optional<fs::path> find_header(std::string_view name,
                                                    const fs::path& beside) const {
    if (name.empty()) return {};
    std::vector<fs::path> folders = folders_;
    folders.insert(name.starts_with('"') ? folders.begin() : folders.end(), beside);
    for (const fs::path& folder : folders) {
      std::error_code ignored;
      fs::path path = folder / name.substr(1, name.size() - 2);
      if (fs::is_regular_file(path, ignored)) return path;
    }
    return {};
  }

  void add_file(const fs::path& path) {
    if (fs::file_size(path) + whole_.text.size() > most_source_bytes ||
        open_.size() >= most_include_depth) {
      throw invalid("the kernel's headers add up to more than {}, or nest more than {} deep",
                    bytes_text(most_source_bytes), most_include_depth);
    }
    const std::ifstream file(path, std::ios::binary);
    if (!file) {
      whole_.text += fmt::format("#error cannot read the header \"{}\"\n", path.string());
      return;
    }
    std::ostringstream content;
    content << file.rdbuf();

    const fs::path identity = fs::canonical(path);
    // "link/../a.h" is not "a.h".
    std::error_code ignored;
    const fs::path shown =
        fs::equivalent(path.lexically_normal(), path, ignored) ? path.lexically_normal() : path;
    const auto [entry, is_new] = numbers_.try_emplace(identity, numbers_.size());
    if (is_new) whole_.headers.push_back(shown);
    const std::string guard = fmt::format("FLOWRUN_ONCE_{}", entry->second);
    const std::size_t start = whole_.text.size();
    const Location top{shown.string(), 1};
    open_.push_back(identity);
    whole_.text += line_mark(top);
    if (add_text(content.str(), top, path.parent_path(), guard)) {
      whole_.text.insert(start, fmt::format("#ifndef {}\n", guard));
      whole_.text += "#endif\n";
    }
    whole_.text += '\n';  // after a last line that ends in a backslash
    open_.pop_back();
  }

  const HeaderRequests& requests_;
  WholeSource whole_;
  std::vector<fs::path> folders_;
  std::map<fs::path, std::size_t> numbers_;
  std::vector<fs::path> open_;
  std::size_t deferred_ = 0;  ///< the #include lines that are left to the compiler
};

}  // namespace

std::string literal_of(const ir::KernelDefine& define) {
  if (const auto* text = std::get_if<std::string>(&define.value)) return *text;
  if (const auto* number = std::get_if<Number>(&define.value)) {
    return number_literal(*number, define.dtype);
  }
  std::vector<std::string> items;
  for (const Number& item : std::get<std::vector<Number>>(define.value)) {
    items.push_back(number_literal(item));
  }
  return joined(items);
}

WholeSource resolve_includes(const ir::KernelCall& call, const HeaderRequests& requests) {
  return IncludeResolver(call, requests).result();
}

bool note_request(std::string_view errors, HeaderRequests& requests) {
  const std::size_t start = errors.find(fmt::format("'{}", request_mark));
  if (start == errors.npos) return false;
  errors.remove_prefix(start + 1 + request_mark.size());
  errors = errors.substr(0, errors.find('\n'));
  std::istringstream request(std::string(errors.substr(0, errors.rfind('\''))));
  std::size_t number = 0;
  std::string name;
  request >> number >> std::ws;
  std::getline(request, name);
  boost::replace_all(name, "\\\"", "\"");
  boost::replace_all(name, "\\\\", "\\");
  return requests.emplace(number, name).second;
}

}  // namespace flowrun::kernel
