#include "launch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <flowrun/dtype.hpp>

#include "render/module.hpp"
#include "source/launch.hpp"

namespace flowrun::opencl {
namespace {

std::string truthful_sizes(const flowrun_range& range) {
  return fmt::format(
      "size_t flowrun_global_size(uint d) {{\n"
      "  return d == 0 ? {0}UL : d == 1 ? {1}UL : d == 2 ? {2}UL : 1;\n"
      "}}\n"
      "size_t flowrun_global_linear_id(void) {{\n"
      "  return ((get_global_id(2) - get_global_offset(2)) * {1}UL + get_global_id(1) -\n"
      "          get_global_offset(1)) * {0}UL + get_global_id(0) - get_global_offset(0);\n"
      "}}\n"
      "#undef get_global_size\n#define get_global_size flowrun_global_size\n"
      "#undef get_global_linear_id\n#define get_global_linear_id flowrun_global_linear_id\n",
      range.global[0], range.global[1], range.global[2]);
}

/// With the same qualifiers, since the compiler's choice of loads rests on them.
std::string declaration_of(const Parameter& parameter, std::string_view name) {
  if (!parameter.is_pointer()) return fmt::format("{} {}", parameter.type_name, name);
  const auto has = [&](cl_kernel_arg_type_qualifier qualifier, const char* word) {
    return (parameter.qualifiers & qualifier) != 0 ? word : "";
  };
  const bool is_plain = parameter.type_name.find_first_of("[(") == std::string::npos;
  return fmt::format(
      "{} {} {} {}* {} {}", parameter.is_constant() ? "__constant" : "__global",
      has(CL_KERNEL_ARG_TYPE_CONST, "const"), has(CL_KERNEL_ARG_TYPE_VOLATILE, "volatile"),
      is_plain ? parameter.type_name : "void", has(CL_KERNEL_ARG_TYPE_RESTRICT, "restrict"), name);
}

class SentinelCounter final : public Prepared {
 public:
  SentinelCounter(Context& context, const flowrun_sentinels& sentinels) {
    const Traits& traits = context.traits();
    const std::size_t share = traits.is_cpu ? 1 << 15 : 0;
    static constexpr std::array<const char*, 9> types{"", "uchar", "ushort", "",     "uint",
                                                      "", "",      "",       "ulong"};
    std::string text =
        fmt::format("#define T {}\n#define WIDTH {}\n#define SHARE {}\n#define SPANS",
                    types.at(sdk::size_of(sentinels.dtype)), sentinels.width, share);
    for (const flowrun_span& span : std::span(sentinels.spans, sentinels.span_count)) {
      text += fmt::format(" {{{}, {}}},", span.first, span.count);
    }
    text.append("\n").append(kernel_file("sentinels.cl"));
    kernel_ = kernel_named(build_unit(context, {text, ""}), "count_sentinels");
    set(6, sentinels.items);
    set(7, sentinels.sentinel);
    set(8, sentinels.reach);

    if (!traits.is_cpu) {
      check(
          clGetKernelWorkGroupInfo(kernel_.get(), context.device().id(), CL_KERNEL_WORK_GROUP_SIZE,
                                   sizeof(std::size_t), range_.local.data(), nullptr),
          "read a kernel's limits");
      range_.local[0] = std::min<std::size_t>(range_.local[0], 256);
    }
    const std::size_t groups = sentinels.items / (traits.is_cpu ? share : 2 * range_.local[0]) + 1;
    range_.global[0] =
        range_.local[0] * (traits.is_cpu ? groups : std::min(groups, 64 * traits.compute_units));
  }

  void launch(Context& context, const flowrun_launch& launch) override {
    for (cl_uint at = 0; at < 3; ++at) {
      const flowrun_binding& binding = launch.bindings[at];
      set(2 * at, binding.buffer != nullptr ? memory_of(binding) : nullptr);
      set(2 * at + 1, binding.offset);
    }
    // Without an event, which would cost as much as the launch.
    check(clEnqueueNDRangeKernel(context.queue(), kernel_.get(), 1, nullptr, range_.global.data(),
                                 range_.local.data(), 0, nullptr, nullptr),
          "launch a kernel");
  }

 private:
  template <typename Value>
  void set(cl_uint index, const Value& value) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): some values are handles
    check(clSetKernelArg(kernel_.get(), index, sizeof(Value), &value), "set a kernel's argument");
  }

  OwnedKernel kernel_;
  Range range_;
};

}  // namespace

bool is_padded(const flowrun_range& range) {
  return !std::ranges::equal(range.global, range.launched);
}

Unit masked_unit(const Unit& unit, const Signature& signature, const flowrun_range& range,
                 bool asks_for_size) {
  std::vector<std::string> names;
  std::vector<std::string> declarations;
  for (const Parameter& parameter : signature.parameters) {
    names.push_back(fmt::format("flowrun_{}", names.size()));
    declarations.push_back(declaration_of(parameter, names.back()));
  }
  std::vector<std::string> conditions;
  for (std::uint32_t axis = 0; axis < range.rank; ++axis) {
    declarations.push_back(fmt::format("ulong flowrun_end{}", axis));
    conditions.push_back(fmt::format("(get_global_id({0}) < flowrun_end{0})", axis));
  }
  return {fmt::format("{}{}\n\n__kernel void {}({}) {{\n  if ({}) {}({});\n}}\n",
                      asks_for_size ? truthful_sizes(range) : "", unit.text, masked_symbol,
                      fmt::join(declarations, ", "), fmt::join(conditions, " & "), signature.entry,
                      fmt::join(names, ", ")),
          unit.options};
}

void set_source_arguments(cl_kernel kernel, const Signature& signature,
                          const flowrun_source_launch& launch, std::span<const cl_mem> arrays) {
  cl_uint index = 0;
  const auto set_next = [&](std::size_t bytes, const void* value) {
    check(clSetKernelArg(kernel, index++, bytes, value), "set a kernel's argument");
  };
  for (const Parameter& parameter : signature.parameters) {
    const flowrun_argument& argument = launch.arguments[index];
    if (parameter.is_array()) {
      set_next(sizeof(cl_mem), &arrays[index]);
    } else {
      set_next(std::max<std::size_t>(argument.bytes, 1), argument.value);
    }
  }
  const flowrun_range& range = *launch.range;
  if (!is_padded(range)) return;
  for (std::uint32_t axis = 0; axis < range.rank; ++axis) {
    const cl_ulong end = range.offset[axis] + range.global[axis];
    set_next(sizeof end, &end);
  }
}

Range launched_range(const flowrun_range& range) {
  Range launched{.rank = range.rank};
  std::ranges::copy(range.launched, launched.global.begin());
  std::ranges::copy(range.local, launched.local.begin());
  std::ranges::copy(range.offset, launched.offset.begin());
  return launched;
}

std::unique_ptr<Prepared> prepare_sentinels(Context& context, const flowrun_sentinels& sentinels) {
  return std::make_unique<SentinelCounter>(context, sentinels);
}

}  // namespace flowrun::opencl
