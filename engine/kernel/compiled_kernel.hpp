// A user's source as one backend has compiled it: the C++ side of <flowrun/source.h>.
#pragma once

#include <flowrun/source.h>

#include <boost/container/small_vector.hpp>

#include "kernel/range_policy.hpp"
#include "kernel/source.hpp"

namespace flowrun::kernel {

/// Allocating for each launch would contend with a CPU driver's threads for the heap.
template <class Entry>
using PerParameter = boost::container::small_vector<Entry, 16>;

/// What one launch gives one parameter: an array, a value's bytes, or an amount of local memory.
/// An image has both an array and a value, and a null pointer nothing.
struct BoundArgument {
  backend::DeviceArray array;
  std::vector<std::byte> value;
  std::int64_t local_bytes = 0;
  bool is_untyped = false;  ///< the backend counts the array in bytes
};

/// A launch's time has to go somewhere that lasts until the context's next `finish`.
double* or_uncounted(double* seconds);

/// Launches a "source" or a "source_items" primitive. It fills in the bindings and the detail.
void launch_source(backend::Context& context, const backend::Prepared& prepared,
                   const flowrun_range& range, std::span<const BoundArgument> given,
                   flowrun_launch launch, const flowrun_finding_list* findings = nullptr);

/// Evenly spaced stretches of an array's buffer.
struct Rows {
  backend::DeviceArray array;
  std::int64_t start = 0;  ///< in bytes from the array's
  std::int64_t pitch = 0;  ///< in bytes; 0 repeats one row

  [[nodiscard]] std::int64_t first_byte() const {
    return array.offset * size_of(array.type.dtype) + start;
  }
};

/// Copies within a device. The time goes to `seconds`, which may be null.
class Copier {
 public:
  explicit Copier(backend::Context& context) : context_(context) {}

  void copy(const backend::DeviceArray& to, const backend::DeviceArray& from, double* seconds);

  /// Compiles what copy_rows needs, or throws backend::Refusal.
  void get_ready();
  void copy_rows(const Rows& to, const Rows& from, std::int64_t count, std::int64_t bytes,
                 double* seconds);

 private:
  backend::Context& context_;
  std::optional<backend::Prepared> whole_;  ///< once asked for; without a handle where refused
  backend::Prepared rows_;
};

/// Throws UnknownLanguage where the backend runs no such kernels.
const flowrun_source_extension& extension_for(const std::string& language,
                                              const backend::Plugin& plugin);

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

  /// Throws backend::Refusal where the backend takes no null pointers or structs by name.
  void require_details(std::string_view what) const;
  [[nodiscard]] std::span<const flowrun_field> layout_of(std::size_t parameter) const;
  /// Throws unless the kernel and the device can take this flowrun_image or flowrun_sampler.
  void accept(std::size_t parameter, const void* value) const;

  void specialize(const flowrun_range& range) const;
  /// See flowrun_source_items. Throws backend::Refusal.
  [[nodiscard]] backend::Prepared prepare_for_items(const flowrun_range& range,
                                                    std::span<const std::uint32_t> per_item) const;
  void launch(const flowrun_range& range, std::span<const BoundArgument> given,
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

}  // namespace flowrun::kernel
