// HTML as a type of its own, so that text cannot get into a page without being escaped.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "report/text.hpp"

namespace flowrun::report::html {

struct Markup {
  std::string html;

  Markup& operator+=(const Markup& more) {
    html += more.html;
    return *this;
  }
};

/// Safe between tags and within a quoted attribute.
std::string escaped(std::string_view text);

template <class Part>
auto as_html(const Part& part) {
  if constexpr (std::is_same_v<Part, Markup>) {
    return std::string_view(part.html);
  } else if constexpr (std::is_arithmetic_v<Part>) {
    return part;
  } else {
    return escaped(part);
  }
}

/// Like fmt::format, but escapes every part that is text.
template <class... Parts>
Markup markup(const char* pattern, const Parts&... parts) {
  return {fmt::format(fmt::runtime(pattern), as_html(parts)...)};
}

/// These three give nothing where there is nothing to show.
Markup section(std::string_view title, const Markup& content);
Markup bullet_list(const std::vector<std::string>& items);
Markup plain_table(const Table& table, const std::vector<bool>& failed_rows = {});

Markup figure(const Markup& content, std::string_view caption);

/// A headline number.
Markup tile(std::string_view label, std::string_view value);

/// Cuts a text to that many bytes, between characters, and marks the cut.
std::string clipped(const std::string& text, std::size_t length);

}  // namespace flowrun::report::html
