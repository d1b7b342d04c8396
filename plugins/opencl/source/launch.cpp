#include "source/launch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <flowrun/dtype.hpp>

#include "render/module.hpp"

namespace flowrun::opencl {
namespace {

constexpr unsigned padding_bits = 15;  // the padding is less than a work-group

std::string replacing(std::string_view built_in) {
  return fmt::format("#undef get_{0}\n#define get_{0} flowrun_{0}\n", built_in);
}

std::string truthful_sizes(const flowrun_range& range, SizeSource sizes) {
  if (sizes == SizeSource::none) return "";
  std::string text =
      sizes == SizeSource::constants
          ? fmt::format(
                "size_t flowrun_global_size(uint d) {{\n"
                "  return d == 0 ? {}UL : d == 1 ? {}UL : d == 2 ? {}UL : 1;\n"
                "}}\n",
                range.global[0], range.global[1], range.global[2])
          : fmt::format(
                "size_t flowrun_global_size(uint d) {{\n"
                "  if (d > 1) return 1;\n"
                "  return get_global_size(d) - (get_global_offset(2) >> {} * d & {});\n"
                "}}\n"
                "size_t flowrun_global_id(uint d) {{ return d > 1 ? 0 : get_global_id(d); }}\n"
                "size_t flowrun_global_offset(uint d) {{ return d > 1 ? 0 : get_global_offset(d); "
                "}}\n"
                "uint flowrun_work_dim(void) {{ return {}; }}\n{}{}{}",
                padding_bits, (1U << padding_bits) - 1, range.rank, replacing("global_id"),
                replacing("global_offset"), replacing("work_dim"));
  return text + replacing("global_size") +
         "size_t flowrun_global_linear_id(void) {\n"
         "  return ((get_global_id(2) - get_global_offset(2)) * get_global_size(1) + "
         "get_global_id(1) -\n"
         "          get_global_offset(1)) * get_global_size(0) + get_global_id(0) - "
         "get_global_offset(0);\n"
         "}\n" +
         replacing("global_linear_id");
}

template <typename Value>
void set_value(cl_kernel kernel, cl_uint index, const Value& value) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): some values are handles
  check(clSetKernelArg(kernel, index, sizeof(Value), &value), "set a kernel's argument");
}

std::size_t group_for(cl_kernel kernel, const Context& context) {
  return std::min<std::size_t>(largest_group_of(kernel, context), 256);
}

/// With the same qualifiers, since the compiler's choice of loads rests on them.
std::string declaration_of(const Parameter& parameter, std::string_view name) {
  if (parameter.image != 0 && parameter.type_name.starts_with("image")) {
    const bool reads = parameter.access != CL_KERNEL_ARG_ACCESS_WRITE_ONLY;
    return fmt::format("{} {} {}",
                       parameter.is_const() ? "__read_only"
                       : reads              ? "__read_write"
                                            : "__write_only",
                       parameter.type_name, name);
  }
  if (!parameter.is_pointer()) return fmt::format("{} {}", parameter.type_name, name);
  const auto has = [&](cl_kernel_arg_type_qualifier qualifier, const char* word) {
    return (parameter.qualifiers & qualifier) != 0 ? word : "";
  };
  const bool is_plain = parameter.type_name.find_first_of("[(") == std::string::npos;
  return fmt::format(
      "{} {} {} {}* {} {}",
      parameter.is_constant() ? "__constant"
      : parameter.is_array()  ? "__global"
                              : "__local",
      has(CL_KERNEL_ARG_TYPE_CONST, "const"), has(CL_KERNEL_ARG_TYPE_VOLATILE, "volatile"),
      is_plain ? parameter.type_name : "void", has(CL_KERNEL_ARG_TYPE_RESTRICT, "restrict"), name);
}

class SentinelCounter final : public Prepared {
 public:
  SentinelCounter(Context& context, const flowrun_sentinels& sentinels)
      : most_arrays_(sentinels.most_arrays) {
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
    text += "\n#define FOR_ARRAYS(macro)";
    for (cl_uint number = 0; number < most_arrays_; ++number)
      text += fmt::format(" macro({})", number);
    text.append("\n").append(kernel_file("sentinels.cl"));
    kernel_ = kernel_named(build_unit(context, {text, ""}), "count_sentinels");
    set_value(kernel_.get(), 0, sentinels.items);
    set_value(kernel_.get(), 1, sentinels.sentinel);
    set_value(kernel_.get(), 2, sentinels.reach);

    if (!traits.is_cpu) range_.local[0] = group_for(kernel_.get(), context);
    const std::size_t groups = sentinels.items / (traits.is_cpu ? share : 2 * range_.local[0]) + 1;
    range_.global[0] =
        range_.local[0] * (traits.is_cpu ? groups : std::min(groups, 64 * traits.compute_units));
  }

