// Chooses how long a pass's chunks are, and how many are under way at once.
#pragma once

#include "plan/survey.hpp"

namespace flowrun::plan {

/// Fills in `chunk`, `lanes` and `lane_usage`, and returns what all lanes hold together. That is
/// within `available` unless even one index in one lane is not.
Usage size_pass(Pass& pass, const Usage& available, const Work& work, Surveyor& surveyor);

}  // namespace flowrun::plan
