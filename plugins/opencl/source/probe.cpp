#include "source/probe.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <flowrun/source_lines.hpp>
#include <flowrun/status.hpp>
#include <set>
#include <utility>

#include "runtime/disk_cache.hpp"
#include "source/analysis.hpp"

namespace flowrun::opencl {
namespace {

// OpenCL has no call that only preprocesses. So each run of code between two directives is quoted
// in an error of our own, and the build's log gives the live ones with their macros expanded:
//
//   #if TILED                       #if TILED
//   barrier(FENCE);        ->       #pragma GCC error "flowrun<1<" flowrun_text((barrier(FENCE);))
//   #endif                          #endif
constexpr std::string_view echo_macros =
    "#define _Pragma(x)\n"
    "#define flowrun_quote(text) #text\n"
    "#define flowrun_text(text) flowrun_quote(text)\n";
constexpr std::string_view echo_start = "flowrun<";
constexpr std::string_view echo_end = ">flowrun>";

struct Segment {
  Tokens code;
  std::string directive;  ///< the line that ends it
};

bool steers_preprocessor(const sdk::LogicalLine& line) {
  const std::string& name = line.directive;
  return name.starts_with("if") || name.starts_with("el") || name == "endif" || name == "define" ||
         name == "undef" ||
         (name == "pragma" &&
          (line.text.starts_with("push_macro") || line.text.starts_with("pop_macro")));
}

/// A macro's argument must have balanced parentheses, so those without a partner get names. False
/// where one of them opens the arguments of a macro, which would then not be expanded.
bool balance(Tokens& code, const std::set<Token>& macros) {
  std::vector<std::size_t> open;
  for (std::size_t at = 0; at < code.size(); ++at) {
    if (code[at] == "(") open.push_back(at);
    if (code[at] != ")") continue;
    if (open.empty()) {
      code[at] = "flowrun_close";
    } else {
      open.pop_back();
    }
  }
  for (const std::size_t at : open) code[at] = "flowrun_open";
  return std::ranges::none_of(
      open, [&](std::size_t at) { return at > 0 && macros.contains(code[at - 1]); });
}

/// Empty where the text cannot be quoted.
std::vector<Segment> segments_of(const Unit& unit) {
  std::vector<Segment> segments(1);
  std::set<Token> macros;
  for (const Token& word : tokenize(unit.options)) {
    macros.insert(word.starts_with('D') ? word.substr(1) : word);
    macros.insert(word);
  }
  for (const sdk::LogicalLine& line : sdk::logical_lines(unit.text)) {
    const Tokens words = tokenize(line.text);
    if (line.directive.empty()) {
      segments.back().code.insert(segments.back().code.end(), words.begin(), words.end());
    } else if (steers_preprocessor(line)) {
      if (line.directive == "define" && !words.empty()) macros.insert(words[0]);
      segments.back().directive = fmt::format("#{} {}\n", line.directive, line.text);
      segments.emplace_back();
    }
  }
  segments.back().code.emplace_back(";");  // so that the last one is always echoed
  for (Segment& segment : segments) {
    if (!balance(segment.code, macros)) return {};
  }
  return segments;
}

/// A driver may make a macro of a built-in name, which would hide it from the analysis.
std::string without_driver_macros(const Unit& unit) {
  const Tokens all = tokenize(unit.text + ' ' + unit.options);
  std::string text;
  for (const Token& word : std::set<Token>(all.begin(), all.end())) {
    if (!matters_to_analysis(word)) continue;
    text += fmt::format("#ifdef {0}\n#undef {0}\n#define {0} {0}\n#endif\n", word);
  }
  return text;
}

std::string echo_of(std::span<const Segment> segments, std::size_t first) {
  std::string text(echo_macros);
  for (std::size_t number = 0; number < segments.size(); ++number) {
    if (number >= first && !segments[number].code.empty()) {
      // The mark is in two pieces, so that a log which quotes this line does not show it.
      text += fmt::format(R"(#pragma GCC error "flowrun" "<{}<" flowrun_text(()", number);
      for (const Token& token : segments[number].code) text += token + ' ';
      text += fmt::format(")) \"{}\"\n", echo_end);
    }
    text += segments[number].directive;
  }
  return text;
}

std::string ask_preprocessor(Context& context, const Unit& unit) {
  const std::vector<Segment> segments = segments_of(unit);
  const std::string head = without_driver_macros(unit);
  std::string code;
  // A compiler may stop after so many errors, and is then asked for the rest.
  for (std::size_t next = 0; next < segments.size();) {
    const std::size_t first = next;
    const Build build = try_build(context, {head + echo_of(segments, first), unit.options});
    for (const Diagnostic& error : diagnostics_in(build.log, "error")) {
      if (!error.words.starts_with(echo_start) || !error.words.ends_with(echo_end)) return "";
      const std::string_view echo = error.words.substr(
          echo_start.size(), error.words.size() - echo_start.size() - echo_end.size());
      const std::size_t number = std::stoul(std::string(echo.substr(0, echo.find('<'))));
      if (number < next) continue;  // some logs say everything twice
      next = number + 1;
      const std::size_t inside = echo.find('(') + 1;
      for (const Token& token : tokenize(echo.substr(inside, echo.rfind(')') - inside))) {
        code += token == "flowrun_open" ? "(" : token == "flowrun_close" ? ")" : token;
        code += ' ';
      }
    }
    if (next == first) return "";
  }
  return code;
}

constexpr std::string_view probe_file = "<probe>";

/// Expression k stands on line k + 1 of `probe_file`.
Unit probe_of(const Unit& unit, std::span<const std::string> expressions,
              const std::vector<std::optional<cl_uint>>& answers) {
  std::string text = unit.text +
                     "\n\n__kernel void flowrun_probe(__global uint* flowrun_answers) {\n" +
                     line_mark(1, probe_file);
  for (std::size_t at = 0; at < expressions.size(); ++at) {
    if (answers[at]) text += fmt::format("flowrun_answers[{}] = {};", at, expressions[at]);
    text += '\n';
  }
  return {text + "}\n", unit.options + " -w"};
}

/// Leaves out the expressions that the compiler objects to, until it has no objection.
Build build_probe(Context& context, const Unit& unit, std::span<const std::string> expressions,
                  std::vector<std::optional<cl_uint>>& answers) {
  for (;;) {
    const Unit probe = probe_of(unit, expressions, answers);
    Build build = try_build(context, probe);
    if (build.program) return build;
    const SourceLines lines(probe.text);
    bool has_fewer = false;
    for (const Diagnostic& error : diagnostics_in(build.log, "error")) {
      const SourceLine* line = lines.find(error.file, error.line);
      if (line == nullptr || line->file != probe_file || line->number > answers.size()) continue;
      has_fewer |= std::exchange(answers[line->number - 1], std::nullopt).has_value();
    }
    if (!has_fewer) {
      throw sdk::Failed("the compiler does not say what the kernel's types are: " + build.log);
    }
  }
}

}  // namespace

std::string cached_answer(Context& context, std::string_view question, const Unit& unit,
                          const std::function<std::string()>& ask) {
  const std::string key = digest(
      fmt::format("{}\n{}\n{}\n{}\n{}\n{}", question, FLOWRUN_VERSION, context.device().identity(),
                  context.traits().largest_group, unit.options, unit.text));
  if (auto kept = read_cached(context.cache_folder(), key)) return std::move(*kept);
  std::string answer = ask();
  write_cached(context.cache_folder(), key, answer);
  return answer;
}

std::string preprocessed(Context& context, const Unit& unit) {
  return cached_answer(context, "preprocessed", unit,
                       [&] { return ask_preprocessor(context, unit); });
}

std::vector<std::optional<cl_uint>> evaluate_after(Context& context, const Unit& unit,
                                                   std::span<const std::string> expressions) {
  std::vector<std::optional<cl_uint>> answers(expressions.size(), 0);
  if (expressions.empty()) return answers;
  const OwnedKernel kernel =
      kernel_named(build_probe(context, unit, expressions, answers), "flowrun_probe");
  std::vector<cl_uint> values(expressions.size());
  const Buffer buffer = context.allocate(values.size() * sizeof(cl_uint));
  cl_mem memory = buffer.memory.get();
  check(clSetKernelArg(kernel.get(), 0, sizeof(cl_mem), &memory), "set an argument");
  context.enqueue(kernel.get(), {}, nullptr);
  context.download(values.data(), memory, 0, buffer.bytes);
  for (std::size_t at = 0; at < values.size(); ++at) {
    if (answers[at]) answers[at] = values[at];
  }
  return answers;
}

std::vector<bool> compiles_after(Context& context, const Unit& unit,
                                 std::span<const std::string> expressions) {
  std::vector<std::optional<cl_uint>> answers(expressions.size(), 0);
  if (!expressions.empty()) build_probe(context, unit, expressions, answers);
  std::vector<bool> compiles(answers.size());
  for (std::size_t at = 0; at < answers.size(); ++at) compiles[at] = answers[at].has_value();
  return compiles;
}

}  // namespace flowrun::opencl
