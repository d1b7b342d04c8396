// The text of one OpenCL program as it is put together, and the arguments that its kernels share.
//
// Whatever stays out of the text lets one compiled program serve more jobs.
#pragma once

#include <set>

#include "render/target.hpp"
#include "render/types.hpp"

namespace flowrun::opencl {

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
};

}  // namespace flowrun::opencl
