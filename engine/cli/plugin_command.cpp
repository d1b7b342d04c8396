// `flowrun plugin new` and `flowrun plugin test`.
#include <unistd.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <fstream>
#include <iterator>
#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/log.hpp"
#include "conformance/suite.hpp"
#include "core/machine.hpp"

namespace flowrun::cli {
namespace {

void require_backend_name(const std::string& name) {
  const auto allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_'; };
  if (name.empty() || name[0] == '-' || !std::ranges::all_of(name, allowed)) {
    throw invalid(
        "the folder's name becomes the backend's, and '{}' cannot; use letters, digits, - and _",
        name);
  }
  const auto shipped = installation_root() / "lib/flowrun" / fmt::format("libflowrun-{}.so", name);
  if (name == "auto" || name == "mixed" || std::filesystem::exists(shipped)) {
    throw invalid("flowrun already has a use for the name '{}'; choose another folder name", name);
  }
}

std::string skeleton_text(const char* file, const std::string& name) {
  const auto path = installation_root() / "share/flowrun/sdk/skeleton" / file;
  std::ifstream stream(path);
  if (!stream) throw cannot_run("{} is missing; install flowrun again", path.string());
  std::string text(std::istreambuf_iterator<char>(stream), {});
  boost::replace_all(text, "@NAME@", name);
  boost::replace_all(text, "@PREFIX@", installation_root().string());
  return text;
}

/// What the suite found on one device.
struct DeviceFindings {
  std::span<const conformance::Case> cases;
  std::vector<conformance::Finding> findings;

  [[nodiscard]] std::size_t count(conformance::Verdict verdict) const {
    return std::ranges::count(findings, verdict, &conformance::Finding::verdict);
  }

  /// Nothing is wrong, and something was computed.
  [[nodiscard]] bool conforms() const {
    bool computed = false;
    for (std::size_t i = 0; i < findings.size(); ++i) {
      computed |= cases[i].dtype && findings[i].verdict == conformance::Verdict::passed;
    }
    return computed && count(conformance::Verdict::wrong) == 0;
  }

  /// In the suite's order.
  [[nodiscard]] std::vector<std::string> primitives() const {
    std::vector<std::string> names;
    for (const conformance::Case& each : cases) {
      if (each.dtype && std::ranges::count(names, each.primitive) == 0) {
        names.push_back(each.primitive);
      }
    }
    return names;
  }

  /// Nothing where the primitive does not take the dtype.
  [[nodiscard]] std::optional<conformance::Verdict> verdict(const std::string& primitive,
                                                            DType dtype) const {
    std::optional<conformance::Verdict> gravest;
    for (std::size_t i = 0; i < findings.size(); ++i) {
      if (cases[i].primitive != primitive || cases[i].dtype != dtype) continue;
      gravest = std::max(gravest, std::optional(findings[i].verdict));
    }
    return gravest;
  }
};

void print_verdict_table(const DeviceFindings& found) {
  const auto print_row = [&](std::string_view heading, const auto& cell) {
    std::string row = fmt::format("{:9}", heading);
    for (const std::string& primitive : found.primitives())
      row += fmt::format("{:{}}", cell(primitive), std::max<std::size_t>(9, primitive.size() + 2));
    print(fmt::format("{}\n", row.erase(row.find_last_not_of(' ') + 1)));
  };
  print_row("", [](const std::string& primitive) { return primitive; });
  for (const DType dtype : all_dtypes) {
    print_row(name_of(dtype), [&](const std::string& primitive) {
      const auto verdict = found.verdict(primitive, dtype);
      return verdict ? conformance::name_of(*verdict) : "-";
    });
  }
}

/// Each fault, and each distinct reason for a refusal once.
void print_finding_details(const DeviceFindings& found) {
  std::vector<std::string> reasons;
  for (std::size_t i = 0; i < found.findings.size(); ++i) {
    const conformance::Finding& finding = found.findings[i];
    if (finding.detail.empty()) continue;
    if (finding.verdict != conformance::Verdict::wrong) {
      if (std::ranges::count(reasons, finding.detail) != 0) continue;
      reasons.push_back(finding.detail);
    }
    print(fmt::format("{}: {}\n{}\n\n", conformance::name_of(finding.verdict),
                      found.cases[i].name(), finding.detail));
  }
}

void print_findings(const std::string& name, const std::string& device,
                    const DeviceFindings& found) {
  using conformance::Verdict;
  print(fmt::format("{} on {}\n\n", name, device));
  print_finding_details(found);
  print_verdict_table(found);
  const std::size_t faults = found.count(Verdict::wrong);
  const char* conclusion = found.conforms() ? "conforms"
                           : faults == 0    ? "fails, since it refused every primitive"
                                            : "fails";
  print(fmt::format("\n{} {}: {} of {} cases passed, {} refused", name, conclusion,
                    found.count(Verdict::passed), found.cases.size(),
                    found.count(Verdict::refused)));
  print(fmt::format("{}\n", faults == 0 ? "" : fmt::format(", {} wrong", faults)));
}

void print_findings_as_json(const std::string& name, const std::string& device,
                            const DeviceFindings& found) {
  nlohmann::ordered_json line{
      {"backend", name}, {"device", device}, {"status", found.conforms() ? "ok" : "wrong"}};
  for (const std::string& primitive : found.primitives()) {
    for (const DType dtype : all_dtypes) {
      if (const auto verdict = found.verdict(primitive, dtype)) {
        line["primitives"][primitive][std::string(name_of(dtype))] = conformance::name_of(*verdict);
      }
    }
  }
  for (std::size_t i = 0; i < found.findings.size(); ++i) {
    line["cases"].push_back({{"name", found.cases[i].name()},
                             {"verdict", conformance::name_of(found.findings[i].verdict)},
                             {"detail", found.findings[i].detail}});
  }
  print(fmt::format("{}\n", line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)));
}

}  // namespace

