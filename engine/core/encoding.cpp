#include "core/encoding.hpp"

#include <iconv.h>

#include <cstdint>

#include "core/error.hpp"

namespace flowrun {

TextDecoder::TextDecoder(const std::string& encoding) {
  // To iconv, an empty name would mean the locale's encoding.
  iconv_t conversion = iconv_open("UTF-8", encoding.empty() ? "?" : encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(conversion) == -1) {
    throw invalid(
        "there is no encoding '{:.60}'; usual ones are utf-16, windows-1252 and latin1, and "
        "`iconv -l` lists all",
        encoding);
  }
  conversion_.reset(conversion, iconv_close);
}

std::size_t TextDecoder::decode(std::string_view bytes, std::string& text) {
  if (bytes.empty()) return 0;
  std::size_t unread = bytes.size();
  std::size_t room = 4 * bytes.size();
  text.resize(text.size() + room);
  char* from = const_cast<char*>(bytes.data());
  char* to = text.data() + text.size() - room;
  iconv(conversion_.get(), &from, &unread, &to, &room);
  text.resize(text.size() - room);
  return bytes.size() - unread;
}

std::size_t utf8_length(std::string_view bytes) {
  std::string text;
  return TextDecoder("UTF-8").decode(bytes, text);
}

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view mark = "\ufeff";
  return text.substr(text.starts_with(mark) ? mark.size() : 0);
}

}  // namespace flowrun
