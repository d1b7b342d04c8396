// The environment variables that steer drivers.
#pragma once

#include <optional>
#include <string>

namespace flowrun::opencl {

/// Nothing where it is unset or empty.
std::optional<std::string> variable(const char* name);

/// Sets what PoCL reads as it wakes, except where the user has set it.
void settle_driver_variables();

/// Slurm confines a job to its GPUs by variables that drivers obey, but sets none for a job that
/// has no GPU, which would then see them all.
bool is_slurm_job_without_gpu();

/// The variable, if any, by which a driver shows only some of the machine's GPUs.
std::optional<std::string> gpu_hiding_variable();

}  // namespace flowrun::opencl
