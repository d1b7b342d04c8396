// The parts of the program that are loaded only when a job needs them.
#pragma once

#include <string>
#include <string_view>

namespace flowrun {

/// A symbol of lib/flowrun/MODULE.so, which is loaded for it and stays loaded.
const void* module_symbol(std::string_view module, const std::string& symbol);

bool is_module_loaded(std::string_view module);

}  // namespace flowrun
