#include "kernel/guarded_launcher.hpp"

#include <algorithm>
#include <functional>
#include <utility>

namespace flowrun::kernel {
namespace {

constexpr std::int64_t turns_between_reviews = 2048;

bool has_sentinel(const Launcher::Port& port) { return port.sentinel.has_value(); }

bool has_padded_result(Launcher& launcher) {
  return std::ranges::any_of(launcher.ports(), [](const Launcher::Port& port) {
    return port.sentinel && port.argument.has_padding();
  });
}

/// One turn, with as many runs as its verdict takes.
class CheckedLaunch {
 public:
  CheckedLaunch(Launcher& launcher, const Launch& launch, const Operands& operands)
      : launcher_(launcher), launch_(launch), operands_(operands) {}

  /// Returns whether the results have values that look like the sentinel. `compares` runs from
  /// zeros in any case, and requires the same results.
  bool run(bool compares, const Timers& timers) {
    const bool runs_once = !compares && std::ranges::none_of(launcher_.ports(), has_sentinel);
    run_from(Preset::sentinel, timers, runs_once);
    if (has_padded_result(launcher_)) {
      judge();
      return true;
    }
    const std::vector<std::uint64_t> suspects = measure(&Sentinel::count_suspects);
    const bool has_suspects = std::ranges::count(suspects, 0U) != std::ssize(suspects);
    if (!has_suspects && !compares) return false;
    const auto checksums = compares ? measure(&Sentinel::checksum_of) : suspects;
    run_from(Preset::zeros);
    // Counts, unlike places, also agree for a kernel whose results come in no fixed order.
    if (measure(&Sentinel::count_suspects) != suspects) {
      run_from(Preset::sentinel);
      judge();
    }
    if (compares) require_independent(checksums);
    return has_suspects;
  }

  std::vector<backend::DeviceArray> results;

 private:
  void run_from(Preset preset, const Timers& timers = {}, bool in_place = false) {
    for (Launcher::Port& port : launcher_.ports()) {
      if (port.fenced && has_run_) port.fenced->repaint();
    }
    has_run_ = true;
    results.clear();  // so that their memory serves again
    results = launcher_.run(launch_, operands_, preset, timers, in_place);
    launcher_.inspect_fences();
  }

  /// One figure per port; 0 for those without a sentinel.
  template <class Measure>
  std::vector<std::uint64_t> measure(Measure of) {
    std::vector<std::uint64_t> figures;
    for (Launcher::Port& port : launcher_.ports()) {
      figures.push_back(port.sentinel ? std::invoke(of, *port.sentinel, result_of(port)) : 0);
    }
    return figures;
  }

  /// After a run from the sentinel. Ends with a run from zeros, so that padding is zero.
  void judge() {
    std::vector<std::pair<const Launcher::Port*, std::vector<bool>>> marked;
    for (const Launcher::Port& port : launcher_.ports()) {
      if (port.sentinel) marked.emplace_back(&port, port.sentinel->mark_suspects(result_of(port)));
    }
    run_from(Preset::zeros);
    for (const auto& [port, suspects] : marked) port->sentinel->judge(suspects, result_of(*port));
  }

  /// After a run from zeros. Results that come in no fixed order differ between any two runs, so a
  /// difference counts only if both results repeat.
  void require_independent(const std::vector<std::uint64_t>& from_sentinel) {
    const std::vector<std::uint64_t> from_zeros = measure(&Sentinel::checksum_of);
    if (from_zeros == from_sentinel) return;
    for (int round = 0; round < 3; ++round) {
      run_from(Preset::sentinel);
      if (measure(&Sentinel::checksum_of) != from_sentinel) return;
      run_from(Preset::zeros);
      if (measure(&Sentinel::checksum_of) != from_zeros) return;
    }
    const auto port = std::ranges::mismatch(from_zeros, from_sentinel).in1 - from_zeros.begin();
    throw wrong(
        "the kernel reads an `out` array before writing it, so that '{}' depends on uninitialised "
        "memory; preset it with `fill: 0`, or make it `inout`",
        launcher_.ports()[port].argument.stated.name);
  }

  [[nodiscard]] const backend::DeviceArray& result_of(const Launcher::Port& port) const {
    return results[&port - launcher_.ports().data()];
  }

