// Which skeletons a device gets, and the limits that they are cut to.
#pragma once

#include <cstdint>

#include "runtime/device.hpp"

namespace flowrun::opencl {

struct Target {
  Traits traits;
  bool is_cpu = false;     ///< takes the CPU skeletons
  int nvidia = 0;          ///< the generation whose inline PTX may be used
  bool can_wait = false;   ///< a started group keeps running, so a later one may wait for it
  std::int64_t group = 1;  ///< a power of two
  std::int64_t local_bytes = 0;

  /// How many work-items keep the device busy, with some to spare for balance.
  [[nodiscard]] std::int64_t busy_items() const {
    return static_cast<std::int64_t>(traits.compute_units) * (is_cpu ? 4 : 8 * group);
  }
};

/// Heeds FLOWRUN_OPENCL_SKELETONS.
Target target_for(const Traits& traits);

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }
std::int64_t power_of_two_above(std::int64_t value);  ///< or equal; at least 1
std::int64_t power_of_two_below(std::int64_t value);  ///< likewise

}  // namespace flowrun::opencl
