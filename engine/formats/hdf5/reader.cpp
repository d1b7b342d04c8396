// One dataset of an HDF5 or netCDF-4 file as an array: which one, its type, and what its numbers
// stand for.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/text.hpp"
#include "formats/hdf5/storage.hpp"
#include "formats/io/dense.hpp"
#include "formats/views.hpp"

namespace flowrun::formats {
namespace {

/// What is read of each element of a dataset.
struct ElementChoice {
  Hdf5Id type;  ///< in memory
  DType dtype = DType::uint8;
  Shape shape;  ///< an element may itself be an array
};

/// As in "it holds ...".
std::string type_in_words(hid_t type) {
  const std::size_t bits = 8 * H5Tget_size(type);
  switch (H5Tget_class(type)) {
    case H5T_INTEGER: return fmt::format("integers of {} bits", bits);
    case H5T_BITFIELD: return fmt::format("bitfields of {} bits", bits);
    case H5T_FLOAT: return fmt::format("float{}", bits);
    case H5T_STRING: return "text";
    case H5T_COMPOUND: return "records within records";
    case H5T_VLEN: return "sequences of variable length";
    case H5T_REFERENCE: return "references to other objects";
    case H5T_OPAQUE: return "opaque bytes, as dates are saved";
    case H5T_TIME: return "times";
    default: return "an unknown type";
  }
}

ElementChoice choose_numbers(const Dataset& dataset, hid_t stored, const InputSpec& spec) {
  const H5T_class_t family = H5Tget_class(stored);
  if (Hdf5Id flags = memory_type(DType::boolean); H5Tequal(stored, flags.get()) > 0)
    return {std::move(flags), DType::boolean};
  if (family == H5T_ENUM || family == H5T_ARRAY) {
    ElementChoice inner =
        choose_numbers(dataset, Hdf5Id(dataset.checked(H5Tget_super(stored))).get(), spec);
    if (family == H5T_ENUM) return inner;
    std::array<hsize_t, H5S_MAX_RANK> sizes{};
    const int rank = dataset.checked(H5Tget_array_dims2(stored, sizes.data()));
    inner.shape.insert(inner.shape.begin(), sizes.begin(), sizes.begin() + rank);
    require_valid_in(dataset.path(), inner.shape);
    inner.type = Hdf5Id(dataset.checked(
        H5Tarray_create2(inner.type.get(), static_cast<unsigned>(rank), sizes.data())));
    return inner;
  }
  const char kind = family == H5T_FLOAT                   ? 'f'
                    : family == H5T_BITFIELD              ? 'u'
                    : family != H5T_INTEGER               ? '?'
                    : H5Tget_sign(stored) == H5T_SGN_NONE ? 'u'
                                                          : 'i';
  const std::size_t bytes = H5Tget_size(stored);
  const auto encoding = encoding_of(kind, static_cast<std::int64_t>(bytes));
  if (!encoding) {
    throw unreadable(dataset.path(),
                     "{}its dataset {} holds {}; flowrun reads bool, integers, floats and complex",
                     spec.column ? "that field of " : "", dataset.name(), type_in_words(stored));
  }
  if (family != H5T_BITFIELD) return {memory_type(encoding->dtype), encoding->dtype};
  // The library converts a bitfield only to another.
  const hid_t bits = bytes == 1   ? H5T_NATIVE_B8
                     : bytes == 2 ? H5T_NATIVE_B16
                     : bytes == 4 ? H5T_NATIVE_B32
                                  : H5T_NATIVE_B64;
  return {Hdf5Id(dataset.checked(H5Tcopy(bits))), encoding->dtype};
}

ElementChoice choose_element(const Dataset& dataset, const InputSpec& spec) {
  const Hdf5Id stored = dataset.stored_type();
  if (H5Tget_class(stored.get()) != H5T_COMPOUND) {
    if (spec.column)
      throw invalid("`column` does not apply to {}, which has no records", dataset.title());
    return choose_numbers(dataset, stored.get(), spec);
  }
  std::vector<std::string> names(
      static_cast<std::size_t>(dataset.checked(H5Tget_nmembers(stored.get()))));
  for (unsigned field = 0; field < names.size(); ++field) {
    const std::unique_ptr<char, herr_t (*)(void*)> name(H5Tget_member_name(stored.get(), field),
                                                        H5free_memory);
    if (name) names[field] = name.get();
  }
  if (!spec.column && names == std::vector<std::string>{"r", "i"} &&
      H5Tget_member_class(stored.get(), 0) == H5T_FLOAT) {
    const DType dtype = H5Tget_size(stored.get()) <= 8 ? DType::complex64 : DType::complex128;
    return {memory_type(dtype), dtype};
  }
  const std::size_t field = chosen_field(names, dataset.title(), spec);
  const Hdf5Id field_type(
      dataset.checked(H5Tget_member_type(stored.get(), static_cast<unsigned>(field))));
  ElementChoice choice = choose_numbers(dataset, field_type.get(), spec);
  Hdf5Id record(dataset.checked(H5Tcreate(H5T_COMPOUND, H5Tget_size(choice.type.get()))));
  dataset.checked(H5Tinsert(record.get(), names[field].c_str(), 0, choice.type.get()));
  choice.type = std::move(record);
  return choice;
}

class Hdf5Reader final : public Reader {
 public:
  Hdf5Reader(std::shared_ptr<const Storage> storage, DType dtype, Shape element_shape)
      : storage_(std::move(storage)), element_shape_(std::move(element_shape)) {
    type = {dtype, storage_->shape};
    type.shape.insert(type.shape.end(), element_shape_.begin(), element_shape_.end());
    if (element_shape_.empty()) block_shape = storage_->block_shape;
    // Threads must not each read all elements for their own part of them.
    reads_in_parallel = storage_->reads_in_parallel && element_shape_.empty();
  }

