// iterate: chooses the tiles and the passes that each launch makes, and on a GPU the patches.
#include <algorithm>
#include <flowrun/iteration.hpp>

#include "primitives/primitives.hpp"

namespace flowrun::opencl {
namespace {

using sdk::Triple;

/// Where a cell of a patch finds a tap: in a cell of the patch that is so many patches away.
struct Reached {
  std::int64_t cell = 0;
  Triple patches{};
};

Reached reached_by(const flowrun_tap& tap, std::int64_t cell, const Triple& patch) {
  Reached reached;
  for (std::size_t axis = 3, stride = 1; axis-- > 0; stride *= patch[axis]) {
    const auto step = static_cast<std::int64_t>(stride);
    const std::int64_t at = cell / step % patch[axis] + tap.offsets[axis];
    const std::int64_t within = (at % patch[axis] + patch[axis]) % patch[axis];
    reached.cell += within * step;
    reached.patches[axis] = (at - within) / patch[axis];
  }
  return reached;
}

/// The cells that a work-item of a GPU holds, and what it exchanges with others in each pass.
struct Patch {
  Patch(const sdk::Iteration& work, const Triple& its_size)
      : size(its_size), edges(work.states.size()) {
    std::set<std::tuple<std::uint32_t, std::int64_t, Triple>> read;
    for (std::int64_t cell = 0; cell < cells(); ++cell) {
      for (const flowrun_tap& tap : work.taps) {
        const Reached reached = reached_by(tap, cell, size);
        if (reached.patches == Triple{}) continue;
        const std::int64_t bytes = bytes_of(work.state_dtype(tap.state));
        if (edges[tap.state].insert(reached.cell).second) edge_bytes += bytes;
        if (read.emplace(tap.state, reached.cell, reached.patches).second) read_bytes += bytes;
      }
    }
  }

  [[nodiscard]] std::int64_t cells() const { return sdk::volume_of(size); }

  Triple size;
  std::vector<std::set<std::int64_t>> edges;  ///< of each state, the cells that others read
  std::int64_t edge_bytes = 0;
  std::int64_t read_bytes = 0;
};

struct GpuTiling {
  sdk::Tiling tiling;
  Triple patch{};
  std::int64_t group = 1;
  bool is_packed = false;
};

/// Tries the shapes of patches and groups, and the passes per launch, against a rough model of a
/// GPU.
class GpuTiler {
 public:
  GpuTiler(const sdk::Iteration& work, const Setting& setting)
      : work_(work), target_(setting.target), arithmetic_(work.arithmetic()) {
    for (const flowrun_state& state : work.states) {
      for (const std::uint32_t slot : {state.input_slot, state.output_slot}) {
        alignment_ = std::min<std::int64_t>(alignment_, setting.slots[slot].alignment);
      }
    }
    for (std::size_t state = 0; state < work.states.size(); ++state) {
      words_ += ceil_div(bytes_of(work.state_dtype(state)), 4);
    }
    words_ += (work.fixed_bytes() + 2) / 4;
  }

  GpuTiling choose() {
    constexpr std::int64_t most_words = 64;
    // Beyond it, compiling takes seconds, above all where a CPU stands in for a GPU.
    const std::int64_t most_instructions = target_.nvidia != 0 ? 1200 : 300;
    const std::int64_t instructions = arithmetic_ + std::ssize(work_.fixed.instructions) / 4;
    for (const Triple& size : shapes({8, 16, 16}, 64)) {
      const std::int64_t cells = sdk::volume_of(size);
      if (cells > 1 && (cells * words_ > most_words || cells * instructions > most_instructions))
        continue;
      const Patch patch(work_, size);
      for (const Triple& items :
           shapes({target_.group, target_.group, target_.group}, target_.group)) {
        const std::int64_t group = sdk::volume_of(items);
        if (group * patch.edge_bytes <= target_.local_bytes) try_passes(patch, items);
      }
    }
    if (!best_) throw sdk::Refused("its tiles would be mostly halo");
    return *best_;
  }

 private:
  /// Boxes of powers of two, which are thin where the grid is.
  [[nodiscard]] std::vector<Triple> shapes(Triple most, std::int64_t volume) const {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (work_.before[axis] + work_.after[axis] != 0) continue;
      most[axis] = std::min(most[axis], power_of_two_above(work_.extents[axis]));
    }
    std::vector<Triple> all;
    for (std::int64_t z = 1; z <= most[0]; z *= 2) {
      for (std::int64_t y = 1; y <= most[1]; y *= 2) {
        for (std::int64_t x = 1; x <= most[2] && z * y * x <= volume; x *= 2)
          all.push_back({z, y, x});
      }
    }
    return all;
  }

