#include "oclgrind.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <flowrun/dtype.hpp>
#include <flowrun/status.hpp>
#include <functional>

#include "discovery/drivers.hpp"
#include "source/analysis.hpp"
#include "source/launch.hpp"
#include "source/oclgrind.hpp"
#include "source/unit.hpp"

namespace flowrun::opencl {
namespace {

constexpr std::string_view incomplete_struct = "struct with an uninitialised member written";

/// One report of the log.
struct OclgrindReport {
  /// A race has two.
  struct Side {
    std::string work_item;
    std::string instruction;
    std::string file;
    unsigned line = 0;
  };
  std::string fault;
  std::string space;  ///< "global", "local", "constant" or "private", with an address
  std::optional<std::uint64_t> address;
  std::vector<Side> sides;
  std::string remark;
};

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

/// Leaves out what is no fault: the first read of a compare-and-swap loop. Throws sdk::Failed where
/// Oclgrind gave up on the kernel.
void read_oclgrind_log(std::istream& log, const std::function<void(const OclgrindReport&)>& take) {
  std::optional<OclgrindReport> report;
  const auto close_report = [&] {
    if (report && !is_compare_and_swap(*report)) take(*report);
  };
  for (std::string line; std::getline(log, line);) {
    if (line.find_first_not_of(" \t\r") == std::string::npos) continue;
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

/// Its package registers no .icd file, which keeps it from other programs.
std::vector<std::string> oclgrind_libraries() {
  const std::string name = "liboclgrind-rt-icd.so";
  std::vector<std::string> libraries{name};
  for (const char* folder : {"/usr/lib/oclgrind/", "/usr/lib64/oclgrind/", "/usr/local/lib/"}) {
    libraries.push_back(folder + name);
  }
  for (const Driver& driver : registered_drivers().drivers) {
    if (driver.library.ends_with(name)) libraries.push_back(driver.library);
  }
  return libraries;
}

cl_device_id find_oclgrind() {
  for (const std::string& library : oclgrind_libraries()) {
    try {
      cl_device_id device = nullptr;
      for (cl_platform_id platform : platforms_of(library)) {
        check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr), "find Oclgrind");
        return device;
      }
    } catch (const sdk::Failed&) {
      continue;
    }
  }
  // A refusal would let the stage's `equivalent` run, and pass for a clean result.
  throw sdk::Failed(
      "--sanitize needs Oclgrind, which is not installed; install it with `sudo apt install "
      "oclgrind`, or put liboclgrind-rt-icd.so on LD_LIBRARY_PATH");
}

/// The real device's limits have chosen the launch, so the simulator's own are out of the way.
void configure_oclgrind(const std::string& log, bool tracks_values) {
  for (const auto& [name, value] : {std::pair("OCLGRIND_LOG", log.c_str()),
                                    {"OCLGRIND_DATA_RACES", "1"},
                                    {"OCLGRIND_UNINITIALIZED", tracks_values ? "1" : "0"},
                                    {"OCLGRIND_MAX_ERRORS", "2000000000"},
                                    {"OCLGRIND_MAX_WGSIZE", "8192"},
                                    {"OCLGRIND_GLOBAL_MEM_SIZE", "2000000000"},
                                    {"OCLGRIND_CONSTANT_MEM_SIZE", "2000000000"},
                                    {"OCLGRIND_LOCAL_MEM_SIZE", "2000000000"}}) {
    setenv(name, value, /*replace=*/1);
  }
  unsetenv("OCLGRIND_QUICK");
  unsetenv("OCLGRIND_INTERACTIVE");
}

bool has_three_vectors(std::string_view text) {
  for (const char* name : {"char3", "short3", "int3", "long3", "half3", "float3", "double3"}) {
    if (text.find(name) != text.npos) return true;
  }
  return false;
}

/// The items of the parenthesis that `tokens` starts with.
int items_in(std::span<const Token> tokens) {
  int items = 1;
  int depth = 0;
  for (const Token& token : tokens) {
    depth += static_cast<int>(token == "(") - static_cast<int>(token == ")");
    if (depth == 0) break;
    if (depth == 1 && token == ",") ++items;
  }
  return items;
}

/// Whether a literal has fewer items than elements, as `(float4)(xy, zw)` has.
bool joins_vectors(const Declaration& declaration) {
  const Tokens& tokens = declaration.tokens;
  for (std::size_t at = 1; at + 2 < tokens.size(); ++at) {
    if (tokens[at - 1] != "(" || tokens[at + 1] != ")" || tokens[at + 2] != "(") continue;
    const int items = items_in(std::span(tokens).subspan(at + 2));
    for (const int width : {3, 4, 8, 16}) {
      if (items > 1 && items < width && tokens[at].ends_with(std::to_string(width))) return true;
    }
  }
  return false;
}

/// Turns reports into findings, by the names of the kernel's parameters.
struct FindingMaker {
  const Signature& signature;
  SourceLines lines;
  std::vector<std::uint64_t> addresses;  ///< per parameter; 0 for all but the arrays
  const flowrun_finding_list& findings;

