// What an expression evaluates to.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "ir/program.hpp"

namespace flowrun::ops {

using ir::is_true;
using ir::kind_of;
using ir::NumberKind;
using ir::Varying;
using ir::whole_of;

struct None {};

struct Array {
  ir::ArrayId id = ir::none;
};

struct Value;

struct List {
  std::vector<Value> items;
  bool is_tuple = false;  ///< `+` joins tuples, as in shape(x) + (3,)
};

/// A Number is a weak scalar: like Python's, it takes the dtype of the array that it meets. So is a
/// Varying, which here always depends on `index`.
struct Value {
  std::variant<None, Number, Varying, std::string, DType, List, Array> content;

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

/// A Number where it is a constant.
Value weak_value(const Varying& number);
/// Of a weak scalar.
Varying as_varying(const Value& weak);
NumberKind weak_kind(const Value& weak);
/// The kind of plain number that a dtype holds.
NumberKind kind_of(DType dtype);

/// A tuple of integers.
Value shape_value(const Shape& shape);

/// Whether it is a Number or a Varying.
bool is_weak(const Value& value);
bool all_weak(std::span<const Value> values);

/// Throws for an integer that neither int64 nor uint64 holds.
void require_64_bits(const Number& number);

/// A length that may be written in terms of `index`, but must not change with it.
struct Run {
  Varying start;  ///< fails in a pass whose length differs
  std::int64_t length = 0;
};
Run steady_run(const Varying& start, const Varying& length, std::string_view what);

/// One for itself, and one for each item of its lists.
std::size_t weight_of(const Value& value);

/// Tuples are for shapes. A longer one cannot be computed, and as a stage it becomes an array.
inline constexpr std::size_t max_tuple_items = 1024;

/// For messages: "2.5", "the text 'wrap'", "a list of 3 items", "an array".
std::string describe(const Value& value);

/// The same where a number was expected, with the likely cause for a text.
std::string describe_non_number(const Value& value);

}  // namespace flowrun::ops
