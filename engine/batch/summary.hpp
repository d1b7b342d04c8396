// summary.csv: a sweep's points, one to a row; and the tables that `collect` joins beside it.
#pragma once

#include <string>
#include <unordered_map>

#include "batch/batch.hpp"
#include "graph/blueprint.hpp"

namespace flowrun::batch {

/// By the name of the point.
using Failures = std::unordered_map<std::string, report::Report>;

/// require_own_tables, for a sweep that is about to start while other shards may be writing.
void require_room_for_summary(const Entry& sweep, const report::Report& fresh);

struct SweepState {
  std::int64_t stale = 0;    ///< rows from another version of the job, its kernels or its inputs
  std::int64_t good = 0;     ///< rows that are ok
  bool is_complete = false;  ///< every point of this run's sweep has been tried as it now is
  std::vector<graph::GivenColumn> points;  ///< the good rows, where it is and has a `summary`
  std::string first_good;                  ///< the folder of the first of them
};

/// One row of the table `points`, with the dtypes that the params will have there.
std::vector<graph::GivenColumn> outline_of_points(const job::Job& job);

/// Rebuilds them from the reports of the sweep's points, whichever run left them. This run's
/// `failures` come first, since the disk may have refused their reports. `fresh` has the sources of
/// a point of this run, if there was one.
SweepState write_summary(const Entry& sweep, const report::Report& fresh, const Failures& failures,
                         bool overwrite);

}  // namespace flowrun::batch
