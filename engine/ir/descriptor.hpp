// A primitive in the ABI's form, with its axes merged where that changes nothing.
#pragma once

#include <deque>
#include <string>

#include "ir/primitives.hpp"

namespace flowrun::ir {

class Descriptor {
 public:
  /// What a launch binds to one slot.
  struct Argument {
    ArrayId array = none;  ///< none for INDEX and RANDOM
    std::int64_t offset = 0;
    Varying shift;
  };

  /// `arrays` gives the dtype of each ArrayId. Throws std::logic_error where the primitive is
  /// malformed.
  Descriptor(Primitive primitive, std::span<const ArrayId> results,
             std::span<const ArrayType> arrays);
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  /// One per slot.
  [[nodiscard]] const std::vector<Argument>& arguments() const { return arguments_; }

  /// The primitive for launches whose offsets are as well aligned as these bindings'. Valid until
  /// the next call.
  const flowrun_primitive& aligned_like(std::span<const flowrun_binding> bindings);

  /// Equal for descriptors that differ only in what a launch binds.
  [[nodiscard]] const std::string& identity() const { return identity_; }

  [[nodiscard]] std::vector<flowrun_scalar> params(Counters counters) const;

  /// The site of the instruction that a trap names.
  [[nodiscard]] SiteId site_of(std::uint32_t instruction) const;

 private:
  struct EncodedProgram {
    std::vector<flowrun_instruction> instructions;
    std::vector<flowrun_access> accesses;
    flowrun_program program{};
  };

  std::uint32_t add_slot(DType dtype, Argument argument);
  std::uint32_t add_dense(ArrayId array, std::span<const ArrayType> arrays);
  const flowrun_program* add_program(const Program& program);
  void encode(const Map& map, std::span<const std::uint32_t> slots);
  void encode(const Reduce& reduce, std::span<const std::uint32_t> slots);
  void encode(const Scan& scan, std::span<const std::uint32_t> slots);
  void encode(const Scatter& scatter, std::span<const std::uint32_t> slots);
  void encode(const Stencil& stencil, std::span<const std::uint32_t> slots);
  void encode(const Sort& sort, std::span<const std::uint32_t> slots);
  void encode(const Matmul& matmul, std::span<const std::uint32_t> slots);
  template <class... Fields>
  void identify(const Fields&... fields);

  Primitive primitive_;
  std::vector<Argument> arguments_;
  std::vector<std::pair<DType, Varying>> params_;
  std::string identity_;

  std::vector<flowrun_slot> slots_;
  std::deque<EncodedProgram> programs_;
  std::vector<flowrun_store> stores_;
  std::vector<flowrun_accumulator> accumulators_;
  std::vector<flowrun_window> windows_;
  std::variant<flowrun_map, flowrun_reduce, flowrun_scan, flowrun_scatter, flowrun_stencil,
               flowrun_sort, flowrun_matmul>
      detail_;
  flowrun_primitive encoded_{};
};

/// The alignment that a descriptor promises for a bound offset. Few values, so few compilations.
std::uint32_t alignment_of(std::int64_t offset);

}  // namespace flowrun::ir
