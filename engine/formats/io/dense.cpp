#include "formats/io/dense.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/text.hpp"

namespace flowrun::formats {
namespace {

static_assert(std::endian::native == std::endian::little);

template <class Word, class Swap>
void swap_each(std::byte* elements, std::int64_t count, Swap swap) {
  for (Word& word : std::span(reinterpret_cast<Word*>(elements), static_cast<std::size_t>(count))) {
    word = swap(word);
  }
}

void swap_bytes(std::byte* elements, std::int64_t count, std::int64_t bytes) {
  if (bytes == 2)
    swap_each<std::uint16_t>(elements, count, [](auto w) { return __builtin_bswap16(w); });
  if (bytes == 4)
    swap_each<std::uint32_t>(elements, count, [](auto w) { return __builtin_bswap32(w); });
  if (bytes == 8)
    swap_each<std::uint64_t>(elements, count, [](auto w) { return __builtin_bswap64(w); });
}

/// Reads the stored bytes of a box of a row-major array.
void read_runs(const InFile& file, const DenseLayout& layout, const Box& box, std::byte* into) {
  constexpr std::int64_t window_bytes = 256 << 10;
  constexpr std::int64_t bytes_worth_a_call = 4 << 10;
  Strides strides = dense_strides(layout.shape);
  for (std::int64_t& stride : strides) stride *= layout.encoding.bytes();
  if (!layout.strides.empty()) strides = layout.strides;

  std::size_t outer = strides.size();
  std::int64_t run = layout.encoding.bytes();
  while (outer > 0 && strides[outer - 1] == run) run *= box.count[--outer];
  const std::int64_t first =
      std::inner_product(box.start.begin(), box.start.end(), strides.begin(), layout.offset);
  const bool crowded = outer > 0 && strides[outer - 1] <= bytes_worth_a_call;

  std::string window;
  std::int64_t window_start = 0;
  Shape index(outer);
  do {
    const std::int64_t at = std::inner_product(index.begin(), index.end(), strides.begin(), first);
    if (crowded) {
      if (at < window_start || at + run > window_start + std::ssize(window)) {
        const std::int64_t rest = (box.count[outer - 1] - index.back() - 1) * strides[outer - 1];
        window.resize(static_cast<std::size_t>(std::min(window_bytes, rest + run)));
        file.read(window_start = at, std::ssize(window), window.data());
      }
      std::memcpy(into, window.data() + (at - window_start), static_cast<std::size_t>(run));
    } else {
      file.read(at, run, into);
    }
    into += run;
  } while (advance(index, box.count));
}

Shape reversed(const Shape& shape) { return {shape.rbegin(), shape.rend()}; }

/// Reads tiles of the transposed array that fit the cache, and turns each around.
void read_column_major(const InFile& file, const DenseLayout& layout, const Box& box,
                       std::byte* into) {
  constexpr std::int64_t tile_elements = 1 << 17;
  Shape tile_shape = box.count;
  while (element_count(tile_shape) > tile_elements) {
    std::int64_t& longest = *std::ranges::max_element(tile_shape);
    longest = (longest + 1) / 2;
  }
  Shape tiles(tile_shape.size());
  for (std::size_t axis = 0; axis < tiles.size(); ++axis) {
    tiles[axis] = (box.count[axis] + tile_shape[axis] - 1) / tile_shape[axis];
  }
  const DenseLayout stored{layout.encoding, reversed(layout.shape), layout.offset, false,
                           reversed(layout.strides)};
  const HostArray scratch({layout.encoding.dtype, tile_shape});
  Shape index(tiles.size());
  Box tile = box;
  do {
    for (std::size_t axis = 0; axis < tiles.size(); ++axis) {
      tile.start[axis] = box.start[axis] + index[axis] * tile_shape[axis];
      tile.count[axis] = std::min(tile_shape[axis], box.end(axis) - tile.start[axis]);
    }
    read_runs(file, stored, {reversed(tile.start), reversed(tile.count)}, scratch.data());
    copy_overlap(scratch.data(), tile, reversed(dense_strides(reversed(tile.count))), into, box,
                 layout.encoding.bytes());
  } while (advance(index, tiles));
}

class DenseReader final : public Reader {
 public:
  DenseReader(std::string path, DenseLayout layout)
      : path_(std::move(path)), layout_(std::move(layout)) {
    type = {layout_.encoding.dtype, layout_.shape};
  }

  void read(const Box& box, std::byte* into) const override {
    read_dense(InFile(path_), layout_, box, into);
  }

 private:
  std::string path_;
  DenseLayout layout_;
};

class DenseWriter final : public Writer {
 public:
  DenseWriter(OutFile& file, std::vector<std::int64_t> offsets)
      : file_(file), offsets_(std::move(offsets)) {}

