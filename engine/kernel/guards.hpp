// The two guards of every run: fences against stray writes, and sentinels against unwritten
// elements.
#pragma once

#include "backend/context.hpp"
#include "kernel/arguments.hpp"

namespace flowrun::kernel {

/// Wider than a padded work-group of float4 or a row of a large image; a multiple of any alignment.
inline constexpr std::int64_t fence_bytes = 32 << 10;

/// Bits for a fence. Every byte is 0xA_: no common integer, and a float so small that adding
/// anything changes it. Each array has its own, or copying from one fence to another would leave no
/// trace.
flowrun_scalar fresh_paint();

/// The elements that have exactly these bits. Waits for the device.
std::int64_t count_equal(backend::Context& context, const backend::DeviceArray& array,
                         flowrun_scalar bits);

/// The arrays behind one argument, each between two fences of known bits that a stray write breaks.
///
/// Arrays are handed out again once nothing else holds them. A broken fence stays broken, so a loop
/// can make many passes between two looks and still miss nothing.
class FencedArrays {
 public:
  FencedArrays(backend::Context& context, std::string name, ArrayType type)
      : context_(context), name_(std::move(name)), type_(std::move(type)) {}
  /// For the results of a primitive. Only a kernel that adopts one watches its fences.
  FencedArrays(backend::Context& context, ArrayType type)
      : context_(context), type_(std::move(type)), is_watching_(false) {}

  /// For one launch; its elements are unspecified.
  backend::DeviceArray take();

  /// Whether the kernel may write this array in place: some FencedArrays handed it out, and nothing
  /// else holds it. Its fences are then watched from here too.
  bool adopt(const backend::DeviceArray& array);

  /// Waits for the device, and throws an Error if a fence is broken.
  void inspect();

  /// Inspects the fences, and gives them another value in every byte.
  void repaint();

  /// Lets so many more arrays be in use before the oldest is forgotten, which takes a wait.
  void keep_more(std::size_t count) { most_kept_ += count; }

  void clear() { arrays_.clear(); }

 private:
  struct Fenced {
    backend::DeviceArray array;
    flowrun_scalar paint = 0;
    bool is_exposed = false;  ///< to a launch since the last look
  };
  /// The deleter of an array that is handed out, by which `adopt` knows it again.
  struct Lease {
    std::shared_ptr<Fenced> fenced;
    std::shared_ptr<backend::Buffer> buffer;
    void operator()(backend::Buffer* /*unused*/) { *this = {}; }
  };

  [[nodiscard]] std::array<backend::DeviceArray, 2> fences_of(const Fenced& fenced) const;
  void keep(std::shared_ptr<Fenced> fenced);
  void paint(const Fenced& fenced);
  void inspect(Fenced& fenced);

  backend::Context& context_;
  std::string name_;
  ArrayType type_;
  bool is_watching_ = true;
  std::size_t most_kept_ =
      4;  ///< a loop's state needs two, or three where it keeps the pass before
  std::vector<std::shared_ptr<Fenced>> arrays_;
};

/// Finds the elements of a result that a kernel does not write, or reads before it writes them.
///
/// The result starts as a sentinel. An element that still looks like it afterwards is only suspect,
/// since the kernel may have computed that very value. It is at fault if it also follows the start
/// when the kernel runs again from zeros, which no element that is written can do.
class Sentinel {
 public:
  Sentinel(backend::Context& context, const Argument& argument);
  Sentinel(backend::Context& context, const Argument& argument, flowrun_scalar bits,
           flowrun_scalar reach)
      : context_(context), argument_(argument), bits_(bits), reach_(reach) {}

  void preset(const backend::DeviceArray& result) const;

  struct Uncounted {
    backend::DeviceArray result;
    std::int64_t total = 0;  ///< its place among the totals
  };

  /// How many results one launch counts. That is several where they are small, since the launch
  /// would else cost a loop as much as its kernel does.
  [[nodiscard]] std::size_t results_per_count() const;
  /// Compiles what count_later needs. False where the backend has no such primitive.
  bool can_count_later();
  /// Adds the suspects to the uint64 `totals` without waiting. With `resets`, which is only for
  /// results without padding, they are then as after `preset`.
  void count_later(std::span<const Uncounted> results, const backend::DeviceArray& totals,
                   bool resets = false) const;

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
