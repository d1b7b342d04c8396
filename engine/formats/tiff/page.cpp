#include "formats/tiff/page.hpp"

#include <algorithm>

#include "formats/io/inflate.hpp"

namespace flowrun::formats {
namespace {

bool is_deflate(std::uint16_t compression) {
  return compression == COMPRESSION_ADOBE_DEFLATE || compression == COMPRESSION_DEFLATE;
}

/// No stored byte stands for more decoded ones than this.
double best_ratio(std::uint16_t compression) {
  if (compression == COMPRESSION_NONE) return 1;
  const bool has_short_codes = is_deflate(compression) || compression == COMPRESSION_LZW ||
                               compression == COMPRESSION_PACKBITS;
  return has_short_codes ? 0x1p12 : 0x1p20;
}

/// Widens rows of samples of 1 to 15 bits, which start at a byte and have their high bits first.
template <class Sample>
void unpack_bits(const std::byte* packed, std::int64_t row_bytes, int bits,
                 const HostArray& samples) {
  const std::int64_t per_row = samples.shape()[1] * samples.shape()[2];
  Sample* next = samples.elements<Sample>().data();
  for (std::int64_t row = 0; row < samples.shape()[0]; ++row) {
    const std::byte* byte = packed + row * row_bytes;
    std::uint32_t held = 0;
    int held_bits = 0;
    for (std::int64_t k = 0; k < per_row; ++k) {
      for (; held_bits < bits; held_bits += 8)
        held = held << 8U | std::to_integer<std::uint32_t>(*byte++);
      held_bits -= bits;
      *next++ = static_cast<Sample>(held >> held_bits & ((1U << bits) - 1));
    }
  }
}

Box with_channels(Box box) {
  box.start.resize(3, 0);
  box.count.resize(3, 1);
  return box;
}

}  // namespace

// 'm' forbids mapping the file, which would turn its truncation into a crash.
TiffPages::TiffPages(const std::string& path) : file_(path), handle_(file_.descriptor(), "rm") {
  if (file_.size() == 0) throw unreadable(path, "it is empty");
  if (handle_.get() == nullptr) throw corrupt();
}

bool TiffPages::next() {
  TIFF* tiff = handle_.get();
  handle_.take_complaint();
  if (TIFFLastDirectory(tiff) == 0) {
    if (TIFFReadDirectory(tiff) != 1) throw corrupt();
    return true;
  }
  // libtiff takes a link that is cut off for the end of the chain.
  const bool is_big = TIFFIsBigTIFF(tiff) != 0;
  const Encoding counter{is_big ? DType::uint64 : DType::uint16, TIFFIsBigEndian(tiff) != 0};
  std::uint64_t entries = 0;
  const auto start = static_cast<std::int64_t>(position());
  read_dense(file_, {counter, {}, start}, {}, reinterpret_cast<std::byte*>(&entries));
  file_.require_size(start + counter.bytes() +
                     static_cast<std::int64_t>(entries) * (is_big ? 20 : 12) + (is_big ? 8 : 4));
  return false;
}

std::uint64_t TiffPages::position() const { return TIFFCurrentDirOffset(handle_.get()); }

void TiffPages::go_to(std::uint64_t position) {
  if (position != this->position() && TIFFSetSubDirectory(handle_.get(), position) != 1)
    throw corrupt();
}

bool TiffPages::is_auxiliary() const {
  return (handle_.field<std::uint32_t>(TIFFTAG_SUBFILETYPE) &
          (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) != 0;
}

std::string_view TiffPages::description() const {
  const char* text = handle_.field<const char*>(TIFFTAG_IMAGEDESCRIPTION);
  return text == nullptr ? "" : text;
}

Shape TiffPages::shape() const {
  Shape shape{handle_.field<std::uint32_t>(TIFFTAG_IMAGELENGTH),
              handle_.field<std::uint32_t>(TIFFTAG_IMAGEWIDTH)};
  if (const auto channels = handle_.field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL); channels > 1)
    shape.push_back(channels);
  require_valid_in(file_.path(), shape);
  return shape;
}

Encoding TiffPages::encoding(const InputSpec& spec) const {
  const auto bits = handle_.field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE);
  const auto format = handle_.field<std::uint16_t>(TIFFTAG_SAMPLEFORMAT);
  const bool is_unsigned = format == SAMPLEFORMAT_UINT || format == SAMPLEFORMAT_VOID;
  if (is_unsigned && bits > 0 && bits < 16)
    return {bits == 1 ? DType::boolean : bits <= 8 ? DType::uint8 : DType::uint16};
  const char kind = is_unsigned                     ? 'u'
                    : format == SAMPLEFORMAT_INT    ? 'i'
                    : format == SAMPLEFORMAT_IEEEFP ? 'f'
                                                    : 'c';
  std::optional<Encoding> encoding =
      encoding_of(kind, bits % 8 == 0 ? bits / 8 : 0, file_.path(), spec);
  if (!encoding) {
    throw unreadable(file_.path(), "flowrun has no dtype for its {}samples of {} bits",
                     kind == 'c' ? "complex " : "", bits);
  }
  encoding->big_endian = TIFFIsBigEndian(handle_.get()) != 0;
  return *encoding;
}

