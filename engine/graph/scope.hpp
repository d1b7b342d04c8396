// The names of a job, or of one loop, `each` or kernel inside it, and what they stand for.
#pragma once

#include <memory>
#include <unordered_map>

#include "formats/axes.hpp"
#include "ir/graph.hpp"
#include "job/job.hpp"
#include "ops/value.hpp"

namespace flowrun::graph {

/// One thing that a name stands for. A kernel, a loop or a group has one per result, as `heat.u`.
struct Result {
  std::string name;  ///< empty for anything else
  ops::Value value;
  bool is_record = false;  ///< a loop's, which its bare name never means
};

struct Binding {
  std::string_view noun;  ///< "a param"
  Location where;
  std::vector<Result> results;  ///< none until its turn has come
  bool swept = false;
  /// Its stage has a fault with the stand-in for a size, and may have none with the true size.
  bool is_deferred = false;
  mutable bool is_read = false;
  ir::StageId stage = ir::none;  ///< of an entry directly under the job's `stages`
  const job::Param* param = nullptr;
  std::shared_ptr<const std::vector<std::string>> stems;  ///< of a glob's files
  std::shared_ptr<const formats::Axes> axes;              ///< of an input that is an image file
  std::string scaled_input;  ///< one with a pixel size that it is, or is made from
};

class Scope {
 public:
  /// Its names hide those of `outer`.
  explicit Scope(const Scope* outer = nullptr) : outer_(outer) {}

  /// Throws an Error where this scope has the name already. The reference stays valid.
  Binding& declare(const job::Text& name, std::string_view noun);
  void define(const job::Text& name, std::string_view noun, ops::Value value);

  /// For a name that this very scope has declared.
  Binding& operator[](const std::string& name) { return bindings_.at(name); }
  /// Null where no scope has the name.
  [[nodiscard]] const Binding* find(const std::string& name) const;
  [[nodiscard]] std::vector<std::string> names() const;

 private:
  const Scope* outer_;
  std::unordered_map<std::string, Binding> bindings_;
};

/// "heat" of "heat.u".
std::string head_of(std::string_view name);

/// What a stage's bare name means: its one result, or else a record of all. `owner` is that name.
ops::Value value_of(const std::vector<Result>& results, const std::string& owner);

/// What a name means that starts with the binding's. Nothing for a dot after an array.
std::optional<ops::Value> select_result(const Binding& binding, const std::string& name);

}  // namespace flowrun::graph
