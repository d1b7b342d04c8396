// Where a dataset's values lie, and whether they are all there. The library reads whatever is
// missing as the fill value, and takes a damaged shape or type at its word.
#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include "formats/hdf5/dataset.hpp"

namespace flowrun::formats {
namespace {

/// From a function that gives a text's length, and copies as much of it as there is room for.
std::string text_from(const auto& get) {
  std::string text(static_cast<std::size_t>(get(nullptr, 0)), '\0');
  get(text.data(), text.size() + 1);
  return text;
}

/// Where the library finds a virtual dataset's source.
std::optional<std::string> find_source(const std::filesystem::path& name,
                                       const std::filesystem::path& holder) {
  if (name == ".") return holder;
  const auto folder = holder.parent_path();
  for (const auto& place : {folder / name, name.is_absolute() ? folder / name.filename() : name}) {
    if (stamp_of(place)) return place;
  }
  return std::nullopt;
}

}  // namespace

std::string Dataset::holder() const {
  return text_from([&](char* into, std::size_t size) {
    return checked(H5Fget_name(dataset_.get(), into, size));
  });
}

void Dataset::check_storage(Storage& found) const {
  const Hdf5Id properties(checked(H5Dget_create_plist(dataset_.get())));
  const std::vector<H5Z_filter_t> filters = available_filters(properties.get());
  found.files.insert(holder());
  const H5D_layout_t layout = checked(H5Pget_layout(properties.get()));
  const bool is_whole = layout == H5D_VIRTUAL   ? check_sources(properties.get(), found)
                        : layout == H5D_CHUNKED ? check_chunks(properties.get(), found)
                                                : check_contiguous(properties.get(), found);
  if (!is_whole) {
    found.warn(fmt::format(
        "parts of the dataset {} in {} were never written, and are read as its fill value", name_,
        path_));
  }
  if (std::ranges::count(filters, H5Z_FILTER_NBIT) == 0 && has_unusual_bits()) {
    found.warn(
        fmt::format("the numbers of the dataset {} in {} have an unusual layout of bits; "
                    "they are converted, but the file may be damaged",
                    name_, path_));
  }
}

bool Dataset::has_unusual_bits() const {
  const Hdf5Id stored(checked(H5Dget_type(dataset_.get())));
  const H5T_class_t family = H5Tget_class(stored.get());
  const std::size_t bytes = H5Tget_size(stored.get());
  if (family == H5T_INTEGER)
    return H5Tget_precision(stored.get()) != 8 * bytes || H5Tget_offset(stored.get()) != 0;
  if (family != H5T_FLOAT || bytes == 2) return false;
  return std::ranges::none_of(
      std::array{H5T_IEEE_F32LE, H5T_IEEE_F32BE, H5T_IEEE_F64LE, H5T_IEEE_F64BE},
      [&](hid_t usual) { return H5Tequal(stored.get(), usual) > 0; });
}

bool Dataset::check_contiguous(hid_t properties, Storage& found) const {
  const auto needed = static_cast<hsize_t>(stored_bytes(shape()));
  if (checked(H5Pget_external_count(properties)) > 0) {
    check_raw_files(properties, needed, found);
    return true;
  }
  const hsize_t stored = H5Dget_storage_size(dataset_.get());
  if (stored != 0 && stored != needed)
    throw corrupt(fmt::format("its shape takes {} bytes, and it has {}", needed, stored));
  return stored == needed;
}

void Dataset::check_raw_files(hid_t properties, hsize_t needed, Storage& found) const {
  if (std::getenv("HDF5_EXTFILE_PREFIX") != nullptr) return;
  for (unsigned index = 0; needed > 0; ++index) {
    std::array<char, PATH_MAX> name{};
    off_t offset = 0;
    hsize_t room = 0;
    checked(H5Pget_external(properties, index, name.size() - 1, name.data(), &offset, &room));
    const hsize_t used = std::min(room, needed);
    const std::optional<Stamp> stamp = stamp_of(name.data());
    if (!stamp || offset < 0 || std::cmp_less(stamp->size - offset, used)) {
      throw unreadable(path_, "its dataset {} keeps its values in {}, which is {}", name_,
                       name.data(), stamp ? "truncated" : "missing");
    }
    found.files.insert(name.data());
    needed -= used;
  }
}

bool Dataset::check_chunks(hid_t properties, Storage& found) const {
  const Shape chunk = chunk_shape(properties);
  const std::int64_t written = chunks_written();
  const std::int64_t needed = chunks_needed(chunk);
  if (H5Pget_nfilters(properties) == 0 &&
      H5Dget_storage_size(dataset_.get()) !=
          static_cast<hsize_t>(written) * static_cast<hsize_t>(stored_bytes(chunk))) {
    throw corrupt("its chunks have the wrong size");
  }
  if (written > needed) {
    found.warn(fmt::format(
        "the dataset {} in {} has chunks beyond its shape; the file may be damaged", name_, path_));
  }
  return written >= needed;
}

bool Dataset::check_sources(hid_t properties, Storage& found) const {
  std::size_t count = 0;
  checked(H5Pget_virtual_count(properties, &count));
  std::int64_t unmapped = element_count(shape());
  for (std::size_t index = 0; index < count; ++index) {
    const Hdf5Id part(checked(H5Pget_virtual_vspace(properties, index)));
    const std::int64_t mapped = H5Sget_select_npoints(part.get());  // negative where unlimited
    unmapped -= mapped < 0 ? unmapped : std::min(mapped, unmapped);

    const auto name_from = [&](auto get) {
      return text_from([&](char* into, std::size_t size) {
        return checked(get(properties, index, into, size));
      });
    };
    const std::string file = name_from(H5Pget_virtual_filename);
    const std::string dataset = name_from(H5Pget_virtual_dsetname);
    if (file.find('%') != file.npos || std::getenv("HDF5_VDS_PREFIX") != nullptr) continue;
    const std::optional<std::string> path = find_source(file, holder());
    if (!path) {
      throw unreadable(path_, "its virtual dataset {} takes frames from {}, which is missing",
                       name_, file);
    }
    found.files.insert(*path);
    const bool is_new =
        found.sources.emplace(std::filesystem::path(*path).lexically_normal(), dataset).second;
    if (is_new && dataset.find('%') == dataset.npos) Dataset(*path, dataset).check_storage(found);
  }
  return unmapped == 0;
}

}  // namespace flowrun::formats
