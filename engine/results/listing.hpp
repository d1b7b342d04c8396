// The one part of a report that the output folder relies on: its list of files.
#pragma once

#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "formats/output.hpp"

namespace flowrun::results {

inline constexpr const char* report_name = "report.json";
inline constexpr const char* failed_name = "failed";

using Listing = std::vector<formats::WrittenFile>;

/// Nothing where the text is not one of flowrun's reports, or lists a path that no output can have.
std::optional<Listing> listing_of(const std::string& report);

std::vector<std::string> paths_in(const Listing& listing);

/// The report with these paths taken off its list.
std::string without_outputs(const std::string& report,
                            const std::unordered_set<std::string>& paths);

/// Throws for a name that JSON cannot hold, since a later run would not know the file again.
void require_listable(const std::string& path);

}  // namespace flowrun::results
