// A look at a run's output files.
#pragma once

#include <filesystem>

#include "report/html/markup.hpp"
#include "report/report.hpp"

namespace flowrun::report::html {

inline constexpr double small_plot_width = 420;

/// Pictures and line plots, of a few files from each series. A file that cannot be read, or has
/// changed since the run, gets a note in place of one.
Markup previews(const std::vector<File>& outputs, const std::filesystem::path& folder);

/// The files that the job's `plots` wrote.
Markup plots(const std::vector<File>& outputs, const std::filesystem::path& folder);

/// The first of those, or else the first output's preview, under that caption; or nothing.
Markup first_preview(const std::vector<File>& outputs, const std::filesystem::path& folder,
                     const std::string& caption);

}  // namespace flowrun::report::html