int plugin_new_command(const std::filesystem::path& folder) {
  const std::filesystem::path whole = (std::filesystem::absolute(folder) / "").lexically_normal();
  const std::string name = whole.parent_path().filename().string();
  require_backend_name(name);
  const std::array files{"CMakeLists.txt", "backend.cpp"};
  for (const char* file : files) {
    if (exists(std::filesystem::symlink_status(folder / file))) {
      throw invalid("{} exists already; choose another folder", (folder / file).string());
    }
  }
  std::error_code failure;
  std::filesystem::create_directories(folder, failure);
  if (failure) throw cannot_run("cannot make {}: {}", folder.string(), failure.message());
  for (const char* file : files) {
    const std::string text = skeleton_text(file, name);
    if (!(std::ofstream(folder / file) << text << std::flush)) {
      throw cannot_run("cannot write {}: {}", (folder / file).string(), std::strerror(errno));
    }
  }
  print(
      fmt::format("Wrote the backend '{0}' into {1}. From there, build, test and use it:\n\n"
                  "  cmake -B build && cmake --build build\n"
                  "  flowrun plugin test build/libflowrun-{0}.so\n"
                  "  FLOWRUN_PLUGIN_PATH=\"$PWD/build\" flowrun JOB.yaml --backend {0}\n",
                  name, folder.string()));
  return 0;
}

int plugin_test_command(const std::filesystem::path& library, bool json) {
  const auto shipped =
      installation_root() / "lib/flowrun" / fmt::format("libflowrun-{}.so", library.string());
  const auto path = is_regular_file(library) ? absolute(library) : shipped;
  if (!is_regular_file(path)) {
    throw invalid(
        "{} is no file; name a plugin's library, such as build/libflowrun-NAME.so, or a shipped "
        "backend",
        library.string());
  }
  const conformance::Identity identity = conformance::identify(path);
  const std::vector<conformance::Case> cases = conformance::all_cases(conformance::Scale::full);
  const auto show_progress = [&](std::size_t done) {
    if (isatty(STDERR_FILENO) == 0) return;
    fmt::print(stderr, "\r\033[K{}", done < cases.size() ? cases[done].name() : "");
  };
  Status status = Status::ok;
  for (std::size_t device = 0; device < identity.devices.size(); ++device) {
    const DeviceFindings found{cases,
                               conformance::run_isolated(path, device, cases, show_progress)};
    (json ? print_findings_as_json : print_findings)(identity.name, identity.devices[device],
                                                     found);
    if (!found.conforms()) status = Status::wrong;
  }
  return static_cast<int>(status);
}

}  // namespace flowrun::cli
