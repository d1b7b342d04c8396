#include "source/images.hpp"

#include <CL/cl_half.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <flowrun/dtype.hpp>
#include <flowrun/status.hpp>

namespace flowrun::opencl {
namespace {

struct ChannelType {
  flowrun_dtype dtype;
  std::string_view ending;  ///< of the functions that may read and write it
  cl_channel_type type;
  flowrun_scalar one;  ///< the alpha of a pixel that has none

  [[nodiscard]] bool is_half() const { return type == CL_HALF_FLOAT; }
  [[nodiscard]] bool is_signed_fraction() const {
    return type == CL_SNORM_INT8 || type == CL_SNORM_INT16;
  }

  /// What read_imagef gives for a half or a signed fraction.
  [[nodiscard]] float as_float(flowrun_scalar bits) const {
    if (is_half()) return cl_half_to_float(static_cast<cl_half>(bits));
    const float fraction =
        static_cast<float>(bits > one ? 2 * (one + 1) - bits : bits) / static_cast<float>(one);
    return bits > one ? std::max(-fraction, -1.0F) : fraction;
  }
};

/// The first for a dtype serves a kernel that only asks for the image's size.
constexpr std::array<ChannelType, 12> channel_types{{
    {FLOWRUN_FLOAT32, "f", CL_FLOAT, 0x3F800000},
    {FLOWRUN_UINT16, "f", CL_HALF_FLOAT, 0x3C00},
    {FLOWRUN_UINT8, "ui", CL_UNSIGNED_INT8, 1},
    {FLOWRUN_UINT16, "ui", CL_UNSIGNED_INT16, 1},
    {FLOWRUN_UINT32, "ui", CL_UNSIGNED_INT32, 1},
    {FLOWRUN_INT8, "i", CL_SIGNED_INT8, 1},
    {FLOWRUN_INT16, "i", CL_SIGNED_INT16, 1},
    {FLOWRUN_INT32, "i", CL_SIGNED_INT32, 1},
    {FLOWRUN_UINT8, "f", CL_UNORM_INT8, 0xFF},
    {FLOWRUN_UINT16, "f", CL_UNORM_INT16, 0xFFFF},
    {FLOWRUN_INT8, "f", CL_SNORM_INT8, 0x7F},
    {FLOWRUN_INT16, "f", CL_SNORM_INT16, 0x7FFF},
}};

std::string_view pixel_dtype_name(flowrun_dtype dtype, bool is_half) {
  return is_half ? "float16" : sdk::dtype_traits(dtype).name;
}

/// OpenCL leaves any other pairing undefined, and drivers return garbage for it.
const ChannelType& channel_type_for(const flowrun_image& image,
                                    const std::set<std::string>& endings) {
  if (endings.size() > 1) {
    throw sdk::Invalid(
        fmt::format("the kernel uses it with the endings {} of read_image or "
                    "write_image, and no image suits them all; use one",
                    fmt::join(endings, " and ")));
  }
  const std::string_view given = pixel_dtype_name(image.dtype, image.is_half != 0);
  std::vector<std::string_view> suitable;
  for (const ChannelType& type : channel_types) {
    if (!endings.empty() && !endings.contains(std::string(type.ending))) continue;
    const std::string_view name = pixel_dtype_name(type.dtype, type.is_half());
    if (name == given) return type;
    if (std::ranges::count(suitable, name) == 0) suitable.push_back(name);
  }
  throw sdk::Invalid(fmt::format(
      "{} takes {}, but the array is {}; convert it, as with {}(...)",
      endings.empty() ? "an image"
                      : fmt::format("read_image{0} or write_image{0}", *endings.begin()),
      fmt::join(suitable, ", "), given, suitable.front()));
}

cl_channel_order order_of(std::uint32_t channels) {
  return channels == 1 ? CL_R : channels == 2 ? CL_RG : CL_RGBA;
}

cl_mem_flags flags_of(const Parameter& parameter) {
  if (parameter.access == CL_KERNEL_ARG_ACCESS_READ_WRITE) return CL_MEM_READ_WRITE;
  return parameter.is_const() ? CL_MEM_READ_ONLY : CL_MEM_WRITE_ONLY;
}

std::array<std::size_t, 3> region_of(const flowrun_image& image) {
  return {image.sizes[0], image.sizes[1], image.sizes[2]};
}

constexpr std::array<std::size_t, 3> image_origin{};

bool is_held_as_floats(const flowrun_image& image, const cl_image_format& format) {
  return image.dtype != FLOWRUN_FLOAT32 && format.image_channel_data_type == CL_FLOAT;
}

bool is_widened(const flowrun_image& image, const cl_image_format& format) {
  return format.image_channel_order != order_of(image.channels) || is_held_as_floats(image, format);
}

/// An image's pixels on the host, both as the array has them and in the device's wider format.
class WidePixels {
 public:
  WidePixels(const flowrun_image& image, const cl_image_format& format)
      : count_(image.sizes[0] * image.sizes[1] * image.sizes[2]),
        channels_(image.channels),
        wide_channels_(format.image_channel_order == CL_RGBA ? 4 : channels_),
        size_(sdk::size_of(image.dtype)),
        wide_size_(is_held_as_floats(image, format) ? sizeof(float) : size_) {
    narrow.resize(count_ * channels_ * size_);
    wide.resize(count_ * wide_channels_ * wide_size_);
  }

