// How large a job file may be. docs/jobs.md states the same figures.
#pragma once

#include <cstddef>

namespace flowrun::job {

inline constexpr std::size_t max_file_bytes = std::size_t{4} << 20;
inline constexpr std::size_t max_nesting = 64;
/// Both count with every alias written out.
inline constexpr std::size_t max_values = 1'000'000;
inline constexpr std::size_t max_text_bytes = std::size_t{16} << 20;
inline constexpr std::size_t max_stages = 100'000;
inline constexpr std::size_t max_swept_params = 64;
inline constexpr std::size_t max_sweep_points = 1'000'000;

}  // namespace flowrun::job
