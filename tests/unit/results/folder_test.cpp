// The output folder, with a kill before every system call and a failure of every rename.
#include "results/folder.hpp"

#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <thread>

#include "core/error.hpp"
#include "core/text.hpp"
#include "formats/checksum.hpp"
#include "support/catch.hpp"
#include "support/scratch_folder.hpp"

using namespace flowrun;
namespace fs = std::filesystem;

namespace {

using Files = std::map<std::string, std::string>;

/// Counts down to the one rename that fails.
thread_local int renames_until_failure = -1;

std::string report_of(const Files& files) {
  std::vector<std::string> entries;
  for (const auto& [path, content] : files) {
    entries.push_back(fmt::format(R"({{"path": "{}", "checksum": "{}"}})", path,
                                  formats::checksum_of_bytes(content)));
  }
  return fmt::format(
      R"({{"format": 1, "status": "ok", "stages": [{{"outputs": 1}}], "outputs": [{}]}})",
      joined(entries));
}

/// The files with their report, as they lie in a folder.
Files published(const Files& files, const std::string& prefix = "") {
  Files all{{prefix + "report.json", report_of(files)}};
  for (const auto& [path, content] : files) all[prefix + path] = content;
  return all;
}

Files operator+(Files first, const Files& second) {
  first.insert(second.begin(), second.end());
  return first;
}

class OutputFolder : public ScratchFolder {
 public:
  [[nodiscard]] std::unique_ptr<results::Staging> stage(const Files& files,
                                                        bool overwrite = false) const {
    std::vector<std::string> paths;
    for (const auto& file : files) paths.push_back(file.first);
    auto staging = std::make_unique<results::Staging>(path(), paths, overwrite);
    for (const auto& [name, content] : files) write(staging->path() / name, content);
    return staging;
  }

  void succeed(const Files& files, bool overwrite = false) const {
    stage(files, overwrite)->publish(report_of(files));
  }
  void fail(const Files& files) const { stage(files)->publish_failure(report_of(files)); }

  /// Hidden files too, and empty folders.
  [[nodiscard]] Files contents() const {
    Files found;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path())) {
      const std::string name = entry.path().lexically_relative(path());
      if (!entry.is_directory()) found[name] = read(name);
      if (entry.is_directory() && fs::is_empty(entry)) found[name] = "an empty folder";
    }
    return found;
  }

  /// Whether the report under `prefix`, if there is one, is that of one of these and describes its
  /// files.
  [[nodiscard]] bool is_consistent(const std::string& prefix,
                                   const std::vector<Files>& candidates) const {
    if (!fs::exists(path() / prefix / "report.json")) return true;
    return std::ranges::any_of(candidates, [&](const Files& files) {
      return std::ranges::includes(contents(), published(files, prefix));
    });
  }
};

/// Runs `action` in a child, and kills it before its system call number `call`. False where it ends
/// first.
bool killed_at(int call, const std::function<void()>& action) {
  const pid_t child = fork();
  if (child == 0) {
    if (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0 || raise(SIGSTOP) != 0) _exit(2);
    action();
    _exit(0);
  }
  int status = 0;
  for (int stops = 0; waitpid(child, &status, 0) == child && WIFSTOPPED(status); ++stops) {
    stops > 2 * call ? kill(child, SIGKILL) : ptrace(PTRACE_SYSCALL, child, nullptr, nullptr);
  }
  if (WIFSIGNALED(status)) return true;
  REQUIRE(WEXITSTATUS(status) == 0);
  return false;
}

Files earlier_files() { return {{"kept.npy", "old"}, {"gone/a.npy", "a"}, {"shape.npy", "file"}}; }
Files later_files() {
  return {{"kept.npy", "new"}, {"new/b.npy", "b"}, {"shape.npy/c.npy", "folder"}};
}
Files failed_files() { return {{"kept.npy", "wrong"}}; }

}  // namespace

