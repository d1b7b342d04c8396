#include "plan/placement.hpp"

#include <algorithm>
#include <set>

#include "core/machine.hpp"
#include "core/text.hpp"
#include "kernel/range_policy.hpp"
#include "plan/stage_facts.hpp"

namespace flowrun::plan {
namespace {

// The shipped backends are the only ones known by name, so that a small job loads none but one.
constexpr const char* opencl_gpu_backend = "opencl-gpu";
constexpr const char* opencl_cpu_backend = "opencl-cpu";

constexpr double seconds_to_wake_gpu = 0.4;
constexpr double seconds_to_use_awake_gpu = 0.02;
constexpr double seconds_per_round_trip = 0.3e-3;
constexpr double seconds_per_addition = 0.15e-9;
constexpr double transfer_bytes_per_second = 10e9;
constexpr unsigned cores_that_fill_memory_bandwidth = 8;

bool is_gpu(const backend::DeviceInfo& device) {
  return device.mode == FLOWRUN_MODE_GPU || device.mode == FLOWRUN_MODE_ACCELERATOR;
}

/// About how long the job's files would take to cross to a GPU and back.
double transfer_seconds(const ir::Graph& graph) {
  double bytes = 0;
  const auto add = [&](const std::vector<ir::ArrayId>& arrays) {
    for (const ir::ArrayId array : arrays)
      bytes += static_cast<double>(graph.arrays[array].bytes());
  };
  for (const ir::Node& node : graph.nodes) {
    if (std::holds_alternative<ir::Read>(node.operation)) add(node.results);
  }
  for (const ir::Delivery& delivery : graph.deliveries) add(delivery.arrays);
  return bytes / transfer_bytes_per_second;
}

struct DeviceChoice {
  std::shared_ptr<const std::vector<Device>> devices;  ///< null where there is none to be had
  std::string why_none;
  bool is_broken = false;  ///< something is installed, and fails
};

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

/// `wanted` is `all`, an index, or part of a name in any letter case. Where it is empty, the first
/// device serves, or the first GPU if one is preferred.
DeviceChoice choose_devices(backend::Registry& registry, const std::string& name,
                            const std::string& wanted, bool prefers_gpu) {
  backend::Plugin* plugin = registry.find(name);
  if (plugin == nullptr) return missing_backend(registry, name);
  const backend::DeviceList& list = plugin->devices();
  if (list.devices.empty()) return {.why_none = list.remark, .is_broken = list.driver_failed};

  const auto gpu = std::ranges::find_if(list.devices, is_gpu);
  const bool takes_gpu = wanted.empty() && prefers_gpu && gpu != list.devices.end();
  std::vector<Device> chosen;
  for (const std::size_t index : matching_devices(
           list.devices, takes_gpu ? std::to_string(gpu - list.devices.begin()) : wanted)) {
    chosen.push_back({index, list.devices[index]});
  }
  if (!chosen.empty()) return {std::make_shared<const std::vector<Device>>(std::move(chosen))};
  std::vector<std::string> names;
  for (const backend::DeviceInfo& device : list.devices) {
    names.push_back(fmt::format("{}: {}", names.size(), device.name));
  }
  return {.why_none = fmt::format("it has no device '{}' (it has {})", wanted, joined(names))};
}

class Placer {
 public:
  Placer(const ir::Graph& graph, const Constraints& constraints, backend::Registry& registry,
         std::vector<Placement>& placements)
      : graph_(graph),
        constraints_(constraints),
        registry_(registry),
        placements_(placements),
        facts_(stage_facts(graph)) {}

  void place_all() {
    using ir::Role;
    // Pins and kernels come first: they decide whether a GPU is awake anyway.
    place_where([&](ir::StageId id) {
      return role(id) == Role::stage && (!stage(id).backends.empty() || has_kernel(id));
    });
    weigh_expressions();
    place_where([&](ir::StageId id) { return role(id) == Role::stage; });
    place_where([&](ir::StageId id) {
      return (role(id) == Role::derived || role(id) == Role::reference) && facts_[id].launches;
    });
    place_where([&](ir::StageId id) { return role(id) == Role::input && facts_[id].launches; });
    place_where([&](ir::StageId id) { return role(id) == Role::replica; });
    drop_needless_replicas();
  }

