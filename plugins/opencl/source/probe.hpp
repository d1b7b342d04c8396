// Has the device's own compiler answer questions about a user's text, in a kernel made for that.
#pragma once

#include "source/signature.hpp"

namespace flowrun::opencl {

/// A statement that gives the expression's value as the next answer.
std::string answer_with(std::string_view expression);

/// Runs the statements in a kernel that follows `unit`, and returns the first `count` answers.
std::vector<cl_uint> run_probe(Context& context, const Unit& unit, std::string_view statements,
                               std::size_t count);

}  // namespace flowrun::opencl
