// One thread's open devices, with what has been compiled for them.
#pragma once

#include <map>
#include <unordered_map>

#include "ir/primitives.hpp"
#include "kernel/prepared_kernel.hpp"
#include "plan/placement.hpp"

namespace flowrun::run {

class Lane {
 public:
  /// An open device, with what has been compiled for it.
  struct Device {
    Device(backend::Plugin& plugin, std::size_t index) : context(plugin, index) {}

    /// Compiles only what it has not seen.
    const backend::Prepared& prepared(ir::Descriptor& descriptor,
                                      std::span<const flowrun_binding> bindings);
    kernel::PreparedKernel& kernel(const ir::Kernel& node, const kernel::Options& options);

    backend::Context context;
    std::unordered_map<std::string, backend::Prepared> primitives;
    std::map<std::shared_ptr<const ir::KernelCall>, std::unique_ptr<kernel::PreparedKernel>>
        kernels;
  };

  /// Under `device: all`, lanes take the devices in turn by their numbers.
  explicit Lane(std::size_t number) : number_(number) {}

  /// Opens it at the first call. The reference lives as long as the lane.
  Device& device(const plan::Placement& placement, backend::Registry& registry);

  /// Waits for every device, and returns the trap with the lowest tag.
  std::optional<flowrun_trap> finish();
  /// The same after a failure, when no further one is of interest.
  void abandon() noexcept;

  /// The bytes up to which each device keeps buffers for reuse.
  void keep_within(std::int64_t bytes);
  void trim();

  /// Lets go of what belongs to one graph.
  void end_job();

 private:
  std::size_t number_;
  std::int64_t reuse_limit_ = 0;
  std::map<std::pair<backend::Plugin*, std::size_t>, Device> devices_;
};

}  // namespace flowrun::run
