#include "render/layout.hpp"

#include <algorithm>
#include <numeric>

#include "render/module.hpp"

namespace flowrun::opencl {
namespace {

// Axes of one coordinate that follow one another in memory.
struct Run {
  std::int64_t extent;
  std::int64_t stride;
};

// Innermost first.
std::vector<Run> runs_of(const Extents& extents, const Axes& axes, const Strides& strides) {
  std::vector<Run> runs;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (extents[*axis] == 1) continue;
    if (!runs.empty() && strides[*axis] == runs.back().stride * runs.back().extent) {
      runs.back().extent *= extents[*axis];
    } else {
      runs.push_back({extents[*axis], strides[*axis]});
    }
  }
  return runs;
}

/// Without a module, every size is a literal.
std::string terms_of(const std::string& coordinate, const std::vector<Run>& runs, Module* module) {
  const auto size = [&](std::int64_t value) {
    return module == nullptr ? std::to_string(value) : module->size(value);
  };
  std::string terms;
  std::int64_t inner = 1;
  for (const Run& run : runs) {
    std::string index =
        inner == 1 ? coordinate : fmt::format("QUOTIENT({}, {})", coordinate, size(inner));
    if (&run != &runs.back()) index = fmt::format("REMAINDER({}, {})", index, size(run.extent));
    if (run.stride != 0) terms += fmt::format(" + {} * {}", index, size(run.stride));
    inner *= run.extent;
  }
  return terms;
}

}  // namespace

Axes axes_between(std::size_t first, std::size_t end) {
  Axes axes(end - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Strides dense_strides(const Extents& extents) {
  Strides strides(extents.size());
  std::exclusive_scan(extents.rbegin(), extents.rend(), strides.rbegin(), std::int64_t{1},
                      std::multiplies());
  return strides;
}

Strides strides_of(const sdk::Program& program, const flowrun_access& access) {
  return {access.strides, access.strides + program.rank()};
}

std::int64_t Layout::extent(const Axes& axes) const {
  std::int64_t product = 1;
  for (const std::size_t axis : axes) product *= extents[axis];
  return product;
}

std::string Layout::address_function(const std::string& name, const Strides& strides,
                                     Module* module) const {
  // A macro sees the arguments of the function that uses it.
  const bool is_macro = module != nullptr && module->target().sizes == Target::Sizes::open;
  std::string terms;
  for (const auto& [coordinate, axes] :
       {std::pair("outer", &outer), std::pair("row", &row), std::pair("column", &column)}) {
    terms += terms_of(is_macro ? fmt::format("(Index)({})", coordinate) : coordinate,
                      runs_of(extents, *axes, strides), module);
  }
  if (is_macro) return fmt::format("#define {}(outer, row, column) ((Index)0{})\n", name, terms);
  return fmt::format("INLINE Index {}(Index outer, Index row, Index column) {{ return 0{}; }}\n",
                     name, terms);
}

std::optional<std::int64_t> Layout::lane_step(const Strides& strides) const {
  const std::vector<Run> runs = runs_of(extents, column, strides);
  if (runs.empty()) return 0;
  if (runs.size() > 1 && (starts_anywhere || runs[0].extent % lanes != 0)) return std::nullopt;
  return runs[0].stride;
}

bool Layout::is_packed(const Strides& strides, std::int64_t alignment,
                       std::int64_t multiple) const {
  if (starts_anywhere || lane_step(strides) != 1) return false;
  std::int64_t divisor = std::gcd(alignment, lanes);
  for (const Axes* axes : {&outer, &row, &column}) {
    const std::vector<Run> runs = runs_of(extents, *axes, strides);
    for (std::size_t i = axes == &column ? 1 : 0; i < runs.size(); ++i) {
      divisor = std::gcd(divisor, runs[i].stride);
    }
  }
  return divisor % multiple == 0;
}

std::vector<Stream> streams_of(const sdk::Program& program,
                               const std::vector<flowrun_slot>& slots) {
  std::vector<Stream> streams;
  for (const flowrun_instruction& instruction : program.instructions) {
    if (instruction.opcode != FLOWRUN_OP_LOAD && instruction.opcode != FLOWRUN_OP_RANDOM) continue;
    const flowrun_access& access = program.accesses[instruction.immediate];
    bool repeats = false;
    for (std::size_t axis = 0; axis < program.rank(); ++axis) {
      repeats |= access.strides[axis] == 0 && program.extents[axis] > 1;
    }
    if (repeats) continue;
    streams.push_back({strides_of(program, access),
                       {instruction.dtype, slots[access.slot].alignment},
                       instruction.opcode == FLOWRUN_OP_LOAD});
  }
  return streams;
}

std::int64_t widest_lanes(Layout layout, const std::vector<Stream>& streams, std::int64_t most) {
  layout.lanes = streams.empty() ? 1 : most;
  for (const Stream& stream : streams) {
    layout.lanes = std::min(layout.lanes, 16 / bytes_of(stream.slot.dtype));
  }
  const auto is_packed = [&](const Stream& stream) {
    return layout.is_packed(stream.strides, stream.slot.alignment, layout.lanes);
  };
  while (layout.lanes > 1 && !std::ranges::all_of(streams, is_packed)) layout.lanes /= 2;
  return layout.lanes;
}

std::int64_t packs_for(const sdk::Program& program, const std::vector<Stream>& streams,
                       std::int64_t lanes, std::int64_t bytes) {
  std::int64_t read = 0;
  for (const Stream& stream : streams) read += stream.is_read ? bytes_of(stream.slot.dtype) : 0;
  // Each value is another copy of the program to compile, and a long one hides its loads anyway.
  const auto length = static_cast<std::int64_t>(program.instructions.size());
  const std::int64_t values =
      std::min({bytes / (read == 0 ? 8 : read), 512 / length, std::int64_t{32}});
  return std::min<std::int64_t>(power_of_two_below(values / lanes), 16);
}

Axes take_inner_axes(const sdk::Program& program, Axes& axes) {
  constexpr std::int64_t worthwhile_loop = 24;
  Axes inner;
  for (std::int64_t extent = 1; !axes.empty(); axes.pop_back()) {
    inner.insert(inner.begin(), axes.back());
    const auto has_gap = [&](const flowrun_access& access) {
      return runs_of(program.extents, inner, strides_of(program, access)).size() > 1;
    };
    if (extent >= worthwhile_loop && std::ranges::any_of(program.accesses, has_gap)) {
      inner.erase(inner.begin());
      break;
    }
    extent *= program.extents[axes.back()];
  }
  return inner;
}

}  // namespace flowrun::opencl
