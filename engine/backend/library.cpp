#include "backend/library.hpp"

#include <elf.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <boost/dll/shared_library.hpp>
#include <csignal>
#include <cstring>
#include <fstream>
#include <list>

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

}  // namespace

Error unusable_plugin(const std::filesystem::path& library, std::string_view cause) {
  return cannot_run("the plugin {} cannot be used: {}", library.string(), cause);
}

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

}  // namespace flowrun::backend
