// The text of one OpenCL program as it is put together for a device, and the arguments that its
// kernels share. Whatever stays out of the text lets one compiled program serve more jobs.
#pragma once

#include <flowrun/plugin.h>
#include <fmt/core.h>

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/device.hpp"

namespace flowrun::opencl {

/// Which skeletons a device gets, and the limits that they are cut to.
struct Target {
  Traits traits;
  bool is_cpu = false;     ///< takes the CPU skeletons
  int nvidia = 0;          ///< the generation whose inline PTX may be used
  bool can_wait = false;   ///< a started group keeps running, so a later one may wait for it
  std::int64_t group = 1;  ///< a power of two
  std::int64_t local_bytes = 0;
  /// Inner extents and strides are literals, which compile to faster code, unless they are `open`.
  enum class Sizes : std::uint8_t { literal, may_open, open } sizes = Sizes::literal;

  /// How many work-items keep the device busy, with some to spare for balance.
  [[nodiscard]] std::int64_t busy_items() const {
    return static_cast<std::int64_t>(traits.compute_units) * (is_cpu ? 4 : 8 * group);
  }
};

/// Heeds FLOWRUN_OPENCL_SKELETONS.
Target target_for(const Traits& traits);

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }
std::int64_t power_of_two_above(std::int64_t value);  ///< or equal; at least 1
std::int64_t power_of_two_below(std::int64_t value);  ///< likewise

struct Macro {
  Macro(std::string its_name, std::string its_text)
      : name(std::move(its_name)), text(std::move(its_text)) {}
  Macro(std::string its_name, std::int64_t number)
      : Macro(std::move(its_name), std::to_string(number)) {}

  std::string name;
  std::string text;
};
using Macros = std::vector<Macro>;

/// A bool is a uchar.
const char* type_name(flowrun_dtype dtype);
std::int64_t bytes_of(flowrun_dtype dtype);
std::string literal(flowrun_dtype dtype, flowrun_scalar value);
std::string lowest_literal(flowrun_dtype dtype);
std::string highest_literal(flowrun_dtype dtype);

/// `more`, and T, U, W, BITS, IS_SIGNED, IS_FLOAT, LOWEST and HIGHEST. See opcodes.cl#integer.
Macros type_macros(flowrun_dtype dtype, Macros more = {});

/// A file of kernels/, which are embedded at build time.
std::string_view kernel_file(std::string_view name);

/// One of the PARAMETERS.
struct Argument {
  enum class Kind { input, output, start, offset, param, constant, index, traps, trap_slot, items };
  Kind kind;
  std::string name;
  flowrun_dtype dtype = FLOWRUN_INT64;
  std::uint64_t value = 0;  ///< the number of a slot or param, or else the value itself
};

class Module {
 public:
  Module(const Target& target, std::vector<flowrun_slot> slots);

  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] const std::vector<flowrun_slot>& slots() const { return slots_; }
  [[nodiscard]] const std::vector<Argument>& arguments() const { return arguments_; }
  [[nodiscard]] std::uint32_t poisons() const { return poisons_; }
  [[nodiscard]] std::int64_t index_bytes() const { return is_wide() ? 8 : 4; }
  /// The most that was covered: about the size of the largest array.
  [[nodiscard]] std::int64_t magnitude() const { return magnitude_; }
  [[nodiscard]] std::string text() const;

  /// Above all text.
  void define(const Macros& macros);
  void add(const std::string& text) { body_ += text; }
  /// Adds a section of a file of kernels/, with `macros` defined only there. "sort.cl" is the text
  /// before the file's first heading, and "sort.cl#bitonic" that after `// ---- bitonic ----`.
  void include(std::string_view file, const Macros& macros = {});
  /// Defines the dtype's type_macros, and `more`, from here on.
  void adopt(flowrun_dtype dtype, Macros more = {});
  /// Adds the file unless it is there.
  void require(const std::string& file);
  /// Adds the dtype's opcodes unless they are there.
  void require(flowrun_dtype dtype);

  /// These add an argument unless it is there, and give the expression that reads it.
  std::string input(std::uint32_t slot);
  std::string output(std::uint32_t slot);
  std::string offset(std::uint32_t slot);
  std::string param(flowrun_dtype dtype, std::uint64_t number);
  /// A literal once there are many.
  std::string constant(flowrun_dtype dtype, flowrun_scalar value);

  /// Defines `name` as an Index: an argument where it `varies` between like jobs, else a literal.
  void define_extent(const std::string& name, std::int64_t value, bool varies);
  /// An extent or a stride: an argument where sizes are open, and else a literal.
  std::string size(std::int64_t value);
  /// Whether open sizes would give another text.
  [[nodiscard]] bool has_literal_sizes() const { return has_literal_sizes_; }
  /// Makes Index hold that magnitude, with room for the padding of tiles.
  void cover(std::int64_t magnitude);
  /// Lets kernels report poisons below `poisons` at positions below `positions`.
  void allow_traps(std::uint32_t poisons, std::int64_t positions);

 private:
  [[nodiscard]] bool is_wide() const { return magnitude_ > std::int64_t{1} << 30; }
  std::string take(Argument argument);
  std::string bound(const char* macro, std::uint32_t slot);

  Target target_;
  std::vector<flowrun_slot> slots_;
  std::vector<Argument> arguments_;
  std::string defines_;
  std::string body_;
  std::set<std::string> required_;
  std::uint32_t poisons_ = 0;
  std::int64_t magnitude_ = 0;
  bool has_literal_sizes_ = false;
};

}  // namespace flowrun::opencl
