// Structs by field name. A job holds each field as an array of its own; they are packed into the
// device's layout before a launch, and unpacked after it once something reads them.
#pragma once

#include "kernel/arguments.hpp"

namespace flowrun::kernel {

std::vector<Field> fields_of(std::span<const flowrun_field> layout);

/// Joins the arguments that a struct's fields come as. Throws an Error that names the field for one
/// that is missing, unknown, or of the wrong shape or dtype.
Argument match_struct(std::span<const Argument> parts, std::vector<Field> fields);

/// A span for each element of each field, and one for the members of a union together.
std::vector<flowrun_span> spans_of(std::span<const Field> fields);

/// Throws an Error for a number that does not fit its field.
void check_numbers(const Argument& argument, ir::Counters counters);

/// A field that a kernel returns holds nothing until this has been called for it, or that kernel
/// has settled. So structs pass from launch to launch as they are. It does nothing for any other
/// array.
void unpack_if_deferred(const backend::DeviceArray& array);

class StructPacker {
 public:
  /// The copier must be ready before an array of structs, or a result, passes.
  StructPacker(backend::Context& context, Copier& copier) : context_(context), copier_(copier) {}

  // `arrays` are the call's. Padding is zero.

  /// The bytes of a single struct. Waits for the fields that are arrays.
  HostArray pack_one(const Argument& argument, std::span<const backend::DeviceArray> arrays,
                     ir::Counters counters);
  /// An array of structs, on the device. Where the fields all come from one such array, it is that.
  backend::DeviceArray pack_many(const Argument& argument,
                                 std::span<const backend::DeviceArray> arrays,
                                 ir::Counters counters, double* seconds);
  /// Sets the call's result of each field; see unpack_if_deferred.
  void unpack(const Argument& argument, const backend::DeviceArray& structs,
              std::span<backend::DeviceArray> results, double* seconds);

  /// Unpacks the fields that are still held, and lets go of their structs.
  void settle();

  struct Deferred;

 private:
  backend::Context& context_;
  std::vector<std::weak_ptr<Deferred>> deferred_;
  Copier& copier_;
};

}  // namespace flowrun::kernel
