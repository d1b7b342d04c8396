// Many runs side by side.
#pragma once

#include "report/html/markup.hpp"
#include "report/html/page.hpp"

namespace flowrun::report::html {

/// How many runs ended how, and their time.
Markup batch_overview(const std::vector<Run>& runs);

/// Swept params, status, seconds, metrics and error. A click on a heading sorts by that column.
Markup sortable_table(const std::vector<Run>& runs);

/// Each metric against each swept param, with a line for each setting of the others.
Markup metric_plots(const std::vector<Run>& runs);

/// The first output of each run, or of runs at even steps where there are many.
Markup gallery(const std::vector<Run>& runs);

}  // namespace flowrun::report::html
