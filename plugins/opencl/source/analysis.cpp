#include "source/analysis.hpp"

#include <algorithm>
#include <array>
#include <flowrun/source_lines.hpp>
#include <utility>

namespace flowrun::opencl {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool is_word_letter(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || letter == '_' ||
         letter == '$' || is_digit(letter) || static_cast<unsigned char>(letter) > 127;
}

std::size_t token_length(std::string_view text) {
  if (text[0] == '"' || text[0] == '\'') return sdk::literal_length(text);
  if (is_word_letter(text[0])) {
    const auto is_part = [&](char letter) {
      return is_word_letter(letter) || (is_digit(text[0]) && letter == '.');
    };
    return std::ranges::find_if_not(text, is_part) - text.begin();
  }
  static constexpr std::array<std::string_view, 26> operators{
      "<<=", ">>=", "<<", ">>", "++", "--", "->", "&&", "||", "##", "==", "!=", "<=",
      ">=",  "+=",  "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<:", ":>", "<%", "%>"};
  for (const std::string_view sign : operators) {
    if (text.starts_with(sign)) return sign.size();
  }
  return 1;
}

std::string_view without_digraph(std::string_view token) {
  return token == "<:"   ? "["
         : token == ":>" ? "]"
         : token == "<%" ? "{"
         : token == "%>" ? "}"
                         : token;
}

/// The name of the function that `head` declares, where it plainly declares one.
std::optional<Token> function_named_by(const Tokens& head) {
  std::optional<Token> name;
  int depth = 0;
  for (std::size_t at = 0; at + 1 < head.size(); ++at) {
    depth += static_cast<int>(head[at] == "(") - static_cast<int>(head[at] == ")");
    if (depth != 0) continue;
    if (head[at] == "=" || head[at] == "typedef") return {};
    if (!is_word(head[at]) || head[at + 1] != "(" || head[at].starts_with("__attribute")) continue;
    if (name) return {};
    name = head[at];
  }
  return name;
}

/// Splits at each ';' and '}' outside all braces. Prototypes are left out, since they call nothing.
std::vector<Declaration> declarations_of(const Tokens& code) {
  std::vector<Declaration> all(1);
  int depth = 0;
  for (const Token& token : code) {
    Declaration& last = all.back();
    if (token == "{" && depth++ == 0) {
      last.function = function_named_by(last.tokens).value_or("");
      last.body = last.function.empty() ? 0 : last.tokens.size();
    }
    last.tokens.push_back(token);
    if (token == "}") --depth;
    if (depth != 0 || (token != "}" && token != ";")) continue;
    if (token == ";" && function_named_by(last.tokens)) all.pop_back();
    all.emplace_back();
  }
  return all;
}

constexpr std::array<std::string_view, 17> group_words{"barrier",
                                                       "work_group_barrier",
                                                       "local",
                                                       "__local",
                                                       "get_local_id",
                                                       "get_local_linear_id",
                                                       "get_local_size",
                                                       "get_group_id",
                                                       "get_enqueued_local_size",
                                                       "get_num_groups",
                                                       "get_num_sub_groups",
                                                       "get_max_sub_group_size",
                                                       "work_group_all",
                                                       "work_group_any",
                                                       "asm",
                                                       "__asm",
                                                       "__asm__"};

constexpr std::array<std::string_view, 10> group_word_beginnings{
    "work_group_broadcast", "work_group_reduce_", "work_group_scan_",
    "async_work_group_",    "sub_group_",         "get_sub_group_",
    "intel_sub_group_",     "__builtin_amdgcn_",  "__nvvm_",
    "get_enqueued_num_"};

constexpr std::array<std::string_view, 3> position_functions{"get_global_id", "get_local_id",
                                                             "get_group_id"};

/// One token of a declaration, and its surroundings. Beyond the ends lies "".
struct Cursor {
  const Tokens& tokens;
  std::ptrdiff_t at;

