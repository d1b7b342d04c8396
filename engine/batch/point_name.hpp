// The folder names of a sweep's points.
#pragma once

#include <string>

#include "job/job.hpp"

namespace flowrun::batch {

/// "sigma=2,cut=0.1": one path component, whatever the values hold, and another for other values.
/// Empty where nothing is swept.
std::string point_name(const job::Job& job, const job::Params& params);

}  // namespace flowrun::batch
