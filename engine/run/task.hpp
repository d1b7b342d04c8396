// A node made ready to run many times.
#pragma once

#include "ir/descriptor.hpp"
#include "ir/graph.hpp"

namespace flowrun::run {

struct Task {
  /// `origin` is where the node lies in the one that it was cut from.
  Task(const ir::Node& to_run, const std::optional<Slab>& origin, const ir::Graph& graph,
       std::span<const ArrayType> arrays);

  const ir::Node& node;
  std::optional<Slab> slab;
  const ir::Access* view = nullptr;
  std::unique_ptr<ir::Descriptor> descriptor;  ///< for a primitive that is no view
  std::int64_t bytes_touched = 0;
  std::vector<Task> body;
  std::vector<ir::ArrayId> released;  ///< after it, in a body
  std::int64_t turns = 0;
};

/// What a launch would bind if every array began at the start of its buffer.
std::vector<flowrun_binding> nominal_bindings(const ir::Descriptor& descriptor);

/// Where a launch stood among the passes and items around it.
struct Repetition {
  std::int64_t index = 0;
  bool is_pass = false;
  std::int64_t planned = 1;  ///< the turns that are certain to run
};

/// `within` has the outermost first.
Error trap_error(const flowrun_trap& trap, const Task& task, std::span<const Repetition> within,
                 const ir::Graph& graph);

/// Adds the pass and the item to a fault that a kernel's guards found.
Error kernel_error(const Error& error, std::span<const Repetition> within);

}  // namespace flowrun::run
