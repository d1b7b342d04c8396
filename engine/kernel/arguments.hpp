// A job's arguments, matched with the kernel's own parameters and converted to their types.
#pragma once

#include "kernel/compiled_kernel.hpp"

namespace flowrun::kernel {

/// One field of a struct argument, as the device lays it out and as the job gives it.
struct Field {
  std::string name;
  ArrayType type;                          ///< within one struct; float16 for a `half`
  std::span<const std::uint32_t> offsets;  ///< of each element, in bytes
  std::optional<ir::KernelArgument> input;
  std::size_t operand = 0;  ///< of an input that is an array
  std::size_t result = 0;
};

/// A struct that is given by field name counts as an array of its bytes, and an image as an array.
struct Argument {
  flowrun_parameter parameter;
  ir::KernelArgument stated;
  std::size_t operand = 0;  ///< its place among the call's arrays
  std::size_t result = 0;   ///< its place among the call's results
  std::vector<Field> fields;
  std::optional<flowrun_image> image;
  std::size_t image_rank = 0;
  bool is_half = false;  ///< the parameter's uint16 elements are the bits of float16
  /// The backend knows its array as bytes, and `parameter` has been given the array's own dtype.
  bool is_untyped = false;

  [[nodiscard]] bool is(ir::KernelArgument::Kind kind) const { return stated.kind == kind; }
  /// That of the numbers which the kernel sees.
  [[nodiscard]] DType dtype() const;
  /// Whether a launch binds an array to it.
  [[nodiscard]] bool is_array() const;
  [[nodiscard]] bool is_result() const;
  /// An `out` without `fill`.
  [[nodiscard]] bool must_be_written() const;
  /// Whether an item has elements that a kernel need not write: a struct, or a 3-vector.
  [[nodiscard]] bool has_padding() const { return parameter.lanes != parameter.width; }
  /// Of the array behind a pointer.
  [[nodiscard]] ArrayType array_type() const;
  [[nodiscard]] std::int64_t item_bytes() const;
  /// The shape of an array of structs, or of an image without its channels; else of the array.
  [[nodiscard]] Shape item_shape() const;
  /// The parts of an item that the kernel must write. Each counts as written if any of it is.
  [[nodiscard]] std::vector<flowrun_span> spans() const;
  [[nodiscard]] std::vector<ir::KernelField> written_fields() const;

  /// "argument 'n' is declared as `int n`, " and the rest.
  [[nodiscard]] Error mismatch(const std::string& rest) const;
  /// The stated numbers, as elements of the parameter's dtype. Throws where one does not fit.
  [[nodiscard]] HostArray numbers_at(ir::Counters counters) const;
  /// The bytes of a value parameter, from its elements in any dtype. Throws likewise.
  [[nodiscard]] std::vector<std::byte> value_from(const HostArray& elements) const;
  /// The same from the stated numbers.
  [[nodiscard]] std::vector<std::byte> value_at(ir::Counters counters) const;
  [[nodiscard]] flowrun_scalar fill_at(ir::Counters counters) const;
  [[nodiscard]] std::int64_t local_bytes(std::int64_t group_size) const;
};

/// The dtype of a stated array's numbers: float16 where the array holds their bits.
DType given_dtype(const ir::KernelArgument& stated);
/// Elements of a stated array, with that dtype.
HostArray as_given(const HostArray& elements, const ir::KernelArgument& stated);

/// Unlike a cast, it drops no fraction, and makes no finite number infinite.
bool converts_faithfully(const Number& number, DType dtype);

/// For the parameter of that name. Throws an Error for a mismatch, and backend::Refusal for what
/// this device cannot take.
Argument match_argument(const ir::KernelCall& call, const std::string& name,
                        const CompiledKernel& kernel);

/// One per parameter, in the kernel's order. Throws likewise.
std::vector<Argument> match_arguments(const ir::KernelCall& call, const CompiledKernel& kernel);

/// The range where the job gives no `global`: the first result's shape reversed. Throws an Error
/// where that is not the only range that the job could mean. `usage` may be null.
Shape default_global(std::span<const Argument> arguments, const flowrun_usage* usage);

}  // namespace flowrun::kernel
