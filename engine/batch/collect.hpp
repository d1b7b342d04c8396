// `collect`: one table from the tables that a sweep's points have written.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "job/job.hpp"

namespace flowrun::batch {

/// The name that an entry of `collect` has beside summary.csv.
std::string collected_name(const job::Text& output);

struct PointTable {
  std::string path;
  std::vector<std::string> params;  ///< as they were written
};

/// Hands `append` the tables of that output end to end, a piece at a time, each row behind its
/// point's params. Columns are matched by name, and are empty where a point has none of that name.
void join_tables(const job::Job& job, const job::Text& output,
                 const std::vector<std::string>& param_names, const std::vector<PointTable>& tables,
                 const std::function<void(std::string_view)>& append);

}  // namespace flowrun::batch
