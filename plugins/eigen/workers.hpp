// Shares the tasks of a launch among the cores.
#pragma once

#include <atomic>
#include <flowrun/plugin.hpp>
#include <functional>
#include <memory>
#include <optional>

#include "loops.hpp"

namespace flowrun::eigen {

constexpr Count divide_up(Count count, Count part) { return (count + part - 1) / part; }

/// Hands out the numbers from 0 in ascending order, each once.
class Tasks {
 public:
  explicit Tasks(Count count) : count_(count) {}

  std::optional<Count> next() {
    const Count task = next_.fetch_add(1, std::memory_order_relaxed);
    return task < count_ ? std::optional(task) : std::nullopt;
  }

 private:
  Count count_;
  std::atomic<Count> next_ = 0;
};

class Workers {
 public:
  /// What one thread does: it takes tasks until none is left, and gives the first trap in them.
  using Work = std::function<sdk::Trap(Tasks&)>;

  explicit Workers(Count threads);
  ~Workers();

  /// How many threads are worth using for `cost` simple operations on single elements.
  [[nodiscard]] Count threads_for(Count cost) const;

  /// Starts the threads for such a launch now, which takes as long as a small one.
  void expect(Count cost);

  /// Returns when all tasks are done. Where one thread is enough, no other is made or woken.
  sdk::Trap share(Count task_count, Count cost, const Work& work);

  /// For tasks that need nothing of their own and cannot trap.
  void each(Count task_count, Count cost, const std::function<void(Count)>& task);

 private:
  struct Pool;
  Pool& pool();

  Count threads_;
  std::unique_ptr<Pool> pool_;
};

}  // namespace flowrun::eigen
