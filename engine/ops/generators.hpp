// The inputs that are generated, such as `{generate: uniform, shape: [n]}`, and the random
// functions.
#pragma once

#include <map>

#include "ops/context.hpp"

namespace flowrun::ops {

struct GeneratorRequest {
  std::string kind;

  Shape shape;
  std::optional<DType> dtype;
  std::map<std::string, Value> settings;  ///< the other keys, `seed` included
};

/// The key of random numbers that have no seed: 64-bit FNV-1a.
std::uint64_t key_from_name(std::string_view name);

/// "uniform", "normal" and so on.
std::vector<std::string> generator_kinds();

/// The settings that a kind takes besides `shape` and `dtype`. Throws an Error for an unknown kind.
std::vector<std::string> generator_settings(std::string_view kind);

/// A new array, made by the context's stage. Throws an Error for a missing or impossible setting.
ir::ArrayId generate(const GeneratorRequest& request, Context& context);

}  // namespace flowrun::ops
