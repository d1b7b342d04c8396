// Finds plugins, and loads no more of them than a question needs.
#pragma once

#include <deque>

#include "backend/plugin.hpp"

namespace flowrun::backend {

class Registry {
 public:
  /// The folders of FLOWRUN_PLUGIN_PATH, then the installation's own.
  Registry();
  Registry(const std::vector<std::filesystem::path>& user_folders,
           const std::filesystem::path& own_folder);

  /// The first backend of that name, or null.
  Plugin* find(std::string_view name);

  /// Every backend, in order of search. Loads them all.
  std::vector<Plugin*> all();

  /// The same without the installation's own, none of which it loads.
  std::vector<Plugin*> third_parties();

  /// Why libflowrun-NAME.so did not load, or nothing.
  [[nodiscard]] std::string load_failure(std::string_view name) const;

  /// A sentence for each library, of those loaded so far, that is broken or hidden by another.
  [[nodiscard]] const std::vector<std::string>& problems() const { return problems_; }

 private:
  struct Candidate {
    std::filesystem::path library;
    bool shipped = false;
    bool tried = false;
    Plugin* plugin = nullptr;
    std::string failure;
  };

  void load(Candidate& candidate);
  std::vector<Plugin*> load_all(bool shipped_too);

  std::vector<Candidate> candidates_;
  std::deque<Plugin> plugins_;
  std::vector<std::string> problems_;
};

}  // namespace flowrun::backend
