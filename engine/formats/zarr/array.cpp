#include "formats/zarr/array.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "formats/io/parallel.hpp"

namespace flowrun::formats {
namespace {

/// The bytes of a chunk: part of a file, or of a shard that had to be unpacked whole.
struct StoredChunk {
  const InFile& file;
  std::int64_t offset = 0;
  std::int64_t size = 0;
  std::optional<Bytes> unpacked;

  [[nodiscard]] Bytes fetch() const {
    Bytes bytes(size);
    if (unpacked) {
      std::copy_n(unpacked->data() + offset, size, bytes.data());
    } else {
      file.read(offset, size, bytes.data());
    }
    return bytes;
  }
};

/// Where part of a chunk goes. The box counts from the chunk's corner.
struct Destination {
  Box box;
  std::byte* data;
  Strides strides;
  std::int64_t element_bytes;

  /// The part that lies in a block, counted from that block's corner.
  [[nodiscard]] Destination within(const Box& block) const {
    Destination part{box.overlap(block), data, strides, element_bytes};
    for (std::size_t axis = 0; axis < strides.size(); ++axis) {
      part.data += (part.box.start[axis] - box.start[axis]) * strides[axis] * element_bytes;
      part.box.start[axis] -= block.start[axis];
    }
    return part;
  }

  /// Where elements can be put directly, in row-major order; null where they have gaps between
  /// them.
  [[nodiscard]] std::byte* stretch() const { return is_dense(box.count, strides) ? data : nullptr; }

  void take(const std::byte* from, const Strides& from_strides) const {
    if (from != data) copy_strided(from, from_strides, data, strides, box.count, element_bytes);
  }
};

std::int64_t offset_at(const Shape& index, const Strides& strides) {
  return std::inner_product(index.begin(), index.end(), strides.begin(), std::int64_t{0});
}

class ZarrReader final : public Reader {
 public:
  ZarrReader(std::string folder, ZarrArray array)
      : folder_(std::move(folder)), array_(std::move(array)) {
    type = {array_.coding.encoding.dtype, array_.shape};
    block_shape = innermost_shape(array_.coding);
    reads_in_parallel = false;  // it shares out its chunks itself
  }

  void read(const Box& box, std::byte* into) const override {
    const Destination all{box, into, dense_strides(box.count), size_of(type.dtype)};
    for_each_block(all, array_.chunk_shape, [&](const Shape& index, const Destination& part) {
      const std::string path = folder_ + '/' + key_of(index);
      std::error_code other_fault;
      // A link that leads nowhere is a chunk that was lost, and not one that was never written.
      if (std::filesystem::symlink_status(path, other_fault).type() ==
          std::filesystem::file_type::not_found)
        return fill(part);
      const InFile file(path);
      read_chunk({file, 0, file.size()}, array_.coding, part);
    });
  }

 private:
  /// Of the chunks that are unpacked whole, by the axes before any transposition.
  static Shape innermost_shape(const ChunkCoding& coding) {
    const Shape stored = !coding.codecs.empty() ? coding.shape
                         : coding.inner         ? innermost_shape(*coding.inner)
                                                : Shape(coding.shape.size(), 1);
    Shape shape(stored.size());
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      shape[coding.order[axis]] = stored[axis];
    return shape;
  }

  template <class Visit>
  static void for_each_block(const Destination& all, const Shape& block, Visit visit) {
    const Box touched = blocks_touched(all.box, block);
    const auto visit_block = [&](std::int64_t number) {
      visit(block_at(touched, Shape(block.size(), 1), number).start,
            all.within(block_at(touched, block, number)));
    };
    for_each_piece(touched.elements(), visit_block, all.box.elements() * all.element_bytes);
  }

  [[nodiscard]] std::string key_of(const Shape& index) const {
    const std::string numbers = fmt::to_string(fmt::join(index, array_.separator));
    if (array_.key_prefix.empty()) return index.empty() ? "0" : numbers;
    return index.empty() ? array_.key_prefix : array_.key_prefix + array_.separator + numbers;
  }

  void fill(const Destination& part) const {
    part.take(array_.fill_value.data(), Strides(part.strides.size()));
  }

  static Error damaged(const StoredChunk& chunk, std::string_view cause) {
    return unreadable(chunk.file.path(), "this chunk is truncated or corrupt: {}", cause);
  }