extern "C" [[gnu::visibility("default")]] int rename(const char* from, const char* to) noexcept {
  const bool is_failing =
      renames_until_failure == 0 || renames_until_failure == 1;  // and its retry
  --renames_until_failure;
  if (!is_failing) return renameat(AT_FDCWD, from, AT_FDCWD, to);
  errno = ENOSPC;
  return -1;
}

TEST_CASE("a run replaces its own files and no others") {
  const OutputFolder folder;
  const Files notes{{"notes.txt", "mine"}};
  folder.write("notes.txt", "mine");
  folder.succeed(earlier_files());
  CHECK(folder.contents() == published(earlier_files()) + notes);
  CHECK(results::is_intact(folder.path(), results::read_report(folder.path()).value_or("")));

  SECTION("results that are not written again go, with their folders") {
    folder.succeed(later_files());
    CHECK(folder.contents() == published(later_files()) + notes);
    folder.succeed(earlier_files());
    CHECK(folder.contents() == published(earlier_files()) + notes);
  }
  SECTION("an earlier result stays where it has changed, or is an input") {
    folder.write("kept.npy", "OLD");
    CHECK_FALSE(results::is_intact(folder.path(), report_of(earlier_files())));
    folder.stage({})->publish(report_of({}), {folder.path() / "gone/../gone/a.npy"});
    CHECK(folder.contents() ==
          published({}) + notes + Files{{"kept.npy", "OLD"}, {"gone/a.npy", "a"}});
  }
  SECTION("a changed or foreign file in the way needs --overwrite") {
    folder.write("kept.npy", "OLD");
    const Files before = folder.contents();
    CHECK_THROWS_WITH(folder.stage(later_files()),
                      mentions("kept.npy is in the way: it has changed"));
    CHECK_THROWS_WITH(results::require_room(folder.path(), {"notes.txt/a.npy"}, false),
                      mentions("notes.txt is in the way"));
    CHECK(folder.contents() == before);
    folder.succeed(later_files(), true);
    CHECK(folder.contents() == published(later_files()) + notes);
  }
  SECTION("even --overwrite removes no folder of other files") {
    folder.write("gone/mine.txt", "mine");
    CHECK_THROWS_WITH(folder.stage({{"gone", ""}}, true), mentions("a folder of other files"));
  }
  SECTION("a file that appears during the run is kept") {
    const auto staging = folder.stage(later_files());
    folder.write("new/b.npy", "mine");
    CHECK_THROWS_WITH(staging->publish(report_of(later_files())), mentions("b.npy is in the way"));
    CHECK(folder.read("new/b.npy") + folder.read("kept.npy") == "mineold");
  }
  SECTION("a failure leaves the results alone, and the next success clears it") {
    folder.fail(later_files());
    folder.fail(failed_files());
    CHECK(folder.contents() ==
          published(earlier_files()) + published(failed_files(), "failed/") + notes);
    folder.succeed(later_files());
    CHECK(folder.contents() == published(later_files()) + notes);
    results::publish_failure(folder.path(), report_of({}));
    results::clear_failure(folder.path());
    CHECK(folder.contents() == published(later_files()) + notes);
  }
  SECTION("a foreign file under failed/ is kept, and not claimed") {
    folder.write("failed/kept.npy", "mine");
    folder.fail(later_files());
    CHECK_THAT(folder.read("failed/report.json"), mentions("b.npy") && !mentions("kept.npy"));
    folder.succeed({});
    CHECK(folder.contents() == published({}) + notes + Files{{"failed/kept.npy", "mine"}});
  }
}

