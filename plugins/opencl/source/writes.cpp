#include "source/writes.hpp"

#include <algorithm>
#include <utility>

namespace flowrun::opencl {
namespace {

/// One token of a passage, and its surroundings. Beyond the ends lies "".
struct Spot {
  const Tokens& tokens;
  std::ptrdiff_t at;

  std::string_view operator[](std::ptrdiff_t steps) const {
    const std::ptrdiff_t place = at + steps;
    return place >= 0 && place < std::ssize(tokens) ? tokens[place] : std::string_view();
  }
};

template <typename Test>
bool any_spot(const Passage& passage, std::size_t first, const Test& test) {
  for (auto at = static_cast<std::ptrdiff_t>(first); at < std::ssize(passage.tokens); ++at) {
    if (test(Spot{passage.tokens, at})) return true;
  }
  return false;
}

/// What stands before each parenthesis around the spot, innermost first.
Tokens calls_around(const Spot& spot) {
  Tokens calls;
  int depth = 0;
  for (std::ptrdiff_t back = -1; !spot[back].empty() && spot[back] != ";"; --back) {
    if (spot[back] == ")") ++depth;
    if (spot[back] != "(") continue;
    if (depth == 0) calls.emplace_back(spot[back - 1]);
    depth = std::max(depth - 1, 0);
  }
  return calls;
}

bool changes_its_operand(std::string_view sign) {
  const bool compares = sign == "==" || sign == "!=" || sign == "<=" || sign == ">=";
  return sign == "++" || sign == "--" || (sign.ends_with('=') && !compares);
}

/// What follows `name[i].x`, and any parentheses that close after it.
std::string_view after_element(const Spot& name) {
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

/// As in `name[i]` or `vload4(i, name)`, with no macro near that could make more of it.
bool is_plain_read(const Reach& reach, const Spot& name) {
  const auto is_macro = [&](std::string_view token) { return reach.is_macro(Token(token)); };
  const Tokens calls = calls_around(name);
  if (std::ranges::any_of(calls, is_macro)) return false;
  if (name[1] != "[") return name[-1] == "," && !calls.empty() && calls[0].starts_with("vload");
  std::ptrdiff_t back = -1;
  while (name[back] == "(") --back;
  const std::string_view next = after_element(name);
  return name[back] != "&" && name[back] != "++" && name[back] != "--" && !is_macro(name[back]) &&
         !changes_its_operand(next) && !is_macro(next);
}

/// Whether a '*' makes a pointer type through which global memory could be written.
bool is_writable_pointer(const Spot& star, bool in_head) {
  bool is_type = in_head || star[1] == ")" || (is_word(star[1]) && star[2] == "=");
  std::ptrdiff_t back = -1;
  for (; is_word(star[back]); --back) {
    const std::string_view word = star[back].starts_with("__") ? star[back].substr(2) : star[back];
    if (word == "const" || word == "constant" || word == "local" || word == "private") return false;
    is_type |= word == "global" || word == "typedef";
  }
  return is_type && back < -1;
}

bool may_drop_const(const Reach& reach, const Passage& passage, const Token& name) {
  const std::size_t first = reach.is_entry(passage) ? passage.body : 0;
  return any_spot(passage, first, [&](const Spot& spot) {
    if (spot[0] == "*") return is_writable_pointer(spot, std::cmp_less(spot.at, passage.body));
    if (spot[0] != name || (spot[1] == "[" && spot[-1] != "&")) return false;
    // The compiler only warns of these.
    const Tokens calls = calls_around(spot);
    const bool is_stored_to =
        !calls.empty() && (calls[0].starts_with("vstore") || calls[0].starts_with("atom") ||
                           calls[0].starts_with("async"));
    const std::ptrdiff_t sign = spot[-1] == "&" ? -2 : -1;
    return is_stored_to || (spot[sign] == "=" && !is_word(spot[sign - 2]) && spot[sign - 2] != "*");
  });
}

}  // namespace

bool is_only_read(const Reach& reach, const Token& name, bool is_const) {
  const auto& passages = reach.passages();
  const auto is_entry = [&](const Passage& passage) { return reach.is_entry(passage); };
  if (reach.mentions("asm") || reach.mentions("__asm") || reach.mentions("__asm__")) return false;

  const auto lets_pointer_go = [&](const Passage& passage) {
    if (passage.kind == Passage::Kind::function && !is_entry(passage)) return false;
    return any_spot(passage, passage.body, [&](const Spot& spot) {
      return spot[0] == name && !(is_entry(passage) && is_plain_read(reach, spot));
    });
  };
  if (!reach.mentions("##") && std::ranges::any_of(passages, is_entry) &&
      std::ranges::none_of(passages, lets_pointer_go)) {
    return true;
  }
  return is_const && std::ranges::none_of(passages, [&](const Passage& passage) {
           return may_drop_const(reach, passage, name);
         });
}

}  // namespace flowrun::opencl
