// The built-in primitives, as <flowrun/plugin.h> defines them but over the arrays of a graph.
#pragma once

#include <variant>

#include "ir/primitives/backproject.hpp"
#include "ir/primitives/fft.hpp"
#include "ir/primitives/images.hpp"
#include "ir/primitives/iterate.hpp"
#include "ir/primitives/linalg.hpp"
#include "ir/primitives/map.hpp"
#include "ir/primitives/matmul.hpp"
#include "ir/primitives/product.hpp"
#include "ir/primitives/reduce.hpp"
#include "ir/primitives/rowwise.hpp"
#include "ir/primitives/scan.hpp"
#include "ir/primitives/scatter.hpp"
#include "ir/primitives/signals.hpp"
#include "ir/primitives/sort.hpp"
#include "ir/primitives/stencil.hpp"

namespace flowrun::ir {

template <HasRules... Kinds>
using OneOf = std::variant<Kinds...>;

using Primitive =
    OneOf<Map, Reduce, Rowwise, Iterate, Scan, Scatter, Stencil, Sort, Matmul, Product, Label,
          Distance, Watershed, Fft, Linalg, Fit, Sosfilt, Peaks, Mend, BackProject>;

// The rules of ir/rules.hpp that many callers need, for a primitive of any kind.
const char* name_of(const Primitive& primitive);
std::vector<ProgramUse> programs_of(Primitive& primitive);
std::vector<const Program*> programs_of(const Primitive& primitive);
std::vector<ArrayId*> dense_operands(Primitive& primitive);
std::vector<ArrayId> dense_operands(const Primitive& primitive);
std::vector<ArrayType> result_types(const Primitive& primitive, Types arrays);
double work_of(const Primitive& primitive);

/// Every place where it names an array that it reads.
std::vector<ArrayId*> operand_places(Primitive& primitive);

bool can_trap(const Primitive& primitive);

/// Throws std::logic_error where the primitive breaks a rule of the ABI.
void verify(const Primitive& primitive, std::span<const ArrayId> results, Types arrays);

/// A primitive in the ABI's form, with its axes merged where that changes nothing.
class Descriptor : public Encoder {
 public:
  /// Verifies the primitive, so that backends can rely on the ABI's rules.
  Descriptor(Primitive primitive, std::span<const ArrayId> results, Types arrays);

  /// One per slot.
  [[nodiscard]] const std::vector<Argument>& arguments() const { return arguments_; }
  /// What a launch would bind if every array began at the start of its buffer.
  [[nodiscard]] std::vector<flowrun_binding> nominal_bindings() const;

  /// The primitive for launches whose offsets are as well aligned as these bindings'. Valid until
  /// the next call.
  const flowrun_primitive& aligned_like(std::span<const flowrun_binding> bindings);

  /// Equal for descriptors that differ only in what a launch binds.
  [[nodiscard]] const std::string& identity() const { return identity_; }

  [[nodiscard]] std::vector<flowrun_scalar> params(Counters counters) const;

  /// The site of the instruction that a trap names, or none.
  [[nodiscard]] SiteId site_of(std::uint32_t instruction) const {
    return instruction < sites_.size() ? sites_[instruction] : none;
  }

 private:
  std::vector<SiteId> sites_;
  flowrun_primitive encoded_{};
};

/// The alignment that a descriptor promises for a bound offset. Few values, so few compilations.
std::uint32_t alignment_of(std::int64_t offset);

}  // namespace flowrun::ir
