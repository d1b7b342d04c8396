// The flowrun backend "@NAME@": sequential, and in host memory.
//
// It has its own "map", and leaves the other primitives to the SDK's reference. Replace one at a
// time, and run `flowrun plugin test` after each. <flowrun/plugin.h> says what they must do.
#include <flowrun/evaluator.hpp>
#include <flowrun/plugin.hpp>
#include <flowrun/reference.hpp>

namespace {

namespace sdk = flowrun::sdk;

// Evaluates a scalar program at each index, and stores some of its values.
class Map : public sdk::Routine {
 public:
  // `map` is only borrowed, so copy what the launches need. A compiler would run here.
  explicit Map(const flowrun_map& map)
      : program_(*map.program), stores_(sdk::copy_of(map.stores, map.store_count)) {}

  // Returns the trap, if an overflow check failed.
  sdk::Trap run(const flowrun_launch& launch) override {
    sdk::Evaluator evaluator(program_, launch);
    return evaluator.for_each([&](int64_t position) {
      for (const flowrun_store& store : stores_) {
        const sdk::HostSlot output(launch, store.slot, program_.dtype_of(store.value));
        output.set(position, evaluator.take(store.value));
      }
    });
  }

 private:
  sdk::Program program_;
  std::vector<flowrun_store> stores_;
};

// One open device.
class Backend : public sdk::SynchronousContext {
 public:
  // Where there is none, throw sdk::Refused with the cause and what to install.
  static std::vector<sdk::Device> devices() {
    sdk::Device device;
    device.mode = FLOWRUN_MODE_NATIVE;
    device.name = "one host core";
    return {device};
  }

  Backend(uint32_t /*device*/, const sdk::Settings& /*settings*/) {}

  // Throw sdk::Refused("why") for what this backend cannot do. The stage then moves to the next
  // allowed backend, and the report gives the reason.
  void supports(const flowrun_primitive& primitive) override {
    sdk::reference::prepare(primitive);  // refuses unknown primitives, opcodes and dtypes
  }

  std::unique_ptr<sdk::Prepared> prepare(const flowrun_primitive& primitive) override {
    if (sdk::is_named(primitive, "map")) {
      return std::make_unique<Map>(sdk::detail_of<flowrun_map>(primitive));
    }
    return sdk::reference::prepare(primitive);
  }
};

}  // namespace

const flowrun_plugin* flowrun_get_plugin() { return sdk::plugin_table<Backend>("@NAME@", "0.1"); }
