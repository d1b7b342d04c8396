#include "entry/table.hpp"

#include <flowrun/generated.h>
#include <flowrun/pinned.h>
#include <flowrun/source.h>

#include <flowrun/program.hpp>

#include "discovery/drivers.hpp"
#include "primitives/primitives.hpp"
#include "source/source.hpp"

namespace flowrun::opencl {
namespace {

template <typename Work>
flowrun_status guard(const flowrun_text* why, const Work& work) {
  prepare_thread();
  return sdk::guard(why, work);
}

void require_support(Context& context, const flowrun_primitive& primitive) {
  if (is_source_primitive(primitive)) {
    require_source_support(context, primitive);
  } else {
    require_builtin_support(context, primitive);
  }
}

std::unique_ptr<Prepared> prepare_any(Context& context, const flowrun_primitive& primitive) {
  require_support(context, primitive);
  return is_source_primitive(primitive) ? prepare_source(context, primitive)
                                        : prepare_builtin(context, primitive);
}

void add_primitive_calls(flowrun_plugin& table) {
  table.supports = [](Context* context, const flowrun_primitive* primitive,
                      const flowrun_text* why) {
    return guard(why, [&] { require_support(*context, *primitive); });
  };
  table.prepare = [](Context* context, const flowrun_primitive* primitive, Prepared** prepared,
                     const flowrun_text* why) {
    return guard(why, [&] { *prepared = prepare_any(*context, *primitive).release(); });
  };
  table.release = [](Context*, Prepared* prepared) { delete prepared; };
  table.launch = [](Context* context, Prepared* prepared, const flowrun_launch* launch,
                    const flowrun_text* why) {
    return guard(why, [&] {
      prepared->launch(*context, *launch);
      check(clFlush(context->queue()), "start the device's work");
    });
  };
  table.finish = [](Context* context, flowrun_trap* trap, const flowrun_text* why) {
    return guard(why, [&] { context->finish(*trap); });
  };
}

void add_buffer_calls(flowrun_plugin& table) {
  table.allocate = [](Context* context, uint64_t bytes, void* host, Buffer** buffer,
                      const flowrun_text* why) {
    return guard(
        why, [&] { *buffer = std::make_unique<Buffer>(context->allocate(bytes, host)).release(); });
  };
  table.free = [](Context* context, Buffer* buffer) {
    context->free(std::unique_ptr<Buffer>(buffer));
  };
  table.upload = [](Context* context, Buffer* to, uint64_t offset, const void* from, uint64_t bytes,
                    const flowrun_text* why) {
    return guard(why, [&] { context->upload(to->memory.get(), offset, from, bytes); });
  };
  table.download = [](Context* context, void* to, Buffer* from, uint64_t offset, uint64_t bytes,
                      const flowrun_text* why) {
    return guard(why, [&] { context->download(to, from->memory.get(), offset, bytes); });
  };
  table.copy = [](Context* context, Buffer* to, uint64_t to_offset, Buffer* from,
                  uint64_t from_offset, uint64_t bytes, const flowrun_text* why) {
    return guard(why, [&] {
      context->copy(to->memory.get(), to_offset, from->memory.get(), from_offset, bytes);
    });
  };
  table.fill = [](Context* context, Buffer* to, uint64_t offset, uint64_t bytes,
                  flowrun_scalar pattern, uint32_t pattern_bytes, const flowrun_text* why) {
    return guard(why,
                 [&] { context->fill(to->memory.get(), offset, bytes, pattern, pattern_bytes); });
  };
}

constexpr flowrun_pinned_extension pinned_extension{
    .size = sizeof pinned_extension,
    .allocate = [](Context* context, uint64_t bytes) { return context->pin(bytes); },
    .free = [](Context* context, void* host) { context->unpin(host); }};

flowrun_status write_generated(Context* context, const flowrun_primitive* primitive,
                               const flowrun_text* code, const flowrun_text* why) {
  return guard(why, [&] {
    if (is_source_primitive(*primitive)) return;
    require_builtin_support(*context, *primitive);
    code->write(code->self, builtin_source(*context, *primitive).c_str());
  });
}

constexpr flowrun_generated_extension generated_extension{.size = sizeof generated_extension,
                                                          .write = write_generated};

}  // namespace

flowrun_plugin common_table() {
  flowrun_plugin table{
      .size = sizeof table, .abi_version = FLOWRUN_ABI_VERSION, .version = FLOWRUN_VERSION};
  table.close = [](Context* context) { delete context; };
  add_primitive_calls(table);
  add_buffer_calls(table);
  table.extension = [](const char* name) -> const void* {
    if (std::string_view(name) == FLOWRUN_PINNED_EXTENSION) return &pinned_extension;
    if (std::string_view(name) == FLOWRUN_GENERATED_EXTENSION) return &generated_extension;
    return source_extension(name);
  };
  return table;
}

flowrun_status open_device(DeviceKind kind, std::uint32_t index, const flowrun_settings* settings,
                           flowrun_context** context, const flowrun_text* why) {
  return guard(why, [&] {
    *context = std::make_unique<Context>(device_at(kind, index), *settings).release();
  });
}

}  // namespace flowrun::opencl
