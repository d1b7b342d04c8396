// A kernel stage as the job states it, with every expression evaluated. It is checked against the
// kernel's signature only once a backend has compiled the source.
#pragma once

#include <flowrun/source.h>

#include <filesystem>
#include <optional>
#include <string>

#include "core/error.hpp"
#include "ir/program.hpp"

namespace flowrun::ir {

struct KernelArgument {
  enum class Kind {
    numbers,  ///< a weak scalar or a list of them, for a scalar, a vector or a small table
    array,    ///< a small one may also fill a scalar or a vector
    out,
    inout,
    local,
    null,
    sampler,
  };
  std::string name;
  /// A struct is several arguments of one name: `numbers` or `array` for each field that is given,
  /// and `out` for each field of a result. Before those are known, one `out` has the field "*".
  std::string field;
  Location where;
  Kind kind = Kind::array;
  std::vector<Varying> numbers;
  bool is_list = false;
  ArrayId array = none;  ///< array, inout
  ArrayType type;        ///< array, out, inout; the shape also for a field's numbers
  Varying fill;          ///< out; optional
  std::optional<DType>
      packed;  ///< float16 or a complex dtype, of which `type` is the bits or parts
  flowrun_sampler sampler{};
  Varying local;  ///< local: the elements; its one counter is the number of work-items in a group

  [[nodiscard]] std::int64_t local_elements(std::int64_t local_size) const try {
    const std::size_t counters = local.counters().empty() ? 0 : local.counters()[0].id + 1;
    return static_cast<std::int64_t>(whole_of(local.at(std::vector(counters, local_size))));
  } catch (const Error& error) {
    throw Error(Status::invalid, error.what()).at(where);
  }
};

enum class RangePolicy { automatic, exact, pad, divisor, tune };

/// Sizes are in OpenCL's order, x first.
struct KernelRange {
  RangePolicy policy = RangePolicy::automatic;
  Shape global;
  Shape local;                  ///< empty where not given
  std::vector<Varying> offset;  ///< empty where not given
  Location where;
  /// No `global` is given. It is then the first result's shape reversed, or empty where that takes
  /// the kernel's parameters to tell.
  bool is_default = false;
  /// Where sizes depend on `index`. `global` and `local` are then those with every `index` at 0.
  std::vector<Varying> varying_global;
  std::vector<Varying> varying_local;
};

struct KernelDefine {
  std::string name;
  std::variant<Number, std::string, std::vector<Number>> value;
  std::optional<DType> dtype;  ///< of a number that is not weak
};

/// One combination of the values under `tune`.
struct KernelCandidate {
  std::vector<KernelDefine> values;
  std::vector<KernelDefine> defines;
  std::vector<std::uint32_t> arguments;  ///< among the call's, which has those of every candidate
  KernelRange range;
  std::optional<Error> fault;  ///< where its expressions cannot be evaluated
};

struct KernelTuning {
  std::vector<KernelCandidate> candidates;
  std::optional<std::int64_t> trials;
  std::optional<double> rtol;
  std::optional<double> atol;
  /// The `equivalent`, and the arguments that differ by candidate, as typed. A choice holds only
  /// for these.
  std::string formulas;
};

struct KernelCall {
  std::string language;
  std::string text;
  Location origin;               ///< of the text's first line, in its own file or in the job's
  std::filesystem::path folder;  ///< where its #include lines resolve
  std::string entry;             ///< empty where not given
  std::vector<KernelDefine> defines;
  std::string options;
  std::vector<KernelArgument> arguments;
  KernelRange range;
  Location where;  ///< of the stage
  std::shared_ptr<const KernelTuning>
      tuning;  ///< optional; `defines` and `range` are then one candidate's
};

/// A field of a struct that a kernel writes, over all of its items.
struct KernelField {
  std::string name;
  ArrayType type;
  std::optional<DType> packed;  ///< as for a KernelArgument
};

}  // namespace flowrun::ir
