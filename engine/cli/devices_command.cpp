// `flowrun devices`: every backend and device, and for a missing one the cause and the remedy.
#include <flowrun/source.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <nlohmann/json.hpp>

#include "backend/context.hpp"
#include "backend/registry.hpp"
#include "cli/commands.hpp"
#include "cli/log.hpp"
#include "core/machine.hpp"
#include "core/text.hpp"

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

/// In GB/s. A copy counts the bytes read and the bytes written.
struct Bandwidth {
  std::int64_t bytes = 0;          ///< of the array that was moved
  std::optional<double> upload;    ///< none where the device works in the host's memory
  std::optional<double> download;  ///< likewise
  double copy = 0;
};

/// Each is the best of a few tries, by the host's clock.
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

using Listing = nlohmann::ordered_json;

template <class Value>
Listing value_or_null(const std::optional<Value>& value) {
  return value ? Listing(*value) : Listing();
}

/// Numbers and answers get JSON's own types.
Listing property_value(const std::string& text) {
  if (text == "yes" || text == "no") return text == "yes";
  const Listing number = Listing::parse(text, nullptr, /*allow_exceptions=*/false);
  return number.is_number_unsigned() ? number : Listing(text);
}

Listing list_bandwidth(backend::Plugin& plugin, std::size_t device) try {
  backend::Context context(plugin, device);
  const Bandwidth rates = measure_bandwidth(context);
  return {{"bytes", rates.bytes},
          {"upload_gb_s", value_or_null(rates.upload)},
          {"download_gb_s", value_or_null(rates.download)},
          {"copy_gb_s", rates.copy}};
} catch (const std::exception& error) {
  return {{"error", error.what()}};
}

Listing list_device(const backend::DeviceInfo& device, std::size_t index) {
  const std::int64_t memory = device.memory_bytes > 0 ? device.memory_bytes : usable_memory();
  Listing properties = Listing::object();
  for (const auto& [name, value] : device.properties) properties[name] = property_value(value);
  return {{"index", index},
          {"name", device.name},
          {"mode", backend::mode_name(device.mode)},
          {"driver", device.driver},
          {"memory_bytes", memory},
          {"largest_allocation_bytes",
           device.largest_allocation > 0 ? device.largest_allocation : memory},
          {"shares_host_memory", device.shares_host_memory},
          {"properties", properties}};
}

std::vector<std::string> languages_of(const backend::Plugin& plugin) {
  const auto* source =
      static_cast<const flowrun_source_extension*>(plugin.extension(FLOWRUN_SOURCE_EXTENSION));
  if (source == nullptr) return {};
  return {source->languages, source->languages + source->language_count};
}

Listing list_backend(backend::Plugin& plugin, bool bandwidth) {
  const backend::DeviceList& found = plugin.devices();
  Listing devices = Listing::array();
  for (std::size_t index = 0; index < found.devices.size(); ++index) {
    devices.push_back(list_device(found.devices[index], index));
    if (bandwidth) devices.back()["bandwidth"] = list_bandwidth(plugin, index);
  }
  return {{"name", plugin.name()},
          {"library", plugin.library().string()},
          {"languages", languages_of(plugin)},
          {"devices", devices},
          {"reason", found.remark.empty() ? Listing() : Listing(found.remark)},
          {"driver_failed", found.driver_failed}};
}

void print_field(std::string name, const Listing& value) {
  std::string text = value.is_string() ? value.get<std::string>() : value.dump();
  if (value.is_boolean()) text = value.get<bool>() ? "yes" : "no";
  if (name.ends_with("_bytes") && value.is_number()) {
    name.erase(name.rfind('_'));
    text = bytes_text(value.get<std::int64_t>());
  }
  std::ranges::replace(name, '_', ' ');
  print(fmt::format("     {:<22} {}\n", name, text));
}

std::string bandwidth_text(const Listing& rates) {
  if (rates.contains("error")) return "not measured: " + rates["error"].get<std::string>();
  std::vector<std::string> parts;
  for (const std::string way : {"upload", "download", "copy"}) {
    const Listing& rate = rates[way + "_gb_s"];
    if (!rate.is_null()) parts.push_back(fmt::format("{} {:.1f} GB/s", way, rate.get<double>()));
  }
  return joined(parts) + (parts.size() == 1 ? "; no upload or download is needed" : "");
}

void print_device(const Listing& device) {
  print(fmt::format("  {}: {}\n", device["index"].get<int>(), device["name"].get<std::string>()));
  for (const char* name :
       {"mode", "driver", "memory_bytes", "largest_allocation_bytes", "shares_host_memory"}) {
    print_field(name, device[name]);
  }
  for (const auto& property : device["properties"].items()) {
    print_field(property.key(), property.value());
  }
  if (device.contains("bandwidth")) print_field("bandwidth", bandwidth_text(device["bandwidth"]));
}

void print_backend(const Listing& entry) {
  const std::string languages = joined(entry["languages"].get<std::vector<std::string>>());
  print(fmt::format("{}{}\n", entry["name"].get<std::string>(),
                    languages.empty() ? "" : " (kernels in " + languages + ")"));
  for (const Listing& device : entry["devices"]) print_device(device);
  if (!entry["reason"].is_null()) {
    print(fmt::format("  {}: {}\n", entry["devices"].empty() ? "no device" : "warning",
                      entry["reason"].get<std::string>()));
  }
}

}  // namespace

int devices_command(bool json, bool bandwidth) {
  backend::Registry registry;
  Listing backends = Listing::array();
  for (backend::Plugin* plugin : registry.all()) {
    backends.push_back(list_backend(*plugin, bandwidth));
  }
  if (json) {
    const Listing all{{"backends", backends}, {"problems", registry.problems()}};
    print(fmt::format("{}\n", all.dump(-1, ' ', false, Listing::error_handler_t::replace)));
    return 0;
  }
  for (const Listing& entry : backends) print_backend(entry);
  for (const std::string& problem : registry.problems())
    print(fmt::format("problem: {}\n", problem));
  return 0;
}

}  // namespace flowrun::cli
