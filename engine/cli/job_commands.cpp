#include "cli/job_commands.hpp"

#include <unistd.h>

#include "batch/page.hpp"
#include "batch/slurm.hpp"
#include "cli/console.hpp"
#include "cli/log.hpp"
#include "core/cache_pruning.hpp"
#include "report/wording.hpp"

namespace flowrun::cli {

int run_command(const JobRequest& request) {
  const batch::Batch batch = load_batch(request.jobs, request.settings);
  Console console(batch, request.json);
  const Status status = execute(batch, console);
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

int report_command(const std::filesystem::path& folder) {
  print(batch::write_page(folder).string() + '\n');
  return 0;
}

}  // namespace flowrun::cli
