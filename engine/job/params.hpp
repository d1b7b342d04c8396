// A job's params, and the numbers that people write for them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/error.hpp"
#include "core/number.hpp"

namespace flowrun::job {

struct ParamValue {
  std::variant<Number, std::string, std::vector<ParamValue>> value;
  std::string written;  ///< as typed, for paths and folder names: "007", "1e6", "[1, 2]"
};

struct Param {
  std::string name;
  Location where;
  ParamValue value;
  bool swept = false;
};

/// In the order of the job file.
using Params = std::vector<Param>;

/// The number or boolean that all of `text` spells: `1e6`, `1_000`, `010` (ten), `0xff`, `.inf`,
/// `true`. Throws an Error for an integer beyond 64 bits.
std::optional<Number> number_in(std::string_view text);

}  // namespace flowrun::job
