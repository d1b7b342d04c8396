#include "formats/registry.hpp"

#include <dlfcn.h>

#include <algorithm>

#include "core/machine.hpp"
#include "core/text.hpp"

namespace flowrun::formats {
namespace {

/// The module stays loaded, since its readers and writers may be anywhere.
const Format& load_module(std::string_view name) {
  const auto path = installation_root() / "lib/flowrun" / fmt::format("format-{}.so", name);
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = module == nullptr ? nullptr : dlsym(module, "flowrun_format");
  if (entry == nullptr) {
    throw cannot_run("cannot load the {} format: {}; reinstall flowrun", name, dlerror());
  }
  return *reinterpret_cast<ModuleEntry>(entry)();
}

const Format& tiff_format() {
  static const Format& format = load_module("tiff");
  return format;
}

const Format& hdf5_format() {
  static const Format& format = load_module("hdf5");
  return format;
}

const std::vector<KnownFormat>& known_formats() {
  static const std::vector<std::string> table_keys{"column",  "skip",  "rows",    "separator",
                                                   "decimal", "blank", "missing", "encoding"};
  static const std::vector<KnownFormat> formats{
      {"a .npy file", {"npy"}, {}, Mapping::nothing, npy_format},
      {"a text table", {"csv"}, table_keys, Mapping::columns, csv_format},
      {"a text table", {"tsv", "txt", "dat"}, table_keys, Mapping::columns, tsv_format},
      {"a PNG image", {"png"}, {}, Mapping::nothing, png_format},
      {"a TIFF image", {"tif", "tiff"}, {}, Mapping::nothing, tiff_format},
      {"an HDF5 file", {"h5", "hdf5", "nxs"}, {"dataset"}, Mapping::datasets, hdf5_format},
      {"a raw file", {"raw", "bin"}, {"shape", "offset", "endian"}, Mapping::nothing, raw_format},
  };
  return formats;
}

}  // namespace

std::vector<std::string> format_names() {
  std::vector<std::string> names;
  for (const KnownFormat& format : known_formats()) {
    names.insert(names.end(), format.extensions.begin(), format.extensions.end());
  }
  return names;
}

std::string known_extensions() { return "." + joined(format_names(), ", ."); }

const KnownFormat* find_format(const std::string& path, const std::optional<std::string>& name) {
  std::string wanted = lowercase(name ? *name : std::filesystem::path(path).extension().string());
  if (wanted.starts_with('.')) wanted.erase(0, 1);
  for (const KnownFormat& format : known_formats()) {
    if (std::ranges::count(format.extensions, wanted) > 0) return &format;
  }
  if (!name) return nullptr;
  throw invalid("there is no format '{}'; the formats are {}{}", *name, joined(format_names()),
                did_you_mean(*name, format_names()));
}

}  // namespace flowrun::formats