Shape TiffPages::block_shape() const {
  Shape block = with_channels({{}, shape()}).count;
  if (TIFFIsTiled(handle_.get()) != 0) {
    block[0] = handle_.field<std::uint32_t>(TIFFTAG_TILELENGTH);
    block[1] = handle_.field<std::uint32_t>(TIFFTAG_TILEWIDTH);
  } else {
    block[0] = std::min<std::int64_t>(block[0], handle_.field<std::uint32_t>(TIFFTAG_ROWSPERSTRIP));
  }
  if (handle_.field<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE) block[2] = 1;
  require_valid_in(file_.path(), block);
  if (element_count(block) == 0)
    throw unreadable(file_.path(), "it is corrupt: a page has no pixels");
  return block;
}

std::int64_t TiffPages::stored_row_bytes(const Shape& block) const {
  return (block[1] * block[2] * handle_.field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE) + 7) / 8;
}

/// JPEG's subsampled luminance and chrominance are decoded to RGB; other such layouts are refused.
void TiffPages::choose_colour_mode() {
  TIFF* tiff = handle_.get();
  const auto compression = handle_.field<std::uint16_t>(TIFFTAG_COMPRESSION);
  const auto photometric = handle_.field<std::uint16_t>(TIFFTAG_PHOTOMETRIC);
  if (TIFFIsCODECConfigured(compression) == 0) {
    throw unreadable(file_.path(),
                     "libtiff here lacks its compression, number {}; save it with deflate or LZW",
                     compression);
  }
  if (compression == COMPRESSION_JPEG && photometric == PHOTOMETRIC_YCBCR &&
      TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB) != 1) {
    throw corrupt();
  }
  const Shape block = block_shape();
  const std::uint64_t bytes = TIFFIsTiled(tiff) != 0 ? TIFFTileSize64(tiff) : TIFFStripSize64(tiff);
  if (bytes != static_cast<std::uint64_t>(block[0] * stored_row_bytes(block)) ||
      photometric == PHOTOMETRIC_LOGL || photometric == PHOTOMETRIC_LOGLUV ||
      handle_.field<std::uint32_t>(TIFFTAG_IMAGEDEPTH) > 1) {
    throw unreadable(
        file_.path(),
        "its pages are subsampled, logarithmic or volumes; save them as plain grey or RGB pages");
  }
}

std::optional<std::int64_t> TiffPages::locate_pixels() {
  choose_colour_mode();
  TIFF* tiff = handle_.get();
  const auto compression = handle_.field<std::uint16_t>(TIFFTAG_COMPRESSION);
  const bool is_tiled = TIFFIsTiled(tiff) != 0;
  const Shape page = with_channels({{}, shape()}).count;
  const Shape block = block_shape();
  const std::int64_t row_bytes = stored_row_bytes(block);
  const std::int64_t strips_per_plane = (page[0] + block[0] - 1) / block[0];
  bool is_array = compression == COMPRESSION_NONE && !is_tiled && block[2] == page[2] &&
                  handle_.field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE) % 8 == 0 &&
                  handle_.field<std::uint16_t>(TIFFTAG_FILLORDER) == FILLORDER_MSB2LSB;

  const std::uint32_t blocks = is_tiled ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
  const std::uint64_t first = TIFFGetStrileOffset(tiff, 0);
  const auto file_size = static_cast<std::uint64_t>(file_.size());
  for (std::uint32_t index = 0; index < std::max(blocks, 1U); ++index) {
    const std::uint64_t offset = TIFFGetStrileOffset(tiff, index);
    const std::uint64_t stored = TIFFGetStrileByteCount(tiff, index);
    const std::int64_t rows =
        is_tiled ? block[0] : std::min(block[0], page[0] - index % strips_per_plane * block[0]);
    if (offset == 0 || offset > file_size || stored > file_size - offset ||
        static_cast<double>(stored) * best_ratio(compression) <
            static_cast<double>(rows * row_bytes)) {
      throw unreadable(file_.path(), "it is truncated: its {} bytes lack pixels of a page of {}",
                       file_size, to_text(shape()));
    }
    is_array =
        is_array && offset == first + static_cast<std::uint64_t>(index * block[0] * row_bytes);
  }
  return is_array ? std::optional(static_cast<std::int64_t>(first)) : std::nullopt;
}

