// sort: networks for short segments, and a radix sort for long ones.
#include <algorithm>

#include "primitives/network.hpp"
#include "primitives/primitives.hpp"

namespace flowrun::opencl {
namespace {

constexpr std::int64_t digits = 256;

struct Segments {
  std::int64_t count;
  std::int64_t length;
  std::int64_t key_bytes;
  bool has_positions;
};

Module sort_module(const Setting& setting, const flowrun_sort& sort) {
  const flowrun_dtype dtype = setting.slots[sort.input_slot].dtype;
  Module module(setting.target, setting.slots);
  module.require(dtype);
  // The radix sort keeps two flags above a count.
  module.cover(sort.outer * sort.length * sort.inner + 1);
  module.define_extent("SEGMENTS", sort.outer * sort.inner, true);
  module.define_extent("LENGTH", sort.length, sort.inner == 1);
  module.define_extent("INNER", sort.inner, false);
  module.define({{"POSITIONS", sort.positions != 0},
                 {"INPUT", module.input(sort.input_slot)},
                 {"OUTPUT", module.output(sort.output_slot)}});
  module.adopt(dtype);
  module.include("sort.cl");
  return module;
}

std::unique_ptr<Prepared> prepare_network(const Setting& setting, Module module,
                                          Segments segments) {
  const Network network = sorting_network({static_cast<std::size_t>(segments.length)});
  Wires table;
  for (const auto& [low, high] : network.exchanges) table.insert(table.end(), {low, high});
  table.insert(table.end(), network.order.begin(), network.order.end());
  const auto buffer = std::make_shared<Buffer>(table_of(setting.context, table));
  module.define_extent("EXCHANGES", std::ssize(network.exchanges), true);
  module.include("sort.cl#network", {{"PADDED", segments.length <= 64 ? 64 : 1024}});
  return compile(setting, module, [=](Call& call) {
    call.run("sort", ceil_div(segments.count, 16), {buffer->memory.get()});
  });
}

std::unique_ptr<Prepared> prepare_registers(const Setting& setting, Module module,
                                            Segments segments) {
  const Network network = sorting_network({static_cast<std::size_t>(segments.length)});
  std::string results;
  for (std::int64_t place = 0; place < segments.length; ++place) {
    results += fmt::format("DO({}, {}) ", place, network.order[place]);
  }
  module.include(
      "sort.cl#registers",
      {{"WIRES", segments.length}, each_exchange(network), {"EACH_RESULT(DO)", results}});
  return compile(setting, module, [=](Call& call) { call.run("sort", segments.count); });
}

std::unique_ptr<Prepared> prepare_bitonic(const Setting& setting, Module module, Segments segments,
                                          std::int64_t tile) {
  const std::int64_t padded = power_of_two_above(segments.length);
  const std::int64_t items = ceil_div(segments.count, tile / padded) * module.target().group;
  module.include("sort.cl#bitonic", {{"PADDED", padded}, {"TILE", tile}});
  return compile(setting, module, [=](Call& call) { call.run("sort", items); });
}

// How a radix sort cuts each segment, for moving its keys and for counting them.
struct RadixPlan {
  bool is_one_sweep = false;
  std::int64_t part_length = 0;
  std::int64_t counted = 0;
};

RadixPlan add_radix_kernels(Module& module, Segments segments) {
  const Target& target = module.target();
  const std::int64_t sharers = ceil_div(target.busy_items() / target.group, segments.count);
  RadixPlan plan;
  if (target.is_cpu) {
    plan.part_length = std::max<std::int64_t>(ceil_div(segments.length, sharers), 1 << 15);
    plan.counted = plan.part_length;
    module.define({{"ONE_SWEEP", 0}});
    module.include("sort_radix.cl");
    module.include("sort_radix.cl#cpu");
    return plan;
  }
  const std::int64_t staged_bytes =
      std::max(segments.key_bytes, segments.has_positions ? module.index_bytes() : 4);
  const std::int64_t room = target.local_bytes - 48 * digits;
  const std::int64_t keys = std::min<std::int64_t>(room / staged_bytes / target.group / 4 * 4, 24);
  const std::int64_t tile = std::max<std::int64_t>(keys, 1) * target.group;
  plan.is_one_sweep = target.can_wait && target.traits.has_int64_atomics;
  plan.counted = round_up(ceil_div(segments.length, sharers), tile);
  plan.part_length = plan.is_one_sweep ? tile : plan.counted;
  module.define({{"ONE_SWEEP", plan.is_one_sweep},
                 {"KEYS", tile / target.group},
                 {"PLANES", plan.is_one_sweep ? segments.key_bytes : 1},
                 {"BITS_OF_INDEX", 8 * module.index_bytes()}});
  module.define_extent("COUNTED", plan.counted, true);
  module.define_extent("COUNTERS", ceil_div(segments.length, plan.counted), true);
  module.include("sort_radix.cl");
  add_exchange(module, "uint");
  module.include("sort_radix.cl#rank");
  module.include("sort_radix.cl#gpu");
  return plan;
}

std::unique_ptr<Prepared> prepare_radix(const Setting& setting, Module module, Segments segments) {
  const RadixPlan plan = add_radix_kernels(module, segments);
  const std::int64_t parts = ceil_div(segments.length, plan.part_length);
  module.define_extent("PARTS", parts, true);
  module.define_extent("PART_LENGTH", plan.part_length, true);

  const std::int64_t passes = segments.key_bytes;
  const std::int64_t size = segments.count * segments.length;
  const std::int64_t index_bytes = module.index_bytes();
  const std::int64_t items = segments.count * module.target().group;
  const std::int64_t total_rows = segments.count * (plan.is_one_sweep ? passes : 1);
  const std::int64_t total_bytes = total_rows * digits * index_bytes;
  const std::int64_t count_bytes = (segments.count * parts * digits + 1) * index_bytes;
  const bool has_places = segments.has_positions && passes > 1;
  return compile(setting, module, [=](Call& call) {
    cl_mem counts = call.scratch(count_bytes);
    cl_mem totals = call.scratch(total_bytes);
    std::vector<Call::Extra> extras = {
        std::int64_t{0},
        call.scratch(passes > 1 ? size * segments.key_bytes : 0),
        call.scratch(has_places && passes > 2 ? size * segments.key_bytes : 0),
        call.scratch(has_places ? size * index_bytes : 0),
        counts,
        totals};
    for (std::int64_t pass = 0; pass < passes; ++pass) {
      extras[0] = pass;
      if (pass == 0 || !plan.is_one_sweep) {
        if (plan.is_one_sweep) call.clear(totals, total_bytes);
        call.run("count", items * ceil_div(segments.length, plan.counted), extras);
        if (!plan.is_one_sweep) call.run("sum_parts", segments.count * digits, extras);
        call.run("sum_digits", total_rows, extras);
      }
      if (plan.is_one_sweep) call.clear(counts, count_bytes);
      call.run("move", items * parts, extras);
    }
  });
}

}  // namespace

std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_sort& sort) {
  const Target& target = setting.target;
  const Segments segments{sort.outer * sort.inner, sort.length,
                          bytes_of(setting.slots[sort.input_slot].dtype), sort.positions != 0};
  const std::int64_t cell_bytes = segments.key_bytes + (segments.has_positions ? 2 : 0);
  const std::int64_t largest_tile =
      power_of_two_below(std::min(target.local_bytes * 7 / 8 / cell_bytes, 32 * target.group));
  Module module = sort_module(setting, sort);
  if (sort.length > (target.is_cpu ? 1024 : largest_tile)) {
    return prepare_radix(setting, std::move(module), segments);
  }
  if (target.is_cpu) return prepare_network(setting, std::move(module), segments);
  // Neighbouring work-items must read neighbouring memory.
  const std::int64_t most_wires = sort.inner < 8 ? 8 : segments.key_bytes == 8 ? 64 : 128;
  if (!segments.has_positions && sort.length <= most_wires) {
    return prepare_registers(setting, std::move(module), segments);
  }
  // A tile of interleaved segments takes enough of them to read whole cache lines.
  const std::int64_t wanted = power_of_two_above(sort.length) * (sort.inner > 1 ? 32 : 1);
  return prepare_bitonic(setting, std::move(module), segments,
                         std::min(std::max(wanted, 8 * target.group), largest_tile));
}

}  // namespace flowrun::opencl
