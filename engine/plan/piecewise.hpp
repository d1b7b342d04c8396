// Exact integer functions of a grid's indices, as slices, `roll`, `pad` and borders compute them.
#pragma once

#include <compare>
#include <optional>

#include "ir/program.hpp"

namespace flowrun::plan {

/// The values first, first + slope, and so on, at the indices from `start` to below `end`.
struct Piece {
  std::int64_t start = 0;
  std::int64_t end = 0;
  std::int64_t first = 0;
  std::int64_t slope = 0;

  [[nodiscard]] std::int64_t at(std::int64_t index) const {
    return first + slope * (index - start);
  }
  [[nodiscard]] std::int64_t last() const { return at(end - 1); }
  [[nodiscard]] Piece part(std::int64_t from, std::int64_t to) const {
    return {from, to, at(from), slope};
  }
  auto operator<=>(const Piece&) const = default;
};

/// A function of one index, in ascending pieces that may leave gaps.
using Line = std::vector<Piece>;

ir::Reach range_of(const Line& line);

/// The sum of a line along each axis. Its domain is the cells for which every line has a piece.
/// Operands share one domain, and an operation gives nothing where its result is no such sum.
class Piecewise {
 public:
  /// No value is larger, so that sums and differences of a few stay within 64 bits.
  static constexpr std::int64_t largest = std::int64_t{1} << 50;

  /// 0 at every cell.
  explicit Piecewise(const Shape& grid);
  explicit Piecewise(std::vector<Line> lines);

  auto operator<=>(const Piecewise&) const = default;

  [[nodiscard]] const std::vector<Line>& lines() const { return lines_; }
  [[nodiscard]] ir::Reach range() const;
  [[nodiscard]] std::optional<std::int64_t> fixed() const;
  /// At the first cell of its domain.
  [[nodiscard]] std::int64_t first() const;
  [[nodiscard]] bool varies_along(std::size_t axis) const;
  /// Nothing where it varies along another axis.
  [[nodiscard]] std::optional<Line> along(std::size_t axis) const;

  // These two keep only the domain.
  [[nodiscard]] Piecewise constant(std::int64_t value) const;
  [[nodiscard]] Piecewise index(std::size_t axis) const;

  [[nodiscard]] Piecewise operator+(const Piecewise& other) const;
  [[nodiscard]] Piecewise operator*(std::int64_t factor) const;
  [[nodiscard]] Piecewise operator-(const Piecewise& other) const { return *this + other * -1; }
  [[nodiscard]] Piecewise operator+(std::int64_t value) const { return *this + constant(value); }

  /// On the smaller domain of another.
  [[nodiscard]] Piecewise within(const Piecewise& domain) const;
  /// For a condition that varies along one axis: the part of its domain where it is, or is not, 0.
  [[nodiscard]] std::optional<Piecewise> where(bool holds) const;
  /// For the same: `yes` and `no`, which are defined on those two parts, as one.
  [[nodiscard]] std::optional<Piecewise> choose(const Piecewise& yes, const Piecewise& no) const;

  /// An opcode on integers or bools, without wrapping. An unary one ignores `other`.
  [[nodiscard]] std::optional<Piecewise> apply(flowrun_opcode opcode, const Piecewise& other) const;

  /// For an address in a dense array: its index along each axis.
  [[nodiscard]] std::optional<std::vector<Piecewise>> coordinates_in(const Shape& shape) const;

  /// The only axis along which it varies, or the first if it is constant.
  [[nodiscard]] std::optional<std::size_t> only_axis() const;

 private:
  [[nodiscard]] Piecewise with_line(std::size_t axis, Line line) const;
  [[nodiscard]] std::optional<Piecewise> is_negative() const;
  [[nodiscard]] std::optional<Piecewise> floor_divided(std::int64_t divisor) const;
  [[nodiscard]] std::optional<Piecewise> select(const Piecewise& yes, const Piecewise& no) const;

  std::vector<Line> lines_;
};

}  // namespace flowrun::plan
