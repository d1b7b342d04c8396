// Paths with `$name`, `${name}`, `${index:04}` and `$$` in them.
#pragma once

#include "graph/frame.hpp"

namespace flowrun::graph {

class PathTemplate {
 public:
  /// Writes the params in at once. Throws an Error, with the text's place, for any other name than
  /// a param's, a glob input's and `index`.
  PathTemplate(const job::Text& text, const Frame& frame);

  /// Whether it has `${index}` or a glob's name.
  [[nodiscard]] bool is_per_item() const { return !slots_.empty(); }
  /// The glob inputs that it names.
  [[nodiscard]] std::vector<std::string> globs() const;

  /// With the params alone written in.
  [[nodiscard]] const std::string& text() const { return text_; }
  /// Throws an Error where a glob has another number of files.
  [[nodiscard]] std::vector<std::string> item_paths(std::int64_t count) const;

 private:
  /// The part of the text that differs from item to item.
  struct Slot {
    std::size_t start = 0;
    std::size_t end = 0;
    std::string name;
    std::shared_ptr<const std::vector<std::string>> stems;  ///< null for the index
    int digits = 0;
  };

  void add_field(std::string_view field, const Frame& frame);

  std::string text_;
  std::vector<Slot> slots_;
};

/// For a text that may name params and nothing else.
std::string with_params(const job::Text& text, const Frame& frame);

}  // namespace flowrun::graph
