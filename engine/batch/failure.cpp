#include "batch/failure.hpp"

#include <cerrno>
#include <system_error>

namespace flowrun::batch {

std::optional<Error> error_from(const std::function<void()>& work) {
  try {
    work();
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return cannot_run(
        "out of memory; give a lower budget with --memory, so that the job streams in smaller "
        "chunks, or free some memory");
  } catch (const std::exception& error) {
    return cannot_run("{}", error.what());
  }
}

void attempt(report::Report& report, const std::function<void()>& work) {
  if (const auto error = error_from(work)) fail(report, *error);
}

Error system_failure(std::string_view what) {
  return cannot_run("{}: {}", what, std::generic_category().message(errno));
}

}  // namespace flowrun::batch
