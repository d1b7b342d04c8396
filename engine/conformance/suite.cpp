#include "conformance/suite.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "conformance/cases/builder.hpp"

namespace flowrun::conformance {

std::string_view name_of(Verdict verdict) {
  static constexpr std::array<std::string_view, 3> names{"refused", "passed", "wrong"};
  return names.at(static_cast<std::size_t>(verdict));
}

std::string Case::name() const {
  if (!dtype) return fmt::format("{}: {}", primitive, title);
  return fmt::format("{} {}: {}", primitive, flowrun::name_of(*dtype), title);
}

Finding Case::run(backend::Context& context) const {
  try {
    return attempt(context);
  } catch (const std::exception& failure) {
    return {Verdict::wrong, fmt::format("a call failed: {}", failure.what())};
  }
}

std::vector<Case> all_cases(Scale scale) {
  CaseList list(scale);
  add_call_cases(list);
  add_operation_cases(list);
  add_trap_cases(list);
  add_layout_cases(list);
  add_reduce_cases(list);
  add_block_cases(list);
  add_scan_cases(list);
  add_scatter_cases(list);
  add_stencil_cases(list);
  add_sort_cases(list);
  add_matmul_cases(list);
  add_image_cases(list);
  add_numeric_cases(list);
  add_large_cases(list);
  return list.cases();
}

namespace {

constexpr unsigned patience_seconds = 300;  // between two messages of a child
constexpr char error_mark = '!';
constexpr char message_mark = '>';

using Messenger = std::function<void(const std::string&)>;

[[noreturn]] void be_child(int channel, const std::function<void(const Messenger&)>& work) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(STDERR_FILENO, STDOUT_FILENO);  // what the plugin prints is no part of the result
  const auto send = [channel](char mark, const std::string& text) {
    dprintf(channel, "%c%s%c", mark, text.c_str(), '\0');
    alarm(patience_seconds);
  };
  alarm(patience_seconds);
  Status status = Status::ok;
  try {
    work([&](const std::string& text) { send(message_mark, text); });
  } catch (const std::exception& failure) {
    send(error_mark, failure.what());
    const auto* error = dynamic_cast<const Error*>(&failure);
    status = error != nullptr ? error->status() : Status::error;
  }
  std::fflush(stdout);
  _exit(static_cast<int>(status));
}

/// Runs `work` in a child and passes on its messages and its exception. Gives its wait status.
int in_child(const std::function<void(const Messenger&)>& work, const Messenger& receive) {
  std::array<int, 2> ends{};
  std::fflush(nullptr);
  const pid_t child = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) throw cannot_run("cannot start a process: {}", std::strerror(errno));
  if (child == 0) be_child(ends[1], work);
  close(ends[1]);
  std::string message;
  std::optional<std::string> error;
  for (char next = 0; TEMP_FAILURE_RETRY(read(ends[0], &next, 1)) == 1;) {
    if (next != '\0') {
      message += next;
      continue;
    }
    if (message.starts_with(message_mark)) receive(message.substr(1));
    if (message.starts_with(error_mark)) error = message.substr(1);
    message.clear();
  }
  close(ends[0]);
  int ending = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &ending, 0));
  if (error) throw Error(static_cast<Status>(WEXITSTATUS(ending)), *error);
  return ending;
}

bool hung(int ending) { return WIFSIGNALED(ending) && WTERMSIG(ending) == SIGALRM; }

std::string ending_text(int ending) {
  if (hung(ending)) return fmt::format("it hung for {} seconds", patience_seconds);
  if (WIFSIGNALED(ending)) return fmt::format("it crashed ({})", strsignal(WTERMSIG(ending)));
  return fmt::format("it ended the process with code {}", WEXITSTATUS(ending));
}

}  // namespace

Identity identify(const std::filesystem::path& library) {
  std::vector<std::string> names;
  const int ending = in_child(
      [&](const Messenger& send) {
        backend::Plugin plugin(library);
        const backend::DeviceList& list = plugin.devices();
        if (list.devices.empty()) {
          throw cannot_run("backend '{}' has no device to test: {}", plugin.name(), list.remark);
        }
        send(plugin.name());
        for (const backend::DeviceInfo& device : list.devices) send(device.name);
      },
      [&](const std::string& name) { names.push_back(name); });
  if (ending != 0 || names.empty()) {
    throw wrong("{} failed to load and list its devices: {}", library.string(),
                ending_text(ending));
  }
  return {names[0], {names.begin() + 1, names.end()}};
}

std::vector<Finding> run_isolated(const std::filesystem::path& library, std::size_t device,
                                  const std::vector<Case>& cases,
                                  const std::function<void(std::size_t)>& progress) {
  std::vector<Finding> findings;
  const auto run_the_rest = [&](const Messenger& send) {
    backend::Plugin plugin(library);
    backend::Context context(plugin, device);
    for (const Case& each : std::span(cases).subspan(findings.size())) {
      const Finding finding = each.run(context);
      send(static_cast<char>('0' + static_cast<int>(finding.verdict)) + finding.detail);
    }
  };
  const auto record = [&](const std::string& message) {
    findings.push_back({static_cast<Verdict>(message.at(0) - '0'), message.substr(1)});
    progress(findings.size());
  };
  while (findings.size() < cases.size()) {
    const int ending = in_child(run_the_rest, record);
    if (findings.size() < cases.size()) {
      findings.push_back({Verdict::wrong, ending_text(ending)});
    } else if (ending != 0) {
      findings.back() = {Verdict::wrong, "when the device was closed, " + ending_text(ending)};
    }
    if (hung(ending)) break;
  }
  return findings;
}

}  // namespace flowrun::conformance
