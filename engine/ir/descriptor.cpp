#include "ir/descriptor.hpp"

#include <algorithm>
#include <stdexcept>

#include "ir/merge_axes.hpp"
#include "ir/verify.hpp"

namespace flowrun::ir {
namespace {

constexpr std::uint16_t flags_for(SiteId site) { return site == none ? 0 : FLOWRUN_CHECKED; }

template <class Item>
const Item* data_or_null(const std::vector<Item>& items) {
  return items.empty() ? nullptr : items.data();
}

template <class Item>
std::uint32_t count_of(const std::vector<Item>& items) {
  return static_cast<std::uint32_t>(items.size());
}

template <class Field>
void append_bytes(std::string& bytes, const Field& field) {
  bytes.append(reinterpret_cast<const char*>(&field), sizeof field);
}

template <class Item>
void append_bytes(std::string& bytes, const std::vector<Item>& items) {
  append_bytes(bytes, items.size());
  for (const Item& item : items) append_bytes(bytes, item);
}

}  // namespace

std::uint32_t alignment_of(std::int64_t offset) {
  if (offset % 16 == 0) return 16;
  return offset % 4 == 0 ? 4 : 1;
}

template <class... Fields>
void Descriptor::identify(const Fields&... fields) {
  (append_bytes(identity_, fields), ...);
}

Descriptor::Descriptor(Primitive primitive, std::span<const ArrayId> results,
                       std::span<const ArrayType> arrays)
    : primitive_(std::move(primitive)), identity_(name_of(primitive_)) {
  for (const ProgramUse& use : programs_of(primitive_)) verify(*use.program, arrays);
  merge_axes(primitive_);

  // The results' slots, and then the dense operands'.
  std::vector<std::uint32_t> slots;
  for (const ArrayId array : results) slots.push_back(add_dense(array, arrays));
  for (const ArrayId array : dense_operands(primitive_)) slots.push_back(add_dense(array, arrays));
  std::visit([&](const auto& kind) { encode(kind, slots); }, primitive_);
  identify(slots_);

  encoded_ = {.size = sizeof encoded_,
              .slot_count = count_of(slots_),
              .name = name_of(primitive_),
              .detail = std::visit([](const auto& kind) -> const void* { return &kind; }, detail_),
              .slots = slots_.data(),
              .param_count = count_of(params_)};
}

const flowrun_primitive& Descriptor::aligned_like(std::span<const flowrun_binding> bindings) {
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
    slots_[slot].alignment = alignment_of(bindings[slot].offset);
  }
  return encoded_;
}

std::vector<flowrun_scalar> Descriptor::params(Counters counters) const {
  std::vector<flowrun_scalar> values;
  values.reserve(params_.size());
  for (const auto& [dtype, value] : params_) values.push_back(cast_to((*value)(counters), dtype));
  return values;
}

SiteId Descriptor::site_of(std::uint32_t instruction) const {
  const auto& instructions = programs_of(primitive_).back()->instructions;
  if (instruction < instructions.size()) return instructions[instruction].site;
  const auto* scan = std::get_if<Scan>(&primitive_);
  return scan == nullptr ? none : scan->site;
}

std::uint32_t Descriptor::add_slot(DType dtype, Argument argument) {
  slots_.push_back({static_cast<flowrun_dtype>(dtype), 1});
  arguments_.push_back(std::move(argument));
  return count_of(slots_) - 1;
}

std::uint32_t Descriptor::add_dense(ArrayId array, std::span<const ArrayType> arrays) {
  return add_slot(arrays[array].dtype, {.array = array});
}

const flowrun_program* Descriptor::add_program(const Program& program) {
  EncodedProgram& encoded = programs_.emplace_back();
  for (const Instruction& instruction : program.instructions) {
    std::uint64_t immediate = instruction.immediate;
    if (has_access(instruction)) {
      const Access& access = program.accesses[immediate];
      immediate = encoded.accesses.size();
      flowrun_access& added = encoded.accesses.emplace_back();
      added.slot = add_slot(instruction.dtype, {access.array, access.offset, access.shift});
      added.span = access.span;
      std::ranges::copy(access.strides, std::begin(added.strides));
    } else if (instruction.opcode == FLOWRUN_OP_PARAM) {
      params_.emplace_back(instruction.dtype, program.params[immediate]);
      immediate = params_.size() - 1;
    }
    encoded.instructions.push_back({instruction.opcode, flags_for(instruction.site),
                                    static_cast<flowrun_dtype>(instruction.dtype), instruction.a,
                                    instruction.b, instruction.c, 0, immediate});
  }
  identify(program.extents, encoded.instructions, encoded.accesses);
  encoded.program = {.size = sizeof(flowrun_program),
                     .rank = count_of(program.extents),
                     .extents = program.extents.data(),
                     .instructions = encoded.instructions.data(),
                     .accesses = encoded.accesses.data(),
                     .instruction_count = count_of(encoded.instructions),
                     .access_count = count_of(encoded.accesses)};
  return &encoded.program;
}

