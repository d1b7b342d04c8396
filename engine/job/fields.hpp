// Reads YAML nodes as the texts, expressions and mappings that a job expects there.
#pragma once

#include <optional>
#include <span>

#include "job/job.hpp"
#include "job/keys.hpp"
#include "job/yaml.hpp"

namespace flowrun::job {

using Entry = YamlNode::Entry;

Error missing_value(const YamlNode& key);

Text key_of(const Entry& entry);
/// The key, which must be a name that an expression can refer to.
Text name_of(const Entry& entry);
void require_name(const Text& name);

Text text_of(const Entry& entry);
Formula formula_of(const Entry& entry);
/// The entries of a mapping whose keys are the user's own. An empty value has none.
std::span<const Entry> entries_of(const Entry& entry);

/// A mapping that has one of these forms, with all the keys that it needs and no others.
class Fields {
 public:
  /// `owner` is where a missing key is reported.
  Fields(const YamlNode& mapping, const Location& owner, const Forms& forms);
  Fields(const Entry& entry, const Forms& forms)
      : Fields(*entry.value, entry.key->where(), forms) {}

  /// Null where the key is absent.
  [[nodiscard]] const Entry* find(std::string_view key) const { return mapping_.find(key); }
  [[nodiscard]] bool has(std::string_view key) const { return find(key) != nullptr; }
  /// For a key that is required, or known to be there.
  [[nodiscard]] const Entry& operator[](std::string_view key) const { return *find(key); }

  [[nodiscard]] std::optional<Text> text(std::string_view key) const;
  [[nodiscard]] std::optional<Formula> formula(std::string_view key) const;
  [[nodiscard]] std::optional<bool> flag(std::string_view key) const;
  /// The position of the value among the choices.
  [[nodiscard]] std::optional<std::size_t> choice(std::string_view key,
                                                  std::span<const std::string_view> choices) const;
  [[nodiscard]] std::span<const Entry> entries(std::string_view key) const;
  /// A mapping of names to expressions.
  [[nodiscard]] std::vector<Named> named(std::string_view key) const;

 private:
  const YamlNode& mapping_;
};

// The sections that params.cpp, read_stages.cpp and functions.cpp read.

/// `params` and `sweep`.
void read_params(const Fields& root, Job& job);

Settings read_settings(const Fields& fields);
/// Keys that are left out come from `defaults`.
Range read_range(const Fields& fields, Range defaults);
std::vector<Stage> read_stages(const Fields& fields, const Range& range);
Stage read_stage(const Text& name, const Entry& entry, const Range& range);

/// `functions` and `include`.
void read_functions(const Fields& root, Job& job);

}  // namespace flowrun::job
