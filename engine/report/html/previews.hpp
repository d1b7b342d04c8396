// A look at a run's output files.
#pragma once

#include <filesystem>

#include "report/html/markup.hpp"
#include "report/report.hpp"

namespace flowrun::report::html {

/// Pictures and line plots, of a few files from each series. A file that cannot be read, or has
/// changed since the run, gets a note in place of one.
Markup previews(const std::vector<File>& outputs, const std::filesystem::path& folder);

/// The first picture or plot of one file, under that caption; nothing where it has none.
Markup first_preview(const File& output, const std::filesystem::path& folder,
                     const std::string& caption);

}  // namespace flowrun::report::html
