#include "kernel/includes.hpp"

#include <algorithm>
#include <fstream>
#include <iomanip>
#include <map>
#include <sstream>
#include <utility>

#include "core/text.hpp"
#include "kernel/defines.hpp"

namespace flowrun::kernel {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_source_bytes = std::size_t{64} << 20;
constexpr std::size_t most_include_depth = 200;

std::string_view without_indent(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t"), text.size()));
}

/// Takes a word, and the spaces around it, from the front.
std::string_view take_word(std::string_view& text) {
  text = without_indent(text);
  const std::string_view word = text.substr(0, text.find_first_of(" \t\r\"</("));
  text = without_indent(text.substr(word.size()));
  return word;
}

/// Whether a block comment is open after the line, given whether one was before it.
bool ends_in_comment(std::string_view line, bool in_comment) {
  char quote = 0;
  for (std::size_t at = 0; at < line.size(); ++at) {
    const std::string_view pair = line.substr(at, 2);
    if (quote != 0) {
      if (line[at] == quote) quote = 0;
      if (line[at] == '\\') ++at;
    } else if (pair == (in_comment ? "*/" : "/*")) {
      in_comment = !in_comment;
      ++at;
    } else if (!in_comment && pair == "//") {
      break;
    } else if (!in_comment && (line[at] == '"' || line[at] == '\'')) {
      quote = line[at];
    }
  }
  return in_comment;
}

class IncludeResolver {
 public:
  explicit IncludeResolver(const ir::KernelCall& call) {
    take_options(call);
    for (const ir::KernelDefine& define : call.defines) macros_[define.name] = literal_of(define);
    add_text(call.text, {call.origin.file, std::max(call.origin.line, 1)}, call.folder);
  }

  WholeSource result() && { return std::move(whole_); }

 private:
  void take_options(const ir::KernelCall& call) {
    std::string& options = whole_.options = " " + call.options;
    for (auto at = options.find(" -I"); at != std::string::npos; at = options.find(" -I", at)) {
      std::istringstream rest(options.substr(at + 3) + " ");
      std::string folder;
      if (!(rest >> std::quoted(folder))) throw invalid("-I in `options` names no folder");
      options.erase(at, 3 + static_cast<std::size_t>(rest.tellg()));
      folders_.push_back(fs::path(call.where.file).parent_path() / folder);
      folders_.push_back(call.folder / folder);
    }
    options.erase(0, 1);
  }

  void mark(const Location& next) {
    std::ostringstream file;
    file << std::quoted(next.file);
    whole_.text += fmt::format("#line {} {}\n", next.line, file.str());
  }

  /// Returns whether the text says `#pragma once`.
  bool add_text(std::string text, Location place, const fs::path& folder) {
    if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
    std::istringstream lines(text);
    bool in_comment = false;
    bool is_continued = false;
    bool has_included = false;
    bool needs_mark = false;
    bool is_once = false;
    for (std::string line; std::getline(lines, line); ++place.line) {
      if (line.ends_with('\r')) line.pop_back();
      const bool starts_fresh = !in_comment && !is_continued;
      if (starts_fresh && std::exchange(needs_mark, false)) mark(place);
      std::string_view rest = without_indent(line);
      std::string_view kept = line;
      if (starts_fresh && rest.starts_with('#')) {
        rest.remove_prefix(1);
        const std::string_view directive = take_word(rest);
        if (directive == "include") {
          kept = include(rest, place, folder);
          has_included = true;
        } else if (directive == "define") {
          const std::string name(take_word(rest));
          macros_.try_emplace(name, rest);
        } else if (directive == "pragma" && take_word(rest) == "once") {
          kept = rest;
          is_once = true;
        }
        // A compiler that skips a branch skips the marks in it too.
        needs_mark = has_included && (directive.starts_with("el") || directive == "endif");
      }
      whole_.text.append(kept).append("\n");
      in_comment = ends_in_comment(kept, in_comment);
      is_continued = kept.ends_with('\\');
    }
    return is_once;
  }

  /// Adds what `#include REST` stands for, and returns what follows the file's name.
  std::string_view include(std::string_view rest, const Location& place, const fs::path& folder) {
    std::string name;
    if (rest.starts_with('"') || rest.starts_with('<')) {
      name = rest.substr(0, rest.find_first_of("\">", 1));
      rest.remove_prefix(std::min(name.size() + 1, rest.size()));
    } else {
      name = take_word(rest);
      if (const auto macro = macros_.find(name); macro != macros_.end()) name = macro->second;
    }
    if (name.starts_with('"') || name.starts_with('<')) {
      name = name.substr(1, name.find_first_of("\">", 1) - 1);
    }
    if (!add_header(name, folder)) {
      whole_.text += fmt::format("#error cannot read the header \"{}\", which belongs in \"{}\"\n",
                                 name, folder.empty() ? "." : folder.string());
    }
    mark(place);
    return rest;
  }

  bool add_header(const std::string& name, const fs::path& beside) {
    std::vector<fs::path> folders{beside};
    folders.insert(folders.end(), folders_.begin(), folders_.end());
    for (const fs::path& folder : folders) {
      std::error_code ignored;
      const fs::path path = folder / name;
      if (!fs::is_regular_file(path, ignored)) continue;
      require_room(fs::file_size(path, ignored));
      const std::ifstream file(path, std::ios::binary);
      if (!file) continue;
      std::ostringstream content;
      content << file.rdbuf();
      add_file(path, content.str());
      return true;
    }
    return false;
  }

  void add_file(const fs::path& path, const std::string& content) {
    const fs::path identity = fs::canonical(path);
    // Headers that include each other have guards, which leave nothing of the inner copy.
    if (std::ranges::count(open_, identity) > 0) return;
    const auto [entry, is_new] = numbers_.try_emplace(identity, numbers_.size());
    if (is_new) whole_.headers.push_back(path.lexically_normal());
    const std::string guard = fmt::format("FLOWRUN_ONCE_{}", entry->second);
    const std::size_t start = whole_.text.size();
    const Location top{path.lexically_normal().string(), 1};
    open_.push_back(identity);
    mark(top);
    if (add_text(content, top, path.parent_path())) {
      whole_.text.insert(start, fmt::format("#ifndef {0}\n#define {0}\n", guard));
      whole_.text += "#endif\n";
    }
    open_.pop_back();
  }

  void require_room(std::uintmax_t more) const {
    if (more + whole_.text.size() <= most_source_bytes && open_.size() < most_include_depth) return;
    throw invalid("the kernel's headers add up to more than {}, or nest more than {} deep",
                  bytes_text(most_source_bytes), most_include_depth);
  }

  WholeSource whole_;
  std::vector<fs::path> folders_;
  std::map<std::string, std::string> macros_;  ///< for `#include NAME`
  std::map<fs::path, std::size_t> numbers_;
  std::vector<fs::path> open_;
};

}  // namespace

WholeSource resolve_includes(const ir::KernelCall& call) { return IncludeResolver(call).result(); }

}  // namespace flowrun::kernel
