#include "formats/hdf5/storage.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "formats/io/codecs.hpp"
#include "formats/io/dense.hpp"
#include "formats/io/parallel.hpp"

namespace flowrun::formats {
namespace {

/// The numbers under which The HDF Group has registered them.
enum : H5Z_filter_t {
  bzip2_filter = 307,
  lzf_filter = 32000,
  blosc_filter = 32001,
  lz4_filter = 32004,
  bitshuffle_filter = 32008,
  zstd_filter = 32015,
};

/// Nothing for a filter that is left to the library.
std::optional<Codec> codec_of(H5Z_filter_t filter, std::span<const unsigned> settings) {
  using Kind = Codec::Kind;
  const auto setting = [&](std::size_t index) -> std::int64_t {
    return index < settings.size() ? settings[index] : 0;
  };
  switch (filter) {
    case H5Z_FILTER_DEFLATE: return Codec{Kind::zlib};
    case H5Z_FILTER_SHUFFLE: return Codec{Kind::shuffle, setting(0)};
    case H5Z_FILTER_FLETCHER32: return Codec{Kind::fletcher32};
    case bzip2_filter: return Codec{Kind::bzip2};
    case lzf_filter: return Codec{Kind::lzf};
    case blosc_filter: return Codec{Kind::blosc};
    case lz4_filter: return Codec{Kind::lz4_hdf5};
    case zstd_filter: return Codec{Kind::zstd};
    case bitshuffle_filter:
      if (setting(4) == 0) return Codec{Kind::bitshuffle, setting(2), setting(3)};
      if (setting(4) == 2) return Codec{Kind::bitshuffle_lz4, setting(2)};
      if (setting(4) == 3) return Codec{Kind::bitshuffle_zstd, setting(2)};
      return std::nullopt;
    default: return std::nullopt;
  }
}

/// The limit for the chunks that the library is unpacking. The lock guards it.
std::int64_t library_room = 0;

template <H5Z_filter_t Filter>
std::size_t unpack_for_library(unsigned flags, std::size_t count, const unsigned* settings,
                               std::size_t bytes, std::size_t* room, void** chunk) try {
  const std::optional<Codec> codec = codec_of(Filter, {settings, count});
  if ((flags & H5Z_FLAG_REVERSE) == 0 || !codec) return 0;
  const Bytes packed(static_cast<std::int64_t>(bytes));
  std::memcpy(packed.data(), *chunk, bytes);
  const std::optional<Bytes> plain = unpack(*codec, packed, library_room);
  // The library takes a whole chunk from the buffer, however little the filter gave.
  void* buffer = plain ? H5allocate_memory(static_cast<std::size_t>(library_room), true) : nullptr;
  if (buffer == nullptr) return 0;
  std::memcpy(buffer, plain->data(), plain->view().size());
  H5free_memory(std::exchange(*chunk, buffer));
  *room = static_cast<std::size_t>(library_room);
  return plain->view().size();
} catch (const std::bad_alloc&) {
  return 0;
}

/// For datasets that also have a filter which only the library knows. Ours then come before any
/// plugin, of which some report success on a variant that they cannot unpack.
template <H5Z_filter_t... Filters>
void lend_filters_to_library() {
  for (const H5Z_class2_t& filter :
       {H5Z_class2_t{H5Z_CLASS_T_VERS, Filters, 0, 1, "flowrun", nullptr, nullptr,
                     unpack_for_library<Filters>}...})
    H5Zregister(&filter);
}

/// Whether elements take the same bytes in the file as in memory, which those with pointers do not.
bool has_fixed_size(hid_t type) {
  switch (H5Tget_class(type)) {
    case H5T_VLEN:
    case H5T_REFERENCE: return false;
    case H5T_STRING: return H5Tis_variable_str(type) == 0;
    case H5T_ARRAY: return has_fixed_size(Hdf5Id(H5Tget_super(type)).get());
    case H5T_COMPOUND:
      for (int field = 0; field < H5Tget_nmembers(type); ++field) {
        if (!has_fixed_size(Hdf5Id(H5Tget_member_type(type, static_cast<unsigned>(field))).get()))
          return false;
      }
      return true;
    default: return true;
  }
}

bool has_unusual_bits(hid_t type) {
  const H5T_class_t family = H5Tget_class(type);
  const std::size_t bytes = H5Tget_size(type);
  if (family == H5T_INTEGER) return H5Tget_precision(type) != 8 * bytes || H5Tget_offset(type) != 0;
  if (family != H5T_FLOAT || bytes == 2) return false;
  return std::ranges::none_of(
      std::array{H5T_IEEE_F32LE, H5T_IEEE_F32BE, H5T_IEEE_F64LE, H5T_IEEE_F64BE},
      [&](hid_t usual) { return H5Tequal(type, usual) > 0; });
}

/// What the layouts that hold their own elements have in common.
class OwnStorage : public Storage {
 protected:
  OwnStorage(const Dataset& dataset, const StorageFinder& finder)
      : path_(dataset.path()),
        name_(dataset.name()),
        element_(finder.element()),
        fill_(dataset, *element_) {
    shape = dataset.shape();
    const Hdf5Id type = dataset.stored_type();
    stored_bytes_ = static_cast<std::int64_t>(H5Tget_size(type.get()));
    require_valid_in(path_, {element_count(shape), stored_bytes_ / 16 + 1});
    has_fixed_size_ = has_fixed_size(type.get());
    needs_conversion_ = H5Tequal(type.get(), element_->type.get()) <= 0;
  }

