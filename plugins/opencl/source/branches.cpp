#include "source/branches.hpp"

#include "source/lines.hpp"
#include "source/probe.hpp"
#include "source/tokens.hpp"

namespace flowrun::opencl {
namespace {

/// The lines from one conditional directive to the next.
struct Stretch {
  std::string text;
  std::string directives;  ///< those that steer the preprocessor, the closing one last
  int depth = 0;
};

std::vector<Stretch> stretches_of(const Unit& unit) {
  const std::string plain = without_comments(unit.text);
  std::vector<Stretch> stretches(1);
  for (const std::string_view line : lines_of(plain)) {
    Stretch& stretch = stretches.back();
    stretch.text.append(line).append("\n");
    if (!trimmed(line).starts_with('#')) continue;
    const std::string_view directive = trimmed(trimmed(line).substr(1));
    const int step = directive.starts_with("if") ? 1 : directive.starts_with("endif") ? -1 : 0;
    const bool is_conditional = step != 0 || directive.starts_with("el");
    if (is_conditional || directive.starts_with("define") || directive.starts_with("undef")) {
      stretch.directives.append(line).append("\n");
    }
    if (is_conditional) stretches.push_back({.depth = stretch.depth + step});
  }
  return stretches;
}

}  // namespace

std::string outside_branches(const Unit& unit) {
  std::string text;
  for (const Stretch& stretch : stretches_of(unit)) {
    if (stretch.depth == 0) text += stretch.text;
  }
  return text;
}

std::string without_dead_branches(Context& context, const Unit& unit) {
  const std::vector<Stretch> stretches = stretches_of(unit);
  std::string statements;
  for (std::size_t number = 0; number < stretches.size(); ++number) {
    statements += answer_with(std::to_string(number)) + stretches[number].directives;
  }
  std::string text;
  for (const cl_uint live : run_probe(context, {"", unit.options}, statements, stretches.size())) {
    text += stretches.at(live).text;
    if (live + 1 == stretches.size()) break;
  }
  return text;
}

}  // namespace flowrun::opencl
