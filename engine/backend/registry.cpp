#include "backend/registry.hpp"

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "core/machine.hpp"

namespace flowrun::backend {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view library_prefix = "libflowrun-";

std::vector<fs::path> folders_from_environment() {
  const char* path = std::getenv("FLOWRUN_PLUGIN_PATH");
  std::istringstream entries(path == nullptr ? "" : path);
  std::vector<fs::path> folders;
  for (std::string entry; std::getline(entries, entry, ':');) {
    if (!entry.empty()) folders.emplace_back(entry);  // an empty entry is not the working folder
  }
  return folders;
}

std::vector<fs::path> libraries_in(const fs::path& folder) {
  std::vector<fs::path> libraries;
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(folder, unreadable)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(library_prefix) && name.ends_with(".so")) libraries.push_back(entry);
  }
  std::ranges::sort(libraries);
  return libraries;
}

bool is_named_after(const fs::path& library, std::string_view backend) {
  return library.stem().string().substr(library_prefix.size()) == backend;
}

}  // namespace

Registry::Registry()
    : Registry(folders_from_environment(), installation_root() / "lib" / "flowrun") {}

Registry::Registry(const std::vector<fs::path>& user_folders, const fs::path& own_folder) {
  for (const fs::path& folder : user_folders) {
    for (fs::path& library : libraries_in(folder)) candidates_.push_back({std::move(library)});
  }
  for (fs::path& library : libraries_in(own_folder)) {
    candidates_.push_back({.library = std::move(library), .shipped = true});
  }
}

Plugin* Registry::find(std::string_view name) {
  // An installation's own libraries are named after their backends, so only one need be opened.
  const bool shipped = std::ranges::any_of(candidates_, [&](const Candidate& candidate) {
    return candidate.shipped && is_named_after(candidate.library, name);
  });
  for (Candidate& candidate : candidates_) {
    if (shipped && candidate.shipped && !is_named_after(candidate.library, name)) continue;
    load(candidate);
    if (candidate.plugin != nullptr && candidate.plugin->name() == name) return candidate.plugin;
  }
  return nullptr;
}

std::vector<Plugin*> Registry::all() { return load_all(true); }

std::vector<Plugin*> Registry::third_parties() { return load_all(false); }

std::vector<Plugin*> Registry::load_all(bool shipped_too) {
  std::vector<Plugin*> plugins;
  for (Candidate& candidate : candidates_) {
    if (candidate.shipped && !shipped_too) continue;
    load(candidate);
    if (candidate.plugin != nullptr) plugins.push_back(candidate.plugin);
  }
  return plugins;
}

std::string Registry::load_failure(std::string_view name) const {
  for (const Candidate& candidate : candidates_) {
    if (is_named_after(candidate.library, name) && !candidate.failure.empty()) {
      return candidate.failure;
    }
  }
  return {};
}

void Registry::load(Candidate& candidate) {
  if (std::exchange(candidate.tried, true)) return;
  try {
    if (!candidate.shipped) require_harmless_to_load(candidate.library);
    Plugin plugin(candidate.library);
    const auto first = std::ranges::find(plugins_, plugin.name(), &Plugin::name);
    if (first == plugins_.end()) {
      candidate.plugin = &plugins_.emplace_back(std::move(plugin));
    } else if (!fs::equivalent(first->library(), candidate.library)) {
      problems_.push_back(fmt::format("the backend '{}' of {} is hidden by the one of {}",
                                      plugin.name(), candidate.library.string(),
                                      first->library().string()));
    }
  } catch (const Error& error) {
    candidate.failure = error.what();
    problems_.push_back(candidate.failure);
  }
}

}  // namespace flowrun::backend
