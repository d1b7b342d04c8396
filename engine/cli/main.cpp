// The flowrun program. Whatever goes wrong, it ends with a message and one of its four exit codes.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "cli/commands.hpp"
#include "cli/log.hpp"
#include "kernel/trial_process.hpp"
#include "report/failure.hpp"
#include "report/json.hpp"

namespace flowrun::cli {
namespace {

void prepare_process() {
  std::signal(SIGXFSZ, SIG_IGN);  // a write past the file size limit fails like any other
  std::signal(SIGCHLD, SIG_DFL);  // inherited as ignored, it would hide how a worker died
  // Were one closed, the next file to be opened would take its place and receive its messages.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

int run_program(const std::vector<std::string>& words) {
  prepare_process();
  int code = 0;
  report::Report failure;
  attempt(failure, [&] {
    code = dispatch(words);
    std::fflush(stdout);
    if (std::ferror(stdout) != 0) throw cannot_run("could not write to standard output");
  });
  if (!failure.error) return code;
  log(Level::error, failure.error->describe());
  if (std::ranges::count(words, "--json") > 0) print(to_json(failure) + '\n');
  return static_cast<int>(failure.status);
}

}  // namespace
}  // namespace flowrun::cli

int main(int argc, char** argv) {
  if (argc == 2 && argv[1] == flowrun::kernel::trial_process_flag)
    return flowrun::kernel::serve_trials();
  return flowrun::cli::run_program({argv + 1, argv + argc});
}
