// `flowrun JOB...`, `check`, `submit`, `report` and `new`.
#include <unistd.h>

#include <algorithm>
#include <map>

#include "batch/page.hpp"
#include "batch/slurm.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/log.hpp"
#include "core/cache_pruning.hpp"
#include "core/error.hpp"
#include "core/machine.hpp"
#include "core/text.hpp"
#include "report/text.hpp"

namespace flowrun::cli {
namespace {

namespace fs = std::filesystem;

/// From where each file goes to where it comes from.
using Copies = std::map<fs::path, fs::path>;

fs::path shipped(const char* name) { return installation_root() / "share/flowrun" / name; }

std::vector<std::string> example_names() {
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(shipped("jobs"))) {
    if (entry.is_directory()) names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

Copies example_files(const std::string& example, const fs::path& folder) {
  const std::vector<std::string> names = example_names();
  if (std::ranges::count(names, example) == 0) {
    throw invalid("there is no example '{}'{}\nthe examples are: {}", example,
                  did_you_mean(example, names), joined(names));
  }
  const fs::path source = shipped("jobs") / example;
  Copies copies;
  for (const auto& entry : fs::recursive_directory_iterator(source)) {
    const fs::path name = entry.path().lexically_relative(source);
    // In a build tree the examples are the checkout's own, which may have been run in place.
    if (entry.is_regular_file() && *name.begin() != "results") copies[folder / name] = entry.path();
  }
  return copies;
}

/// Named after its folder, so that its results are too.
Copies starter_files(const fs::path& folder) {
  const std::string name = (fs::absolute(folder) / "").lexically_normal().parent_path().filename();
  const bool is_usable = !name.empty() && !name.starts_with('.');
  return {{folder / ((is_usable ? name : "job") + ".yaml"), shipped("starter.yaml")}};
}

}  // namespace

int run_command(const JobRequest& request) {
  const batch::Batch batch = load_batch(request.jobs, request.settings);
  Console console(batch, request.json);
  const Status status = [&] {
    batch::Worker worker;
    return execute(batch, console, worker);
  }();
  console.close();
  prune_cache_if_due();
  return static_cast<int>(status);
}

int submit_command(const JobRequest& request, const SubmitRequest& submission) {
  if (request.settings.trace || request.settings.shard.count > 1) {
    throw invalid("submit takes no --trace or --shard; choose the shards with `-- --array=0-7`");
  }
  const batch::Batch batch = load_batch(request.jobs, request.settings);
  const batch::ArrayJob array = plan_array(batch, submission.sbatch_arguments);
  const std::string arguments = report::shell_line(array.sbatch_arguments);
  log(Level::note,
      fmt::format("{} in {}, for `sbatch{}{}`", report::counted(std::ssize(batch.tasks), "run"),
                  report::counted(array.shards, "array task"), arguments.empty() ? "" : " ",
                  arguments));
  if (submission.dry_run) {
    print(array.script);
    return 0;
  }
  const int output = request.json ? STDERR_FILENO : STDOUT_FILENO;
  if (!submission.wait) {
    submit(array, output);
    return 0;
  }
  Console console(batch, request.json);
  const Status status = submit_and_wait(array, output, batch, console);
  console.close();
  return static_cast<int>(status);
}

int report_command(const std::filesystem::path& folder, bool overwrite) {
  print(batch::write_page(folder, overwrite).string() + '\n');
  return 0;
}

int new_command(const std::optional<std::string>& example, const fs::path& folder) {
  const Copies copies = example ? example_files(*example, folder) : starter_files(folder);
  if (fs::exists(folder) && !fs::is_directory(folder)) {
    throw invalid("{} is a file; name a folder for the new job", folder.string());
  }
  for (const auto& [target, source] : copies) {
    if (fs::exists(fs::symlink_status(target))) {
      throw invalid("{} exists already; choose another folder", target.string());
    }
  }
  std::vector<std::string> command{"flowrun"};
  for (const auto& [target, source] : copies) {
    fs::create_directories(target.parent_path());
    fs::copy_file(source, target);
    fs::permissions(target, fs::perms::owner_write, fs::perm_options::add);
    if (target.extension() == ".yaml" && folder / target.filename() == target)
      command.push_back(target);
  }
  print(fmt::format("Wrote {} in {}. Next:\n  {}\n", report::counted(std::ssize(copies), "file"),
                    folder.string(), report::shell_line(command)));
  return 0;
}

}  // namespace flowrun::cli
