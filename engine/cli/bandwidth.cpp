#include "cli/bandwidth.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "core/machine.hpp"

namespace flowrun::cli {
namespace {

/// Well beyond any cache, yet a small part of the memory.
std::int64_t bytes_to_move(const backend::DeviceInfo& device) {
  std::int64_t bytes = std::int64_t{device.shares_host_memory ? 128 : 512} << 20;
  for (const std::int64_t limit :
       {usable_memory() / 8, device.memory_bytes / 8, device.largest_allocation}) {
    if (limit > 0) bytes = std::min(bytes, limit);
  }
  return bytes;
}

template <class Action>
double best_rate(backend::Context& context, std::int64_t bytes, const Action& action) {
  constexpr int tries = 5;
  double best = 0;
  for (int attempt = 0; attempt < tries; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    action();
    context.finish();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    best = std::max(best, static_cast<double>(bytes) / taken.count() / 1e9);
  }
  return best;
}

}  // namespace

Bandwidth measure_bandwidth(backend::Context& context) {
  const HostArray host({DType::uint32, {bytes_to_move(context.device()) / 4}});
  Bandwidth rates{.bytes = host.type().bytes()};
  std::memset(host.data(), 1, rates.bytes);
  const backend::DeviceArray from = context.from_host(host);
  const backend::DeviceArray to = context.allocate(host.type());
  rates.copy = best_rate(context, 2 * rates.bytes, [&] { context.copy(to, from); });
  if (context.device().shares_host_memory) return rates;

  // With the plugin's own calls, since the context's would also time fresh host pages.
  const flowrun_plugin& calls = context.plugin().table();
  auto* buffer = static_cast<flowrun_buffer*>(to.buffer->handle);
  const backend::Reply reply;
  rates.upload = best_rate(context, rates.bytes, [&] {
    reply.require(
        calls.upload(context.handle(), buffer, 0, host.data(), rates.bytes, reply.sink()));
  });
  rates.download = best_rate(context, rates.bytes, [&] {
    reply.require(
        calls.download(context.handle(), host.data(), buffer, 0, rates.bytes, reply.sink()));
  });
  return rates;
}

}  // namespace flowrun::cli