  std::string_view operator[](std::ptrdiff_t steps) const {
    const std::ptrdiff_t place = at + steps;
    return place >= 0 && place < std::ssize(tokens) ? tokens[place] : std::string_view();
  }
};

template <typename Test>
bool any_token(const Declaration& declaration, std::size_t first, const Test& test) {
  for (auto at = static_cast<std::ptrdiff_t>(first); at < std::ssize(declaration.tokens); ++at) {
    if (test(Cursor{declaration.tokens, at})) return true;
  }
  return false;
}

/// What stands before each parenthesis around the cursor, innermost first.
Tokens calls_around(const Cursor& cursor) {
  Tokens calls;
  int depth = 0;
  for (std::ptrdiff_t back = -1; !cursor[back].empty() && cursor[back] != ";"; --back) {
    if (cursor[back] == ")") ++depth;
    if (cursor[back] != "(") continue;
    if (depth == 0) calls.emplace_back(cursor[back - 1]);
    depth = std::max(depth - 1, 0);
  }
  return calls;
}

bool changes_its_operand(std::string_view sign) {
  const bool compares = sign == "==" || sign == "!=" || sign == "<=" || sign == ">=";
  return sign == "++" || sign == "--" || (sign.ends_with('=') && !compares);
}

/// What follows `name[i].x`, and any parentheses that close after it.
std::string_view after_element(const Cursor& name) {
  std::ptrdiff_t step = 1;
  for (int depth = 0; !name[step].empty(); ++step) {
    if (depth == 0 && name[step] == ".") {
      ++step;
    } else if (depth == 0 && name[step] != "[" && name[step] != ")") {
      break;
    } else {
      depth += static_cast<int>(name[step] == "[") - static_cast<int>(name[step] == "]");
    }
  }
  return name[step];
}

/// What stands before `name[i]`, and before any parentheses that open in front of it.
std::string_view before_element(const Cursor& name) {
  std::ptrdiff_t back = -1;
  while (name[back] == "(") --back;
  return name[back];
}

/// As in `name[i]`, of which no address is taken.
bool is_element(const Cursor& name) { return name[1] == "[" && before_element(name) != "&"; }

/// As in `vload4(i, name)`.
bool is_argument_of(const Cursor& name, std::string_view function) {
  const Tokens calls = calls_around(name);
  return name[-1] == "," && name[1] != "[" && !calls.empty() && calls[0].starts_with(function);
}

/// Whether a '*' makes a pointer type through which global memory could be written.
bool is_writable_pointer(const Cursor& star, bool in_head) {
  bool is_type = in_head || star[1] == ")" || (is_word(star[1]) && star[2] == "=");
  std::ptrdiff_t back = -1;
  for (; is_word(star[back]); --back) {
    const std::string_view word = star[back].starts_with("__") ? star[back].substr(2) : star[back];
    if (word == "const" || word == "constant" || word == "local" || word == "private") return false;
    is_type |= word == "global" || word == "typedef";
  }
  return is_type && back < -1;
}

bool may_drop_const(const Declaration& declaration, bool is_entry, const Token& name) {
  const std::size_t first = is_entry ? declaration.body : 0;
  return any_token(declaration, first, [&](const Cursor& cursor) {
    if (cursor[0] == "*")
      return is_writable_pointer(cursor, std::cmp_less(cursor.at, declaration.body));
    if (cursor[0] != name || (cursor[1] == "[" && cursor[-1] != "&")) return false;
    // The compiler only warns of these.
    const Tokens calls = calls_around(cursor);
    const bool is_stored_to =
        !calls.empty() && (calls[0].starts_with("vstore") || calls[0].starts_with("atom") ||
                           calls[0].starts_with("async"));
    const std::ptrdiff_t sign = cursor[-1] == "&" ? -2 : -1;
    return is_stored_to ||
           (cursor[sign] == "=" && !is_word(cursor[sign - 2]) && cursor[sign - 2] != "*");
  });
}

/// The function that a token is an argument of, and which argument.
std::optional<std::pair<Token, std::size_t>> call_around(const Cursor& argument) {
  std::size_t position = 0;
  int depth = 0;
  for (std::ptrdiff_t back = -1; !argument[back].empty() && argument[back] != ";"; --back) {
    if (argument[back] == ")") ++depth;
    if (argument[back] == "," && depth == 0) ++position;
    if (argument[back] != "(" || depth-- > 0) continue;
    if (is_word(argument[back - 1])) return {{Token(argument[back - 1]), position}};
    depth = 0;
    position = 0;
  }
  return {};
}

/// The name of a function's parameter: the last word before its comma, attributes aside.
Token parameter_name(const Declaration& function, std::size_t position) {
  const Tokens& tokens = function.tokens;
  Token name;
  std::size_t commas = 0;
  int depth = 0;
  for (auto token = std::ranges::find(tokens, function.function) + 1; token < tokens.end();
       ++token) {
    depth += static_cast<int>(*token == "(") - static_cast<int>(*token == ")");
    if (depth == 0) break;
    if (depth > 1) continue;
    if (*token == ",") ++commas;
    if (commas == position && is_word(*token) && !token->starts_with("__attribute")) name = *token;
  }
  return name;
}

}  // namespace

Tokens tokenize(std::string_view text) {
  Tokens tokens;
  while (!text.empty()) {
    const std::size_t length = token_length(text);
    if (text[0] == '"' || text[0] == '\'') {
      tokens.emplace_back("\"\"");
    } else if (text[0] > ' ' || is_word_letter(text[0])) {
      tokens.emplace_back(without_digraph(text.substr(0, length)));
    }
    text.remove_prefix(length);
  }
  return tokens;
}

bool is_word(std::string_view token) {
  return !token.empty() && is_word_letter(token[0]) && !is_digit(token[0]);
}

std::string as_typed(const std::string& name) {
  return name.starts_with("_cl_") ? name.substr(4) : name;
}

bool matters_to_analysis(std::string_view word) {
  const auto begins = [&](std::string_view beginning) { return word.starts_with(beginning); };
  constexpr std::array<std::string_view, 13> others{
      "get_global_", "atomic_", "atom_",    "vload",    "vstore",     "read_image", "write_image",
      "get_image_",  "global",  "__global", "constant", "__constant", "__private"};
  return std::ranges::count(group_words, word) > 0 ||
         std::ranges::any_of(group_word_beginnings, begins) || std::ranges::any_of(others, begins);
}

