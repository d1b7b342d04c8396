#include "job/yaml.hpp"

#include <yaml-cpp/anchor.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <sstream>
#include <unordered_map>
#include <utility>

#include "job/source_text.hpp"
#include "job/yaml_errors.hpp"

namespace flowrun::job {
namespace {

using Kind = YamlNode::Kind;

Error too_many_values() {
  return invalid(
      "a job holds at most {} values and {} MiB of text, with its aliases written out; move large "
      "tables into input files",
      max_values, max_text_bytes >> 20);
}

void require_unique_keys(const YamlNode& mapping) {
  std::unordered_map<std::string_view, int> lines;
  for (const YamlNode::Entry& entry : mapping.entries) {
    const auto [first, is_new] = lines.emplace(entry.key->text, entry.key->line);
    if (is_new) continue;
    throw invalid("duplicate key '{}': it stands on line {} too; rename or remove one of them",
                  clipped(entry.key->text), first->second)
        .at(entry.key->where());
  }
}

/// Replaces `<<` by the entries of the mappings that it names. The mapping's own keys win.
void merge_into(YamlNode& mapping) {
  const auto merge = std::ranges::find_if(mapping.entries, [](const YamlNode::Entry& entry) {
    return entry.key->text == "<<" && !entry.key->is_quoted;
  });
  if (merge == mapping.entries.end()) return;
  const YamlNode::Entry from = *merge;
  mapping.entries.erase(merge);

  std::vector<YamlNode::Entry> merged;
  std::unordered_map<std::string_view, std::size_t> places;
  const auto add = [&](const YamlNode& part, bool wins) {
    if (!part.is_mapping()) {
      throw invalid("'<<' takes a mapping or a list of them, as in '<<: *common'")
          .at(from.key->where());
    }
    for (const YamlNode::Entry& entry : part.entries) {
      const auto [place, is_new] = places.emplace(entry.key->text, merged.size());
      if (is_new) merged.push_back(entry);
      if (wins) merged[place->second] = entry;
    }
  };
  for (const YamlNode* part : from.value->is_list() ? from.value->items : std::vector{from.value}) {
    add(*part, false);
  }
  add(mapping, true);
  mapping.entries = std::move(merged);
}

Error too_deep() { return invalid("lists and mappings nest at most {} deep", max_nesting); }

/// yaml-cpp scans a bracket to its end before its first event, in 200 bytes for each sign in it.
void require_few_signs(const SourceText& source) {
  // Far above the limit, since the brackets of comments and kernels are counted too.
  constexpr std::size_t most_open = 100 * max_nesting;
  std::size_t signs = 0;
  std::size_t open = 0;
  for (int line = 1; line <= source.line_count(); ++line) {
    for (const char sign : source.line(line)) {
      const bool opens = sign == '[' || sign == '{';
      if ((sign == ']' || sign == '}') && open > 0) --open;
      if (opens && ++open > most_open) throw too_deep().at(source.place(line));
      if ((opens || sign == ',') && ++signs > max_values) {
        throw too_many_values().at(source.place(line));
      }
    }
  }
}

/// Takes yaml-cpp's events, so that limits apply before anything grows.
class TreeBuilder final : public YAML::EventHandler {
 public:
  TreeBuilder(const SourceText& source, std::deque<YamlNode>& nodes)
      : source_(source), nodes_(nodes) {}

