// The entries of a job's sections, each with its place in the file.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/error.hpp"
#include "core/host_array.hpp"

namespace flowrun::job {

struct Expression;

struct Text {
  std::string text;
  Location where;
};

/// An expression. A YAML list of expressions is one too.
struct Formula {
  std::string text;
  Location where;
  std::shared_ptr<const Expression> tree;
};

struct Named {
  Text name;
  Formula formula;
};

/// The keys that a stage takes from the loop around it, or from the job, unless it has its own.
struct Settings {
  std::optional<std::vector<Text>> backends;
  std::optional<Text> device;
  std::optional<bool> wraps;
  std::optional<bool> fuse;
  std::optional<Formula> timeout;
};

struct Range {
  std::optional<Formula> global;
  std::optional<Formula> local;
  std::optional<Formula> offset;
  std::optional<Text> policy;
  Location where;
};

struct Input {};
struct Stage {};
struct Check {};
struct Output {};

}  // namespace flowrun::job
