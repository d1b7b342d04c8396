// YAML as the project's own tree: aliases and `<<` are resolved, keys are unique, sizes are within
// the limits, and every scalar is still the text that was typed.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "job/source_text.hpp"

namespace flowrun::job {

struct YamlNode {
  enum class Kind { nothing, scalar, list, mapping };
  struct Entry {
    const YamlNode* key;  ///< a scalar
    const YamlNode* value;
  };

  Kind kind = Kind::nothing;
  const SourceText* source = nullptr;
  int line = 0;
  bool is_quoted = false;  ///< or a block
  bool is_block = false;   ///< after `|` or `>`, so its text begins on the next line
  bool is_null = false;    ///< nothing, but written out as `null` or `~`
  std::string text;
  std::vector<const YamlNode*> items;
  std::vector<Entry> entries;

  [[nodiscard]] bool is_nothing() const { return kind == Kind::nothing; }
  [[nodiscard]] bool is_scalar() const { return kind == Kind::scalar; }
  [[nodiscard]] bool is_list() const { return kind == Kind::list; }
  [[nodiscard]] bool is_mapping() const { return kind == Kind::mapping; }
  [[nodiscard]] Location where() const { return source->place(line); }
  /// A mapping's entry of this key, or null.
  [[nodiscard]] const Entry* find(std::string_view key) const;
};

class YamlDocument {
 public:
  /// Throws an Error that has the file and the line.
  YamlDocument(std::string_view bytes, std::string file);
  YamlDocument(const YamlDocument&) = delete;
  YamlDocument& operator=(const YamlDocument&) = delete;
  ~YamlDocument() = default;

  [[nodiscard]] const YamlNode& root() const { return nodes_.front(); }

 private:
  SourceText source_;
  std::deque<YamlNode> nodes_;
};

}  // namespace flowrun::job
