// Shares independent pieces of file work among the cores.
#pragma once

#include <cstdint>
#include <functional>

namespace flowrun::formats {

/// Calls `work(0)` to `work(count - 1)`, on this thread and on as many more as other such calls
/// leave cores for. No thread outlives the call. Throws what the lowest failing piece threw.
void for_each_piece(std::int64_t count, const std::function<void(std::int64_t)>& work);

}  // namespace flowrun::formats
