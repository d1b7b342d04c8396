// `flowrun JOB...`, `check`, `submit` and `report`. Each returns the exit code, or throws Error.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "batch/settings.hpp"

namespace flowrun::cli {

struct JobRequest {
  std::vector<std::filesystem::path> jobs;
  batch::Settings settings;
  bool json = false;
};

struct SubmitRequest {
  std::vector<std::string> sbatch_arguments;
  bool dry_run = false;
  bool wait = false;
};

int run_command(const JobRequest& request);
int submit_command(const JobRequest& request, const SubmitRequest& submission);
int report_command(const std::filesystem::path& folder);

}  // namespace flowrun::cli
