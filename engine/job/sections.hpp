// Reads the sections of a job file, each from its YAML entries.
#pragma once

#include "job/fields.hpp"
#include "job/job.hpp"

namespace flowrun::job {

/// `params` and `sweep`.
void read_params(const Fields& root, Job& job);

Settings read_settings(const Fields& fields);
/// Keys that are left out come from `defaults`.
Range read_range(const Fields& fields, Range defaults);
std::vector<Stage> read_stages(const Fields& fields, const Range& range);

}  // namespace flowrun::job
