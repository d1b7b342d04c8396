// Which values an array holds and how often, in a few kilobytes and in any order.
#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "checks/check.hpp"

namespace flowrun::checks {

/// Values are hashed into cells, each of which sums its values and their hashes. Two arrays with
/// other values have the same cells by a chance of about 2^-64, and a cell that differs by one
/// value gives that value away.
class Census final : public Sink {
 public:
  /// `other` is the dtype of the array whose census this one will be compared with.
  Census(DType own, DType other);

  void take(std::int64_t first_row, std::span<const HostArray> rows) override;
  [[nodiscard]] bool takes_any_order() const override { return true; }
  bool end_pass() override;

  [[nodiscard]] bool has_ended() const { return ended_; }
  /// How this array falls short of holding the values of `source`. The count is a lower bound.
  [[nodiscard]] Verdict against(const Census& source) const;

 private:
  struct Cell {
    std::int64_t count = 0;
    std::uint64_t keys = 0;
    std::uint64_t hashes = 0;

    bool operator==(const Cell&) const = default;
  };
  using Cells = std::vector<Cell>;

  void count_block(const HostArray& array, std::int64_t begin, std::int64_t count,
                   Cells& cells) const;
  [[nodiscard]] std::optional<Number> sole_value(const Cell& cell) const;

  DType dtype_;
  bool by_floats_;
  bool signs_differ_;
  std::mutex mutex_;
  Cells cells_;
  bool ended_ = false;
};

}  // namespace flowrun::checks
