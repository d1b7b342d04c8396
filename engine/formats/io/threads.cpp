// The module that links oneTBB for io/parallel.cpp. It shares its threads with the eigen backend.
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <algorithm>
#include <mutex>
#include <thread>
#include <vector>

#include "formats/io/parallel.hpp"

namespace flowrun::formats {
namespace {

std::mutex limit_guard;
/// oneTBB heeds the affinity mask, but no quota. Never destroyed at exit, when threads may be busy.
tbb::global_control* limit = nullptr;

void run_copies(std::int64_t copies, const std::function<void()>& work, unsigned most_threads) {
  if (const std::lock_guard lock(limit_guard); limit == nullptr)
    limit = new tbb::global_control(tbb::global_control::max_allowed_parallelism, most_threads);
  copies = std::min<std::int64_t>(copies, tbb::this_task_arena::max_concurrency());
  if (copies == 1) return work();
#ifdef __SANITIZE_THREAD__  // which cannot see how the distribution's oneTBB orders its threads
  std::vector<std::jthread> helpers(static_cast<std::size_t>(copies - 1));
  for (std::jthread& helper : helpers) helper = std::jthread(work);
  work();
#else
  // While it waits, the caller must take no other work, which may need a lock that it holds.
  tbb::this_task_arena::isolate([&] {
    tbb::task_group group;
    for (std::int64_t helper = 1; helper < copies; ++helper) group.run(work);
    group.run_and_wait(work);
  });
#endif
}

void run_within(unsigned threads, const std::function<void()>& work) {
  tbb::task_arena(static_cast<int>(threads)).execute(work);
}

void stop() {
  const std::lock_guard lock(limit_guard);
  tbb::task_scheduler_handle scheduler(tbb::attach{});
  tbb::finalize(scheduler, std::nothrow);
}

}  // namespace

extern "C"
    [[gnu::visibility("default")]] const Threads flowrun_threads{run_copies, run_within, stop};

}  // namespace flowrun::formats
