// Shares independent pieces of work among the cores, on oneTBB's threads.
#pragma once

#include <cstdint>
#include <functional>

namespace flowrun::formats {

/// Calls `work(0)` to `work(count - 1)`, on this thread and on others that are idle. Throws what
/// the lowest failing piece threw. oneTBB is loaded only for work that is worth it: at once where
/// the pieces handle many `bytes` in all, and otherwise after they have taken some milliseconds.
void for_each_piece(std::int64_t count, const std::function<void(std::int64_t)>& work,
                    std::int64_t bytes = 0);

/// Runs `work` so that it, with the pieces and the launches of the eigen backend within it, takes
/// no more than so many threads.
void run_on_threads(unsigned count, const std::function<void()>& work);

/// Call before fork(), since the child would count on threads that it lacks. They start again when
/// they are needed.
void stop_threads();

/// What the module that links oneTBB exports, as `flowrun_threads`.
struct Threads {
  /// Runs `work` so many times, at once as far as threads are idle. It must not throw.
  void (*run_copies)(std::int64_t copies, const std::function<void()>& work, unsigned most_threads);
  void (*run_within)(unsigned threads, const std::function<void()>& work);
  void (*stop)();
};

}  // namespace flowrun::formats
