#include "backend/plugin.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>

#include "backend/library.hpp"

namespace flowrun::backend {
namespace {

/// A struct that an older plugin made shorter, with zeros for the fields it lacks.
template <class Sized>
Sized grown(const Sized& given) {
  Sized whole{};
  std::memcpy(&whole, &given, std::min<std::size_t>(given.size, sizeof whole));
  return whole;
}

std::string text_or_empty(const char* text) { return text == nullptr ? "" : text; }

DeviceInfo describe_device(const flowrun_device& device) {
  DeviceInfo info{.name = text_or_empty(device.name),
                  .driver = text_or_empty(device.driver),
                  .mode = device.mode,
                  .memory_bytes = static_cast<std::int64_t>(device.memory_bytes),
                  .largest_allocation = static_cast<std::int64_t>(device.largest_allocation),
                  .shares_host_memory = device.shares_host_memory != 0};
  for (const flowrun_property& property : std::span(device.properties, device.property_count)) {
    info.properties.emplace_back(text_or_empty(property.name), text_or_empty(property.value));
  }
  return info;
}

bool denies(const DeviceInfo& device, const char* property) {
  return std::ranges::count(device.properties,
                            std::pair<std::string, std::string>(property, "no")) != 0;
}

/// What is wrong with a table, or nothing.
std::string table_fault(const flowrun_plugin& table) {
  if (table.abi_version > FLOWRUN_ABI_VERSION) {
    return fmt::format("it needs plugin ABI version {} and this flowrun has {}; upgrade flowrun",
                       table.abi_version, FLOWRUN_ABI_VERSION);
  }
  const auto present = [](auto... fields) { return ((fields != nullptr ? 1 : 0) + ...); };
  if (table.abi_version == 0 ||
      present(table.name, table.list_devices, table.open, table.close, table.supports,
              table.prepare, table.release, table.launch, table.finish) != 9) {
    return "its table lacks a required field; rebuild it against flowrun's SDK";
  }
  const int buffer_calls =
      present(table.allocate, table.free, table.upload, table.download, table.copy, table.fill);
  return buffer_calls % 6 == 0 ? "" : "it has some of the buffer calls; give all six or none";
}

}  // namespace

bool DeviceInfo::flushes_denormals() const { return denies(*this, "float32_denormals"); }
bool DeviceInfo::divides_inexactly() const { return denies(*this, "exact_divide_sqrt"); }

std::vector<std::string> DeviceInfo::inexactness() const {
  std::vector<std::string> phrases;
  if (flushes_denormals()) phrases.emplace_back("flushes float32 denormals to zero");
  if (divides_inexactly()) phrases.emplace_back("rounds float32 division and sqrt inexactly");
  return phrases;
}

Reply::Reply()
    : sink_{this, [](void* self, const char* utf8) {
              std::string& text = static_cast<Reply*>(self)->text_;
              text += (text.empty() ? "" : "\n") + text_or_empty(utf8);
            }} {}

void Reply::require(flowrun_status status) const {
  if (status == FLOWRUN_OK) return;
  const std::string reason = text_.empty() ? "the backend gave no reason" : text_;
  if (status == FLOWRUN_REFUSED) throw Refusal(reason);
  if (status == FLOWRUN_OUT_OF_MEMORY) throw OutOfMemory(reason);
  throw Error(status == FLOWRUN_INVALID ? Status::invalid : Status::error, reason);
}

std::string_view mode_name(flowrun_mode mode) {
  static constexpr std::array<std::string_view, 4> names{"native", "cpu", "gpu", "accelerator"};
  return mode < names.size() ? names.at(mode) : names.back();
}

Plugin::Plugin(const std::filesystem::path& library) : Plugin(load_table(library), library) {}

Plugin::Plugin(const flowrun_plugin& table, std::filesystem::path library)
    : table_(grown(table)), library_(std::move(library)) {
  if (const std::string fault = table_fault(table_); !fault.empty()) {
    throw unusable_plugin(library_, fault);
  }
}

const void* Plugin::extension(const char* name) const {
  return table_.extension == nullptr ? nullptr : table_.extension(name);
}

const DeviceList& Plugin::devices() {
  if (devices_) return *devices_;
  DeviceList found;
  const flowrun_device_list list{
      &found, [](void* self, const flowrun_device* device) {
        static_cast<DeviceList*>(self)->devices.push_back(describe_device(grown(*device)));
      }};
  const Reply reply;
  const flowrun_status status = table_.list_devices(&list, reply.sink());
  if (status != FLOWRUN_OK) found.devices.clear();
  found.driver_failed = status != FLOWRUN_OK && status != FLOWRUN_REFUSED;
  found.remark = reply.text();
  if (found.devices.empty() && found.remark.empty()) found.remark = "it offers no device";
  for (DeviceInfo& device : found.devices) device.shares_host_memory |= table_.allocate == nullptr;
  return devices_.emplace(std::move(found));
}

}  // namespace flowrun::backend
