// What one kernel can do, read from the code that the device's own preprocessor has put out.
//
// Every answer errs on the safe side: what is said to be absent is certainly absent.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace flowrun::opencl {

using Token = std::string;
using Tokens = std::vector<Token>;

/// For text without comments. The contents of strings and characters are dropped.
Tokens tokenize(std::string_view text);

/// An identifier or a keyword.
bool is_word(std::string_view token);

/// PoCL puts a prefix on every name that a built-in function has too, such as `step` or `length`.
std::string as_typed(const std::string& name);

/// Whether it is one of the built-in names that Analysis looks for.
bool matters_to_analysis(std::string_view word);

/// A function, or anything else that stands at the top level.
struct Declaration {
  std::string function;  ///< its name, where it is one
  Tokens tokens;
  std::size_t body = 0;  ///< where a function's braces open
};

class Analysis {
 public:
  /// With no `code`, the kernel may do anything.
  Analysis(std::string_view code, std::string entry);

  /// The entry, the functions that it can call, and all that is no function.
  [[nodiscard]] const std::vector<Declaration>& reached() const { return reached_; }
  [[nodiscard]] bool mentions(std::string_view word) const;

  /// A word by which the kernel may know of work-groups, such as "barrier".
  [[nodiscard]] std::optional<std::string> group_use() const;
  /// A bit for each dimension in which it may ask for a work-item's position.
  [[nodiscard]] unsigned dimensions() const;

  // These take the name of one of the entry's pointers.

  /// `const` alone is no proof, since a cast drops it.
  [[nodiscard]] bool only_reads(const Token& name, bool is_const) const;
  [[nodiscard]] bool only_assigns(const Token& name) const;
  [[nodiscard]] bool may_update_atomically(const Token& name) const;

  /// The built-in functions that an image or a sampler of the entry is passed to, through helpers
  /// too.
  [[nodiscard]] std::set<Token> built_ins_given(const Token& name) const;

 private:
  [[nodiscard]] std::optional<std::string> word_beginning(std::string_view beginning) const;
  template <typename Test>
  [[nodiscard]] bool every_use(const Token& name, const Test& test) const;

  std::string entry_;
  std::vector<Declaration> reached_;
  std::set<Token, std::less<>> words_;
};

}  // namespace flowrun::opencl
