#include "graph/keepers.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>

#include "core/error.hpp"
#include "formats/io/parallel.hpp"

namespace flowrun::graph {
namespace {

/// Writes what `element` gives for each of the `count` true places.
template <class Element, class Source>
void compact(std::span<const std::uint8_t> mask, std::int64_t count, Element* into,
             Source element) {
  const Element* const end = into + count;
  for (std::size_t place = 0; into != end; ++place) {
    for (std::uint64_t word = 0; place % 8 == 0 && place + 8 < mask.size(); place += 8) {
      std::memcpy(&word, &mask[place], sizeof word);
      if (word != 0) break;
    }
    // No branch, since a mask of noise would be mispredicted half the time.
    *into = element(place);
    into += mask[place];
  }
}

/// Equal for equal keys. All NaNs are one key, and so are both zeros.
template <class Element>
std::uint64_t key_bits(Element element) {
  if constexpr (std::is_floating_point_v<Element>) {
    return std::isnan(element) ? UINT64_MAX
                               : std::bit_cast<std::uint64_t>(static_cast<double>(element) + 0.0);
  } else {
    return static_cast<std::uint64_t>(static_cast<std::int64_t>(element));
  }
}

}  // namespace

void ArrayKeeper::take(std::int64_t first_row, std::span<const HostArray> rows) {
  is_given_ = true;
  if (rows[0].type().count() == type_.count()) {
    elements_.adopt(rows[0]);
  } else {
    elements_.take(first_row, rows);
  }
}

StoredArray ArrayKeeper::finish() const {
  if (!is_given_) throw NotRun();
  return elements_.finish(type_.shape);
}

Selection::Selection(std::vector<std::optional<ArrayType>> parts, std::int64_t room)
    : parts_(std::move(parts)) {
  for (const auto& part : parts_) {
    kept_.emplace_back(part ? part->dtype : DType::int64,
                       std::max(room / std::ssize(parts_), always_held_bytes));
  }
}

void Selection::take(std::int64_t /*first_row*/, std::span<const HostArray> rows) {
  constexpr std::int64_t piece_size = 1 << 18;
  const auto mask = rows[0].elements<const std::uint8_t>();
  const std::int64_t pieces = (std::ssize(mask) + piece_size - 1) / piece_size;
  const auto piece_of = [&](std::int64_t piece) {
    return mask.subspan(piece * piece_size,
                        std::min(piece_size, std::ssize(mask) - piece * piece_size));
  };
  std::vector<std::int64_t> before(pieces + 1);
  formats::for_each_piece(pieces, [&](std::int64_t piece) {
    const auto own = piece_of(piece);
    before[piece + 1] = std::accumulate(own.begin(), own.end(), std::uint32_t{0});
  });
  std::partial_sum(before.begin(), before.end(), before.begin());
  auto source = rows.begin();
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    const ArrayType type = parts_[i].value_or(ArrayType{DType::int64});
    const std::byte* from = parts_[i] ? (++source)->data() : nullptr;
    const HostArray chosen({type.dtype, {before.back() * type.count()}});
    formats::for_each_piece(type.count() == 0 ? 0 : pieces, [&](std::int64_t piece) {
      copy_chosen(piece_of(piece), piece * piece_size, before[piece + 1] - before[piece], from,
                  type.bytes(), chosen.data() + before[piece] * type.bytes());
    });
    kept_[i].adopt(chosen);
  }
  count_ = count_.value_or(0) + before.back();
  seen_ += std::ssize(mask);
}

StoredArray Selection::finish(std::size_t part) const {
  if (!count_) throw NotRun();
  Shape shape = parts_[part] ? parts_[part]->shape : Shape();
  shape.insert(shape.begin(), *count_);
  return kept_[part].finish(shape);
}

