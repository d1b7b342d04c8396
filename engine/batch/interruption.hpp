// Ctrl-C and its kin, which end a batch with a report in place of at once.
#pragma once

#include <optional>
#include <string_view>

namespace flowrun::batch {

/// From now on SIGINT, SIGTERM and SIGHUP are only noted. Under nohup, SIGHUP stays ignored.
/// A reader of the output that goes away, as `head` does, no longer ends the batch.
void catch_interruptions();

/// For a worker, which the supervisor outlives: lets those signals end this process again.
void release_interruptions();

/// "Ctrl-C", "SIGTERM" or "SIGHUP", once one has come.
std::optional<std::string_view> interruption();

}  // namespace flowrun::batch