  void write(std::size_t first_array, std::int64_t first_row,
             std::span<const HostArray> rows) override {
    for (const HostArray& part : rows) {
      const std::int64_t start = offsets_[first_array++];
      const std::int64_t bytes = part.type().bytes();
      const std::int64_t row_bytes =
          part.shape().empty() || bytes == 0 ? 0 : bytes / part.shape()[0];
      file_.write_at(start + first_row * row_bytes, part.data(), bytes);
    }
  }

 private:
  OutFile& file_;
  std::vector<std::int64_t> offsets_;
};

}  // namespace

std::optional<Encoding> encoding_of(char kind, std::int64_t bytes) {
  const auto is_meant = [&](DType dtype) {
    return name_of(dtype).front() == kind && size_of(dtype) == bytes;
  };
  for (const std::span dtypes : {std::span<const DType>(all_dtypes), {packed_dtypes}}) {
    const auto found = std::ranges::find_if(dtypes, is_meant);
    if (found != dtypes.end()) return Encoding{*found};
  }
  return std::nullopt;
}

std::size_t chosen_field(const std::vector<std::string>& names, std::string_view holder,
                         const InputSpec& spec) {
  if (!spec.column) {
    if (names.size() == 1) return 0;
    std::vector<Reading> readings;
    for (const std::string& name : names) {
      // Without quotes, digits would be a position.
      const bool is_digits = name.find_first_not_of("0123456789") == name.npos;
      readings.push_back({"column: " + (is_digits ? "'" + name + "'" : yaml_text(name)),
                          fmt::format("field {}", readings.size())});
    }
    throw ambiguous(spec, readings, "{} holds records of {} fields", holder, names.size());
  }
  const auto* name = std::get_if<std::string>(&*spec.column);
  std::int64_t position = name == nullptr ? std::get<std::int64_t>(*spec.column) : -1;
  if (name != nullptr) {
    const auto is_spelled_alike = [&](const std::string& other) {
      return lowercase(other) == lowercase(*name);
    };
    const char* end = name->data() + name->size();
    if (std::ranges::count(names, *name) > 0) {
      position = std::ranges::find(names, *name) - names.begin();
    } else if (std::ranges::count_if(names, is_spelled_alike) == 1) {
      position = std::ranges::find_if(names, is_spelled_alike) - names.begin();
    } else if (name->starts_with('-') && std::from_chars(name->data(), end, position).ptr == end) {
      position += std::ssize(names);
    } else {
      position = -1;
    }
  }
  if (position >= 0 && position < std::ssize(names)) return static_cast<std::size_t>(position);
  throw invalid("the records of {} have no field {}; they have {}{}", holder,
                name == nullptr ? std::to_string(position) : *name, joined_first(names, 40),
                name == nullptr ? "" : did_you_mean(*name, names));
}

void decode(const Encoding& encoding, std::byte* elements, std::int64_t count) {
  if (encoding.big_endian)
    swap_bytes(elements, is_complex(encoding.dtype) ? 2 * count : count,
               size_of(part_dtype(encoding.dtype)));
  if (encoding.dtype == DType::boolean) {
    std::transform(elements, elements + count, elements,
                   [](std::byte stored) { return static_cast<std::byte>(stored != std::byte{}); });
  }
}

void read_dense(const InFile& file, const DenseLayout& layout, const Box& box, std::byte* into) {
  (layout.column_major ? read_column_major : read_runs)(file, layout, box, into);
  decode(layout.encoding, into, box.elements());
}

std::unique_ptr<Reader> dense_reader(const std::string& path, DenseLayout layout) {
  require_valid_in(path, layout.shape);
  return std::make_unique<DenseReader>(path, std::move(layout));
}

PaddedWords::PaddedWords(std::vector<std::string> stored, std::int64_t letter_bytes)
    : words_(std::move(stored)), bytes_(letter_bytes) {
  for (const std::string& word : words_) bytes_ = std::max<std::int64_t>(bytes_, std::ssize(word));
}

HostArray PaddedWords::spelled(const HostArray& codes) const {
  Shape shape = codes.shape();
  shape.push_back(bytes_);
  HostArray letters({DType::uint8, shape});
  char* next = letters.elements<char>().data();
  for (const std::int32_t code : codes.elements<const std::int32_t>()) {
    next = std::fill_n(std::ranges::copy(words_[code], next).out, bytes_ - std::ssize(words_[code]),
                       '\0');
  }
  return letters;
}

std::unique_ptr<Writer> dense_writer(OutFile& file, std::vector<std::int64_t> offsets) {
  return std::make_unique<DenseWriter>(file, std::move(offsets));
}

}  // namespace flowrun::formats