  /// The top 16 bits of an address number its buffer; a stray one is nearest to its own.
  static std::uint64_t buffer_at(std::uint64_t address) {
    return (address + (std::uint64_t{1} << 47)) >> 48 << 48;
  }

  [[nodiscard]] std::uint32_t parameter_of(const OclgrindReport& report,
                                           std::string_view line) const {
    if (!report.address || report.space == "private") return FLOWRUN_NONE;
    if (report.space != "local") {
      const auto found = std::ranges::find(addresses, buffer_at(*report.address));
      return found == addresses.end() || *found == 0 ? FLOWRUN_NONE : found - addresses.begin();
    }
    // Local memory is placed anew for each work-group, so only the line can tell.
    const Tokens words = tokenize(line);
    std::vector<std::uint32_t> named;
    for (std::uint32_t index = 0; index < addresses.size(); ++index) {
      const Parameter& parameter = signature.parameters[index];
      if (parameter.space == CL_KERNEL_ARG_ADDRESS_LOCAL &&
          std::ranges::count(words, parameter.name) > 0) {
        named.push_back(index);
      }
    }
    return named.size() == 1 ? named[0] : FLOWRUN_NONE;
  }

  void operator()(const OclgrindReport& report) const {
    const OclgrindReport::Side& first = report.sides.front();
    const OclgrindReport::Side other =
        report.sides.size() > 1 ? report.sides[1] : decltype(other){};
    const SourceLine* line = lines.find(first.file, first.line);
    const std::uint32_t parameter = parameter_of(report, line != nullptr ? line->text : "");
    const bool is_unnamed = parameter == FLOWRUN_NONE && report.address;
    const std::string fault =
        is_unnamed ? fmt::format("{} in {} memory", report.fault, report.space) : report.fault;
    const std::uint64_t address = report.address.value_or(0);
    const flowrun_finding finding{.size = sizeof finding,
                                  .parameter = parameter,
                                  .fault = fault.c_str(),
                                  .file = first.file.c_str(),
                                  .line = first.line,
                                  .other_line = other.line,
                                  .byte = static_cast<std::int64_t>(address - buffer_at(address)),
                                  .work_item = first.work_item.c_str(),
                                  .other_work_item = other.work_item.c_str(),
                                  .remark = report.remark.c_str()};
    findings.add(findings.self, &finding);
  }
};

}  // namespace

std::optional<std::string_view> untrackable_feature(const Analysis& analysis) {
  for (const char* name : {"sincos", "fract", "modf", "frexp", "remquo", "lgamma_r"}) {
    if (analysis.mentions(name)) return name;
  }
  if (std::ranges::any_of(analysis.reached(), joins_vectors)) return "a literal that joins vectors";
  return {};
}

Oclgrind& Oclgrind::suited_to(const Analysis& analysis) {
  static std::array<Oclgrind*, 2> instances{};  // like a Device, never destroyed
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const bool tracks_values = !untrackable_feature(analysis);
  Oclgrind*& instance = instances.at(tracks_values ? 1 : 0);
  if (instance == nullptr) instance = new Oclgrind(tracks_values);
  return *instance;
}

Oclgrind::Oclgrind(bool tracks_values)
    : description_{.size = sizeof description_,
                   .mode = FLOWRUN_MODE_CPU,
                   .name = "Oclgrind Simulator",
                   .driver = "Oclgrind"} {
  std::FILE* log = std::tmpfile();
  if (log == nullptr) throw sdk::Failed("could not make a temporary file for Oclgrind's log");
  const std::string path = fmt::format("/proc/self/fd/{}", fileno(log));
  configure_oclgrind(path, tracks_values);
  device_ = std::make_unique<Device>(find_oclgrind());
  log_.open(path);
  cl_int code = CL_SUCCESS;
  queue_.reset(clCreateCommandQueue(device_->context(), device_->id(), 0, &code));
  check(code, "open Oclgrind");
  locator_ = compile(
      {"kernel void locate(global char* buffer, global ulong* at) { *at = (ulong)buffer; }", ""},
      "locate");
}

OwnedKernel Oclgrind::compile(const Unit& unit, const std::string& entry) {
  const std::scoped_lock lock(mutex_);
  // Optimised code reads ahead and copies padding, which would count as faults.
  const Build build = device_->compile(unit.text, unit.options + " -cl-opt-disable");
  if (!build.program) throw sdk::Failed("Oclgrind cannot compile this kernel: " + build.log);
  return kernel_named(build, entry);
}

// Only a write marks memory as initialised; the marks of a freed buffer outlive it otherwise.
OwnedMemory Oclgrind::new_buffer(std::size_t bytes, const void* content) {
  cl_int code = CL_SUCCESS;
  OwnedMemory buffer(clCreateBuffer(device_->context(), CL_MEM_READ_WRITE, bytes, nullptr, &code));
  check(code, "allocate in Oclgrind");
  check(clEnqueueWriteBuffer(queue_.get(), buffer.get(), CL_TRUE, 0, bytes, content, 0, nullptr,
                             nullptr),
        "copy to Oclgrind");
  return buffer;
}

void Oclgrind::read(cl_mem buffer, std::size_t bytes, void* into) {
  check(clEnqueueReadBuffer(queue_.get(), buffer, CL_TRUE, 0, bytes, into, 0, nullptr, nullptr),
        "copy from Oclgrind");
}

void Oclgrind::execute(cl_kernel kernel, const Range& range) {
  check(clEnqueueNDRangeKernel(queue_.get(), kernel, range.rank, range.offset.data(),
                               range.global.data(), range.local.data(), 0, nullptr, nullptr),
        "launch a kernel in Oclgrind");
  check(clFinish(queue_.get()), "run a kernel in Oclgrind");
}

std::uint64_t Oclgrind::address_of(cl_mem buffer) {
  cl_ulong address = 0;
  const OwnedMemory answer = new_buffer(sizeof address, &address);
  cl_uint index = 0;
  for (cl_mem argument : {buffer, answer.get()}) {
    check(clSetKernelArg(locator_.get(), index++, sizeof(cl_mem), &argument), "set an argument");
  }
  execute(locator_.get(), {});
  read(answer.get(), sizeof address, &address);
  return address;
}

void Oclgrind::run(Context& context, cl_kernel kernel, const Unit& unit, const Signature& signature,
                   Images& images, const Range& range, const flowrun_launch& launch) {
  const std::scoped_lock lock(mutex_);
  const auto& detail = *static_cast<const flowrun_source_launch*>(launch.detail);
  const std::size_t count = signature.parameters.size();
  const auto first_byte = [&](std::size_t index) {
    return start_of(signature.parameters[index], launch.bindings[index], detail.arguments[index]);
  };
  FindingMaker make_finding{signature, SourceLines(unit.text), std::vector<std::uint64_t>(count),
                            *detail.findings};
  // Buffers of the exact sizes make each stray access a finding.
  std::vector<std::byte> content;
  std::vector<OwnedMemory> buffers;
  std::vector<cl_mem> arrays(count);
  for (std::size_t index = 0; index < count; ++index) {
    const std::uint64_t bytes = detail.arguments[index].bytes;
    if (!signature.parameters[index].is_array() || bytes == 0) continue;
    content.resize(bytes);
    context.download(content.data(), memory_of(launch.bindings[index]), first_byte(index), bytes);
    arrays[index] = buffers.emplace_back(new_buffer(bytes, content.data())).get();
    make_finding.addresses[index] = address_of(arrays[index]);
  }
  set_source_arguments(kernel, signature, detail, arrays);
  const std::vector<std::uint64_t> starts(signature.parameters.size());
  images.load({queue_.get()}, kernel, detail, arrays, starts);

  const auto start = std::chrono::steady_clock::now();
  log_.clear();
  log_.seekg(0, std::ios::end);
  execute(kernel, range);
  images.store({queue_.get()}, detail, arrays, starts);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  if (launch.seconds != nullptr) *launch.seconds += taken.count();
  read_oclgrind_log(log_, [&](const OclgrindReport& report) {
    // Oclgrind takes the fourth element of a 3-vector for a member that was left out.
    if (report.fault != incomplete_struct || !has_three_vectors(unit.text)) make_finding(report);
  });

  for (std::size_t index = 0; index < count; ++index) {
    if (arrays[index] == nullptr || signature.parameters[index].is_const()) continue;
    content.resize(detail.arguments[index].bytes);
    read(arrays[index], content.size(), content.data());
    context.upload(memory_of(launch.bindings[index]), first_byte(index), content.data(),
                   content.size());
  }
}

}  // namespace flowrun::opencl
