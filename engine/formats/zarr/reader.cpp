// Which array of a Zarr store an input means, and what OME-Zarr or xarray say of its axes, its
// scale and its numbers.
#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <set>

#include "core/text.hpp"
#include "formats/glob.hpp"
#include "formats/zarr/array.hpp"

namespace flowrun::formats {
namespace {

/// An OME-Zarr image lists its levels of resolution there, the finest first. Null for other nodes.
const nlohmann::json& multiscales_of(const ZarrNode& group) {
  const bool is_nested = group.attributes.contains("ome");
  return member(is_nested ? group.attributes["ome"] : group.attributes, "multiscales");
}

/// A path within a store, in one spelling: "a/b" for "/a//b/", and empty for its top.
std::string normal_key(const std::filesystem::path& path) {
  std::string key = ("/" / path / "").lexically_normal().relative_path();
  if (!key.empty()) key.pop_back();
  return key;
}

std::string folder_at(const std::string& store, const std::string& key) {
  return key.empty() ? store : (std::filesystem::path(store) / key).native();
}

/// The full resolution of each of a node's images, as keys from that node.
std::vector<std::string> finest_levels(const ZarrNode& group) {
  std::vector<std::string> keys;
  for (const nlohmann::json& image : multiscales_of(group))
    keys.push_back(normal_key(image.at("datasets").at(0).at("path").get<std::string>()));
  return keys;
}

/// The arrays at and below a key. An image counts as its full resolution, and its other levels and
/// labels only where `all` are wanted.
std::vector<std::string> arrays_below(const std::string& store, const std::string& top, bool all) {
  constexpr std::size_t most_nodes = 100'000;
  std::vector<std::string> arrays;
  std::set<std::filesystem::path> seen;
  std::error_code failure;
  for (std::vector waiting{top}; !waiting.empty();) {
    const std::filesystem::path key = std::move(waiting.back());
    waiting.pop_back();
    const ZarrNode node(folder_at(store, key));
    if (!seen.insert(std::filesystem::canonical(node.folder, failure)).second) continue;
    if (seen.size() > most_nodes)
      throw unreadable(store, "it has more than {} arrays and groups; name a `dataset`",
                       most_nodes);
    if (node.is_array) {
      arrays.push_back(key);
    } else if (!all && !multiscales_of(node).empty()) {
      for (const std::string& level : finest_levels(node))
        arrays.push_back(normal_key(key / level));
    } else {
      for (std::filesystem::directory_iterator entry(node.folder, failure), end; entry != end;
           entry.increment(failure)) {
        if (is_store(entry->path())) waiting.push_back(key / entry->path().filename());
      }
      if (failure) throw unreadable(node.folder, "{}", failure.message());
    }
  }
  std::ranges::sort(arrays, naturally_before);
  return arrays;
}

std::string chosen_array(const std::string& store, const InputSpec& spec) {
  const std::string top = normal_key(spec.dataset.value_or(""));
  if (!top.empty() && !is_store(folder_at(store, top))) {
    const std::vector<std::string> names = arrays_below(store, "", true);
    throw invalid("{} has no dataset '{}'; it has {}{}", store, *spec.dataset,
                  names == std::vector<std::string>{""} ? "one array, which needs no `dataset`"
                                                        : joined_first(names, 40),
                  did_you_mean(top, names));
  }
  const std::vector<std::string> names = arrays_below(store, top, false);
  if (names.size() == 1) return names.front();
  if (names.empty()) throw unreadable(folder_at(store, top), "it has no arrays");
  std::vector<Reading> readings;
  for (const std::string& name : names)
    readings.push_back({"dataset: " + yaml_text(name), "that array"});
  throw ambiguous(spec, readings, "{} has {} arrays, of which `dataset` chooses one",
                  folder_at(store, top), names.size());
}

/// A list of names, or of OME's objects that have one. It gives none where it does not suit.
std::string axis_letters(const nlohmann::json& axes, std::size_t rank) {
  static const std::map<std::string, char> letters{
      {"t", 'T'}, {"time", 'T'}, {"z", 'Z'}, {"c", 'C'}, {"channel", 'C'}, {"y", 'Y'}, {"x", 'X'}};
  if (!axes.is_array() || axes.size() != rank) return {};
  std::string names;
  for (const nlohmann::json& axis : axes) {
    char letter = 'Q';
    for (const auto* word : {&axis, &member(axis, "name"), &member(axis, "type")}) {
      const auto known = letters.find(word->is_string() ? lowercase(word->get<std::string>()) : "");
      if (known != letters.end() && names.find(known->second) == names.npos) letter = known->second;
    }
    names += letter;
  }
  // The last axes in space are ZYX, whatever they are called.
  std::string free = "ZYX";
  std::erase_if(free, [&](char letter) { return names.find(letter) != names.npos; });
  for (std::size_t axis = rank; axis-- > 0 && !free.empty();) {
    if (names[axis] != 'Q' || member(axes[axis], "type") != "space") continue;
    names[axis] = free.back();
    free.pop_back();
  }
  return names;
}

/// The product of the level's own scale and that of the whole image; NaN where one is unsound.
std::vector<double> scale_of(const nlohmann::json& image, const nlohmann::json& level,
                             std::size_t rank) {
  std::vector<double> scale(rank, 1);
  for (const auto* holder : {&level, &image}) {
    for (const nlohmann::json& step : member(*holder, "coordinateTransformations")) {
      if (member(step, "type") != "scale") continue;
      const nlohmann::json& factors = member(step, "scale");
      for (std::size_t axis = 0; axis < rank; ++axis) {
        const bool is_sound = factors.is_array() && factors.size() == rank &&
                              factors[axis].is_number() && factors[axis] > 0;
        scale[axis] *= is_sound ? factors[axis].get<double>() : NAN;
      }
    }
  }
  return scale;
}

Axes ome_axes(const nlohmann::json& image, const nlohmann::json& level, const Shape& shape) {
  const nlohmann::json& described = member(image, "axes");
  // The first two versions always had these five.
  if (described.is_null()) return {shape.size() == 5 ? "TCZYX" : ""};
  Axes axes{axis_letters(described, shape.size())};
  const std::size_t x = axes.names.find('X');
  if (x == axes.names.npos) return axes;
  const auto unit_of = [&](std::size_t axis) {
    const nlohmann::json& unit = member(described[axis], "unit");
    return unit.is_string() ? unit_name(unit.get<std::string>()) : "";
  };
  const std::vector<double> scale = scale_of(image, level, shape.size());
  axes.unit = unit_of(x);
  // A scale must always be given, so ones without a unit say nothing.
  if (axes.unit.empty() && std::ranges::all_of(scale, [](double step) { return step == 1; }))
    return axes;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const char name = axes.names[axis];
    const double step = name == 'C' || name == 'Q'
                            ? 1
                            : converted(scale[axis], unit_of(axis), name == 'T' ? "s" : axes.unit);
    axes.spacing.push_back(std::isnan(step) && shape[axis] == 1 ? 1 : step);
  }
  return axes;
}

/// From the image that has the array as a level. That may lie above the store that a job names,
/// and its metadata then counts as an input too.
Axes axes_of(const std::string& key, const ZarrNode& array, Reader& reader) {
  const std::filesystem::path own = "/" + normal_key(std::filesystem::absolute(array.folder));
  for (auto group = own.parent_path(); group.has_relative_path() && is_store(group);
       group = group.parent_path()) {
    const ZarrNode node(group);
    for (const nlohmann::json& image : multiscales_of(node)) {
      for (const nlohmann::json& level : image.at("datasets")) {
        if (group / normal_key(level.at("path").get<std::string>()) != own) continue;
        if (own.native().size() - group.native().size() > key.size() + 1)
          reader.linked_files.push_back(group / (node.version == 2 ? ".zattrs" : "zarr.json"));
        return ome_axes(image, level, reader.type.shape);
      }
    }
  }
  return {axis_letters(array.version == 2 ? member(array.attributes, "_ARRAY_DIMENSIONS")
                                          : member(array.metadata, "dimension_names"),
                       reader.type.shape.size())};
}

/// xarray spells the `_FillValue` of floats as the bytes of a float64 in base 64.
std::optional<long double> base64_number(std::string_view text) {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  if (text.size() != 12 || text.find_first_not_of(digits) != 11) return std::nullopt;
  Integer bits = 0;
  for (const char digit : text.substr(0, 11)) bits = 64 * bits + Integer(digits.find(digit));
  return std::bit_cast<double>(__builtin_bswap64(static_cast<std::uint64_t>(bits / 4)));
}

Packing packing_of(const ZarrNode& array, DType stored) {
  const auto attribute = [&](const char* name) {
    // In version 2, xarray has the fill value stand for `_FillValue`. Writers of images name their
    // dimensions for xarray too, and their 0 is a value like any other.
    const bool is_packed =
        array.attributes.contains("scale_factor") || array.attributes.contains("add_offset");
    const bool is_fill = std::string_view(name) == "_FillValue" && array.version == 2 &&
                         array.attributes.contains("_ARRAY_DIMENSIONS") &&
                         !array.attributes.contains(name) &&
                         (is_packed || member(array.metadata, "fill_value") != 0);
    const nlohmann::json& value =
        is_fill ? member(array.metadata, "fill_value") : member(array.attributes, name);
    Packing::Attribute found{value.is_null() ? 0 : sizeof(double)};
    found.text = value.is_string() ? value.get<std::string>() : value == true ? "true" : "";
    for (const nlohmann::json& item : value) {
      if (const auto number = json_number(item)) found.numbers.push_back(*number);
    }
    if (const auto number = base64_number(found.text)) found.numbers.push_back(*number);
    return found;
  };
  return {attribute, stored, array.folder};
}

Error unsound_metadata(const std::string& path, const nlohmann::json::exception& error) {
  const std::string_view cause = error.what();
  return unreadable(path, "its metadata is unsound: {:.200}", cause.substr(cause.find(' ') + 1));
}

ReaderPtr open_zarr(const std::string& path, const InputSpec& spec) try {
  const std::string key = chosen_array(path, spec);
  const ZarrNode array(folder_at(path, key));
  if (!array.is_array) throw unreadable(array.folder, "its image lists it, and it is no array");
  ReaderPtr reader = open_zarr_array(array);
  reader->axes = axes_of(key, array, *reader);
  // It takes two axes in space to be an image.
  const std::string& names = reader->axes.names;
  if (names.find_first_of("ZYX") == names.find_last_of("ZYX") && !spec.axes) reader->axes = {};
  if (spec.axes) {
    reader->axes.names.resize(reader->type.shape.size(), 'Q');
    reader = with_axes(std::move(reader), *spec.axes, path, spec);
  }
  const Packing packing = packing_of(array, reader->type.dtype);
  packing.require_choice(spec);
  return spec.decode == true ? packing.apply(std::move(reader), spec) : std::move(reader);
} catch (const nlohmann::json::exception& error) {
  throw unsound_metadata(path, error);
}

std::vector<std::string> zarr_datasets(const std::string& path) {
  std::vector<std::string> names = arrays_below(path, "", true);
  std::erase(names, "");
  return names;
}

}  // namespace

FLOWRUN_MODULE_FORMAT(zarr) = {
    .open = open_zarr,
    .objection = zarr_objection,
    .least_bytes = [](const ArrayType& type) { return type.bytes() / 256; },
    .datasets = zarr_datasets,
    .writes_in_any_order = true,
    .create_store = create_zarr};

}  // namespace flowrun::formats
