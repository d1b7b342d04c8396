#include "formats/io/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <mutex>

#include "core/machine.hpp"
#include "core/modules.hpp"

namespace flowrun::formats {
namespace {

std::atomic<const Threads*> loaded_threads = nullptr;

const Threads& threads() {
  if (loaded_threads == nullptr)
    loaded_threads = static_cast<const Threads*>(module_symbol("threads", "flowrun_threads"));
  return *loaded_threads;
}

}  // namespace

void for_each_piece(std::int64_t count, const std::function<void(std::int64_t)>& work,
                    std::int64_t bytes) {
  using Clock = std::chrono::steady_clock;
  constexpr std::int64_t bytes_worth_threads = 1 << 20;
  constexpr std::chrono::milliseconds time_worth_threads(4);
  const Clock::time_point start = Clock::now();
  const auto is_worth_threads = [&] {
    return usable_cores() > 1 && (loaded_threads != nullptr || bytes >= bytes_worth_threads ||
                                  Clock::now() - start > time_worth_threads);
  };
  std::atomic<std::int64_t> next = 0;
  while (next < count && (next + 1 == count || !is_worth_threads())) work(next++);
  if (next >= count) return;

  std::mutex guard;
  std::int64_t failed_piece = count;
  std::exception_ptr failure;
  const auto take_pieces = [&] {
    for (std::int64_t piece = next++; piece < count; piece = next++) {
      try {
        work(piece);
      } catch (...) {
        next = count;
        const std::lock_guard lock(guard);
        if (piece < failed_piece) failure = std::current_exception();
        failed_piece = std::min(failed_piece, piece);
      }
    }
  };
  threads().run_copies(std::min<std::int64_t>(count - next, usable_cores()), take_pieces,
                       usable_cores());
  if (failure) std::rethrow_exception(failure);
}

void run_on_threads(unsigned count, const std::function<void()>& work) {
  threads().run_within(count, work);
}

void stop_threads() {
  // A format's module has a copy of this file, and may be the one that loaded them.
  if (is_module_loaded("threads")) threads().stop();
}

}  // namespace flowrun::formats
