// Virtual datasets. The library would keep every source open, and give the fill value for one that
// it cannot open or that is too short. So it only does the arithmetic of selections here, and each
// source is checked and read like any other dataset.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <sstream>

#include "formats/hdf5/storage.hpp"
#include "formats/io/parallel.hpp"

namespace flowrun::formats {
namespace {

using Sizes = std::array<hsize_t, H5S_MAX_RANK>;

/// A dataspace with only the box selected. An array without axes counts as one of one element.
Hdf5Id selected_box(const Shape& shape, const Box& box) {
  if (shape.empty()) return selected_box({1}, {{0}, {1}});
  Hdf5Id space = dataspace(shape);
  H5Sselect_hyperslab(space.get(), H5S_SELECT_SET, hdf5_sizes(box.start).data(), nullptr,
                      hdf5_sizes(box.count).data(), nullptr);
  return space;
}

Box whole_box(const Shape& shape) { return {Shape(shape.size()), shape}; }

std::int64_t selected_count(const Hdf5Id& space) { return H5Sget_select_npoints(space.get()); }

/// The least box around a selection that is not empty, in an array of this many axes.
Box bounds_of(const Hdf5Id& space, std::size_t rank) {
  Sizes first{};
  Sizes last{};
  H5Sget_select_bounds(space.get(), first.data(), last.data());
  Box box;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    box.start.push_back(static_cast<std::int64_t>(first.at(axis)));
    box.count.push_back(static_cast<std::int64_t>(last.at(axis) - first.at(axis) + 1));
  }
  return box;
}

/// Makes a selection count from the corner of a box that holds it.
void move_into(const Hdf5Id& space, const Box& box) {
  const std::vector<hssize_t> corner(box.start.begin(), box.start.end());
  H5Sselect_adjust(space.get(), corner.data());
  H5Sextent_copy(space.get(), dataspace(box.count).get());
}

/// A selection of blocks that repeat without end along one axis, or of one endless block.
struct EndlessSelection {
  Sizes start{};
  Sizes stride{};
  Sizes count{};
  Sizes block{};
  int rank = 0;
  std::size_t axis = 0;

  static std::optional<EndlessSelection> of(const Hdf5Id& space) {
    EndlessSelection found{.rank = H5Sget_simple_extent_ndims(space.get())};
    if (H5Sget_select_type(space.get()) != H5S_SEL_HYPERSLABS ||
        H5Sis_regular_hyperslab(space.get()) <= 0)
      return std::nullopt;
    H5Sget_regular_hyperslab(space.get(), found.start.data(), found.stride.data(),
                             found.count.data(), found.block.data());
    for (; std::cmp_less(found.axis, found.rank); ++found.axis) {
      const std::size_t axis = found.axis;
      if (found.block[axis] == H5S_UNLIMITED)
        found.block[axis] = found.stride[axis] = 1;
      else if (found.count[axis] != H5S_UNLIMITED)
        continue;
      if (found.stride[axis] == 0 || found.block[axis] == 0) break;
      return found;
    }
    return std::nullopt;
  }

  /// How many of its indices along the axis an array of that shape has.
  [[nodiscard]] hsize_t indices_within(const Shape& shape) const {
    if (axis >= shape.size() || std::cmp_less_equal(shape[axis], start[axis])) return 0;
    const hsize_t span = static_cast<hsize_t>(shape[axis]) - start[axis];
    return span / stride[axis] * block[axis] + std::min(span % stride[axis], block[axis]);
  }

