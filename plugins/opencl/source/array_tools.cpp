#include "source/array_tools.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <flowrun/dtype.hpp>

#include "render/module.hpp"
#include "source/launch.hpp"

namespace flowrun::opencl {
namespace {

template <typename Value>
void set_value(cl_kernel kernel, cl_uint index, const Value& value) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): some values are handles
  check(clSetKernelArg(kernel, index, sizeof(Value), &value), "set a kernel's argument");
}

std::size_t group_for(cl_kernel kernel, const Context& context) {
  return std::min<std::size_t>(largest_group_of(kernel, context), 256);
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

}  // namespace

std::unique_ptr<Prepared> prepare_sentinels(Context& context, const flowrun_sentinels& sentinels) {
  return std::make_unique<SentinelCounter>(context, sentinels);
}

std::unique_ptr<Prepared> prepare_copy() { return std::make_unique<TimedCopy>(); }

std::unique_ptr<Prepared> prepare_row_copy(Context& context) {
  return std::make_unique<RowCopier>(context);
}

}  // namespace flowrun::opencl