  [[nodiscard]] Dataset reopen() const {
    const auto lock = lock_hdf5();
    Dataset dataset(path_, name_);
    if (dataset.shape() != shape) throw changed_during_run(path_);
    return dataset;
  }

  void read_by_library(const Dataset& dataset, const Box& box, std::byte* into) const {
    const auto lock = lock_hdf5();
    const Hdf5Id in_file = dataspace(shape);
    if (!shape.empty()) {
      dataset.checked(H5Sselect_hyperslab(in_file.get(), H5S_SELECT_SET,
                                          hdf5_sizes(box.start).data(), nullptr,
                                          hdf5_sizes(box.count).data(), nullptr));
    }
    dataset.checked(H5Dread(dataset.id(), element_->type.get(), dataspace(box.count).get(),
                            in_file.get(), H5P_DEFAULT, into));
  }

  void fill(const Box& part, std::byte* into, const Box& box) const {
    fill_overlap(fill_.bytes.data(), part, into, box, element_->bytes);
  }

  [[nodiscard]] Gap unwritten() const {
    return {fmt::format("parts of the dataset {} of {} were never written", name_, path_),
            fill_.is_set};
  }

  std::string path_;
  std::string name_;
  std::shared_ptr<const Element> element_;
  FillValue fill_;
  std::int64_t stored_bytes_ = 0;  ///< of one element
  bool has_fixed_size_ = true;
  bool needs_conversion_ = false;
};

/// In one piece: in the file, in the dataset's header, or in raw files beside it.
class ContiguousStorage final : public OwnStorage {
 public:
  ContiguousStorage(const Dataset& dataset, hid_t properties, StorageFinder& finder)
      : OwnStorage(dataset, finder), holder_(dataset.holder()) {
    const auto needed = static_cast<hsize_t>(element_count(shape)) * stored_bytes_;
    if (dataset.checked(H5Pget_external_count(properties)) > 0) {
      check_raw_files(dataset, properties, needed, finder);
      return;
    }
    const hsize_t stored = H5Dget_storage_size(dataset.id());
    is_written_ = stored != 0;
    if (is_written_ && has_fixed_size_ && stored != needed)
      throw dataset.corrupt(fmt::format("its shape takes {} bytes, and it has {}", needed, stored));
    const haddr_t offset = H5Dget_offset(dataset.id());
    reads_in_parallel = is_written_ && !needs_conversion_ && offset < haddr_t{1} << 62U;
    if (!reads_in_parallel) return;
    offset_ = static_cast<std::int64_t>(offset);
    InFile(holder_).require_size(offset_ + static_cast<std::int64_t>(needed));
  }

