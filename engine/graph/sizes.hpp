// Sizes that depend on values. Where lowering needs one, the graph so far is cut there and run.
//
// A job is first lowered with a stand-in for each such size, which tells its dtypes, ranks and
// files. If it asked for any, it is lowered again for the run, with the true ones.
#pragma once

#include <array>
#include <unordered_set>

#include "core/spill_file.hpp"
#include "graph/blueprint.hpp"
#include "ops/context.hpp"

namespace flowrun::graph {

/// A fault that is the same with each of these has nothing to do with the size.
inline constexpr std::array<std::int64_t, 3> stand_ins{256, 1, 5040};

/// Thrown for a size that may differ between the turns of a loop or an `each`. That one then runs
/// turn by turn, each with a graph of its own.
struct DependsOnTurn {};

/// Thrown where no backend has run what a size needs, as happens in a cross-check's replica.
struct NotRun {};

/// Arrays that a piece hands over together; those with axes agree in the first.
struct Request {
  std::vector<ir::ArrayId> arrays;
  Sink* sink = nullptr;
};

class Cutter final : public ops::SizeFinder {
 public:
  /// Without `run_piece`, nothing runs and every size is the stand-in.
  Cutter(ir::Graph& graph, ops::KnownArrays& known, std::int64_t budget, RunPiece run_piece);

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
  /// The largest record that a loop stacks where it runs.
  [[nodiscard]] std::int64_t largest_record() const;

  /// Runs what the requests need, and puts what was costly in the place of its nodes.
  void run(const std::vector<Request>& requests, ops::Context& context);
  /// The same where the sink lowers and runs further pieces.
  void run_around(const Request& request, ops::Context& context);
  /// Takes the arrays that have been computed out of their stages' results, so that they are
  /// computed again only for a reader.
  void drop_finished_results(ir::Graph& graph) const;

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
    ir::ArrayId first_after_cut_;
    std::size_t first_site_;
    std::uint32_t first_counter_;
    double repetitions_;
    ops::KnownArrays known_;
  };

 private:
  enum class Piece : std::uint8_t { cut, around, end_of_turn };

  void run_piece(const std::vector<Request>& requests, Piece kind, ops::Context& context);
  [[nodiscard]] std::vector<const ir::Node*> nodes_to_keep(const ir::Graph& piece,
                                                           Piece kind) const;

  ir::Graph& graph_;
  ops::KnownArrays& known_;
  std::int64_t budget_;
  RunPiece run_piece_;
  Turn* turn_ = nullptr;
  std::unordered_set<ir::ArrayId> finished_;
};

/// Appends the node that gives an array of the host.
ir::ArrayId add_stored(const StoredArray& stored, ops::Context& context);

/// Takes one array, whole or a slab at a time.
class ArrayKeeper final : public Sink {
 public:
  ArrayKeeper(ArrayType type, std::int64_t most_held_bytes)
      : type_(std::move(type)), elements_(type_.dtype, most_held_bytes) {}

  void take(std::int64_t first_row, std::span<const HostArray> rows) override;
  /// Throws NotRun where it has been given nothing.
  [[nodiscard]] StoredArray finish() const;

 private:
  ArrayType type_;
  GrowingArray elements_;
  bool is_given_ = false;
};

}  // namespace flowrun::graph