  /// The missing channels read as they would from the narrow image: 0, and 1 for alpha.
  void widen(const ChannelType& type) {
    for (std::size_t pixel = 0; pixel < count_; ++pixel) {
      for (std::size_t channel = 0; channel < wide_channels_; ++channel) {
        flowrun_scalar bits = channel == 3 ? type.one : 0;
        if (channel < channels_) std::memcpy(&bits, narrow_at(pixel, channel), size_);
        if (wide_size_ != size_) bits = std::bit_cast<cl_uint>(type.as_float(bits));
        std::memcpy(wide_at(pixel, channel), &bits, wide_size_);
      }
    }
  }

  void cut() {
    for (std::size_t pixel = 0; pixel < count_; ++pixel) {
      for (std::size_t channel = 0; channel < channels_; ++channel) {
        cl_uint bits = 0;
        std::memcpy(&bits, wide_at(pixel, channel), wide_size_);
        if (wide_size_ != size_) bits = cl_half_from_float(std::bit_cast<float>(bits), CL_HALF_RTE);
        std::memcpy(narrow_at(pixel, channel), &bits, size_);
      }
    }
  }

  std::vector<std::byte> narrow;
  std::vector<std::byte> wide;

 private:
  std::byte* narrow_at(std::size_t pixel, std::size_t channel) {
    return &narrow[(pixel * channels_ + channel) * size_];
  }
  std::byte* wide_at(std::size_t pixel, std::size_t channel) {
    return &wide[(pixel * wide_channels_ + channel) * wide_size_];
  }

