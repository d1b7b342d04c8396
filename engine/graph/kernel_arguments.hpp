// Evaluates one entry of a kernel's `args`. In expressions, a struct is a record of its fields.
#pragma once

#include "graph/stages.hpp"

namespace flowrun::graph {

struct ArgumentBinding {
  /// A struct that the kernel writes ends with one `out`, which stands for all of its fields.
  std::vector<ir::KernelArgument> arguments;
  ops::Value seen;  ///< by the kernel's equivalent; None where it has no value
};

ArgumentBinding bind_argument(const job::Argument& given, const Frame& frame);

/// One number, or a list of them.
std::vector<ir::Varying> varyings_of(const ops::Value& value, std::string_view what,
                                     ops::Context& context);

/// Adds a field by its dotted name to nested records. The name "" stands for the whole.
void set_field(ops::Value& whole, std::string_view name, ops::Value field);
/// All that is no record within a value, in order, by its dotted name after `name`.
std::vector<Result> fields_in(const ops::Value& value, const std::string& name = "");

}  // namespace flowrun::graph
