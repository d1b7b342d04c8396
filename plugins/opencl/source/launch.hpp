// Launches a user's kernel: its arguments, the wrapper that masks a padded range, and the count of
// the elements that it has not written.
#pragma once

#include <span>

#include "source/signature.hpp"

namespace flowrun::opencl {

/// The wrapper that turns away a padded range's extra work-items.
/// It takes the entry's arguments, then the end of the range in each dimension as a ulong.
inline constexpr const char* masked_symbol = "flowrun_masked";

bool is_padded(const flowrun_range& range);

/// Helper functions can be told the true global size only as a constant. So the text depends on the
/// range's sizes where `asks_for_size`, and otherwise serves every range of its rank.
Unit masked_unit(const Unit& unit, const Signature& signature, const flowrun_range& range,
                 bool asks_for_size);

/// `arrays` has an entry per parameter, null for all but the arrays. A padded range takes the
/// masked wrapper for `kernel`.
void set_source_arguments(cl_kernel kernel, const Signature& signature,
                          const flowrun_source_launch& launch, std::span<const cl_mem> arrays);

Range launched_range(const flowrun_range& range);

std::unique_ptr<Prepared> prepare_sentinels(Context& context, const flowrun_sentinels& sentinels);

}  // namespace flowrun::opencl
