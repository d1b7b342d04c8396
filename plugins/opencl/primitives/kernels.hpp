// A module's kernels once compiled, and one launch's use of them.
#pragma once

#include <stdexcept>
#include <variant>

#include "render/module.hpp"
#include "runtime/context.hpp"
#include "runtime/traps.hpp"

namespace flowrun::opencl {

/// The driver runs a compiled kernel only in smaller groups than it was written for.
struct GroupTooLarge : std::runtime_error {
  explicit GroupTooLarge(std::int64_t its_limit)
      : std::runtime_error("a work-group is too large"), limit(its_limit) {}
  std::int64_t limit;
};

class Kernels {
 public:
  /// Throws GroupTooLarge, or sdk::Refused where the device cannot compile them.
  Kernels(Context& context, const Module& module);

 private:
  friend class Call;

  std::map<std::string, OwnedKernel, std::less<>> by_name_;
  std::vector<Argument> arguments_;
  Target target_;
  std::size_t index_bytes_;
  std::uint32_t poisons_;
};

class Call {
 public:
  /// What follows a kernel's PARAMETERS: a buffer, which may be null, or an Index.
  using Extra = std::variant<cl_mem, std::int64_t>;

  Call(Context& context, const Kernels& kernels, const flowrun_launch& launch);

  /// Another piece of working memory, or null for no bytes. They are the context's first pieces.
  cl_mem scratch(std::int64_t bytes);
  static constexpr std::size_t most_scratch = 5;
  /// Sets each word of the first `bytes`.
  void clear(cl_mem memory, std::int64_t bytes, std::uint32_t word = 0);
  /// On a GPU each item is a work-item. On a CPU a work-item takes a run of them.
  void run(std::string_view kernel, std::int64_t items, const std::vector<Extra>& extras = {});

 private:
  void set(cl_kernel kernel, cl_uint position, const Argument& argument, std::int64_t items) const;

  Context& context_;
  const Kernels& kernels_;
  const flowrun_launch& launch_;
  std::size_t pieces_ = 0;
  TrapLog::Slot trap_slot_{};
};

/// The most work-items that a launch has on a CPU.
std::int64_t cpu_work_items(const Target& target);

/// A buffer that holds those values.
template <typename Value>
Buffer table_of(Context& context, const std::vector<Value>& values) {
  Buffer table = context.allocate(values.size() * sizeof(Value));
  context.upload(table.memory.get(), 0, values.data(), table.bytes);
  return table;
}

}  // namespace flowrun::opencl
