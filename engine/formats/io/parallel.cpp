#include "formats/io/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "core/machine.hpp"

namespace flowrun::formats {
namespace {

/// A share of the cores beyond the caller's own.
class SpareCores {
 public:
  explicit SpareCores(std::int64_t wanted) {
    constexpr std::int64_t enough_for_any_disk = 32;
    const std::int64_t spare = std::min<std::int64_t>(usable_cores(), enough_for_any_disk) - 1;
    std::int64_t before = taken().load();
    do {
      count_ = std::min(wanted, spare - before);
    } while (!taken().compare_exchange_weak(before, before + count_));
  }
  ~SpareCores() { taken() -= count_; }
  SpareCores(const SpareCores&) = delete;
  SpareCores& operator=(const SpareCores&) = delete;

  [[nodiscard]] std::int64_t count() const { return count_; }

 private:
  static std::atomic<std::int64_t>& taken() {
    static std::atomic<std::int64_t> cores;
    return cores;
  }

  std::int64_t count_ = 0;
};

}  // namespace

void for_each_piece(std::int64_t count, const std::function<void(std::int64_t)>& work) {
  if (count == 1) work(0);
  if (count <= 1) return;
  std::atomic<std::int64_t> next = 0;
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
  {
    const SpareCores cores(count - 1);
    std::vector<std::jthread> helpers;
    try {
      while (std::ssize(helpers) < cores.count()) helpers.emplace_back(take_pieces);
    } catch (const std::system_error&) {
      // Out of threads: those that did start share the work.
    }
    take_pieces();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace flowrun::formats
