#include "batch/request.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/machine.hpp"
#include "formats/checksum.hpp"
#include "results/lock.hpp"

namespace flowrun::batch {
namespace {

using nlohmann::json;
using ParamValues = std::vector<job::ParamValue>;

/// Each field but the job, once for writing and for reading.
void request_fields(const auto& field, auto& request) {
  field("action", request.action);
  field("params", request.params);
  field("backends", request.options.backends);
  field("device", request.options.device);
  field("timeout", request.options.timeout);
  field("memory", request.options.memory);
  field("runs", request.options.runs);
  field("overwrite", request.options.overwrite);
  field("cross_check", request.options.cross_check);
  field("sanitize", request.options.sanitize);
  field("resume", request.options.resume);
  field("wanted", request.options.wanted);
  field("keep_in", request.options.keep_in);
  field("given", request.options.given);
  field("directory", request.options.directory);
  field("traces", request.traces);
  field("is_summary", request.is_summary);
  field("folder", request.folder);
  field("point", request.point);
  field("sweep", request.sweep);
  field("command", request.command);
}

template <class Value>
json encoded(const Value& value) {
  return value;
}

template <class Value>
json encoded(const std::optional<Value>& value) {
  return value ? json(*value) : json();
}

json encoded(const job::ParamValue& param) {
  if (const auto* text = std::get_if<std::string>(&param.value)) return *text;
  if (const auto* items = std::get_if<ParamValues>(&param.value)) {
    json list = json::array();
    for (const job::ParamValue& item : *items) list.push_back(encoded(item));
    return list;
  }
  const auto& number = std::get<Number>(param.value);
  if (const auto* whole = std::get_if<Integer>(&number)) {
    return *whole < 0 ? json(static_cast<std::int64_t>(*whole))
                      : json(static_cast<std::uint64_t>(*whole));
  }
  const auto* flag = std::get_if<bool>(&number);
  return flag != nullptr ? json(*flag) : json(std::get<double>(number));
}

json encoded(const job::Params& params) {
  json list = json::array();
  for (const job::Param& param : params) {
    list.push_back({{"name", param.name},
                    {"value", encoded(param.value)},
                    {"written", param.value.written},
                    {"swept", param.swept},
                    {"file", param.where.file},
                    {"line", param.where.line}});
  }
  return list;
}

template <class Value>
void decode_into(const json& given, Value& value) {
  given.get_to(value);
}

template <class Value>
void decode_into(const json& given, std::optional<Value>& value) {
  if (!given.is_null()) value = given.get<Value>();
}

job::ParamValue decoded_value(const json& given) {
  if (given.is_string()) return {given.get<std::string>()};
  if (given.is_boolean()) return {Number{given.get<bool>()}};
  if (given.is_number_unsigned()) return {Number{Integer{given.get<std::uint64_t>()}}};
  if (given.is_number_integer()) return {Number{Integer{given.get<std::int64_t>()}}};
  if (!given.is_array()) return {Number{given.get<double>()}};
  ParamValues items;
  for (const json& item : given) items.push_back(decoded_value(item));
  return {std::move(items)};
}

void decode_into(const json& given, job::Params& params) {
  for (const json& param : given) {
    params.push_back({param.at("name"),
                      {param.at("file"), param.at("line")},
                      {decoded_value(param.at("value")).value, param.at("written")},
                      param.at("swept")});
  }
}

report::Value reported_value(const job::ParamValue& value) {
  if (const auto* number = std::get_if<Number>(&value.value)) return {*number};
  if (const auto* text = std::get_if<std::string>(&value.value)) return {*text};
  std::vector<report::Value> items;
  for (const auto& item : std::get<ParamValues>(value.value)) items.push_back(reported_value(item));
  return {items};
}

std::string time_now() {
  const auto now = std::chrono::system_clock::now();
  const auto microseconds = now.time_since_epoch() / std::chrono::microseconds(1);
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}.{:06}Z",
                     fmt::gmtime(std::chrono::system_clock::to_time_t(now)),
                     microseconds % 1'000'000);
}

}  // namespace

std::string encode(const Request& request, const std::shared_ptr<const JobFile>& sent) {
  json message;
  if (request.job != sent) {
    message["job"] = {{"path", request.job->path}, {"text", request.job->text}};
  }
  request_fields([&](const char* name, const auto& value) { message[name] = encoded(value); },
                 request);
  std::string bytes;
  json::to_cbor(message, bytes);
  return bytes;
}

Request decode(const std::string& bytes, const std::shared_ptr<const JobFile>& sent) {
  const json message = json::from_cbor(bytes);
  Request request{.job = sent};
  if (const auto job = message.find("job"); job != message.end()) {
    request.job =
        std::make_shared<JobFile>(JobFile{job->at("path").get<std::string>(), job->at("text")});
  }
  request_fields([&](const char* name, auto& value) { decode_into(message.at(name), value); },
                 request);
  return request;
}

report::Report first_report(const Request& request, const job::Job& job) {
  report::Report report{.job = job.path,
                        .point = request.point,
                        .description = job.description,
                        .is_summary = request.is_summary};
  for (const job::Param& param : params_with(job, request.params))
    report.params.push_back(reported(param));
  std::error_code unknown;
  report.provenance = {.version = std::string(version()),
                       .started = time_now(),
                       .host = results::host_name(),
                       .directory = std::filesystem::current_path(unknown),
                       .command = request.command,
                       .content = formats::checksum_of_bytes(job.essence + request.options.given)};
  if (!job.text.empty()) {
    report.provenance.sources = {
        {job.path, formats::checksum_of_bytes(job.text), 1, std::ssize(job.text), "job"}};
  }
  return report;
}

report::Param reported(const job::Param& param) {
  return {param.name, reported_value(param.value), param.swept, param.value.written};
}

}  // namespace flowrun::batch
