// The example backend with device buffers, made to misbehave in the ways that FAULTS lists.
// With FAIL_AT=N, its Nth call that can fail does nothing and returns the status FAIL_WITH.
#include <flowrun/pinned.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <flowrun/program.hpp>
#include <map>
#include <tuple>

extern "C" const flowrun_plugin* sound_plugin();

namespace {

namespace sdk = flowrun::sdk;

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool has_fault(const char* fault) { return setting("FAULTS").find(fault) != std::string::npos; }

flowrun_status refuse(const flowrun_text* why, const char* reason) {
  why->write(why->self, reason);
  return FLOWRUN_REFUSED;
}

std::atomic<int> calls_so_far;

/// `Call`, unless its turn has come to fail.
template <auto Call>
constexpr auto unreliable = [](auto... arguments) -> flowrun_status {
  if (std::to_string(++calls_so_far) != setting("FAIL_AT")) return Call(arguments...);
  const flowrun_text* why = std::get<sizeof...(arguments) - 1>(std::tuple(arguments...));
  why->write(why->self, "an injected failure");
  std::fputs("faulty: failing now\n", stderr);
  return std::stoi(setting("FAIL_WITH"));
};

template <auto Field>
constexpr auto sound = [](auto... arguments) { return (sound_plugin()->*Field)(arguments...); };

bool is_composite(const flowrun_primitive& primitive) {
  if (sdk::is_named(primitive, "rowwise") || sdk::is_named(primitive, "iterate")) return true;
  if (!sdk::is_named(primitive, "reduce"))
    return sdk::is_named(primitive, "matmul") || sdk::is_named(primitive, "product");
  const auto& reduce = sdk::detail_of<flowrun_reduce>(primitive);
  return reduce.accumulators[0].combine == FLOWRUN_SCALED_MOMENTS;
}

flowrun_status list_devices(const flowrun_device_list* list, const flowrun_text* why) {
  if (!has_fault("is-a-cpu")) return sound_plugin()->list_devices(list, why);
  const flowrun_device cpu{sizeof cpu, FLOWRUN_MODE_CPU, "a CPU", "faulty", uint64_t{1} << 40};
  list->add(list->self, &cpu);
  return FLOWRUN_OK;
}

flowrun_status supports(flowrun_context* context, const flowrun_primitive* primitive,
                        const flowrun_text* why) {
  if (has_fault("no-composites") && is_composite(*primitive)) return refuse(why, "it is simple");
  if (has_fault("refuses-all")) return refuse(why, "it is on strike");
  if (has_fault("no-reduce") && sdk::is_named(*primitive, "reduce")) {
    return refuse(why, "it cannot reduce yet");
  }
  if (has_fault("no-erf") && sdk::is_named(*primitive, "map")) {
    const flowrun_program& program = *sdk::detail_of<flowrun_map>(*primitive).program;
    const auto instructions = sdk::copy_of(program.instructions, program.instruction_count);
    if (std::ranges::count(instructions, FLOWRUN_OP_ERF, &flowrun_instruction::opcode) != 0) {
      return refuse(why, "it has no erf");
    }
  }
  return sound_plugin()->supports(context, primitive, why);
}

thread_local std::map<flowrun_prepared*, flowrun_matmul> matmuls;

flowrun_status prepare(flowrun_context* context, const flowrun_primitive* primitive,
                       flowrun_prepared** prepared, const flowrun_text* why) {
  if (has_fault("sort-crashes") && sdk::is_named(*primitive, "sort")) std::raise(SIGSEGV);
  flowrun_primitive changed = *primitive;
  flowrun_map map{};
  flowrun_program program{};
  std::vector<flowrun_instruction> instructions;
  if (has_fault("floors-for-ceil") && sdk::is_named(*primitive, "map")) {
    map = sdk::detail_of<flowrun_map>(*primitive);
    program = *map.program;
    instructions = sdk::copy_of(program.instructions, program.instruction_count);
    for (flowrun_instruction& each : instructions) {
      if (each.opcode == FLOWRUN_OP_CEIL) each.opcode = FLOWRUN_OP_FLOOR;
    }
    program.instructions = instructions.data();
    map.program = &program;
    changed.detail = &map;
  }
  const flowrun_status status = sound_plugin()->prepare(context, &changed, prepared, why);
  if (status != FLOWRUN_OK) return status;
  matmuls.erase(*prepared);
  if (sdk::is_named(*primitive, "matmul")) {
    matmuls[*prepared] = sdk::detail_of<flowrun_matmul>(*primitive);
  }
  return status;
}

flowrun_status launch(flowrun_context* context, flowrun_prepared* prepared,
                      const flowrun_launch* launch, const flowrun_text* why) {
  if (has_fault("matmul-overruns") && matmuls.contains(prepared)) {
    std::vector<flowrun_binding> bindings = sdk::copy_of(launch->bindings, 3);
    ++bindings[matmuls[prepared].output_slot].offset;
    flowrun_launch shifted = *launch;
    shifted.bindings = bindings.data();
    sound_plugin()->launch(context, prepared, &shifted, why);
  }
  return sound_plugin()->launch(context, prepared, launch, why);
}

flowrun_status finish(flowrun_context* context, flowrun_trap* trap, const flowrun_text* why) {
  flowrun_trap lost = *trap;
  return sound_plugin()->finish(context, has_fault("loses-traps") ? &lost : trap, why);
}

/// Says on standard error what it hands out and takes back.
constexpr flowrun_pinned_extension talkative_pinning{
    .size = sizeof talkative_pinning,
    .allocate = [](flowrun_context*, uint64_t bytes) -> void* {
      if (has_fault("cannot-pin")) return nullptr;
      std::fputs("faulty: pinned\n", stderr);
      return ::operator new (bytes, std::align_val_t{128});
    },
    .free =
        [](flowrun_context*, void* host) {
          std::fputs("faulty: unpinned\n", stderr);
          ::operator delete (host, std::align_val_t{128});
        }};

}  // namespace

const flowrun_plugin* flowrun_get_plugin() {
  if (has_fault("load-crashes")) std::raise(SIGSEGV);
  static flowrun_plugin table = *sound_plugin();
  table.name = "faulty";
  table.abi_version = FLOWRUN_ABI_VERSION + (has_fault("too-new") ? 1 : 0);
  table.list_devices = unreliable<list_devices>;
  table.open = unreliable<sound<&flowrun_plugin::open>>;
  table.supports = unreliable<supports>;
  table.prepare = unreliable<prepare>;
  table.launch = unreliable<launch>;
  table.finish = unreliable<finish>;
  table.allocate = unreliable<sound<&flowrun_plugin::allocate>>;
  table.upload = unreliable<sound<&flowrun_plugin::upload>>;
  table.download = unreliable<sound<&flowrun_plugin::download>>;
  table.copy = unreliable<sound<&flowrun_plugin::copy>>;
  table.fill = unreliable<sound<&flowrun_plugin::fill>>;
  table.extension = [](const char* name) -> const void* {
    return std::string_view(name) == FLOWRUN_PINNED_EXTENSION ? &talkative_pinning : nullptr;
  };
  return &table;
}
