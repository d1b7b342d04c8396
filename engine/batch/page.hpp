// `flowrun report`: gathers what an output folder holds, for its report.html.
#pragma once

#include <filesystem>

namespace flowrun::batch {

/// For a job's folder, a sweep's, or a root of several jobs' folders. Returns the page's path, or
/// throws an Error where there are no reports, or where it would replace a page of the user's.
std::filesystem::path write_page(const std::filesystem::path& folder, bool overwrite);

}  // namespace flowrun::batch
