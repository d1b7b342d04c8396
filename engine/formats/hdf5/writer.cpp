// Writes HDF5 files. The library lays out the file and its contiguous datasets; the elements are
// then written directly, which needs no lock and fails cleanly on a full disk.
#include <algorithm>
#include <map>
#include <set>

#include "formats/hdf5/file.hpp"
#include "formats/io/dense.hpp"

namespace flowrun::formats {
namespace {

std::string dataset_path(const OutputPart& part) {
  return (std::filesystem::path("/") / (part.name.empty() ? "data" : part.name)).lexically_normal();
}

class Hdf5Skeleton {
 public:
  explicit Hdf5Skeleton(const OutFile& out) : out_(out), file_(create_file()) {}

  /// Returns where the elements go.
  std::int64_t add_array(const std::string& name, const ArrayType& type) {
    const Hdf5Id dataset = create_dataset(name, memory_type(type.dtype).get(), type.shape);
    if (type.count() == 0) return 0;
    return checked(static_cast<std::int64_t>(H5Dget_offset(dataset.get())));
  }

  /// Texts of one length can be written as the other elements are.
  std::int64_t add_words(const std::string& name, const Shape& shape, std::int64_t bytes) {
    const Hdf5Id type(checked(H5Tcopy(H5T_C_S1)));
    checked(H5Tset_size(type.get(), static_cast<std::size_t>(bytes)));
    checked(H5Tset_strpad(type.get(), H5T_STR_NULLPAD));
    checked(H5Tset_cset(type.get(), H5T_CSET_UTF8));
    const Hdf5Id dataset = create_dataset(name, type.get(), shape);
    return element_count(shape) == 0
               ? 0
               : checked(static_cast<std::int64_t>(H5Dget_offset(dataset.get())));
  }

  void add_text(const std::string& name, const std::vector<std::string>& texts) {
    const Hdf5Id type(checked(H5Tcopy(H5T_C_S1)));
    checked(H5Tset_size(type.get(), H5T_VARIABLE));
    checked(H5Tset_cset(type.get(), H5T_CSET_UTF8));
    Hdf5Id dataset = create_dataset(name, type.get(), {std::ssize(texts)});
    std::vector<const char*> pointers;
    pointers.reserve(texts.size());
    for (const std::string& text : texts) pointers.push_back(text.c_str());
    checked(H5Dwrite(dataset.get(), type.get(), H5S_ALL, H5S_ALL, H5P_DEFAULT, pointers.data()));
    checked(H5Dclose(dataset.release()));
  }

  void close() { checked(H5Fclose(file_.release())); }

 private:
  template <class Result>
  Result checked(Result result) const {
    if (result < 0) throw out_.failure(hdf5_complaint());
    return result;
  }

  [[nodiscard]] Hdf5Id create_file() const {
    const Hdf5Id access(checked(H5Pcreate(H5P_FILE_ACCESS)));
    checked(H5Pset_file_locking(access.get(), false, true));
    return Hdf5Id(
        checked(H5Fcreate(out_.path().c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access.get())));
  }

  Hdf5Id create_dataset(const std::string& name, hid_t type, const Shape& shape) {
    const Hdf5Id space = dataspace(shape);
    const Hdf5Id link(checked(H5Pcreate(H5P_LINK_CREATE)));
    checked(H5Pset_create_intermediate_group(link.get(), 1));
    checked(H5Pset_char_encoding(link.get(), H5T_CSET_UTF8));
    const Hdf5Id storage(checked(H5Pcreate(H5P_DATASET_CREATE)));
    checked(H5Pset_alloc_time(storage.get(), H5D_ALLOC_TIME_EARLY));
    // Without times, the same values give the same checksum.
    checked(H5Pset_obj_track_times(storage.get(), false));
    return Hdf5Id(checked(H5Dcreate2(file_.get(), name.c_str(), type, space.get(), link.get(),
                                     storage.get(), H5P_DEFAULT)));
  }

  const OutFile& out_;
  Hdf5Id file_;
};

/// Spells the columns of text out on their way to another writer.
class SpellingWriter final : public Writer {
 public:
  SpellingWriter(std::unique_ptr<Writer> dense, std::map<std::size_t, PaddedWords> words)
      : dense_(std::move(dense)), words_(std::move(words)) {}

  void write(std::size_t first_array, std::int64_t first_row,
             std::span<const HostArray> rows) override {
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const auto words = words_.find(first_array + i);
      const HostArray stored = words == words_.end() ? rows[i] : words->second.spelled(rows[i]);
      dense_->write(first_array + i, first_row, {&stored, 1});
    }
  }
  void finish() override { dense_->finish(); }

 private:
  std::unique_ptr<Writer> dense_;
  std::map<std::size_t, PaddedWords> words_;  ///< by array
};

}  // namespace

std::string hdf5_objection(const Parts& parts) {
  std::set<std::filesystem::path> names;
  for (const OutputPart& part : parts) {
    const std::string name = dataset_path(part);
    if (name.ends_with('/') || name.find('\0') != name.npos)
      return fmt::format("'{}' is not the name of a dataset", part.name);
    if (!names.insert(name).second) return fmt::format("the dataset {} is named twice", name);
  }
  const auto is_group_of = [](const std::string& outer, const std::string& inner) {
    return inner.starts_with(outer + '/');
  };
  const auto group = std::ranges::adjacent_find(names, is_group_of);
  return group == names.end()
             ? ""
             : fmt::format("{} cannot be both a dataset and a group", group->string());
}

std::unique_ptr<Writer> create_hdf5(OutFile& file, const Parts& parts) {
  const auto lock = lock_hdf5();
  Hdf5Skeleton skeleton(file);
  std::vector<std::int64_t> offsets;
  std::map<std::size_t, PaddedWords> words;
  for (const OutputPart& part : parts) {
    if (part.words) {
      const PaddedWords& own = words.try_emplace(offsets.size(), *part.words, 1).first->second;
      offsets.push_back(skeleton.add_words(dataset_path(part), shape_of(part), own.bytes_each()));
    } else if (const auto* type = std::get_if<ArrayType>(&part.content)) {
      offsets.push_back(skeleton.add_array(dataset_path(part), *type));
    } else {
      skeleton.add_text(dataset_path(part), std::get<std::vector<std::string>>(part.content));
    }
  }
  skeleton.close();
  // Written once more, the header gets into the checksum, which can then keep up with the elements.
  if (!offsets.empty()) file.append(InFile(file.path()).text(0, offsets.front()));
  return std::make_unique<SpellingWriter>(dense_writer(file, std::move(offsets)), std::move(words));
}

}  // namespace flowrun::formats
