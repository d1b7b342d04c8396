#include "kernel/guards.hpp"

#include <algorithm>
#include <utility>

namespace flowrun::kernel {
namespace {

class GuardedRun {
 public:
  GuardedRun(Launcher& launcher, const Launch& launch, const Operands& operands)
      : launcher_(launcher), launch_(launch), operands_(operands) {}

  std::vector<backend::DeviceArray> finish(bool thorough, double* seconds) && {
    run_from(Preset::sentinel, seconds);
    if (any_port([](const Argument& out) { return out.must_be_written() && out.has_padding(); })) {
      convict();
      return std::move(results_);
    }
    const std::vector<std::int64_t> suspects = count_suspects();
    if (std::ranges::count(suspects, 0) != std::ssize(suspects) || (thorough && writes_bytes())) {
      run_from(Preset::zeros);
      // Counts, unlike places, also agree for a kernel whose results come in no fixed order.
      if (count_suspects() != suspects) {
        run_from(Preset::sentinel);
        convict();
      }
    }
    return std::move(results_);
  }

 private:
  template <class Test>
  [[nodiscard]] bool any_port(const Test& test) const {
    return std::ranges::any_of(launcher_.ports(),
                               [&](const Launcher::Port& port) { return test(port.argument); });
  }

  [[nodiscard]] bool writes_bytes() const {
    return any_port([](const Argument& argument) {
      return argument.parameter.kind == FLOWRUN_PARAMETER_ARRAY &&
             argument.parameter.only_read == 0 && argument.item_bytes() <= 2;
    });
  }

  void run_from(Preset preset, double* seconds = nullptr) {
    if (std::exchange(has_run_, true)) launcher_.repaint_fences();
    results_.clear();  // so that their memory serves again
    results_ = launcher_.run(launch_, operands_, preset, seconds);
    launcher_.inspect_fences();
  }

  std::vector<std::int64_t> count_suspects() {
    std::vector<std::int64_t> counts;
    for (Launcher::Port& port : launcher_.ports()) {
      if (port.sentinel) counts.push_back(port.sentinel->count_suspects(result_of(port)));
    }
    return counts;
  }

  /// After a run from the sentinel. Ends with a run from zeros, so that padding is zero.
  void convict() {
    std::vector<std::pair<const Launcher::Port*, std::vector<bool>>> cases;
    for (const Launcher::Port& port : launcher_.ports()) {
      if (port.sentinel) cases.emplace_back(&port, port.sentinel->mark_suspects(result_of(port)));
    }
    run_from(Preset::zeros);
    for (const auto& [port, suspects] : cases) port->sentinel->judge(suspects, result_of(*port));
  }

  [[nodiscard]] const backend::DeviceArray& result_of(const Launcher::Port& port) const {
    return results_[port.argument.result];
  }

  Launcher& launcher_;
  const Launch& launch_;
  const Operands& operands_;
  std::vector<backend::DeviceArray> results_;
  bool has_run_ = false;
};

}  // namespace

std::vector<backend::DeviceArray> run_guarded(Launcher& launcher, const Launch& launch,
                                              const Operands& operands, bool thorough,
                                              double* seconds) {
  return GuardedRun(launcher, launch, operands).finish(thorough, seconds);
}

bool deserves_guards(Turn turn, std::int64_t result_bytes) {
  constexpr std::int64_t small_bytes = 64 << 10;
  constexpr std::int64_t period = 101;  // a prime, so that it keeps step with no kernel's phases
  constexpr std::int64_t most_cheap_passes = 10'000;  // each waits some 40 microseconds
  const bool is_cheap =
      result_bytes > 0 && result_bytes <= small_bytes && turn.number < most_cheap_passes;
  return !turn.is_pass || turn.last || is_cheap || turn.number < 2 || turn.number % period == 0;
}

}  // namespace flowrun::kernel
