// Has the device's own compiler answer questions about a user's text.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "source/unit.hpp"

namespace flowrun::opencl {

/// What `ask` answers about the unit, from the disk where this compiler has answered before.
std::string cached_answer(Context& context, std::string_view question, const Unit& unit,
                          const std::function<std::string()>& ask);

/// The code that the compiler sees once its preprocessor has run, for a unit that compiles. Empty
/// where it will not say: for a macro with unbalanced parentheses, or a directive in its arguments.
std::string preprocessed(Context& context, const Unit& unit);

/// The values of integer expressions that follow the unit; nothing for one that does not compile.
std::vector<std::optional<cl_uint>> evaluate_after(Context& context, const Unit& unit,
                                                   std::span<const std::string> expressions);

/// Which of such expressions compile. It is quicker than evaluating them.
std::vector<bool> compiles_after(Context& context, const Unit& unit,
                                 std::span<const std::string> expressions);

}  // namespace flowrun::opencl
