// Every key of a job file, once, for the loader and for the schema.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace flowrun::job {

struct Key {
  std::string_view name;
  std::string_view type;  ///< a definition of the schema
  std::string_view help;
  bool is_required = false;
};

/// The keys that go together in one mapping. Among several forms, the first key tells which it is.
struct Form {
  std::string_view noun;  ///< "a loop"
  std::vector<Key> keys;
};

/// The forms that one kind of mapping can take.
struct Forms {
  std::string_view noun;  ///< "a stage"
  std::string_view example;
  std::vector<Form> forms;
};

const Forms& job_forms();
const Forms& sweep_forms();
const Forms& input_forms();
const Forms& stage_forms();
const Forms& record_forms();
const Forms& argument_forms();
const Forms& sampler_forms();
const Forms& tuning_forms();
const Forms& range_forms();
const Forms& check_forms();
const Forms& image_forms();
const Forms& plot_forms();
const Forms& summary_forms();

/// The keys of a job, for a terminal.
std::string key_overview();
/// What each key of that name does, and the keys below it. Empty where there is none.
std::string key_help(std::string_view name);

/// Indented JSON that ends in a newline.
std::string schema_text();

}  // namespace flowrun::job