  /// So many of its indices along the axis, from the start of one block on.
  [[nodiscard]] Hdf5Id part(hsize_t first_block, hsize_t indices) const {
    Hdf5Id space = dataspace(Shape(static_cast<std::size_t>(rank), 1));
    H5Sselect_none(space.get());
    const auto add = [&](hsize_t from, hsize_t blocks, hsize_t length) {
      EndlessSelection piece = *this;
      piece.start[axis] += from * stride[axis];
      piece.count[axis] = blocks;
      piece.block[axis] = length;
      if (blocks == 0 || length == 0) return;
      H5Sselect_hyperslab(space.get(), H5S_SELECT_OR, piece.start.data(), piece.stride.data(),
                          piece.count.data(), piece.block.data());
    };
    add(first_block, indices / block[axis], block[axis]);
    add(first_block + indices / block[axis], 1, indices % block[axis]);
    return space;
  }
};

/// A name with `number` for each %b; nothing changes in one that has none but %% for %.
std::string numbered(std::string_view pattern, hsize_t number) {
  std::string name;
  for (std::size_t k = 0; k < pattern.size(); ++k) {
    const std::string_view two = pattern.substr(k, 2);
    name += two == "%b" ? std::to_string(number) : std::string(1, pattern[k]);
    if (two == "%b" || two == "%%") ++k;
  }
  return name;
}

/// The places of the library, in its order but for the current folder, which comes last.
std::optional<std::string> find_source(std::filesystem::path name, const std::string& holder) {
  if (name == ".") return holder;
  if (name.is_absolute() && stamp_of(name)) return name;
  if (name.is_absolute()) name = name.filename();
  std::vector<std::filesystem::path> folders;
  const char* prefixes = std::getenv("HDF5_VDS_PREFIX");
  std::istringstream list(prefixes == nullptr ? "" : prefixes);
  for (std::string prefix; std::getline(list, prefix, ':');) {
    if (!prefix.empty()) folders.push_back(expanded_prefix(prefix, holder));
  }
  std::error_code ignored;
  folders.push_back(std::filesystem::path(holder).parent_path());
  folders.push_back(std::filesystem::canonical(holder, ignored).parent_path());
  folders.emplace_back();
  for (const std::filesystem::path& folder : folders) {
    if (stamp_of(folder / name)) return folder / name;
  }
  return std::nullopt;
}

/// One entry of a virtual dataset's list, as the file has it.
struct StoredMapping {
  Hdf5Id target;
  Hdf5Id origin;
  std::string file;
  std::string dataset;
};

/// The elements that `origin` selects in the source go, in order, to those that `target` selects.
struct SourceMapping {
  Hdf5Id target;
  Hdf5Id origin;
  std::shared_ptr<const Storage> source;
  Box bounds;  ///< of `target`
};

class VirtualStorage final : public Storage {
 public:
  VirtualStorage(std::unique_ptr<Dataset> dataset, StorageFinder& finder)
      : path_(dataset->path()),
        name_(dataset->name()),
        holder_(dataset->holder()),
        element_(finder.element()),
        fill_(*dataset, *element_) {
    shape = dataset->shape();
    std::vector<StoredMapping> stored = stored_mappings(*dataset);
    dataset.reset();  // and with it the sources that the library has opened to learn the shape
    for (StoredMapping& mapping : stored) resolve(mapping, finder);
    require_valid_in(path_, shape);
    const Hdf5Id extent = selected_box(shape, whole_box(shape));
    std::int64_t total = 0;
    for (const SourceMapping& mapping : mappings_) {
      checked_in(path_, H5Sextent_copy(mapping.target.get(), extent.get()));
      total += std::min(selected_count(mapping.target), max_elements - total);
    }
    if (mappings_.empty()) return;
    covered_ = union_of(mappings_);
    has_overlaps_ = total != selected_count(covered_);
    is_covered_ = selected_count(covered_) == element_count(shape);
    reads_in_parallel = std::ranges::all_of(
        mappings_, [](const SourceMapping& mapping) { return mapping.source->reads_in_parallel; });
  }

  void read(const Box& box, std::byte* into) const override {
    if (!is_covered_) fill_overlap(fill_.bytes.data(), box, into, box, element_->bytes);
    std::vector<const SourceMapping*> touched;
    for (const SourceMapping& mapping : mappings_) {
      if (mapping.bounds.overlap(box).elements() > 0) touched.push_back(&mapping);
    }
    const auto read_mapping = [&](std::int64_t index) {
      const SourceMapping& mapping = *touched[static_cast<std::size_t>(index)];
      read_part(mapping, mapping.bounds.overlap(box), box, into);
    };
    if (!has_overlaps_)
      return for_each_piece(std::ssize(touched), read_mapping, box.elements() * element_->bytes);
    for (std::int64_t index = 0; index < std::ssize(touched); ++index) read_mapping(index);
  }