  void try_passes(const Patch& patch, const Triple& items) {
    // A launch of some milliseconds keeps a display's watchdog quiet.
    constexpr std::int64_t most_work = std::int64_t{1} << 38;
    const std::int64_t all = work_.step.extents[0];
    const std::int64_t cells = std::max<std::int64_t>(work_.fixed.size(), 1 << 20);
    const std::int64_t most =
        std::min(all, std::max<std::int64_t>(most_work / cells / arithmetic_, 32));
    if (!work_.has_neighbours()) return consider(patch, items, most);
    for (std::int64_t passes = 1; passes <= std::min<std::int64_t>(most, 256);
         passes += (passes + 5) / 6) {
      consider(patch, items, passes);
    }
  }

  void consider(const Patch& patch, const Triple& items, std::int64_t passes) {
    const std::int64_t lanes = std::min<std::int64_t>(patch.size[2], 4);
    GpuTiling choice{
        .tiling = {.passes = passes},
        .patch = patch.size,
        .group = sdk::volume_of(items),
        .is_packed = lanes > 1 && work_.extents[2] % lanes == 0 && alignment_ >= lanes};
    sdk::Tiling& tiling = choice.tiling;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const std::int64_t unit = axis == 2 && choice.is_packed ? lanes : 1;
      tiling.padded[axis] = patch.size[axis] * items[axis];
      tiling.halo[axis] = round_up(passes * work_.before[axis], unit);
      tiling.owned[axis] =
          tiling.padded[axis] - tiling.halo[axis] - round_up(passes * work_.after[axis], unit);
      if (tiling.owned[axis] <= 0) return;
      tiling.tiles[axis] = ceil_div(work_.extents[axis], tiling.owned[axis]);
    }
    if (passes == 1 && sdk::volume_of(tiling.padded) > 3 * sdk::volume_of(tiling.owned)) return;
    const double time = cycles_per_pass(choice, patch);
    if (!best_ || time < least_) best_ = choice;
    least_ = std::min(least_, time);
  }

  /// A compute unit issues for four warps at a time, and moves 128 bytes of local memory or some 16
  /// of global memory per cycle.
  [[nodiscard]] double cycles_per_pass(const GpuTiling& choice, const Patch& patch) const {
    constexpr std::int64_t per_launch = 8000;
    constexpr std::int64_t memory_latency = 1500;
    const sdk::Tiling& tiling = choice.tiling;
    const std::int64_t warps = ceil_div(choice.group, 32);
    const std::int64_t tiles = ceil_div(work_.grids() * sdk::volume_of(tiling.tiles),
                                        static_cast<std::int64_t>(target_.traits.compute_units));
    const std::int64_t registers = 32 + 3 * patch.cells() * words_ / 2;
    const std::int64_t rounds =
        ceil_div(tiles, std::clamp<std::int64_t>(2048 / registers / warps, 1, 16));

    const std::int64_t exchanged = (patch.edge_bytes + patch.read_bytes) / 4;
    const std::int64_t issued = patch.cells() * arithmetic_ + exchanged + 6;
    const std::int64_t busy = warps * std::max(issued, 4 * exchanged);
    const std::int64_t waiting = 4 * arithmetic_ + (exchanged > 0 ? 80 : 0) + issued;
    const double pass =
        std::max(static_cast<double>(tiles * busy) / 4, static_cast<double>(rounds * waiting)) +
        static_cast<double>(rounds * waiting) / 4;

    const std::int64_t lanes =
        patch.size[2] / (choice.is_packed ? std::min<std::int64_t>(patch.size[2], 4) : 1);
    const std::int64_t bytes =
        (sdk::volume_of(tiling.padded) + sdk::volume_of(tiling.owned)) * work_.state_bytes();
    const std::int64_t moving =
        bytes * (tiling.padded[2] + 8) / tiling.padded[2] * (lanes + 3) / 80 +
        warps * patch.cells() * (8 + std::ssize(work_.fixed.instructions) / 2) / 4;
    const std::int64_t all = work_.step.extents[0];
    return pass + static_cast<double>(tiles * moving + rounds * memory_latency + per_launch) *
                      static_cast<double>(ceil_div(all, tiling.passes)) / static_cast<double>(all);
  }

