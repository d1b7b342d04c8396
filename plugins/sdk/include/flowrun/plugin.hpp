// Writing a backend in C++: derive a context, and let plugin_table() make the C table of it.
//
//   class Mine : public sdk::SynchronousContext {   // or sdk::Context; also sdk::Buffers if wanted
//    public:
//     static std::vector<sdk::Device> devices();    // throws Refused to say why there is none
//     static const void* extension(std::string_view name);  // optional
//     Mine(uint32_t device, const sdk::Settings& settings);
//     ...
//   };
//   const flowrun_plugin* flowrun_get_plugin() { return sdk::plugin_table<Mine>("mine", "1.0"); }
//
// Any of these but destructors and `extension` may throw; see status.hpp.
#pragma once

#include <flowrun/plugin.h>

#include <chrono>
#include <flowrun/dtype.hpp>
#include <flowrun/program.hpp>
#include <flowrun/status.hpp>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace flowrun::sdk {

struct Device {
  flowrun_mode mode = FLOWRUN_MODE_NATIVE;
  std::string name;
  std::string driver;
  uint64_t memory_bytes = 0;        // 0: the host's
  uint64_t largest_allocation = 0;  // 0: no limit of its own
  bool shares_host_memory = true;
  std::vector<std::pair<std::string, std::string>> properties;
};

struct Settings {
  uint32_t threads = 1;
  std::string cache_folder;  // empty if there is none
};

// Where a poisoned value arrived. False if none did.
struct Trap {
  uint32_t instruction = FLOWRUN_NONE;
  int64_t position = 0;
  uint64_t tag = 0;

  explicit operator bool() const { return instruction != FLOWRUN_NONE; }

  // Of two traps in one launch, keeps the lower position, and there the lower poison.
  void merge(const Trap& other) {
    if (!other) return;
    if (!*this || std::tie(other.position, other.instruction) < std::tie(position, instruction)) {
      *this = other;
    }
  }
};

// The base of whatever the engine holds a handle to.
class Object {
 public:
  Object() = default;
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() = default;
};

class Prepared : public Object {};
class Buffer : public Object {};

class Context : public Object {
 public:
  // Throws Refused unless it can run the primitive. Quick, and compiles nothing.
  virtual void supports(const flowrun_primitive& primitive) = 0;
  // Called only after `supports` has passed.
  virtual std::unique_ptr<Prepared> prepare(const flowrun_primitive& primitive) = 0;
  virtual void launch(Prepared& prepared, const flowrun_launch& launch) = 0;
  // Waits for all launches, and gives the first trap since the last call, with its launch's tag.
  virtual Trap finish() = 0;
};

// A second base for a context whose device has memory of its own. Destroying a Buffer frees it.
class Buffers {
 public:
  virtual std::unique_ptr<Buffer> allocate(uint64_t bytes, void* host) = 0;
  virtual void upload(Buffer& to, uint64_t offset, const void* from, uint64_t bytes) = 0;
  virtual void download(void* to, Buffer& from, uint64_t offset, uint64_t bytes) = 0;
  virtual void copy(Buffer& to, uint64_t to_offset, Buffer& from, uint64_t from_offset,
                    uint64_t bytes) = 0;
  virtual void fill(Buffer& to, uint64_t offset, uint64_t bytes, flowrun_scalar pattern,
                    uint32_t pattern_bytes) = 0;

 protected:
  ~Buffers() = default;
};

// A prepared primitive whose work is done when `run` returns.
class Routine : public Prepared {
 public:
  virtual Trap run(const flowrun_launch& launch) = 0;
};

// A context whose `prepare` gives Routines. It times them and remembers the first trap.
class SynchronousContext : public Context {
 public:
  void launch(Prepared& prepared, const flowrun_launch& launch) override {
    const auto start = std::chrono::steady_clock::now();
    const Trap trap = static_cast<Routine&>(prepared).run(launch);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    if (launch.seconds != nullptr) *launch.seconds += taken.count();
    if (trap && !first_trap_) first_trap_ = {trap.instruction, trap.position, launch.tag};
  }
  Trap finish() override { return std::exchange(first_trap_, {}); }

 private:
  Trap first_trap_;
};

// The object behind a handle, as in object_of<MyBuffer>(binding.buffer) or in an extension's calls.
template <class T>
T& object_of(void* handle) {
  return static_cast<T&>(*static_cast<Object*>(handle));
}

// Gives an object to the engine, as in handle_of<flowrun_prepared>(std::move(prepared)).
template <class Handle>
Handle* handle_of(std::unique_ptr<Object> object) {
  return static_cast<Handle*>(static_cast<void*>(object.release()));
}

