// Writes Zarr version 3: an array, a group of named arrays, or an OME-Zarr 0.5 image.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>
#include <numeric>
#include <set>

#include "formats/io/codecs.hpp"
#include "formats/io/parallel.hpp"
#include "formats/zarr/array.hpp"

namespace flowrun::formats {
namespace {

using OrderedJson = nlohmann::ordered_json;

constexpr std::string_view ome_order = "TCQZYX";
constexpr std::int64_t good_chunk_bytes = 4 << 20;

/// OME-Zarr has no samples, and one axis for channels or anything else.
std::string ome_names(std::string names) {
  if (names.find('C') == names.npos) std::ranges::replace(names, 'S', 'C');
  const bool has_room = std::ranges::count(names, 'Q') + std::ranges::count(names, 'C') <= 1;
  return has_room ? names : with_unnamed_as(names, "TZC");
}

/// Whole planes, as viewers like them, unless those are large or tiny. The rows of one chunk wait
/// in memory until all have come, so together they take no more than a chunk may.
Shape chunk_shape_for(const ArrayType& type, std::string_view names) {
  Shape chunk = type.shape;
  for (std::int64_t& size : chunk) size = std::max<std::int64_t>(size, 1);
  if (chunk.empty()) return chunk;
  const auto bytes = [&] { return element_count(chunk) * size_of(type.dtype); };
  const std::int64_t most_rows = std::max<std::int64_t>(good_chunk_bytes / (bytes() / chunk[0]), 1);
  const std::int64_t bands = (chunk[0] + most_rows - 1) / most_rows;
  chunk[0] = (chunk[0] + bands - 1) / bands;
  while (bytes() > good_chunk_bytes) {
    auto size = std::ranges::max_element(chunk);
    for (std::size_t axis = names.size(); axis-- > 0;) {
      if (chunk[axis] > 1 && names[axis] != 'Y' && names[axis] != 'X')
        size = chunk.begin() + static_cast<std::ptrdiff_t>(axis);
    }
    *size = (*size + 1) / 2;
  }
  return chunk;
}

void add_metadata(const OutStore& store, const std::filesystem::path& key, const char* kind,
                  const OrderedJson& fields) {
  OrderedJson node{{"zarr_format", 3}, {"node_type", kind}};
  node.update(fields);
  store.add(key / "zarr.json",
            node.dump(2, ' ', false, OrderedJson::error_handler_t::replace) + '\n');
}

OrderedJson named(const char* name, OrderedJson configuration) {
  return {{"name", name}, {"configuration", std::move(configuration)}};
}

OrderedJson array_fields(const Shape& shape, const Shape& chunk, std::string_view type,
                         OrderedJson fill_value, OrderedJson codecs) {
  return {{"shape", shape},
          {"data_type", type},
          {"chunk_grid", named("regular", {{"chunk_shape", chunk}})},
          {"chunk_key_encoding", named("default", {{"separator", "/"}})},
          {"fill_value", std::move(fill_value)},
          {"codecs", std::move(codecs)}};
}

/// One chunk of zarr-python's strings: their number, and each behind its length.
void add_texts(const OutStore& store, const std::string& key,
               const std::vector<std::string>& texts) {
  const std::int64_t count = std::ssize(texts);
  add_metadata(store, key, "array",
               array_fields({count}, {std::max<std::int64_t>(count, 1)}, "string", "",
                            OrderedJson::array({named("vlen-utf8", OrderedJson::object())})));
  std::string bytes;
  const auto append = [&](std::size_t number) {
    bytes.append(reinterpret_cast<const char*>(&number), 4);
  };
  append(texts.size());
  for (const std::string& text : texts) {
    append(text.size());
    bytes += text;
  }
  if (count > 0) store.add(std::filesystem::path(key) / "c/0", bytes);
}

/// Takes the rows of one array in any order. An image's axes are stored in OME-Zarr's order.
class ChunkWriter {
 public:
  ChunkWriter(const OutStore& store, const std::filesystem::path& key, ArrayType type,
              const Axes& axes)
      : store_(store),
        key_(axes.names.empty() ? key : key / "0"),
        type_(std::move(type)),
        names_(ome_names(axes.names)),
        chunk_(chunk_shape_for(type_, names_)),
        order_(chunk_.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    if (!names_.empty())
      std::ranges::sort(order_, {}, [&](std::size_t axis) { return ome_order.find(names_[axis]); });
    const OrderedJson blosc{{"typesize", size_of(type_.dtype)},
                            {"cname", "lz4"},
                            {"clevel", blosc_level},
                            {"shuffle", "shuffle"},
                            {"blocksize", 0}};
    OrderedJson fields = array_fields(
        as_stored(type_.shape), as_stored(chunk_), name_of(type_.dtype),
        type_.dtype == DType::boolean ? OrderedJson(false)
        : is_complex(type_.dtype)     ? OrderedJson::array({0, 0})
                                      : OrderedJson(0),
        OrderedJson::array({named("bytes", {{"endian", "little"}}), named("blosc", blosc)}));
    if (!names_.empty()) {
      for (const std::size_t axis : order_) fields["dimension_names"].push_back(axis_name(axis));
      add_metadata(store_, key, "group", {{"attributes", {{"ome", describe_image(axes)}}}});
    }
    add_metadata(store_, key_, "array", fields);
  }

