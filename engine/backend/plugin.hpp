// A loaded backend and its devices.
#pragma once

#include <flowrun/plugin.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/error.hpp"

namespace flowrun::backend {

/// This backend or device cannot do the work; another one may.
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A device had no memory left; a plan with a smaller budget may do.
class OutOfMemory : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Collects what a plugin says during one call.
class Reply {
 public:
  Reply();
  Reply(const Reply&) = delete;
  Reply& operator=(const Reply&) = delete;

  [[nodiscard]] const flowrun_text* sink() const { return &sink_; }
  [[nodiscard]] const std::string& text() const { return text_; }

  /// Throws Refusal, OutOfMemory or Error for any status but FLOWRUN_OK.
  void require(flowrun_status status) const;

 private:
  mutable std::string text_;  ///< written through the sink
  flowrun_text sink_;
};

struct DeviceInfo {
  std::string name;
  std::string driver;
  flowrun_mode mode = FLOWRUN_MODE_NATIVE;
  std::int64_t memory_bytes = 0;        ///< 0: the host's
  std::int64_t largest_allocation = 0;  ///< 0: no limit of its own
  bool shares_host_memory = true;
  std::vector<std::pair<std::string, std::string>> properties;

  /// The two ways in which a device may declare that its float32 arithmetic departs from IEEE 754.
  [[nodiscard]] bool flushes_denormals() const;
  [[nodiscard]] bool divides_inexactly() const;
  /// Those that apply, as phrases whose subject is the device.
  [[nodiscard]] std::vector<std::string> inexactness() const;
};

/// "native", "cpu", "gpu" or "accelerator".
std::string_view mode_name(flowrun_mode mode);

struct DeviceList {
  std::vector<DeviceInfo> devices;
  std::string remark;          ///< why there are none; or, beside devices, a warning
  bool driver_failed = false;  ///< as opposed to nothing being installed
};

/// Loads the library in a child process, and throws an Error if that kills or stalls it.
void require_harmless_to_load(const std::filesystem::path& library);

class Plugin {
 public:
  /// Throws an Error that names the file where it is no usable plugin.
  explicit Plugin(const std::filesystem::path& library);
  /// For a table that is linked into the program.
  Plugin(const flowrun_plugin& table, std::filesystem::path library);

  [[nodiscard]] std::string name() const { return table_.name; }
  [[nodiscard]] const std::filesystem::path& library() const { return library_; }

  [[nodiscard]] const flowrun_plugin& table() const { return table_; }
  [[nodiscard]] const void* extension(const char* name) const;

  /// The first call wakes the driver.
  const DeviceList& devices();

 private:
  flowrun_plugin table_{};
  std::filesystem::path library_;
  std::optional<DeviceList> devices_;
};

}  // namespace flowrun::backend
