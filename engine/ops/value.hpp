// What an expression evaluates to.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/interval.hpp"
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
  bool is_date = false;  ///< float64 seconds since 1970, which are written as dates
};

/// Distinct and sorted, so that their positions compare as they do.
using Words = std::shared_ptr<const std::vector<std::string>>;

/// Texts, as int32 positions among `words`.
struct TextArray {
  ir::ArrayId codes = ir::none;
  Words words;
};

struct Context;
struct Value;

/// Named values: the results of a group or of a function that has several, or a table's columns.
struct Record {
  std::vector<std::string> names;
  std::vector<Value> items;
  /// The items are then an Array or a TextArray each, with first axes of one length.
  bool is_table = false;
  std::string owner;  ///< for messages: the stage whose results these are, if any

  /// Null where it has no such name.
  [[nodiscard]] const Value* find(std::string_view name) const;
  /// Throws an Error that lists the names.
  [[nodiscard]] const Value& at(std::string_view name) const;
  /// Replaces an item, or adds one at the end.
  void set(const std::string& name, Value item);
};

/// One of the job's functions.
struct Callable {
  std::string name;
  std::vector<std::string> parameters;
  /// Lowers its body into the context's block. The last arguments are named by `keywords`.
  std::function<Value(std::vector<Value> arguments, const std::vector<std::string>& keywords,
                      Context&)>
      call;
};

/// The real and the imaginary part: two weak scalars, or two arrays of one float type.
struct Complex {
  std::vector<Value> parts;
};

/// An array of a dtype that backends lack, as files and kernels hold it: the uint16 bits of
/// float16, or complex numbers with a last axis for their parts. Expressions see the latter as a
/// Complex.
struct Packed {
  DType dtype = DType::float16;
  ir::ArrayId array = ir::none;
};

/// The rows of an array or a table where a mask is true, before they are picked out. Only
/// ops/masked.hpp computes with it.
struct Masked {
  std::vector<Value> parts;  ///< just one, whose first axes are the mask's
  ir::ArrayId mask = ir::none;
  Varying length;  ///< optional: the mask is true for so many first rows

  [[nodiscard]] const Value& whole() const;
};

struct List {
  std::vector<Value> items;
  bool is_tuple = false;  ///< `+` joins tuples, as in shape(x) + (3,)
};

/// A Number is a weak scalar: like Python's, it takes the dtype of the array that it meets. So is a
/// Varying, which here always depends on `index`.
struct Value {
  std::variant<None, Number, Varying, std::string, DType, List, Array, TextArray, Record, Complex,
               Packed, Masked, std::shared_ptr<const Callable>>
      content;

  /// Null where it holds something else.
  template <class Content>
  [[nodiscard]] const Content* as() const {
    return std::get_if<Content>(&content);
  }
  template <class Content>
  [[nodiscard]] bool is() const {
    return std::holds_alternative<Content>(content);
  }
  [[nodiscard]] const Record* table() const {
    return is<Record>() && as<Record>()->is_table ? as<Record>() : nullptr;
  }
  [[nodiscard]] const Callable* callable() const {
    const auto* shared = as<std::shared_ptr<const Callable>>();
    return shared == nullptr ? nullptr : shared->get();
  }
};

/// The value with other arrays in the place of its own, in order. Lists are left as they are.
Value map_arrays(Value value, const std::function<ir::ArrayId(ir::ArrayId)>& replace);
Value with_arrays(const Value& value, std::span<const ir::ArrayId> arrays);
std::vector<ir::ArrayId> arrays_of(const Value& value);

/// The part of a record that a dotted name selects. Throws an Error for any other value.
Value attribute_of(Value owner, std::string_view name);

/// Whether it is an array of dates, or a selection from one.
bool holds_dates(const Value& value);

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

/// The least and the greatest value of an integer in any turn, with 0 where it fails. Nothing where
/// there are too many turns to try.
std::optional<Interval> bounds_of(const Varying& number);
inline constexpr std::int64_t most_tried_turns = 1 << 22;

/// A length that may be written in terms of `index`. One that changes with it is a size that
/// depends on values.
struct Run {
  Varying start;  ///< fails in a pass whose length differs
  std::int64_t length = 0;
};
Run steady_run(const Varying& start, const Varying& length, std::string_view what,
               Context& context);

/// One for itself, and one for each item of its lists.
std::size_t weight_of(const Value& value);

/// Tuples are for shapes. A longer one cannot be computed, and as a stage it becomes an array.
inline constexpr std::size_t max_tuple_items = 1024;

/// For messages: "2.5", "the text 'wrap'", "a list of 3 items", "an array".
std::string describe(const Value& value);

/// The same where a number was expected, with the likely cause for a text.
std::string describe_non_number(const Value& value);

}  // namespace flowrun::ops
