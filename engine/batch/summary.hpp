// summary.csv: a sweep's points, one to a row; and the tables that `collect` joins beside it.
#pragma once

#include <string>
#include <unordered_map>

#include "batch/batch.hpp"

namespace flowrun::batch {

/// By the name of the point.
using Failures = std::unordered_map<std::string, report::Report>;

/// require_own_tables, for a sweep that is about to start while other shards may be writing.
void require_room_for_summary(const Entry& sweep, const report::Report& fresh);

/// Rebuilds them from the reports of the sweep's points, whichever run left them. This run's
/// `failures` come first, since the disk may have refused their reports. Returns the number of rows
/// that are stale: from another version of the job, its kernels or its inputs. `fresh` has the
/// sources of a point of this run, if there was one.
std::int64_t write_summary(const Entry& sweep, const report::Report& fresh,
                           const Failures& failures, bool overwrite);

}  // namespace flowrun::batch
