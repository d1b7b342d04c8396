#include "source/oclgrind_log.hpp"

#include <algorithm>
#include <array>
#include <flowrun/status.hpp>

#include "source/lines.hpp"

namespace flowrun::opencl {
namespace {

bool has_phrase(std::string_view text, std::string_view phrase) {
  return text.find(phrase) != std::string_view::npos;
}

/// What stands after `opening`, up to `closing` or the end.
std::string text_between(std::string_view text, std::string_view opening,
                         std::string_view closing) {
  if (!has_phrase(text, opening)) return "";
  text.remove_prefix(text.find(opening) + opening.size());
  return std::string(text.substr(0, text.find(closing)));
}

std::string fault_named_by(std::string_view headline) {
  static constexpr std::array<std::array<std::string_view, 2>, 11> faults{{
      {"Write-write data race", "write-write data race"},
      {"Read-write data race", "read-write data race"},
      {"Invalid read of", "read out of bounds"},
      {"Invalid write of", "write out of bounds"},
      {"Index (", "index out of bounds in an array of fixed size"},
      {"Uninitialized value written to private", incomplete_struct},
      {"Uninitialized value written", "uninitialised value written"},
      {"Uninitialized address", "uninitialised index"},
      {"Controlflow depends", "branch on an uninitialised value"},
      {"Work-group divergence detected (barrier)", "divergent barrier"},
      {"Work-group divergence detected (async", "divergent asynchronous copy"},
  }};
  for (const auto& [beginning, name] : faults) {
    if (headline.starts_with(beginning)) return std::string(name);
  }
  return std::string(headline.substr(0, headline.find(" address 0x")));
}

OclgrindReport report_opened_by(std::string_view headline) {
  OclgrindReport report{.fault = fault_named_by(headline), .sides = {{}}};
  if (report.fault == incomplete_struct) return report;  // the address is where it comes from
  if (headline.starts_with("Index (")) {
    report.remark = "at index " + text_between(headline, "(", ")") + " of " +
                    text_between(headline, "size (", ")");
  }
  if (const std::size_t at = headline.find(" memory address 0x"); at != headline.npos) {
    const std::string_view before = headline.substr(0, at);
    report.space = before.substr(before.rfind(' ') + 1);
    report.address = std::stoull(text_between(headline, "0x", " "), nullptr, 16);
  }
  return report;
}

void add_detail(OclgrindReport& report, std::string_view line) {
  if (line.starts_with("\tSecond entity")) report.sides.emplace_back();
  OclgrindReport::Side& side = report.sides.back();
  if (line.starts_with("\t  ")) {
    if (side.instruction.empty()) side.instruction = line;
  } else if (line.starts_with("\tAt line ")) {
    if (side.line != 0) return;
    side.line = std::stoul(text_between(line, "At line ", " "));
    side.file = text_between(line.substr(0, line.rfind(':')), " of ", "\n");
  } else if (has_phrase(line, "Global(")) {
    if (side.work_item.empty()) side.work_item = "(" + text_between(line, "Global(", ")") + ")";
  } else if (line.starts_with("\tWork-group: ")) {
    report.remark = "in work-group " + text_between(line, ": ", "\n");
  } else if (line.starts_with("\tOnly ")) {
    report.remark += ", only " + text_between(line, "Only ", " executed") + " reach it";
  }
}

bool is_compare_and_swap(const OclgrindReport& report) {
  const auto does = [&](std::string_view operation) {
    return std::ranges::any_of(report.sides, [&](const OclgrindReport::Side& side) {
      return has_phrase(side.instruction, operation);
    });
  };
  return report.sides.size() == 2 && does("= load ") &&
         (does("_cmpxchg") || does("_compare_exchange"));
}

}  // namespace

void read_oclgrind_log(std::istream& log, const std::function<void(const OclgrindReport&)>& take) {
  std::optional<OclgrindReport> report;
  const auto close_report = [&] {
    if (report && !is_compare_and_swap(*report)) take(*report);
  };
  for (std::string line; std::getline(log, line);) {
    if (trimmed(line).empty()) continue;
    if (line.starts_with("OCLGRIND FATAL ERROR")) {
      std::getline(log, line);
      throw sdk::Failed("Oclgrind cannot simulate this kernel: " + line);
    }
    if (line.starts_with('\t')) {
      if (report) add_detail(*report, line);
    } else {
      close_report();
      report = report_opened_by(line);
    }
  }
  close_report();
}

}  // namespace flowrun::opencl
