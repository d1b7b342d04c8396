// summary.csv: a sweep's points, one to a row.
#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "batch/batch.hpp"

namespace flowrun::batch {

/// By the name of the point.
using Failures = std::unordered_map<std::string, report::Report>;

/// Throws an Error where the sweep's folder is another job's, or has a summary.csv that flowrun did
/// not write as it is. `fresh` is the first report of any of its points.
void require_room_for_summary(const Entry& sweep, const report::Report& fresh);

/// Rebuilds it from the reports of the sweep's points, whichever run left them. This run's
/// `failures` come first, since the disk may have refused their reports. Returns the number of rows
/// that are stale: from another version of the job, its kernels or its inputs. `fresh` has the
/// sources of a point of this run, if there was one.
std::int64_t write_summary(const Entry& sweep, const report::Report& fresh,
                           const Failures& failures, bool overwrite);

/// The points that the last summary in this folder found stale, and that have not run since.
std::unordered_set<std::string> stale_points(const std::filesystem::path& folder);

}  // namespace flowrun::batch
