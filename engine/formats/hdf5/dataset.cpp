#include "formats/hdf5/dataset.hpp"

#include <algorithm>
#include <array>

#include "core/text.hpp"

namespace flowrun::formats {
namespace {

std::string name_list(const std::vector<std::string>& names) {
  constexpr std::size_t most_listed = 40;
  return names.empty() ? "none" : joined_first(names, most_listed);
}

}  // namespace

Hdf5File::Hdf5File(std::string path) : path_(std::move(path)), file_(open_file()) {}

Hdf5Id Hdf5File::open_file() const {
  const Hdf5Id access(checked(H5Pcreate(H5P_FILE_ACCESS)));
  // A writer's lock is respected, and a file system without locks is no obstacle.
  checked(H5Pset_file_locking(access.get(), true, true));
  return Hdf5Id(checked(H5Fopen(path_.c_str(), H5F_ACC_RDONLY, access.get())));
}

std::vector<std::string> Hdf5File::dataset_names() const {
  std::vector<std::string> names;
  const auto collect = [](hid_t, const char* name, const auto* info, void* into) -> herr_t {
    if (info->type == H5O_TYPE_DATASET)
      static_cast<std::vector<std::string>*>(into)->push_back(std::string("/") + name);
    return 0;
  };
  checked(H5Ovisit2(file_.get(), H5_INDEX_NAME, H5_ITER_INC, collect, &names, H5O_INFO_BASIC));
  return names;
}

Dataset::Dataset(const std::string& path, const std::optional<std::string>& name)
    : Hdf5File(path), name_(name ? *name : only_name()), dataset_(open_dataset()) {}

std::string Dataset::only_name() const {
  const std::vector<std::string> names = dataset_names();
  if (names.size() == 1) return names.front();
  if (names.empty()) throw unreadable(path_, "it has no datasets");
  throw invalid("{} has {} datasets; choose one with `dataset`: {}", path_, names.size(),
                name_list(names));
}

Hdf5Id Dataset::open_dataset() const {
  Hdf5Id dataset(H5Dopen2(file_.get(), name_.c_str(), H5P_DEFAULT));
  if (dataset.get() >= 0) return dataset;
  const std::string complaint = hdf5_complaint();
  const std::vector<std::string> names = dataset_names();
  const std::string full_name = name_.starts_with('/') ? name_ : "/" + name_;
  if (std::ranges::count(names, full_name) > 0) throw corrupt(complaint);
  H5L_info_t link{};
  if (H5Lget_info(file_.get(), name_.c_str(), &link, H5P_DEFAULT) >= 0 &&
      link.type != H5L_TYPE_HARD) {
    throw unreadable(path_, "its link {} leads to no dataset; is a file missing? ({})", name_,
                     complaint);
  }
  throw invalid("{} has no dataset {}; it has {}{}", path_, name_, name_list(names),
                did_you_mean(full_name, names));
}

Error Dataset::corrupt(std::string_view cause) const {
  return unreadable(path_, "its dataset {} is corrupt: {}", name_, cause);
}

Shape Dataset::shape() const {
  const Hdf5Id space(checked(H5Dget_space(dataset_.get())));
  if (H5Sget_simple_extent_type(space.get()) == H5S_NULL)
    throw unreadable(path_, "its dataset {} has no shape and no values", name_);
  std::array<hsize_t, H5S_MAX_RANK> sizes{};
  std::array<hsize_t, H5S_MAX_RANK> limits{};
  const int rank = checked(H5Sget_simple_extent_dims(space.get(), sizes.data(), limits.data()));
  if (!std::ranges::equal(sizes, limits, std::less_equal()))
    throw corrupt("its shape is beyond its own limit");
  Shape shape(sizes.begin(), sizes.begin() + rank);
  require_valid_in(path_, shape);
  return shape;
}

Encoding Dataset::encoding(const InputSpec& spec) const {
  const Hdf5Id stored(checked(H5Dget_type(dataset_.get())));
  const bool is_enumeration = H5Tget_class(stored.get()) == H5T_ENUM;
  if (is_enumeration && H5Tequal(stored.get(), memory_type(DType::boolean).get()) > 0)
    return {DType::boolean};
  const Hdf5Id number(checked(is_enumeration ? H5Tget_super(stored.get()) : H5Tcopy(stored.get())));
  const H5T_class_t family = H5Tget_class(number.get());
  std::optional<Encoding> encoding;
  if (family == H5T_INTEGER || family == H5T_FLOAT) {
    const char kind = family == H5T_FLOAT                         ? 'f'
                      : H5Tget_sign(number.get()) == H5T_SGN_NONE ? 'u'
                                                                  : 'i';
    encoding = encoding_of(kind, static_cast<std::int64_t>(H5Tget_size(number.get())), path_, spec);
  }
  if (!encoding) {
    throw unreadable(
        path_, "its dataset {} holds {}; flowrun reads bool, integers, float32 and float64", name_,
        family == H5T_STRING     ? "text"
        : family == H5T_COMPOUND ? "records or complex numbers"
                                 : "another type");
  }
  return *encoding;
}

std::vector<H5Z_filter_t> Dataset::available_filters(hid_t properties) const {
  std::vector<H5Z_filter_t> filters;
  const auto count = static_cast<unsigned>(checked(H5Pget_nfilters(properties)));
  for (unsigned index = 0; index < count; ++index) {
    std::array<char, 64> title{};
    const H5Z_filter_t filter = checked(H5Pget_filter2(properties, index, nullptr, nullptr, nullptr,
                                                       title.size() - 1, title.data(), nullptr));
    filters.push_back(filter);
    if (H5Zfilter_avail(filter) > 0) continue;
    throw unreadable(
        path_,
        "its dataset {} needs the HDF5 filter '{}' (number {}); install that plugin and name its "
        "folder in HDF5_PLUGIN_PATH, or save the data with gzip",
        name_, title.data(), filter);
  }
  return filters;
}

bool Dataset::is_stored_as(DType dtype) const {
  const Hdf5Id stored(checked(H5Dget_type(dataset_.get())));
  return H5Tequal(stored.get(), memory_type(dtype).get()) > 0;
}

Shape Dataset::chunk_shape(hid_t properties) const {
  std::array<hsize_t, H5S_MAX_RANK> sizes{};
  const int rank = checked(H5Pget_chunk(properties, H5S_MAX_RANK, sizes.data()));
  Shape chunk(sizes.begin(), sizes.begin() + std::min(rank, H5S_MAX_RANK));
  require_valid_in(path_, chunk);
  if (chunk.size() != shape().size() || element_count(chunk) == 0) {
    throw corrupt("its chunks do not suit its shape");
  }
  return chunk;
}

std::int64_t Dataset::chunks_written() const {
  // Release 1.10 does not take H5S_ALL here.
  const Hdf5Id space(checked(H5Dget_space(dataset_.get())));
  hsize_t written = 0;
  checked(H5Dget_num_chunks(dataset_.get(), space.get(), &written));
  return static_cast<std::int64_t>(written);
}

std::int64_t Dataset::chunks_needed(const Shape& chunk) const {
  const Shape sizes = shape();
  if (element_count(sizes) == 0) return 0;
  return blocks_touched({Shape(sizes.size()), sizes}, chunk).elements();
}

std::int64_t Dataset::stored_bytes(const Shape& shape) const {
  const Hdf5Id stored(checked(H5Dget_type(dataset_.get())));
  return element_count(shape) * static_cast<std::int64_t>(H5Tget_size(stored.get()));
}

std::optional<Chunks> Dataset::chunks(DType dtype) const {
  const Hdf5Id properties(checked(H5Dget_create_plist(dataset_.get())));
  if (H5Pget_layout(properties.get()) != H5D_CHUNKED) return std::nullopt;
  const std::vector<H5Z_filter_t> filters = available_filters(properties.get());
  Chunks chunks{chunk_shape(properties.get())};
  chunks.are_all_written = chunks_written() >= chunks_needed(chunks.shape);
  chunks.is_shuffled = filters == std::vector{H5Z_FILTER_SHUFFLE, H5Z_FILTER_DEFLATE};
  chunks.is_plain_gzip = (chunks.is_shuffled || filters == std::vector{H5Z_FILTER_DEFLATE}) &&
                         dtype != DType::boolean && is_stored_as(dtype);
  return chunks;
}

std::size_t Dataset::find_chunk(const Chunks& chunks, const Shape& start) const {
  constexpr hsize_t largest_chunk = hsize_t{1} << 32U;
  hsize_t bytes = 0;
  if (H5Dget_chunk_storage_size(dataset_.get(), hdf5_sizes(start).data(), &bytes) >= 0 &&
      bytes > 0 && bytes <= largest_chunk) {
    return bytes;
  }
  if (chunks.are_all_written) throw corrupt(fmt::format("the chunk at {} is lost", to_text(start)));
  return 0;
}

std::optional<std::string> Dataset::stored_chunk(const Chunks& chunks, const Shape& start) const {
  std::string stream(find_chunk(chunks, start), '\0');
  if (stream.empty()) return std::nullopt;
  std::uint32_t skipped_filters = 0;
  checked(H5Dread_chunk(dataset_.get(), H5P_DEFAULT, hdf5_sizes(start).data(), &skipped_filters,
                        stream.data()));
  if (skipped_filters == 0) return stream;
  const bool skips_gzip = (skipped_filters & (chunks.is_shuffled ? 2U : 1U)) != 0;
  if (skips_gzip && std::ssize(stream) != stored_bytes(chunks.shape))
    throw corrupt(fmt::format("the chunk at {} has the wrong size", to_text(start)));
  return std::nullopt;
}

std::optional<std::int64_t> Dataset::plain_offset(const Encoding& encoding) const {
  const Hdf5Id properties(checked(H5Dget_create_plist(dataset_.get())));
  if (H5Pget_layout(properties.get()) != H5D_CONTIGUOUS ||
      H5Pget_external_count(properties.get()) != 0 || !is_stored_as(encoding.dtype) ||
      H5Dget_storage_size(dataset_.get()) == 0 || holder() != path_) {
    return std::nullopt;
  }
  const haddr_t offset = H5Dget_offset(dataset_.get());
  if (offset > haddr_t{1} << 62U) return std::nullopt;
  return static_cast<std::int64_t>(offset);
}

void Dataset::read(const Box& box, DType dtype, std::byte* into) const {
  const std::vector<hsize_t> count = hdf5_sizes(box.count);
  const Hdf5Id in_file(checked(H5Dget_space(dataset_.get())));
  if (!count.empty()) {
    checked(H5Sselect_hyperslab(in_file.get(), H5S_SELECT_SET, hdf5_sizes(box.start).data(),
                                nullptr, count.data(), nullptr));
  }
  const Hdf5Id in_memory(
      checked(H5Screate_simple(static_cast<int>(count.size()), count.data(), nullptr)));
  // The library leaves unwritten parts alone where the dataset has no fill value.
  std::fill_n(into, box.elements() * size_of(dtype), std::byte{});
  checked(H5Dread(dataset_.get(), memory_type(dtype).get(), in_memory.get(), in_file.get(),
                  H5P_DEFAULT, into));
  decode({dtype}, into, box.elements());
}

}  // namespace flowrun::formats
