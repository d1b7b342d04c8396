#include "run/lane.hpp"

namespace flowrun::run {

Lane::Device& Lane::device(const plan::Placement& placement, backend::Registry& registry) {
  backend::Plugin* plugin = registry.find(placement.backend);
  const std::size_t index = placement.devices()[number_ % placement.devices().size()].index;
  const auto [entry, opened] = devices_.try_emplace({plugin, index}, *plugin, index);
  if (opened) entry->second.context.keep_within(reuse_limit_);
  return entry->second;
}

const backend::Prepared& Lane::Device::prepared(ir::Descriptor& descriptor,
                                                std::span<const flowrun_binding> bindings) {
  std::string key = descriptor.identity();
  for (const flowrun_binding& binding : bindings) {
    key += static_cast<char>(ir::alignment_of(binding.offset));
  }
  if (const auto found = primitives.find(key); found != primitives.end()) return found->second;
  const flowrun_primitive& primitive = descriptor.aligned_like(bindings);
  context.require_support(primitive);
  return primitives.emplace(std::move(key), context.prepare(primitive)).first->second;
}

kernel::PreparedKernel& Lane::Device::kernel(const ir::Kernel& node,
                                             const kernel::Options& options) {
  auto& prepared = kernels[node.call];
  if (!prepared) prepared = kernel::prepare(node.call, context, options);
  return *prepared;
}

std::optional<flowrun_trap> Lane::finish() {
  std::optional<flowrun_trap> first;
  for (auto& [key, device] : devices_) {
    device.context.finish();
    const auto trap = device.context.take_trap();
    if (trap && (!first || trap->tag < first->tag)) first = trap;
  }
  return first;
}

void Lane::abandon() noexcept {
  for (auto& [key, device] : devices_) device.context.abandon();
}

void Lane::keep_within(std::int64_t bytes) {
  reuse_limit_ = bytes;
  for (auto& [key, device] : devices_) device.context.keep_within(bytes);
}

void Lane::trim() {
  for (auto& [key, device] : devices_) device.context.trim();
}

void Lane::end_job() {
  constexpr std::size_t most_primitives = 1000;
  for (auto& [key, device] : devices_) {
    device.kernels.clear();
    if (device.primitives.size() > most_primitives) device.primitives.clear();
  }
}

}  // namespace flowrun::run
