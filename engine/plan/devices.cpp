#include "plan/devices.hpp"

#include "core/text.hpp"

namespace flowrun::plan {
namespace {

DeviceChoice missing_backend(backend::Registry& registry, const std::string& name) {
  if (std::string failure = registry.load_failure(name); !failure.empty()) {
    const bool lacks_loader = failure.find("libOpenCL.so") != std::string::npos;
    return {.why_none = std::move(failure), .is_broken = !lacks_loader};
  }
  std::vector<std::string> names;
  for (const backend::Plugin* plugin : registry.all()) names.push_back(plugin->name());
  return {.why_none = fmt::format("no backend has this name (there are: {}; FLOWRUN_PLUGIN_PATH "
                                  "adds others){}",
                                  joined(names), did_you_mean(name, names))};
}

std::vector<std::size_t> matching_devices(const std::vector<backend::DeviceInfo>& devices,
                                          const std::string& wanted) {
  std::vector<std::size_t> chosen;
  for (std::size_t index = 0; index < devices.size(); ++index) {
    if (wanted == "all" || wanted == std::to_string(index)) chosen.push_back(index);
  }
  // "1" is never part of a name, but "4090" is.
  const bool is_index = wanted.size() <= 2 && !wanted.empty() &&
                        wanted.find_first_not_of("0123456789") == std::string::npos;
  for (std::size_t index = 0; index < devices.size() && chosen.empty() && !is_index; ++index) {
    if (lowercase(devices[index].name).find(lowercase(wanted)) != std::string::npos) {
      chosen.push_back(index);
    }
  }
  return chosen;
}

}  // namespace

DeviceChoice choose_devices(backend::Registry& registry, const std::string& backend,
                            const std::string& wanted) {
  backend::Plugin* plugin = registry.find(backend);
  if (plugin == nullptr) return missing_backend(registry, backend);
  const backend::DeviceList& list = plugin->devices();
  if (list.devices.empty()) return {.why_none = list.remark, .is_broken = list.driver_failed};

  DeviceChoice choice{plugin, matching_devices(list.devices, wanted)};
  if (choice.devices.empty()) {
    std::vector<std::string> names;
    for (const backend::DeviceInfo& device : list.devices) {
      names.push_back(fmt::format("{}: {}", names.size(), device.name));
    }
    choice.why_none = fmt::format("it has no device '{}' (it has {})", wanted, joined(names));
  }
  return choice;
}

}  // namespace flowrun::plan
