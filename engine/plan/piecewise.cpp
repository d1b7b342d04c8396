#include "plan/piecewise.hpp"

#include <algorithm>
#include <numeric>

namespace flowrun::plan {
namespace {

Line tidied(const Line& line) {
  Line tidy;
  for (Piece piece : line) {
    if (piece.end - piece.start == 1) piece.slope = 0;
    const auto continues = [](const Piece& rule, const Piece& part) {
      return rule.at(part.start) == part.first && rule.at(part.end - 1) == part.last();
    };
    const bool touches = !tidy.empty() && tidy.back().end == piece.start;
    if (touches && continues(tidy.back(), piece)) {
      tidy.back().end = piece.end;
    } else if (touches && continues(piece, tidy.back())) {
      tidy.back() = piece.part(tidy.back().start, piece.end);
    } else {
      tidy.push_back(piece);
    }
  }
  return tidy;
}

/// Calls `join` with the parts of two pieces wherever they overlap.
template <class Join>
Line zipped(const Line& left, const Line& right, const Join& join) {
  Line line;
  for (const Piece& a : left) {
    for (const Piece& b : right) {
      const std::int64_t start = std::max(a.start, b.start);
      const std::int64_t end = std::min(a.end, b.end);
      if (start < end) line.push_back(join(a.part(start, end), b.part(start, end)));
    }
  }
  return line;
}

/// The values of a function that never turns back along a piece, as flat pieces. Nothing for many.
template <class Function>
std::optional<Line> levels_of(const Line& line, const Function& function) {
  const std::size_t most_pieces = 2 * line.size() + 16;
  Line levels;
  for (const Piece& piece : line) {
    for (std::int64_t start = piece.start; start < piece.end; start = levels.back().end) {
      if (levels.size() == most_pieces) return std::nullopt;
      const std::int64_t level = function(piece.at(start));
      std::int64_t low = start + 1;
      for (std::int64_t high = piece.end; low < high;) {
        const std::int64_t middle = low + (high - low) / 2;
        const bool is_level = function(piece.at(middle)) == level;
        (is_level ? low : high) = is_level ? middle + 1 : middle;
      }
      levels.push_back({start, low, level, 0});
    }
  }
  return levels;
}

}  // namespace

ir::Reach range_of(const Line& line) {
  ir::Reach range{line[0].first, line[0].first};
  for (const Piece& piece : line) {
    range.lowest = std::min({range.lowest, piece.first, piece.last()});
    range.highest = std::max({range.highest, piece.first, piece.last()});
  }
  return range;
}

Piecewise::Piecewise(const Shape& grid) {
  for (const std::int64_t extent : grid) lines_.push_back({{0, extent, 0, 0}});
}

// All lines but the first begin at 0, so that equal functions compare equal.
Piecewise::Piecewise(std::vector<Line> lines) : lines_(std::move(lines)) {
  for (std::size_t axis = 1; axis < lines_.size(); ++axis) {
    const std::int64_t moved = lines_[axis][0].first;
    for (Piece& piece : lines_[axis]) piece.first -= moved;
    for (Piece& piece : lines_[0]) piece.first += moved;
  }
  for (Line& line : lines_) line = tidied(line);
}

ir::Reach Piecewise::range() const {
  ir::Reach sum;
  for (const Line& line : lines_) {
    sum.lowest += range_of(line).lowest;
    sum.highest += range_of(line).highest;
  }
  return sum;
}

std::optional<std::int64_t> Piecewise::fixed() const {
  return range().lowest == range().highest ? std::optional(first()) : std::nullopt;
}

std::int64_t Piecewise::first() const { return lines_[0][0].first; }

bool Piecewise::varies_along(std::size_t axis) const {
  return range_of(lines_[axis]).lowest != range_of(lines_[axis]).highest;
}

std::optional<std::size_t> Piecewise::only_axis() const {
  std::optional<std::size_t> found;
  for (std::size_t axis = 0; axis < lines_.size(); ++axis) {
    if (!varies_along(axis)) continue;
    if (found) return std::nullopt;
    found = axis;
  }
  return found.value_or(0);
}

std::optional<Line> Piecewise::along(std::size_t axis) const {
  if (!fixed() && only_axis() != axis) return std::nullopt;
  Line line = lines_[axis];
  for (Piece& piece : line) piece.first += axis == 0 ? 0 : first();
  return line;
}

Piecewise Piecewise::with_line(std::size_t axis, Line line) const {
  std::vector<Line> lines = (*this * 0).lines_;
  lines[axis] = std::move(line);
  return Piecewise(std::move(lines));
}

Piecewise Piecewise::constant(std::int64_t value) const {
  Line line = lines_[0];
  for (Piece& piece : line) piece = {piece.start, piece.end, value, 0};
  return with_line(0, std::move(line));
}

Piecewise Piecewise::index(std::size_t axis) const {
  Line line = lines_[axis];
  for (Piece& piece : line) piece = {piece.start, piece.end, piece.start, 1};
  return with_line(axis, std::move(line));
}

Piecewise Piecewise::operator+(const Piecewise& other) const {
  std::vector<Line> lines;
  lines.reserve(lines_.size());
  for (std::size_t axis = 0; axis < lines_.size(); ++axis) {
    lines.push_back(zipped(lines_[axis], other.lines_[axis], [](const Piece& a, const Piece& b) {
      return Piece{a.start, a.end, a.first + b.first, a.slope + b.slope};
    }));
  }
  return Piecewise(std::move(lines));
}

Piecewise Piecewise::operator*(std::int64_t factor) const {
  std::vector<Line> lines = lines_;
  for (Line& line : lines) {
    for (Piece& piece : line)
      piece = {piece.start, piece.end, piece.first * factor, piece.slope * factor};
  }
  return Piecewise(std::move(lines));
}

Piecewise Piecewise::within(const Piecewise& domain) const { return *this + domain * 0; }

std::optional<Piecewise> Piecewise::where(bool holds) const {
  const std::size_t axis = only_axis().value();
  Line line = levels_of(along(axis).value(), [](std::int64_t value) { return value; }).value();
  std::erase_if(line, [&](const Piece& piece) { return (piece.first != 0) != holds; });
  if (line.empty()) return std::nullopt;
  return with_line(axis, std::move(line)) * 0;
}

std::optional<Piecewise> Piecewise::choose(const Piecewise& yes, const Piecewise& no) const {
  const std::size_t axis = only_axis().value();
  std::optional<Line> line = yes.along(axis);
  const std::optional<Line> rest = no.along(axis);
  if (!line || !rest) return std::nullopt;
  line->insert(line->end(), rest->begin(), rest->end());
  std::sort(line->begin(), line->end());
  return with_line(axis, std::move(*line));
}

std::optional<Piecewise> Piecewise::select(const Piecewise& yes, const Piecewise& no) const {
  if (const auto holds = fixed()) return *holds != 0 ? yes : no;
  if (!only_axis()) return std::nullopt;
  return choose(yes.within(where(true).value()), no.within(where(false).value()));
}

std::optional<Piecewise> Piecewise::is_negative() const {
  if (range().highest < 0 || range().lowest >= 0) return constant(range().highest < 0 ? 1 : 0);
  const std::optional<std::size_t> axis = only_axis();
  if (!axis) return std::nullopt;
  auto line = levels_of(along(*axis).value(), [](std::int64_t value) { return value < 0 ? 1 : 0; });
  return line ? std::optional(with_line(*axis, std::move(*line))) : std::nullopt;
}

std::optional<Piecewise> Piecewise::floor_divided(std::int64_t divisor) const {
  const std::optional<std::size_t> axis = only_axis();
  if (!axis || divisor <= 0) return std::nullopt;
  if (divisor == 1) return *this;
  auto line = levels_of(along(*axis).value(), [&](std::int64_t value) {
    return value / divisor - (value % divisor < 0 ? 1 : 0);
  });
  return line ? std::optional(with_line(*axis, std::move(*line))) : std::nullopt;
}

std::optional<Piecewise> Piecewise::apply(flowrun_opcode opcode, const Piecewise& other) const {
  const auto by = [](const std::optional<Piecewise>& condition, const Piecewise& yes,
                     const Piecewise& no) {
    return condition ? condition->select(yes, no) : condition;
  };
  const auto less = [&] { return (*this - other).is_negative(); };
  const auto at_most = [&] { return (*this - other + -1).is_negative(); };
  switch (opcode) {
    case FLOWRUN_OP_ADD: return *this + other;
    case FLOWRUN_OP_SUB: return *this - other;
    case FLOWRUN_OP_NEG: return *this * -1;
    case FLOWRUN_OP_ABS: return by(is_negative(), *this * -1, *this);
    case FLOWRUN_OP_MIN: return by(less(), *this, other);
    case FLOWRUN_OP_MAX: return by(less(), other, *this);
    case FLOWRUN_OP_LT: return less();
    case FLOWRUN_OP_LE: return at_most();
    case FLOWRUN_OP_EQ:
    case FLOWRUN_OP_NE: {
      const auto below = less();
      const auto up_to = at_most();
      if (!below || !up_to) return std::nullopt;
      return opcode == FLOWRUN_OP_EQ ? *up_to - *below : *below - *up_to + 1;
    }
    case FLOWRUN_OP_MUL: {
      if (!other.fixed()) return fixed() ? other.apply(opcode, *this) : std::nullopt;
      const Integer size = std::max(std::abs(range().lowest), std::abs(range().highest));
      if (size * std::abs(other.first()) > largest) return std::nullopt;
      return *this * other.first();
    }
    case FLOWRUN_OP_FLOORDIV:
    case FLOWRUN_OP_MOD: {
      std::optional<Piecewise> quotient = floor_divided(other.fixed().value_or(0));
      if (!quotient || opcode == FLOWRUN_OP_FLOORDIV) return quotient;
      return *this - *quotient * other.first();
    }
    default: return std::nullopt;
  }
}

// Each line must move along one axis of the array, and together they must never carry into the
// next.
std::optional<std::vector<Piecewise>> Piecewise::coordinates_in(const Shape& shape) const {
  const Strides strides = dense_strides(shape);
  std::vector<Piecewise> coordinates;
  for (const std::int64_t start : unravel(first(), shape)) coordinates.push_back(constant(start));
  for (std::size_t axis = 0; axis < lines_.size(); ++axis) {
    if (!varies_along(axis)) continue;
    Line line = lines_[axis];
    std::int64_t unit = 0;
    for (Piece& piece : line) {
      piece.first -= lines_[axis][0].first;
      unit = std::gcd(unit, std::gcd(piece.first, piece.slope));
    }
    std::size_t moved = 0;
    while (moved < shape.size() && (shape[moved] == 1 || unit % strides[moved] != 0)) ++moved;
    if (moved == shape.size()) return std::nullopt;
    for (Piece& piece : line) {
      piece = {piece.start, piece.end, piece.first / strides[moved], piece.slope / strides[moved]};
    }
    coordinates[moved] = coordinates[moved] + with_line(axis, std::move(line));
  }
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const ir::Reach reached = coordinates[axis].range();
    if (reached.lowest < 0 || reached.highest >= shape[axis]) return std::nullopt;
  }
  return coordinates;
}

}  // namespace flowrun::plan
