// `flowrun devices`: every backend and device, and for a missing one the cause and the remedy.
#pragma once

namespace flowrun::cli {

/// Prints to standard output and returns the exit code. `bandwidth` also measures transfers.
int devices_command(bool json, bool bandwidth);

}  // namespace flowrun::cli
