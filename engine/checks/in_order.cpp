// Whether an array is sorted, and a permutation of another.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <mutex>
#include <optional>
#include <vector>

#include "checks/check.hpp"
#include "checks/scanning.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace flowrun::checks {
namespace {

/// Values are hashed into cells, each of which sums its values and their hashes. Two arrays with
/// other values have the same cells by a chance of about 2^-64, and a cell that differs by one
/// value gives that value away.
class MultisetHash final : public Sink {
 public:
  /// `other` is the dtype of the array whose hash this one will be compared with.
  MultisetHash(DType own, DType other);

  void take(std::int64_t first_row, std::span<const HostArray> rows) override;
  [[nodiscard]] bool takes_any_order() const override { return true; }
  bool end_pass() override;

  [[nodiscard]] bool has_ended() const { return ended_; }
  /// How this array falls short of holding the values of `source`. The count is a lower bound.
  [[nodiscard]] Verdict against(const MultisetHash& source) const;

 private:
  struct Cell {
    std::int64_t count = 0;
    std::uint64_t keys = 0;
    std::uint64_t hashes = 0;

    bool operator==(const Cell&) const = default;
  };
  using Cells = std::vector<Cell>;

  void count_block(const HostArray& array, std::int64_t begin, std::int64_t count,
                   Cells& cells) const;
  [[nodiscard]] std::optional<Number> sole_value(const Cell& cell) const;

  DType dtype_;
  bool by_floats_;
  bool signs_differ_;
  std::mutex mutex_;
  Cells cells_;
  bool ended_ = false;
};

constexpr std::size_t cell_count = 512;

/// One for both zeros, and one for every NaN.
std::uint64_t key_of(double value) {
  return std::bit_cast<std::uint64_t>(std::isnan(value) ? std::numeric_limits<double>::quiet_NaN()
                                                        : value + 0.0);
}

std::string listed(std::string_view label, std::vector<Number> values, DType dtype) {
  constexpr std::size_t most_shown = 5;
  if (values.empty()) return {};
  const auto is_nan = [](const Number& value) { return std::isnan(to_double(value)); };
  std::sort(values.begin(), std::partition(values.begin(), values.end(), std::not_fn(is_nan)));
  std::vector<std::string> texts;
  for (std::size_t i = 0; i < std::min(values.size(), most_shown); ++i) {
    texts.push_back(number_text(values[i], dtype));
  }
  if (values.size() > most_shown) texts.emplace_back("...");
  return fmt::format("\n  {}: {}", label, joined(texts));
}

MultisetHash::MultisetHash(DType own, DType other)
    : dtype_(own),
      by_floats_(is_float(own) || is_float(other)),
      signs_differ_(is_signed(own) && other == DType::uint64),
      cells_(cell_count) {}

void MultisetHash::count_block(const HostArray& array, std::int64_t begin, std::int64_t count,
                               Cells& cells) const {
  WideBlock<std::uint64_t> keys;
  if (by_floats_) {
    WideBlock<double> values;
    widen(array, begin, count, values);
    std::transform(values.begin(), values.begin() + count, keys.begin(), key_of);
  } else {
    widen(array, begin, count, keys);
  }
  // -1 must not pass for the uint64 that has its bits.
  const std::uint64_t sign = signs_differ_ ? std::uint64_t{1} << 63 : 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::uint64_t hash = splitmix64(keys[i]);
    Cell& cell = cells[hash % cell_count];
    ++cell.count;
    cell.keys += keys[i];
    cell.hashes += hash + ((keys[i] & sign) >> 63);
  }
}

void MultisetHash::take(std::int64_t /*first_row*/, std::span<const HostArray> rows) {
  in_parallel(rows.front().type().count(), [&](std::int64_t begin, std::int64_t end) {
    Cells part(cell_count);
    for (; begin < end; begin += block_length) {
      count_block(rows.front(), begin, std::min(block_length, end - begin), part);
    }
    const std::lock_guard lock(mutex_);
    for (std::size_t i = 0; i < cell_count; ++i) {
      cells_[i].count += part[i].count;
      cells_[i].keys += part[i].keys;
      cells_[i].hashes += part[i].hashes;
    }
  });
}

bool MultisetHash::end_pass() {
  ended_ = true;
  return false;
}

std::optional<Number> MultisetHash::sole_value(const Cell& cell) const {
  const auto key = static_cast<std::uint64_t>(static_cast<std::int64_t>(cell.keys) / cell.count);
  if (splitmix64(key) * cell.count != cell.hashes) return std::nullopt;
  if (by_floats_) return std::bit_cast<double>(key);
  return number_from(key, dtype_ == DType::uint64 ? dtype_ : DType::int64);
}

Verdict MultisetHash::against(const MultisetHash& source) const {
  if (cells_ == source.cells_) return {};
  const auto less = [](const Cell& from, const Cell& taken) {
    return Cell{from.count - taken.count, from.keys - taken.keys, from.hashes - taken.hashes};
  };
  std::int64_t replaced = 0;
  std::int64_t total = 0;
  std::vector<Number> missing;
  std::vector<Number> extra;
  for (std::size_t i = 0; i < cell_count; ++i) {
    total += cells_[i].count;
    const Cell surplus = less(cells_[i], source.cells_[i]);
    if (surplus.count > 0) {
      if (const auto value = sole_value(surplus)) extra.push_back(*value);
    } else if (surplus.count < 0) {
      replaced -= surplus.count;
      if (const auto value = source.sole_value(less({}, surplus))) missing.push_back(*value);
    } else if (surplus != Cell{}) {
      ++replaced;
    }
  }
  const Cell& of_zero = cells_[splitmix64(0) % cell_count];
  const bool is_all_zeros = of_zero == Cell{total, 0, splitmix64(0) * total};
  return {replaced,
          fmt::format("not a permutation: at least {} of {} values were replaced by others{}{}{}",
                      replaced, total, listed("missing", missing, source.dtype_),
                      listed("in excess", extra, dtype_),
                      is_all_zeros ? "\n  likely cause: the result is all zeros" : "")};
}

