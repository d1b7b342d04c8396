// The output folder: results appear whole, and report.json always describes the files beside it.
//
// A report is JSON text: an object with "format", "status" and "outputs", the last a list of
// {"path": ..., "checksum": ...}. Faults of the disk are Errors with Status::error.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "results/remover.hpp"

namespace flowrun::results {

/// Throws an Error with Status::invalid where publishing `paths` would replace a file that the
/// folder's report does not list, or that has changed since. Changes nothing, so it suits `check`.
void require_room(const std::filesystem::path& folder, const std::vector<std::string>& paths,
                  bool overwrite);

/// Throws an Error where the folder's disk has less than that free. The folder need not exist.
void require_space(const std::filesystem::path& folder, std::int64_t bytes);

/// One run's files on their way into a folder. Whatever is not published goes with this object;
/// after a kill, the next run into the folder clears it away.
class Staging {
 public:
  /// Before the run: makes the folder, undoes what a killed run began there, and does what
  /// require_room does. `paths` are the outputs that the run will write. A `remover` outlives this.
  Staging(const std::filesystem::path& folder, const std::vector<std::string>& paths,
          bool overwrite, Remover* remover = nullptr);
  ~Staging();
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;

  /// Where the run writes its outputs.
  [[nodiscard]] const std::filesystem::path& path() const;

  /// Moves in the files that the report lists, and then the report. The unchanged files of the
  /// earlier report and of `failed/` go, except those that are among this run's `input_files`.
  /// After an Error the earlier results are as they were, and publish_failure may follow.
  void publish(const std::string& report, const std::vector<std::string>& input_files = {});

  /// The same under `failed/`; earlier results stay. An output whose place there is taken by
  /// someone else's file is dropped, from the stored report too.
  void publish_failure(const std::string& report);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// For a failure that left no Staging, such as a crash. The report lists no outputs.
void publish_failure(const std::filesystem::path& folder, const std::string& report);

/// Removes the report under `failed/` and its unchanged files. Does nothing where there is none.
void clear_failure(const std::filesystem::path& folder);

/// The text of `folder`/report.json, or nothing where there is none. Pass `folder`/failed for the
/// report of a failure since the last success.
std::optional<std::string> read_report(const std::filesystem::path& folder);

/// Whether every file that the report lists is in the folder with its checksum. Also clears away
/// what killed runs left there.
bool is_intact(const std::filesystem::path& folder, const std::string& report);

/// Replaces a reserved file, such as summary.csv or report.html, in one step. `make_text` runs
/// under the folder's lock, so of several shards the last to write has also seen the most.
void rewrite(const std::filesystem::path& folder, const std::string& name,
             const std::function<std::string()>& make_text);

}  // namespace flowrun::results
