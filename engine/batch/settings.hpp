// What the command line says about a batch.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "batch/request.hpp"

namespace flowrun::batch {

struct Assignment {
  std::string name;
  std::string value;
};

/// Every `count`th task, from the one numbered `index`.
struct Shard {
  std::int64_t index = 0;
  std::int64_t count = 1;
};

struct Settings : Options {
  std::optional<std::filesystem::path> out;
  std::optional<std::filesystem::path> out_root;
  std::vector<Assignment> assignments;

  bool writes = true;  ///< or else jobs get no folder
  Shard shard;
  std::optional<std::filesystem::path> trace;
  Action action = Action::run;
  /// Files with the checksums that they had at `flowrun submit`. Its tasks run only on those.
  std::vector<Assignment> submitted;
};

/// Where the results of a job go, or the folders of its points.
std::filesystem::path job_folder(const std::filesystem::path& job, const Settings& settings);

// Each reads one flag's value, or throws an Error that shows a good one.
Assignment parse_assignment(std::string_view text);
std::vector<std::string> parse_backends(std::string_view text);
double parse_seconds(std::string_view text);
std::int64_t parse_size(std::string_view text);
int parse_runs(std::string_view text);
Shard parse_shard(std::string_view text);

/// The arguments that run these jobs with these settings, less those from `shard` on.
std::vector<std::string> arguments_for(const std::vector<std::filesystem::path>& jobs,
                                       const Settings& settings);

}  // namespace flowrun::batch
