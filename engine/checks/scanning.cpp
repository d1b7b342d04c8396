#include "checks/scanning.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/machine.hpp"
#include "formats/io/parallel.hpp"

namespace flowrun::checks {
namespace {

template <class Wide>
void widen_to(const HostArray& array, std::int64_t begin, std::int64_t count, Wide* into) {
  visit_dtype(array.dtype(), [&](auto zero) {
    const auto* elements = reinterpret_cast<const decltype(zero)*>(array.data());
    const auto convert = [](auto element) { return static_cast<Wide>(element); };
    if (array.shape().empty()) {
      std::fill_n(into, count, convert(*elements));
    } else {
      std::transform(elements + begin, elements + begin + count, into, convert);
    }
  });
}

}  // namespace

void in_parallel(std::int64_t count,
                 const std::function<void(std::int64_t begin, std::int64_t end)>& work) {
  constexpr std::int64_t least_share = 1 << 20;
  const std::int64_t parts =
      count < 2 * least_share ? 1 : std::min<std::int64_t>(usable_cores(), count / least_share);
  const std::int64_t share = count / parts;
  const auto do_part = [&](std::int64_t part) {
    work(part * share, part + 1 == parts ? count : (part + 1) * share);
  };
  formats::for_each_piece(parts, do_part, count);
}

void widen(const HostArray& array, std::int64_t begin, std::int64_t count,
           WideBlock<double>& into) {
  widen_to(array, begin, count, into.data());
}

void widen(const HostArray& array, std::int64_t begin, std::int64_t count,
           WideBlock<std::uint64_t>& into) {
  widen_to(array, begin, count, into.data());
}

std::int64_t position_of_row(std::int64_t row, const Shape& shape) {
  return shape.empty() ? 0 : row * element_count(std::span(shape).subspan(1));
}

void Mismatches::keep(std::int64_t position, std::string text) {
  constexpr std::size_t most_kept = 5;
  first_.emplace(position, std::move(text));
  if (first_.size() > most_kept) first_.erase(std::prev(first_.end()));
  if (first_.size() == most_kept) last_kept_ = first_.rbegin()->first;
}

void Mismatches::merge(const Mismatches& other) {
  count_ += other.count_;
  for (const auto& [position, text] : other.first_) keep(position, text);
}

std::string Mismatches::listing(const Shape& shape) const {
  if (shape.empty()) return first_.begin()->second.empty() ? "" : ": " + first_.begin()->second;
  std::string lines;
  for (const auto& [position, text] : first_) {
    lines += fmt::format("\n  at {}{}{}", to_text(unravel(position, shape)),
                         text.empty() ? "" : ": ", text);
  }
  return lines;
}

std::string element_text(const HostArray& array, std::int64_t position) {
  return number_text(array.at(array.shape().empty() ? 0 : position), array.dtype());
}

std::string number_text(const Number& number, DType dtype) {
  if (dtype != DType::float32) return to_text(number);
  const std::string text = fmt::format("{}", static_cast<float>(to_double(number)));
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

}  // namespace flowrun::checks