  [[nodiscard]] std::optional<Gap> find_gap(const Box& box) const override {
    const auto lock = lock_hdf5();
    std::optional<Gap> found;
    if (!is_covered_ &&
        (mappings_.empty() || selected_count(within(covered_, box)) < box.elements())) {
      found = {fmt::format("the virtual dataset {} of {} has gaps that are mapped from nowhere{}",
                           name_, path_,
                           shortest_source_.empty()
                               ? ""
                               : ", as " + shortest_source_ + " ends before the other sources"),
               fill_.is_set};
    }
    for (const SourceMapping& mapping : mappings_) {
      if (found && !found->has_fill_value) break;
      const Box part = mapping.bounds.overlap(box);
      if (part.elements() == 0) continue;
      const Hdf5Id origin = origin_of(mapping, part);
      if (selected_count(origin) == 0) continue;
      if (auto gap = mapping.source->find_gap(bounds_of(origin, mapping.source->shape.size())))
        found = std::move(gap);
    }
    return found;
  }

 private:
  static std::vector<StoredMapping> stored_mappings(const Dataset& dataset) {
    const Hdf5Id properties = dataset.properties();
    std::size_t count = 0;
    dataset.checked(H5Pget_virtual_count(properties.get(), &count));
    std::vector<StoredMapping> all;
    for (std::size_t index = 0; index < count; ++index) {
      const auto name_from = [&](auto get) {
        return text_from([&](char* into, std::size_t size) {
          return dataset.checked(get(properties.get(), index, into, size));
        });
      };
      Hdf5Id target(dataset.checked(H5Pget_virtual_vspace(properties.get(), index)));
      if (H5Sget_select_type(target.get()) == H5S_SEL_NONE) continue;
      all.push_back({std::move(target),
                     Hdf5Id(dataset.checked(H5Pget_virtual_srcspace(properties.get(), index))),
                     name_from(H5Pget_virtual_filename), name_from(H5Pget_virtual_dsetname)});
    }
    return all;
  }

  [[nodiscard]] Error source_fault(const std::string& file, std::string_view fault) const {
    return unreadable(path_, "its virtual dataset {} takes values from {}, which {}", name_, file,
                      fault);
  }

  /// Opens the mapping's sources, and limits an endless one to what they hold.
  void resolve(StoredMapping& stored, StorageFinder& finder) {
    const auto endless_target = EndlessSelection::of(stored.target);
    const auto endless_origin = EndlessSelection::of(stored.origin);
    if (endless_target && !endless_origin) return resolve_numbered(stored, *endless_target, finder);
    const std::string file = numbered(stored.file, 0);
    const std::optional<std::string> path = find_source(file, holder_);
    if (!path) throw source_fault(file, "is missing");
    auto source = finder.open_source(*path, numbered(stored.dataset, 0));
    if (endless_target && endless_origin) {
      const hsize_t indices = endless_origin->indices_within(source->shape);
      note_length(indices, *path);
      stored.target = endless_target->part(0, indices);
      stored.origin = endless_origin->part(0, indices);
    }
    add({std::move(stored.target), std::move(stored.origin), std::move(source)}, *path,
        endless_target);
  }