  void read(const Box& box, std::byte* into) const override {
    if (!is_written_) return fill(box, into, box);
    if (!reads_in_parallel) return read_by_library(reopen(), box, into);
    // Read directly, as bytes along one more axis, plain data needs no lock.
    DenseLayout layout{{}, shape, offset_};
    Box bytes = box;
    layout.shape.push_back(element_->bytes);
    bytes.start.push_back(0);
    bytes.count.push_back(element_->bytes);
    read_dense(InFile(holder_), layout, bytes, into);
  }

  [[nodiscard]] std::optional<Gap> find_gap(const Box& /*box*/) const override {
    return is_written_ ? std::nullopt : std::optional(unwritten());
  }

 private:
  void check_raw_files(const Dataset& dataset, hid_t properties, hsize_t needed,
                       StorageFinder& finder) const {
    const char* prefix = std::getenv("HDF5_EXTFILE_PREFIX");
    const auto folder = expanded_prefix(prefix == nullptr ? "" : prefix, holder_);
    for (unsigned index = 0; needed > 0; ++index) {
      std::array<char, PATH_MAX> name{};
      off_t offset = 0;
      hsize_t room = 0;
      dataset.checked(
          H5Pget_external(properties, index, name.size() - 1, name.data(), &offset, &room));
      const std::string file = folder / name.data();
      const hsize_t used = std::min(room, needed);
      const std::optional<Stamp> stamp = stamp_of(file);
      if (!stamp || offset < 0 || std::cmp_less(stamp->size - offset, used)) {
        throw unreadable(path_, "its dataset {} keeps its values in {}, which is {}", name_, file,
                         stamp ? "truncated" : "missing");
      }
      finder.files.insert(file);
      needed -= used;
    }
  }

  std::string holder_;
  bool is_written_ = true;
  std::int64_t offset_ = 0;
};

/// Chunks are looked up under the lock. They are unpacked on all cores outside it, and large ones
/// are read there too.
class ChunkedStorage final : public OwnStorage {
 public:
  ChunkedStorage(const Dataset& dataset, hid_t properties, StorageFinder& finder)
      : OwnStorage(dataset, finder) {
    read_chunk_shape(dataset, properties);
    read_filters(dataset, properties);
    if (H5Pget_nfilters(properties) > 0) block_shape = chunk_;
    unsigned options = 0;
    H5Pget_chunk_opts(properties, &options);
    has_plain_edges_ = (options & H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS) != 0;

    // Release 1.10 does not take H5S_ALL here.
    const Hdf5Id space(dataset.checked(H5Dget_space(dataset.id())));
    hsize_t written = 0;
    dataset.checked(H5Dget_num_chunks(dataset.id(), space.get(), &written));
    const std::int64_t needed =
        element_count(shape) == 0 ? 0
                                  : blocks_touched({Shape(shape.size()), shape}, chunk_).elements();
    are_all_written_ = std::cmp_greater_equal(written, needed);
    if (H5Pget_nfilters(properties) == 0 && has_fixed_size_ &&
        H5Dget_storage_size(dataset.id()) != written * static_cast<hsize_t>(chunk_bytes())) {
      throw dataset.corrupt("its chunks have the wrong size");
    }
    if (has_quick_addresses(dataset, space.get(), needed)) holder_ = dataset.holder();
    is_left_to_library_ = std::cmp_less(codecs_.size(), H5Pget_nfilters(properties)) ||
                          !has_fixed_size_ ||
                          (codecs_.empty() && (holder_.empty() || needs_conversion_));
    // A writer in SWMR mode may have stored a chunk before the shape that takes it in.
    if (std::cmp_greater(written, needed) && !dataset.is_unfinished()) {
      finder.warn(dataset.title() + " has chunks beyond its shape; the file may be damaged");
    }
  }