 private:
  [[nodiscard]] const ir::Stage& stage(ir::StageId id) const { return graph_.stages[id]; }
  [[nodiscard]] ir::Role role(ir::StageId id) const { return stage(id).role; }
  [[nodiscard]] bool has_kernel(ir::StageId id) const { return facts_[id].kernel != nullptr; }

  template <class Condition>
  void place_where(Condition condition) {
    for (ir::StageId id = 0; id < graph_.stages.size(); ++id) {
      if (placements_[id].backend.empty() && condition(id)) place_stage(id);
    }
  }

  /// Tries one backend; a failure joins the stage's `skipped`.
  bool attempt(ir::StageId id, const std::string& name, const std::string& device,
               const std::string& reason) {
    Placement& placement = placements_[id];
    if (std::ranges::count(placement.skipped, name, &Skipped::backend) != 0) return false;
    const auto known = constraints_.find({id, name});
    const Constraint constraint = known == constraints_.end() ? Constraint{} : known->second;
    const bool was_asked_for = std::ranges::count(stage(id).backends, name) != 0;
    if (constraint.refusal) {
      placement.skipped.push_back(*constraint.refusal);
      placement.skipped.back().warns |= was_asked_for;
      return false;
    }
    const auto [entry, is_new] = choices_.try_emplace({name, device, !was_asked_for});
    if (is_new) entry->second = choose_devices(registry_, name, device, !was_asked_for);
    const DeviceChoice& choice = entry->second;
    if (!choice.devices) {
      placement.skipped.push_back({name, choice.why_none, was_asked_for || choice.is_broken});
      return false;
    }
    placement.backend = name;
    placement.chosen = choice.devices;
    placement.reason = reason;
    placement.constraint = constraint;
    placement.uses_equivalent =
        has_kernel(id) && constraint.decomposed.contains(facts_[id].kernel_result);
    if (is_gpu(choice.devices->front().info)) gpu_of_loop_.emplace(facts_[id].outermost, name);
    return true;
  }

  bool attempt_each(ir::StageId id, const std::vector<std::string>& names,
                    const std::string& reason) {
    return std::ranges::any_of(names, [&](const std::string& name) {
      return attempt(id, name, stage(id).device, reason);
    });
  }

  /// Asking wakes their drivers, so it is for work that is worth a GPU or has nowhere else to go.
  bool attempt_third_parties(ir::StageId id, const std::string& reason, bool gpus_only) {
    std::vector<std::string> names;
    for (backend::Plugin* plugin : registry_.third_parties()) {
      if (!gpus_only || std::ranges::any_of(plugin->devices().devices, is_gpu)) {
        names.push_back(plugin->name());
      }
    }
    std::erase(names, native_backend);
    return attempt_each(id, names, reason);
  }

  /// As in the search for plugins, those that a user has added come first.
  bool attempt_gpus(ir::StageId id, const std::string& reason) {
    return attempt_third_parties(id, reason, true) ||
           attempt_each(id, {opencl_gpu_backend}, reason);
  }

  void place_stage(ir::StageId id) {
    if (role(id) == ir::Role::replica) {
      placements_[id].dropped = !attempt(id, stage(id).backends.at(0), "", "a cross-check");
      return;
    }
    bool placed = false;
    if (role(id) == ir::Role::reference) {
      placed = attempt(id, native_backend, "", "expected values are computed natively");
    } else if (!stage(id).backends.empty()) {
      placed = place_as_asked(id);
    } else {
      placed = has_kernel(id) ? place_kernel(id) : place_expression(id);
    }
    if (has_kernel(id) && (!placed || placements_[id].uses_equivalent)) review_range(id);
    if (!placed) throw nowhere_to_run(id);
  }

  /// A range that is wrong everywhere is the job's fault, also where no device gets to see it.
  void review_range(ir::StageId id) const try {
    kernel::require_possible_anywhere(facts_[id].kernel->range);
  } catch (const Error& error) {
    throw error.in_stage(stage(id).name);
  }

