#include "source/unit.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <cstdio>
#include <flowrun/status.hpp>
#include <fstream>
#include <iomanip>
#include <span>
#include <sstream>

#include "discovery/devices.hpp"
#include "source/analysis.hpp"

namespace flowrun::opencl {
namespace {

/// Old kernels enable some of these, which are part of the language by now.
bool needs_no_support(std::string_view extension) {
  return extension == "all" || extension.starts_with("cl_clang_") ||
         extension.ends_with("_printf") || extension.ends_with("_int32_base_atomics") ||
         extension.ends_with("_int32_extended_atomics") ||
         extension == "cl_khr_byte_addressable_store";
}

std::string checked_line(std::string_view line, cl_device_id device) {
  if (boost::trim_copy(line).starts_with('#') && line.find("EXTENSION") != line.npos) {
    const Tokens words = tokenize(line);
    if (words.size() >= 7 && words[1] == "pragma" && words[6] == "enable" &&
        !needs_no_support(words[4]) && !has_extension(device, words[4])) {
      // Any comment that opens on this line must stay open.
      return fmt::format("#error needs_{} {}", words[4], line);
    }
  }
  return std::string(line);
}

std::string define_line(const flowrun_property& define) {
  std::string line = fmt::format("#undef {0}\n#define {0}", define.name);
  for (const std::string_view part : lines_of(define.value)) line += fmt::format(" {}", part);
  return line + '\n';
}

constexpr std::size_t most_messages = 10;

/// Takes "12:" or "12 " from the front.
bool take_number(std::string_view& text, unsigned& number) {
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
  const std::size_t taken = end - text.data();
  if (failure != std::errc() || taken == text.size() || (*end != ':' && *end != ' ')) return false;
  text.remove_prefix(taken + 1);
  return true;
}

void take_severity(std::string_view& text, Diagnostic& diagnostic) {
  for (const std::string_view label : {"error: ", "fatal error: ", "warning: "}) {
    if (!text.starts_with(label)) continue;
    diagnostic.severity = label.starts_with('w') ? "warning" : "error";
    text.remove_prefix(label.size());
  }
}

/// Clang writes "FILE:3:10: error: words", and PoCL "error: FILE:3:10 <Spelling=...>: words".
std::optional<Diagnostic> parse_diagnostic(std::string_view line) {
  Diagnostic found;
  take_severity(line, found);
  for (auto colon = line.find(':'); colon != line.npos; colon = line.find(':', colon + 1)) {
    std::string_view rest = line.substr(colon + 1);
    if (!take_number(rest, found.line) || !take_number(rest, found.column)) continue;
    if (const auto end = rest.find(">: "); rest.starts_with("<Spelling=") && end != rest.npos) {
      rest.remove_prefix(end + 2);
    }
    found.file = line.substr(0, colon);
    found.words = boost::trim_copy(rest);
    take_severity(found.words, found);
    return found.severity.empty() ? std::nullopt : std::optional(found);
  }
  return {};
}

/// Of those that point at the user's text. An error shows its line too.
std::string placed_messages(const std::vector<Diagnostic>& diagnostics, std::string_view text) {
  const SourceLines lines(text);
  std::vector<std::string> messages;
  for (const Diagnostic& diagnostic : diagnostics) {
    const SourceLine* line = lines.find(diagnostic.file, diagnostic.line);
    if (line == nullptr) continue;
    std::string message = fmt::format("{}:{}:{}: {}: {}", line->file, line->number,
                                      diagnostic.column, diagnostic.severity, diagnostic.words);
    if (diagnostic.severity == "error" && !boost::trim_copy(line->text).starts_with("#error")) {
      message += fmt::format("\n    {}", boost::trim_copy(line->text));
    }
    messages.push_back(std::move(message));
    if (messages.size() == most_messages) break;
  }
  return fmt::format("{}", fmt::join(messages, "\n"));
}

std::optional<std::string> missing_extension(std::string_view words, cl_device_id device) {
  const auto says = [&](std::string_view phrase) { return words.find(phrase) != words.npos; };
  if ((says("image") || says("sampler")) && !has_images(device)) return "image support";
  const bool is_unknown = says("undeclared") || says("implicit declaration");
  for (const auto& [name, is_wanted] :
       {std::pair("cl_khr_subgroups", is_unknown && says("sub_group")),
        std::pair("cl_khr_fp16", says("half") && says("is not allowed"))}) {
    if (is_wanted && !has_extension(device, name)) return name;
  }
  for (const char* name : {"'work_group_reduce_", "'work_group_scan_", "'work_group_broadcast'"}) {
    if (is_unknown && says(name)) return "the work-group functions of -cl-std=CL2.0";
  }
  // A misspelt name of the user's own may begin with cl_ too, but is not said to be needed.
  for (const std::string_view lead : {"needs_", "requires ", "extension '"}) {
    const std::size_t at = words.find(std::string(lead) + "cl_");
    if (at == words.npos) continue;
    const std::string_view rest = words.substr(at + lead.size());
    const std::string name(rest.substr(0, rest.find_first_of(" '\",;.")));
    if (!has_extension(device, name)) return name;
  }
  return {};
}

/// Throws what build_unit promises.
[[noreturn]] void reject_build(std::string_view log, std::string_view text, cl_device_id device) {
  const std::vector<Diagnostic> errors = diagnostics_in(log, "error");
  for (const Diagnostic& error : errors) {
    if (const auto name = missing_extension(error.words, device)) {
      throw sdk::Refused(fmt::format("the kernel needs {}{}, which the device lacks", *name,
                                     *name == "cl_khr_fp64" ? " (double precision)" : ""));
    }
  }
  const std::string placed = placed_messages(errors, text);
  if (!placed.empty()) throw sdk::Invalid(placed);
  // NVIDIA's assembler "uses too much shared data"; AMD's local memory "exceeds limit".
  if (log.find("uses too much") != log.npos || log.find("exceeds limit") != log.npos) {
    throw sdk::Refused(fmt::format(
        "the kernel takes more local memory or registers than the device has: {}", log));
  }
  throw sdk::Invalid(fmt::format("the kernel does not compile: {}", log));
}

/// Drivers print a count such as "1 error generated." themselves, which only repeats their log.
/// While this lives, standard error is held back; then all else that was written is passed on.
class StderrFilter {
 public:
  StderrFilter() {
    if (held_ >= 0 && original_ >= 0) dup2(held_, STDERR_FILENO);
  }
  ~StderrFilter() {
    dup2(original_, STDERR_FILENO);
    close(original_);
    std::ifstream held(fmt::format("/proc/self/fd/{}", held_));
    close(held_);
    for (std::string line; std::getline(held, line);) {
      if (!line.ends_with(" generated.")) std::fprintf(stderr, "%s\n", line.c_str());
    }
  }
  StderrFilter(const StderrFilter&) = delete;
  StderrFilter& operator=(const StderrFilter&) = delete;

