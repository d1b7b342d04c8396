// Launching a kernel over a padded range, behind a wrapper that turns the extra work-items away.
#pragma once

#include "source/signature.hpp"

namespace flowrun::opencl {

/// It takes the entry's arguments, then the end of the range in each dimension as a ulong.
inline constexpr const char* masked_symbol = "flowrun_masked";

bool is_padded(const flowrun_range& range);

/// Helper functions can be told the true global size only as a constant. So the text depends on the
/// range's sizes where `asks_for_size`, and otherwise serves every range of its rank.
Unit masked_unit(const Unit& unit, const Signature& signature, const flowrun_range& range,
                 bool asks_for_size);

}  // namespace flowrun::opencl
