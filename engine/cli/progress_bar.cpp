#include "cli/progress_bar.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "cli/log.hpp"
#include "report/wording.hpp"

namespace flowrun::cli {
namespace {

constexpr double seconds_before_bar = 0.3;
constexpr double seconds_between_bars = 0.1;
constexpr double seconds_between_lines = 10;
constexpr std::ptrdiff_t widest_bar = 24;

std::size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

void Meter::update(const batch::Progress& progress, double now) {
  if (progress.what != progress_.what || progress.total != progress_.total ||
      progress.done < progress_.done) {
    done_at_start_ = progress.done;
    start_ = now;
  }
  progress_ = progress;
  now_ = now;
}

double Meter::fraction() const {
  return std::clamp(static_cast<double>(progress_.done) / progress_.total, 0.0, 1.0);
}

std::string Meter::text() const {
  std::string text = fmt::format("{} {}/{}", progress_.what, progress_.done, progress_.total);
  if (progress_.done == done_at_start_ || seconds() <= 0) return text;
  const double rate = static_cast<double>(progress_.done - done_at_start_) / seconds();
  const double left = static_cast<double>(progress_.total - progress_.done) / rate;
  return fmt::format("{}, {:.{}f}/s, {} left", text, rate, rate < 10 ? 2 : 0,
                     report::duration_text(left * 1000));
}

ProgressBar::ProgressBar()
    : on_terminal_(isatty(STDERR_FILENO) != 0),
      next_showing_(batch::steady_seconds() +
                    (on_terminal_ ? seconds_before_bar : seconds_between_lines)) {}

void ProgressBar::show(const batch::Progress& tasks, const batch::Progress& within) {
  const double now = batch::steady_seconds();
  tasks_.update(tasks, now);
  within_.update(within, now);
  if (now < next_showing_ || !is_shown(Level::note)) return;
  const bool is_batch = tasks.total > 1;
  const bool looks_within = within.total > 1 && (!is_batch || within_.seconds() > 1);
  if (!looks_within && !is_batch) return;
  const Meter& meter = looks_within ? within_ : tasks_;
  if (on_terminal_) {
    draw(meter);
  } else {
    log(Level::note, meter.text());
  }
  next_showing_ = now + (on_terminal_ ? seconds_between_bars : seconds_between_lines);
}

void ProgressBar::erase() {
  if (std::exchange(is_drawn_, false)) std::fputs("\r\033[K", stderr);
}

void ProgressBar::draw(const Meter& meter) {
  // The figures matter more than the bar, which takes the room that they leave.
  const std::string figures = fmt::format("{:3.0f}% {}", meter.fraction() * 100, meter.text());
  const std::ptrdiff_t taken = std::ssize(figures) + std::ssize("[] ");
  const auto width = std::clamp<std::ptrdiff_t>(
      static_cast<std::ptrdiff_t>(terminal_width()) - taken, 1, widest_bar);
  const std::string filled(static_cast<std::size_t>(meter.fraction() * width), '#');
  const std::string line = fmt::format("[{:-<{}}] {}", filled, width, figures);
  std::fprintf(stderr, "\r%s\033[K", line.substr(0, terminal_width() - 1).c_str());
  is_drawn_ = true;
}

}  // namespace flowrun::cli
