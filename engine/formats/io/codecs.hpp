// The compressions and filters of HDF5's and Zarr's chunks. Only modules link their libraries.
#pragma once

#include <libdeflate.h>

#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <string_view>

#include "core/host_memory.hpp"

namespace flowrun::formats {

/// No chunk may unpack to more.
inline constexpr std::int64_t largest_chunk = std::int64_t{4} << 30;

/// A chunk's bytes at one step of its unpacking. Copies share them.
struct Bytes {
  HostBlock block;
  std::int64_t size = 0;

  /// From malloc, whose arenas let each thread use the same pages for its next chunk.
  explicit Bytes(std::int64_t count)
      : block(static_cast<std::byte*>(::operator new(static_cast<std::size_t>(count))),
              [](std::byte* bytes) { ::operator delete(bytes); }),
        size(count) {}
  /// At `place`, which stays its owner's, unless that is null.
  static Bytes at(std::byte* place, std::int64_t count) {
    return place == nullptr ? Bytes(count) : Bytes(HostBlock(HostBlock(), place), count);
  }
  Bytes(HostBlock held, std::int64_t count) : block(std::move(held)), size(count) {}

  [[nodiscard]] std::byte* data() const { return block.get(); }
  [[nodiscard]] std::string_view view() const {
    return {reinterpret_cast<const char*>(data()), static_cast<std::size_t>(size)};
  }
};

struct Codec {
  enum class Kind {
    zlib,
    gzip,
    zstd,
    bzip2,
    xz,
    blosc,
    lzf,
    lz4_hdf5,  ///< in blocks, behind a big-endian header
    lz4_zarr,  ///< one block, behind its size
    shuffle,
    bitshuffle,
    bitshuffle_lz4,
    bitshuffle_zstd,
    fletcher32,
    crc32c,
    delta,  ///< of little-endian integers
  };

  Kind kind;
  std::int64_t element_bytes = 1;   ///< for the shuffles and delta
  std::int64_t block_elements = 0;  ///< for bitshuffle without compression; 0 is its default
};

/// Undoes one codec. Nothing where the bytes are damaged, fail their checksum, or hold more than
/// `room`. Given a `place` with that room, it puts them there, unless it only drops a checksum.
std::optional<Bytes> unpack(const Codec& codec, const Bytes& packed, std::int64_t room,
                            std::byte* place = nullptr);

/// The room that is enough for every step of unpacking a chunk of that size, since an inner
/// compression may have lengthened it.
inline std::int64_t room_for(std::int64_t chunk_bytes) {
  return chunk_bytes + chunk_bytes / 8 + 1024;
}

/// Blosc with LZ4 and a shuffle, at this level.
inline constexpr int blosc_level = 5;
Bytes packed_by_blosc(const Bytes& elements, std::int64_t element_bytes);

/// Returns the bytes that a zlib stream held; -1 where it is damaged, or holds more than `room`.
/// It is inline so that the TIFF module needs none of the other libraries.
inline std::int64_t inflate_into(
    std::string_view stream, void* into, std::int64_t room,
    decltype(libdeflate_zlib_decompress)* inflate = libdeflate_zlib_decompress) {
  const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!inflater) throw std::bad_alloc();
  std::size_t bytes = 0;
  const auto outcome = inflate(inflater.get(), stream.data(), stream.size(), into,
                               static_cast<std::size_t>(room), &bytes);
  return outcome == LIBDEFLATE_SUCCESS ? static_cast<std::int64_t>(bytes) : -1;
}

}  // namespace flowrun::formats
