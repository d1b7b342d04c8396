#include "formats/hdf5/file.hpp"

#include <algorithm>
#include <array>

#include "core/text.hpp"

namespace flowrun::formats {
namespace {

/// The library's words for a structure that only a later release of it knows.
bool is_from_newer_release(const std::string& complaint) {
  return complaint.find("version number") != complaint.npos;
}

Error too_new(const std::string& path, const std::string& complaint) {
  return unreadable(path,
                    "it seems to be written for a newer HDF5 than the {}.{} here ({}); save it "
                    "with libver=\"v110\" or the default, or convert it with a newer h5repack",
                    H5_VERS_MAJOR, H5_VERS_MINOR, complaint);
}

}  // namespace

std::unique_lock<std::recursive_mutex> lock_hdf5() {
  static std::recursive_mutex guard;
  std::unique_lock lock(guard);
  // Every file is closed by then, and after a failed close the library's exit handler crashes.
  [[maybe_unused]] static const herr_t once = H5dont_atexit();
  [[maybe_unused]] thread_local const herr_t quiet = H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  return lock;
}

Hdf5Id::~Hdf5Id() {
  if (id_ < 0) return;
  const auto lock = lock_hdf5();
  H5Idec_ref(id_);
}

std::string hdf5_complaint() {
  std::array<char, 300> text{};
  const auto copy_first = [](unsigned depth, const H5E_error2_t* error, void* into) -> herr_t {
    if (depth == 0 && error->desc != nullptr) {
      std::string_view(error->desc).copy(static_cast<char*>(into), sizeof text - 1);
    }
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, copy_first, text.data());
  std::string complaint = text.data();
  // A failed system call comes with a dump of its arguments around the one part that matters.
  constexpr std::string_view system_part = "error message = '";
  if (const std::size_t at = complaint.find(system_part); at != complaint.npos) {
    const std::size_t start = at + system_part.size();
    return complaint.substr(0, complaint.find_first_of(":,")) + ": " +
           complaint.substr(start, complaint.find('\'', start) - start);
  }
  return complaint;
}

Hdf5Id memory_type(DType dtype) {
  switch (dtype) {
    case DType::int8: return Hdf5Id(H5Tcopy(H5T_NATIVE_INT8));
    case DType::int16: return Hdf5Id(H5Tcopy(H5T_NATIVE_INT16));
    case DType::int32: return Hdf5Id(H5Tcopy(H5T_NATIVE_INT32));
    case DType::int64: return Hdf5Id(H5Tcopy(H5T_NATIVE_INT64));
    case DType::uint8: return Hdf5Id(H5Tcopy(H5T_NATIVE_UINT8));
    case DType::uint16: return Hdf5Id(H5Tcopy(H5T_NATIVE_UINT16));
    case DType::uint32: return Hdf5Id(H5Tcopy(H5T_NATIVE_UINT32));
    case DType::uint64: return Hdf5Id(H5Tcopy(H5T_NATIVE_UINT64));
    case DType::float32: return Hdf5Id(H5Tcopy(H5T_NATIVE_FLOAT));
    case DType::float64: return Hdf5Id(H5Tcopy(H5T_NATIVE_DOUBLE));
    case DType::float16: {
      Hdf5Id half(H5Tcopy(H5T_NATIVE_FLOAT));
      const bool made = H5Tset_fields(half.get(), 15, 10, 5, 0, 10) >= 0 &&
                        H5Tset_size(half.get(), 2) >= 0 && H5Tset_ebias(half.get(), 15) >= 0;
      return made ? std::move(half) : Hdf5Id();
    }
    case DType::complex64:
    case DType::complex128: {
      // As h5py has them.
      const Hdf5Id part = memory_type(part_dtype(dtype));
      const auto bytes = static_cast<std::size_t>(size_of(dtype));
      Hdf5Id pair(H5Tcreate(H5T_COMPOUND, bytes));
      const bool made = H5Tinsert(pair.get(), "r", 0, part.get()) >= 0 &&
                        H5Tinsert(pair.get(), "i", bytes / 2, part.get()) >= 0;
      return made ? std::move(pair) : Hdf5Id();
    }
    case DType::boolean: break;
  }
  Hdf5Id flags(H5Tenum_create(H5T_NATIVE_INT8));
  const std::int8_t no = 0;
  const std::int8_t yes = 1;
  const bool made = H5Tenum_insert(flags.get(), "FALSE", &no) >= 0 &&
                    H5Tenum_insert(flags.get(), "TRUE", &yes) >= 0;
  return made ? std::move(flags) : Hdf5Id();
}

Hdf5Id dataspace(const Shape& shape) {
  return Hdf5Id(
      H5Screate_simple(static_cast<int>(shape.size()), hdf5_sizes(shape).data(), nullptr));
}

Hdf5File::Hdf5File(std::string path) : path_(std::move(path)) {
  const Hdf5Id access(checked(H5Pcreate(H5P_FILE_ACCESS)));
  // A writer's lock is respected, and a file system without locks is no obstacle.
  checked(H5Pset_file_locking(access.get(), true, true));
  file_ = Hdf5Id(H5Fopen(path_.c_str(), H5F_ACC_RDONLY, access.get()));
  if (file_.get() >= 0) return;
  const std::string complaint = hdf5_complaint();
  if (is_from_newer_release(complaint)) throw too_new(path_, complaint);
  if (complaint.find("already open for write") == complaint.npos) checked(file_.get());
  // A writer in SWMR mode keeps its file consistent at all times. Any other may not have.
  is_unfinished_ = true;
  checked(H5Pset_metadata_read_attempts(access.get(), 1));
  file_ = Hdf5Id(H5Fopen(path_.c_str(), H5F_ACC_RDONLY | H5F_ACC_SWMR_READ, access.get()));
  if (file_.get() >= 0) return;
  throw unreadable(path_,
                   "its writer has not closed it; wait for that program or, if it has died, run "
                   "`h5clear -s` on a copy of the file");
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

std::vector<std::string> Hdf5File::external_links() const {
  std::vector<std::string> names;
  const auto collect = [](hid_t, const char* name, const auto* info, void* into) -> herr_t {
    if (info->type == H5L_TYPE_EXTERNAL)
      static_cast<std::vector<std::string>*>(into)->push_back(std::string("/") + name);
    return 0;
  };
  checked(H5Lvisit(file_.get(), H5_INDEX_NAME, H5_ITER_INC, collect, &names));
  return names;
}

bool Hdf5File::has_object(const std::string& name) const {
  return H5Oexists_by_name(file_.get(), name.c_str(), H5P_DEFAULT) > 0;
}

Dataset::Dataset(Hdf5File file, std::string name)
    : Hdf5File(std::move(file)),
      name_(std::move(name)),
      dataset_(H5Dopen2(file_.get(), name_.c_str(), H5P_DEFAULT)) {
  if (id() >= 0) return;
  const std::string complaint = hdf5_complaint();
  if (is_from_newer_release(complaint)) throw too_new(path_, complaint);
  const std::vector<std::string> names = dataset_names();
  const std::string full_name = name_.starts_with('/') ? name_ : "/" + name_;
  if (std::ranges::count(names, full_name) > 0) throw corrupt(complaint);
  H5L_info_t link{};
  if (H5Lget_info(file_.get(), name_.c_str(), &link, H5P_DEFAULT) >= 0 &&
      link.type != H5L_TYPE_HARD) {
    throw unreadable(path_, "its link {} leads to no dataset; is a file missing? ({})", name_,
                     complaint);
  }
  throw invalid("{} has no dataset {}; it has {}{}", path_, name_,
                names.empty() ? "none" : joined_first(names, 40), did_you_mean(full_name, names));
}

std::string Dataset::title() const { return fmt::format("the dataset {} of {}", name_, path_); }

std::string Dataset::holder() const {
  return text_from(
      [&](char* into, std::size_t size) { return checked(H5Fget_name(id(), into, size)); });
}

Shape Dataset::shape() const {
  const Hdf5Id space(checked(H5Dget_space(id())));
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

Hdf5Id Dataset::attribute(const char* name) const {
  return Hdf5Id(checked(H5Aexists(id(), name)) > 0 ? checked(H5Aopen(id(), name, H5P_DEFAULT))
                                                   : H5I_INVALID_HID);
}

std::size_t Dataset::attribute_bytes(const char* name) const {
  const Hdf5Id found = attribute(name);
  return found.get() < 0 ? 0 : H5Tget_size(Hdf5Id(checked(H5Aget_type(found.get()))).get());
}

std::vector<long double> Dataset::number_attribute(const char* name) const {
  constexpr hssize_t most_numbers = 1000;
  const Hdf5Id found = attribute(name);
  if (found.get() < 0) return {};
  const H5T_class_t family = H5Tget_class(Hdf5Id(checked(H5Aget_type(found.get()))).get());
  const hssize_t count = H5Sget_simple_extent_npoints(Hdf5Id(H5Aget_space(found.get())).get());
  if ((family != H5T_INTEGER && family != H5T_FLOAT) || count < 1 || count > most_numbers)
    return {};
  std::vector<long double> numbers(static_cast<std::size_t>(count));
  checked(H5Aread(found.get(), H5T_NATIVE_LDOUBLE, numbers.data()));
  return numbers;
}

std::string Dataset::text_attribute(const char* name) const {
  const Hdf5Id found = attribute(name);
  if (found.get() < 0) return {};
  const Hdf5Id type(checked(H5Aget_type(found.get())));
  if (H5Tget_class(type.get()) != H5T_STRING ||
      H5Sget_simple_extent_npoints(Hdf5Id(H5Aget_space(found.get())).get()) != 1)
    return {};
  if (H5Tis_variable_str(type.get()) > 0) {
    char* text = nullptr;
    checked(H5Aread(found.get(), type.get(), static_cast<void*>(&text)));
    const std::unique_ptr<char, herr_t (*)(void*)> owner(text, H5free_memory);
    return text == nullptr ? "" : text;
  }
  std::string text(H5Tget_size(type.get()), '\0');
  checked(H5Aread(found.get(), type.get(), text.data()));
  return text.substr(0, text.find('\0'));
}

Error Dataset::corrupt(std::string_view cause) const {
  return unreadable(path_, "its dataset {} is corrupt: {}", name_, cause);
}

}  // namespace flowrun::formats