void Selection::copy_chosen(std::span<const std::uint8_t> mask, std::int64_t first,
                            std::int64_t count, const std::byte* from, std::int64_t bytes,
                            std::byte* into) const {
  if (from == nullptr) {
    compact(mask, count, reinterpret_cast<std::int64_t*>(into),
            [&](std::size_t place) { return seen_ + first + static_cast<std::int64_t>(place); });
    return;
  }
  from += first * bytes;
  const auto as = [&]<std::size_t Bytes>(std::array<std::byte, Bytes> /*element*/) {
    const auto* elements = reinterpret_cast<const std::array<std::byte, Bytes>*>(from);
    compact(mask, count, reinterpret_cast<std::array<std::byte, Bytes>*>(into),
            [&](std::size_t place) { return elements[place]; });
  };
  switch (bytes) {
    case 1: as(std::array<std::byte, 1>()); break;
    case 2: as(std::array<std::byte, 2>()); break;
    case 4: as(std::array<std::byte, 4>()); break;
    case 8: as(std::array<std::byte, 8>()); break;
    default:
      for (std::int64_t place = 0; place < std::ssize(mask); ++place) {
        if (mask[place] != 0) into = std::copy_n(from + place * bytes, bytes, into);
      }
  }
}

inline Factorizer::Slot& Factorizer::slot_for(std::uint64_t bits) {
  // Round floats differ only in their high bits, so those are folded in first.
  std::size_t place = (bits ^ (bits >> 32)) * 0x9e3779b97f4a7c15 >> shift_;
  while (slots_[place].bits != bits && slots_[place].number >= 0)
    place = (place + 1) & (slots_.size() - 1);
  return slots_[place];
}

std::int32_t Factorizer::add(std::uint64_t bits) {
  Slot& slot = slot_for(bits);
  if (slot.number >= 0) return slot.number;
  if (distinct_.size() == INT32_MAX)
    throw cannot_run("a table has at most {} distinct keys", INT32_MAX);
  const auto number = static_cast<std::int32_t>(distinct_.size());
  slot = {bits, number};
  distinct_.push_back(bits);
  if (2 * distinct_.size() > slots_.size()) {
    --shift_;
    for (const Slot& old : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (old.number >= 0) slot_for(old.bits) = old;
    }
  }
  return number;
}

/// All cores look up a block of keys, and then one adds the new ones, in order.
void Factorizer::take(std::int64_t /*first_row*/, std::span<const HostArray> rows) {
  constexpr std::int64_t piece_size = 1 << 15;
  constexpr std::int64_t most_pieces = 32;
  const std::int64_t count = rows[0].type().count();
  const HostArray numbers({DType::int32, {count}});
  std::int32_t* const number = numbers.elements<std::int32_t>().data();
  visit_dtype(rows[0].dtype(), [&](auto zero) {
    const auto* const key = rows[0].elements<const decltype(zero)>().data();
    for (std::int64_t start = 0, end = 0; start < count; start = end) {
      end = std::min(count, start + std::clamp(start, piece_size, most_pieces * piece_size));
      std::array<bool, most_pieces> has_new{};
      const auto look_up = [&](std::int64_t piece) {
        const std::int64_t first = start + piece * piece_size;
        std::int32_t signs = 0;
        for (std::int64_t row = first; row < std::min(end, first + piece_size); ++row)
          signs |= number[row] = slot_for(key_bits(key[row])).number;
        has_new[piece] = signs < 0;
      };
      formats::for_each_piece((end - start + piece_size - 1) / piece_size, look_up, 8 * count);
      if (std::ranges::count(has_new, true) == 0) continue;
      for (std::int64_t row = start; row < end; ++row) {
        if (number[row] < 0) number[row] = add(key_bits(key[row]));
      }
    }
  });
  codes->adopt(numbers);
}

HostArray Factorizer::elements(DType dtype) const {
  HostArray all({dtype, {std::ssize(distinct_)}});
  visit_dtype(dtype, [&](auto zero) {
    using Element = decltype(zero);
    std::ranges::transform(distinct_, all.elements<Element>().begin(), [](std::uint64_t bits) {
      if constexpr (std::is_floating_point_v<Element>) {
        return static_cast<Element>(std::bit_cast<double>(bits));
      } else {
        return static_cast<Element>(bits);
      }
    });
  });
  return all;
}

}  // namespace flowrun::graph
