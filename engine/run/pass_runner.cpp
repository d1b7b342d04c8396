#include "run/pass_runner.hpp"

#include <algorithm>
#include <condition_variable>
#include <thread>

namespace flowrun::run {
namespace {

class ChunkQueue {
 public:
  ChunkQueue(const plan::Pass& pass, const std::vector<Outlet>& outlets,
             const plan::Chunker& chunker, const Setting& setting, std::size_t lanes)
      : pass_(pass),
        outlets_(outlets),
        chunker_(chunker),
        setting_(setting),
        chunks_((pass.extent + pass.chunk - 1) / pass.chunk),
        unclaimed_(static_cast<std::int64_t>(lanes)) {
    for (const Outlet& outlet : outlets) targets_.push_back(outlet.target);
    for (const ir::StageId stage : pass.stages) {
      if (name_.empty() || setting.graph.stages[stage].role == ir::Role::stage)
        name_ = setting.graph.stages[stage].name;
    }
  }

  /// Every lane starts with the chunk of its own number; after that, faster ones claim more.
  void work(Executor& executor, std::int64_t first) {
    std::int64_t number = first;
    try {
      while (number < chunks_) {
        run_one(executor, number);
        number = claim_next();
      }
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (!failure_ || number < failed_chunk_) {
        failure_ = std::current_exception();
        failed_chunk_ = number;
      }
      turn_changed_.notify_all();
    }
  }

  void throw_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  void run_one(Executor& executor, std::int64_t number) {
    const std::int64_t start = number * pass_.chunk;
    const std::int64_t count = std::min(pass_.chunk, pass_.extent - start);
    const auto products = executor.run_chunk(chunker_.chunk(targets_, start, count));
    executor.count_rows(pass_.stages, count);
    const auto hand_over = [&](bool ordered) {
      for (std::size_t i = 0; i < outlets_.size(); ++i) {
        if (outlets_[i].take && outlets_[i].is_ordered == ordered)
          outlets_[i].take(start, count, products[i]);
      }
    };
    hand_over(false);
    if (std::ranges::none_of(outlets_, &Outlet::is_ordered)) return;

    std::unique_lock lock(mutex_);
    turn_changed_.wait(lock, [&] { return failure_ || in_turn_ == number; });
    if (failure_) return;
    lock.unlock();
    hand_over(true);
    lock.lock();
    ++in_turn_;
    turn_changed_.notify_all();
  }

  std::int64_t claim_next() {
    const std::lock_guard lock(mutex_);
    if (failure_) return chunks_;
    setting_.observer.progress(name_, std::min(++finished_ * pass_.chunk, pass_.extent),
                               pass_.extent);
    return unclaimed_++;
  }

  const plan::Pass& pass_;
  const std::vector<Outlet>& outlets_;
  const plan::Chunker& chunker_;
  const Setting& setting_;
  std::vector<plan::Target> targets_;
  std::string name_;
  std::int64_t chunks_;

  std::mutex mutex_;
  std::condition_variable turn_changed_;
  std::int64_t unclaimed_;
  std::int64_t in_turn_ = 0;
  std::int64_t finished_ = 0;
  std::exception_ptr failure_;
  std::int64_t failed_chunk_ = 0;
};

}  // namespace

void run_chunks(const plan::Pass& pass, const std::vector<Outlet>& outlets,
                const plan::Chunker& chunker, std::span<Executor* const> executors,
                const Setting& setting) {
  ChunkQueue queue(pass, outlets, chunker, setting, executors.size());
  {
    std::vector<std::jthread> threads;
    for (std::size_t lane = 1; lane < executors.size(); ++lane) {
      threads.emplace_back(
          [&, lane] { queue.work(*executors[lane], static_cast<std::int64_t>(lane)); });
    }
    queue.work(*executors[0], 0);
  }
  queue.throw_failure();
}

}  // namespace flowrun::run
