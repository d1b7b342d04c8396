#include "results/listing.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/error.hpp"

namespace flowrun::results {

using Json = nlohmann::ordered_json;

std::optional<Listing> listing_of(const std::string& report) {
  Listing listing;
  bool in_outputs = false;
  bool is_sound = true;
  // Each entry is taken out as it is parsed, so that a long list never stands in memory as JSON.
  const auto take = [&](int depth, Json::parse_event_t event, const Json& value) {
    if (depth == 1 && event == Json::parse_event_t::key) {
      in_outputs = value == "outputs";
      return in_outputs || value == "format" || value == "status";
    }
    if (!in_outputs || depth != 2 || event != Json::parse_event_t::object_end) return true;
    listing.push_back(
        {value.at("path").get<std::string>(), value.at("checksum").get<std::string>()});
    is_sound = is_sound && formats::path_objection(listing.back().path).empty();
    return false;
  };
  try {
    const Json rest = Json::parse(report, take);
    is_sound = is_sound && rest.contains("format") && rest.contains("status") &&
               rest.at("outputs") == Json::array();
  } catch (const Json::exception&) {
    return std::nullopt;
  }
  return is_sound ? std::optional(std::move(listing)) : std::nullopt;
}

std::vector<std::string> paths_in(const Listing& listing) {
  std::vector<std::string> paths;
  paths.reserve(listing.size());
  for (const auto& file : listing) paths.push_back(file.path);
  return paths;
}

std::string without_outputs(const std::string& report,
                            const std::unordered_set<std::string>& paths) {
  Json parsed = Json::parse(report);
  std::erase_if(parsed.at("outputs").get_ref<Json::array_t&>(), [&](const Json& file) {
    return paths.contains(file.at("path").get<std::string>());
  });
  return parsed.dump(2) + '\n';
}

void require_listable(const std::string& path) {
  if (std::ranges::all_of(path, [](unsigned char letter) { return letter < 0x80; })) return;
  const Json name = path;
  if (name.dump(-1, ' ', false, Json::error_handler_t::replace) ==
      name.dump(-1, ' ', false, Json::error_handler_t::ignore)) {
    return;
  }
  throw invalid(
      "the name of the output {} is not UTF-8 text; rename the file that it is named after", path);
}

}  // namespace flowrun::results