TEST_CASE("nothing outside the folder is touched") {
  const OutputFolder folder;
  const OutputFolder elsewhere;
  elsewhere.write("a.npy", "a");
  folder.succeed({{"linked/a.npy", "a"}});
  fs::remove_all(folder.path() / "linked");
  fs::create_directory_symlink(elsewhere.path(), folder.path() / "linked");
  CHECK_THROWS_WITH(folder.stage({{"linked/b.npy", "b"}}), mentions("linked is in the way"));
  folder.succeed({});
  folder.write("report.json",
               report_of({{"../" + elsewhere.path().filename().string() + "/a.npy", "a"}}));
  CHECK_THROWS_WITH(folder.stage({}), mentions("report.json is in the way"));
  folder.succeed({{"linked/b.npy", "b"}}, true);
  CHECK(elsewhere.contents() == Files{{"a.npy", "a"}});
}

TEST_CASE("a kill before any system call loses nothing, nor does a second during the recovery") {
  const bool fails = GENERATE(false, true);
  const Files before = published(earlier_files()) + published(failed_files(), "failed/");
  const Files after = fails ? published(earlier_files()) + published(later_files(), "failed/")
                            : published(later_files());
  int undone = 0;
  int call = 0;
  for (bool killed = true; killed; ++call) {
    CAPTURE(fails, call);
    const OutputFolder folder;
    for (const auto& [path, content] : before) folder.write(path, content);
    killed = killed_at(call,
                       [&] { fails ? folder.fail(later_files()) : folder.succeed(later_files()); });
    if (!fs::exists(folder.path() / (fails ? "failed" : "") / "report.json")) ++undone;
    for (const bool kills_again : {true, false}) {
      REQUIRE(folder.is_consistent("", {earlier_files(), later_files()}));
      REQUIRE(folder.is_consistent("failed/", {failed_files(), later_files()}));
      if (kills_again) killed_at(call * 37 % 130, [&] { (void)folder.stage({}); });
    }
    (void)folder.stage({});
    REQUIRE((folder.contents() == before || folder.contents() == after));
  }
  CHECK(undone > 5);
  SUCCEED(fmt::format("{} moments", call));
}

TEST_CASE("a rename that fails puts the earlier results back") {
  int failures = 0;
  for (int passing = 1; passing < 30; ++passing) {
    const OutputFolder folder;
    folder.succeed(earlier_files());
    auto staging = folder.stage(later_files());
    Files expected = published(later_files());
    try {
      renames_until_failure = passing;
      staging->publish(report_of(later_files()));
    } catch (const Error& error) {
      ++failures;
      CHECK(error.status() == Status::error);
      staging->publish_failure(report_of(later_files()));
      expected = published(earlier_files()) + published(later_files(), "failed/");
    }
    renames_until_failure = -1;
    staging.reset();
    CHECK(folder.contents() == expected);
  }
  CHECK(failures >= 8);
}

TEST_CASE("a folder that vanishes is a failure, which is then recorded") {
  const OutputFolder folder;
  auto staging = folder.stage(later_files());
  fs::remove_all(folder.path());
  CHECK_THROWS_WITH(staging->publish(report_of(later_files())), mentions("output folder"));
  staging->publish_failure(report_of(later_files()));
  staging.reset();
  CHECK(folder.contents().size() == 1);
  CHECK_THAT(folder.read("failed/report.json"), mentions("\"outputs\": []"));
}

TEST_CASE("runs into one folder take turns") {
  const OutputFolder folder;
  const auto files_of = [](int run) {
    return Files{{"a.npy", std::to_string(run)}, {fmt::format("{}/b.npy", run), "b"}};
  };
  {
    std::vector<std::jthread> runs;
    for (int run = 0; run < 4; ++run) {
      runs.emplace_back([&, run] {
        for (int turn = 0; turn < 25; ++turn) {
          folder.succeed(files_of(run));
          results::rewrite(folder.path(), "summary.csv",
                           [&] { return folder.read("summary.csv") + "x"; });
        }
      });
    }
  }
  CHECK(folder.contents() == published(files_of(std::stoi(folder.read("a.npy")))) +
                                 Files{{"summary.csv", std::string(100, 'x')}});
}
