#include "batch/board.hpp"

#include <sys/mman.h>

#include <chrono>

#include "batch/failure.hpp"

namespace flowrun::batch {

static_assert(std::atomic<double>::is_always_lock_free, "a lock would not be shared");

void Label::set(std::string_view text, int line) {
  const std::size_t hidden = 1 - shown_;
  Slot& slot = slots_[hidden];
  slot.length = text.copy(slot.text.data(), slot.text.size());
  slot.line = line;
  shown_.store(hidden, std::memory_order_release);
}

std::string Label::text() const {
  // A stray kernel may have written anywhere in the worker, here too.
  const Slot& slot = slots_[shown_ % 2];
  return {slot.text.data(), std::min(slot.length, slot.text.size())};
}

std::shared_ptr<Board> make_board() {
  void* memory =
      mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw system_failure("cannot share memory with a worker");
  return {new (memory) Board, [](Board* board) { munmap(board, sizeof(Board)); }};
}

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace flowrun::batch