  void write(std::int64_t first_row, const HostArray& rows) {
    if (rows.type().count() == 0) return;
    if (chunk_.empty()) return write_chunks(rows, {}, {});
    const Box given = box_of(type_.shape, {0, first_row, rows.shape()[0]});
    const std::int64_t first_band = first_row / chunk_[0];
    const auto write_band = [&](std::int64_t piece) {
      const std::int64_t start = (first_band + piece) * chunk_[0];
      const Box band = box_of(type_.shape, {0, start, std::min(chunk_[0], type_.shape[0] - start)});
      if (band.overlap(given) == band) return write_chunks(rows, given, band);
      if (const std::optional<HostArray> whole = gather(rows, given, band))
        write_chunks(*whole, band, band);
    };
    for_each_piece((given.end(0) - 1) / chunk_[0] + 1 - first_band, write_band,
                   rows.type().bytes());
  }

 private:
  /// The rows of a band of chunks that have come so far.
  struct Band {
    HostArray rows;
    std::int64_t count = 0;
  };

  [[nodiscard]] Shape as_stored(const Shape& list) const { return permuted(list, order_); }
  [[nodiscard]] Box as_stored(const Box& box) const {
    return {as_stored(box.start), as_stored(box.count)};
  }

  [[nodiscard]] std::string axis_name(std::size_t axis) const {
    return {static_cast<char>(std::tolower(names_[axis]))};
  }

  [[nodiscard]] OrderedJson describe_image(const Axes& axes) const {
    OrderedJson described = OrderedJson::array();
    OrderedJson scale = OrderedJson::array();
    for (const std::size_t axis : order_) {
      const char name = names_[axis];
      OrderedJson& entry = described.emplace_back(OrderedJson{{"name", axis_name(axis)}});
      if (name != 'Q') entry["type"] = name == 'T' ? "time" : name == 'C' ? "channel" : "space";
      const bool has_step = name != 'Q' && name != 'C' && name == axes.names[axis] &&
                            !axes.spacing.empty() && !std::isnan(axes.spacing[axis]);
      const Unit* unit = find_unit(name == 'T' ? "s" : axes.unit);
      if (has_step && unit != nullptr) entry["unit"] = unit->full_name;
      scale.push_back(has_step ? axes.spacing[axis] : 1.0);
    }
    const OrderedJson step{{"type", "scale"}, {"scale", scale}};
    const OrderedJson level{{"path", "0"},
                            {"coordinateTransformations", OrderedJson::array({step})}};
    const OrderedJson image{{"axes", described}, {"datasets", OrderedJson::array({level})}};
    return {{"version", "0.5"}, {"multiscales", OrderedJson::array({image})}};
  }

  /// Returns the band once these rows have made it whole.
  std::optional<HostArray> gather(const HostArray& rows, const Box& given, const Box& box) {
    const std::lock_guard lock(guard_);
    Band& band = begun_[box.start[0]];
    if (band.count == 0) band.rows = HostArray({type_.dtype, box.count});
    copy_overlap(rows.data(), given, band.rows.data(), box, size_of(type_.dtype));
    band.count += box.overlap(given).count[0];
    if (band.count < box.count[0]) return std::nullopt;
    return begun_.extract(box.start[0]).mapped().rows;
  }

