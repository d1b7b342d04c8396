// Images and samplers. The engine holds an image as a dense array, which is copied around a launch.
#pragma once

#include <map>
#include <span>

#include "source/analysis.hpp"
#include "source/signature.hpp"

namespace flowrun::opencl {

/// The image and sampler objects of one kernel on one device, kept from launch to launch.
class Images {
 public:
  /// `device` and `signature` must outlive it.
  Images(const Device& device, const Signature& signature, const Analysis& analysis);

  /// Throws what flowrun_source_details_extension::accept answers.
  void accept(std::size_t index, const void* value) const;

  /// Where the copies go. Those on a context's own queue are timed.
  struct Queue {
    cl_command_queue handle;
    Context* context = nullptr;
  };

  /// Sets the image and sampler arguments. `arrays` has each parameter's buffer, and `starts` the
  /// byte at which its pixels begin: PoCL cannot copy between an image and part of a buffer.
  void load(Queue queue, cl_kernel kernel, const flowrun_source_launch& launch,
            std::span<const cl_mem> arrays, std::span<const std::uint64_t> starts);
  /// After the launch, copies the images that it may have written back to their buffers.
  void store(Queue queue, const flowrun_source_launch& launch, std::span<const cl_mem> arrays,
             std::span<const std::uint64_t> starts);

 private:
  using OwnedSampler = Owned<cl_sampler, clReleaseSampler>;
  struct Image {
    OwnedMemory memory;
    cl_image_format format{};  ///< wider than the array's where the device lacks that
  };

  [[nodiscard]] cl_image_format format_of(std::size_t index, const flowrun_image& image) const;
  void require_size(const Parameter& parameter, const flowrun_image& image) const;
  Image& image_for(std::size_t index, const flowrun_image& image);

  const Device& device_;
  const Signature& signature_;
  /// Per parameter, the endings of the read_image and write_image functions that get it: "f", "ui".
  std::vector<std::set<std::string>> endings_;
  std::map<std::size_t, Image> images_;
  std::map<std::size_t, OwnedSampler> samplers_;
};

}  // namespace flowrun::opencl
