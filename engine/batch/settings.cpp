#include "batch/settings.hpp"

#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <cmath>
#include <sstream>

#include "core/error.hpp"
#include "core/text.hpp"

namespace flowrun::batch {
namespace {

/// Takes the number that `text` starts with off it.
template <class Value>
std::optional<Value> take_number(std::string_view& text) {
  Value value{};
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (failure != std::errc()) return std::nullopt;
  text.remove_prefix(static_cast<std::size_t>(end - text.data()));
  return value;
}

template <class Value>
std::optional<Value> whole_text_as(std::string_view text) {
  const auto value = take_number<Value>(text);
  return text.empty() ? value : std::nullopt;
}

std::optional<double> bytes_per(const std::string& unit) {
  if (unit.empty() || unit == "b") return 1;
  const auto power = std::string_view("kmgt").find(unit.front());
  const std::string rest = unit.substr(1);
  if (power == std::string_view::npos || !(rest.empty() || rest == "b" || rest == "ib")) return {};
  return std::pow(1024.0, power + 1);
}

}  // namespace

std::filesystem::path job_folder(const std::filesystem::path& job, const Settings& settings) {
  if (!settings.writes) return {};
  if (settings.out) return *settings.out;
  const std::filesystem::path stem = job.stem();
  return settings.out_root.value_or("results") /
         (stem == "." || stem == ".." ? job.filename() : stem);
}

Assignment parse_assignment(std::string_view text) {
  const auto equals = text.find('=');
  if (equals == 0 || equals == std::string_view::npos) {
    throw invalid("--set takes NAME=VALUE, such as sigma=2.5, not '{}'", text);
  }
  return {boost::trim_copy(std::string(text.substr(0, equals))),
          std::string(text.substr(equals + 1))};
}

std::vector<std::string> parse_backends(std::string_view text) {
  std::vector<std::string> names;
  std::istringstream list(std::string(text) + ',');
  for (std::string name; std::getline(list, name, ',');) {
    names.push_back(boost::trim_copy(name));
    if (names.back().empty()) {
      throw invalid("--backend takes names with commas between, such as opencl-gpu,eigen, not '{}'",
                    text);
    }
  }
  return names;
}

double parse_seconds(std::string_view text) {
  const double seconds = whole_text_as<double>(text).value_or(0);
  if (seconds > 0 && std::isfinite(seconds)) return seconds;
  throw invalid("--timeout takes a positive number of seconds, not '{}'", text);
}

std::int64_t parse_size(std::string_view text) {
  std::string_view unit = text;
  const double amount = take_number<double>(unit).value_or(0);
  const double bytes =
      amount * bytes_per(lowercase(boost::trim_copy(std::string(unit)))).value_or(0);
  if (bytes >= 1 && bytes < 0x1p62) return static_cast<std::int64_t>(bytes);
  throw invalid("--memory takes a size such as 512M or 1.5G, not '{}'", text);
}

int parse_runs(std::string_view text) {
  const int runs = whole_text_as<int>(text).value_or(0);
  if (runs < 1) throw invalid("--runs takes a whole number from 1 up, not '{}'", text);
  return runs;
}

Shard parse_shard(std::string_view text) {
  std::string_view rest = text;
  const auto index = take_number<std::int64_t>(rest);
  const auto count =
      rest.starts_with('/') ? whole_text_as<std::int64_t>(rest.substr(1)) : std::nullopt;
  if (index && count && *index >= 0 && *index < *count) return {*index, *count};
  throw invalid("--shard takes I/N with I from 0 to N - 1, such as 0/4, not '{}'", text);
}

std::vector<std::string> arguments_for(const std::vector<std::filesystem::path>& jobs,
                                       const Settings& settings) {
  std::vector<std::string> words;
  for (const std::filesystem::path& job : jobs) {
    const bool could_be_misread = job.string().starts_with('-') || !job.has_extension();
    words.push_back(could_be_misread ? "." / job : job);
  }
  const auto add = [&](std::string_view flag, const auto& value) {
    words.push_back(fmt::format("--{}={}", flag, value));
  };
  if (settings.out) add("out", settings.out->string());
  if (settings.out_root) add("out-root", settings.out_root->string());
  for (const Assignment& given : settings.assignments) add("set", given.name + '=' + given.value);
  if (!settings.backends.empty()) add("backend", joined(settings.backends, ","));
  if (settings.device) add("device", *settings.device);
  if (settings.timeout) add("timeout", *settings.timeout);
  if (settings.memory) add("memory", *settings.memory);
  if (settings.runs != 1) add("runs", settings.runs);
  if (settings.overwrite) words.emplace_back("--overwrite");
  if (settings.cross_check) words.emplace_back("--cross-check");
  if (settings.sanitize) words.emplace_back("--sanitize");
  if (settings.resume) words.emplace_back("--resume");
  return words;
}

}  // namespace flowrun::batch
