#include "batch/trace_file.hpp"

#include "batch/failure.hpp"
#include "report/json.hpp"

namespace flowrun::batch {
namespace {

bool holds_something_else(const std::filesystem::path& path) {
  std::error_code unknown;
  if (!std::filesystem::is_regular_file(path, unknown)) return false;
  std::string opening;
  std::getline(std::ifstream(path), opening, '[');
  return !opening.empty() && opening + '[' != report::trace_opening;
}

}  // namespace

TraceFile::TraceFile(std::filesystem::path path, bool overwrite) : path_(std::move(path)) {
  if (!overwrite && holds_something_else(path_)) {
    throw invalid("--trace would replace {}, which is no trace; rename one, or pass --overwrite",
                  path_.string());
  }
  std::error_code told_by_open;
  std::filesystem::create_directories(path_.parent_path(), told_by_open);
  file_.open(path_);
  if (!file_) throw invalid("{}", system_failure("--trace cannot open " + path_.string()).what());
}

void TraceFile::add_task(const std::string& name, double start,
                         const std::vector<report::Span>& spans) {
  const double offset = (start - origin_) * 1000;
  spans_.push_back({name, "jobs", offset, (steady_seconds() - start) * 1000});
  for (const report::Span& span : spans) spans_.emplace_back(span).start += offset;
}

void TraceFile::close() {
  write_trace(file_, std::move(spans_));
  file_.close();
  if (!file_) throw system_failure("cannot write the trace " + path_.string());
}

}  // namespace flowrun::batch
