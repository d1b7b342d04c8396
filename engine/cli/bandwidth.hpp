// How fast a device's memory is filled, read back and copied.
#pragma once

#include <optional>

#include "backend/context.hpp"

namespace flowrun::cli {

/// In GB/s. A copy counts the bytes read and the bytes written.
struct Bandwidth {
  std::int64_t bytes = 0;          ///< of the array that was moved
  std::optional<double> upload;    ///< none where the device works in the host's memory
  std::optional<double> download;  ///< likewise
  double copy = 0;
};

/// Each is the best of a few tries, by the host's clock.
Bandwidth measure_bandwidth(backend::Context& context);

}  // namespace flowrun::cli