  bool place_as_asked(ir::StageId id) {
    const std::vector<std::string>& names = stage(id).backends;
    if (attempt_each(id, names,
                     names.size() == 1 ? "pinned" : "the first that can, of those allowed")) {
      return true;
    }
    // A backend that runs the stages need not also make their inputs and work out their metrics.
    const bool was_refused = std::ranges::any_of(names, [&](const std::string& name) {
      const auto known = constraints_.find({id, name});
      return known != constraints_.end() && known->second.refusal;
    });
    return role(id) != ir::Role::stage && was_refused &&
           attempt(id, native_backend, "", "not a stage, and the allowed backends refuse it");
  }

  bool place_kernel(ir::StageId id) {
    const std::string reason = "auto: the first backend that can run the kernel";
    const bool is_opencl = facts_[id].kernel->language == "opencl-c";
    // An equivalent is the last resort, so a foreign kernel must meet its own backend first.
    return (is_opencl &&
            (attempt_gpus(id, reason) || attempt_each(id, {opencl_cpu_backend}, reason))) ||
           attempt_third_parties(id, reason, false) ||
           attempt_each(id, {native_backend}, "auto: no backend can run the kernel itself");
  }

  bool place_expression(ir::StageId id) {
    const ir::StageId reader = facts_[id].first_reader;
    if (role(id) == ir::Role::input && reader != ir::none && !has_kernel(reader) &&
        !placements_[reader].backend.empty() &&
        attempt(id, placements_[reader].backend, stage(reader).device,
                fmt::format("auto: where {} reads it", stage(reader).name))) {
      return true;
    }
    const std::string& device = stage(id).device;
    const bool names_device = !device.empty() && device != "all" && device != "0";
    const bool shares_loop = stage(id).parent != ir::none || facts_[id].is_loop;
    if (const auto gpu = gpu_of_loop_.find(facts_[id].outermost);
        shares_loop && gpu != gpu_of_loop_.end()) {
      if (attempt_each(id, {gpu->second}, "auto: the loop's state stays on the GPU")) return true;
    } else if (names_device || worth_a_gpu_) {
      const char* reason =
          names_device ? "auto: it has that device" : "auto: enough work for a GPU";
      if (attempt_gpus(id, reason)) return true;
    } else {
      placements_[id].skipped.push_back(
          {.backend = opencl_gpu_backend, .reason = too_little_work_, .by_choice = true});
    }
    const std::string reason = "auto: " + placements_[id].skipped.back().reason;
    return attempt_each(id, {native_backend, opencl_cpu_backend}, reason) ||
           attempt_third_parties(id, reason, false);
  }

  void weigh_expressions() {
    const unsigned cores = std::min(usable_cores(), cores_that_fill_memory_bandwidth);
    double total = 0;
    for (ir::StageId id = 0; id < facts_.size(); ++id) {
      if (placements_[id].backend.empty() && role(id) != ir::Role::reference &&
          role(id) != ir::Role::replica) {
        total += facts_[id].work * seconds_per_addition / cores;
      }
    }
    const bool awake = !gpu_of_loop_.empty();
    const double to_start =
        (awake ? seconds_to_use_awake_gpu : seconds_to_wake_gpu) / graph_.repetitions;
    worth_a_gpu_ =
        total > std::max(to_start, seconds_per_round_trip) + (awake ? 0 : transfer_seconds(graph_));
    too_little_work_ = fmt::format(
        "eigen finishes this little work (about {:.0f} ms) before {}", std::max(1.0, total * 1000),
        awake ? "an OpenCL GPU has compiled it" : "any OpenCL driver could start");
  }

