#include "source/probe.hpp"

#include <fmt/core.h>

namespace flowrun::opencl {

std::string answer_with(std::string_view expression) {
  return fmt::format("  *flowrun_answers++ = {};\n", expression);
}

std::vector<cl_uint> run_probe(Context& context, const Unit& unit, std::string_view statements,
                               std::size_t count) {
  const std::string text =
      fmt::format("{}\n\n__kernel void flowrun_probe(__global uint* flowrun_answers) {{\n{}}}\n",
                  unit.text, statements);
  const OwnedKernel kernel =
      kernel_named(build_unit(context, {text, unit.options}), "flowrun_probe");
  std::vector<cl_uint> answers(count);
  const Buffer buffer = context.allocate(count * sizeof(cl_uint));
  cl_mem memory = buffer.memory.get();
  check(clSetKernelArg(kernel.get(), 0, sizeof(cl_mem), &memory), "set an argument");
  context.enqueue(kernel.get(), {}, nullptr);
  context.download(answers.data(), memory, 0, buffer.bytes);
  return answers;
}

}  // namespace flowrun::opencl