 private:
  static inline std::mutex mutex;  ///< all threads share the stream
  std::scoped_lock<std::mutex> lock_{mutex};
  int held_ = memfd_create("compiler output", MFD_CLOEXEC);
  int original_ = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
};

}  // namespace

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(lines.back().size() + 1, text.size()));
  }
  return lines;
}

std::string line_mark(unsigned line, std::string_view file) {
  std::ostringstream mark;
  mark << "#line " << std::to_string(line) << ' ' << std::quoted(file) << '\n';
  return mark.str();
}

SourceLines::SourceLines(std::string_view text) {
  SourceLine next{.number = 1};
  for (const std::string_view line : lines_of(text)) {
    if (line.starts_with("#line ")) {
      lines_.emplace_back();
      std::istringstream(std::string(line.substr(6))) >> next.number >> std::quoted(next.file);
    } else {
      next.text = line;
      lines_.push_back(next);
      ++next.number;
    }
  }
}

const SourceLine* SourceLines::find(std::string_view file, unsigned number) const {
  bool is_marked = false;
  for (const SourceLine& line : lines_) {
    if (line.file != file) continue;
    if (line.number == number) return &line;
    is_marked = true;
  }
  if (is_marked || file.ends_with(".h") || number == 0 || number > lines_.size()) return nullptr;
  return &lines_[number - 1];
}

Unit unit_of(const flowrun_source& source, cl_device_id device) {
  std::string text = line_mark(1, "<defines>");
  if (!has_extension(device, "cl_khr_fp64")) {
    text += "#undef cl_khr_fp64\n";
    for (const char* lanes : {"", "2", "3", "4", "8", "16"}) {
      text += fmt::format("#define double{} needs_cl_khr_fp64\n", lanes);
    }
  }
  for (const flowrun_property& define : std::span(source.defines, source.define_count)) {
    text += define_line(define);
  }
  text += line_mark(source.line, source.file);
  for (const std::string_view line : lines_of(source.text)) {
    text += checked_line(line, device) + '\n';
  }
  return {text, fmt::format("-cl-kernel-arg-info {}", source.options)};
}

std::vector<Diagnostic> diagnostics_in(std::string_view log, std::string_view severity) {
  std::vector<Diagnostic> all;
  for (const std::string_view line : lines_of(log)) {
    const auto found = parse_diagnostic(line);
    if (found && found->severity == severity) all.push_back(*found);
  }
  return all;
}

std::string warnings_in(std::string_view log, std::string_view text) {
  return placed_messages(diagnostics_in(log, "warning"), text);
}

Build try_build(Context& context, const Unit& unit) {
  const StderrFilter filter;
  return context.device().build(unit.text, unit.options, context.cache_folder());
}

Build build_unit(Context& context, const Unit& unit) {
  Build build = try_build(context, unit);
  if (!build.program) reject_build(build.log, unit.text, context.device().id());
  return build;
}

OwnedKernel kernel_named(const Build& build, const std::string& symbol) {
  cl_int code = CL_SUCCESS;
  OwnedKernel kernel(clCreateKernel(build.program.get(), symbol.c_str(), &code));
  check(code, "create the kernel " + symbol);
  return kernel;
}

bool has_images(cl_device_id device) {
  return value_if_known<cl_bool>(device, CL_DEVICE_IMAGE_SUPPORT) == CL_TRUE;
}

}  // namespace flowrun::opencl
