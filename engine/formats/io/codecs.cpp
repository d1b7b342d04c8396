// Each `..._into` returns the bytes that it unpacked, or -1 where they are damaged or too many.
#include "formats/io/codecs.hpp"

#include <blosc.h>
#include <bzlib.h>
#include <lz4.h>
#include <lzf.h>
#include <lzma.h>
#include <zstd.h>

#include <algorithm>
#include <boost/crc.hpp>
#include <climits>
#include <cstring>
#include <vector>

namespace flowrun::formats {
namespace {

using Kind = Codec::Kind;
using Stream = std::string_view;

/// For the libraries that count in 32 bits.
template <class Count>
Count capped(std::int64_t bytes) {
  return static_cast<Count>(std::min<std::int64_t>(bytes, std::numeric_limits<Count>::max()));
}

/// Takes a big-endian number off the front; -1 where the stream is too short.
std::int64_t take_number(Stream& stream, std::size_t bytes) {
  if (stream.size() < bytes) return -1;
  std::uint64_t number = 0;
  for (const char byte : stream.substr(0, bytes)) number = number << 8U | std::uint8_t(byte);
  stream.remove_prefix(bytes);
  return static_cast<std::int64_t>(number);
}

/// Takes a block that has its length before it; empty where the stream is too short.
Stream take_block(Stream& stream) {
  const std::int64_t length = take_number(stream, 4);
  if (length < 0 || length > std::ssize(stream)) return {};
  const auto end = static_cast<std::size_t>(length);
  return std::exchange(stream, stream.substr(end)).substr(0, end);
}

std::int64_t zstd_into(Stream stream, std::byte* into, std::int64_t room) {
  // Bitshuffle's blocks are too small to make a context for each.
  thread_local const std::unique_ptr<ZSTD_DCtx, std::size_t (*)(ZSTD_DCtx*)> context(
      ZSTD_createDCtx(), ZSTD_freeDCtx);
  if (!context) throw std::bad_alloc();
  const std::size_t bytes = ZSTD_decompressDCtx(context.get(), into, static_cast<std::size_t>(room),
                                                stream.data(), stream.size());
  return ZSTD_isError(bytes) != 0 ? -1 : static_cast<std::int64_t>(bytes);
}

std::int64_t lz4_into(Stream stream, std::byte* into, std::int64_t room) {
  return LZ4_decompress_safe(stream.data(), reinterpret_cast<char*>(into),
                             capped<int>(std::ssize(stream)), capped<int>(room));
}

std::int64_t lz4_hdf5_into(Stream stream, std::byte* into, std::int64_t room) {
  const std::int64_t total = take_number(stream, 8);
  const std::int64_t block_bytes = take_number(stream, 4);
  if (total < 0 || total > room || block_bytes <= 0) return -1;
  for (std::int64_t done = 0; done < total; done += block_bytes) {
    const std::int64_t bytes = std::min(block_bytes, total - done);
    const Stream block = take_block(stream);
    if (std::ssize(block) == bytes) {  // it did not compress
      std::memcpy(into + done, block.data(), block.size());
    } else if (block.empty() || lz4_into(block, into + done, bytes) != bytes) {
      return -1;
    }
  }
  return total;
}

std::int64_t blosc_into(Stream stream, std::byte* into, std::int64_t room) {
  std::size_t bytes = 0;
  if (blosc_cbuffer_validate(stream.data(), stream.size(), &bytes) != 0 ||
      std::cmp_greater(bytes, room))
    return -1;
  return blosc_decompress_ctx(stream.data(), into, bytes, 1);
}

std::int64_t bzip2_into(Stream stream, std::byte* into, std::int64_t room) {
  auto bytes = capped<unsigned>(room);
  const int outcome = BZ2_bzBuffToBuffDecompress(reinterpret_cast<char*>(into), &bytes,
                                                 const_cast<char*>(stream.data()),
                                                 capped<unsigned>(std::ssize(stream)), 0, 0);
  return outcome == BZ_OK ? std::int64_t{bytes} : -1;
}

std::int64_t xz_into(Stream stream, std::byte* into, std::int64_t room) {
  std::uint64_t most_memory = 256 << 20;
  std::size_t taken = 0;
  std::size_t bytes = 0;
  const lzma_ret outcome = lzma_stream_buffer_decode(
      &most_memory, 0, nullptr, reinterpret_cast<const std::uint8_t*>(stream.data()), &taken,
      stream.size(), reinterpret_cast<std::uint8_t*>(into), &bytes, static_cast<std::size_t>(room));
  return outcome == LZMA_OK ? static_cast<std::int64_t>(bytes) : -1;
}

/// Inlined, so that a constant size lets the loop use vectors.
[[gnu::always_inline]] inline void interleave(const std::uint8_t* __restrict from,
                                              std::uint8_t* __restrict to, std::int64_t count,
                                              std::int64_t size) {
  for (std::int64_t k = 0; k < count; ++k) {
    for (std::int64_t byte = 0; byte < size; ++byte) to[k * size + byte] = from[byte * count + k];
  }
}

/// A shuffle stores the first byte of every element, then the second, and so on.
void unshuffle(const void* shuffled, void* into, std::int64_t count, std::int64_t size) {
  const auto* from = static_cast<const std::uint8_t*>(shuffled);
  auto* to = static_cast<std::uint8_t*>(into);
  switch (size) {
    case 2: return interleave(from, to, count, 2);
    case 4: return interleave(from, to, count, 4);
    case 8: return interleave(from, to, count, 8);
    default: return interleave(from, to, count, size);
  }
}

std::int64_t unshuffle_into(Stream stream, std::byte* into, std::int64_t room, std::int64_t size) {
  if (std::ssize(stream) > room || size <= 0) return -1;
  const std::int64_t count = std::ssize(stream) / size;
  unshuffle(stream.data(), into, count, size);
  const Stream rest = stream.substr(static_cast<std::size_t>(count * size));
  std::memcpy(into + count * size, rest.data(), rest.size());
  return std::ssize(stream);
}

/// Bitshuffle stores the first bit of every element, then the second, and so on. `count` is a
/// multiple of 8, and `words` has room for the elements.
void unshuffle_bits(const std::byte* from, std::byte* to, std::int64_t count, std::int64_t size,
                    std::uint64_t* words) {
  for (std::int64_t byte = 0; byte < size; ++byte)
    unshuffle(from + byte * count, words + byte * count / 8, count / 8, 8);
  // A word now has one bit of 8 elements in each byte. Transpose it, by swapping ever larger
  // blocks.
  for (std::int64_t k = 0; k < count * size / 8; ++k) {
    std::uint64_t word = words[k];
    const auto swap = [&word](unsigned distance, std::uint64_t mask) {
      const std::uint64_t differing = (word ^ word >> distance) & mask;
      word ^= differing ^ differing << distance;
    };
    swap(7, 0x00aa00aa00aa00aa);
    swap(14, 0x0000cccc0000cccc);
    swap(28, 0x00000000f0f0f0f0);
    words[k] = word;
  }
  unshuffle(words, to, count, size);
}

std::int64_t bitshuffle_into(Stream stream, std::byte* into, std::int64_t room,
                             const Codec& codec) {
  const std::int64_t size = codec.element_bytes;
  if (size <= 0) return -1;
  const bool is_compressed = codec.kind != Kind::bitshuffle;
  const std::int64_t total = is_compressed ? take_number(stream, 8) : std::ssize(stream);
  std::int64_t block = is_compressed ? take_number(stream, 4) / size : codec.block_elements;
  if (block == 0) block = std::max<std::int64_t>(8192 / size / 8 * 8, 128);
  if (total < 0 || total > room || total % size != 0 || block < 0 || block % 8 != 0) return -1;

  const std::int64_t shuffled = total / size / 8 * 8;  // the last few are stored as they are
  const Bytes bits(std::min(block, shuffled) * size);
  std::vector<std::uint64_t> words(static_cast<std::size_t>(bits.size / 8));
  for (std::int64_t done = 0; done < shuffled; done += block) {
    const std::int64_t count = std::min(block, shuffled - done);
    const auto bytes = count * size;
    if (is_compressed) {
      const auto unpack_into = codec.kind == Kind::bitshuffle_lz4 ? lz4_into : zstd_into;
      const Stream packed = take_block(stream);
      if (packed.empty() || unpack_into(packed, bits.data(), bytes) != bytes) return -1;
    } else {
      stream.remove_prefix(
          stream.copy(reinterpret_cast<char*>(bits.data()), static_cast<std::size_t>(bytes)));
    }
    unshuffle_bits(bits.data(), into + done * size, count, size, words.data());
  }
  const auto rest = static_cast<std::size_t>(total - shuffled * size);
  return stream.copy(reinterpret_cast<char*>(into + shuffled * size), rest) == rest ? total : -1;
}

std::int64_t sum_deltas_into(Stream stream, std::byte* into, std::int64_t room, std::int64_t size) {
  if (std::ssize(stream) > room || size <= 0 || std::ssize(stream) % size != 0) return -1;
  const auto sum_as = [&](auto sum) {
    for (std::size_t at = 0; at < stream.size(); at += sizeof sum) {
      decltype(sum) step = 0;
      std::memcpy(&step, stream.data() + at, sizeof sum);
      sum = static_cast<decltype(sum)>(sum + step);
      std::memcpy(into + at, &sum, sizeof sum);
    }
    return std::ssize(stream);
  };
  switch (size) {
    case 1: return sum_as(std::uint8_t{});
    case 2: return sum_as(std::uint16_t{});
    case 4: return sum_as(std::uint32_t{});
    case 8: return sum_as(std::uint64_t{});
    default: return -1;
  }
}

/// HDF5's sums of big-endian 16-bit words, modulo 65535.
bool passes_fletcher32(Stream bytes, std::uint32_t stored) {
  constexpr std::uint64_t modulus = 65535;
  std::uint64_t sum = 0;
  std::uint64_t sum_of_sums = 0;
  for (; !bytes.empty(); sum %= modulus, sum_of_sums %= modulus) {
    const Stream part = bytes.substr(0, 1U << 20U);
    for (std::size_t k = 0; k < part.size(); k += 2) {
      sum += std::uint8_t(part[k]) * 256U + (k + 1 < part.size() ? std::uint8_t(part[k + 1]) : 0U);
      sum_of_sums += sum;
    }
    bytes.remove_prefix(part.size());
  }
  const auto matches = [&](std::uint32_t both) {
    return (both & 0xffffU) % modulus == sum && (both >> 16U) % modulus == sum_of_sums;
  };
  // Releases before 1.6.3 swapped the bytes of each sum.
  return matches(stored) || matches((stored & 0x00ff00ffU) << 8U | (stored >> 8U & 0x00ff00ffU));
}

std::uint32_t crc32c_of(Stream bytes) {
  boost::crc_optimal<32, 0x1edc6f41, 0xffffffff, 0xffffffff, true, true> crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return crc.checksum();
}

std::optional<Bytes> without_checksum(Kind kind, Bytes bytes) {
  std::uint32_t stored = 0;
  bytes.size -= std::int64_t{sizeof stored};
  if (bytes.size < 0) return std::nullopt;
  std::memcpy(&stored, bytes.data() + bytes.size, sizeof stored);
  const bool passes = kind == Kind::crc32c ? crc32c_of(bytes.view()) == stored
                                           : passes_fletcher32(bytes.view(), stored);
  return passes ? std::optional(std::move(bytes)) : std::nullopt;
}

std::int64_t unpack_into(const Codec& codec, Stream stream, std::byte* into, std::int64_t room) {
  switch (codec.kind) {
    case Kind::zlib: return inflate_into(stream, into, room);
    case Kind::gzip: return inflate_into(stream, into, room, libdeflate_gzip_decompress);
    case Kind::zstd: return zstd_into(stream, into, room);
    case Kind::bzip2: return bzip2_into(stream, into, room);
    case Kind::xz: return xz_into(stream, into, room);
    case Kind::blosc: return blosc_into(stream, into, room);
    case Kind::lzf:
      return lzf_decompress(stream.data(), capped<unsigned>(std::ssize(stream)), into,
                            capped<unsigned>(room));
    case Kind::lz4_hdf5: return lz4_hdf5_into(stream, into, room);
    case Kind::lz4_zarr: return stream.size() < 4 ? -1 : lz4_into(stream.substr(4), into, room);
    case Kind::shuffle: return unshuffle_into(stream, into, room, codec.element_bytes);
    case Kind::bitshuffle:
    case Kind::bitshuffle_lz4:
    case Kind::bitshuffle_zstd: return bitshuffle_into(stream, into, room, codec);
    case Kind::delta: return sum_deltas_into(stream, into, room, codec.element_bytes);
    case Kind::fletcher32:
    case Kind::crc32c: break;
  }
  return -1;
}

}  // namespace

std::optional<Bytes> unpack(const Codec& codec, const Bytes& packed, std::int64_t room,
                            std::byte* place) {
  if (packed.size == 0) return std::nullopt;
  if (codec.kind == Kind::fletcher32 || codec.kind == Kind::crc32c)
    return without_checksum(codec.kind, packed);
  Bytes bytes = Bytes::at(place, room);
  bytes.size = unpack_into(codec, packed.view(), bytes.data(), room);
  return bytes.size > 0 ? std::optional(std::move(bytes)) : std::nullopt;
}

Bytes packed_by_blosc(const Bytes& elements, std::int64_t element_bytes) {
  Bytes packed(elements.size + BLOSC_MAX_OVERHEAD);
  packed.size = blosc_compress_ctx(
      blosc_level, BLOSC_SHUFFLE, static_cast<std::size_t>(element_bytes), elements.view().size(),
      elements.data(), packed.data(), packed.view().size(), BLOSC_LZ4_COMPNAME, 0, 1);
  if (packed.size <= 0) throw std::bad_alloc();
  return packed;
}

}  // namespace flowrun::formats
