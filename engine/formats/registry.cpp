#include "formats/registry.hpp"

#include <algorithm>

#include "core/modules.hpp"
#include "core/text.hpp"

namespace flowrun::formats {

// The function `NAME_format()`, which the format's own file defines.
#define BUILT_IN(name)                    \
  []() -> const Format& {                 \
    extern const Format& name##_format(); \
    return name##_format();               \
  }

// What FLOWRUN_MODULE_FORMAT(name) defines in lib/flowrun/format-MODULE.so.
#define IN_MODULE(module, name)                                                            \
  []() -> const Format& {                                                                  \
    static const void* format = module_symbol("format-" #module, "flowrun_format_" #name); \
    return *static_cast<const Format*>(format);                                            \
  }

const std::vector<KnownFormat>& known_formats() {
  static const std::vector<std::string> table_keys{"column",  "skip",        "rows",    "separator",
                                                   "decimal", "blank",       "missing", "encoding",
                                                   "table",   "time_format", "text"};
  static const std::vector<KnownFormat> formats{
      {"a .npy file", {"npy"}, {"column", "series"}, Mapping::nothing, BUILT_IN(npy)},
      {"a text table", {"csv"}, table_keys, Mapping::columns, BUILT_IN(csv)},
      {"a text table", {"tsv", "txt", "dat"}, table_keys, Mapping::columns, BUILT_IN(tsv)},
      {"a workbook",
       {"xlsx"},
       {"sheet", "column", "skip", "rows", "decimal", "blank", "missing", "table", "time_format",
        "text"},
       Mapping::columns,
       IN_MODULE(zip, xlsx)},
      {"a .npz archive", {"npz"}, {"dataset", "column"}, Mapping::datasets, IN_MODULE(zip, npz)},
      {"a PNG image", {"png"}, {"axes", "decode"}, Mapping::nothing, BUILT_IN(png)},
      {"a TIFF image",
       {"tif", "tiff", "btf", "stk"},
       {"axes", "decode", "series"},
       Mapping::nothing,
       IN_MODULE(tiff, tiff)},
      {"a JPEG image",
       {"jpg", "jpeg"},
       {"axes", "decode"},
       Mapping::nothing,
       IN_MODULE(jpeg, jpeg)},
      {"a Zarr store",
       {"zarr"},
       {"dataset", "axes", "decode"},
       Mapping::datasets,
       IN_MODULE(zarr, zarr)},
      {"an HDF5 file",
       {"h5", "hdf5", "nxs"},
       {"dataset", "column", "decode"},
       Mapping::datasets,
       IN_MODULE(hdf5, hdf5)},
      {"a netCDF file",
       {"nc"},
       {"dataset", "column", "decode"},
       Mapping::datasets,
       IN_MODULE(hdf5, netcdf)},
      {"a raw file",
       {"raw", "bin"},
       {"shape", "offset", "endian"},
       Mapping::nothing,
       BUILT_IN(raw)},
  };
  return formats;
}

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

const KnownFormat* format_of_input(const std::string& path,
                                   const std::optional<std::string>& name) {
  return find_format(path, !name && is_store(path) ? "zarr" : name);
}

}  // namespace flowrun::formats
