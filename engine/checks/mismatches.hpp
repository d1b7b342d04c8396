// Counts what a check finds, and keeps the first few cases whatever order they come in.
#pragma once

#include <map>
#include <string>

#include "core/host_array.hpp"

namespace flowrun::checks {

class Mismatches {
 public:
  /// `describe` gives the text for a case, and is called only for one that is among the first.
  template <class Describe>
  void add(std::int64_t position, Describe describe) {
    ++count_;
    if (position < last_kept_) keep(position, describe());
  }
  void merge(const Mismatches& other);

  [[nodiscard]] std::int64_t count() const { return count_; }
  /// These two need a case.
  [[nodiscard]] std::int64_t first_position() const { return first_.begin()->first; }
  /// A line for each of the first cases: "\n  at [3]: TEXT".
  [[nodiscard]] std::string listing(const Shape& shape) const;

 private:
  void keep(std::int64_t position, std::string text);

  std::int64_t count_ = 0;
  std::int64_t last_kept_ = max_elements;
  std::map<std::int64_t, std::string> first_;
};

/// With no more digits than its dtype has. An array without axes has its element everywhere.
std::string element_text(const HostArray& array, std::int64_t position);
std::string number_text(const Number& number, DType dtype);

}  // namespace flowrun::checks
