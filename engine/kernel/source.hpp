// A kernel's source as the compiler gets it: its defines as C text, and its headers put in place,
// so that the text alone decides what is compiled and no cache can hold an older header.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "ir/kernel_call.hpp"

namespace flowrun::kernel {

/// Keeps every digit, and the difference between 2 and 2.0. A list is its items between commas, for
/// `{WEIGHTS}` or `(float4)(COLOUR)`. Text stays as typed.
std::string literal_of(const ir::KernelDefine& define);

struct WholeSource {
  std::string text;
  std::string options;  ///< without the -I folders, which have done their work
  std::vector<std::filesystem::path> headers;  ///< each once, in order of first use
  bool has_computed_include = false;           ///< as in `#include MACRO`
};

/// The headers that the compiler has asked for, with their quotes or brackets, by the number of the
/// #include among those left to it.
using HeaderRequests = std::map<std::size_t, std::string>;

/// No macro is expanded and no #if is decided here. A header that is missing becomes an #error,
/// which counts only where the compiler reaches it. `#include MACRO`, and a header that includes
/// itself, become an error for note_request to read. Throws an Error past the limits on size.
WholeSource resolve_includes(const ir::KernelCall& call, const HeaderRequests& requests = {});

/// Whether the compiler's errors ask for one more header. If so, resolve and compile again.
bool note_request(std::string_view errors, HeaderRequests& requests);

}  // namespace flowrun::kernel