  /// Writes the chunks of `band`, from rows that fill the box `given`.
  void write_chunks(const HostArray& rows, const Box& given, const Box& band) const {
    const std::int64_t size = size_of(type_.dtype);
    const Box touched = blocks_touched(band, chunk_);
    const Strides strides = dense_strides(given.count);
    const auto write_chunk = [&](std::int64_t number) {
      const Box chunk = block_at(touched, chunk_, number);
      std::byte* place =
          std::ranges::is_sorted(order_) ? stretch_of(chunk, rows.data(), given, size) : nullptr;
      const Bytes elements = Bytes::at(place, chunk.elements() * size);
      if (place == nullptr) {
        if (chunk.overlap(band) != chunk) std::fill_n(elements.data(), elements.size, std::byte{});
        copy_overlap(rows.data(), as_stored(given), as_stored(strides), elements.data(),
                     as_stored(chunk), size);
      }
      std::string key = key_ / "c";
      for (const std::size_t axis : order_)
        key += fmt::format("/{}", chunk.start[axis] / chunk_[axis]);
      store_.add(key, packed_by_blosc(elements, size).view());
    };
    for_each_piece(touched.elements(), write_chunk, band.elements() * size);
  }

  const OutStore& store_;
  std::filesystem::path key_;
  ArrayType type_;
  std::string names_;
  Shape chunk_;
  std::vector<std::size_t> order_;  ///< for each stored axis, the array's
  std::mutex guard_;
  std::map<std::int64_t, Band> begun_;
};

std::filesystem::path key_of_part(const OutputPart& part) {
  return std::filesystem::path(part.name).lexically_normal().relative_path();
}

/// The groups above the arrays, with the store's top as "".
std::set<std::filesystem::path> groups_of(const Parts& parts) {
  std::set<std::filesystem::path> groups;
  for (const OutputPart& part : parts) {
    for (auto key = key_of_part(part); !key.empty();) groups.insert(key = key.parent_path());
  }
  return groups;
}

class ZarrWriter final : public Writer {
 public:
  ZarrWriter(const OutStore& store, const Parts& parts) {
    for (const std::filesystem::path& group : groups_of(parts))
      add_metadata(store, group, "group", OrderedJson::object());
    for (const OutputPart& part : parts) {
      if (const auto* type = std::get_if<ArrayType>(&part.content)) {
        arrays_.push_back(
            std::make_unique<ChunkWriter>(store, key_of_part(part), *type, part.axes));
      } else {
        add_texts(store, key_of_part(part), std::get<std::vector<std::string>>(part.content));
      }
    }
  }

  void write(std::size_t first_array, std::int64_t first_row,
             std::span<const HostArray> rows) override {
    for (const HostArray& part : rows) arrays_[first_array++]->write(first_row, part);
  }

 private:
  std::vector<std::unique_ptr<ChunkWriter>> arrays_;
};

}  // namespace

std::string zarr_objection(const Parts& parts) {
  std::set<std::filesystem::path> taken = groups_of(parts);
  for (const OutputPart& part : parts) {
    if (part.words)
      return fmt::format("'{}' is a column of text; use .csv, .xlsx, .h5 or .npz", part.name);
    const std::filesystem::path key = key_of_part(part);
    const auto is_unfit = [](const std::string& name) {
      return name.find_first_not_of('.') == name.npos || name.starts_with("__") ||
             name.starts_with(".z") || name == "zarr.json" || name.find('\0') != name.npos;
    };
    if (std::ranges::any_of(key, is_unfit))
      return fmt::format("Zarr does not allow the name '{}'", part.name);
    if (!taken.insert(key).second)
      return fmt::format("'{}' is named twice, or is both an array and a group", part.name);

    std::string names = ome_names(part.axes.names);
    const auto count = [&](char name) { return std::ranges::count(names, name); };
    if (!names.empty() && (count('S') > 0 || count('Q') + count('C') > 1 ||
                           count('X') + count('Y') + count('Z') < 2)) {
      return fmt::format(
          "OME-Zarr has two or three of the axes ZYX, and besides them only T and C, and these are "
          "{}",
          part.axes.names);
    }
  }
  return {};
}

std::unique_ptr<Writer> create_zarr(OutStore& store, const Parts& parts) {
  return std::make_unique<ZarrWriter>(store, parts);
}

}  // namespace flowrun::formats
