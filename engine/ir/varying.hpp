// Numbers that the host works out before each launch, from the `index` of the loops around it.
//
// They compute as Python's do, with exact integers and 64-bit floats. Operations on constants give
// constants, so every plain number of a job is computed here.
#pragma once

#include <flowrun/plugin.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/number.hpp"

namespace flowrun::ir {

/// In the order of Number's alternatives.
enum class NumberKind : std::uint8_t { boolean, integer, real };
inline NumberKind kind_of(const Number& number) { return static_cast<NumberKind>(number.index()); }

bool is_true(const Number& number);
/// Without its fraction. What is beyond 65 bits, or NaN, stays beyond 64.
Integer whole_of(const Number& number);

/// The `index` of a loop or an `each`, which runs from 0 to count - 1.
struct Counter {
  std::uint32_t id = 0;
  std::int64_t count = 0;

  bool operator==(const Counter&) const = default;
};

/// The current value of every counter in the graph, by id.
using Counters = std::span<const std::int64_t>;

/// An immutable expression over counters. Where an operation fails on constants, building it throws
/// an Error for an invalid job; where it fails during the run, `at` throws one for a wrong result.
class Varying {
 public:
  struct Node;

  /// No number at all.
  Varying() = default;
  Varying(const Number& constant);
  Varying(Integer constant) : Varying(Number{constant}) {}
  explicit Varying(const Counter& counter);
  explicit Varying(std::shared_ptr<const Node> node) : node_(std::move(node)) {}

  explicit operator bool() const { return node_ != nullptr; }
  [[nodiscard]] const Node& node() const { return *node_; }

  [[nodiscard]] Number at(Counters counters) const;
  /// Of every value that it takes.
  [[nodiscard]] NumberKind kind() const;
  /// Null unless it is a constant.
  [[nodiscard]] const Number* fixed() const;
  [[nodiscard]] const std::vector<Counter>& counters() const;
  [[nodiscard]] bool reads(std::uint32_t counter) const;
  /// False only where no value of the counters makes it fail.
  [[nodiscard]] bool can_fail() const;
  /// How much an integer grows with each step of the counter, where that is always the same.
  [[nodiscard]] std::optional<Integer> slope(std::uint32_t counter) const;
  /// With that counter replaced.
  [[nodiscard]] Varying with(std::uint32_t counter, const Varying& value) const;

  /// Whether both are the same expression.
  bool operator==(const Varying& other) const;

 private:
  std::shared_ptr<const Node> node_;
};

/// An arithmetic, bitwise or comparing opcode, or a function of floats.
Varying compute(flowrun_opcode opcode, const Varying& a, const Varying& b = {});
/// Computes only the operand that it chooses.
Varying choose(const Varying& condition, const Varying& yes, const Varying& no);
/// As that kind of number; a float loses its fraction.
Varying converted(const Varying& value, NumberKind kind);
/// The value, which fails where `holds` is false. Each {} in the message stands for one of `shown`.
Varying required(const Varying& value, const Varying& holds, std::string message,
                 std::vector<Varying> shown = {});
/// `place` lies within the table, whose numbers are of one kind.
Varying look_up(std::vector<Number> table, const Varying& place);
/// 0 where the value fails.
Varying or_zero(const Varying& value);
Varying succeeds(const Varying& value);

inline Varying operator+(const Varying& a, const Varying& b) {
  return compute(FLOWRUN_OP_ADD, a, b);
}
inline Varying operator-(const Varying& a, const Varying& b) {
  return compute(FLOWRUN_OP_SUB, a, b);
}
inline Varying operator*(const Varying& a, const Varying& b) {
  return compute(FLOWRUN_OP_MUL, a, b);
}
inline Varying operator&(const Varying& a, const Varying& b) {
  return compute(FLOWRUN_OP_AND, a, b);
}
inline Varying operator<(const Varying& a, const Varying& b) {
  return compute(FLOWRUN_OP_LT, a, b);
}
inline Varying operator<=(const Varying& a, const Varying& b) {
  return compute(FLOWRUN_OP_LE, a, b);
}
inline Varying within(const Varying& value, Integer low, Integer high) {
  return (Varying(low) <= value) & (value <= high);
}

/// Its values in the passes where it does not fail: in all of them, or else in the first and the
/// last few of each loop. This serves to report early what every pass will check anyway.
std::vector<Number> sample_values(const Varying& value);

/// "add(mul(4, index0), 1)"
std::string to_text(const Varying& value);

}  // namespace flowrun::ir
