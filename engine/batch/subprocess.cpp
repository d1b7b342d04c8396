#include "batch/subprocess.hpp"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>

#include "batch/failure.hpp"
#include "formats/io/file.hpp"

namespace flowrun::batch {
namespace {

using formats::Descriptor;

/// Unlike a pipe, it never makes one process wait for the other.
Descriptor file_in_memory(std::string_view content) {
  Descriptor file(memfd_create("flowrun", MFD_CLOEXEC));
  if (pwrite(file.number(), content.data(), content.size(), 0) != std::ssize(content)) {
    throw system_failure("cannot make a file in memory");
  }
  return file;
}

}  // namespace

int run_program(std::vector<std::string> command, std::string_view input, int output) {
  std::vector<char*> words(command.size() + 1);
  for (std::size_t k = 0; k < command.size(); ++k) words[k] = command[k].data();
  const Descriptor source = file_in_memory(input);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, source.number(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  pid_t process = 0;
  const int failure = posix_spawnp(&process, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  errno = failure;
  int status = 0;
  if (failure != 0 || TEMP_FAILURE_RETRY(waitpid(process, &status, 0)) < 0) {
    throw system_failure(fmt::format("cannot run {} (is it installed, and on PATH?)", command[0]));
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

std::string output_of(const std::vector<std::string>& command) {
  const Descriptor file = file_in_memory("");
  run_program(command, "", file.number());
  std::string text(static_cast<std::size_t>(lseek(file.number(), 0, SEEK_END)), '\0');
  if (pread(file.number(), text.data(), text.size(), 0) != std::ssize(text)) {
    throw system_failure("cannot read the output of " + command[0]);
  }
  return text;
}

}  // namespace flowrun::batch
