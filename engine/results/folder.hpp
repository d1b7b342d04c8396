// The output folder: results appear whole, and report.json always describes the files beside it.
//
// A report is JSON text: an object with "format", "status" and "outputs", the last a list of
// {"path": ..., "checksum": ...}. Faults of the disk are Errors with Status::error.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "results/exchange.hpp"

namespace flowrun::results {

/// What a run does to its output folder.
struct Access {
  std::vector<std::string> outputs;  ///< relative to the folder
  std::vector<std::string> inputs;   ///< wherever they lie; none is removed
  bool overwrite = false;
  /// Is shown each report whose results are at stake, and throws an Error for another job's.
  std::function<void(const std::string& report)> require_same_job = [](const std::string&) {};
};

/// Throws an Error with Status::invalid where publishing would replace another job's results, an
/// input, or a file that the folder's report does not list as it is. It changes nothing.
void require_room(const std::filesystem::path& folder, const Access& access);

/// Throws an Error where the folder's disk has less than that free. The folder need not exist.
void require_space(const std::filesystem::path& folder, std::int64_t bytes);

/// One run's files on their way into a folder. Whatever is not published goes with this object;
/// after a kill, the next run into the folder clears it away.
class Staging {
 public:
  /// Before the run: makes the folder, undoes what a killed run began there, and does what
  /// require_room does. A `remover` outlives this.
  Staging(std::filesystem::path folder, Access access, Remover* remover = nullptr);

  /// Where the run writes its outputs.
  [[nodiscard]] const std::filesystem::path& path() const { return staging_->path(); }

  /// Moves in the files that the report lists, and then the report. The unchanged files of the
  /// earlier report and of `failed/` go, once the new ones are on the disk. After an Error the
  /// earlier results are as they were, and publish_failure may follow.
  void publish(const std::string& report);

  /// The same under `failed/`; earlier results stay. An output whose place there is taken by
  /// an input or someone else's file is dropped, from the stored report too.
  void publish_failure(const std::string& report);

 private:
  std::filesystem::path folder_;
  Access access_;
  Checksums checksums_;
  std::optional<StagingFolder> staging_;
};

/// For a failure that left no Staging, such as a crash. Its inputs may not be known, so it replaces
/// only the report under `failed/`, and lists the files of that one as leftovers.
void publish_failure(const std::filesystem::path& folder, const Access& access,
                     const std::string& report);

/// Removes the report under `failed/` and its unchanged files. Does nothing where there is none.
void clear_failure(const std::filesystem::path& folder, const Access& access);

/// The text of `folder`/report.json, or nothing where there is none. Pass `folder`/failed for the
/// report of a failure since the last success.
std::optional<std::string> read_report(const std::filesystem::path& folder);

/// The first of the files that is not in the folder with its checksum, if any.
std::optional<std::string> first_damaged(const std::filesystem::path& folder, const Files& files);

/// Undoes what killed runs have left half done in the folder, and removes their files.
void tidy(const std::filesystem::path& folder);

}  // namespace flowrun::results
