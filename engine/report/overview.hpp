// What a terminal shows of a run unless asked for more. No line is wider than 100 columns.
#pragma once

#include <filesystem>
#include <string>

#include "report/report.hpp"

namespace flowrun::report {

/// Broken at spaces. Further lines start with that many spaces, and the last has no end.
std::string wrapped(const std::string& text, std::size_t indent);

// Each of these is whole lines, or nothing.

/// The stages of each backend and device, and each fallback with its reason.
std::string places_overview(const Report& report);

/// The metrics, the checks, and the outputs that hold NaN or infinity.
std::string results_overview(const Report& report);

/// What it wrote into that folder. A numbered series counts as one.
std::string files_overview(const Report& report, const std::filesystem::path& folder);

/// A sweep's point: the heading and then its metrics, on one line where they fit.
std::string point_line(const std::string& heading, const Report& report);

}  // namespace flowrun::report