  const sdk::Iteration& work_;
  const Target& target_;
  std::int64_t arithmetic_;
  std::int64_t alignment_ = 16;
  std::int64_t words_ = 0;  ///< of registers for each cell
  std::optional<GpuTiling> best_;
  double least_ = std::numeric_limits<double>::infinity();
};

void define_triple(Module& module, const char* name, const Triple& values) {
  for (std::size_t axis = 0; axis < 3; ++axis)
    module.define({{fmt::format("{}_{}", name, axis), values[axis]}});
}

/// Defines what both skeletons use, and gives the size of the spare copy.
std::int64_t define_tiles(Module& module, const sdk::Iteration& work, const sdk::Tiling& tiling) {
  define_triple(module, "EXTENT", work.extents);
  define_triple(module, "TILES", tiling.tiles);
  define_triple(module, "PADDED", tiling.padded);
  define_triple(module, "OWNED", tiling.owned);
  define_triple(module, "HALO", tiling.halo);
  std::string states;
  std::int64_t spare = 0;
  for (std::size_t number = 0; number < work.states.size(); ++number) {
    const flowrun_state& state = work.states[number];
    const flowrun_dtype dtype = work.state_dtype(number);
    states += fmt::format("DO({}, {}, {}, {}, {}L) ", number, type_name(dtype),
                          module.input(state.input_slot), module.output(state.output_slot), spare);
    module.define({{fmt::format("NEXT_{}", number), value_name(state.next)}});
    spare += round_up(work.fixed.size() * bytes_of(dtype), 128);
  }
  module.define({{"EACH_STATE(DO)", states}});
  return spare;
}

/// `rendering` says how the step finds what it is given.
void render_programs(Module& module, const sdk::Iteration& work, std::int64_t lanes,
                     Rendering rendering) {
  module.add(fmt::format("#define LANES {}\n", lanes));
  const std::size_t rank = work.fixed.rank();
  Rendering fixed{.prefix = "fixed_"};
  for (const std::uint32_t value : work.fixed_values) fixed.sinks.push_back({value});
  render_program(
      module, work.fixed,
      {work.fixed.extents, axes_between(0, rank - 2), {rank - 2}, {rank - 1}, lanes, true}, fixed);
  for (const flowrun_state& state : work.states) rendering.sinks.push_back({state.next});
  for (const std::uint32_t value : work.checks) rendering.sinks.push_back({value, work.is_owned});

  render_program(module, work.step, {.extents = work.step.extents, .row = {0}, .lanes = lanes},
                 rendering);
  module.include("iterate.cl");
}

void render_for_cpu(Module& module, const sdk::Iteration& work, const sdk::Tiling& tiling) {
  Rendering rendering;
  const auto add_given = [&](flowrun_dtype dtype, const std::string& name) {
    rendering.members += fmt::format("  const {}* {};\n", type_name(dtype), name);
    rendering.givens.push_back(fmt::format("in->{}[lane]", name));
  };
  std::string taps;
  for (const auto& [state, offsets] : work.taps) {
    taps += fmt::format("DO({}, {}, FLAT({}, {}, {})) ", rendering.givens.size(), state, offsets[0],
                        offsets[1], offsets[2]);
    add_given(work.state_dtype(state), fmt::format("tap_{}", rendering.givens.size()));
  }
  std::string fixed;
  for (std::size_t number = 0; number < work.fixed_values.size(); ++number) {
    const flowrun_dtype dtype = work.fixed.dtype_of(work.fixed_values[number]);
    fixed += fmt::format("DO({}, {}, {}) ", number, type_name(dtype),
                         value_name(work.fixed_values[number]));
    add_given(dtype, fmt::format("fixed_{}", number));
  }
  add_given(FLOWRUN_BOOL, "owned");
  render_programs(module, work, cpu_lanes, std::move(rendering));
  define_triple(module, "BEFORE", work.before);
  define_triple(module, "AFTER", work.after);
  module.include("iterate.cl#cache", {{"EACH_TAP(DO)", taps},
                                      {"EACH_FIXED(DO)", fixed},
                                      {"PASSES", work.has_neighbours() ? tiling.passes : 0},
                                      {"HAS_CHECKS", !work.checks.empty()}});
}

