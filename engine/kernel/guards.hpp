// The two guards of every run: fences against stray writes, and sentinels against unwritten
// elements.
#pragma once

#include "backend/context.hpp"
#include "kernel/arguments.hpp"

namespace flowrun::kernel {

/// The arrays behind one argument, each between two fences of known bits that a stray write breaks.
///
/// Arrays are handed out again once nothing else holds them. A broken fence stays broken, so a loop
/// can make many passes between two looks and still miss nothing.
class FencedArrays {
 public:
  FencedArrays(backend::Context& context, std::string name, ArrayType type)
      : context_(context), name_(std::move(name)), type_(std::move(type)) {}

  /// For one launch; its elements are unspecified.
  backend::DeviceArray take();

  /// Waits for the device, and throws an Error if a fence is broken.
  void inspect();

  /// Gives the fences, which must be whole, another value in every byte.
  void repaint();

  void clear() { arrays_.clear(); }

 private:
  struct Fenced {
    backend::DeviceArray array;
    flowrun_scalar paint = 0;
    bool is_exposed = false;  ///< to a launch since the last look
  };

  [[nodiscard]] std::array<backend::DeviceArray, 2> fences_of(const Fenced& fenced) const;
  void paint(const Fenced& fenced);
  void inspect(Fenced& fenced);

  backend::Context& context_;
  std::string name_;
  ArrayType type_;
  std::vector<Fenced> arrays_;
};

/// Finds the elements of a result that a kernel does not write, or reads before it writes them.
///
/// The result starts as a sentinel. An element that still looks like it afterwards is only suspect,
/// since the kernel may have computed that very value. It is at fault if it also follows the start
/// when the kernel runs again from zeros, which no element that is written can do.
class Sentinel {
 public:
  Sentinel(backend::Context& context, const Argument& argument);

  void preset(const backend::DeviceArray& result) const;

  /// Compiles what count_later needs. False where the backend has no such primitive.
  bool can_count_later();
  /// Adds the suspects to the uint64 `total` without waiting, and presets `next` in the same launch
  /// unless it is null. Only a result without padding can have a `next`.
  void count_later(const backend::DeviceArray& result, const backend::DeviceArray& total,
                   const backend::DeviceArray* next = nullptr) const;

  // These wait for the device.

  std::int64_t count_suspects(const backend::DeviceArray& result);
  [[nodiscard]] std::vector<bool> mark_suspects(const backend::DeviceArray& result) const;
  [[nodiscard]] std::uint64_t checksum_of(const backend::DeviceArray& result) const;
  /// Throws an Error for the suspects that are at fault, given the result of a run from zeros.
  void judge(const std::vector<bool>& suspects, const backend::DeviceArray& from_zeros) const;

 private:
  template <class Bits>
  [[nodiscard]] bool is_near(Bits bits, flowrun_scalar start) const;
  /// Calls `action(first, elements)` for pieces of bounded size.
  template <class Action>
  void for_each_piece(const backend::DeviceArray& result, const Action& action) const;

  backend::Context& context_;
  const Argument& argument_;
  flowrun_scalar bits_;
  flowrun_scalar reach_;                      ///< how far adding to an integer may have moved it
  std::optional<backend::Prepared> counter_;  ///< once asked for; without a handle where refused
};

}  // namespace flowrun::kernel
