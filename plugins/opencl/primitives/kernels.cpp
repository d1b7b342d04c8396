#include "primitives/kernels.hpp"

#include <algorithm>
#include <flowrun/status.hpp>
#include <utility>

namespace flowrun::opencl {
namespace {

std::string options_for(const Traits& traits) {
  std::string options = "-cl-std=CL1.2 -w";
  if (traits.rounds_divide_and_sqrt) options += " -cl-fp32-correctly-rounded-divide-sqrt";
  // Oclgrind does not know all that its own optimiser emits.
  if (traits.is_oclgrind) options += " -cl-opt-disable";
  return options;
}

void set_bytes(cl_kernel kernel, cl_uint position, std::size_t size, const void* value) {
  check(clSetKernelArg(kernel, position, size, value), "pass an argument to a built-in kernel");
}

void set_memory(cl_kernel kernel, cl_uint position, cl_mem memory) {
  set_bytes(kernel, position, sizeof(cl_mem), &memory);
}

}  // namespace

Kernels::Kernels(Context& context, const Module& module)
    : arguments_(module.arguments()),
      target_(module.target()),
      index_bytes_(module.index_bytes()),
      poisons_(module.poisons()) {
  const Build build =
      context.device().build(module.text(), options_for(target_.traits), context.cache_folder());
  if (!build.program)
    throw sdk::Refused("the driver cannot compile a built-in kernel: " + build.log);
  cl_uint count = 0;
  check(clCreateKernelsInProgram(build.program.get(), 0, nullptr, &count), "list kernels");
  std::vector<cl_kernel> handles(count);
  check(clCreateKernelsInProgram(build.program.get(), count, handles.data(), nullptr),
        "create kernels");
  for (OwnedKernel& kernel : std::vector<OwnedKernel>(handles.begin(), handles.end())) {
    const std::string name = query_text([&](std::size_t size, void* into, std::size_t* wanted) {
      return clGetKernelInfo(kernel.get(), CL_KERNEL_FUNCTION_NAME, size, into, wanted);
    });
    std::size_t limit = 0;
    check(clGetKernelWorkGroupInfo(kernel.get(), context.device().id(), CL_KERNEL_WORK_GROUP_SIZE,
                                   sizeof limit, &limit, nullptr),
          "query a kernel");
    if (std::cmp_less(limit, target_.group))
      throw GroupTooLarge(power_of_two_below(static_cast<std::int64_t>(limit)));
    by_name_.emplace(name, std::move(kernel));
  }
}

Call::Call(Context& context, const Kernels& kernels, const flowrun_launch& launch)
    : context_(context), kernels_(kernels), launch_(launch) {
  if (kernels.poisons_ != 0) trap_slot_ = context.traps().claim(launch.tag, kernels.poisons_);
}

cl_mem Call::scratch(std::int64_t bytes) {
  return bytes == 0 ? nullptr : context_.scratch(pieces_++, bytes).memory.get();
}

void Call::clear(cl_mem memory, std::int64_t bytes, std::uint32_t word) {
  context_.clear(memory, bytes, word, launch_.seconds);
}

// Narrow values are the first bytes of wide ones, as in flowrun_scalar.
void Call::set(cl_kernel kernel, cl_uint position, const Argument& argument,
               std::int64_t items) const {
  const std::size_t bytes = bytes_of(argument.dtype);
  switch (argument.kind) {
    case Argument::Kind::input:
    case Argument::Kind::output:
      return set_memory(kernel, position, memory_of(launch_.bindings[argument.value]));
    case Argument::Kind::start: {
      const cl_ulong start = launch_.bindings[argument.value].offset * bytes;
      return set_bytes(kernel, position, sizeof start, &start);
    }
    case Argument::Kind::offset:
      return set_bytes(kernel, position, bytes, &launch_.bindings[argument.value].offset);
    case Argument::Kind::param:
      return set_bytes(kernel, position, bytes, &launch_.params[argument.value]);
    case Argument::Kind::constant: return set_bytes(kernel, position, bytes, &argument.value);
    case Argument::Kind::index:
      return set_bytes(kernel, position, kernels_.index_bytes_, &argument.value);
    case Argument::Kind::items: return set_bytes(kernel, position, kernels_.index_bytes_, &items);
    case Argument::Kind::traps: return set_memory(kernel, position, trap_slot_.words);
    case Argument::Kind::trap_slot: return set_bytes(kernel, position, bytes, &trap_slot_.number);
  }
}

void Call::run(std::string_view kernel, std::int64_t items, const std::vector<Extra>& extras) {
  cl_kernel handle = kernels_.by_name_.find(kernel)->second.get();
  cl_uint position = 0;
  for (const Argument& argument : kernels_.arguments_) set(handle, position++, argument, items);
  for (const Extra& extra : extras) {
    if (const auto* index = std::get_if<std::int64_t>(&extra)) {
      set_bytes(handle, position++, kernels_.index_bytes_, index);
    } else {
      set_memory(handle, position++, std::get<cl_mem>(extra));
    }
  }
  const Target& target = kernels_.target_;
  Range range;
  range.local[0] = target.group;
  range.global[0] =
      target.is_cpu ? std::min(items, cpu_work_items(target)) : round_up(items, target.group);
  context_.enqueue(handle, range, launch_.seconds);
}

std::int64_t cpu_work_items(const Target& target) { return 8 * target.busy_items(); }

}  // namespace flowrun::opencl
