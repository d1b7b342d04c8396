// A job's arguments, matched with the kernel's own parameters and converted to their types.
#pragma once

#include <flowrun/source.h>

#include "core/host_array.hpp"
#include "ir/kernel_call.hpp"

namespace flowrun::kernel {

struct Argument {
  const flowrun_parameter& parameter;
  const ir::KernelArgument& stated;
  std::size_t operand = 0;  ///< its place among the `array` and `inout` arguments
  std::size_t result = 0;   ///< its place among the `out` and `inout` arguments

  [[nodiscard]] bool is(ir::KernelArgument::Kind kind) const { return stated.kind == kind; }
  [[nodiscard]] bool is_result() const;
  /// An `out` without `fill`.
  [[nodiscard]] bool must_be_written() const;
  /// Whether an item has elements that a kernel need not write: a struct, or a 3-vector.
  [[nodiscard]] bool has_padding() const { return parameter.lanes != parameter.width; }
  /// Of the array behind a pointer.
  [[nodiscard]] ArrayType array_type() const;
  [[nodiscard]] std::int64_t item_bytes() const;
  /// The parts of an item that the kernel must write. Each counts as written if any of it is.
  [[nodiscard]] std::vector<flowrun_span> spans() const;

  /// The stated numbers, as elements of the parameter's dtype. Throws where one does not fit.
  [[nodiscard]] HostArray numbers_at(ir::Counters counters) const;
  /// The bytes of a value parameter, from its elements in any dtype. Throws likewise.
  [[nodiscard]] std::vector<std::byte> value_from(const HostArray& elements) const;
  [[nodiscard]] flowrun_scalar fill_at(ir::Counters counters) const;
  [[nodiscard]] std::int64_t local_bytes(std::int64_t group_size) const;
};

/// One per parameter, in the kernel's order. Throws an Error for a mismatch, and backend::Refusal
/// for an array that is too large for this device.
std::vector<Argument> match_arguments(const ir::KernelCall& call, const flowrun_kernel& kernel);

/// Throws an Error where the job gives no `global`, and the first result's shape is not the only
/// range that it could mean. `usage` may be null.
void require_unambiguous_range(const ir::KernelRange& range, std::span<const Argument> arguments,
                               const flowrun_usage* usage);

}  // namespace flowrun::kernel