  void launch(Context& context, const flowrun_launch& launch) override {
    range_.global[1] = launch.params[0];
    set_value(kernel_.get(), 3, launch.params[1]);
    set_value(kernel_.get(), 4, memory_of(launch.bindings[0]));
    for (cl_uint number = 0; number < most_arrays_; ++number) {
      const std::size_t at = number < range_.global[1] ? number : 0;
      set_value(kernel_.get(), 5 + 3 * number, memory_of(launch.bindings[1 + at]));
      set_value(kernel_.get(), 6 + 3 * number, launch.bindings[1 + at].offset);
      set_value(kernel_.get(), 7 + 3 * number, launch.bindings[0].offset + launch.params[2 + at]);
    }
    // Without an event, which would cost as much as the launch.
    check(clEnqueueNDRangeKernel(context.queue(), kernel_.get(), 2, nullptr, range_.global.data(),
                                 range_.local.data(), 0, nullptr, nullptr),
          "launch a kernel");
  }

 private:
  cl_uint most_arrays_;
  OwnedKernel kernel_;
  Range range_;
};

class RowCopier final : public Prepared {
 public:
  explicit RowCopier(Context& context) {
    const Build build = build_unit(context, {std::string(kernel_file("copy_rows.cl")), ""});
    bytes_ = kernel_named(build, "copy_bytes");
    words_ = kernel_named(build, "copy_words");
    group_ = std::min(group_for(bytes_.get(), context), group_for(words_.get(), context));
  }

  void launch(Context& context, const flowrun_launch& launch) override {
    const auto& copy = *static_cast<const flowrun_row_copy*>(launch.detail);
    const std::array<cl_ulong, 2> starts{static_cast<cl_ulong>(launch.bindings[0].offset),
                                         static_cast<cl_ulong>(launch.bindings[1].offset)};
    const cl_ulong unit =
        (starts[0] | starts[1] | copy.to_pitch | copy.from_pitch | copy.length) % 4 == 0 ? 4 : 1;
    cl_kernel kernel = (unit == 4 ? words_ : bytes_).get();
    for (cl_uint side = 0; side < 2; ++side) {
      set_value(kernel, 3 * side, memory_of(launch.bindings[side]));
      set_value(kernel, 3 * side + 1, starts.at(side) / unit);
      set_value(kernel, 3 * side + 2, (side == 0 ? copy.to_pitch : copy.from_pitch) / unit);
    }
    set_value(kernel, 6, copy.rows);
    // A processor takes whole rows, and a GPU's neighbours take neighbouring units.
    const cl_ulong length = copy.length / unit;
    const cl_ulong share = context.traits().is_cpu ? length : 1;
    set_value(kernel, 7, length / share);
    set_value(kernel, 8, share);
    const std::size_t group = share < 64 ? group_ : 1;
    const std::size_t groups = (copy.rows * (length / share) + group - 1) / group;
    context.enqueue(kernel, {.global = {groups * group, 1, 1}, .local = {group, 1, 1}},
                    launch.seconds);
  }

 private:
  OwnedKernel bytes_;
  OwnedKernel words_;
  std::size_t group_ = 1;
};

class TimedCopy final : public Prepared {
  void launch(Context& context, const flowrun_launch& launch) override {
    const flowrun_binding& to = launch.bindings[0];
    const flowrun_binding& from = launch.bindings[1];
    context.copy(memory_of(to), to.offset, memory_of(from), from.offset, launch.params[0],
                 launch.seconds);
  }
};

/// Hides the third dimension, along which the items lie.
std::string one_item_view(const flowrun_range& range) {
  std::string text = fmt::format("uint flowrun_work_dim(void) {{ return {}; }}\n", range.rank) +
                     replacing("work_dim");
  for (const auto& [built_in, alone] :
       {std::pair("global_id", 0), {"group_id", 0}, {"num_groups", 1}}) {
    text += fmt::format("size_t flowrun_{0}(uint d) {{ return d > 1 ? {1} : get_{0}(d); }}\n",
                        built_in, alone) +
            replacing(built_in);
  }
  return "size_t flowrun_item(void) { return get_global_id(2); }\n" + text;
}

/// The test that turns away extra work-items. Adds the parameters that it reads.
std::string mask_of(const flowrun_range& range, std::vector<std::string>& declarations) {
  if (!is_padded(range)) return "";
  std::vector<std::string> conditions;
  for (std::uint32_t axis = 0; axis < range.rank; ++axis) {
    declarations.push_back(fmt::format("ulong flowrun_end{}", axis));
    conditions.push_back(fmt::format("(get_global_id({0}) < flowrun_end{0})", axis));
  }
  return fmt::format("if ({}) ", fmt::join(conditions, " & "));
}

}  // namespace