  void read(const Box& box, std::byte* into) const override {
    const Dataset dataset = reopen();
    const Box touched = blocks_touched(box, chunk_);
    if (is_left_to_library_) {
      const auto lock = lock_hdf5();
      library_room = room_for(chunk_bytes() * (has_fixed_size_ ? 1 : 2));
      // The library leaves unwritten parts alone where it was told never to fill.
      if (!are_all_written_) fill(box, into, box);
      for (std::int64_t number = 0; are_all_written_ && number < touched.elements(); ++number)
        stored_size(dataset, block_at(touched, chunk_, number));
      return read_by_library(dataset, box, into);
    }
    const auto file = holder_.empty() ? std::nullopt : std::optional<InFile>(holder_);
    const auto read_chunk = [&](std::int64_t number) {
      const Box chunk = block_at(touched, chunk_, number);
      const std::int64_t size = stored_size(dataset, chunk);
      if (size == 0) return fill(chunk, into, box);
      if (codecs_.empty())
        return read_plain(*file, locate(dataset, chunk).offset, chunk, into, box);
      std::byte* place =
          needs_conversion_ ? nullptr : stretch_of(chunk, into, box, element_->bytes);
      const Bytes elements = unpacked(dataset, chunk, fetched(dataset, file, chunk, size), place);
      if (elements.data() != place)
        copy_overlap(elements.data(), chunk, into, box, element_->bytes);
    };
    for_each_piece(touched.elements(), read_chunk, box.elements() * element_->bytes);
  }

  [[nodiscard]] std::optional<Gap> find_gap(const Box& box) const override {
    if (are_all_written_) return std::nullopt;
    const Dataset dataset = reopen();
    const Box touched = blocks_touched(box, chunk_);
    for (std::int64_t number = 0; number < touched.elements(); ++number) {
      if (stored_size(dataset, block_at(touched, chunk_, number)) == 0) return unwritten();
    }
    return std::nullopt;
  }

 private:
  struct Address {
    std::int64_t offset = 0;
    std::uint32_t skipped_filters = 0;
  };
  struct PackedChunk {
    Bytes bytes;
    std::uint32_t skipped_filters = 0;
  };

  /// The library finds a chunk's address by going through all chunks, which must cost less than
  /// reading it. Older releases count it wrongly behind a user block, and where an axis other than
  /// the first may grow.
  [[nodiscard]] bool has_quick_addresses(const Dataset& dataset, hid_t space,
                                         std::int64_t chunks) const {
    constexpr std::int64_t bytes_read_per_chunk_passed = 1024;
    std::array<hsize_t, H5S_MAX_RANK> limits{};
    dataset.checked(H5Sget_simple_extent_dims(space, nullptr, limits.data()));
    const Hdf5Id file(dataset.checked(H5Iget_file_id(dataset.id())));
    const Hdf5Id creation(dataset.checked(H5Fget_create_plist(file.get())));
    hsize_t user_block = 0;
    dataset.checked(H5Pget_userblock(creation.get(), &user_block));
    return user_block == 0 && !dataset.is_unfinished() &&
           std::equal(shape.begin() + 1, shape.end(), limits.begin() + 1,
                      std::cmp_equal<std::int64_t, hsize_t>) &&
           chunks <= chunk_bytes() / bytes_read_per_chunk_passed;
  }

  [[nodiscard]] std::int64_t chunk_bytes() const { return element_count(chunk_) * stored_bytes_; }

  void read_chunk_shape(const Dataset& dataset, hid_t properties) {
    std::array<hsize_t, H5S_MAX_RANK> sizes{};
    const int rank = dataset.checked(H5Pget_chunk(properties, H5S_MAX_RANK, sizes.data()));
    chunk_.assign(sizes.begin(), sizes.begin() + std::min(rank, H5S_MAX_RANK));
    require_valid_in(path_, chunk_);
    if (chunk_.size() != shape.size() || element_count(chunk_) == 0)
      throw dataset.corrupt("its chunks do not suit its shape");
    if (element_count(chunk_) > largest_chunk / stored_bytes_)
      throw dataset.corrupt("its chunks are beyond HDF5's limit of 4 GiB");
  }

