#include "source/messages.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <fstream>

#include "discovery/description.hpp"
#include "source/lines.hpp"

namespace flowrun::opencl {
namespace {

constexpr std::size_t most_messages = 10;

struct Diagnostic {
  std::string_view file;
  unsigned line = 0;
  unsigned column = 0;
  std::string_view severity;
  std::string_view words;
};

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
    found.words = trimmed(rest);
    take_severity(found.words, found);
    return found.severity.empty() ? std::nullopt : std::optional(found);
  }
  return {};
}

std::vector<Diagnostic> diagnostics_in(std::string_view log, std::string_view severity) {
  std::vector<Diagnostic> all;
  for (const std::string_view line : lines_of(log)) {
    const auto found = parse_diagnostic(line);
    if (found && found->severity == severity) all.push_back(*found);
  }
  return all;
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
    if (diagnostic.severity == "error" && !trimmed(line->text).starts_with("#error")) {
      message += fmt::format("\n    {}", trimmed(line->text));
    }
    messages.push_back(std::move(message));
    if (messages.size() == most_messages) break;
  }
  return fmt::format("{}", fmt::join(messages, "\n"));
}

std::optional<std::string> missing_extension(std::string_view words, cl_device_id device) {
  const auto says = [&](std::string_view phrase) { return words.find(phrase) != words.npos; };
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

}  // namespace

std::string warnings_in(std::string_view log, std::string_view text) {
  return placed_messages(diagnostics_in(log, "warning"), text);
}

void reject_build(std::string_view log, std::string_view text, cl_device_id device) {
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

TallyFilter::TallyFilter()
    : held_(memfd_create("compiler output", MFD_CLOEXEC)),
      original_(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)) {
  if (held_ >= 0 && original_ >= 0) dup2(held_, STDERR_FILENO);
}

TallyFilter::~TallyFilter() {
  dup2(original_, STDERR_FILENO);
  close(original_);
  std::ifstream held(fmt::format("/proc/self/fd/{}", held_));
  close(held_);
  for (std::string line; std::getline(held, line);) {
    if (!line.ends_with(" generated.")) std::fprintf(stderr, "%s\n", line.c_str());
  }
}

}  // namespace flowrun::opencl
