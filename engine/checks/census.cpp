#include "checks/census.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "checks/mismatches.hpp"
#include "checks/scanning.hpp"
#include "core/text.hpp"

namespace flowrun::checks {
namespace {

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

}  // namespace

Census::Census(DType own, DType other)
    : dtype_(own),
      by_floats_(is_float(own) || is_float(other)),
      signs_differ_(is_signed(own) && other == DType::uint64),
      cells_(cell_count) {}

void Census::count_block(const HostArray& array, std::int64_t begin, std::int64_t count,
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
    const std::uint64_t hash = scrambled(keys[i]);
    Cell& cell = cells[hash % cell_count];
    ++cell.count;
    cell.keys += keys[i];
    cell.hashes += hash + ((keys[i] & sign) >> 63);
  }
}

void Census::take(std::int64_t /*first_row*/, std::span<const HostArray> rows) {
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

bool Census::end_pass() {
  ended_ = true;
  return false;
}

std::optional<Number> Census::sole_value(const Cell& cell) const {
  const auto key = static_cast<std::uint64_t>(static_cast<std::int64_t>(cell.keys) / cell.count);
  if (scrambled(key) * cell.count != cell.hashes) return std::nullopt;
  if (by_floats_) return std::bit_cast<double>(key);
  return number_from(key, dtype_ == DType::uint64 ? dtype_ : DType::int64);
}

Verdict Census::against(const Census& source) const {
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
  const Cell& of_zero = cells_[scrambled(0) % cell_count];
  const bool is_all_zeros = of_zero == Cell{total, 0, scrambled(0) * total};
  return {replaced,
          fmt::format("not a permutation: at least {} of {} values were replaced by others{}{}{}",
                      replaced, total, listed("missing", missing, source.dtype_),
                      listed("in excess", extra, dtype_),
                      is_all_zeros ? "\n  likely cause: the result is all zeros" : "")};
}

}  // namespace flowrun::checks