  /// They may be at `place`, which has room for the chunk.
  static Bytes unpacked(const StoredChunk& chunk, const ChunkCoding& coding, std::byte* place) {
    const std::int64_t room = coding.inner ? room_for(coding.bytes()) + 8 * coding.index->bytes()
                                           : room_for(coding.bytes());
    if (chunk.size > room_for(room)) throw damaged(chunk, "it is larger than its shape allows");
    std::optional<Bytes> bytes = chunk.fetch();
    for (auto codec = coding.codecs.rbegin(); codec != coding.codecs.rend(); ++codec) {
      const bool is_final = place != nullptr && codec + 1 == coding.codecs.rend();
      bytes =
          is_final ? unpack(*codec, *bytes, coding.bytes(), place) : unpack(*codec, *bytes, room);
      if (bytes) continue;
      const bool is_checksum =
          codec->kind == Codec::Kind::crc32c || codec->kind == Codec::Kind::fletcher32;
      throw damaged(chunk, is_checksum
                               ? "it fails its checksum"
                               : "it cannot be unpacked, or holds more than its shape takes");
    }
    return *bytes;
  }

  void read_chunk(const StoredChunk& chunk, const ChunkCoding& coding, Destination part) const {
    part.box = {permuted(part.box.start, coding.order), permuted(part.box.count, coding.order)};
    part.strides = permuted(part.strides, coding.order);
    const bool is_whole = !coding.inner && part.box.count == coding.shape;
    std::optional<Bytes> bytes;
    if (!coding.codecs.empty() || (chunk.unpacked && !coding.inner))
      bytes = unpacked(chunk, coding, is_whole ? part.stretch() : nullptr);
    if (coding.inner)
      return read_shard(bytes ? StoredChunk{chunk.file, 0, bytes->size, bytes} : chunk, coding,
                        part);

    if (const std::int64_t size = bytes ? bytes->size : chunk.size; size != coding.bytes())
      throw damaged(chunk,
                    fmt::format("it holds {} bytes, and its shape takes {}", size, coding.bytes()));
    const Encoding& encoding = coding.encoding;
    if (bytes) {
      decode(encoding, bytes->data(), element_count(coding.shape));
      const Strides stored = dense_strides(coding.shape);
      return part.take(bytes->data() + offset_at(part.box.start, stored) * encoding.bytes(),
                       stored);
    }
    const Bytes elements = Bytes::at(part.stretch(), part.box.elements() * part.element_bytes);
    read_dense(chunk.file, {encoding, coding.shape, chunk.offset}, part.box, elements.data());
    part.take(elements.data(), dense_strides(part.box.count));
  }

  void read_shard(const StoredChunk& shard, const ChunkCoding& coding,
                  const Destination& part) const {
    const std::int64_t index_bytes = coding.index->bytes() + 4 * std::ssize(coding.index->codecs);
    if (index_bytes > shard.size) throw damaged(shard, "it is shorter than its index");
    // Only the entries for the chunks that are wanted: an offset and a length for each.
    const Box touched = blocks_touched(part.box, coding.inner_shape);
    Box wanted = touched;
    wanted.start.push_back(0);
    wanted.count.push_back(2);
    const Strides strides = dense_strides(wanted.count);
    Shape entries(static_cast<std::size_t>(wanted.elements()));
    read_chunk({shard.file, shard.offset + (coding.index_is_first ? 0 : shard.size - index_bytes),
                index_bytes, shard.unpacked},
               *coding.index, {wanted, reinterpret_cast<std::byte*>(entries.data()), strides, 8});

    for_each_block(part, coding.inner_shape, [&](const Shape& index, const Destination& inner) {
      const auto entry =
          entries.begin() + offset_at(index, strides) - offset_at(touched.start, strides);
      const auto [offset, size] = std::pair(entry[0], entry[1]);
      if (offset == -1 && size == -1) return fill(inner);
      if (offset < 0 || size < 0 || size > shard.size - offset)
        throw damaged(shard, "its index points beyond its end");
      read_chunk({shard.file, shard.offset + offset, size, shard.unpacked}, *coding.inner, inner);
    });
  }

  std::string folder_;
  ZarrArray array_;
};

}  // namespace

ReaderPtr open_zarr_array(const ZarrNode& node) {
  return std::make_unique<ZarrReader>(node.folder, zarr_array_of(node));
}

}  // namespace flowrun::formats
