// Chooses a backend and devices for every stage, and keeps the reasons.
#pragma once

#include <map>
#include <set>

#include "backend/registry.hpp"
#include "ir/graph.hpp"

namespace flowrun::plan {

inline constexpr const char* native_backend = "eigen";

struct Skipped {
  std::string backend;
  std::string reason;
  bool warns = false;
};

struct Placement {
  backend::Plugin* plugin = nullptr;  ///< null where there is nothing to launch
  std::vector<std::size_t> devices;   ///< several under `device: all`
  std::string reason;
  std::vector<Skipped> skipped;
  bool uses_equivalent = false;
  bool absorbs = true;   ///< whether other stages may be fused into this one
  bool dropped = false;  ///< a replica that does not run

  [[nodiscard]] const backend::DeviceInfo& first_device() const {
    return plugin->devices().devices[devices.front()];
  }
  [[nodiscard]] bool same_devices(const Placement& other) const {
    return plugin == other.plugin && devices == other.devices;
  }
};

/// What earlier attempts at a plan have taught about a stage on a backend.
struct Constraints {
  using StageOnBackend = std::pair<ir::StageId, std::string>;
  struct Refused {
    std::string reason;
    bool is_foreign_language = false;
  };
  std::map<StageOnBackend, Refused> refused;
  std::set<StageOnBackend> needs_equivalent;
  std::set<StageOnBackend> must_stand_alone;
};

/// Fills in one placement per stage. Throws an Error for a stage that no allowed backend can run.
void place(const ir::Graph& graph, const Constraints& constraints, backend::Registry& registry,
           std::vector<Placement>& placements);

/// A sentence for each distinct step down from a preferred backend.
std::vector<std::string> fallback_warnings(const ir::Graph& graph,
                                           const std::vector<Placement>& placements);

}  // namespace flowrun::plan
