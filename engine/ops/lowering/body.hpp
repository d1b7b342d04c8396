// One scalar program under construction, with bounds on each of its integers.
#pragma once

#include "ops/lowering/term.hpp"
#include "ops/lowering/view.hpp"

namespace flowrun::ops {

/// A varying number that may fail in some passes, which matters only where its value is used.
struct Guarded {
  Guarded() = default;
  explicit Guarded(const Varying& number)
      : failing(number.can_fail() ? number : Varying()),
        value(failing ? ir::or_zero(number) : number) {}

  Varying failing;  ///< none where it cannot fail
  Varying value;    ///< 0 where it fails
};

/// What a trap will say.
struct Complaint {
  std::string cause;
  std::string remedy;
};

/// A computed index along an axis that the gathered view no longer has.
struct Pick {
  Term index;  ///< from 0 to extent - 1, also where it is poisoned
  std::int64_t extent = 0;
  std::int64_t stride = 0;
};

class Body {
 public:
  Body(Context& context, const Shape& extents);
  Body(const Body&) = delete;
  Body& operator=(const Body&) = delete;

  [[nodiscard]] Context& context() const { return context_; }
  [[nodiscard]] const Shape& extents() const { return builder_.extents(); }
  [[nodiscard]] const ir::Program& program() const { return builder_.program(); }
  [[nodiscard]] ir::Instruction instruction(Term term) const;
  [[nodiscard]] Interval range_of(Term term) const { return ranges_[term.id]; }

  Term add(const ir::Instruction& instruction);
  Term constant(DType dtype, const Number& number);
  Term param(DType dtype, const ir::Varying& number);
  /// The index along one axis, in a dtype that holds four times `reach`.
  Term index(std::size_t axis, std::int64_t reach);
  /// The row-major position.
  Term position();
  /// Where the view's element lies in its array, as int64.
  Term address(const View& view);
  /// Philox bits for this position, counted from `first`, as uint32 or uint64.
  Term random(DType dtype, const Draw& draw, std::uint32_t stream);

  /// As ir::ProgramBuilder::access, for copying another program's instructions.
  Term access(flowrun_opcode opcode, DType dtype, const ir::Access& from, ir::ValueId a = ir::none,
              ir::ValueId b = ir::none);

  /// Views are broadcast to the extents.
  Term load(const View& view);
  Term load(ir::ArrayId array) { return load(view_of(array, context_)); }
  Term gather(const View& view, const std::vector<Pick>& picks);
  /// With that axis of the view, which has one for each of the extents, read at `index`.
  Term gather(const View& view, std::size_t axis, Term index);
  /// An element of an array with one axis.
  Term look_up(const View& table, Term index);
  /// A weak scalar, which must fit the dtype, or an array, which is promoted to it.
  Term operand(const Value& value, DType dtype);

  /// Integer arithmetic that traps at an overflow, unless the stage wraps. `b` may be left empty.
  Term checked(flowrun_opcode opcode, Term a, Term b, std::string_view operation);
  /// A cast that traps likewise.
  Term convert(Term value, DType dtype);
  /// The value, poisoned where `holds` is false.
  Term require(Term value, Term holds, const Complaint& complaint);
  Term require(Term value, const Guarded& guard);
  /// Makes the value's faults count once it is stored, whoever reads it.
  Term commit(Term value);
  /// Narrows the bounds to what the caller has proved.
  Term assume(Term value, const Interval& range);

  /// Appends a Map of that value; where it only repeats an array, that array serves.
  ir::ArrayId store(Term value);
  ir::ArrayId store_anew(Term value);
  Value result(Term value) { return {Array{store(value)}}; }

 private:
  Term bounded(ir::ValueId id, const Interval& range);
  [[nodiscard]] Interval derived_range(const ir::Instruction& instruction) const;
  Term read(flowrun_opcode opcode, const View& view, std::int64_t span, ir::ValueId further);

  Context& context_;
  ir::ProgramBuilder builder_;
  std::vector<Interval> ranges_;
};

ir::SiteId add_site(const Complaint& complaint, Context& context);

/// "integer overflow in a uint16 subtraction", and what to do about it.
Complaint overflow_complaint(DType dtype, std::string_view operation);

/// Appends the primitive, which makes those arrays.
void emit(ir::Primitive primitive, std::vector<ir::ArrayId> results, Context& context);
ir::ArrayId emit(ir::Primitive primitive, ArrayType result, Context& context);

/// The report gets the warning, with their sum in place of its {}, unless all counts are 0.
void warn_of(const Value& counts, std::string warning, Context& context);

/// The number or array, for which `condition` must hold: a formula in `x` whose bools broadcast to
/// its shape. Throws where it is known not to, and otherwise the result traps where it does not.
Value required(const Value& x, std::string_view condition, const Complaint& complaint,
               Context& context);

/// An array with that number everywhere.
ir::ArrayId filled(const ArrayType& type, const Number& number, Context& context);

using Terms = std::span<const Term>;

/// One Map over the broadcast operands, each taken in `dtype`.
Value map_operands(const std::vector<Value>& operands, DType dtype, Context& context,
                   const std::function<Term(Terms)>& formula);

}  // namespace flowrun::ops