  void read_filters(const Dataset& dataset, hid_t properties) {
    [[maybe_unused]] static const bool once =
        (lend_filters_to_library<bzip2_filter, lzf_filter, blosc_filter, lz4_filter,
                                 bitshuffle_filter, zstd_filter>(),
         true);
    const auto count = static_cast<unsigned>(dataset.checked(H5Pget_nfilters(properties)));
    for (unsigned index = 0; index < count; ++index) {
      std::array<char, 64> title{};
      std::array<unsigned, 8> settings{};
      std::size_t given = settings.size();
      const H5Z_filter_t filter =
          dataset.checked(H5Pget_filter2(properties, index, nullptr, &given, settings.data(),
                                         title.size() - 1, title.data(), nullptr));
      if (const std::optional<Codec> codec = codec_of(filter, settings)) {
        codecs_.push_back(*codec);
      } else if (filter == bitshuffle_filter || H5Zfilter_avail(filter) <= 0) {
        throw unreadable(
            path_,
            "its dataset {} needs the HDF5 filter '{}' (number {}); install that plugin "
            "and name its folder in HDF5_PLUGIN_PATH, or save the data with gzip or zstd",
            name_, title.data(), filter);
      }
    }
  }

  /// 0 where the chunk was never written. Throws where the index has lost it.
  std::int64_t stored_size(const Dataset& dataset, const Box& chunk) const {
    const auto lock = lock_hdf5();
    hsize_t bytes = 0;
    if (H5Dget_chunk_storage_size(dataset.id(), hdf5_sizes(chunk.start).data(), &bytes) >= 0 &&
        bytes > 0 && bytes <= largest_chunk) {
      return static_cast<std::int64_t>(bytes);
    }
    if (are_all_written_)
      throw dataset.corrupt(fmt::format("the chunk at {} is lost", to_text(chunk.start)));
    return 0;
  }

  static Address locate(const Dataset& dataset, const Box& chunk) {
    const auto lock = lock_hdf5();
    Address found;
    haddr_t address = HADDR_UNDEF;
    hsize_t bytes = 0;
    dataset.checked(H5Dget_chunk_info_by_coord(dataset.id(), hdf5_sizes(chunk.start).data(),
                                               &found.skipped_filters, &address, &bytes));
    if (address >= haddr_t{1} << 62U)
      throw dataset.corrupt(fmt::format("the chunk at {} is lost", to_text(chunk.start)));
    found.offset = static_cast<std::int64_t>(address);
    return found;
  }

  /// Only the part that `box` wants of a chunk without filters, as bytes along one more axis.
  void read_plain(const InFile& file, std::int64_t offset, const Box& chunk, std::byte* into,
                  const Box& box) const {
    const Box part = chunk.overlap(box);
    DenseLayout layout{{}, chunk_, offset};
    Box within = part;
    for (std::size_t axis = 0; axis < chunk_.size(); ++axis)
      within.start[axis] -= chunk.start[axis];
    layout.shape.push_back(element_->bytes);
    within.start.push_back(0);
    within.count.push_back(element_->bytes);
    std::byte* place = stretch_of(part, into, box, element_->bytes);
    const Bytes elements = Bytes::at(place, within.elements());
    read_dense(file, layout, within, elements.data());
    if (place == nullptr) copy_overlap(elements.data(), part, into, box, element_->bytes);
  }

  static PackedChunk fetched(const Dataset& dataset, const std::optional<InFile>& file,
                             const Box& chunk, std::int64_t size) {
    PackedChunk packed{Bytes(size)};
    if (file) {
      const Address address = locate(dataset, chunk);
      file->read(address.offset, size, packed.bytes.data());
      return {packed.bytes, address.skipped_filters};
    }
    const auto lock = lock_hdf5();
    dataset.checked(H5Dread_chunk(dataset.id(), H5P_DEFAULT, hdf5_sizes(chunk.start).data(),
                                  &packed.skipped_filters, packed.bytes.data()));
    return packed;
  }

  /// A chunk's elements as they are wanted, which may be at `place`.
  [[nodiscard]] Bytes unpacked(const Dataset& dataset, const Box& chunk, PackedChunk packed,
                               std::byte* place) const {
    std::optional<Bytes> bytes = std::move(packed.bytes);
    const bool is_plain = has_plain_edges_ && chunk.overlap({Shape(shape.size()), shape}) != chunk;
    for (std::size_t index = codecs_.size(); !is_plain && bytes && index-- > 0;) {
      if ((packed.skipped_filters >> index & 1U) != 0) continue;
      bytes = index == 0 ? unpack(codecs_[0], *bytes, chunk_bytes(), place)
                         : unpack(codecs_[index], *bytes, room_for(chunk_bytes()));
    }
    if (!bytes || bytes->size != chunk_bytes()) {
      throw dataset.corrupt(fmt::format(
          "the chunk at {} cannot be unpacked: it {}", to_text(chunk.start),
          bytes ? "has the wrong size" : "is damaged, fails its checksum or is too large"));
    }
    return needs_conversion_ ? converted_chunk(dataset, *bytes) : *bytes;
  }