  /// A replica runs whole or not at all, and only where it differs from the original.
  void drop_needless_replicas() {
    std::map<ir::StageId, std::vector<ir::StageId>> members;
    for (ir::StageId id = 0; id < graph_.stages.size(); ++id) {
      if (role(id) == ir::Role::replica) members[facts_[id].outermost].push_back(id);
    }
    for (const auto& [root, group] : members) {
      std::vector<Skipped> skipped;
      bool differs = false;
      const bool launches =
          std::ranges::any_of(group, [&](ir::StageId id) { return facts_[id].launches; });
      for (const ir::StageId id : group) {
        if (placements_[id].dropped) skipped = placements_[id].skipped;
        const ir::StageId original = stage(id).original;
        const bool counts = original != ir::none && (facts_[id].launches || !launches);
        differs |= counts && placements_[original].backend != placements_[id].backend;
      }
      if (skipped.empty() && differs) continue;
      if (skipped.empty()) skipped = {{stage(root).backends.at(0), "the stage itself runs there"}};
      for (const ir::StageId id : group) placements_[id] = {.skipped = skipped, .dropped = true};
    }
  }

  [[nodiscard]] Error nowhere_to_run(ir::StageId id) const {
    std::string message = "no allowed backend can run it";
    for (const Skipped& skipped : placements_[id].skipped) {
      message += fmt::format("\n  {}: {}", skipped.backend, skipped.reason);
    }
    if (!stage(id).backends.empty()) {
      message += "\nallow another one with `backend:` or --backend; `flowrun devices` lists them";
    }
    if (has_kernel(id)) {
      message += "\nan `equivalent:` lets the stage run on eigen where its kernel cannot";
    }
    return Error(Status::error, message).at(stage(id).where).in_stage(stage(id).name);
  }

  const ir::Graph& graph_;
  const Constraints& constraints_;
  backend::Registry& registry_;
  std::vector<Placement>& placements_;
  std::vector<StageFacts> facts_;
  std::map<std::tuple<std::string, std::string, bool>, DeviceChoice> choices_;
  /// For each stage on a GPU: the outermost stage around it, and the backend.
  std::map<ir::StageId, std::string> gpu_of_loop_;
  bool worth_a_gpu_ = false;
  std::string too_little_work_;
};

}  // namespace

bool Placement::same_devices(const Placement& other) const {
  return backend == other.backend &&
         std::ranges::equal(devices(), other.devices(), {}, &Device::index, &Device::index);
}

bool Placement::is_on_cpu() const { return devices().empty() || !is_gpu(devices().front().info); }

bool Placement::is_native() const {
  return devices().size() == 1 && devices().front().info.mode == FLOWRUN_MODE_NATIVE;
}

void place(const ir::Graph& graph, const Constraints& constraints, backend::Registry& registry,
           std::vector<Placement>& placements) {
  placements.assign(graph.stages.size(), {});
  Placer(graph, constraints, registry, placements).place_all();
}

std::vector<std::string> fallback_warnings(const ir::Graph& graph,
                                           const std::vector<Placement>& placements) {
  constexpr std::size_t most_names = 5;
  std::map<std::string, std::vector<std::string>> stages_by_event;
  for (ir::StageId id = 0; id < placements.size(); ++id) {
    const Placement& placement = placements[id];
    if (placement.backend.empty() || graph.stages[id].role == ir::Role::replica) continue;
    const std::string& backend = placement.backend;
    std::vector<std::string> events;
    for (const Skipped& skipped : placement.skipped) {
      if (!skipped.warns) continue;
      events.push_back(fmt::format("on {}, not {}: {}", backend, skipped.backend, skipped.reason));
    }
    if (placement.uses_equivalent && graph.stages[id].backends.size() != 1) {
      events.push_back(fmt::format("on {} by `equivalent`; the kernel itself is not run", backend));
    }
    for (const std::string& event : events) stages_by_event[event].push_back(graph.stages[id].name);
  }
  std::vector<std::string> warnings;
  for (auto& [event, names] : stages_by_event) {
    if (const std::size_t count = names.size(); count > most_names + 1) {
      names.resize(most_names);
      names.push_back(fmt::format("and {} more", count - most_names));
    }
    warnings.push_back(
        fmt::format("{} {} {}", joined(names), names.size() == 1 ? "runs" : "run", event));
  }
  return warnings;
}

}  // namespace flowrun::plan
