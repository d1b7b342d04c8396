// Puts the inputs and stages of one scope in an order in which each follows what it reads.
#pragma once

#include <span>

#include "job/job.hpp"

namespace flowrun::graph {

/// The undotted names that it reads from the scope around it.
std::vector<std::string> names_read(const job::Stage& stage);
std::vector<std::string> names_read(const job::Formula& formula);

/// Takes out the checks and metrics, and the inputs and stages that the formulas do not depend on.
void keep_only_needed(job::Job& job, std::span<const job::Formula> wanted);

/// Positions that count through the inputs and then the stages. The order of the file is kept where
/// it can be. Throws an Error that names a cycle.
std::vector<std::size_t> dependency_order(std::span<const job::Input> inputs,
                                          std::span<const job::Stage> stages);

}  // namespace flowrun::graph
