// The environment variables that steer drivers.
#pragma once

#include <optional>
#include <string>

namespace flowrun::opencl {

/// Nothing where it is unset or empty.
std::optional<std::string> variable(const char* name);

/// Sets what PoCL reads as it wakes, except where the user has set it.
void settle_driver_variables();

/// How many GPUs Slurm gave this job, where that is known. It confines a job to them by variables
/// that not every driver obeys, and sets none for a job without a GPU, which would see them all.
std::optional<unsigned> gpus_granted();

/// The variable, if any, by which a driver shows only some of the machine's GPUs.
std::optional<std::string> gpu_hiding_variable();

}  // namespace flowrun::opencl
