// A blueprint while it grows, and the place in it where expressions are being evaluated.
#pragma once

#include "graph/blueprint.hpp"
#include "graph/numbering.hpp"
#include "graph/purposes.hpp"
#include "graph/scope.hpp"
#include "ops/evaluate.hpp"

namespace flowrun::graph {

struct Draft {
  const job::Job& job;
  const Options& options;
  Blueprint blueprint;
  Purposes purposes;
  ops::KnownArrays known;
  Numbering numbering;
  /// The stage whose result each named array of the job's own scope is.
  std::unordered_map<ir::ArrayId, ir::StageId> makers;
  /// Set by each look-up of something swept.
  bool reads_swept = false;
  /// Set by the first look-up of something that has a Binding::scaled_input.
  std::string reads_scaled;
};

/// What a stage hands on to the stages inside it.
struct Inheritance {
  ir::Role role = ir::Role::stage;
  std::string prefix;  ///< of their names: "heat."
  std::string pinned;  ///< a replica's backend
  ir::StageId parent = ir::none;
  job::Settings settings;  ///< without the timeout, which is evaluated where it is written
  std::optional<double> timeout;
};

struct Frame {
  Draft& draft;
  const Scope& scope;
  ir::Block& block;
  ir::StageId stage = ir::none;
  Inheritance inheritance;

  [[nodiscard]] ir::Graph& graph() const { return draft.blueprint.graph; }
  [[nodiscard]] ArrayType type_of(ir::ArrayId array) const { return graph().arrays[array]; }
  /// The same stage, with other names in scope and nodes that go elsewhere.
  [[nodiscard]] Frame within(const Scope& inner, ir::Block& body) const {
    return {draft, inner, body, stage, inheritance};
  }
  /// Adds a stage, and returns the frame in which its nodes are made.
  [[nodiscard]] Frame begin_stage(const job::Text& name, ir::Role role,
                                  const job::Settings& settings = {}) const;

  /// Null for an unknown name.
  [[nodiscard]] const Binding* find(const std::string& name) const;
  [[nodiscard]] ops::Context context() const;

  /// Evaluates a formula and passes the value to `convert`. Errors get the formula's place.
  template <class Convert>
  auto read(const job::Formula& formula, Convert convert) const {
    try {
      ops::Context here = context();
      return convert(ops::evaluate(*formula.tree, here), here);
    } catch (const Error& error) {
      throw error.at(formula.where);
    }
  }
  /// With one of ops::to_count and its like.
  template <class Convert>
  auto read(const job::Formula& formula, std::string_view what, Convert convert) const {
    return read(formula, [&](const ops::Value& value, ops::Context& here) {
      return convert(value, what, here);
    });
  }
  [[nodiscard]] ops::Value value(const job::Formula& formula) const;
  [[nodiscard]] ir::ArrayId array(const job::Formula& formula) const;
  /// A type's name, or a text param that holds one.
  [[nodiscard]] DType dtype(const job::Text& name) const;
};

/// Whether a value is a list, and has only weak scalars in it.
bool is_weak_list(const ops::Value& value);

/// For entries that are no stages: "input 'x': cause", at `where` unless it has a place.
Error about(const Error& error, std::string_view noun, const job::Text& name);

}  // namespace flowrun::graph