Analysis::Analysis(std::string_view code, std::string entry) : entry_(std::move(entry)) {
  if (code.empty()) return;
  Tokens tokens = tokenize(code);
  std::ranges::transform(tokens, tokens.begin(), as_typed);
  std::vector<Declaration> waiting = declarations_of(tokens);
  words_.insert(entry_);
  for (;;) {
    const auto called = std::partition(waiting.begin(), waiting.end(), [&](const Declaration& one) {
      return !one.function.empty() && !words_.contains(one.function);
    });
    if (called == waiting.end()) break;
    for (auto one = called; one != waiting.end(); ++one) {
      words_.insert(one->tokens.begin(), one->tokens.end());
      reached_.push_back(std::move(*one));
    }
    waiting.erase(called, waiting.end());
  }
}

bool Analysis::mentions(std::string_view word) const {
  return reached_.empty() || words_.contains(word);
}

std::optional<std::string> Analysis::word_beginning(std::string_view beginning) const {
  const auto found = words_.lower_bound(beginning);
  if (found == words_.end() || !found->starts_with(beginning)) return {};
  return *found;
}

std::optional<std::string> Analysis::group_use() const {
  if (reached_.empty()) return "a macro that may hide a barrier";
  for (const std::string_view word : group_words) {
    if (mentions(word)) return word.ends_with("local") ? "local memory" : std::string(word);
  }
  for (const std::string_view beginning : group_word_beginnings) {
    if (auto word = word_beginning(beginning)) return word;
  }
  return {};
}

unsigned Analysis::dimensions() const {
  constexpr unsigned all = 0b111;
  if (words_.contains("get_global_linear_id")) return all;
  unsigned asked = 0;
  for (const Declaration& declaration : reached_) {
    any_token(declaration, 0, [&](const Cursor& call) {
      if (std::ranges::count(position_functions, call[0]) == 0) return false;
      std::ptrdiff_t inside = 1;
      while (call[inside] == "(") ++inside;
      const std::string_view number = call[inside].substr(0, call[inside].find_first_of("uUlL"));
      const bool is_literal = call[inside + 1] == ")" && (inside == 2 || call[inside + 2] == ")") &&
                              (number == "0" || number == "1" || number == "2");
      asked |= is_literal ? 1U << (number[0] - '0') : all;
      return false;
    });
  }
  return asked;
}

/// Whether each use of a parameter in the entry passes the test.
template <typename Test>
bool Analysis::every_use(const Token& name, const Test& test) const {
  const auto entry = std::ranges::find(reached_, entry_, &Declaration::function);
  return entry != reached_.end() && !any_token(*entry, entry->body, [&](const Cursor& use) {
           return use[0] == name && !test(use);
         });
}

bool Analysis::only_reads(const Token& name, bool is_const) const {
  if (mentions("asm") || mentions("__asm") || mentions("__asm__")) return false;
  const auto is_read = [](const Cursor& use) {
    return is_argument_of(use, "vload") ||
           (is_element(use) && before_element(use) != "++" && before_element(use) != "--" &&
            !changes_its_operand(after_element(use)));
  };
  return every_use(name, is_read) ||
         (is_const && std::ranges::none_of(reached_, [&](const Declaration& one) {
            return may_drop_const(one, one.function == entry_, name);
          }));
}

bool Analysis::only_assigns(const Token& name) const {
  return every_use(name, [](const Cursor& use) {
    return is_argument_of(use, "vstore") || (is_element(use) && after_element(use) == "=");
  });
}

bool Analysis::may_update_atomically(const Token& name) const {
  const bool has_atomics = reached_.empty() || word_beginning("atomic_") ||
                           word_beginning("atom_") || word_beginning("__sync_") ||
                           word_beginning("__atomic_");
  return has_atomics && !every_use(name, [](const Cursor& use) {
           return is_element(use) || is_argument_of(use, "vstore") || is_argument_of(use, "vload");
         });
}

std::set<Token> Analysis::built_ins_given(const Token& name) const {
  std::set<Token> built_ins;
  std::vector<std::pair<Token, Token>> uses{{entry_, name}};  // a function, and its name for it
  for (std::size_t next = 0; next < uses.size(); ++next) {
    const std::pair<Token, Token> use = uses[next];
    const auto follow = [&](const Cursor& token) {
      const bool is_member = token[-1] == "." || token[-1] == "->";
      const auto call = token[0] == use.second && !is_member ? call_around(token) : std::nullopt;
      if (!call) return false;
      if (std::ranges::count(reached_, call->first, &Declaration::function) == 0) {
        built_ins.insert(call->first);
      }
      for (const Declaration& callee : reached_) {
        if (callee.function != call->first) continue;
        const std::pair inner(callee.function, parameter_name(callee, call->second));
        if (std::ranges::count(uses, inner) == 0) uses.push_back(inner);
      }
      return false;
    };
    for (const Declaration& caller : reached_) {
      if (caller.function == use.first) any_token(caller, caller.body, follow);
    }
  }
  return built_ins;
}

}  // namespace flowrun::opencl
