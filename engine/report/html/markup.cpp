#include "report/html/markup.hpp"

#include "core/text.hpp"
#include "report/text.hpp"

namespace flowrun::report::html {

std::string escaped(std::string_view text) {
  std::string html;
  for (const char letter : text) {
    switch (letter) {
      case '&': html += "&amp;"; break;
      case '<': html += "&lt;"; break;
      case '>': html += "&gt;"; break;
      case '"': html += "&quot;"; break;
      case '\'': html += "&#39;"; break;
      default: html += letter;
    }
  }
  return html;
}

Markup section(std::string_view title, const Markup& content) {
  if (content.html.empty()) return {};
  return markup("<section><h2>{}</h2>\n{}</section>\n", title, content);
}

Markup bullet_list(const std::vector<std::string>& items) {
  if (items.empty()) return {};
  Markup list;
  for (const std::string& item : items) list += markup("<li>{}</li>\n", item);
  return markup("<ul>{}</ul>\n", list);
}

Markup plain_table(const Table& table, const std::vector<bool>& failed_rows) {
  if (table.size() < 2) return {};
  Markup head;
  for (const std::string& name : table.front()) head += markup("<th>{}</th>", name);
  Markup body;
  for (std::size_t row = 0; row + 1 < table.size(); ++row) {
    Markup cells;
    for (const std::string& cell : table[row + 1]) cells += markup("<td>{}</td>", cell);
    const bool has_failed = row < failed_rows.size() && failed_rows[row];
    body += markup(has_failed ? R"(<tr class="failed">{}</tr>)" : "<tr>{}</tr>", cells);
  }
  return markup(
      R"(<div class="wide"><table><thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>)", head,
      body);
}

Markup figure(const Markup& content, std::string_view caption) {
  return markup("<figure>{}<figcaption>{}</figcaption></figure>\n", content, caption);
}

Markup tile(std::string_view label, std::string_view value) {
  return markup(R"(<div class="tile"><div class="faint">{}</div><b>{}</b></div>)", label, value);
}

std::string clipped(const std::string& text, std::size_t length) {
  if (text.size() <= length) return text;
  return std::string(first_bytes(text, length - 1)) + "…";
}

}  // namespace flowrun::report::html