  /// Each block of the target comes from the file or dataset with its number.
  void resolve_numbered(const StoredMapping& stored, const EndlessSelection& target,
                        StorageFinder& finder) {
    const auto find = [&](hsize_t number) {
      const auto path = find_source(numbered(stored.file, number), holder_);
      const bool numbers_datasets = numbered(stored.dataset, 0) != numbered(stored.dataset, 1);
      return path && numbers_datasets &&
                     !Hdf5File(*path).has_object(numbered(stored.dataset, number))
                 ? std::nullopt
                 : path;
    };
    const auto title = [&](hsize_t number) {
      return numbered(stored.file, number) + ":" + numbered(stored.dataset, number);
    };
    if (title(0) == title(1)) throw source_fault(title(0), "is mapped without end");
    hsize_t number = 0;
    for (; const std::optional<std::string> path = find(number); ++number) {
      add({target.part(number, target.block[target.axis]), Hdf5Id(H5Scopy(stored.origin.get())),
           finder.open_source(*path, numbered(stored.dataset, number))},
          *path, target);
    }
    // The library ends the dataset at the first missing number, even where later ones exist.
    constexpr hsize_t numbers_sought = 100;
    for (hsize_t later = number + 1; later <= number + numbers_sought; ++later) {
      if (number == 0 || find(later)) throw source_fault(title(number), "is missing");
    }
    note_length(number, stored.file);
  }

  void note_length(hsize_t length, const std::string& source) {
    if (length >= shortest_length_) return;
    shortest_length_ = length;
    shortest_source_ = source;
  }

  void add(SourceMapping mapping, const std::string& file,
           const std::optional<EndlessSelection>& endless) {
    if (H5Sget_select_type(mapping.target.get()) == H5S_SEL_ALL)
      mapping.target = selected_box(shape, whole_box(shape));
    if (checked_in(path_, selected_count(mapping.target)) == 0) return;
    mapping.bounds = bounds_of(mapping.target, shape.size());
    require_valid_in(path_, mapping.bounds.start);
    if (endless && endless->axis < shape.size())
      shape[endless->axis] = std::max(shape[endless->axis], mapping.bounds.end(endless->axis));
    if (mapping.bounds.overlap(whole_box(shape)) != mapping.bounds)
      throw source_fault(file, "is mapped beyond the dataset's shape");

    const Shape& held = mapping.source->shape;
    const Hdf5Id all = selected_box(held, whole_box(held));
    if (H5Sget_select_type(mapping.origin.get()) == H5S_SEL_ALL) {
      mapping.origin = Hdf5Id(H5Scopy(all.get()));
    } else if (H5Sget_simple_extent_ndims(mapping.origin.get()) == std::ssize(held)) {
      checked_in(path_, H5Sextent_copy(mapping.origin.get(), all.get()));
    }
    if (H5Sextent_equal(mapping.origin.get(), all.get()) <= 0 ||
        H5Sselect_valid(mapping.origin.get()) <= 0 ||
        selected_count(mapping.origin) != selected_count(mapping.target)) {
      throw source_fault(file, fmt::format("has the shape {}: it is too short for its mapping to "
                                           "{}, or was saved with another shape",
                                           to_text(held), to_text(mapping.bounds.count)));
    }
    mappings_.push_back(std::move(mapping));
  }

  /// By halves, because each union takes as long as its operands are complex.
  [[nodiscard]] Hdf5Id union_of(std::span<const SourceMapping> mappings) const {
    if (mappings.size() == 1) return Hdf5Id(checked_in(path_, H5Scopy(mappings[0].target.get())));
    const Hdf5Id first = union_of(mappings.first(mappings.size() / 2));
    const Hdf5Id second = union_of(mappings.subspan(mappings.size() / 2));
    return Hdf5Id(checked_in(path_, H5Scombine_select(first.get(), H5S_SELECT_OR, second.get())));
  }

  /// What a selection of this dataset has in a box.
  [[nodiscard]] Hdf5Id within(const Hdf5Id& selection, const Box& box) const {
    Hdf5Id part(checked_in(path_, H5Scopy(selection.get())));
    if (shape.empty()) return part;
    checked_in(path_, H5Sselect_hyperslab(part.get(), H5S_SELECT_AND, hdf5_sizes(box.start).data(),
                                          nullptr, hdf5_sizes(box.count).data(), nullptr));
    return part;
  }

