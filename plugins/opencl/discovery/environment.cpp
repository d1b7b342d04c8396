#include "discovery/environment.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <flowrun/machine.hpp>

namespace flowrun::opencl {
namespace {

constexpr std::array gpu_variables{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
                                   "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"};

void set_unless_given(const char* name, const std::string& value) {
  setenv(name, value.c_str(), /*replace=*/0);
}

/// PoCL starts a thread per core of the machine, whatever this process may use of them.
void limit_pocl_threads() {
  const long cores = sdk::count_usable_cores();
  if (cores < sysconf(_SC_NPROCESSORS_ONLN)) {
    set_unless_given("POCL_MAX_PTHREAD_COUNT", std::to_string(cores));
  }
}

bool is_writable_folder(const std::filesystem::path& folder) {
  std::error_code ignored;
  create_directories(folder, ignored);
  return access(folder.c_str(), W_OK | X_OK) == 0;
}

/// PoCL offers no device without a writable cache. It loads code from there, so a stand-in under
/// the temporary folder must be this user's alone.
void provide_pocl_cache() {
  if (variable("POCL_CACHE_DIR")) return;
  const std::string home = variable("HOME").value_or("/nonexistent");
  const std::filesystem::path usual = variable("XDG_CACHE_HOME").value_or(home + "/.cache");
  if ((variable("XDG_CACHE_HOME") || access(home.c_str(), F_OK) == 0) &&
      is_writable_folder(usual / "pocl" / "kcache")) {
    return;
  }
  const std::string stand_in =
      variable("TMPDIR").value_or("/tmp") + "/flowrun-pocl-" + std::to_string(geteuid());
  mkdir(stand_in.c_str(), S_IRWXU);
  struct stat found {};
  if (lstat(stand_in.c_str(), &found) == 0 && S_ISDIR(found.st_mode) && found.st_uid == geteuid() &&
      (found.st_mode & (S_IRWXG | S_IRWXO)) == 0) {
    set_unless_given("POCL_CACHE_DIR", stand_in);
  }
}

}  // namespace

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return {};
  return value;
}

void settle_driver_variables() {
  // Its handler would also swallow the host's own divisions by zero.
  set_unless_given("POCL_SIGFPE_HANDLER", "0");
  limit_pocl_threads();
  provide_pocl_cache();
}

std::optional<unsigned> gpus_granted() {
  if (!variable("SLURM_JOB_ID")) return {};
  if (const auto count = variable("SLURM_GPUS_ON_NODE")) return std::atoi(count->c_str());
  if (variable("SLURM_JOB_GPUS") || variable("SLURM_STEP_GPUS")) return {};
  // Where Slurm does not manage GPUs, the user names them.
  const auto names_a_gpu = [](const char* name) {
    const std::string value = variable(name).value_or("-1");
    return !value.starts_with('-') && value != "NoDevFiles";
  };
  if (std::ranges::any_of(gpu_variables, names_a_gpu)) return {};
  return 0;
}

std::optional<std::string> gpu_hiding_variable() {
  for (const char* name : gpu_variables) {
    if (const char* value = std::getenv(name)) return std::string(name) + "=" + value;
  }
  return {};
}

}  // namespace flowrun::opencl
