#include "backend/plugin.hpp"

#include <elf.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/dll/shared_library.hpp>
#include <csignal>
#include <cstring>
#include <fstream>
#include <list>
#include <span>

#include "core/machine.hpp"

namespace flowrun::backend {
namespace {

constexpr std::string_view opencl_loader = "libOpenCL.so.1";

/// The dynamic loader maps such a file without complaint, and dies at the first missing page.
bool is_truncated(const std::filesystem::path& library) {
  std::ifstream file(library, std::ios::binary);
  Elf64_Ehdr header{};
  if (!file.read(reinterpret_cast<char*>(&header), sizeof header) ||
      std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64) {
    return false;
  }
  const std::uintmax_t size = std::filesystem::file_size(library);
  file.seekg(static_cast<std::streamoff>(header.e_phoff));
  for (int segment = 0; segment < header.e_phnum; ++segment) {
    Elf64_Phdr part{};
    if (!file.read(reinterpret_cast<char*>(&part), sizeof part) ||
        part.p_offset + part.p_filesz > size) {
      return true;
    }
  }
  return false;
}

/// The loader's own words, without the wrapping that Boost adds.
std::string loader_complaint(std::string_view message) {
  for (const std::string_view opening : {"dlerror: ", "system message: "}) {  // by Boost's version
    const std::size_t start = message.find(opening);
    const std::size_t end = message.rfind("): ");
    if (start == std::string_view::npos || end == std::string_view::npos || end < start) continue;
    message = message.substr(start + opening.size(), end - start - opening.size());
  }
  if (message.starts_with("libOpenCL.so")) {
    return "the OpenCL loader, libOpenCL.so.1, is missing; install ocl-icd-libopencl1 and a "
           "driver: your GPU vendor's, or pocl-opencl-icd for the CPU";
  }
  return std::string(message);
}

const boost::dll::shared_library& open_for_good(const std::filesystem::path& library) {
  // Never destroyed: a driver's threads may run its code until the process ends.
  static auto* const loaded = new std::list<boost::dll::shared_library>;
  return loaded->emplace_back(std::filesystem::absolute(library), boost::dll::load_mode::rtld_now);
}

/// The system's OpenCL loader knows best how its drivers are registered. The archive has a spare
/// one for a system without.
const boost::dll::shared_library& open_plugin(const std::filesystem::path& library) {
  try {
    return open_for_good(library);
  } catch (const std::system_error& failure) {
    const auto spare = installation_root() / "lib/bundled/spare" / opencl_loader;
    const bool needs_it = std::string_view(failure.what()).find(opencl_loader) != std::string::npos;
    if (!needs_it || !exists(spare)) throw;
    open_for_good(spare);
    return open_for_good(library);
  }
}

Error unusable_plugin(const std::filesystem::path& library, std::string_view cause) {
  return cannot_run("the plugin {} cannot be used: {}", library.string(), cause);
}

/// The library stays loaded for good.
const flowrun_plugin& load_table(const std::filesystem::path& library) {
  constexpr const char* entry = "flowrun_get_plugin";
  if (is_truncated(library)) throw unusable_plugin(library, "the file is cut short; copy it again");
  const flowrun_plugin* table = nullptr;
  try {
    const boost::dll::shared_library& opened = open_plugin(library);
    if (opened.has(entry)) table = opened.get<const flowrun_plugin*()>(entry)();
  } catch (const std::system_error& failure) {
    throw unusable_plugin(library, loader_complaint(failure.what()));
  }
  if (table == nullptr) throw unusable_plugin(library, "it gives no table by flowrun_get_plugin");
  return *table;
}

constexpr unsigned most_seconds_to_load = 60;

[[noreturn]] void load_and_exit(const std::filesystem::path& library) {
  const int nowhere = open("/dev/null", O_WRONLY);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(nowhere, stream);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  alarm(most_seconds_to_load);
  try {
    load_table(library);
  } catch (const Error&) {  // the parent will meet it too
  }
  _exit(0);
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
  if (table.abi_version == 0 || table.size < sizeof table ||
      present(table.name, table.list_devices, table.open, table.close, table.supports,
              table.prepare, table.release, table.launch, table.finish) != 9) {
    return "its table lacks a required field; rebuild it against flowrun's SDK";
  }
  const int buffer_calls =
      present(table.allocate, table.free, table.upload, table.download, table.copy, table.fill);
  return buffer_calls % 6 == 0 ? "" : "it has some of the buffer calls; give all six or none";
}

}  // namespace
void require_harmless_to_load(const std::filesystem::path& library) {
  const pid_t child = fork();
  if (child == 0) load_and_exit(library);
  int ending = 0;
  if (child > 0) TEMP_FAILURE_RETRY(waitpid(child, &ending, 0));
  if (ending == 0) return;
  if (WIFSIGNALED(ending) && WTERMSIG(ending) == SIGALRM) {
    throw unusable_plugin(library, fmt::format("it does not load in {} s", most_seconds_to_load));
  }
  throw unusable_plugin(library, "it crashes while it loads; copy or build it again");
}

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
    : library_(std::move(library)) {
  if (const std::string fault = table_fault(table); !fault.empty()) {
    throw unusable_plugin(library_, fault);
  }
  table_ = table;
}

const void* Plugin::extension(const char* name) const {
  return table_.extension == nullptr ? nullptr : table_.extension(name);
}

const DeviceList& Plugin::devices() {
  if (devices_) return *devices_;
  DeviceList found;
  const flowrun_device_list list{
      &found, [](void* self, const flowrun_device* device) {
        static_cast<DeviceList*>(self)->devices.push_back(describe_device(*device));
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
