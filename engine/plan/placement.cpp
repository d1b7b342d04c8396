#include "plan/placement.hpp"

#include <algorithm>
#include <numeric>

#include "core/text.hpp"
#include "kernel/range_policy.hpp"
#include "plan/cost.hpp"
#include "plan/devices.hpp"
#include "plan/stage_facts.hpp"

namespace flowrun::plan {
namespace {

constexpr const char* gpu_backend = "opencl-gpu";
constexpr const char* opencl_cpu_backend = "opencl-cpu";

constexpr double seconds_to_wake_gpu = 0.4;
constexpr double seconds_to_use_awake_gpu = 0.02;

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
      if (placements_[id].plugin == nullptr && condition(id)) place_stage(id);
    }
  }

  /// Tries one backend; a failure joins the stage's `skipped`.
  bool attempt(ir::StageId id, const std::string& name, const std::string& device,
               const std::string& reason) {
    Placement& placement = placements_[id];
    if (std::ranges::count(placement.skipped, name, &Skipped::backend) != 0) return false;
    const bool was_asked_for = std::ranges::count(stage(id).backends, name) != 0;
    if (const auto found = constraints_.refused.find({id, name});
        found != constraints_.refused.end()) {
      const bool warns = was_asked_for || !found->second.is_foreign_language;
      placement.skipped.push_back({name, found->second.reason, warns});
      return false;
    }
    DeviceChoice choice = choose_devices(registry_, name, device);
    if (choice.devices.empty()) {
      placement.skipped.push_back({name, choice.why_none, was_asked_for || choice.is_broken});
      return false;
    }
    placement.plugin = choice.plugin;
    placement.devices = std::move(choice.devices);
    placement.reason = reason;
    placement.uses_equivalent = constraints_.needs_equivalent.contains({id, name});
    placement.absorbs = !constraints_.must_stand_alone.contains({id, name});
    if (name == gpu_backend) loops_on_gpu_.insert(facts_[id].outermost);
    return true;
  }

  bool attempt_each(ir::StageId id, const std::vector<std::string>& names,
                    const std::string& reason) {
    return std::ranges::any_of(names, [&](const std::string& name) {
      return attempt(id, name, stage(id).device, reason);
    });
  }

  bool attempt_third_parties(ir::StageId id, const std::string& reason) {
    std::vector<std::string> names;
    for (const backend::Plugin* plugin : registry_.all()) names.push_back(plugin->name());
    std::erase(names, native_backend);
    return attempt_each(id, names, reason);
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
      return constraints_.refused.contains({id, name});
    });
    return role(id) != ir::Role::stage && was_refused &&
           attempt(id, native_backend, "", "not a stage, and the allowed backends refuse it");
  }

  bool place_kernel(ir::StageId id) {
    const std::string reason = "auto: the first backend that can run the kernel";
    const bool is_opencl = facts_[id].kernel->language == "opencl-c";
    // An equivalent is the last resort, so a foreign kernel must meet its own backend first.
    return (is_opencl && attempt_each(id, {gpu_backend, opencl_cpu_backend}, reason)) ||
           attempt_third_parties(id, reason) ||
           attempt_each(id, {native_backend}, "auto: no backend can run the kernel itself");
  }

  bool place_expression(ir::StageId id) {
    const ir::StageId reader = facts_[id].first_reader;
    if (role(id) == ir::Role::input && reader != ir::none && !has_kernel(reader) &&
        placements_[reader].plugin != nullptr &&
        attempt(id, placements_[reader].plugin->name(), stage(reader).device,
                fmt::format("auto: where {} reads it", stage(reader).name))) {
      return true;
    }
    const std::string& device = stage(id).device;
    const bool names_device = !device.empty() && device != "all" && device != "0";
    const bool shares_loop = stage(id).parent != ir::none || facts_[id].is_loop;
    if (shares_loop && loops_on_gpu_.contains(facts_[id].outermost)) {
      if (attempt_each(id, {gpu_backend}, "auto: the loop's state stays on the GPU")) return true;
    } else if (names_device || worth_a_gpu_) {
      const char* reason =
          names_device ? "auto: it has that device" : "auto: enough work for a GPU";
      if (attempt_each(id, {gpu_backend}, reason)) return true;
    } else {
      placements_[id].skipped.push_back({gpu_backend, too_little_work_});
    }
    const std::string reason = "auto: " + placements_[id].skipped.back().reason;
    return attempt_each(id, {native_backend, opencl_cpu_backend}, reason) ||
           attempt_third_parties(id, reason);
  }

  void weigh_expressions() {
    const std::vector<double> seconds = native_seconds(graph_);
    double total = 0;
    for (ir::StageId id = 0; id < seconds.size(); ++id) {
      if (placements_[id].plugin == nullptr && role(id) != ir::Role::reference &&
          role(id) != ir::Role::replica) {
        total += seconds[id];
      }
    }
    const bool awake = !loops_on_gpu_.empty();
    worth_a_gpu_ =
        total > (awake ? seconds_to_use_awake_gpu : seconds_to_wake_gpu + transfer_seconds(graph_));
    too_little_work_ =
        fmt::format("eigen finishes this little work (about {:.0f} ms) before an OpenCL GPU {}",
                    std::max(1.0, total * 1000),
                    awake ? "has compiled it" : "could be woken and given the data");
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
      for (const ir::StageId id : group) {
        if (placements_[id].dropped) skipped = placements_[id].skipped;
        const ir::StageId original = stage(id).original;
        const bool counts = original != ir::none && (facts_[id].launches || group.size() == 1);
        differs |= counts && placements_[original].plugin != placements_[id].plugin;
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
  std::set<ir::StageId> loops_on_gpu_;  ///< the outermost stage around each one on the GPU
  bool worth_a_gpu_ = false;
  std::string too_little_work_;
};

}  // namespace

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
    if (placement.plugin == nullptr || graph.stages[id].role == ir::Role::replica) continue;
    const std::string backend = placement.plugin->name();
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
