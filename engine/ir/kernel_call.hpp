// A kernel stage as the job states it, with every expression evaluated. It is checked against the
// kernel's signature only once a backend has compiled the source.
#pragma once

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
  };
  std::string name;
  Location where;
  Kind kind = Kind::array;
  std::vector<Varying> numbers;
  bool is_list = false;
  ArrayId array = none;  ///< array, inout
  ArrayType type;        ///< array, out, inout
  Varying fill;          ///< out; optional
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
  bool is_default = false;  ///< no `global` is given, so it is the first result's shape reversed
};

struct KernelDefine {
  std::string name;
  std::variant<Number, std::string, std::vector<Number>> value;
  std::optional<DType> dtype;  ///< of a number that is not weak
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
};

}  // namespace flowrun::ir
