#include "source/source.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <flowrun/dtype.hpp>
#include <flowrun/program.hpp>

#include "discovery/devices.hpp"
#include "source/launch.hpp"
#include "source/oclgrind.hpp"
#include "source/probe.hpp"

namespace flowrun::opencl {
namespace {

constexpr const char* opencl_c = "opencl-c";

flowrun_parameter_kind kind_of(const Parameter& parameter) {
  if (parameter.is_array()) return FLOWRUN_PARAMETER_ARRAY;
  return parameter.is_pointer() ? FLOWRUN_PARAMETER_LOCAL : FLOWRUN_PARAMETER_VALUE;
}

/// A kernel's pointer is a whole cl_mem, so an array inside a buffer needs one of its own.
OwnedMemory view_of(cl_mem whole, std::uint64_t start, std::uint64_t bytes) {
  const cl_buffer_region region{start, std::max<std::uint64_t>(bytes, 1)};
  cl_int code = CL_SUCCESS;
  OwnedMemory part(clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &code));
  check(code, "bind part of a buffer");
  return part;
}

class UserKernel final : public Prepared {
 public:
  UserKernel(Context& context, const flowrun_source& source)
      : unit_(unit_of(source, context.device().id())),
        signature_(signature_of(context, unit_, source.entry)),
        warnings_(warnings_in(signature_.log, unit_.text)) {
    const Analysis analysis(preprocessed(context, unit_), signature_.entry);
    if (source.sanitize != 0) choose_sanitizer(analysis);
    group_use_ = signature_.required_sizes[0] != 0 ? "reqd_work_group_size" : analysis.group_use();
    asks_for_size_ =
        analysis.mentions("get_global_size") || analysis.mentions("get_global_linear_id");
    describe_parameters(context.device().id(), analysis);
    describe_limits(context);
    usage_ = {.size = sizeof usage_,
              .dimensions = analysis.dimensions(),
              .arrays = array_uses_.data(),
              .compiler = context.device().identity().c_str()};
  }

  [[nodiscard]] const flowrun_kernel& description() const { return description_; }
  [[nodiscard]] const flowrun_usage& usage() const { return usage_; }
  [[nodiscard]] const std::string& warnings() const { return warnings_; }

  struct Variant {
    Unit unit;
    OwnedKernel kernel;
  };

  const Variant& variant_for(Context& context, const flowrun_range& range) {
    const bool is_masked = is_padded(range);
    Variant& variant = variants_[is_masked ? std::vector(range.global, range.global + range.rank)
                                           : std::vector<std::uint64_t>()];
    if (variant.kernel) return variant;
    variant.unit = is_masked ? masked_unit(unit_, signature_, range, asks_for_size_) : unit_;
    variant.kernel =
        sanitizer_ != nullptr
            ? sanitizer_->compile(variant.unit, is_masked ? masked_symbol : signature_.entry)
            : kernel_named(build_unit(context, variant.unit),
                           is_masked ? masked_symbol : signature_.symbol);
    return variant;
  }

  void launch(Context& context, const flowrun_launch& launch) override {
    const auto& detail = *static_cast<const flowrun_source_launch*>(launch.detail);
    const Variant& variant = variant_for(context, *detail.range);
    if (sanitizer_ != nullptr) {
      sanitizer_->run(context, variant.kernel.get(), variant.unit, signature_, launch);
      return;
    }
    std::vector<OwnedMemory> views;
    std::vector<cl_mem> arrays(parameters_.size());
    for (std::size_t index = 0; index < arrays.size(); ++index) {
      const Parameter& parameter = signature_.parameters[index];
      if (!parameter.is_array()) continue;
      const flowrun_binding& binding = launch.bindings[index];
      arrays[index] = memory_of(binding);
      // The limit on constant memory applies to the whole of what is bound.
      if (binding.offset == 0 && !parameter.is_constant()) continue;
      views.push_back(view_of(arrays[index], binding.offset * sdk::size_of(parameter.dtype),
                              detail.arguments[index].bytes));
      arrays[index] = views.back().get();
    }
    set_source_arguments(variant.kernel.get(), signature_, detail, arrays);
    context.enqueue(variant.kernel.get(), launched_range(*detail.range), launch.seconds);
  }

 private:
  void choose_sanitizer(const Analysis& analysis) {
    sanitizer_ = &Oclgrind::suited_to(analysis);
    if (const auto feature = untrackable_feature(analysis)) {
      warnings_ += fmt::format(
          "{}--sanitize does not look for uninitialised values in this kernel, since Oclgrind "
          "cannot follow them through {}",
          warnings_.empty() ? "" : "\n", *feature);
    }
  }

  void describe_parameters(cl_device_id device, const Analysis& analysis) {
    const cl_ulong constant_bytes =
        value_if_known<cl_ulong>(device, CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE).value_or(1 << 16);
    for (const Parameter& parameter : signature_.parameters) {
      // An array inside a struct or a row passes as a pointer, though it reads like an element.
      const bool shows_its_writes =
          parameter.is_const() ||
          (parameter.lanes > 0 && parameter.type_name.find('[') == std::string::npos);
      array_uses_.push_back(
          (analysis.only_assigns(parameter.name) ? 0U : unsigned{FLOWRUN_USE_READ}) |
          (analysis.may_update_atomically(parameter.name) ? unsigned{FLOWRUN_USE_ATOMIC} : 0U));
      parameters_.push_back(
          {.name = parameter.name.c_str(),
           .type_name = parameter.type_name.c_str(),
           .kind = kind_of(parameter),
           .dtype = parameter.dtype,
           .lanes = parameter.lanes,
           .width = parameter.width,
           .is_const = parameter.is_const(),
           .only_read =
               parameter.is_constant() ||
               (shows_its_writes && analysis.only_reads(parameter.name, parameter.is_const())),
           .most_bytes = parameter.is_constant() ? constant_bytes : 0});
    }
  }

