// What a worker is doing, in memory that its supervisor shares and can still read after a crash.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <string_view>

namespace flowrun::batch {

/// A name with its line in the job. It has one writer, whose death never leaves it half written.
class Label {
 public:
  void set(std::string_view text, int line = 0);
  [[nodiscard]] std::string text() const;
  [[nodiscard]] int line() const { return slots_[shown_ % 2].line; }

 private:
  struct Slot {
    std::array<char, 1024> text{};
    std::size_t length = 0;
    int line = 0;
  };
  std::array<Slot, 2> slots_;
  std::atomic<std::size_t> shown_ = 0;
};

struct Board {
  static constexpr double never = std::numeric_limits<double>::infinity();

  Label stage;  ///< empty between stages

  std::atomic<double> deadline = never;  ///< as steady_seconds() counts
  Label due_stage;                       ///< whose deadline that is
  std::atomic<double> timeout = 0;       ///< of that stage

  Label counted;
  std::atomic<std::int64_t> done = 0;
  std::atomic<std::int64_t> total = 0;
};

/// Stays shared with the processes that are forked afterwards.
std::shared_ptr<Board> make_board();

/// The same in every process, and never set back.
double steady_seconds();

}  // namespace flowrun::batch
