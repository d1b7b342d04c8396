// The built-in primitives: choosing one by name, and what they share to compile and launch their
// kernels. Each has the file of its name.
#pragma once

#include <flowrun/batched_scatter.h>
#include <flowrun/images.h>
#include <flowrun/numerics.h>

#include <flowrun/product.hpp>
#include <functional>
#include <stdexcept>
#include <variant>

#include "render/module.hpp"
#include "render/program.hpp"
#include "runtime/context.hpp"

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

  [[nodiscard]] const flowrun_launch& launch() const { return launch_; }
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

/// What a primitive is prepared for.
struct Setting {
  Context& context;
  Target target;
  std::vector<flowrun_slot> slots;
  std::string* listing = nullptr;  ///< takes the text of each program, which is then not compiled
};

/// How many lanes a CPU's inner loop has: a few arrays of them fit its first cache.
inline constexpr std::int64_t cpu_lanes = 512;
/// What a CPU's work-item may keep on its stack, which also fits the second cache.
inline constexpr std::int64_t cpu_private_bytes = 256 << 10;

std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_map& map);
std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_reduce& reduce);
std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_rowwise& rowwise);
std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_iterate& iterate);
std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_scan& scan);
std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_batched_scatter& batched);
std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_stencil& stencil);
std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_sort& sort);
std::unique_ptr<Prepared> prepare(const Setting& setting, const sdk::Product& product);
std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_label& label);
std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_distance& distance);
std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_watershed& watershed);
std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_fft& given);
std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_linalg& linalg);
std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_fit& fit);
std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_sosfilt& filter);
std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_peaks& peaks);
std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_mend& mend);
std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_backproject& back);

/// A primitive whose launch is `steps`, which runs kernels of one module.
using Steps = std::function<void(Call& call)>;
std::unique_ptr<Prepared> compile(const Setting& setting, const Module& module, Steps steps);

/// Adds the accumulator's State and functions, with `suffix` on each name.
void add_combiner(Module& module, flowrun_combine combine, flowrun_dtype dtype,
                  const std::string& suffix);

/// At least the size of its State, and a multiple of 8.
std::int64_t state_bytes(flowrun_combine combine, flowrun_dtype dtype);

/// Adds prelude.cl#exchange for `type`, with `suffix` on its function's name.
void add_exchange(Module& module, const std::string& type, const std::string& suffix = "");

/// Throws sdk::Refused with what the device lacks or this plugin does not know.
void require_builtin_support(Context& context, const flowrun_primitive& primitive);

std::unique_ptr<Prepared> prepare_builtin(Context& context, const flowrun_primitive& primitive);

/// The programs that prepare_builtin would compile.
std::string builtin_source(Context& context, const flowrun_primitive& primitive);

}  // namespace flowrun::opencl
