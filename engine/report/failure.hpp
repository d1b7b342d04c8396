// How a report takes a fault.
#pragma once

#include "report/report.hpp"

namespace flowrun::report {

/// The first fault stands, since later ones tend to follow from it.
inline void fail(Report& report, const Error& error) {
  if (report.error) return;
  report.status = error.status();
  report.error = error;
}

}  // namespace flowrun::report
