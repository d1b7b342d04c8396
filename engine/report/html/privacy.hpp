// Takes out of a report what its page should not tell those to whom it is mailed.
#pragma once

#include "report/report.hpp"

namespace flowrun::report::html {

/// Removes the host and the working folder. In all other text, a path below that folder becomes
/// relative, any other absolute path keeps only its last part, as in "…/scan.tif", and so does the
/// name of the host or of the user disappear from paths. The paths of outputs stay as they are.
void anonymize(Report& report);

}  // namespace flowrun::report::html
