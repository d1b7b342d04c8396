// The parts of a source that one kernel can reach, through helper functions and macros.
//
// Nothing is preprocessed: every branch of an #if counts, and so does whatever is not plainly an
// unused function. What is absent here is certainly absent from the kernel.
#pragma once

#include <optional>
#include <set>

#include "source/tokens.hpp"

namespace flowrun::opencl {

struct Passage {
  enum class Kind { function, macro, other };
  Kind kind = Kind::other;
  std::string name;  ///< of a function or a macro
  Tokens tokens;
  std::size_t body = 0;  ///< where a function's braces open
};

class Reach {
 public:
  /// `options` may define macros too.
  Reach(std::string_view text, std::string_view options, std::string entry);

  [[nodiscard]] const std::vector<Passage>& passages() const { return passages_; }
  [[nodiscard]] bool is_entry(const Passage& passage) const;
  [[nodiscard]] bool is_macro(const Token& word) const { return macros_.contains(word); }
  /// Also where `##` could paste the word together.
  [[nodiscard]] bool mentions(std::string_view word) const;

  /// A word by which the kernel may know of work-groups, such as "barrier".
  [[nodiscard]] std::optional<std::string> group_use() const;

 private:
  void take(Passage passage);

  std::string entry_;
  std::vector<Passage> passages_;
  std::set<Token, std::less<>> macros_;
  std::set<Token, std::less<>> words_;
};

}  // namespace flowrun::opencl
