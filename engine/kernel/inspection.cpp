#include "kernel/inspection.hpp"

#include <algorithm>

#include "kernel/arguments.hpp"
#include "kernel/compiled_kernel.hpp"

namespace flowrun::kernel {
namespace {

/// The stage's own backends, or else all, in the order in which they would get the kernel.
std::vector<backend::Plugin*> backends_for(const ir::Stage& stage, backend::Registry& registry) {
  std::vector<backend::Plugin*> plugins;
  for (const std::string& name : stage.backends) plugins.push_back(registry.find(name));
  if (plugins.empty()) {
    plugins = registry.all();
    std::stable_partition(plugins.begin(), plugins.end(), [](const backend::Plugin* plugin) {
      return plugin->name() == "opencl-gpu";
    });
  }
  std::erase_if(plugins, [](const backend::Plugin* plugin) {
    return plugin == nullptr || plugin->extension(FLOWRUN_SOURCE_EXTENSION) == nullptr;
  });
  return plugins;
}

/// A stage that names no device gets the first.
std::size_t devices_for(const ir::Stage& stage, backend::Plugin& plugin) {
  const std::size_t count = plugin.devices().devices.size();
  return stage.device.empty() ? std::min<std::size_t>(count, 1) : count;
}

void add_headers(ir::KernelCall call, backend::Context& context,
                 std::vector<std::filesystem::path>& headers) {
  const std::size_t candidates = call.tuning ? call.tuning->candidates.size() : 1;
  for (std::size_t at = 0; at < candidates; ++at) {
    if (call.tuning) call.defines = call.tuning->candidates[at].defines;
    try {
      std::ranges::copy(CompiledKernel(call, context, false).headers(),
                        std::back_inserter(headers));
    } catch (const std::runtime_error&) {
      continue;  // it does not run there, and planning will say why
    }
  }
}

}  // namespace

std::vector<std::filesystem::path> headers_of(const ir::KernelCall& call, const ir::Stage& stage,
                                              backend::Registry& registry) {
  WholeSource whole = resolve_includes(call);
  if (!whole.has_computed_include) return std::move(whole.headers);
  for (backend::Plugin* plugin : backends_for(stage, registry)) {
    for (std::size_t device = 0; device < devices_for(stage, *plugin); ++device) {
      backend::Context context(*plugin, device);
      add_headers(call, context, whole.headers);
    }
  }
  return std::move(whole.headers);
}

std::vector<ir::KernelField> written_fields(const ir::KernelCall& call, const ir::Stage& stage,
                                            backend::Registry& registry) {
  std::string reasons;
  // A stage that may run only its equivalent needs a compiler all the same.
  for (const ir::Stage& allowed : {stage, ir::Stage()}) {
    reasons.clear();
    for (backend::Plugin* plugin : backends_for(allowed, registry)) {
      std::string reason = plugin->devices().remark;
      for (std::size_t device = 0; device < devices_for(allowed, *plugin); ++device) {
        try {
          backend::Context context(*plugin, device);
          const CompiledKernel kernel(call, context, false);
          return match_argument(call, call.arguments.back().name, kernel).written_fields();
        } catch (const backend::Refusal& refusal) {
          reason = refusal.what();
        }
      }
      reasons += fmt::format("\n  {}: {}", plugin->name(), reason);
    }
  }
  throw cannot_run(
      "the fields of '{}' come from the kernel's compiler, and no backend can compile it{}",
      call.arguments.back().name, reasons);
}

}  // namespace flowrun::kernel