  [[nodiscard]] Bytes converted_chunk(const Dataset& dataset, const Bytes& stored) const {
    const std::int64_t count = element_count(chunk_);
    Bytes elements(count * std::max(stored_bytes_, element_->bytes));
    std::memcpy(elements.data(), stored.data(), stored.view().size());
    std::vector<std::byte> background(static_cast<std::size_t>(count * element_->bytes));
    const auto lock = lock_hdf5();
    dataset.checked(H5Tconvert(dataset.stored_type().get(), element_->type.get(),
                               static_cast<std::size_t>(count), elements.data(), background.data(),
                               H5P_DEFAULT));
    return elements;
  }

  Shape chunk_;
  std::vector<Codec> codecs_;  ///< in the order of packing
  std::string holder_;         ///< the file, where chunks are read from it directly
  bool is_left_to_library_ = false;
  bool has_plain_edges_ = false;
  bool are_all_written_ = false;
};

}  // namespace

FillValue::FillValue(const Dataset& dataset, const Element& element)
    : bytes(static_cast<std::size_t>(element.bytes)) {
  const Hdf5Id properties = dataset.properties();
  H5D_fill_value_t status{};
  dataset.checked(H5Pfill_value_defined(properties.get(), &status));
  is_set = status == H5D_FILL_VALUE_USER_DEFINED;
  if (is_set)
    dataset.checked(H5Pget_fill_value(properties.get(), element.type.get(), bytes.data()));
}

std::filesystem::path expanded_prefix(std::string_view prefix, const std::string& holder) {
  constexpr std::string_view origin = "${ORIGIN}";
  if (!prefix.starts_with(origin)) return prefix;
  return std::filesystem::absolute(holder).parent_path() / "" += prefix.substr(origin.size());
}

std::shared_ptr<const Storage> StorageFinder::open(Dataset dataset) {
  files.insert(dataset.holder());
  if (dataset.is_unfinished()) {
    warn(fmt::format("{} was not closed by its writer; what it holds so far is read",
                     dataset.path()));
  }
  const Hdf5Id properties = dataset.properties();
  const bool is_nbit = H5Pget_filter_by_id2(properties.get(), H5Z_FILTER_NBIT, nullptr, nullptr,
                                            nullptr, 0, nullptr, nullptr) >= 0;
  if (!is_nbit && has_unusual_bits(dataset.stored_type().get())) {
    warn(fmt::format(
        "the numbers of {} have an unusual layout of bits; they are converted, but the file may be "
        "damaged",
        dataset.title()));
  }
  switch (dataset.checked(H5Pget_layout(properties.get()))) {
    case H5D_VIRTUAL: return open_virtual(std::move(dataset), *this);
    case H5D_CHUNKED: return std::make_shared<ChunkedStorage>(dataset, properties.get(), *this);
    default: return std::make_shared<ContiguousStorage>(dataset, properties.get(), *this);
  }
}

std::shared_ptr<const Storage> StorageFinder::open_source(const std::string& path,
                                                          const std::string& name) {
  constexpr int deepest = 16;
  const InFile is_readable(path);
  std::error_code ignored;
  const auto [source, is_new] =
      sources_.try_emplace({std::filesystem::canonical(path, ignored),
                            (std::filesystem::path("/") / name).lexically_normal()});
  if (is_new && depth_ < deepest) {
    files.insert(path);
    ++depth_;
    source->second = open(Dataset(path, name));
    --depth_;
  }
  if (source->second) return source->second;
  throw unreadable(path, "its virtual dataset {} is its own source, or is nested more than {} deep",
                   name, deepest);
}

}  // namespace flowrun::formats
