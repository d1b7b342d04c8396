// A blueprint while it grows, and the place in it where expressions are being evaluated.
#pragma once

#include "graph/blueprint.hpp"
#include "graph/numbering.hpp"
#include "graph/purposes.hpp"
#include "graph/scope.hpp"
#include "graph/sizes.hpp"
#include "ops/evaluate.hpp"

namespace flowrun::graph {

/// Thrown on reading a name whose Binding::is_deferred.
struct Deferred {};

/// What numbers the calls within one stage.
struct StageCounts {
  int draws = 0;
  std::map<std::string, int> calls;  ///< by function
};

struct Frame;

struct Draft {
  Draft(const job::Job& lowered, const Options& flags, OpenInputs& opened, RunPiece run_piece = {})
      : job(lowered),
        options(flags),
        inputs(opened),
        cutter(blueprint.graph, known, flags.budget(), std::move(run_piece)) {}

  const job::Job& job;
  const Options& options;
  /// All inputs of this point that have been opened, since it may be lowered several times.
  OpenInputs& inputs;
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
  Cutter cutter;
  const Frame* top = nullptr;      ///< the job's own
  const Frame* reading = nullptr;  ///< whose formula is being evaluated
  std::map<ir::StageId, StageCounts> counts;
  std::size_t called_operations = 0;
  std::unordered_map<ir::ArrayId, std::shared_ptr<const std::vector<std::string>>>
      stems;  ///< of the globs
  std::map<Integer, std::string> seeded_inputs;
  /// For each entry that was reached: its fault with the stand-in for a size, if any.
  std::vector<std::pair<std::string, std::optional<Error>>> outcomes;
  bool lacks_outputs = false;

  /// Lowers one entry of a section. Returns false where it failed after a stand-in was given, which
  /// may be for the stand-in alone.
  bool attempt(std::string entry, const std::function<void()>& lower);
};

/// What a stage hands on to the stages inside it.
struct Inheritance {
  ir::Role role = ir::Role::stage;
  std::string prefix;  ///< of their names: "heat."
  std::string pinned;  ///< a replica's backend
  /// From a replica back to its original. Inner stages follow in the same order both times.
  ir::StageId replica_distance = 0;
  ir::StageId parent = ir::none;
  job::Settings settings;  ///< without the timeout, which is evaluated where it is written
  std::optional<double> timeout;
  std::size_t call_depth = 0;
  /// The indices of the loops around it, and of each `each` with its count; outermost first.
  std::vector<ir::Varying> passes;
  std::vector<std::pair<ir::Varying, std::int64_t>> items;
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

  void set_results(ir::StageId id, std::vector<ir::ArrayId> arrays,
                   const std::vector<Result>& named = {}) const;
  [[nodiscard]] StageCounts& counts() const { return draft.counts[stage]; }
  [[nodiscard]] StageDescription& description() const {
    return draft.blueprint.descriptions[graph().stages[stage].name];
  }

  /// What the job's `seed` adds to the keys of random numbers.
  [[nodiscard]] std::uint64_t seed_bits() const;

  /// Null for an unknown name.
  [[nodiscard]] const Binding* find(const std::string& name) const;
  /// `where` is the formula's place, for faults in the functions that it calls.
  [[nodiscard]] ops::Context context(const Location& where = {}) const;

  /// Evaluates a formula and passes the value to `convert`. Errors get the formula's place.
  template <class Convert>
  auto read(const job::Formula& formula, Convert convert) const {
    const Reading reading(*this);
    try {
      ops::Context here = context(formula.where);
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
  /// For an inner stage: in a body that is lowered once, its selections stay Masked.
  [[nodiscard]] ops::Value inner_value(const job::Formula& formula) const;
  [[nodiscard]] ir::ArrayId array(const job::Formula& formula) const;
  /// A type's name, or a text param that holds one.
  [[nodiscard]] DType dtype(const job::Text& name) const;

  /// Sets Draft::reading for as long as it lives.
  class Reading {
   public:
    explicit Reading(const Frame& frame)
        : draft_(frame.draft), before_(std::exchange(draft_.reading, &frame)) {}
    ~Reading() { draft_.reading = before_; }
    Reading(const Reading&) = delete;
    Reading& operator=(const Reading&) = delete;

   private:
    Draft& draft_;
    const Frame* before_;
  };
};

/// Whether a value is a list, and has only weak scalars in it.
bool is_weak_list(const ops::Value& value);

/// For entries that are no stages: "input 'x': cause", at `where` unless it has a place.
Error about(const Error& error, std::string_view noun, const job::Text& name);

}  // namespace flowrun::graph
