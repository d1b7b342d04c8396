#include "backend/context.hpp"

#include <flowrun/generated.h>

#include <algorithm>
#include <utility>

#include "backend/memory.hpp"
#include "core/machine.hpp"

namespace flowrun::backend {
namespace {

std::uint64_t start_of(const DeviceArray& array) {
  return static_cast<std::uint64_t>(array.offset * size_of(array.type.dtype));
}

std::uint64_t length_of(const ArrayType& type) { return static_cast<std::uint64_t>(type.bytes()); }

flowrun_buffer* handle_of(const DeviceArray& array) {
  return static_cast<flowrun_buffer*>(array.buffer->handle);
}

}  // namespace

Context::Context(Plugin& plugin, std::size_t device)
    : plugin_(plugin),
      device_index_(device),
      device_(plugin.devices().devices.at(device)),
      pool_(std::make_shared<BufferPool>()) {
  const auto cache = cache_folder(plugin.name());
  const flowrun_settings settings{sizeof settings, usable_cores(),
                                  cache ? cache->c_str() : nullptr};
  const Reply reply;
  reply.require(
      plugin.table().open(static_cast<std::uint32_t>(device), &settings, &handle_, reply.sink()));
  pinned_ = std::make_unique<PinnedArrays>(plugin, handle_);
}

Context::~Context() {
  abandon();
  free(pool_->take_retired());
  free(pool_->shrink_to(0));
  pinned_->allow(0);
  plugin_.table().close(handle_);
}

std::shared_ptr<Buffer> Context::new_buffer(std::int64_t bytes, HostBlock host, bool reusable) {
  void* handle = host.get();
  if (has_buffer_calls()) {
    const Reply reply;
    flowrun_buffer* buffer = nullptr;
    reply.require(plugin_.table().allocate(handle_, static_cast<std::uint64_t>(bytes), host.get(),
                                           &buffer, reply.sink()));
    handle = buffer;
  }
  return pool_->lend({handle, std::move(host), bytes}, reusable);
}

void Context::free(const std::vector<Buffer>& buffers) {
  if (!has_buffer_calls()) return;
  for (const Buffer& buffer : buffers) {
    plugin_.table().free(handle_, static_cast<flowrun_buffer*>(buffer.handle));
  }
}

DeviceArray Context::allocate(const ArrayType& type) {
  constexpr std::int64_t grain = 128;
  const std::int64_t bytes = (std::max<std::int64_t>(type.bytes(), 1) + grain - 1) / grain * grain;
  if (auto buffer = pool_->reuse(bytes)) return {type, std::move(buffer)};

  if (const auto surplus = pool_->shrink_to(reuse_limit_ - bytes); !surplus.empty()) {
    finish();  // launches may still be using their storage
    free(surplus);
  }
  return {type,
          new_buffer(bytes, device_.shares_host_memory ? allocate_host(bytes) : nullptr, true)};
}

DeviceArray Context::from_host(const HostArray& array) {
  const ArrayType& type = array.type();
  if (type.count() == 0) return allocate(type);
  if (device_.shares_host_memory) {
    const std::int64_t bytes = array.offset() * size_of(type.dtype) + type.bytes();
    return {type, new_buffer(bytes, array.block(), false), array.offset()};
  }
  DeviceArray uploaded = allocate(type);
  const Reply reply;
  busy_ = true;
  reply.require(plugin_.table().upload(handle_, handle_of(uploaded), 0, array.data(),
                                       length_of(type), reply.sink()));
  return uploaded;
}

HostArray Context::to_host(const DeviceArray& array) {
  finish();
  if (device_.shares_host_memory) {
    return {array.type, HostBlock(array.buffer, array.buffer->host.get()), array.offset};
  }
  HostArray downloaded(array.type);
  download(downloaded, array);
  return downloaded;
}

void Context::download(const HostArray& to, const DeviceArray& from) {
  if (from.type.count() == 0) return;
  const Reply reply;
  reply.require(plugin_.table().download(handle_, to.data(), handle_of(from), start_of(from),
                                         length_of(from.type), reply.sink()));
}

void Context::copy(const DeviceArray& to, const DeviceArray& from) {
  if (from.type.count() == 0) return;
  if (!has_buffer_calls()) {
    std::memcpy(to_host(to).data(), to_host(from).data(), length_of(from.type));
    return;
  }
  const Reply reply;
  busy_ = true;
  reply.require(plugin_.table().copy(handle_, handle_of(to), start_of(to), handle_of(from),
                                     start_of(from), length_of(from.type), reply.sink()));
}

void Context::fill(const DeviceArray& array, flowrun_scalar element) {
  if (array.type.count() == 0) return;
  if (!has_buffer_calls()) {
    visit_dtype(array.type.dtype, [&](auto zero) {
      using Element = decltype(zero);
      std::ranges::fill(to_host(array).elements<Element>(), from_scalar<Element>(element));
    });
    return;
  }
  const Reply reply;
  busy_ = true;
  const auto width = static_cast<std::uint32_t>(size_of(array.type.dtype));
  reply.require(plugin_.table().fill(handle_, handle_of(array), start_of(array),
                                     length_of(array.type), element, width, reply.sink()));
}

void Context::trim() {
  finish();
  free(pool_->shrink_to(0));
  pinned_->allow(0);
}

void Context::require_support(const flowrun_primitive& primitive) {
  const Reply reply;
  reply.require(plugin_.table().supports(handle_, &primitive, reply.sink()));
}

Prepared Context::prepare(const flowrun_primitive& primitive) {
  const Reply reply;
  flowrun_prepared* prepared = nullptr;
  reply.require(plugin_.table().prepare(handle_, &primitive, &prepared, reply.sink()));
  const auto release = [this](flowrun_prepared* done) { plugin_.table().release(handle_, done); };
  return {{prepared, release}, reply.text()};
}

std::string Context::generated_source(const flowrun_primitive& primitive) {
  const auto* generated = static_cast<const flowrun_generated_extension*>(
      plugin_.extension(FLOWRUN_GENERATED_EXTENSION));
  if (generated == nullptr) return "";
  const Reply code;
  const Reply reply;
  reply.require(generated->write(handle_, &primitive, code.sink(), reply.sink()));
  return code.text();
}

void Context::launch(const Prepared& prepared, flowrun_launch launch) {
  launch.size = sizeof launch;
  const Reply reply;
  busy_ = true;
  reply.require(plugin_.table().launch(handle_, prepared.handle.get(), &launch, reply.sink()));
}

void Context::finish() {
  if (std::exchange(busy_, false)) {
    flowrun_trap trap{.size = sizeof trap, .instruction = FLOWRUN_NONE};
    const Reply reply;
    reply.require(plugin_.table().finish(handle_, &trap, reply.sink()));
    if (trap.instruction != FLOWRUN_NONE && !trap_) trap_ = trap;
  }
  free(pool_->take_retired());
}

void Context::abandon() noexcept {
  if (std::exchange(busy_, false)) {
    flowrun_trap ignored{.size = sizeof ignored, .instruction = FLOWRUN_NONE};
    plugin_.table().finish(handle_, &ignored, Reply().sink());
  }
  trap_.reset();
}

std::optional<flowrun_trap> Context::take_trap() { return std::exchange(trap_, std::nullopt); }

}  // namespace flowrun::backend