  Launcher& launcher_;
  const Launch& launch_;
  const Operands& operands_;
  bool has_run_ = false;
};

}  // namespace

std::vector<backend::DeviceArray> GuardedLauncher::run(const Launch& launch,
                                                       const Operands& operands,
                                                       const Timers& timers) {
  const bool waits =
      turns_ == 0 || turns_ == twice_from_ || turns_ >= waits_from_ || !can_run_ahead();
  if (waits || turns_ - reviewed_ == turns_between_reviews) review();
  Results results =
      waits ? run_and_wait(launch, operands, timers) : run_ahead(launch, operands, timers);
  ++turns_;
  if (waits) reviewed_ = turns_;
  return results;
}

// One stray byte may happen to equal the fence that it hits. And an integer that is read before it
// is written, unlike a NaN, need not stay near the sentinel.
bool GuardedLauncher::needs_second_run() const {
  for (std::size_t at = 0; at < launcher_.ports().size(); ++at) {
    const Launcher::Port& port = launcher_.ports()[at];
    const Argument& argument = port.argument;
    if (port.fenced && argument.parameter.only_read == 0 && argument.item_bytes() <= 2) return true;
    if (port.sentinel && is_integer(argument.stated.type.dtype) && kernel_.usage() != nullptr &&
        (kernel_.usage()->arrays[at] & FLOWRUN_USE_READ) != 0) {
      return true;
    }
  }
  return false;
}

GuardedLauncher::Results GuardedLauncher::run_and_wait(const Launch& launch,
                                                       const Operands& operands,
                                                       const Timers& timers) {
  CheckedLaunch turn(launcher_, launch, operands);
  if (turn.run(std::exchange(is_first_, false) && needs_second_run(), timers)) {
    twice_from_ = std::min(twice_from_, turns_);
  }
  return std::move(turn.results);
}

bool GuardedLauncher::can_run_ahead() {
  return kernel_.description().checker == nullptr &&
         std::ranges::all_of(launcher_.ports(), [](Launcher::Port& port) {
           return !port.sentinel || port.sentinel->can_count_later();
         });
}

GuardedLauncher::Results GuardedLauncher::run_ahead(const Launch& launch, const Operands& operands,
                                                    const Timers& timers) {
  const std::span<Launcher::Port> ports = launcher_.ports();
  if (!counts_.buffer && std::ranges::any_of(ports, has_sentinel)) {
    counts_ = context_.allocate({DType::uint64, {turns_between_reviews, std::ssize(ports), 2}});
    context_.fill(counts_, 0);
  }
  const bool runs_twice = turns_ > twice_from_;
  Results results;
  for (int run = 0; run < (runs_twice ? 2 : 1); ++run) {
    results.clear();
    results = launcher_.run(launch, operands, run == 0 ? Preset::sentinel : Preset::zeros,
                            run == 0 ? timers : Timers(), !runs_twice || run == 1);
    for (std::int64_t at = 0; at < std::ssize(ports); ++at) {
      Launcher::Port& port = ports[at];
      if (!port.sentinel) continue;
      const std::int64_t slot = ((turns_ - reviewed_) * std::ssize(ports) + at) * 2 + run;
      const std::array result{Sentinel::Uncounted{results[at], slot}};
      port.totals = counts_;
      if (runs_twice) {
        port.sentinel->count_later(result, counts_);
      } else {
        port.uncounted.push_back(result[0]);
      }
    }
  }
  return results;
}

void GuardedLauncher::review() {
  if (reviewed_ == turns_) return;
  for (Launcher::Port& port : launcher_.ports()) {
    if (port.sentinel) port.sentinel->count_later(port.uncounted, counts_);
    port.uncounted.clear();
  }
  try {
    launcher_.inspect_fences();
  } catch (const Error& error) {
    if (error.status() != Status::wrong) throw;
    stray_write_ = error;
    throw Rerun(true);
  }
  if (counts_.buffer) {
    const HostArray counts = context_.to_host(counts_);
    const auto totals = counts.elements<const std::uint64_t>();
    for (std::size_t slot = 0; slot < totals.size(); slot += 2) {
      if (totals[slot] == totals[slot + 1]) continue;
      const std::int64_t turn =
          reviewed_ + static_cast<std::int64_t>(slot / 2 / launcher_.ports().size());
      (twice_from_ == never ? twice_from_ : waits_from_) = turn;
      throw Rerun(false);
    }
    context_.fill(counts_, 0);
  }
  reviewed_ = turns_;
}

void GuardedLauncher::settle() {
  review();
  if (stray_write_) throw Error(*stray_write_);  // it did not happen again
  if (twice_from_ != never) twice_from_ = 0;
  if (waits_from_ != never) waits_from_ = 0;
  rewind(false);
}

void GuardedLauncher::rewind(bool waits) {
  if (waits) waits_from_ = 0;
  turns_ = reviewed_ = 0;
  counts_ = {};
  for (Launcher::Port& port : launcher_.ports()) {
    port.uncounted.clear();
    port.preset.clear();
    port.totals = port.image = {};
    if (port.fenced) port.fenced->clear();
  }
}

}  // namespace flowrun::kernel
