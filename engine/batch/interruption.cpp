#include "batch/interruption.hpp"

#include <csignal>
#include <initializer_list>

namespace flowrun::batch {
namespace {

volatile std::sig_atomic_t received_signal = 0;

void handle_interruptions_with(void (*handler)(int)) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(number, handler) == SIG_IGN && number == SIGHUP) std::signal(number, SIG_IGN);
  }
}

}  // namespace

void catch_interruptions() {
  std::signal(SIGPIPE, SIG_IGN);
  handle_interruptions_with([](int number) { received_signal = number; });
}

void release_interruptions() { handle_interruptions_with(SIG_DFL); }

std::optional<std::string_view> interruption() {
  switch (received_signal) {
    case SIGINT: return "Ctrl-C";
    case SIGTERM: return "SIGTERM";
    case SIGHUP: return "SIGHUP";
    default: return std::nullopt;
  }
}

}  // namespace flowrun::batch