std::size_t largest_group_of(cl_kernel kernel, const Context& context) {
  std::size_t most = 1;
  check(clGetKernelWorkGroupInfo(kernel, context.device().id(), CL_KERNEL_WORK_GROUP_SIZE,
                                 sizeof most, &most, nullptr),
        "read a kernel's limits");
  return most;
}

bool is_padded(const flowrun_range& range) {
  return !std::ranges::equal(range.global, range.launched);
}

Unit wrapped_unit(const Unit& unit, const Signature& signature, const flowrun_range& range,
                  SizeSource sizes, std::span<const std::uint32_t> per_item) {
  std::vector<std::string> arguments;
  std::vector<std::string> declarations;
  std::vector<std::string> places;
  for (const Parameter& parameter : signature.parameters) {
    const std::size_t index = arguments.size();
    const std::string name = fmt::format("flowrun_{}", index);
    if (per_item.empty() || per_item[index] == 0) {
      declarations.push_back(declaration_of(parameter, name));
      arguments.push_back(name);
      continue;
    }
    places.push_back(fmt::format("ulong {0}_start, ulong {0}_pitch", name));
    const std::string place =
        fmt::format("((__global char*){0} + {0}_start + flowrun_item() * {0}_pitch)", name);
    if (parameter.is_pointer()) {
      declarations.push_back(declaration_of(parameter, name));
      arguments.push_back("(__global void*)" + place);
    } else {
      declarations.push_back("__global const char* " + name);
      arguments.push_back(fmt::format("*(__global const {}*){}", parameter.type_name, place));
    }
  }
  const std::string mask = mask_of(range, declarations);
  declarations.insert(declarations.end(), places.begin(), places.end());
  const std::string attribute = signature.required_sizes[0] == 0
                                    ? ""
                                    : fmt::format("__attribute__((reqd_work_group_size({}))) ",
                                                  fmt::join(signature.required_sizes, ", "));
  return {fmt::format("{}{}{}\n\n__kernel {}void {}({}) {{\n  {}{}({});\n}}\n",
                      per_item.empty() ? "" : one_item_view(range), truthful_sizes(range, sizes),
                      unit.text, attribute, wrapper_symbol, fmt::join(declarations, ", "), mask,
                      signature.entry, fmt::join(arguments, ", ")),
          unit.options};
}

void set_source_arguments(cl_kernel kernel, const Signature& signature,
                          const flowrun_source_launch& launch, std::span<const cl_mem> arrays,
                          std::span<const cl_ulong> places) {
  cl_uint index = 0;
  const auto set_next = [&](std::size_t bytes, const void* value) {
    check(clSetKernelArg(kernel, index++, bytes, value), "set a kernel's argument");
  };
  for (const Parameter& parameter : signature.parameters) {
    const flowrun_argument& argument = launch.arguments[index];
    if (parameter.image != 0 || parameter.is_sampler) {
      ++index;
    } else if (parameter.is_array() || arrays[index] != nullptr) {
      set_next(sizeof(cl_mem), &arrays[index]);
    } else {
      set_next(std::max<std::size_t>(argument.bytes, 1), argument.value);
    }
  }
  const flowrun_range& range = *launch.range;
  for (std::uint32_t axis = 0; is_padded(range) && axis < range.rank; ++axis) {
    const cl_ulong end = range.offset[axis] + range.global[axis];
    set_next(sizeof end, &end);
  }
  for (const cl_ulong& place : places) set_next(sizeof place, &place);
}

std::uint64_t start_of(const Parameter& parameter, const flowrun_binding& binding,
                       const flowrun_argument& argument) {
  return binding.offset *
         sdk::size_of(parameter.image != 0
                          ? static_cast<const flowrun_image*>(argument.value)->dtype
                          : parameter.dtype);
}

Range launched_range(const flowrun_range& range, SizeSource sizes) {
  Range launched{.rank = range.rank};
  std::ranges::copy(range.launched, launched.global.begin());
  std::ranges::copy(range.local, launched.local.begin());
  std::ranges::copy(range.offset, launched.offset.begin());
  if (sizes == SizeSource::z_offset) {
    launched.rank = 3;
    launched.offset[2] = (range.launched[0] - range.global[0]) |
                         (range.launched[1] - range.global[1]) << padding_bits;
  }
  return launched;
}

std::unique_ptr<Prepared> prepare_sentinels(Context& context, const flowrun_sentinels& sentinels) {
  return std::make_unique<SentinelCounter>(context, sentinels);
}

std::unique_ptr<Prepared> prepare_copy() { return std::make_unique<TimedCopy>(); }

std::unique_ptr<Prepared> prepare_row_copy(Context& context) {
  return std::make_unique<RowCopier>(context);
}

}  // namespace flowrun::opencl
