// Chooses a backend and devices for every stage, and keeps the reasons.
#pragma once

#include <map>

#include "backend/registry.hpp"
#include "ir/graph.hpp"

namespace flowrun::plan {

/// The backend that needs no driver, and that expected values come from.
inline constexpr const char* native_backend = "eigen";

struct Device {
  std::size_t index = 0;  ///< within its backend
  backend::DeviceInfo info;
};

struct Skipped {
  std::string backend;
  std::string reason;
  bool warns = false;
  bool by_choice = false;  ///< another is quicker, so this is no fallback
};

/// What a backend's refusals have taught about a stage on it.
struct Constraint {
  /// No other stage's work joins it, and its own nodes are neither batched nor merged.
  bool stands_alone = false;
  /// The primitives that only rewrites make and that it has refused, by name, with the reason.
  std::map<std::string, std::string> lacking;
  /// The composites that run as simpler primitives, by ir::Node::origin, with the reason.
  std::map<ir::ArrayId, std::string> decomposed;
  std::optional<Skipped> refusal;  ///< of the whole stage
};

/// By stage and backend.
using Constraints = std::map<std::pair<ir::StageId, std::string>, Constraint>;

struct Placement {
  std::string backend;  ///< empty where there is nothing to launch
  std::shared_ptr<const std::vector<Device>> chosen;
  std::string reason;
  std::vector<Skipped> skipped;
  Constraint constraint;
  bool uses_equivalent = false;
  bool dropped = false;  ///< a replica that does not run

  /// Several under `device: all`.
  [[nodiscard]] std::span<const Device> devices() const {
    return chosen ? std::span(*chosen) : std::span<const Device>();
  }
  [[nodiscard]] bool same_devices(const Placement& other) const;
  /// Whether it runs on the host's own cores.
  [[nodiscard]] bool is_on_cpu() const;
  /// On the host's own threads, with no driver between.
  [[nodiscard]] bool is_native() const;
};

/// Fills in one placement per stage. Throws an Error for a stage that no allowed backend can run.
void place(const ir::Graph& graph, const Constraints& constraints, backend::Registry& registry,
           std::vector<Placement>& placements);

/// A sentence for each distinct step down from a preferred backend.
std::vector<std::string> fallback_warnings(const ir::Graph& graph,
                                           const std::vector<Placement>& placements);

}  // namespace flowrun::plan
