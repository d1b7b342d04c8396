// Pictures of a run, as inline SVG.
#pragma once

#include "report/html/markup.hpp"
#include "report/report.hpp"

namespace flowrun::report::html {

/// Which stage reads which, each in the colour of its execution mode.
Markup stage_graph(const Report& report);

/// When each stage was at work.
Markup timeline(const Report& report);

}  // namespace flowrun::report::html
