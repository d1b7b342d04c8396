// Exceptions inside a plugin, and the statuses that they become at its boundary.
#pragma once

#include <flowrun/plugin.h>

#include <new>
#include <stdexcept>
#include <string>

namespace flowrun::sdk {

class Error : public std::runtime_error {
 public:
  Error(flowrun_status status, const std::string& why) : runtime_error(why), status_(status) {}
  flowrun_status status() const { return status_; }

 private:
  flowrun_status status_;
};

template <flowrun_status Code>
struct ErrorOf : Error {
  explicit ErrorOf(const std::string& why) : Error(Code, why) {}
};
using Refused = ErrorOf<FLOWRUN_REFUSED>;  // not here; the engine may try the next backend
using Invalid = ErrorOf<FLOWRUN_INVALID>;  // the user's mistake
using OutOfMemory = ErrorOf<FLOWRUN_OUT_OF_MEMORY>;
using Failed = ErrorOf<FLOWRUN_FAILED>;  // the driver or the device broke

namespace detail {

inline thread_local const flowrun_text* current_text = nullptr;

inline void write(const flowrun_text* text, const char* message) {
  if (text != nullptr) text->write(text->self, message);
}

}  // namespace detail

// Warns the user from a call that succeeds. Only on the thread that the engine called.
inline void warn(const std::string& message) {
  detail::write(detail::current_text, message.c_str());
}

// Runs `action`, and turns whatever it throws into a status with its reason.
template <class Action>
flowrun_status guard(const flowrun_text* why, const Action& action) noexcept {
  const flowrun_text* outer = detail::current_text;
  detail::current_text = why;
  flowrun_status status = FLOWRUN_OK;
  const auto fail = [&](flowrun_status failure, const char* reason) {
    status = failure;
    detail::write(why, reason);
  };
  try {
    action();
  } catch (const Error& error) {
    fail(error.status(), error.what());
  } catch (const std::bad_alloc&) {
    fail(FLOWRUN_OUT_OF_MEMORY, "the host is out of memory");
  } catch (const std::exception& error) {
    fail(FLOWRUN_FAILED, error.what());
  } catch (...) {
    fail(FLOWRUN_FAILED, "the backend threw something that is no std::exception");
  }
  detail::current_text = outer;
  return status;
}

}  // namespace flowrun::sdk
