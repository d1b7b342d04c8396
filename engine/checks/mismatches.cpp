#include "checks/mismatches.hpp"

#include <fmt/core.h>

namespace flowrun::checks {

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
