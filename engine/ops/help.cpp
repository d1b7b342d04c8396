// Lays the functions' definitions out for a terminal and for the manual.
#include "ops/help.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "ops/function.hpp"

namespace flowrun::ops {
namespace {

std::string filled_paragraph(std::string_view text, std::string_view indent, std::size_t width) {
  std::string lines;
  while (!text.empty()) {
    std::size_t length = text.size();
    if (indent.size() + length > width) length = text.rfind(' ', width - indent.size());
    lines += fmt::format("{}{}\n", indent, text.substr(0, length));
    text.remove_prefix(length >= text.size() ? text.size() : length + 1);
  }
  return lines;
}

constexpr std::size_t terminal_columns = 79;
constexpr std::size_t page_columns = 100;

}  // namespace

std::vector<std::string> function_names() {
  std::vector<std::string> names;
  for (const Family& family : families()) {
    for (const Function& function : family.functions) names.emplace_back(function.name());
  }
  return names;
}

std::string function_overview() {
  std::string text = "Operators\n  + - * / // % ** @ & | ^ ~ << >> < <= == != >= >\n";
  for (const Family& family : families()) {
    std::vector<std::string> names;
    for (const Function& function : family.functions) names.emplace_back(function.name());
    text += fmt::format("{}\n{}", family.title,
                        filled_paragraph(joined(names, " "), "  ", terminal_columns));
  }
  return text;
}

std::string function_help(std::string_view name) {
  const Function& function = function_named(name);
  const Family& family = *std::ranges::find_if(families(), [&](const Family& each) {
    return std::ranges::count(each.functions, name, &Function::name) > 0;
  });
  return fmt::format("{}\n\n{}\n{}\n{}", function.signature,
                     filled_paragraph(function.help, "  ", terminal_columns), family.title,
                     filled_paragraph(family.notes, "  ", terminal_columns));
}

std::string function_reference() {
  std::string page =
      "# Functions\n\n"
      "<!-- From engine/ops/functions; renew it with FLOWRUN_RENEW_DOCS=1 build/bin/test-ops. "
      "-->\n\n"
      "Names, arguments and defaults are those of NumPy, SciPy and scikit-image, as far as they "
      "are "
      "shown,\nwith [a few exceptions](numpy.md#arguments-and-results).\nArguments after a `*` are "
      "given by name. `flowrun help FUNCTION` prints an entry, "
      "and\n[Expressions](expressions.md) covers operators, types and overflow.\n";
  for (const Family& family : families()) {
    page += fmt::format("\n## {}\n\n{}\n| Function | Result |\n|---|---|\n", family.title,
                        filled_paragraph(family.notes, "", page_columns));
    for (const Function& function : family.functions) {
      page += fmt::format("| `{}` | {} |\n", function.signature, function.help);
    }
  }
  return page;
}

}  // namespace flowrun::ops