void TiffPages::read(const Box& box, Encoding encoding, std::byte* into) {
  choose_colour_mode();
  encoding.big_endian = false;  // libtiff has swapped the bytes
  TIFF* tiff = handle_.get();
  const bool is_tiled = TIFFIsTiled(tiff) != 0;
  const int bits = handle_.field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE);
  const std::int64_t height = shape()[0];
  const Box wanted = with_channels(box);
  const Shape size = block_shape();
  const std::int64_t row_bytes = stored_row_bytes(size);
  const HostArray samples({encoding.dtype, size});
  const HostBlock stored = bits % 8 == 0 ? samples.block() : allocate_host(size[0] * row_bytes);

  const auto [first, touched] = blocks_touched(wanted, size);
  Shape index(3);
  do {
    Box block{Shape(3), size};
    for (std::size_t axis = 0; axis < 3; ++axis)
      block.start[axis] = (first[axis] + index[axis]) * size[axis];
    if (!is_tiled) block.count[0] = std::min(size[0], height - block.start[0]);
    const auto y = static_cast<std::uint32_t>(block.start[0]);
    const auto x = static_cast<std::uint32_t>(block.start[1]);
    const auto plane = static_cast<std::uint16_t>(block.start[2]);
    decode_block(
        is_tiled ? TIFFComputeTile(tiff, x, y, 0, plane) : TIFFComputeStrip(tiff, y, plane),
        block.count[0] * row_bytes, stored.get());
    if (bits % 8 != 0) {
      (bits < 8 ? unpack_bits<std::uint8_t>
                : unpack_bits<std::uint16_t>)(stored.get(), row_bytes, bits,
                                              samples.slab({0, 0, block.count[0]}));
    }
    decode(encoding, samples.data(), block.elements());
    copy_overlap(samples.data(), block, into, wanted, size_of(encoding.dtype));
  } while (advance(index, touched));
}

void TiffPages::decode_block(std::uint32_t block, std::int64_t bytes, std::byte* into) {
  TIFF* tiff = handle_.get();
  handle_.take_complaint();
  const tmsize_t decoded = (TIFFIsTiled(tiff) != 0 ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(
      tiff, block, into, bytes);
  if (const std::string complaint = handle_.take_complaint();
      decoded != bytes || !complaint.empty())
    throw corrupt(complaint);
  if (is_deflate(handle_.field<std::uint16_t>(TIFFTAG_COMPRESSION))) {
    require_sound_deflate(block, {into, static_cast<std::size_t>(bytes)});
  }
}

/// libtiff stops once it has enough bytes, so damage that lengthens a stream escapes its checksum.
void TiffPages::require_sound_deflate(std::uint32_t block, std::span<const std::byte> decoded) {
  TIFF* tiff = handle_.get();
  const auto offset = static_cast<std::int64_t>(TIFFGetStrileOffset(tiff, block));
  const auto bytes = static_cast<std::int64_t>(TIFFGetStrileByteCount(tiff, block));
  std::uint32_t checksum = 0;
  read_dense(file_, {{DType::uint32, true}, {}, offset + bytes - 4}, {},
             reinterpret_cast<std::byte*>(&checksum));
  if (checksum == libdeflate_adler32(1, decoded.data(), decoded.size())) return;

  // A predictor, swapped bytes or padding also hide the match, so the stream itself has to tell.
  std::string stream = file_.text(offset, bytes);
  if (handle_.field<std::uint16_t>(TIFFTAG_FILLORDER) == FILLORDER_LSB2MSB) {
    TIFFReverseBits(reinterpret_cast<std::uint8_t*>(stream.data()), std::ssize(stream));
  }
  const Shape size = block_shape();
  const std::int64_t room = size[0] * stored_row_bytes(size);
  if (inflate_into(stream, allocate_host(room).get(), room) < std::ssize(decoded)) {
    throw corrupt("its compressed data fails its checksum");
  }
}

Error TiffPages::corrupt(std::string_view cause) {
  const std::string said = cause.empty() ? handle_.take_complaint() : std::string(cause);
  return unreadable(file_.path(), "it is truncated, corrupt or not a TIFF image{}",
                    said.empty() ? "" : " (" + said + ")");
}

}  // namespace flowrun::formats
