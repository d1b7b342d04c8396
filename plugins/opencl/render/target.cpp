#include "render/target.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <flowrun/status.hpp>

namespace flowrun::opencl {

Target target_for(const Traits& traits) {
  const char* setting = std::getenv("FLOWRUN_OPENCL_SKELETONS");
  const std::string wish = setting != nullptr ? setting : "";
  if (!wish.empty() && wish != "cpu" && wish != "gpu" && wish != "portable") {
    throw sdk::Invalid("FLOWRUN_OPENCL_SKELETONS is '" + wish +
                       "'; set it to cpu, gpu or portable, or unset it");
  }
  const bool is_cpu = wish.empty() ? traits.is_cpu : wish == "cpu";
  const bool is_portable = wish == "portable";
  const int nvidia =
      is_cpu || is_portable || traits.nvidia_generation < 6 ? 0 : traits.nvidia_generation;
  const auto largest_group = static_cast<std::int64_t>(traits.largest_group);
  return {.traits = traits,
          .is_cpu = is_cpu,
          .nvidia = nvidia,
          .can_wait = nvidia != 0 || (traits.is_cpu && !is_portable),
          .group = is_cpu ? 1 : power_of_two_below(std::min<std::int64_t>(largest_group, 256)),
          .local_bytes =
              static_cast<std::int64_t>(std::min<std::size_t>(traits.local_bytes, 48 << 10))};
}

std::int64_t power_of_two_above(std::int64_t value) {
  return static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(std::max<std::int64_t>(value, 1)));
}

std::int64_t power_of_two_below(std::int64_t value) {
  return static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(std::max<std::int64_t>(value, 1)));
}

}  // namespace flowrun::opencl