  void describe_limits(const Context& context) {
    const Traits& traits = context.traits();
    cl_device_id device = context.device().id();
    if (signature_.own_local_bytes > traits.local_bytes) {
      throw sdk::Refused(
          fmt::format("the kernel declares {} bytes of local memory, and the device has {}",
                      signature_.own_local_bytes, traits.local_bytes));
    }
    const cl_uint alignment_bits =
        value_if_known<cl_uint>(device, CL_DEVICE_MEM_BASE_ADDR_ALIGN).value_or(8 * 4096);
    description_ = {.size = sizeof description_,
                    .parameter_count = static_cast<std::uint32_t>(parameters_.size()),
                    .parameters = parameters_.data(),
                    .entry = signature_.entry.c_str(),
                    .group_use = group_use_ ? group_use_->c_str() : nullptr,
                    .largest_group = signature_.largest_group,
                    .good_group = traits.is_cpu ? 2048U : 256U,
                    .group_multiple = signature_.group_multiple,
                    .enough_groups = traits.compute_units * (traits.is_cpu ? 8 : 1),
                    .local_bytes = traits.local_bytes - signature_.own_local_bytes,
                    .array_alignment = std::clamp<cl_uint>(alignment_bits / 8, 128, 4096),
                    .checker = sanitizer_ != nullptr ? &sanitizer_->description() : nullptr};
    using Sizes = std::array<std::size_t, 3>;
    std::ranges::copy(value_if_known<Sizes>(device, CL_DEVICE_MAX_WORK_ITEM_SIZES)
                          .value_or(Sizes{traits.largest_group, 1, 1}),
                      description_.largest_sizes);
    const Sizes& required = signature_.required_sizes;
    std::ranges::copy(required, description_.required_sizes);
    // NVIDIA gives 256 as the limit even of a kernel that it has compiled for a larger group.
    if (const std::size_t items = required[0] * required[1] * required[2];
        traits.nvidia_generation > 0 && items <= traits.largest_group) {
      description_.largest_group = std::max(signature_.largest_group, items);
    }
  }

  Unit unit_;
  Signature signature_;
  std::string warnings_;
  Oclgrind* sanitizer_ = nullptr;
  std::optional<std::string> group_use_;
  bool asks_for_size_ = false;
  std::vector<flowrun_parameter> parameters_;
  flowrun_kernel description_{};
  std::vector<std::uint32_t> array_uses_;
  flowrun_usage usage_{};
  /// By the global sizes that they mask; the plain kernel under none.
  std::map<std::vector<std::uint64_t>, Variant> variants_;
};

const flowrun_source& source_in(const flowrun_primitive& primitive) {
  return *static_cast<const flowrun_source*>(primitive.detail);
}

}  // namespace

bool is_source_primitive(const flowrun_primitive& primitive) {
  return sdk::is_named(primitive, "source") || sdk::is_named(primitive, "sentinels");
}

void require_source_support(Context& context, const flowrun_primitive& primitive) {
  if (sdk::is_named(primitive, "source") &&
      std::string(source_in(primitive).language) != opencl_c) {
    throw sdk::Refused(fmt::format("it takes no kernels in {}", source_in(primitive).language));
  }
  if (value_if_known<cl_bool>(context.device().id(), CL_DEVICE_COMPILER_AVAILABLE) == CL_FALSE) {
    throw sdk::Refused("the device's driver has no compiler");
  }
}

std::unique_ptr<Prepared> prepare_source(Context& context, const flowrun_primitive& primitive) {
  if (sdk::is_named(primitive, "sentinels")) {
    return prepare_sentinels(context, *static_cast<const flowrun_sentinels*>(primitive.detail));
  }
  auto kernel = std::make_unique<UserKernel>(context, source_in(primitive));
  if (!kernel->warnings().empty()) sdk::warn(kernel->warnings());
  return kernel;
}

const void* source_extension(std::string_view name) {
  static const flowrun_source_details_extension details{
      .size = sizeof details, .usage = [](flowrun_context*, flowrun_prepared* prepared) {
        return &static_cast<UserKernel*>(prepared)->usage();
      }};
  static const flowrun_source_extension table{
      .size = sizeof table,
      .language_count = 1,
      .languages = &opencl_c,
      .describe =
          [](flowrun_context*, flowrun_prepared* prepared) {
            return &static_cast<UserKernel*>(prepared)->description();
          },
      .specialize =
          [](flowrun_context* context, flowrun_prepared* prepared, const flowrun_range* range,
             const flowrun_text* why) {
            return sdk::guard(
                why, [&] { static_cast<UserKernel*>(prepared)->variant_for(*context, *range); });
          }};
  if (name == FLOWRUN_SOURCE_DETAILS_EXTENSION) return &details;
  return name == FLOWRUN_SOURCE_EXTENSION ? &table : nullptr;
}

}  // namespace flowrun::opencl
