// Compilers' logs, each in its vendor's own form, as messages at the user's file and line.
#pragma once

#include <mutex>
#include <string>
#include <string_view>

#include "runtime/api.hpp"

namespace flowrun::opencl {

/// A line "FILE:LINE:COLUMN: warning: ..." for each warning about `text`.
std::string warnings_in(std::string_view log, std::string_view text);

/// Throws for a build that failed: sdk::Refused where the device lacks something that the text
/// needs, and otherwise sdk::Invalid with the errors.
[[noreturn]] void reject_build(std::string_view log, std::string_view text, cl_device_id device);

/// Drivers print a tally such as "1 error generated." themselves, which only repeats their log.
/// While this lives, standard error is held back; then all else that was written is passed on.
class TallyFilter {
 public:
  TallyFilter();
  ~TallyFilter();
  TallyFilter(const TallyFilter&) = delete;
  TallyFilter& operator=(const TallyFilter&) = delete;

 private:
  static inline std::mutex mutex;  ///< all threads share the stream
  std::scoped_lock<std::mutex> lock_{mutex};
  int held_;
  int original_;
};

}  // namespace flowrun::opencl
