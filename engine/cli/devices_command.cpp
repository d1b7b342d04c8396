#include "cli/devices_command.hpp"

#include <flowrun/source.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "backend/registry.hpp"
#include "cli/bandwidth.hpp"
#include "core/machine.hpp"
#include "core/text.hpp"

namespace flowrun::cli {
namespace {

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
  fmt::print("     {:<22} {}\n", name, text);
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
  fmt::print("  {}: {}\n", device["index"].get<int>(), device["name"].get<std::string>());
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
  fmt::print("{}{}\n", entry["name"].get<std::string>(),
             languages.empty() ? "" : " (kernels in " + languages + ")");
  for (const Listing& device : entry["devices"]) print_device(device);
  if (!entry["reason"].is_null()) {
    fmt::print("  {}: {}\n", entry["devices"].empty() ? "no device" : "warning",
               entry["reason"].get<std::string>());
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
    fmt::print("{}\n", all.dump(-1, ' ', false, Listing::error_handler_t::replace));
    return 0;
  }
  for (const Listing& entry : backends) print_backend(entry);
  for (const std::string& problem : registry.problems()) fmt::print("problem: {}\n", problem);
  return 0;
}

}  // namespace flowrun::cli