void Descriptor::encode(const Map& map, std::span<const std::uint32_t> slots) {
  for (const ValueId value : map.stores) stores_.push_back({value, slots[stores_.size()]});
  identify(stores_);
  detail_ =
      flowrun_map{sizeof(flowrun_map), count_of(stores_), stores_.data(), add_program(map.program)};
}

void Descriptor::encode(const Reduce& reduce, std::span<const std::uint32_t> slots) {
  std::size_t next = 0;
  for (const Accumulator& each : reduce.accumulators) {
    const std::uint32_t slot = slots[next++];
    const std::uint32_t second = each.wants_second ? slots[next++] : none;
    accumulators_.push_back({each.combine, each.value, each.mask, slot, second});
  }
  identify(reduce.reduced_axes, accumulators_);
  detail_ = flowrun_reduce{sizeof(flowrun_reduce), reduce.reduced_axes, add_program(reduce.program),
                           accumulators_.data(), count_of(accumulators_)};
}

void Descriptor::encode(const Scan& scan, std::span<const std::uint32_t> slots) {
  identify(scan.axis, scan.combine, flags_for(scan.site), scan.value);
  detail_ = flowrun_scan{.size = sizeof(flowrun_scan),
                         .axis = static_cast<std::uint32_t>(scan.axis),
                         .program = add_program(scan.program),
                         .combine = scan.combine,
                         .flags = flags_for(scan.site),
                         .value = scan.value,
                         .slot = slots[0]};
}

void Descriptor::encode(const Scatter& scatter, std::span<const std::uint32_t> slots) {
  identify(scatter.combine, scatter.length, scatter.key, scatter.value);
  detail_ = flowrun_scatter{.size = sizeof(flowrun_scatter),
                            .combine = scatter.combine,
                            .program = add_program(scatter.program),
                            .length = scatter.length,
                            .key = scatter.key,
                            .value = scatter.value,
                            .slot = slots[0]};
}

void Descriptor::encode(const Stencil& stencil, std::span<const std::uint32_t> slots) {
  if (stencil.source.can_trap()) throw std::logic_error("a stencil's source is checked");
  for (const Window& window : stencil.windows) {
    identify(window.taps, window.first, window.border, window.weights);
    windows_.push_back({window.taps, window.first, data_or_null(window.weights), window.border, 0});
  }
  identify(stencil.filter, stencil.box, stencil.outside, stencil.order, stencil.source_value,
           stencil.store);
  detail_ = flowrun_stencil{.size = sizeof(flowrun_stencil),
                            .filter = stencil.filter,
                            .source = add_program(stencil.source),
                            .result = add_program(stencil.result),
                            .windows = windows_.data(),
                            .box = data_or_null(stencil.box),
                            .outside = stencil.outside,
                            .order = stencil.order,
                            .source_value = stencil.source_value,
                            .box_slot = stencil.box_array == none ? none : slots[1],
                            .store = {stencil.store, slots[0]}};
}

void Descriptor::encode(const Sort& sort, std::span<const std::uint32_t> slots) {
  const Shape parts = around_axis(sort.shape, sort.axis);
  identify(parts, sort.positions);
  detail_ = flowrun_sort{.size = sizeof(flowrun_sort),
                         .positions = sort.positions ? 1U : 0U,
                         .outer = parts[0],
                         .length = parts[1],
                         .inner = parts[2],
                         .input_slot = slots[1],
                         .output_slot = slots[0]};
}

void Descriptor::encode(const Matmul& matmul, std::span<const std::uint32_t> slots) {
  identify(matmul.batch, matmul.rows, matmul.depth, matmul.columns, matmul.left_is_shared,
           matmul.right_is_shared);
  detail_ = flowrun_matmul{
      .size = sizeof(flowrun_matmul),
      .left_slot = slots[1],
      .right_slot = slots[2],
      .output_slot = slots[0],
      .batch = matmul.batch,
      .rows = matmul.rows,
      .depth = matmul.depth,
      .columns = matmul.columns,
      .left_batch_stride = matmul.left_is_shared ? 0 : matmul.rows * matmul.depth,
      .right_batch_stride = matmul.right_is_shared ? 0 : matmul.depth * matmul.columns};
}

}  // namespace flowrun::ir
