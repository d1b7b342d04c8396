// Sizes that depend on values. Where lowering needs one, the graph so far is cut there and run.
//
// A job is first lowered with a stand-in for each such size, which tells its dtypes, ranks and
// files. If it asked for any, it is lowered again for the run, with the true ones.
#pragma once

#include <array>
#include <map>
#include <unordered_set>

#include "graph/blueprint.hpp"
#include "graph/keepers.hpp"
#include "ops/context.hpp"

namespace flowrun::graph {

/// A fault that is the same with each of these has nothing to do with the size.
inline constexpr std::array<std::int64_t, 3> stand_ins{256, 1, 5040};

/// Thrown for a size that may differ between the turns of a loop or an `each`. That one then runs
/// turn by turn, each with a graph of its own.
struct DependsOnTurn {};

/// Arrays that a piece hands over together; those with axes agree in the first.
struct Request {
  std::vector<ir::ArrayId> arrays;
  Sink* sink = nullptr;
};

class Cutter final : public ops::SizeFinder {
 public:
  /// Without `run_piece`, nothing runs and every size is the stand-in.
  Cutter(ir::Graph& graph, ops::KnownArrays& known, std::int64_t budget, RunPiece run_piece);

  [[nodiscard]] bool is_in_body(const ops::Context& context) const override;
  [[nodiscard]] bool is_in_turn(const ops::Context& context) const override;
  std::optional<ir::Varying> number_by_item(ir::ArrayId array, ops::Context& context) override;
  HostArray elements_of(ir::ArrayId array, ops::Context& context) override;
  Number number_of(const ir::Varying& number) override;
  std::vector<ir::ArrayId> select(ir::ArrayId mask, const std::vector<ir::ArrayId>& arrays,
                                  ops::Context& context) override;
  ops::KeyNumbers factorize(const std::vector<ir::ArrayId>& arrays, ops::Context& context) override;

  /// While it is set, nothing runs.
  std::optional<std::int64_t> stand_in;
  /// How often a size has been asked for.
  std::int64_t questions = 0;

  /// Takes the place of an array that only the run will make.
  ir::ArrayId placeholder(const ArrayType& type, ops::Context& context);
  /// Throws DependsOnTurn unless the block's nodes run once.
  void require_outermost(const ir::Block& block) const;
  /// The most that one more GrowingArray should hold in memory.
  [[nodiscard]] std::int64_t room() const;
  /// The most that the values of all turns take in memory. More go to a temporary file.
  [[nodiscard]] std::int64_t largest_stack() const;

  /// Runs what the requests need, and puts what was costly in the place of its nodes.
  void run(const std::vector<Request>& requests, ops::Context& context);
  /// The same where the sink lowers and runs further pieces.
  void run_around(const Request& request, ops::Context& context);
  /// Tells that nothing after the next piece reads these results of an `each`, so it keeps none.
  void read_last(const std::vector<ir::ArrayId>& stacks) {
    unwanted_.insert(stacks.begin(), stacks.end());
  }
  /// Adds the deliveries of the counts that KnownArrays::warnings has, or that pieces have summed.
  std::vector<std::pair<std::string, std::size_t>> deliver_warnings(ops::Context& context);
  /// Takes the arrays that have been computed out of their stages' results, so that they are
  /// computed again only for a reader.
  void drop_finished_results(ir::Graph& graph) const;

  /// While it lives, number_by_item serves the body of this `each`, which will join `block`.
  class Items {
   public:
    Items(Cutter& cutter, const ir::Each& each, ir::StageId stage, const ir::Block& block)
        : cutter_(cutter), outer_(cutter.items_), each_(each), stage_(stage) {
      if (&block == &cutter.graph_.nodes) cutter.items_ = this;
    }
    ~Items() { cutter_.items_ = outer_; }
    Items(const Items&) = delete;
    Items& operator=(const Items&) = delete;

   private:
    friend Cutter;

    Cutter& cutter_;
    Items* outer_;
    const ir::Each& each_;
    ir::StageId stage_;
    std::unordered_map<ir::ArrayId, ir::Varying> numbers_;
  };

  /// One of `count` turns of a loop or an `each`. Its nodes and arrays go with it; its stages stay
  /// until the next one begins.
  class Turn {
   public:
    Turn(Cutter& cutter, std::size_t first_stage, std::int64_t count);
    ~Turn();
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

    /// Runs what the requests need, and the rest of its stages.
    void finish(const std::vector<Request>& requests, ops::Context& context);

   private:
    friend Cutter;

    Cutter& cutter_;
    Turn* outer_;
    std::size_t first_stage_;
    ir::ArrayId first_array_;
    std::size_t first_site_;
    std::uint32_t first_counter_;
    double repetitions_;
    ops::KnownArrays known_;
  };

 private:
  enum class Piece : std::uint8_t { cut, around, end_of_turn };
  struct WarningCount {
    ir::StageId stage = ir::none;
    Integer count = 0;
  };

  void run_piece(const std::vector<Request>& requests, Piece kind, ops::Context& context);
  /// Has the piece sum the counts of warnings that are gone with it.
  std::vector<std::string> deliver_own_warnings(ir::Graph& piece, Piece kind);
  [[nodiscard]] std::vector<const ir::Node*> nodes_to_keep(const ir::Graph& piece,
                                                           Piece kind) const;

  ir::Graph& graph_;
  ops::KnownArrays& known_;
  std::int64_t budget_;
  RunPiece run_piece_;
  Turn* turn_ = nullptr;
  Items* items_ = nullptr;
  std::unordered_set<ir::ArrayId> finished_;
  std::unordered_set<ir::ArrayId> unwanted_;
  std::map<std::string, WarningCount> warnings_;  ///< by their texts
};

/// Appends the node that gives an array of the host.
ir::ArrayId add_stored(const StoredArray& stored, ops::Context& context);

}  // namespace flowrun::graph
