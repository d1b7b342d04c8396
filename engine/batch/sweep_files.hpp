// The axes of a sweep that come from files: the matches of a glob, and the rows of a sample sheet.
#pragma once

#include "batch/settings.hpp"

namespace flowrun::batch {

/// Gives each such axis its values. `assignments` count for the params in its path.
void read_sweep_files(job::Job& job, const std::vector<Assignment>& assignments);

/// The matches or the sheet of such an axis, as paths from the working folder.
std::vector<std::string> files_of(const job::Job& job, const job::SweepAxis& axis);

}  // namespace flowrun::batch
