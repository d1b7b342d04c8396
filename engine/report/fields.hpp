// The fields of report.json. Each struct lists its own once, for writing and for reading.
#pragma once

#include <concepts>

#include "report/report.hpp"

namespace flowrun::report {

inline constexpr int format_version = 1;

/// A struct that is being read, or a constant one that is being written.
template <class Given, class Struct>
concept Of = std::same_as<std::remove_const_t<Given>, Struct>;

template <class Item>
concept Plain = std::is_arithmetic_v<Item> || std::same_as<Item, std::string>;

/// A list of these is an object.
template <class Item>
concept NamedValue = std::same_as<Item, Param> || std::same_as<Item, Metric>;

/// A text that is written as null where it is empty.
inline std::optional<std::string> or_null(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(text);
}
inline std::string& or_null(std::string& text) { return text; }

/// An Error without its status, which is the report's.
struct Fault {
  std::string message;
  std::string stage;
  std::string file;
  std::optional<int> line;
};

void fields(auto& field, Of<Fault> auto& fault) {
  field("message", fault.message);
  field("stage", or_null(fault.stage));
  field("file", or_null(fault.file));
  field("line", fault.line);
}

void fields(auto& field, Of<Skipped> auto& skipped) {
  field("backend", skipped.backend);
  field("reason", skipped.reason);
  field("by_choice", skipped.by_choice);
}

void fields(auto& field, Of<Range> auto& range) {
  field("policy", range.policy);
  field("global", range.global);
  field("local", range.local);
  field("launched", range.launched);
  field("reason", range.reason);
}

void fields(auto& field, Of<Trial> auto& trial) {
  field("values", trial.values);
  field("status", trial.status);
  field("time_ms", trial.time_ms);
  field("message", trial.message);
}

void fields(auto& field, Of<Tuning> auto& tuning) {
  field("chosen", tuning.chosen);
  field("candidates", tuning.candidates);
  field("remembered", tuning.remembered);
  field("trials", tuning.trials);
}

void fields(auto& field, Of<Milliseconds> auto& time) {
  field("compile", time.compile);
  field("transfer", time.transfer);
  field("run", time.run);
  field("read", time.read);
}

void fields(auto& field, Of<DeviceShare> auto& share) {
  field("device", share.name);
  field("driver", share.driver);
  field("items", share.items);
  field("inexact", share.inexact);
}

void fields(auto& field, Of<ArrayType> auto& type) {
  field("dtype", type.dtype);
  field("shape", type.shape);
}

void fields(auto& field, Of<Stage> auto& stage) {
  std::vector<std::string> device_names;
  for (const DeviceShare& share : stage.devices) device_names.push_back(share.name);
  field("name", stage.name);
  field("backend", or_null(stage.backend));
  field("mode", or_null(stage.mode));
  field("devices", device_names);
  field("shares", stage.devices);
  field("reason", stage.reason);
  field("skipped", stage.skipped);
  field("range", stage.range);
  field("tuning", stage.tuning);
  field("fused_into", or_null(stage.fused_into));
  field("batching", or_null(stage.batching));
  field("uses", stage.uses);
  field("results", stage.results);
  field("launches", stage.launches);
  field("iterations", stage.iterations);
  field("used_equivalent", stage.used_equivalent);
  field("reused", stage.reused);
  field("time_ms", stage.time_ms);
  field("bytes_touched", stage.bytes_touched);
  field("bytes_transferred", stage.bytes_transferred);
}

void fields(auto& field, Of<Pass> auto& pass) {
  field("stages", pass.stages);
  field("extent", pass.extent);
  field("chunk", pass.chunk);
  field("along", pass.along);
}

void fields(auto& field, Of<Memory> auto& memory) {
  field("budget_bytes", memory.budget_bytes);
  field("planned_peak_bytes", memory.planned_peak_bytes);
  field("process_peak_bytes", memory.process_peak_bytes);
  field("passes", memory.passes);
}

void fields(auto& field, Of<Validation> auto& validation) {
  field("name", validation.name);
  field("passed", validation.passed);
  field("mismatches", validation.mismatches);
  field("message", validation.message);
}

void fields(auto& field, Of<File> auto& file) {
  field("path", file.path);
  field("checksum", file.checksum);
  field("nan", file.nan);
  field("infinite", file.infinite);
  field("text_columns", file.text_columns);
  field("bool_columns", file.bool_columns);
}

void fields(auto& field, Of<Source> auto& source) {
  field("path", source.path);
  field("checksum", source.checksum);
  field("files", source.files);
  field("bytes", source.bytes);
  field("role", source.role);
}

void fields(auto& field, Of<PluginVersion> auto& plugin) {
  field("name", plugin.name);
  field("version", plugin.version);
}

void fields(auto& field, Of<Provenance> auto& provenance) {
  field("version", provenance.version);
  field("started", provenance.started);
  field("host", provenance.host);
  field("directory", provenance.directory);
  field("command", provenance.command);
  field("sources", provenance.sources);
  field("fingerprint", provenance.fingerprint);
  field("content", provenance.content);
  field("globs", provenance.globs);
  field("plugins", provenance.plugins);
}

void fields(auto& field, Of<Span> auto& span) {
  field("name", span.name);
  field("activity", span.activity);
  field("start_ms", span.start);
  field("duration_ms", span.duration);
}

void fields(auto& field, Of<Report> auto& report) {
  field("job", report.job);
  field("point", or_null(report.point));
  field("description", report.description);
  field("status", report.status);
  field("error", report.error);
  field("warnings", report.warnings);
  field("is_summary", report.is_summary);
  field("resumed", report.resumed);
  field("rerun_reason", or_null(report.rerun_reason));
  field("explanation", or_null(report.explanation));
  field("seconds", report.seconds);
  field("params", report.params);
  field("metrics", report.metrics);
  field("stages", report.stages);
  field("validations", report.validations);
  field("outputs", report.outputs);
  field("inputs", report.inputs);
  field("derived", report.derived);
  field("memory", report.memory);
  field("timeline", report.timeline);
  field("provenance", report.provenance);
}

}  // namespace flowrun::report