  std::size_t count_;
  std::size_t channels_;
  std::size_t wide_channels_;
  std::size_t size_;  ///< of one channel, in bytes
  std::size_t wide_size_;
};

/// `enqueue` takes the place for its command's event.
template <typename Enqueue>
void copy_pixels(Images::Queue queue, const flowrun_image& image, const Enqueue& enqueue) {
  const auto command = [&] {
    cl_event event = nullptr;
    check(enqueue(&event), "copy an image");
    return OwnedEvent(event);
  };
  if (queue.context != nullptr) {
    queue.context->run_timed(command, image.seconds);
  } else {
    command();
  }
}

}  // namespace

Images::Images(const Device& device, const Signature& signature, const Analysis& analysis)
    : device_(device), signature_(signature), endings_(signature.parameters.size()) {
  for (std::size_t index = 0; index < endings_.size(); ++index) {
    const Parameter& parameter = signature.parameters[index];
    if (parameter.image == 0 && !parameter.is_sampler) continue;
    if (!has_images(device.id())) {
      throw sdk::Refused("the kernel needs image support, which the device lacks");
    }
    if (analysis.reached().empty()) {
      throw sdk::Invalid(
          fmt::format("it does not show how '{}' is read or written, since a macro's parentheses "
                      "do not pair up "
                      "or its arguments hold a directive; mend that",
                      parameter.name));
    }
    for (const Token& function : analysis.built_ins_given(parameter.name)) {
      if (!function.starts_with("read_image") && !function.starts_with("write_image")) continue;
      const std::string ending = function.substr(function.find("image") + 5);
      endings_[index].insert(ending == "h" ? "f" : ending);
    }
  }
}

cl_image_format Images::format_of(std::size_t index, const flowrun_image& image) const {
  const Parameter& parameter = signature_.parameters[index];
  const ChannelType& own = channel_type_for(image, endings_[index]);
  // PoCL lists halves, and then reads every pixel as 234. NVIDIA has no signed fractions.
  const bool takes_floats = own.is_half() ? device_.traits().is_cpu
                                          : own.is_signed_fraction() && parameter.is_const() &&
                                                device_.traits().nvidia_generation > 0;
  const cl_channel_type type = takes_floats ? CL_FLOAT : own.type;
  std::vector<cl_image_format> formats(512);
  cl_uint count = 0;
  check(clGetSupportedImageFormats(device_.context(), flags_of(parameter), parameter.image,
                                   formats.size(), formats.data(), &count),
        "list the image formats");
  formats.resize(std::min<std::size_t>(count, formats.size()));
  for (const cl_channel_order order : {order_of(image.channels), cl_channel_order{CL_RGBA}}) {
    for (const cl_image_format& format : formats) {
      if (format.image_channel_order == order && format.image_channel_data_type == type)
        return format;
    }
  }
  throw sdk::Refused(fmt::format("the device has no {} of {} for '{}'", parameter.type_name,
                                 pixel_dtype_name(image.dtype, image.is_half != 0),
                                 parameter.name));
}

void Images::require_size(const Parameter& parameter, const flowrun_image& image) const {
  std::array<cl_device_info, 3> limits{CL_DEVICE_IMAGE2D_MAX_WIDTH, CL_DEVICE_IMAGE2D_MAX_HEIGHT,
                                       CL_DEVICE_IMAGE_MAX_ARRAY_SIZE};
  if (parameter.image == CL_MEM_OBJECT_IMAGE1D_ARRAY) limits[1] = CL_DEVICE_IMAGE_MAX_ARRAY_SIZE;
  if (parameter.image == CL_MEM_OBJECT_IMAGE3D) {
    limits = {CL_DEVICE_IMAGE3D_MAX_WIDTH, CL_DEVICE_IMAGE3D_MAX_HEIGHT,
              CL_DEVICE_IMAGE3D_MAX_DEPTH};
  }
  for (std::size_t axis = 0; axis < parameter.lanes; ++axis) {
    const auto most = device_value<std::size_t>(device_.id(), limits.at(axis));
    if (image.sizes[axis] <= most) continue;
    throw sdk::Refused(
        fmt::format("the image '{}' has {} pixels along {}, and the device allows {}",
                    parameter.name, image.sizes[axis], "xyz"[axis], most));
  }
}

void Images::accept(std::size_t index, const void* value) const {
  const Parameter& parameter = signature_.parameters[index];
  if (!parameter.is_sampler) {
    static_cast<void>(format_of(index, *static_cast<const flowrun_image*>(value)));
    require_size(parameter, *static_cast<const flowrun_image*>(value));
  } else if (static_cast<const flowrun_sampler*>(value)->is_linear != 0 &&
             (endings_[index].contains("i") || endings_[index].contains("ui"))) {
    throw sdk::Invalid(
        "only read_imagef can filter linearly, and the kernel reads integers; use `filter: "
        "nearest`");
  }
}

Images::Image& Images::image_for(std::size_t index, const flowrun_image& image) {
  Image& kept = images_[index];
  if (kept.memory) return kept;
  const Parameter& parameter = signature_.parameters[index];
  const cl_image_format format = format_of(index, image);
  cl_image_desc description{.image_type = parameter.image, .image_width = image.sizes[0]};
  if (parameter.image == CL_MEM_OBJECT_IMAGE1D_ARRAY) {
    description.image_array_size = image.sizes[1];
  } else if (parameter.lanes > 1) {
    description.image_height = image.sizes[1];
  }
  if (parameter.image == CL_MEM_OBJECT_IMAGE3D) description.image_depth = image.sizes[2];
  if (parameter.image == CL_MEM_OBJECT_IMAGE2D_ARRAY) description.image_array_size = image.sizes[2];
  cl_int code = CL_SUCCESS;
  kept = {OwnedMemory(clCreateImage(device_.context(), flags_of(parameter), &format, &description,
                                    nullptr, &code)),
          format};
  check(code, "create an image");
  return kept;
}

void Images::load(Queue queue, cl_kernel kernel, const flowrun_source_launch& launch,
                  std::span<const cl_mem> arrays, std::span<const std::uint64_t> starts) {
  for (cl_uint index = 0; index < arrays.size(); ++index) {
    const Parameter& parameter = signature_.parameters[index];
    if (parameter.is_sampler) {
      const auto& wanted = *static_cast<const flowrun_sampler*>(launch.arguments[index].value);
      OwnedSampler& kept = samplers_[index];
      cl_int code = CL_SUCCESS;
      if (!kept) {
        kept.reset(clCreateSampler(
            device_.context(), wanted.is_normalized, CL_ADDRESS_NONE + wanted.address,
            wanted.is_linear != 0 ? CL_FILTER_LINEAR : CL_FILTER_NEAREST, &code));
      }
      check(code, "create a sampler");
      cl_sampler sampler = kept.get();
      check(clSetKernelArg(kernel, index, sizeof(cl_sampler), &sampler), "set a sampler");
    }
    if (parameter.image == 0) continue;
    const auto& image = *static_cast<const flowrun_image*>(launch.arguments[index].value);
    const Image& kept = image_for(index, image);
    cl_mem memory = kept.memory.get();
    check(clSetKernelArg(kernel, index, sizeof(cl_mem), &memory), "set an image");
    if (image.is_unchanged != 0) continue;
    // One that is only written is loaded too: it holds the sentinel, the `fill` or the `inout`.
    if (!is_widened(image, kept.format)) {
      copy_pixels(queue, image, [&](cl_event* event) {
        return clEnqueueCopyBufferToImage(queue.handle, arrays[index], memory, starts[index],
                                          image_origin.data(), region_of(image).data(), 0, nullptr,
                                          event);
      });
      continue;
    }
    WidePixels pixels(image, kept.format);
    copy_pixels(queue, image, [&](cl_event* event) {
      return clEnqueueReadBuffer(queue.handle, arrays[index], CL_TRUE, starts[index],
                                 pixels.narrow.size(), pixels.narrow.data(), 0, nullptr, event);
    });
    pixels.widen(channel_type_for(image, endings_[index]));
    copy_pixels(queue, image, [&](cl_event* event) {
      return clEnqueueWriteImage(queue.handle, memory, CL_TRUE, image_origin.data(),
                                 region_of(image).data(), 0, 0, pixels.wide.data(), 0, nullptr,
                                 event);
    });
  }
}

void Images::store(Queue queue, const flowrun_source_launch& launch, std::span<const cl_mem> arrays,
                   std::span<const std::uint64_t> starts) {
  for (const auto& entry : images_) {
    const std::size_t index = entry.first;
    const Image& kept = entry.second;
    if (signature_.parameters[index].is_const()) continue;
    const auto& image = *static_cast<const flowrun_image*>(launch.arguments[index].value);
    if (!is_widened(image, kept.format)) {
      copy_pixels(queue, image, [&](cl_event* event) {
        return clEnqueueCopyImageToBuffer(queue.handle, kept.memory.get(), arrays[index],
                                          image_origin.data(), region_of(image).data(),
                                          starts[index], 0, nullptr, event);
      });
      continue;
    }
    WidePixels pixels(image, kept.format);
    copy_pixels(queue, image, [&](cl_event* event) {
      return clEnqueueReadImage(queue.handle, kept.memory.get(), CL_TRUE, image_origin.data(),
                                region_of(image).data(), 0, 0, pixels.wide.data(), 0, nullptr,
                                event);
    });
    pixels.cut();
    copy_pixels(queue, image, [&](cl_event* event) {
      return clEnqueueWriteBuffer(queue.handle, arrays[index], CL_TRUE, starts[index],
                                  pixels.narrow.size(), pixels.narrow.data(), 0, nullptr, event);
    });
  }
}

}  // namespace flowrun::opencl
