// The commands. Each returns the exit code, or throws an Error.
#pragma once

#include <filesystem>
#include <optional>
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
int report_command(const std::filesystem::path& folder, bool overwrite);

/// Answers the Python package, on the socket that is standard input.
int serve_command();

/// Writes a starter job, or copies a shipped example. Replaces no file.
int new_command(const std::optional<std::string>& example, const std::filesystem::path& folder);

/// Says what each file or glob holds, and how a job reads it.
int info_command(const std::vector<std::string>& paths, bool json);

/// `bandwidth` also measures transfers.
int devices_command(bool json, bool bandwidth);

/// Writes a working backend into `folder`, and names it after the folder.
int plugin_new_command(const std::filesystem::path& folder);

/// Runs the conformance suite on each device of a plugin. It forks, so that it outlives a plugin
/// that crashes: call it before any plugin has been loaded or any thread started.
int plugin_test_command(const std::filesystem::path& library, bool json);

/// Carries out the command in the words after the program's name.
int dispatch(std::vector<std::string> words);

}  // namespace flowrun::cli
