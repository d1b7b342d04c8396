// A backend whose device has memory of its own, which the engine reaches only by the buffer calls.
// The heap plays the device here; each comment names the call that CUDA would make.
#include <cstring>
#include <flowrun/plugin.hpp>
#include <flowrun/reference.hpp>

namespace {

namespace sdk = flowrun::sdk;

constexpr uint64_t device_bytes = uint64_t{1} << 30;

struct DeviceBuffer : sdk::Buffer {
  // cudaMalloc; the destructor would call cudaFree. New device memory holds anything but zeros.
  explicit DeviceBuffer(uint64_t size) : bytes(size, 0x5A) {}
  std::vector<char> bytes;
};

char* address_in(sdk::Buffer& buffer) { return static_cast<DeviceBuffer&>(buffer).bytes.data(); }

// Turns the handles of a launch into addresses, as one does to set a kernel's arguments.
class Kernel : public sdk::Routine {
 public:
  explicit Kernel(const flowrun_primitive& primitive)
      : routine_(sdk::reference::prepare(primitive)), slot_count_(primitive.slot_count) {}

  sdk::Trap run(const flowrun_launch& launch) override {
    std::vector<flowrun_binding> bindings = sdk::copy_of(launch.bindings, slot_count_);
    for (flowrun_binding& binding : bindings) {
      if (binding.buffer == nullptr) continue;  // INDEX and RANDOM have only an offset
      binding.buffer = address_in(sdk::object_of<sdk::Buffer>(binding.buffer));
    }
    flowrun_launch on_device = launch;
    on_device.bindings = bindings.data();
    return routine_->run(on_device);
  }

 private:
  std::unique_ptr<sdk::Routine> routine_;
  uint32_t slot_count_;
};

class Accelerator : public sdk::SynchronousContext, public sdk::Buffers {
 public:
  static std::vector<sdk::Device> devices() {
    sdk::Device device;
    device.mode = FLOWRUN_MODE_ACCELERATOR;
    device.name = "make-believe card";
    device.memory_bytes = device_bytes;  // the engine streams what would not fit
    device.shares_host_memory = false;
    return {device};
  }

  Accelerator(uint32_t /*device*/, const sdk::Settings& /*settings*/) {}

  void supports(const flowrun_primitive& primitive) override { sdk::reference::prepare(primitive); }

  std::unique_ptr<sdk::Prepared> prepare(const flowrun_primitive& primitive) override {
    return std::make_unique<Kernel>(primitive);
  }

  std::unique_ptr<sdk::Buffer> allocate(uint64_t bytes, void* /*host*/) override {
    if (bytes > device_bytes) throw sdk::OutOfMemory("the card has only 1 GiB");
    return std::make_unique<DeviceBuffer>(bytes);
  }

  void upload(sdk::Buffer& to, uint64_t offset, const void* from, uint64_t bytes) override {
    std::memcpy(address_in(to) + offset, from, bytes);  // cudaMemcpy, host to device
  }

  void download(void* to, sdk::Buffer& from, uint64_t offset, uint64_t bytes) override {
    std::memcpy(to, address_in(from) + offset, bytes);  // cudaMemcpy, device to host
  }

  void copy(sdk::Buffer& to, uint64_t to_offset, sdk::Buffer& from, uint64_t from_offset,
            uint64_t bytes) override {
    std::memcpy(address_in(to) + to_offset, address_in(from) + from_offset, bytes);
  }

  void fill(sdk::Buffer& to, uint64_t offset, uint64_t bytes, flowrun_scalar pattern,
            uint32_t pattern_bytes) override {
    for (uint64_t done = 0; done < bytes; done += pattern_bytes) {
      std::memcpy(address_in(to) + offset + done, &pattern, pattern_bytes);
    }
  }
};

}  // namespace

const flowrun_plugin* flowrun_get_plugin() {
  return sdk::plugin_table<Accelerator>("buffers", "1.0");
}