  void read(const Box& box, std::byte* into) const override {
    const auto rank = std::ssize(storage_->shape);
    const Box elements{{box.start.begin(), box.start.begin() + rank},
                       {box.count.begin(), box.count.begin() + rank}};
    Box whole = box;
    std::fill(whole.start.begin() + rank, whole.start.end(), 0);
    std::ranges::copy(element_shape_, whole.count.begin() + rank);
    if (whole == box) {
      storage_->read(elements, into);
    } else if (elements.elements() > 1 && whole.elements() > most_spare_elements) {
      read_halves(box, into);
    } else {
      const HostArray values({type.dtype, whole.count});
      storage_->read(elements, values.data());
      copy_overlap(values.data(), whole, into, box, size_of(type.dtype));
    }
    decode({type.dtype}, into, box.elements());
  }

 private:
  static constexpr std::int64_t most_spare_elements = 1 << 20;

  void read_halves(const Box& box, std::byte* into) const {
    std::size_t axis = 0;
    while (box.count[axis] == 1) ++axis;
    const auto [first, second] = box.cut(axis, box.start[axis] + box.count[axis] / 2);
    read(first, into);
    read(second, into + first.elements() * size_of(type.dtype));
  }

  std::shared_ptr<const Storage> storage_;
  Shape element_shape_;
};

Packing packing_of(const Dataset& dataset, DType stored) {
  const auto attribute = [&](const char* name) {
    return Packing::Attribute{dataset.attribute_bytes(name), dataset.number_attribute(name),
                              dataset.text_attribute(name)};
  };
  return {attribute, stored, dataset.title()};
}

bool only_marks_dimension(const Dataset& dataset) {
  return dataset.text_attribute("NAME").starts_with("This is a netCDF dimension but not");
}

/// Without the datasets by which netCDF only marks a dimension, and also without the coordinates
/// along one unless they are asked for.
std::vector<std::string> netcdf_variables(const Hdf5File& file, bool with_coordinates) {
  std::vector<std::string> names = file.dataset_names();
  std::erase_if(names, [&](const std::string& name) {
    const Dataset dataset(file.path(), name);
    return dataset.text_attribute("CLASS") == "DIMENSION_SCALE" &&
           (!with_coordinates || only_marks_dimension(dataset));
  });
  return names;
}

std::string only_dataset(const Hdf5File& file, const InputSpec& spec, bool is_netcdf) {
  std::vector<std::string> names;
  if (is_netcdf) names = netcdf_variables(file, false);
  if (names.empty()) names = file.dataset_names();
  if (names.empty()) names = file.external_links();
  if (names.size() == 1) return names.front();
  if (names.empty()) throw unreadable(file.path(), "it has no datasets");
  std::vector<Reading> readings;
  for (const std::string& name : names)
    readings.push_back({"dataset: " + yaml_text(name), "that dataset"});
  throw ambiguous(spec, readings, "{} has {} datasets, of which `dataset` chooses one", file.path(),
                  names.size());
}

/// A variable that is named like a dimension, and is not its coordinate, is stored under another
/// name.
Dataset netcdf_variable(Dataset named) {
  if (!only_marks_dimension(named)) return named;
  const std::filesystem::path name = (std::filesystem::path("/") / named.name()).lexically_normal();
  const std::string stored = name.parent_path() / ("_nc4_non_coord_" + name.filename().string());
  const std::vector<std::string> variables = netcdf_variables(named, true);
  if (std::ranges::count(variables, stored) > 0) return {named.path(), stored};
  throw invalid("'{}' is a dimension of {}, and has no values; its variables are {}", named.name(),
                named.path(), joined_first(variables, 40));
}

Hdf5File open_hdf5_file(const std::string& path) {
  if (InFile(path).text(0, 3) == "CDF") {
    throw unreadable(path,
                     "it is in netCDF's classic format, and flowrun reads netCDF-4; convert it "
                     "with `nccopy -k nc4`");
  }
  return Hdf5File(path);
}

ReaderPtr open_dataset(const std::string& path, InputSpec spec, bool is_netcdf) {
  const auto lock = lock_hdf5();
  Hdf5File file = open_hdf5_file(path);
  std::string name = spec.dataset ? *spec.dataset : only_dataset(file, spec, is_netcdf);
  Dataset named(std::move(file), std::move(name));
  Dataset dataset = is_netcdf ? netcdf_variable(std::move(named)) : std::move(named);
  ElementChoice choice = choose_element(dataset, spec);
  Packing packing = packing_of(dataset, choice.dtype);
  const std::int64_t bytes = element_count(choice.shape) * size_of(choice.dtype);
  StorageFinder finder(std::make_shared<Element>(Element{std::move(choice.type), bytes}));
  const FillValue fill(dataset, *finder.element());
  const std::shared_ptr<const Storage> storage = finder.open(std::move(dataset));
  ReaderPtr reader = std::make_unique<Hdf5Reader>(storage, choice.dtype, choice.shape);
  require_valid_in(path, reader->type.shape);

  std::optional<Gap> gap;
  if (spec.decode != false && reader->type.count() > 0)
    gap = storage->find_gap({Shape(storage->shape.size()), storage->shape});
  if (gap && !gap->has_fill_value) {
    throw ambiguous(spec, {{"decode: false", "zeros in those places"}},
                    "{}, and the file sets no fill value for them", gap->cause);
  }
  if (is_netcdf && !spec.decode) spec.decode = true;
  packing.require_choice(spec);
  if (gap) finder.warn(gap->cause + "; they are read as its fill value");
  finder.files.erase(path);
  reader->linked_files.assign(finder.files.begin(), finder.files.end());
  reader->warnings = std::move(finder.warnings);
  if (spec.decode != true) return reader;
  if (is_netcdf && gap && fill.is_set) packing.add_marker(fill.bytes.data());
  return packing.apply(std::move(reader), spec);
}

std::vector<std::string> hdf5_datasets(const std::string& path) {
  const auto lock = lock_hdf5();
  const Hdf5File file = open_hdf5_file(path);
  std::vector<std::string> names = file.dataset_names();
  std::ranges::move(file.external_links(), std::back_inserter(names));
  return names;
}

std::vector<std::string> netcdf_datasets(const std::string& path) {
  const auto lock = lock_hdf5();
  return netcdf_variables(open_hdf5_file(path), true);
}

}  // namespace

FLOWRUN_MODULE_FORMAT(hdf5) = {
    .open = [](const std::string& path,
               const InputSpec& spec) { return open_dataset(path, spec, false); },
    .objection = hdf5_objection,
    .create = create_hdf5,
    .datasets = hdf5_datasets,
    .writes_in_any_order = true};

FLOWRUN_MODULE_FORMAT(netcdf) = {
    .open = [](const std::string& path,
               const InputSpec& spec) { return open_dataset(path, spec, true); },
    .objection = [](const Parts&) -> std::string {
      return "flowrun only reads netCDF; use .h5 or .zarr";
    },
    .datasets = netcdf_datasets};

}  // namespace flowrun::formats