namespace detail {

template <class Handle>
void destroy(flowrun_context* /*context*/, Handle* handle) {
  delete &object_of<Object>(handle);
}

inline void add_device(const flowrun_device_list& list, const Device& device) {
  std::vector<flowrun_property> properties;
  properties.reserve(device.properties.size());
  for (const auto& [name, value] : device.properties) {
    properties.push_back({name.c_str(), value.c_str()});
  }
  const flowrun_device entry = {.size = sizeof entry,
                                .mode = device.mode,
                                .name = device.name.c_str(),
                                .driver = device.driver.c_str(),
                                .memory_bytes = device.memory_bytes,
                                .largest_allocation = device.largest_allocation,
                                .shares_host_memory = device.shares_host_memory ? 1U : 0U,
                                .property_count = static_cast<uint32_t>(properties.size()),
                                .properties = properties.data()};
  list.add(list.self, &entry);
}

template <class C>
void set_device_calls(flowrun_plugin& table) {
  table.list_devices = [](const flowrun_device_list* list, const flowrun_text* why) {
    return guard(why, [&] {
      for (const Device& device : C::devices()) add_device(*list, device);
    });
  };
  table.open = [](uint32_t device, const flowrun_settings* settings, flowrun_context** context,
                  const flowrun_text* why) {
    return guard(why, [&] {
      const char* cache = settings->cache_folder != nullptr ? settings->cache_folder : "";
      *context = handle_of<flowrun_context>(
          std::make_unique<C>(device, Settings{settings->threads, cache}));
    });
  };
  table.close = [](flowrun_context* context) { destroy(nullptr, context); };
}

inline void set_primitive_calls(flowrun_plugin& table) {
  table.supports = [](flowrun_context* context, const flowrun_primitive* primitive,
                      const flowrun_text* why) {
    return guard(why, [&] { object_of<Context>(context).supports(*primitive); });
  };
  table.prepare = [](flowrun_context* context, const flowrun_primitive* primitive,
                     flowrun_prepared** prepared, const flowrun_text* why) {
    return guard(why, [&] {
      object_of<Context>(context).supports(*primitive);
      *prepared = handle_of<flowrun_prepared>(object_of<Context>(context).prepare(*primitive));
    });
  };
  table.release = destroy<flowrun_prepared>;
  table.launch = [](flowrun_context* context, flowrun_prepared* prepared,
                    const flowrun_launch* launch, const flowrun_text* why) {
    return guard(
        why, [&] { object_of<Context>(context).launch(object_of<Prepared>(prepared), *launch); });
  };
  table.finish = [](flowrun_context* context, flowrun_trap* trap, const flowrun_text* why) {
    return guard(why, [&] {
      if (const Trap first = object_of<Context>(context).finish()) {
        trap->instruction = first.instruction;
        trap->tag = first.tag;
        trap->position = first.position;
      }
    });
  };
}

template <class C>
void set_buffer_calls(flowrun_plugin& table) {
  static constexpr auto buffers_of = [](void* context) -> Buffers& {
    return object_of<C>(context);
  };
  table.allocate = [](flowrun_context* context, uint64_t bytes, void* host, flowrun_buffer** buffer,
                      const flowrun_text* why) {
    return guard(why, [&] {
      *buffer = handle_of<flowrun_buffer>(buffers_of(context).allocate(bytes, host));
    });
  };
  table.free = destroy<flowrun_buffer>;
  table.upload = [](flowrun_context* context, flowrun_buffer* to, uint64_t offset, const void* from,
                    uint64_t bytes, const flowrun_text* why) {
    return guard(why,
                 [&] { buffers_of(context).upload(object_of<Buffer>(to), offset, from, bytes); });
  };
  table.download = [](flowrun_context* context, void* to, flowrun_buffer* from, uint64_t offset,
                      uint64_t bytes, const flowrun_text* why) {
    return guard(why,
                 [&] { buffers_of(context).download(to, object_of<Buffer>(from), offset, bytes); });
  };
  table.copy = [](flowrun_context* context, flowrun_buffer* to, uint64_t to_offset,
                  flowrun_buffer* from, uint64_t from_offset, uint64_t bytes,
                  const flowrun_text* why) {
    return guard(why, [&] {
      buffers_of(context).copy(object_of<Buffer>(to), to_offset, object_of<Buffer>(from),
                               from_offset, bytes);
    });
  };
  table.fill = [](flowrun_context* context, flowrun_buffer* to, uint64_t offset, uint64_t bytes,
                  flowrun_scalar pattern, uint32_t pattern_bytes, const flowrun_text* why) {
    return guard(why, [&] {
      buffers_of(context).fill(object_of<Buffer>(to), offset, bytes, pattern, pattern_bytes);
    });
  };
}

}  // namespace detail

// The table of the backend whose context is C. `name` and `version` are string literals.
template <class C>
const flowrun_plugin* plugin_table(const char* name, const char* version) {
  static_assert(std::is_base_of_v<Context, C>);
  static const flowrun_plugin made = [&] {
    flowrun_plugin table = {};
    table.size = sizeof table;
    table.abi_version = FLOWRUN_ABI_VERSION;
    table.name = name;
    table.version = version;
    detail::set_device_calls<C>(table);
    detail::set_primitive_calls(table);
    if constexpr (std::is_base_of_v<Buffers, C>) detail::set_buffer_calls<C>(table);
    if constexpr (requires { C::extension(name); }) {
      table.extension = [](const char* wanted) -> const void* { return C::extension(wanted); };
    }
    return table;
  }();
  return &made;
}

}  // namespace flowrun::sdk
