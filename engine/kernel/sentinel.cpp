#include "kernel/sentinel.hpp"

#include <algorithm>

#include "kernel/bits.hpp"

namespace flowrun::kernel {
namespace {

constexpr std::int64_t largest_downloaded_bytes = 2 << 20;
constexpr std::int64_t piece_elements = 4 << 20;

/// For floats, the one NaN that arithmetic leaves as it is on processors and on GPUs.
flowrun_scalar sentinel_for(DType dtype) {
  return cut_to(is_float(dtype) ? 0x7FFFFFFFFFFFFFFF : 0xA5A5A5A5A5A5A5A5, dtype);
}

flowrun_scalar reach_for(DType dtype) {
  return is_integer(dtype) && size_of(dtype) >= 4 ? flowrun_scalar{1} << (8 * size_of(dtype) - 6)
                                                  : 0;
}

struct Tally {
  std::int64_t count = 0;
  std::int64_t first = 0;
  std::int64_t last = 0;

  void add(std::int64_t position) {
    if (count++ == 0) first = position;
    last = position;
  }
};

/// A struct counts as unwritten only where all its bytes are, since any of them may be padding.
Tally tally_without_padding(const std::vector<bool>& guilty, const flowrun_parameter& item) {
  Tally tally;
  for (std::int64_t start = 0; start < std::ssize(guilty); start += item.width) {
    const auto elements = guilty.begin() + start;
    if (item.lanes == 0 && std::count(elements, elements + item.width, false) > 0) continue;
    for (std::int64_t at = 0; at < (item.lanes == 0 ? item.width : item.lanes); ++at) {
      if (elements[at]) tally.add(start + at);
    }
  }
  return tally;
}

}  // namespace

Sentinel::Sentinel(backend::Context& context, const Argument& argument)
    : context_(context),
      argument_(argument),
      bits_(sentinel_for(argument.stated.type.dtype)),
      reach_(reach_for(argument.stated.type.dtype)) {
  if (context.device().shares_host_memory || argument.has_padding() ||
      argument.stated.type.bytes() <= largest_downloaded_bytes) {
    return;
  }
  try {
    prepare_counter();
  } catch (const backend::Refusal&) {
    counting_.reset();  // the host counts, then
  }
}

void Sentinel::preset(const backend::DeviceArray& result) const {
  context_.fill(bits_in(result, 0, result.type.count()), bits_);
}

template <class Bits>
bool Sentinel::is_near(Bits bits, flowrun_scalar start) const {
  return static_cast<Bits>(bits - static_cast<Bits>(start - reach_)) <=
         static_cast<Bits>(2 * reach_);
}

template <class Action>
void Sentinel::for_each_piece(const backend::DeviceArray& result, const Action& action) const {
  const std::int64_t count = result.type.count();
  for (std::int64_t first = 0; first < count; first += piece_elements) {
    visit_bits(context_.to_host(bits_in(result, first, std::min(piece_elements, count - first))),
               [&](auto elements) { action(first, elements); });
  }
}

void Sentinel::prepare_counter() {
  const DType dtype = bits_of(argument_.stated.type.dtype);
  const Shape extents{argument_.stated.type.count()};
  ir::ProgramBuilder builder(extents);
  const auto constant = [&](flowrun_scalar bits) {
    return builder.constant(dtype, number_from(bits, dtype));
  };
  const ir::ValueId element = builder.load(dtype, {.array = 0, .strides = {1}});
  const ir::ValueId distance = builder.apply(FLOWRUN_OP_SUB, element, constant(bits_ - reach_));
  const ir::ValueId near = builder.apply(FLOWRUN_OP_LE, distance, constant(2 * reach_));
  const ir::ValueId counted = builder.cast(near, DType::int64);
  const std::vector<ArrayType> arrays{{dtype, extents}, {DType::int64, {}}};
  counting_ = std::make_unique<ir::Descriptor>(
      ir::Reduce{builder.program(), 1, {{.combine = FLOWRUN_SUM, .value = counted}}},
      std::vector<ir::ArrayId>{1}, arrays);
  // A fenced array is as well aligned as one at the start of its buffer.
  const std::vector<flowrun_binding> aligned(counting_->arguments().size());
  context_.require_support(counting_->aligned_like(aligned));
  counter_ = context_.prepare(counting_->aligned_like(aligned));
}

std::int64_t Sentinel::count_on_device(const backend::DeviceArray& result) {
  const backend::DeviceArray count = context_.allocate({DType::int64, {}});
  std::vector<flowrun_binding> bindings;
  for (const ir::Descriptor::Argument& slot : counting_->arguments()) {
    bindings.push_back(slot.array == 0 ? result.binding() : count.binding());
  }
  double uncounted_seconds = 0;
  context_.launch(counter_, {.bindings = bindings.data(), .seconds = &uncounted_seconds});
  return context_.to_host(count).elements<std::int64_t>()[0];
}

std::int64_t Sentinel::count_suspects(const backend::DeviceArray& result) {
  if (counting_) return count_on_device(result);
  std::int64_t count = 0;
  for_each_piece(result, [&](std::int64_t, auto elements) {
    constexpr std::size_t block = 128;  // a fixed length, which the compiler vectorises
    for (; elements.size() >= block; elements = elements.subspan(block)) {
      typename decltype(elements)::value_type in_block = 0;
      for (std::size_t at = 0; at < block; ++at) in_block += is_near(elements[at], bits_);
      count += in_block;
    }
    for (const auto element : elements) count += is_near(element, bits_);
  });
  return count;
}

std::vector<bool> Sentinel::mark_suspects(const backend::DeviceArray& result) const {
  std::vector<bool> suspects(result.type.count());
  for_each_piece(result, [&](std::int64_t position, auto elements) {
    for (const auto element : elements) suspects[position++] = is_near(element, bits_);
  });
  return suspects;
}

void Sentinel::judge(const std::vector<bool>& suspects,
                     const backend::DeviceArray& from_zeros) const {
  const ArrayType& type = from_zeros.type;
  std::vector<bool> guilty = suspects;
  bool was_added_to = false;
  for_each_piece(from_zeros, [&](std::int64_t position, auto elements) {
    for (const auto element : elements) {
      if (suspects[position]) {
        guilty[position] = is_float(type.dtype) ? element != bits_ : is_near(element, 0);
        was_added_to |= guilty[position] && element != 0 && !argument_.has_padding();
      }
      ++position;
    }
  });
  const Tally tally = tally_without_padding(guilty, argument_.parameter);
  if (tally.count == 0) return;
  const std::string first = to_text(unravel(tally.first, type.shape));
  if (was_added_to) {
    throw wrong(
        "the kernel reads '{}' before writing it: {} of its {} elements are unwritten or depend on "
        "uninitialised memory, the first at {}; preset them with `fill: 0`, or make it `inout`",
        argument_.stated.name, tally.count, type.count(), first);
  }
  const bool is_tail = tally.count == type.count() - tally.first;
  throw wrong(
      "the kernel leaves {} of the {} elements of '{}' unwritten, {}; check that the range covers "
      "them, or preset them with `fill: 0`",
      tally.count, type.count(), argument_.stated.name,
      is_tail ? fmt::format("all from {} on", first)
              : fmt::format("the first at {} and the last at {}", first,
                            to_text(unravel(tally.last, type.shape))));
}

}  // namespace flowrun::kernel