  /// Whether `line` continues a `{` or `[` of an earlier line.
  [[nodiscard]] bool in_braces(int line) const {
    return std::ranges::any_of(
        open_, [&](const Open& open) { return open.has_braces && open.node->line < line; });
  }

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (!nodes_.empty() && later_document_ == 0) later_document_ = mark.line + 1;
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    YamlNode& node = begin(Kind::nothing, mark, "");
    // An absent value is marked at whatever follows it.
    if (!open_.empty() && open_.back().key != nullptr) node.line = open_.back().key->line;
    const std::string_view typed = text_at(mark).substr(0, 4);
    node.is_null = node.line == mark.line + 1 && (typed.starts_with('~') || typed == "null" ||
                                                  typed == "Null" || typed == "NULL");
    finish({&node}, anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto target = anchors_.find(anchor);
    if (target == anchors_.end()) {
      throw invalid("this alias stands inside its own anchor, so it would never end")
          .at(source_.place(mark.line + 1));
    }
    attach(target->second, mark.line + 1);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    YamlNode& node = begin(Kind::scalar, mark, tag);
    node.text = value;
    node.is_quoted = tag == "!";
    node.is_block = node.is_quoted && starts_block(mark);
    if (!node.is_quoted && !open_.empty() && open_.back().has_braces) {
      require_uncut(node);
      require_whole_number(node, mark);
    }
    finish({.node = &node, .bytes = value.size()}, anchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value style) override {
    open(begin(Kind::list, mark, tag), anchor, style);
  }
  void OnSequenceEnd() override { close(); }

  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value style) override {
    open(begin(Kind::mapping, mark, tag), anchor, style);
  }
  void OnMapEnd() override {
    require_unique_keys(*open_.back().node);
    merge_into(*open_.back().node);
    close();
  }

 private:
  /// A node with its size once every alias in it is written out.
  struct Sized {
    const YamlNode* node = nullptr;
    std::size_t values = 1;
    std::size_t bytes = 0;
    std::size_t height = 0;
  };
  struct Open {
    YamlNode* node = nullptr;
    Sized size;
    YAML::anchor_t anchor = YAML::NullAnchor;
    bool has_braces = false;
    const YamlNode* key = nullptr;  ///< that waits for its value
  };

  [[nodiscard]] std::string_view text_at(const YAML::Mark& mark) const {
    const std::string_view text = source_.text();
    return text.substr(std::min(static_cast<std::size_t>(mark.pos), text.size()));
  }

  [[nodiscard]] bool starts_block(const YAML::Mark& mark) const {
    const std::string_view text = text_at(mark);
    const std::size_t sign = text.find_first_of("|>\"'");
    return sign != std::string_view::npos && (text[sign] == '|' || text[sign] == '>');
  }

  YamlNode& begin(Kind kind, const YAML::Mark& mark, std::string_view tag) {
    const int line = mark.line + 1;
    if (later_document_ != 0 && kind != Kind::nothing) {
      throw stray_document(source_, later_document_);
    }
    if (tag.size() > 1 || text_at(mark).starts_with('!')) {
      throw invalid(
          "YAML reads a leading '!' as a tag, and a job has none; 'not' is written '~', "
          "and a text that starts with '!' needs quotes")
          .at(source_.place(line));
    }
    return nodes_.emplace_back(YamlNode{.kind = kind, .source = &source_, .line = line});
  }

  /// Inside braces, `std(x, axis=1)` arrives as `std(x` and `axis=1)`.
  void require_uncut(const YamlNode& node) {
    if (std::ranges::count(node.text, '(') <= std::ranges::count(node.text, ')')) return;
    if (std::exchange(last_cut_line_, node.line) == node.line) return;
    if (const auto line = with_quotes(source_.line(node.line), in_braces(node.line))) {
      throw invalid(
          "inside {{...}} or [...], YAML cuts an expression at its commas unless it has "
          "quotes{}",
          corrected_line_hint(*line))
          .at(node.where());
    }
  }

  /// `[1,000]` would be the two numbers 1 and 0.
  void require_whole_number(const YamlNode& node, const YAML::Mark& mark) const {
    const std::string_view before = std::string_view(source_.text()).substr(0, mark.pos);
    if (node.text != "000" || !before.ends_with(',')) return;
    throw invalid("a comma ends a number, also before '000'; write 1000 or 1_000").at(node.where());
  }

  void require_depth(std::size_t height, int line) const {
    if (open_.size() + height > max_nesting) throw too_deep().at(source_.place(line));
  }

  void open(YamlNode& node, YAML::anchor_t anchor, YAML::EmitterStyle::value style) {
    require_depth(1, node.line);
    open_.push_back({.node = &node,
                     .size = {.node = &node, .height = 1},
                     .anchor = anchor,
                     .has_braces = style == YAML::EmitterStyle::Flow});
  }

