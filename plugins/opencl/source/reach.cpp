#include "source/reach.hpp"

#include <algorithm>
#include <array>

namespace flowrun::opencl {
namespace {

using Words = std::set<Token, std::less<>>;

std::string options_as_directives(std::string_view options) {
  std::string text = " " + std::string(options);
  for (std::size_t at = text.find(" -D"); at != std::string::npos; at = text.find(" -D", at)) {
    text.replace(at, 3, "\n#define ");
  }
  std::erase_if(text, [](char letter) { return letter == '"' || letter == '\''; });
  return text + "\n;\n";
}

/// The name of the function whose body opens at the end of `head`, unless a macro may hide one.
std::optional<Token> function_named_by(const Tokens& head, const Words& macros) {
  std::optional<Token> name;
  int depth = 0;
  for (std::size_t at = 0; at + 1 < head.size(); ++at) {
    depth += static_cast<int>(head[at] == "(") - static_cast<int>(head[at] == ")");
    if (depth != 0) continue;
    if (head[at] == "=" || macros.contains(head[at])) return {};
    if (!is_word(head[at]) || head[at + 1] != "(" || head[at].starts_with("__attribute")) continue;
    if (name) return {};
    name = head[at];
  }
  return name;
}

bool is_prototype(const Tokens& declaration, const Words& macros) {
  return declaration.back() == ";" && std::ranges::count(declaration, "typedef") == 0 &&
         function_named_by(declaration, macros);
}

/// Splits at each ';' and '}' outside all braces. Prototypes are left out, since they call nothing.
std::vector<Passage> declarations_of(const Tokens& code, const Words& hiding_macros) {
  std::vector<Passage> passages(1);
  int depth = 0;
  for (const Token& token : code) {
    Passage& passage = passages.back();
    if (token == "{" && depth++ == 0) {
      if (const auto name = function_named_by(passage.tokens, hiding_macros)) {
        passage.kind = Passage::Kind::function;
        passage.name = *name;
        passage.body = passage.tokens.size();
      }
    }
    passage.tokens.push_back(token);
    if (token == "}" && --depth < 0) break;
    if (depth != 0 || (token != "}" && token != ";")) continue;
    if (is_prototype(passage.tokens, hiding_macros)) passages.pop_back();
    passages.emplace_back();
  }
  // Braces in the branches of an #if, or in macros, need not pair up.
  if (depth != 0) return {Passage{.tokens = code}};
  return passages;
}

/// Macros that may do more at the head of a function than give a type or a qualifier.
Words hiding_macros_of(const std::vector<Passage>& macros, const Tokens& code) {
  Words all;
  for (const Passage& macro : macros) all.insert(macro.name);
  Words hiding;
  for (const Passage& macro : macros) {
    const auto is_plain = [&](const Token& token) {
      return token != "(" && token != "{" && !all.contains(token);
    };
    if (!std::ranges::all_of(macro.tokens, is_plain)) hiding.insert(macro.name);
  }
  for (std::size_t at = 0; at + 1 < code.size(); ++at) {
    if (code[at + 1] == "(" && all.contains(code[at])) hiding.insert(code[at]);
  }
  return hiding;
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

}  // namespace

Reach::Reach(std::string_view text, std::string_view options, std::string entry)
    : entry_(std::move(entry)) {
  const TokenizedSource source = tokenize(options_as_directives(options) + std::string(text));
  std::vector<Passage> waiting;
  for (const Tokens& directive : source.directives) {
    if (directive.size() < 2 || directive[0] != "define") continue;
    macros_.insert(directive[1]);
    waiting.push_back(
        {Passage::Kind::macro, directive[1], {directive.begin() + 2, directive.end()}});
  }
  for (Passage& passage : declarations_of(source.code, hiding_macros_of(waiting, source.code))) {
    waiting.push_back(std::move(passage));
  }
  words_.insert(entry_);
  while (true) {
    const auto reached =
        std::partition(waiting.begin(), waiting.end(), [&](const Passage& passage) {
          return passage.kind != Passage::Kind::other && !mentions(passage.name);
        });
    if (reached == waiting.end()) break;
    std::for_each(reached, waiting.end(), [&](Passage& passage) { take(std::move(passage)); });
    waiting.erase(reached, waiting.end());
  }
}

void Reach::take(Passage passage) {
  words_.insert(passage.tokens.begin(), passage.tokens.end());
  passages_.push_back(std::move(passage));
}

bool Reach::is_entry(const Passage& passage) const {
  return passage.kind == Passage::Kind::function && passage.name == entry_;
}

bool Reach::mentions(std::string_view word) const {
  if (words_.contains(word)) return true;
  if (!words_.contains("##")) return false;
  std::vector<bool> can_spell(word.size() + 1);
  can_spell[0] = true;
  for (std::size_t end = 1; end <= word.size(); ++end) {
    for (std::size_t start = 0; start < end && !can_spell[end]; ++start) {
      can_spell[end] = can_spell[start] && words_.contains(word.substr(start, end - start));
    }
  }
  return can_spell.back();
}

std::optional<std::string> Reach::group_use() const {
  for (const std::string_view word : group_words) {
    if (mentions(word)) return word.ends_with("local") ? "local memory" : std::string(word);
  }
  for (const std::string_view beginning : group_word_beginnings) {
    const auto found = words_.lower_bound(beginning);
    if (found != words_.end() && found->starts_with(beginning)) return *found;
  }
  return {};
}

}  // namespace flowrun::opencl
