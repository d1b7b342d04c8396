#include "core/modules.hpp"

#include <dlfcn.h>

#include "core/error.hpp"
#include "core/machine.hpp"

namespace flowrun {
namespace {

std::string module_path(std::string_view module) {
  return installation_root() / "lib/flowrun" / fmt::format("{}.so", module);
}

}  // namespace

const void* module_symbol(std::string_view module, const std::string& symbol) {
  void* library = dlopen(module_path(module).c_str(), RTLD_NOW | RTLD_LOCAL);
  const void* found = library == nullptr ? nullptr : dlsym(library, symbol.c_str());
  if (found == nullptr)
    throw cannot_run("cannot load the module {}: {}; reinstall flowrun", module, dlerror());
  return found;
}

bool is_module_loaded(std::string_view module) {
  return dlopen(module_path(module).c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr;
}

}  // namespace flowrun
