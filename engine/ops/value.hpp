// What an expression evaluates to.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "ir/program.hpp"

namespace flowrun::ops {

/// In the order of Number's alternatives.
enum class NumberKind { boolean, integer, real };

inline NumberKind kind_of(const Number& number) { return static_cast<NumberKind>(number.index()); }

/// The `index` of a loop or an `each`, which runs from 0 to count - 1.
struct Counter {
  std::uint32_t id = 0;  ///< ir::Loop::counter or ir::Each::counter
  std::int64_t count = 0;

  bool operator==(const Counter&) const = default;
};

/// A weak scalar that depends on `index`.
struct VaryingNumber {
  ir::Varying compute;
  NumberKind kind = NumberKind::integer;  ///< of every result
  std::vector<Counter> counters;          ///< those that it reads
  int operations = 1;                     ///< that each result takes
};

struct None {};

struct Array {
  ir::ArrayId id = ir::none;
};

struct Value;

struct List {
  std::vector<Value> items;
  bool is_tuple = false;  ///< `+` joins tuples, as in shape(x) + (3,)
};

/// A Number is a weak scalar: like Python's, it takes the dtype of the array that it meets.
struct Value {
  std::variant<None, Number, VaryingNumber, std::string, DType, List, Array> content;

  /// Null where it holds something else.
  template <class Content>
  [[nodiscard]] const Content* as() const {
    return std::get_if<Content>(&content);
  }
  template <class Content>
  [[nodiscard]] bool is() const {
    return std::holds_alternative<Content>(content);
  }
};

inline Value integer_value(Integer whole) { return {Number{whole}}; }

/// What `index` stands for.
Value counter_value(const Counter& counter);

/// A tuple of integers.
Value shape_value(const Shape& shape);

/// Whether it is a Number or a VaryingNumber.
bool is_weak(const Value& value);

/// One for itself, and one for each item of its lists.
std::size_t weight_of(const Value& value);

/// Tuples are for shapes. A longer one cannot be computed, and as a stage it becomes an array.
inline constexpr std::size_t max_tuple_items = 1024;

/// For messages: "2.5", "the text 'wrap'", "a list of 3 items", "an array".
std::string describe(const Value& value);

/// The same where a number was expected, with the likely cause for a text.
std::string describe_non_number(const Value& value);

}  // namespace flowrun::ops
