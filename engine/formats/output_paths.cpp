// Which names an output may have.
#include <climits>
#include <unordered_set>

#include "core/error.hpp"
#include "formats/output.hpp"

namespace flowrun::formats {
namespace {

std::string normal_path(const std::string& path) {
  const bool is_normal =
      !path.starts_with('.') && path.find("/.") == path.npos && path.find("//") == path.npos;
  return is_normal ? path : std::filesystem::path(path).lexically_normal().string();
}

}  // namespace

std::string path_objection(std::string_view path) {
  const std::string_view top = path.substr(0, path.find('/'));
  if (path.starts_with('/') || top == "..") {
    return "is outside the output folder; give a path within it, and choose the folder with --out";
  }
  if (path.empty() || path == "." || path.ends_with('/') || path.find('\0') != path.npos) {
    return "is not the name of a file";
  }
  if (top == "failed" || top == "summary.csv" || top.starts_with("report.") ||
      top.starts_with(".flowrun")) {
    return "has a reserved name (failed/, report.*, summary.csv, .flowrun*); choose another";
  }
  for (const std::filesystem::path& name : std::filesystem::path(path)) {
    if (name == ".." || name == ".") return "is not in its normal spelling";
    if (name.native().size() > NAME_MAX) return "has a name of more than 255 bytes";
  }
  return {};
}

void check_output_paths(const std::vector<std::string>& paths) {
  std::unordered_set<std::string> files;
  for (const std::string& path : paths) {
    std::string normal = normal_path(path);
    if (const std::string objection = path_objection(normal); !objection.empty()) {
      throw invalid("the output {} {}", path, objection);
    }
    if (!files.insert(std::move(normal)).second) {
      throw invalid(
          "the output {} would be written twice; give each file its own name, for "
          "instance with ${{index}}",
          path);
    }
  }
  for (const std::string& file : files) {
    for (auto slash = file.find('/'); slash != file.npos; slash = file.find('/', slash + 1)) {
      if (files.contains(file.substr(0, slash))) {
        throw invalid("the output {} is also the folder of {}", file.substr(0, slash), file);
      }
    }
  }
}

std::vector<std::string> paths_of(const OutputSpec& spec) {
  std::vector<std::string> paths = spec.item_paths.value_or(std::vector{spec.path});
  for (std::string& path : paths) path = normal_path(path);
  return paths;
}

}  // namespace flowrun::formats