/// The statements that set a cell's taps.
std::string taps_of(const sdk::Iteration& work, const GpuTiling& choice, const Patch& patch,
                    std::int64_t cell) {
  const std::int64_t across = choice.tiling.padded[2] / patch.size[2];
  const std::int64_t down = choice.tiling.padded[1] / patch.size[1];
  std::string statements;
  for (std::size_t number = 0; number < work.taps.size(); ++number) {
    const std::uint32_t state = work.taps[number].state;
    const auto [there, patches] = reached_by(work.taps[number], cell, patch.size);
    const std::set<std::int64_t>& edge = patch.edges[state];
    statements += patches == Triple{}
                      ? fmt::format("in.tap_{} = held_{}[{}]; ", number, state, there)
                      : fmt::format("in.tap_{} = EDGE({}, {}, {}); ", number, state,
                                    std::distance(edge.begin(), edge.find(there)),
                                    (patches[0] * down + patches[1]) * across + patches[2]);
  }
  return statements;
}

void render_for_gpu(Module& module, const sdk::Iteration& work, const GpuTiling& choice) {
  Rendering rendering{.members = "  fixed_Values fixed;\n  uchar owned;\n"};
  for (const flowrun_tap& tap : work.taps) {
    const std::size_t number = rendering.givens.size();
    rendering.members +=
        fmt::format("  {} tap_{};\n", type_name(work.state_dtype(tap.state)), number);
    rendering.givens.push_back(fmt::format("in->tap_{}", number));
  }
  for (const std::uint32_t value : work.fixed_values)
    rendering.givens.push_back(fmt::format("in->fixed.{}[0]", value_name(value)));
  rendering.givens.emplace_back("in->owned");
  render_programs(module, work, 1, std::move(rendering));

  const Patch patch(work, choice.patch);
  std::string edges;
  for (std::size_t state = 0; state < work.states.size(); ++state) {
    std::int64_t slots = 0;
    for (const std::int64_t cell : patch.edges[state])
      edges += fmt::format("DO({}, {}, {}) ", state, slots++, cell);
    module.define({{fmt::format("SLOTS_{}", state), slots}});
  }
  std::string cells;
  for (std::int64_t cell = 0; cell < patch.cells(); ++cell)
    cells += fmt::format("DO({}, {}) ", cell, taps_of(work, choice, patch, cell));
  const bool fits_twice = 2 * choice.group * patch.edge_bytes <= module.target().local_bytes;
  define_triple(module, "PATCH", patch.size);
  module.add("#undef LANES\n");
  module.include("iterate.cl#registers",
                 {{"LANES", choice.is_packed ? std::min<std::int64_t>(patch.size[2], 4) : 1},
                  {"SIDES", edges.empty() ? 0
                            : fits_twice  ? 2
                                          : 1},
                  {"EACH_EDGE(DO)", edges},
                  {"EACH_CELL(DO)", cells}});
}

}  // namespace

std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_iterate& iterate) {
  const sdk::Iteration work(iterate);
  Target target = setting.target;
  GpuTiling choice;
  if (target.is_cpu) {
    choice.tiling = sdk::tiling_for_cores(
        work, static_cast<std::int64_t>(target.traits.compute_units), cpu_private_bytes);
  } else {
    choice = GpuTiler(work, setting).choose();
  }
  target.group = choice.group;
  const sdk::Tiling tiling = choice.tiling;
  const std::int64_t items = work.grids() * sdk::volume_of(tiling.tiles) * target.group;

  Module module(target, setting.slots);
  module.cover(std::max(items, 2 * work.fixed.size()));
  const std::int64_t spare_bytes = define_tiles(module, work, tiling);
  if (target.is_cpu) {
    render_for_cpu(module, work, tiling);
  } else {
    render_for_gpu(module, work, choice);
  }
  return compile(setting, module, [=](Call& call) {
    const std::int64_t passes = work.passes(call.launch());
    cl_mem spare = call.scratch(work.has_neighbours() && passes > tiling.passes ? spare_bytes : 0);
    sdk::for_each_sweep(work, tiling, passes,
                        [&](std::int64_t first, std::int64_t count, sdk::Copy from, sdk::Copy to) {
                          call.run("iterate", items,
                                   {spare, static_cast<std::int64_t>(from),
                                    static_cast<std::int64_t>(to), first, count});
                          return true;
                        });
  });
}

}  // namespace flowrun::opencl
