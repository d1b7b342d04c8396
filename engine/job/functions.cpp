// Reads the job's functions and those of the files that it includes, and refuses recursion.
#include "job/functions.hpp"

#include <algorithm>
#include <set>

#include "core/text.hpp"
#include "job/fields.hpp"

namespace flowrun::job {
namespace {

namespace fs = std::filesystem;

void for_each_operation(const Expression& tree,
                        const std::function<void(const Expression&)>& visit) {
  visit(tree);
  for (const Expression& operand : tree.operands) for_each_operation(operand, visit);
}

/// A signature is written as a call is, so it is parsed as one.
Function read_function(const Entry& entry) {
  const Text signature = key_of(entry);
  const auto fault = [&](std::string_view cause) {
    return invalid("'{}' {}; a function is written like 'stretch(x, low=1): x - low'",
                   clipped(signature.text), cause)
        .at(signature.where);
  };
  Expression call;
  try {
    call = parse_expression(signature.text);
  } catch (const Error& error) {
    throw error.at(signature.where);
  }
  if (call.kind != Expression::Kind::call) throw fault("has no list of parameters");
  Function function{.signature = signature.text};
  const std::size_t required = call.operands.size() - call.labels.size();
  for (std::size_t place = 0; place < call.operands.size(); ++place) {
    Expression& operand = call.operands[place];
    const std::string name = place < required ? operand.text : call.labels[place - required];
    if ((place < required && operand.kind != Expression::Kind::name) || !is_name(name)) {
      throw fault("has a parameter that is no name");
    }
    if (std::ranges::count(function.parameters, name) > 0)
      throw fault(fmt::format("has '{}' twice", name));
    function.parameters.push_back(name);
    function.defaults.push_back(
        place < required ? nullptr : std::make_shared<const Expression>(std::move(operand)));
  }
  function.body = read_stage({call.text, signature.where}, entry, {});
  return function;
}

class FunctionReader {
 public:
  explicit FunctionReader(Job& job) : job_(job) {}

  void read(const fs::path& path, const Entry* includes, const Entry* functions) {
    open_.push_back(path);
    if (includes != nullptr && !includes->value->is_nothing()) {
      const YamlNode& value = *includes->value;
      for (const YamlNode* item : value.is_list() ? value.items : std::vector{&value}) {
        include(text_of({includes->key, item}));
      }
    }
    open_.pop_back();
    if (functions == nullptr) return;
    for (const Entry& entry : entries_of(*functions)) {
      Function function = read_function(entry);
      const Text name = function.body.name;
      const auto [first, is_new] = job_.functions.try_emplace(name.text, std::move(function));
      if (is_new) continue;
      const Location& other = first->second.body.name.where;
      throw invalid("the function '{}' is defined here and at {}:{}; rename one", name.text,
                    other.file, other.line)
          .at(name.where);
    }
  }

 private:
  /// A file that two others include is read once.
  void include(const Text& name) try {
    const fs::path path = open_.back().parent_path() / name.text;
    const auto is_same = [&](const fs::path& other) {
      std::error_code missing;
      return fs::equivalent(path, other, missing);
    };
    if (const auto first = std::ranges::find_if(open_, is_same); first != open_.end()) {
      throw invalid(
          "the files include each other in a cycle: {} -> {}; move what they share to a file of "
          "its own",
          joined({first, open_.end()}, " -> "), first->string());
    }
    if (std::ranges::any_of(job_.included, is_same)) return;
    if (job_.included.size() == max_included_files)
      throw invalid("a job includes at most {} files", max_included_files);
    job_.included.push_back(path);
    const YamlDocument document(read_source(path, "included file"), path.string());
    const YamlNode& root = document.root();
    if (root.find("functions") == nullptr && root.find("include") == nullptr) {
      throw invalid("{} has no 'functions', and nothing else can be included", path.string());
    }
    read(path, root.find("include"), root.find("functions"));
  } catch (const Error& error) {
    throw error.at(name.where);
  }

  Job& job_;
  std::vector<fs::path> open_;  ///< each includes the next
};

/// Follows the calls from each function, so that a fault shows even where nothing calls it.
class CallCheck {
 public:
  explicit CallCheck(const Job& job) : job_(job) {}

  void follow(const std::string& name) {
    if (finished_.contains(name)) return;
    const Function& function = job_.functions.at(name);
    if (const auto first = std::ranges::find(path_, name); first != path_.end()) {
      throw invalid(
          "a function cannot be recursive, and here {} -> {}; use a loop with 'repeat', or rename "
          "a function that hides the built-in which it calls",
          joined({first, path_.end()}, " -> "), name)
          .at(function.body.name.where);
    }
    if (path_.size() == max_call_depth) {
      throw invalid("functions call each other at most {} deep", max_call_depth)
          .at(function.body.name.where);
    }
    path_.push_back(name);
    std::set<std::string> called;
    for_each_formula(function.body, [&](const Formula& formula) {
      for_each_operation(*formula.tree, [&](const Expression& operation) {
        if (operation.kind == Expression::Kind::call) called.insert(operation.text);
      });
    });
    for (const std::string& other : called) {
      if (job_.functions.contains(other) && std::ranges::count(function.parameters, other) == 0)
        follow(other);
    }
    path_.pop_back();
    finished_.insert(name);
  }

 private:
  const Job& job_;
  std::vector<std::string> path_;
  std::set<std::string> finished_;
};

}  // namespace

void for_each_formula(const Stage& stage, const std::function<void(const Formula&)>& visit) {
  const auto visit_all = [&](const std::vector<Named>& entries) {
    for (const Named& entry : entries) visit(entry.formula);
  };
  const auto visit_given = [&](const std::optional<Formula>& formula) {
    if (formula) visit(*formula);
  };
  visit_all(stage.each);
  if (const auto* formula = std::get_if<Formula>(&stage.body)) visit(*formula);
  if (const auto* kernel = std::get_if<Kernel>(&stage.body)) {
    for (const Argument& argument : kernel->arguments) {
      visit_given(argument.formula);
      visit_all(argument.fields);
    }
    visit_all(kernel->defines);
    visit_all(kernel->equivalent);
  }
  if (const auto* group = std::get_if<Group>(&stage.body)) {
    for (const Stage& inner : group->stages) for_each_formula(inner, visit);
    visit_all(group->results);
  }
  if (const auto* loop = std::get_if<Loop>(&stage.body)) {
    visit(loop->repeat);
    visit_all(loop->states);
    for (const Stage& inner : loop->stages) for_each_formula(inner, visit);
    visit_all(loop->updates);
    visit_given(loop->until);
    for (const Record& record : loop->records) visit(record.value);
  }
}

std::size_t operation_count(const Stage& stage) {
  std::size_t count = 0;
  for_each_formula(stage, [&](const Formula& formula) {
    for_each_operation(*formula.tree, [&](const Expression& /*operation*/) { ++count; });
  });
  return count;
}

void read_functions(const Fields& root, Job& job) {
  FunctionReader(job).read(job.path, root.find("include"), root.find("functions"));
  CallCheck check(job);
  for (const auto& [name, function] : job.functions) check.follow(name);
}

}  // namespace flowrun::job
