#include "kernel/tuning_cache.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iomanip>
#include <limits>
#include <sstream>

#include "core/machine.hpp"
#include "core/text.hpp"
#include "kernel/source.hpp"

namespace flowrun::kernel {
namespace {

constexpr std::size_t most_checks = 1000;

std::optional<std::filesystem::path> file_for(std::string_view key, std::string_view ending) {
  std::optional<std::filesystem::path> file = cache_folder("tuning");
  if (file) *file /= fmt::format("{:016x}{}", hash_of(key), ending);
  return file;
}

void write_entry(const std::optional<std::filesystem::path>& file, const std::string& text) {
  if (!file) return;
  const std::string draft = fmt::format("{}.{}", file->string(), gettid());
  std::ofstream stream(draft);
  stream << text;
  stream.close();
  std::error_code ignored;
  if (stream) std::filesystem::rename(draft, *file, ignored);
  std::filesystem::remove(draft, ignored);
}

/// All that a choice depends on, short of the compiler's settings and the arrays' values.
std::string tuning_key(const ir::KernelCall& call, const backend::DeviceInfo& device) {
  const ir::KernelTuning& tuning = *call.tuning;
  const WholeSource whole = resolve_includes(call);
  std::string key = joined({std::string(version()), device.name, device.driver, call.entry,
                            whole.options, whole.text, tuning.formulas},
                           "\n");
  key += fmt::format("{} {} {}", tuning.trials.value_or(0), tuning.rtol.value_or(-1),
                     tuning.atol.value_or(-1));
  for (const ir::KernelArgument& argument : call.arguments) {
    key += fmt::format("\n{}.{} {} {}", argument.name, argument.field,
                       static_cast<int>(argument.kind), to_text(argument.type));
  }
  for (const ir::KernelCandidate& candidate : tuning.candidates) {
    const ir::KernelRange& range = candidate.range;
    key += fmt::format("\n{} {} {}", static_cast<int>(range.policy), to_text(range.global),
                       to_text(range.local));
    for (const auto* defines : {&candidate.values, &candidate.defines}) {
      for (const ir::KernelDefine& define : *defines)
        key += ' ' + define.name + '=' + literal_of(define);
    }
  }
  return key;
}

/// The first run of a size may warm caches, so a quick kernel runs several times.
double least_seconds(const Launch& launch, const std::function<double(const Launch&)>& seconds_of) {
  constexpr int most_runs = 5;
  constexpr double enough_seconds = 0.1;
  double least = std::numeric_limits<double>::infinity();
  double total = 0;
  for (int run = 0; run < most_runs && total < enough_seconds; ++run) {
    const double seconds = seconds_of(launch);
    least = std::min(least, seconds);
    total += seconds;
  }
  return least;
}

}  // namespace

TrialLog::TrialLog(const ir::KernelCall& call, const backend::DeviceInfo& device)
    : file_(file_for(tuning_key(call, device), ".trials")) {}

void TrialLog::load(std::size_t candidates) {
  std::ifstream file(file_.value_or(""));
  std::size_t count = 0;
  bool was_finished = false;
  if (!(file >> was_finished >> count) || count > candidates) return;
  std::vector<Trial> kept(count);
  for (auto& [candidate, result] : kept) {
    unsigned status = 0;
    file >> candidate >> status >> result.seconds >> result.hangs >> result.identity >>
        std::quoted(result.message);
    result.status = static_cast<Status>(status);
    if (!file || candidate >= candidates || status > 3) return;
  }
  trials = std::move(kept);
  is_finished = was_finished;
  checks_.clear();
  for (std::uint64_t integers = 0; file >> integers;) checks_.push_back(integers);
}

void TrialLog::save() const {
  std::ostringstream text;
  text << fmt::format("{:d} {}\n", is_finished, trials.size());
  for (const auto& [candidate, result] : trials) {
    text << fmt::format("{} {} {} {:d} {} ", candidate, static_cast<int>(result.status),
                        result.seconds, result.hangs, result.identity)
         << std::quoted(result.message) << '\n';
  }
  for (const std::uint64_t integers : checks_) text << fmt::format("{}\n", integers);
  write_entry(file_, text.str());
}

void TrialLog::forget() {
  trials.clear();
  checks_.clear();
  is_finished = false;
  save();
}

void TrialLog::finish() {
  checks_.clear();
  is_finished = true;
  save();
}

void TrialLog::note_check(std::uint64_t integers) {
  if (checks_.size() >= most_checks) checks_.erase(checks_.begin());
  checks_.push_back(integers);
  save();
}

bool TrialLog::was_checked_with(std::uint64_t integers) const {
  return std::ranges::count(checks_, integers) > 0;
}

const Trial* TrialLog::best() const {
  const Trial* best = nullptr;
  for (const Trial& trial : trials) {
    if (trial.is_right() && (best == nullptr || trial.result.seconds < best->result.seconds))
      best = &trial;
  }
  return best;
}

LocalSizeTuner::LocalSizeTuner(const std::string& kernel, std::vector<Launch> launches)
    : launches_(std::move(launches)),
      file_(file_for(kernel + to_text(launches_.front().global), "")) {}

std::optional<Launch> LocalSizeTuner::recall() const {
  std::string local;
  if (std::ifstream file(file_.value_or("")); !std::getline(file, local)) return {};
  // Whatever the file says, only a launch that is legal now is taken.
  for (Launch launch : launches_) {
    if (to_text(launch.local) != local) continue;
    launch.reason = "remembered as the fastest";
    return launch;
  }
  return {};
}

Launch LocalSizeTuner::tune(const std::function<double(const Launch&)>& seconds_of) const {
  std::vector<double> times(launches_.size());
  std::ranges::transform(launches_, times.begin(),
                         [&](const Launch& launch) { return least_seconds(launch, seconds_of); });
  Launch best = launches_[std::ranges::min_element(times) - times.begin()];
  best.reason = fmt::format("the fastest of {} local sizes timed", launches_.size());
  write_entry(file_, to_text(best.local) + '\n');
  return best;
}

}  // namespace flowrun::kernel
