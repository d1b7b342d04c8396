#include "kernel/guards.hpp"

#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <utility>

namespace flowrun::kernel {
namespace {

// Guards compare bits and not values, so they see arrays as unsigned integers.
constexpr DType bits_of(DType dtype) {
  switch (size_of(dtype)) {
    case 1: return DType::uint8;
    case 2: return DType::uint16;
    case 4: return DType::uint32;
    default: return DType::uint64;
  }
}

/// `count` elements from the element `first`, which may lie outside the array but not its buffer.
backend::DeviceArray bits_in(const backend::DeviceArray& array, std::int64_t first,
                             std::int64_t count) {
  return {{bits_of(array.type.dtype), {count}}, array.buffer, array.offset + first};
}

/// As many of the pattern's bytes as an element has.
constexpr flowrun_scalar cut_to(flowrun_scalar pattern, DType dtype) {
  return pattern >> (64 - 8 * size_of(dtype));
}

/// Calls `action` with a span of the elements, which have one of bits_of's dtypes.
template <class Action>
auto visit_bits(const HostArray& array, const Action& action) {
  switch (size_of(array.dtype())) {
    case 1: return action(array.elements<const std::uint8_t>());
    case 2: return action(array.elements<const std::uint16_t>());
    case 4: return action(array.elements<const std::uint32_t>());
    default: return action(array.elements<const std::uint64_t>());
  }
}

constexpr flowrun_scalar low_nibbles = 0x0F0F0F0F0F0F0F0F;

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

/// The count, the first and the last of some positions.
struct Positions {
  std::int64_t count = 0;
  std::int64_t first = 0;
  std::int64_t last = 0;
};

/// The marked elements of those spans that have no unmarked one.
Positions in_whole_spans(const std::vector<bool>& marks, const Argument& argument) {
  Positions found;
  const std::vector<flowrun_span> spans = argument.spans();
  for (std::int64_t item = 0; item < std::ssize(marks); item += argument.parameter.width) {
    for (const flowrun_span& span : spans) {
      const auto first = marks.begin() + item + span.first;
      if (std::find(first, first + span.count, false) != first + span.count) continue;
      if (found.count == 0) found.first = item + span.first;
      found.count += span.count;
      found.last = item + span.first + span.count - 1;
    }
  }
  return found;
}

}  // namespace

flowrun_scalar fresh_paint() {
  static std::atomic<flowrun_scalar> count;
  return 0xA0A0A0A0A0A0A0A0 | (++count * 0x9779B97F4B7D1735 & low_nibbles);
}

std::int64_t count_equal(backend::Context& context, const backend::DeviceArray& array,
                         flowrun_scalar bits) {
  const Argument plain{.parameter = {.lanes = 1, .width = 1}, .stated = {.type = array.type}};
  return Sentinel(context, plain, bits, 0).count_suspects(array);
}

void FencedArrays::keep(std::shared_ptr<Fenced> fenced) {
  if (arrays_.size() == most_kept_) {
    if (is_watching_) inspect(*arrays_.front());
    arrays_.erase(arrays_.begin());
  }
  arrays_.push_back(std::move(fenced));
}

backend::DeviceArray FencedArrays::take() {
  const auto free = std::ranges::find_if(
      arrays_, [](const auto& fenced) { return fenced->array.buffer.use_count() == 1; });
  std::shared_ptr<Fenced> fenced = free != arrays_.end() ? *free : nullptr;
  if (!fenced) {
    const std::int64_t fence = fence_bytes / size_of(type_.dtype);
    const auto whole = context_.allocate({type_.dtype, {type_.count() + 2 * fence}});
    fenced = std::make_shared<Fenced>(Fenced{{type_, whole.buffer, fence}, fresh_paint()});
    paint(*fenced);
    keep(fenced);
  }
  fenced->is_exposed |= is_watching_;
  const backend::DeviceArray& array = fenced->array;
  return {type_, {array.buffer.get(), Lease{fenced, array.buffer}}, array.offset};
}

bool FencedArrays::adopt(const backend::DeviceArray& array) {
  const Lease* lease = std::get_deleter<Lease>(array.buffer);
  if (lease == nullptr || array.buffer.use_count() != 1) return false;
  const backend::DeviceArray& whole = lease->fenced->array;
  if (array.offset != whole.offset || whole.type.dtype != type_.dtype ||
      whole.type.count() != type_.count()) {
    return false;
  }
  if (std::ranges::count(arrays_, lease->fenced) == 0) keep(lease->fenced);
  lease->fenced->is_exposed = true;
  return true;
}

std::array<backend::DeviceArray, 2> FencedArrays::fences_of(const Fenced& fenced) const {
  const std::int64_t length = fenced.array.offset;
  return {bits_in(fenced.array, type_.count(), length), bits_in(fenced.array, -length, length)};
}

void FencedArrays::paint(const Fenced& fenced) {
  for (const auto& fence : fences_of(fenced)) {
    context_.fill(fence, cut_to(fenced.paint, type_.dtype));
  }
}

void FencedArrays::repaint() {
  for (const auto& fenced : arrays_) {
    inspect(*fenced);
    fenced->paint ^= low_nibbles;
    paint(*fenced);
  }
}

void FencedArrays::inspect() {
  for (const auto& fenced : arrays_) inspect(*fenced);
}

void FencedArrays::inspect(Fenced& fenced) {
  if (!std::exchange(fenced.is_exposed, false)) return;
  for (const auto& fence : fences_of(fenced)) {
    visit_bits(context_.to_host(fence), [&](auto elements) {
      const auto is_broken = [paint = cut_to(fenced.paint, type_.dtype)](auto element) {
        return element != paint;
      };
      // Equal to itself one element on means all equal, and memcmp is the fastest way to ask.
      if (!is_broken(elements[0]) &&
          std::ranges::equal(elements.subspan(1), elements.first(elements.size() - 1))) {
        return;
      }
      const std::int64_t start = fence.offset - fenced.array.offset;
      const std::int64_t first = std::ranges::find_if(elements, is_broken) - elements.begin();
      const auto count = std::ranges::count_if(elements, is_broken);
      throw wrong(
          "the kernel writes out of bounds, {} of '{}' ({}, {} elements): at element {}{}; guard "
          "the "
          "index or check the range and the shape, and run with --sanitize to see the line",
          start < 0 ? "before the start" : "past the end", name_, to_text(type_), type_.count(),
          start + first, count > 1 ? fmt::format(" and {} more", count - 1) : "");
    });
  }
}

Sentinel::Sentinel(backend::Context& context, const Argument& argument)
    : Sentinel(context, argument, sentinel_for(argument.stated.type.dtype),
               reach_for(argument.stated.type.dtype)) {}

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

std::size_t Sentinel::results_per_count() const {
  const std::int64_t cached_bytes = context_.device().shares_host_memory ? 1 << 20 : 16 << 20;
  const std::int64_t fitting =
      cached_bytes / std::max<std::int64_t>(argument_.stated.type.bytes(), 1);
  return fitting >= 16 ? 16 : fitting >= 4 ? 4 : 1;  // each of these compiles anew
}

bool Sentinel::can_count_later() {
  if (counter_) return counter_->handle != nullptr;
  const std::uint32_t width = argument_.has_padding() ? argument_.parameter.width : 1;
  const std::vector<flowrun_span> spans =
      width > 1 ? argument_.spans() : std::vector<flowrun_span>{{0, 1}};
  constexpr std::size_t most_spans = 4096;  // they lie in the device's constant memory
  if (spans.size() > most_spans) return counter_.emplace().handle != nullptr;
  const ArrayType& type = argument_.stated.type;
  const flowrun_sentinels detail{.size = sizeof detail,
                                 .dtype = static_cast<flowrun_dtype>(bits_of(type.dtype)),
                                 .items = static_cast<std::uint64_t>(type.count() / width),
                                 .width = width,
                                 .span_count = static_cast<std::uint32_t>(spans.size()),
                                 .spans = spans.data(),
                                 .sentinel = bits_,
                                 .reach = reach_,
                                 .most_arrays = results_per_count()};
  const flowrun_primitive primitive{
      .size = sizeof primitive, .name = "sentinels", .detail = &detail};
  try {
    context_.require_support(primitive);
    counter_ = context_.prepare(primitive);
    return true;
  } catch (const backend::Refusal&) {
    counter_.emplace();
    return false;
  }
}

void Sentinel::count_later(std::span<const Uncounted> results, const backend::DeviceArray& totals,
                           bool resets) const {
  while (!results.empty()) {
    const std::size_t count = std::min(results.size(), results_per_count());
    std::vector<flowrun_binding> bindings{totals.binding()};
    std::vector<flowrun_scalar> params{count, resets};
    for (const Uncounted& one : results.first(count)) {
      bindings.push_back(one.result.binding());
      params.push_back(static_cast<flowrun_scalar>(one.total));
    }
    context_.launch(
        counter_.value(),
        {.bindings = bindings.data(), .params = params.data(), .seconds = or_uncounted(nullptr)});
    results = results.subspan(count);
  }
}

std::uint64_t Sentinel::checksum_of(const backend::DeviceArray& result) const {
  std::uint64_t checksum = 0;
  for_each_piece(result, [&](std::int64_t, auto elements) {
    checksum = XXH3_64bits_withSeed(elements.data(), elements.size_bytes(), checksum);
  });
  return checksum;
}

std::int64_t Sentinel::count_suspects(const backend::DeviceArray& result) {
  if (argument_.has_padding()) return in_whole_spans(mark_suspects(result), argument_).count;
  if (!context_.device().shares_host_memory && result.type.bytes() > largest_downloaded_bytes &&
      can_count_later()) {
    const backend::DeviceArray total = context_.allocate({DType::uint64, {}});
    context_.fill(total, 0);
    count_later(std::array{Uncounted{result}}, total);
    return context_.to_host(total).elements<std::int64_t>()[0];
  }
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
  std::vector<bool> faulty = suspects;
  bool was_added_to = false;
  for_each_piece(from_zeros, [&](std::int64_t position, auto elements) {
    for (const auto element : elements) {
      if (suspects[position]) {
        faulty[position] = is_float(type.dtype) ? element != bits_ : is_near(element, 0);
        was_added_to |= faulty[position] && element != 0 && !argument_.has_padding();
      }
      ++position;
    }
  });
  const Positions unwritten = in_whole_spans(faulty, argument_);
  if (unwritten.count == 0) return;
  for (const Field& field : argument_.fields) {
    const std::int64_t width = argument_.parameter.width;
    if (std::ranges::count(field.offsets, unwritten.first % width) == 0) continue;
    throw wrong(
        "the kernel leaves fields of '{}' unwritten, the first being '{}' at {}; check that the "
        "range "
        "covers them, or preset them with `fill: 0`",
        argument_.stated.name, field.name,
        to_text(unravel(unwritten.first / width, argument_.item_shape())));
  }
  const std::string first = to_text(unravel(unwritten.first, type.shape));
  if (was_added_to) {
    throw wrong(
        "the kernel reads '{}' before writing it: {} of its {} elements are unwritten or depend on "
        "uninitialised memory, the first at {}; preset them with `fill: 0`, or make it `inout`",
        argument_.stated.name, unwritten.count, type.count(), first);
  }
  const bool is_tail = unwritten.count == type.count() - unwritten.first;
  throw wrong(
      "the kernel leaves {} of the {} elements of '{}' unwritten, {}; check that the range covers "
      "them, or preset them with `fill: 0`",
      unwritten.count, type.count(), argument_.stated.name,
      is_tail ? fmt::format("all from {} on", first)
              : fmt::format("the first at {} and the last at {}", first,
                            to_text(unravel(unwritten.last, type.shape))));
}

}  // namespace flowrun::kernel
