// Turns bytes into UTF-8 text, with iconv.
#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace flowrun {

class TextDecoder {
 public:
  /// Throws an Error for a name that iconv does not know.
  explicit TextDecoder(const std::string& encoding);

  /// Appends the text of `bytes` up to the first sequence that is invalid or incomplete, and
  /// returns how many bytes that took.
  std::size_t decode(std::string_view bytes, std::string& text);

 private:
  std::shared_ptr<void> conversion_;
};

/// How many of the first bytes are valid UTF-8.
std::size_t utf8_length(std::string_view bytes);

std::string_view without_byte_order_mark(std::string_view text);

}  // namespace flowrun
