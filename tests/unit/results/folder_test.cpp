// The output folder, with a kill before every system call and a failure of every rename.
#include "results/folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <map>
#include <thread>

#include "core/error.hpp"
#include "core/text.hpp"
#include "formats/checksum.hpp"
#include "results/lock.hpp"
#include "support/catch.hpp"
#include "support/scratch_folder.hpp"

using namespace flowrun;
namespace fs = std::filesystem;

namespace {

using Files = std::map<std::string, std::string>;

/// Counts down to the one rename that fails.
thread_local int renames_until_failure = -1;

/// How this thread sees the machine and its file system.
thread_local const char* pretended_host = "first";
thread_local bool locks_keep_nobody_out = false;
thread_local int stale_locks = 0;
std::atomic<int> syncs_until_failure = -1;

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
  [[nodiscard]] std::unique_ptr<results::Staging> stage(
      const Files& files, bool overwrite = false,
      const std::vector<std::string>& inputs = {}) const {
    std::vector<std::string> paths;
    for (const auto& file : files) paths.push_back(file.first);
    auto staging =
        std::make_unique<results::Staging>(path(), results::Access{paths, inputs, overwrite});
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

extern "C" [[gnu::visibility("default")]] int gethostname(char* name, size_t size) noexcept {
  std::strncpy(name, pretended_host, size);
  return 0;
}

extern "C" [[gnu::visibility("default")]] int flock(int file, int operation) noexcept {
  errno = ESTALE;
  if (stale_locks-- > 0) return -1;
  return locks_keep_nobody_out ? 0 : static_cast<int>(syscall(SYS_flock, file, operation));
}

/// Nothing here needs the disk, and the tests would wait long for it.
extern "C" [[gnu::visibility("default")]] int fsync(int /*file*/) {
  errno = EIO;
  return syncs_until_failure-- == 0 ? -1 : 0;
}

TEST_CASE("a run replaces its own files and no others") {
  const OutputFolder folder;
  const Files notes{{"notes.txt", "mine"}};
  folder.write("notes.txt", "mine");
  folder.succeed(earlier_files());
  CHECK(folder.contents() == published(earlier_files()) + notes);
  const results::Files listed = results::listing_of(folder.read("report.json")).value().outputs;
  CHECK_FALSE(results::first_damaged(folder.path(), listed));

  SECTION("results that are not written again go, with their folders") {
    folder.succeed(later_files());
    CHECK(folder.contents() == published(later_files()) + notes);
    folder.succeed(earlier_files());
    CHECK(folder.contents() == published(earlier_files()) + notes);
  }
  SECTION("an earlier result stays where it has changed, or is an input") {
    folder.write("kept.npy", "OLD");
    CHECK(results::first_damaged(folder.path(), listed) == "kept.npy");
    folder.stage({}, false, {folder.path() / "gone/../gone/a.npy"})->publish(report_of({}));
    CHECK(folder.contents() ==
          published({}) + notes + Files{{"kept.npy", "OLD"}, {"gone/a.npy", "a"}});
  }
  SECTION("a changed or foreign file in the way needs --overwrite") {
    folder.write("kept.npy", "OLD");
    const Files before = folder.contents();
    CHECK_THROWS_WITH(folder.stage(later_files()),
                      mentions("kept.npy is in the way: it has changed"));
    CHECK_THROWS_WITH(results::require_room(folder.path(), {.outputs = {"notes.txt/a.npy"}}),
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
    folder.fail(failed_files());
    results::publish_failure(folder.path(), {}, report_of({}));
    CHECK(folder.read("failed/kept.npy") == "wrong");
    results::clear_failure(folder.path(), {});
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
          const results::FolderLock lock(folder.path());
          results::replace_file(folder.path() / "summary.csv", folder.read("summary.csv") + "x");
        }
      });
    }
  }
  CHECK(folder.contents() == published(files_of(std::stoi(folder.read("a.npy")))) +
                                 Files{{"summary.csv", std::string(100, 'x')}});
}

TEST_CASE("results that do not reach the disk replace none") {
  int failures = 0;
  for (int passing = 0; passing < 10; ++passing) {
    const OutputFolder folder;
    folder.succeed(earlier_files());
    syncs_until_failure = passing;
    Files expected = published(later_files());
    try {
      folder.succeed(later_files());
    } catch (const Error& error) {
      ++failures;
      CHECK_THAT(error.what(), mentions("Input/output error"));
      expected = published(earlier_files());
    }
    syncs_until_failure = -1;
    CHECK(folder.contents() == expected);
  }
  // Three files, their report, and the three folders that they go to.
  CHECK(failures == 7);
}

TEST_CASE("a lock on a file that another node has just removed is tried again") {
  const OutputFolder folder;
  stale_locks = 2;
  folder.succeed(earlier_files());
  CHECK(folder.contents() == published(earlier_files()));
}

TEST_CASE("nodes whose locks do not meet still take turns, and spare each other's work") {
  const OutputFolder folder;
  const auto on_node = [](const char* name, const std::function<void()>& work) {
    return std::jthread([=] {
      pretended_host = name;
      locks_keep_nobody_out = true;
      work();
    });
  };
  SECTION("a staging folder") {
    const auto staging = folder.stage(later_files());
    on_node("second", [&] { (void)folder.stage(earlier_files()); }).join();
    staging->publish(report_of(later_files()));
    CHECK(folder.read("new/b.npy") == "b");
  }
  SECTION("the folder's lock") {
    std::atomic<bool> has_entered = false;
    std::optional<results::FolderLock> lock(folder.path());
    std::jthread other = on_node("second", [&] {
      const results::FolderLock its_own(folder.path());
      has_entered = true;
    });
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    CHECK_FALSE(has_entered);
    lock.reset();
    other.join();
    CHECK(has_entered);
  }
  SECTION("what a dead node left long ago goes") {
    folder.write(".flowrun-lock", "@0123456789abcdef");
    folder.write(".flowrun-staging-1-2@0123456789abcdef/.flowrun-owner", "");
    for (const auto& entry : fs::recursive_directory_iterator(folder.path())) {
      fs::last_write_time(entry, fs::file_time_type::clock::now() - std::chrono::days(8));
    }
    folder.succeed({});
    CHECK(folder.contents() == published({}));
  }
}
