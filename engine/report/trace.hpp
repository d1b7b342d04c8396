// Chrome's trace format, which chrome://tracing and Perfetto open.
#pragma once

#include <ostream>
#include <string_view>
#include <vector>

#include "report/report.hpp"

namespace flowrun::report {

/// What each of flowrun's traces begins with.
inline constexpr std::string_view trace_opening = R"({"displayTimeUnit":"ms","traceEvents":[)";

/// Each activity gets a track, and more of them where its spans overlap.
void write_trace(std::ostream& out, std::vector<Span> spans);

}  // namespace flowrun::report
