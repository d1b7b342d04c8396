#include "source/unit.hpp"

#include <fmt/core.h>

#include <span>

#include "discovery/description.hpp"
#include "source/lines.hpp"
#include "source/tokens.hpp"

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
  if (trimmed(line).starts_with('#') && line.find("EXTENSION") != line.npos) {
    const Tokens words = tokenize(line).directives.at(0);
    if (words.size() == 6 && words[0] == "pragma" && words[5] == "enable" &&
        !needs_no_support(words[3]) && !has_extension(device, words[3])) {
      // Any comment that opens on this line must stay open.
      return fmt::format("#error needs_{} {}", words[3], line);
    }
  }
  return std::string(line);
}

std::string define_line(const flowrun_property& define) {
  std::string line = fmt::format("#undef {0}\n#define {0}", define.name);
  for (const std::string_view part : lines_of(define.value)) line += fmt::format(" {}", part);
  return line + '\n';
}

}  // namespace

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

}  // namespace flowrun::opencl
