// `collect`: one table from the tables that a sweep's points have written.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph/blueprint.hpp"
#include "job/job.hpp"

namespace flowrun::batch {

/// The name that an entry of `collect` has beside summary.csv.
std::string collected_name(const job::Text& output);

/// What the `summary` calls it.
std::string collected_input(const job::Text& output);

/// For checking a `summary`: gives the metrics of the table `points` their dtypes, and adds a row
/// of each collected table, both as this point's blueprint has them. False where that lacks one.
bool add_outlines(const job::Job& job, const graph::Blueprint& point, graph::Options& summary);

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
