// The built-in primitives, each in the file of its name.
#pragma once

#include <functional>

#include "primitives/kernels.hpp"
#include "render/program.hpp"

namespace flowrun::opencl {

/// What a primitive is prepared for.
struct Setting {
  Context& context;
  Target target;
  std::vector<flowrun_slot> slots;
  std::string* listing = nullptr;  ///< takes the text of each program, which is then not compiled
};

/// How many lanes a CPU's inner loop has: a few arrays of them fit its first cache.
inline constexpr std::int64_t cpu_lanes = 512;

std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_map& map);
std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_reduce& reduce);
std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_scan& scan);
std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_scatter& scatter);
std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_stencil& stencil);
std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_sort& sort);
std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_matmul& matmul);

/// A primitive whose launch is `steps`, which runs kernels of one module.
using Steps = std::function<void(Call& call)>;
std::unique_ptr<Prepared> compile(const Setting& setting, const Module& module, Steps steps);

}  // namespace flowrun::opencl