/// With NaN last. Both sides are always evaluated, so that a loop over it vectorises.
template <class Element>
bool descends(Element before, Element after) {
  if constexpr (std::is_floating_point_v<Element>) {
    return static_cast<int>(!(before <= after)) + static_cast<int>(!std::isnan(after)) == 2;
  } else {
    return after < before;
  }
}

/// The first element from `begin` to `end` that is less than the one before it, or `end`.
std::int64_t next_descent(const HostArray& array, std::int64_t begin, std::int64_t end) {
  return visit_dtype(array.dtype(), [&](auto zero) {
    const auto* elements = reinterpret_cast<const decltype(zero)*>(array.data());
    constexpr std::int64_t stride = 64;
    // Where one descent is near, the next usually is too.
    if (begin < end && descends(elements[begin - 1], elements[begin])) return begin;
    for (; begin + stride <= end; begin += stride) {
      int found = 0;
      for (std::int64_t i = begin; i < begin + stride; ++i) {
        found += descends(elements[i - 1], elements[i]) ? 1 : 0;
      }
      if (found > 0) break;
    }
    while (begin < end && !descends(elements[begin - 1], elements[begin])) ++begin;
    return begin;
  });
}

class InOrder final : public Check, Sink {
 public:
  explicit InOrder(Ordering ordering) : type_(std::move(ordering.sorted)) {
    if (!ordering.source) return;
    hash_.emplace(type_.dtype, ordering.source->dtype);
    source_.emplace(ordering.source->dtype, type_.dtype);
  }

  std::vector<Sink*> sinks() override {
    return source_ ? std::vector<Sink*>{this, &*source_} : std::vector<Sink*>{this};
  }

  [[nodiscard]] std::optional<Verdict> verdict() const override {
    if (!ended_ || (source_ && !source_->has_ended())) return std::nullopt;
    const Verdict values = source_ ? hash_->against(*source_) : Verdict{};
    if (descents_.count() == 0) return values;
    return Verdict{descents_.count() + values.mismatches,
                   fmt::format("not in order: {} of {} elements are less than the one before{}{}{}",
                               descents_.count(), type_.count(), descents_.listing(type_.shape),
                               values.message.empty() ? "" : "\n", values.message)};
  }

 private:
  void take(std::int64_t first_row, std::span<const HostArray> rows) override {
    const HostArray& array = rows.front();
    const std::int64_t count = array.type().count();
    if (count == 0) return;
    if (hash_) hash_->take(first_row, rows);
    if (type_.shape.size() == 1) join(array, first_row);
    const std::int64_t first = position_of_row(first_row, type_.shape);
    in_parallel(count, [&](std::int64_t begin, std::int64_t end) {
      Mismatches found;
      scan(array, first, begin, end, found);
      const std::lock_guard lock(mutex_);
      descents_.merge(found);
    });
  }

  bool end_pass() override {
    ended_ = true;
    return false;
  }

  /// Each run along the last axis starts afresh.
  static void scan(const HostArray& array, std::int64_t first, std::int64_t begin, std::int64_t end,
                   Mismatches& found) {
    const std::int64_t length = array.shape().empty() ? 1 : array.shape().back();
    for (std::int64_t run = begin - begin % length; run < end; run += length) {
      const std::int64_t stop = std::min(run + length, end);
      for (std::int64_t i = next_descent(array, std::max(run + 1, begin), stop); i < stop;
           i = next_descent(array, i + 1, stop)) {
        found.add(first + i, [&] { return descent_text(array, i); });
      }
    }
  }

  /// The slabs of an array with one axis continue each other.
  void join(const HostArray& slab, std::int64_t first_row) {
    seam_.set(1, slab.at(0));
    if (first_row > 0 && next_descent(seam_, 1, 2) == 1) {
      descents_.add(first_row, [&] { return descent_text(seam_, 1); });
    }
    seam_.set(0, slab.at(slab.type().count() - 1));
  }

  static std::string descent_text(const HostArray& array, std::int64_t i) {
    return fmt::format("{} follows {}", element_text(array, i), element_text(array, i - 1));
  }

  ArrayType type_;
  HostArray seam_{{type_.dtype, {2}}};
  std::optional<MultisetHash> hash_;
  std::optional<MultisetHash> source_;
  std::mutex mutex_;
  Mismatches descents_;
  bool ended_ = false;
};

}  // namespace

void require_comparable(const Ordering& ordering) {
  if (!ordering.source || ordering.source->count() == ordering.sorted.count()) return;
  throw invalid(
      "'sorted' has the shape {} and 'permutation_of' has {}, so they cannot hold the same "
      "values",
      to_text(ordering.sorted.shape), to_text(ordering.source->shape));
}

std::unique_ptr<Check> in_order(Ordering ordering) {
  return std::make_unique<InOrder>(std::move(ordering));
}

}  // namespace flowrun::checks