  /// The source's elements that go to a box.
  [[nodiscard]] Hdf5Id origin_of(const SourceMapping& mapping, const Box& box) const {
    if (box == mapping.bounds) return Hdf5Id(checked_in(path_, H5Scopy(mapping.origin.get())));
    return Hdf5Id(
        checked_in(path_, H5Sselect_project_intersection(mapping.target.get(), mapping.origin.get(),
                                                         selected_box(shape, box).get())));
  }

  /// Brings what a mapping gives to `part` into the array of `box`.
  void read_part(const SourceMapping& mapping, Box part, const Box& box, std::byte* into) const {
    constexpr std::int64_t most_bytes_at_once = 32 << 20;
    const std::int64_t bytes = element_->bytes;
    auto lock = lock_hdf5();
    const Hdf5Id target = within(mapping.target, part);
    const std::int64_t count = selected_count(target);
    if (count == 0) return;
    const Hdf5Id origin = origin_of(mapping, part);
    const Box from = bounds_of(origin, mapping.source->shape.size());
    part = bounds_of(target, shape.size());
    lock.unlock();

    const bool are_boxes = from.elements() == count && part.elements() == count;
    const auto axis = static_cast<std::size_t>(
        std::ranges::find_if(part.count, [](std::int64_t length) { return length > 1; }) -
        part.count.begin());
    const bool is_contiguous =
        axis == shape.size() || std::ranges::equal(std::span(part.count).subspan(axis + 1),
                                                   std::span(box.count).subspan(axis + 1));
    if (are_boxes && is_contiguous) {
      const Strides strides = dense_strides(box.count);
      for (std::size_t k = 0; k < strides.size(); ++k)
        into += (part.start[k] - box.start[k]) * strides[k] * bytes;
      return mapping.source->read(from, into);
    }
    if (from.elements() * bytes > most_bytes_at_once && count > 1) {
      const auto [first, second] = part.cut(axis, part.start[axis] + part.count[axis] / 2);
      read_part(mapping, first, box, into);
      return read_part(mapping, second, box, into);
    }
    HostBlock values = allocate_host(from.elements() * bytes);
    mapping.source->read(from, values.get());
    if (from.elements() != count) values = gathered(values.get(), from, origin);
    if (part.elements() == count) return copy_overlap(values.get(), part, into, box, bytes);
    scatter({values.get(), static_cast<std::size_t>(count * bytes)}, target, box, into);
  }

  HostBlock gathered(const std::byte* array, const Box& box, const Hdf5Id& selection) const {
    const auto lock = lock_hdf5();
    const std::int64_t bytes = selected_count(selection) * element_->bytes;
    HostBlock values = allocate_host(bytes);
    move_into(selection, box);
    checked_in(path_, H5Dgather(selection.get(), array, element_->type.get(),
                                static_cast<std::size_t>(bytes), values.get(), nullptr, nullptr));
    return values;
  }

  void scatter(std::span<std::byte> values, const Hdf5Id& selection, const Box& box,
               std::byte* array) const {
    const auto supply = [](const void** data, std::size_t* bytes, void* given) -> herr_t {
      *data = static_cast<std::span<std::byte>*>(given)->data();
      *bytes = static_cast<std::span<std::byte>*>(given)->size();
      return 0;
    };
    const auto lock = lock_hdf5();
    move_into(selection, box);
    checked_in(path_, H5Dscatter(supply, &values, element_->type.get(), selection.get(), array));
  }

  std::string path_;
  std::string name_;
  std::string holder_;
  std::shared_ptr<const Element> element_;
  FillValue fill_;
  std::vector<SourceMapping> mappings_;  ///< a later one wins where they overlap
  Hdf5Id covered_;
  bool is_covered_ = false;
  bool has_overlaps_ = false;
  hsize_t shortest_length_ = H5S_UNLIMITED;  ///< of the endless mappings
  std::string shortest_source_;
};

}  // namespace

std::shared_ptr<const Storage> open_virtual(Dataset dataset, StorageFinder& finder) {
  return std::make_shared<VirtualStorage>(std::make_unique<Dataset>(std::move(dataset)), finder);
}

}  // namespace flowrun::formats
