// Threads come from oneTBB, so that contexts which launch at once share one set of them. A
// launch stays in its caller's arena, by which the engine shares the cores out among its lanes.
#include "workers.hpp"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <algorithm>
#include <mutex>
#include <thread>
#include <vector>

namespace flowrun::eigen {

struct Workers::Pool {
  explicit Pool(int threads) : limit(tbb::global_control::max_allowed_parallelism, threads) {}

  template <class Share>
  void run(Count copies, const Share& work) {
    copies = std::min<Count>(copies, tbb::this_task_arena::max_concurrency());
#ifdef __SANITIZE_THREAD__  // which cannot see how the distribution's oneTBB orders its threads
    std::vector<std::jthread> helpers(copies - 1);
    for (std::jthread& helper : helpers) helper = std::jthread(work);
    work();
#else
    tbb::this_task_arena::isolate([&] {
      tbb::task_group group;
      for (Count helper = 1; helper < copies; ++helper) group.run(work);
      group.run_and_wait(work);
    });
#endif
  }

  tbb::global_control limit;
};

Workers::Workers(Count threads) : threads_(std::max<Count>(threads, 1)) {}
Workers::~Workers() = default;

Count Workers::threads_for(Count cost) const {
  constexpr Count worth_a_thread = 1 << 18;  // some tens of microseconds
  return std::clamp<Count>(cost / worth_a_thread, 1, threads_);
}

Workers::Pool& Workers::pool() {
  if (!pool_) {
    pool_ = std::make_unique<Pool>(std::min<Count>(threads_, tbb::info::default_concurrency()));
  }
  return *pool_;
}

void Workers::expect(Count cost) {
  if (!pool_ && threads_for(cost) > 1) pool().run(threads_for(cost), [] {});
}

sdk::Trap Workers::share(Count task_count, Count cost, const Work& work) {
  Tasks tasks(task_count);
  const Count threads = std::min(task_count, threads_for(cost));
  if (threads <= 1) return work(tasks);

  std::mutex mutex;
  sdk::Trap first;
  const auto one_share = [&] {
    const sdk::Trap trap = work(tasks);
    const std::lock_guard lock(mutex);
    first.merge(trap);
  };
  pool().run(threads, one_share);
  return first;
}

void Workers::each(Count task_count, Count cost, const std::function<void(Count)>& task) {
  share(task_count, cost, [&](Tasks& tasks) {
    while (const auto next = tasks.next()) task(*next);
    return sdk::Trap{};
  });
}

}  // namespace flowrun::eigen
