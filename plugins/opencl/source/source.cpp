#include "source/source.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <flowrun/dtype.hpp>
#include <flowrun/program.hpp>

#include "discovery/devices.hpp"
#include "source/array_tools.hpp"
#include "source/launch.hpp"
#include "source/oclgrind.hpp"
#include "source/probe.hpp"

namespace flowrun::opencl {
namespace {

constexpr const char* opencl_c = "opencl-c";

flowrun_parameter_kind kind_of(const Parameter& parameter) {
  if (parameter.image != 0) return FLOWRUN_PARAMETER_IMAGE;
  if (parameter.is_sampler) return FLOWRUN_PARAMETER_SAMPLER;
  if (parameter.is_array()) return FLOWRUN_PARAMETER_ARRAY;
  return parameter.is_pointer() ? FLOWRUN_PARAMETER_LOCAL : FLOWRUN_PARAMETER_VALUE;
}

/// FLOWRUN_USE_ flags.
std::uint32_t use_of(const Parameter& parameter, const Analysis& analysis) {
  std::uint32_t use = 0;
  if (parameter.access != CL_KERNEL_ARG_ACCESS_WRITE_ONLY && !analysis.only_assigns(parameter.name))
    use |= FLOWRUN_USE_READ;
  if (parameter.image == 0 && analysis.may_update_atomically(parameter.name))
    use |= FLOWRUN_USE_ATOMIC;
  if (parameter.is_half) use |= FLOWRUN_USE_HALF;
  return use;
}

/// A kernel's pointer is a whole cl_mem, so an array inside a buffer needs one of its own. The
/// buffer keeps the last, since a loop asks for the same again and again.
OwnedMemory view_of(Buffer& whole, std::uint64_t start, std::uint64_t bytes) {
  const cl_buffer_region region{start, std::max<std::uint64_t>(bytes, 1)};
  if (!whole.view || whole.viewed.origin != region.origin || whole.viewed.size != region.size) {
    cl_int code = CL_SUCCESS;
    whole.view.reset(
        clCreateSubBuffer(whole.memory.get(), 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &code));
    whole.viewed = region;
    check(code, "bind part of a buffer");
  }
  clRetainMemObject(whole.view.get());
  return OwnedMemory(whole.view.get());
}

/// A struct's fields, and the ABI's view of them.
struct Layout {
  std::vector<Field> fields;
  std::vector<flowrun_field> views;
  flowrun_layout view{};
};

class UserKernel final : public Prepared {
 public:
  UserKernel(Context& context, const flowrun_source& source)
      : unit_(unit_of(source, context.device().id())),
        signature_(signature_of(context, unit_, source.entry)),
        warnings_(warnings_in(signature_.log, unit_.text)) {
    const Analysis analysis(preprocessed(context, unit_), signature_.entry);
    if (source.sanitize != 0) choose_sanitizer(analysis);
    images_ = std::make_unique<Images>(
        sanitizer_ != nullptr ? sanitizer_->device() : context.device(), signature_, analysis);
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

  [[nodiscard]] const Images& images() const { return *images_; }

  const flowrun_layout& layout(Context& context, std::uint32_t parameter) {
    Layout& layout = layouts_[parameter];
    if (layout.view.size != 0) return layout.view;
    layout.fields = fields_of(context, unit_, signature_.parameters.at(parameter));
    for (const Field& field : layout.fields) {
      layout.views.push_back({field.name.c_str(), field.dtype, field.is_half,
                              static_cast<std::uint32_t>(field.shape.size()), field.shape.data(),
                              field.offsets.data()});
    }
    layout.view = {sizeof layout.view, static_cast<std::uint32_t>(layout.views.size()),
                   layout.views.data()};
    return layout.view;
  }

  struct Variant {
    Unit unit;
    SizeSource sizes = SizeSource::none;
    OwnedKernel kernel;
  };

  const Variant& variant_for(Context& context, const flowrun_range& range) {
    const bool is_masked = is_padded(range);
    SizeSource sizes = is_masked && asks_for_size_ ? SizeSource::constants : SizeSource::none;
    std::array<std::uint64_t, 4> key{is_masked ? range.rank : 0};
    if (sizes == SizeSource::constants) {
      std::ranges::copy(range.global, key.begin() + 1);
      // Constants give the best code, but a range that changes would compile in every pass.
      if (range.rank < 3 && !variants_.empty() && !variants_.contains(key)) {
        sizes = SizeSource::z_offset;
        key = {range.rank};
      }
    }
    Variant& variant = variants_[key];
    if (variant.kernel) return variant;
    variant.sizes = sizes;
    variant.unit = is_masked ? wrapped_unit(unit_, signature_, range, sizes) : unit_;
    variant.kernel =
        sanitizer_ != nullptr
            ? sanitizer_->compile(variant.unit, is_masked ? wrapper_symbol : signature_.entry)
            : kernel_named(build_unit(context, variant.unit),
                           is_masked ? wrapper_symbol : signature_.symbol);
    return variant;
  }

  void launch(Context& context, const flowrun_launch& launch) override {
    const auto& detail = *static_cast<const flowrun_source_launch*>(launch.detail);
    const Variant& variant = variant_for(context, *detail.range);
    cl_kernel kernel = variant.kernel.get();
    const Range range = launched_range(*detail.range, variant.sizes);
    if (sanitizer_ != nullptr) {
      sanitizer_->run(context, kernel, variant.unit, signature_, *images_, range, launch);
      return;
    }
    enqueue(context, kernel, range, launch, {});
  }

  /// Throws sdk::Refused where the items need launches of their own.
  OwnedKernel compile_for_items(Context& context, const flowrun_range& range,
                                std::span<const std::uint32_t> per_item) const {
    if (sanitizer_ != nullptr) throw sdk::Refused("it is simulated");
    if (range.rank == 3) throw sdk::Refused("its range has three dimensions");
    for (std::size_t index = 0; index < per_item.size(); ++index) {
      const Parameter& parameter = signature_.parameters[index];
      if (per_item[index] != 0 && parameter.is_constant()) {
        throw sdk::Refused(
            fmt::format("each item has its own `constant` array '{}'", parameter.name));
      }
    }
    const SizeSource sizes = asks_for_size_ ? SizeSource::constants : SizeSource::none;
    // OpenCL leaves open what becomes of a kernel's local variables when another kernel calls it.
    const bool is_edited =
        signature_.own_local_bytes > 0 && context.traits().nvidia_generation == 0;
    const Build build = try_build(context, (is_edited ? edited_unit : wrapped_unit)(
                                               unit_, signature_, range, sizes, per_item));
    if (!build.program) throw sdk::Refused("it does not compile for many items");
    OwnedKernel kernel = kernel_named(build, is_edited ? signature_.symbol : wrapper_symbol);
    if (parameter_count_of(kernel.get()) == per_item.size()) {
      throw sdk::Refused("it declares local memory, and macros make its parameters");
    }
    if (signature_.required_sizes[0] == 0 &&
        range.local[0] * range.local[1] > largest_group_of(kernel.get(), context)) {
      throw sdk::Refused("its groups are too large for many items");
    }
    return kernel;
  }

  /// `per_item` is empty for a single launch.
  void enqueue(Context& context, cl_kernel kernel, const Range& range, const flowrun_launch& launch,
               std::span<const std::uint32_t> per_item) {
    const auto& detail = *static_cast<const flowrun_source_launch*>(launch.detail);
    std::vector<cl_ulong> places;
    auto& [views, arrays, starts] = bound_;
    arrays.assign(parameters_.size(), nullptr);
    starts.resize(parameters_.size());
    for (std::size_t index = 0; index < arrays.size(); ++index) {
      const Parameter& parameter = signature_.parameters[index];
      const flowrun_binding& binding = launch.bindings[index];
      if (binding.buffer == nullptr) continue;
      arrays[index] = memory_of(binding);
      if (!per_item.empty() && per_item[index] != 0) {
        places.insert(places.end(),
                      {static_cast<cl_ulong>(binding.offset), launch.params[1 + index]});
        continue;
      }
      const flowrun_argument& argument = detail.arguments[index];
      starts[index] = start_of(parameter, binding, argument);
      // The limit on constant memory applies to the whole of what is bound.
      if (parameter.image != 0 || (binding.offset == 0 && !parameter.is_constant())) continue;
      views.push_back(
          view_of(*static_cast<Buffer*>(binding.buffer), starts[index], argument.bytes));
      arrays[index] = views.back().get();
    }
    set_source_arguments(kernel, signature_, detail, arrays, places);
    images_->load({context.queue(), &context}, kernel, detail, arrays, starts);
    context.enqueue(kernel, range, launch.seconds);
    images_->store({context.queue(), &context}, detail, arrays, starts);
    views.clear();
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
      array_uses_.push_back(use_of(parameter, analysis));
      parameters_.push_back(
          {.name = parameter.name.c_str(),
           .type_name = parameter.type_name.c_str(),
           .kind = kind_of(parameter),
           .dtype = parameter.dtype,
           .lanes = parameter.lanes,
           .width = parameter.width,
           .is_const = parameter.is_const(),
           .only_read = parameter.image != 0
                            ? parameter.is_const()
                            : parameter.is_constant() ||
                                  (shows_its_writes &&
                                   analysis.only_reads(parameter.name, parameter.is_const())),
           .most_bytes = parameter.is_pointer() && parameter.is_constant() ? constant_bytes : 0});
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
  std::unique_ptr<Images> images_;
  std::map<std::uint32_t, Layout> layouts_;
  std::vector<flowrun_parameter> parameters_;
  flowrun_kernel description_{};
  std::vector<std::uint32_t> array_uses_;
  flowrun_usage usage_{};
  /// Of the launch at hand, and kept so that a loop does not allocate them in each pass.
  struct {
    std::vector<OwnedMemory> views;
    std::vector<cl_mem> arrays;
    std::vector<std::uint64_t> starts;
  } bound_;
  /// By the rank that they mask, or 0, and the sizes that their text holds.
  std::map<std::array<std::uint64_t, 4>, Variant> variants_;
};

class KernelForItems final : public Prepared {
 public:
  KernelForItems(Context& context, const flowrun_source_items& items)
      : single_(*static_cast<UserKernel*>(items.kernel)),
        per_item_(items.per_item, items.per_item + single_.description().parameter_count),
        kernel_(single_.compile_for_items(context, *items.range, per_item_)) {}

  void launch(Context& context, const flowrun_launch& launch) override {
    Range range = launched_range(*static_cast<const flowrun_source_launch*>(launch.detail)->range,
                                 SizeSource::none);
    range.rank = 3;
    range.global[2] = launch.params[0];
    single_.enqueue(context, kernel_.get(), range, launch, per_item_);
  }

 private:
  UserKernel& single_;
  std::vector<std::uint32_t> per_item_;
  OwnedKernel kernel_;
};

const flowrun_source& source_in(const flowrun_primitive& primitive) {
  return *static_cast<const flowrun_source*>(primitive.detail);
}

}  // namespace

bool is_source_primitive(const flowrun_primitive& primitive) {
  return std::ranges::any_of(std::array{"source", "source_items", "sentinels", "copy", "copy_rows"},
                             [&](const char* name) { return sdk::is_named(primitive, name); });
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
  if (sdk::is_named(primitive, "source_items")) {
    return std::make_unique<KernelForItems>(
        context, *static_cast<const flowrun_source_items*>(primitive.detail));
  }
  if (sdk::is_named(primitive, "copy")) return prepare_copy();
  if (sdk::is_named(primitive, "copy_rows")) return prepare_row_copy(context);
  auto kernel = std::make_unique<UserKernel>(context, source_in(primitive));
  if (!kernel->warnings().empty()) sdk::warn(kernel->warnings());
  return kernel;
}

const void* source_extension(std::string_view name) {
  static const flowrun_source_details_extension details{
      .size = sizeof details,
      .usage =
          [](flowrun_context*, flowrun_prepared* prepared) {
            return &static_cast<UserKernel*>(prepared)->usage();
          },
      .layout =
          [](flowrun_context* context, flowrun_prepared* prepared, std::uint32_t parameter,
             const flowrun_layout** layout, const flowrun_text* why) {
            return sdk::guard(why, [&] {
              *layout = &static_cast<UserKernel*>(prepared)->layout(*context, parameter);
            });
          },
      .accept =
          [](flowrun_context*, flowrun_prepared* prepared, std::uint32_t parameter,
             const void* value, const flowrun_text* why) {
            return sdk::guard(why, [&] {
              static_cast<UserKernel*>(prepared)->images().accept(parameter, value);
            });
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
