// A user's source as one backend has compiled it: the C++ side of <flowrun/source.h>.
#pragma once

#include <flowrun/source.h>

#include "backend/registry.hpp"
#include "ir/graph.hpp"
#include "kernel/range_policy.hpp"
#include "kernel/source.hpp"

namespace flowrun::kernel {

/// What one launch gives one parameter: an array, a value's bytes, or an amount of local memory.
struct Given {
  backend::DeviceArray array;
  std::vector<std::byte> value;
  std::int64_t local_bytes = 0;
};

class CompiledKernel {
 public:
  /// Throws UnknownLanguage, backend::Refusal, or an Error at the line that does not compile.
  CompiledKernel(const ir::KernelCall& call, backend::Context& context, bool sanitize);

  [[nodiscard]] const flowrun_kernel& description() const { return *description_; }
  [[nodiscard]] std::span<const flowrun_parameter> parameters() const {
    return {description_->parameters, description_->parameter_count};
  }
  /// Null where the backend does not say.
  [[nodiscard]] const flowrun_usage* usage() const { return usage_; }
  [[nodiscard]] const std::vector<std::filesystem::path>& headers() const { return headers_; }
  /// Without the need of the local arguments.
  [[nodiscard]] Limits limits() const;
  [[nodiscard]] std::vector<std::string> warnings() const;
  /// Differs wherever the compiled code may.
  [[nodiscard]] const std::string& identity() const { return identity_; }

  void specialize(const flowrun_range& range) const;
  void launch(const flowrun_range& range, std::span<const Given> given,
              const flowrun_finding_list& findings, double* seconds) const;

 private:
  void compile(const ir::KernelCall& call, const WholeSource& whole, bool sanitize);

  backend::Context& context_;
  const flowrun_source_extension& extension_;
  const flowrun_source_details_extension* details_;
  std::vector<std::filesystem::path> headers_;
  std::string identity_;
  backend::Prepared prepared_;
  const flowrun_kernel* description_ = nullptr;
  const flowrun_usage* usage_ = nullptr;
};

/// Every header that the stage may read, some of them twice. For `#include MACRO`, and only then,
/// it wakes the drivers of the stage's backends to ask their compilers.
std::vector<std::filesystem::path> headers_of(const ir::KernelCall& call, const ir::Stage& stage,
                                              backend::Registry& registry);

}  // namespace flowrun::kernel
