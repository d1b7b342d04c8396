// What holds whatever a backend computes: it refuses the unknown, and its buffers keep their bytes.
#include <algorithm>

#include "conformance/cases/builder.hpp"
#include "conformance/problem.hpp"

namespace flowrun::conformance {
namespace {

/// Offers a map of one constant, or something that only a later ABI would have.
bool takes(backend::Context& context, const char* name, flowrun_opcode opcode,
           flowrun_dtype dtype) {
  const std::int64_t extent = 4;
  const flowrun_instruction instruction{opcode, 0, dtype, FLOWRUN_NONE, FLOWRUN_NONE, FLOWRUN_NONE};
  const flowrun_program program{sizeof program, 1, &extent, &instruction, nullptr, 1, 0};
  const flowrun_store store{0, 0};
  const flowrun_map map{sizeof map, 1, &store, &program};
  const flowrun_slot slot{dtype, 1};
  const flowrun_primitive primitive{sizeof primitive, 1, name, &map, &slot, 0};
  try {
    context.require_support(primitive);
    context.prepare(primitive);
    return true;
  } catch (const backend::Refusal&) {
    return false;
  }
}

Finding refuses_the_unknown(backend::Context& context) {
  const auto taken = [](const char* what) {
    return Finding{Verdict::wrong, fmt::format("it prepared {} that no ABI has", what)};
  };
  if (takes(context, "unheard-of", FLOWRUN_OP_CONST, FLOWRUN_INT32)) return taken("a primitive");
  if (takes(context, "map", 60'000, FLOWRUN_INT32)) return taken("an opcode");
  if (takes(context, "map", FLOWRUN_OP_CONST, 60'000)) return taken("a dtype");
  return {};
}

/// Does the same to a buffer and to a copy in host memory. Nothing waits in between.
Finding keeps_bytes(backend::Context& context, std::int64_t bytes) {
  const flowrun_plugin& table = context.plugin().table();
  if (table.allocate == nullptr) return {Verdict::passed, "it works in host memory"};
  Samples samples;
  const HostArray expected = samples.between({DType::uint8, {bytes}}, 0, 256);
  std::byte* const model = expected.data();
  const backend::DeviceArray first = context.allocate(expected.type());
  const backend::DeviceArray second = context.allocate(expected.type());
  auto* const buffer = static_cast<flowrun_buffer*>(first.buffer->handle);
  auto* const spare = static_cast<flowrun_buffer*>(second.buffer->handle);
  flowrun_context* const self = context.handle();
  const backend::Reply reply;

  reply.require(table.upload(self, buffer, 0, model, bytes, reply.sink()));
  const std::vector patch(model + 1000, model + 1077);
  std::ranges::copy(patch, model + 3);
  reply.require(table.upload(self, buffer, 3, patch.data(), patch.size(), reply.sink()));
  for (const std::uint32_t width : {1, 2, 4, 8}) {
    const flowrun_scalar pattern = 0x0807060504030201 & (UINT64_MAX >> (64 - 8 * width));
    const std::uint64_t start = 101 * width;
    reply.require(table.fill(self, buffer, start, 37 * width, pattern, width, reply.sink()));
    for (std::uint64_t i = 0; i < 37; ++i) std::memcpy(model + start + i * width, &pattern, width);
  }
  const std::int64_t half = bytes / 2 - 9;
  reply.require(table.copy(self, spare, 5, buffer, 2, half, reply.sink()));
  reply.require(table.copy(self, buffer, bytes - half, spare, 5, half, reply.sink()));
  std::copy_n(model + 2, half, model + bytes - half);

  const HostArray actual(expected.type());
  reply.require(table.download(self, actual.data() + 7, buffer, 7, bytes - 7, reply.sink()));
  reply.require(table.download(self, actual.data(), buffer, 0, 7, reply.sink()));
  const std::vector<std::int64_t> wrong = disagreements(actual, expected, {});
  if (wrong.empty()) return {};
  return {Verdict::wrong,
          fmt::format("after upload, fill, copy and download, {} of {} bytes differ, from byte {}",
                      wrong.size(), bytes, wrong[0])};
}

}  // namespace

void add_call_cases(CaseList& list) {
  list.add({"calls", std::nullopt, "refusing the unknown", refuses_the_unknown});
  const std::int64_t bytes = list.sized(1'000'003, 4099);
  list.add({"calls", std::nullopt, "buffers",
            [bytes](backend::Context& context) { return keeps_bytes(context, bytes); }});
}

}  // namespace flowrun::conformance
