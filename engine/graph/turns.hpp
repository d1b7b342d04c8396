// What loops and `each` share. A body is lowered once, as one node, unless a size in it differs
// from turn to turn and cannot be done without. Then each turn is lowered and run by itself.
#pragma once

#include <deque>

#include "graph/stages.hpp"
#include "ops/functions/tables.hpp"

namespace flowrun::graph {

/// Calls `visit` with the value, and then with those that it holds.
void for_each_part(ops::Value& value, const std::function<void(ops::Value&)>& visit);

/// Gives a table a new first column.
void put_first(ops::Value& table, const std::string& name, ops::Value column);

/// What one turn adds to a result: arrays, and tables whose first column is the turn's index. A
/// Masked table stays one.
ops::Value yield_of(ops::Value value, const std::string& counter, const ir::Varying& index,
                    ops::Context& context);

ArrayType stack_type(ArrayType item, std::int64_t count);

/// The yield with the stacks of its arrays, in which tables are put end to end. The rows of a
/// Masked table are selected from all turns at once.
ops::Value joined_yields(const ops::Value& yield, const std::vector<ir::ArrayId>& stacks,
                         const Frame& frame);

/// Gathers on the host what turns yield that run one by one.
class YieldCollector {
 public:
  explicit YieldCollector(std::int64_t room) : room_(room) {}

  /// Adds the requests for one turn's yield.
  void add(ops::Value yield, std::vector<Request>& requests, ops::Context& context);
  ops::Value finish(ops::Context& context);

 private:
  /// One array of every turn.
  class Part final : public Sink {
   public:
    Part(ArrayType type, bool is_column, std::int64_t room)
        : type_(std::move(type)), is_column_(is_column), elements_(type_.dtype, room) {}

    /// Throws an Error unless an array of that type can follow the others.
    void expect(const ArrayType& type);
    void take(std::int64_t /*first_row*/, std::span<const HostArray> rows) override {
      elements_.append(rows[0]);
    }
    [[nodiscard]] StoredArray finish() const;

   private:
    ArrayType type_;
    bool is_column_;
    GrowingArray elements_;
    std::int64_t rows_ = 0;
  };

  std::int64_t room_;
  ops::Value first_;  ///< None before the first turn
  std::deque<Part> parts_;
  std::vector<ops::Vocabulary> vocabularies_;
};

/// Adds the turn, such as "item 3", to a message's cause.
Error in_turn(const Error& error, std::string_view turn);

/// Lowers the body by `once` where that can be done, and otherwise by `by_turn`, with the stages
/// of the first attempt gone.
Lowered once_or_by_turn(const Frame& frame, std::int64_t turns,
                        const std::function<Lowered()>& once,
                        const std::function<Lowered()>& by_turn);

}  // namespace flowrun::graph
