// What the stages and functions of a job are made of.
#pragma once

#include <functional>

#include "job/entries.hpp"

namespace flowrun::job {

/// Calls `visit` with each expression of a stage, at any depth of loops and groups. Of a kernel,
/// those are its arguments, defines and equivalents.
void for_each_formula(const Stage& stage, const std::function<void(const Formula&)>& visit);

/// The numbers, names and operations in all of those.
std::size_t operation_count(const Stage& stage);

}  // namespace flowrun::job