  void close() {
    const Open closed = open_.back();
    open_.pop_back();
    finish(closed.size, closed.anchor);
  }

  void finish(const Sized& child, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = child;
    attach(child, child.node->line);
  }

  void attach(const Sized& child, int line) {
    if (open_.empty()) return;
    require_depth(child.height, line);
    Open& parent = open_.back();
    parent.size.values += child.values;
    parent.size.bytes += child.bytes;
    parent.size.height = std::max(parent.size.height, child.height + 1);
    if (parent.size.values > max_values || parent.size.bytes > max_text_bytes) {
      throw too_many_values().at(source_.place(line));
    }
    if (parent.node->is_list()) {
      parent.node->items.push_back(child.node);
    } else if (parent.key != nullptr) {
      parent.node->entries.push_back({std::exchange(parent.key, nullptr), child.node});
    } else if (child.node->is_scalar()) {
      parent.key = child.node;
    } else {
      throw syntax_fault(source_, line, in_braces(line), "a name is expected before each ':'");
    }
  }

  const SourceText& source_;
  std::deque<YamlNode>& nodes_;
  std::vector<Open> open_;
  std::unordered_map<YAML::anchor_t, Sized> anchors_;
  int later_document_ = 0;
  int last_cut_line_ = 0;
};

/// yaml-cpp's message in a user's words.
std::string cause_of(const YAML::Exception& fault) {
  const auto is = [&](std::string_view message) { return fault.msg.starts_with(message); };
  if (is(YAML::ErrorMsg::UNKNOWN_ANCHOR)) return "'*' starts an alias, and no anchor has this name";
  if (is(YAML::ErrorMsg::MAP_VALUE)) {
    return "': ' cannot stand here: check the indentation, and the ':' of the line above";
  }
  if (is(YAML::ErrorMsg::END_OF_MAP) && !is(YAML::ErrorMsg::END_OF_MAP_FLOW)) {
    return "this line does not fit the ones above: check its indentation, brackets and quotes";
  }
  if (is(YAML::ErrorMsg::END_OF_MAP_FLOW)) return "a '{' is not closed, or a ',' is missing";
  if (is(YAML::ErrorMsg::END_OF_SEQ_FLOW)) return "a '[' is not closed, or a ',' is missing";
  if (is(YAML::ErrorMsg::INVALID_ESCAPE) || is(YAML::ErrorMsg::INVALID_HEX)) {
    return "a backslash between double quotes starts an escape: use '/' in paths, or single quotes";
  }
  return fault.msg;
}

}  // namespace

const YamlNode::Entry* YamlNode::find(std::string_view key) const {
  const auto found =
      std::ranges::find_if(entries, [&](const Entry& entry) { return entry.key->text == key; });
  return found == entries.end() ? nullptr : &*found;
}

YamlDocument::YamlDocument(std::string_view bytes, std::string file)
    : source_(bytes, std::move(file)) {
  require_few_signs(source_);
  // An unclosed quote would swallow the rest of the file, but it cannot swallow an end marker.
  std::istringstream stream(source_.text() + "...\n");
  TreeBuilder builder(source_, nodes_);
  try {
    YAML::Parser parser(stream);
    // One empty document may follow. At a stray comma, yaml-cpp finds empty ones for ever.
    for (int documents = 1; parser.HandleNextDocument(builder); ++documents) {
      if (documents > 2) throw stray_document(source_, nodes_.back().line);
    }
  } catch (const YAML::Exception& fault) {
    if (fault.msg == YAML::ErrorMsg::DOC_IN_SCALAR) throw unclosed_quote(source_, fault.mark.line);
    const int line = std::clamp(fault.mark.line + 1, 1, source_.line_count());
    throw syntax_fault(source_, line, builder.in_braces(line), cause_of(fault));
  }
  if (nodes_.empty()) nodes_.push_back({.source = &source_});
}

}  // namespace flowrun::job
