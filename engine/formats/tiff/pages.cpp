#include "formats/tiff/pages.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstring>

#include "formats/io/codecs.hpp"

namespace flowrun::formats {
namespace {

bool is_deflate(std::uint16_t compression) {
  return compression == COMPRESSION_ADOBE_DEFLATE || compression == COMPRESSION_DEFLATE;
}

/// No stored byte stands for more decoded ones than this.
double best_ratio(std::uint16_t compression) {
  if (compression == COMPRESSION_NONE) return 1;
  // These store a flat area of any size in a few bytes.
  if (compression == COMPRESSION_LERC || compression == COMPRESSION_WEBP) return 0x1p26;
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

/// Undoes a predictor in rows of native numbers, over [rows, width, samples].
void undo_predictor(int predictor, bool big_endian, std::byte* rows, const Shape& shape,
                    std::int64_t sample_bytes) {
  const std::int64_t count = shape[1] * shape[2];
  const auto add_up = [&]<class Word>(Word* words, std::int64_t length) {
    for (std::int64_t sample = 0, step = shape[2]; sample < step; ++sample) {
      Word sum = 0;
      for (std::int64_t k = sample; k < length; k += step) words[k] = sum += words[k];
    }
  };
  std::vector<std::uint8_t> planes;
  for (std::byte* row = rows; row < rows + shape[0] * count * sample_bytes;
       row += count * sample_bytes) {
    auto* bytes = reinterpret_cast<std::uint8_t*>(row);
    if (predictor == PREDICTOR_HORIZONTAL) {
      if (sample_bytes == 1) add_up(bytes, count);
      if (sample_bytes == 2) add_up(reinterpret_cast<std::uint16_t*>(row), count);
      if (sample_bytes == 4) add_up(reinterpret_cast<std::uint32_t*>(row), count);
      if (sample_bytes == 8) add_up(reinterpret_cast<std::uint64_t*>(row), count);
      continue;
    }
    // The differences are of bytes, in planes from the highest byte to the lowest. They have been
    // swapped as if they were numbers.
    for (std::int64_t k = 0; big_endian && k < count; ++k)
      std::reverse(bytes + k * sample_bytes, bytes + (k + 1) * sample_bytes);
    planes.assign(bytes, bytes + count * sample_bytes);
    add_up(planes.data(), count * sample_bytes);
    copy_strided(reinterpret_cast<const std::byte*>(planes.data()), {1, count},
                 row + sample_bytes - 1, {sample_bytes, -1}, {count, sample_bytes}, 1);
  }
}

Box with_channels(Box box) {
  box.start.resize(3, 0);
  box.count.resize(3, 1);
  return box;
}

}  // namespace

TiffPages::TiffPages(const std::string& path) : file_(path) {
  if (file_.size() == 0) throw unreadable(path, "it is empty");
  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                             TIFFOpenOptionsFree);
  if (!options) throw std::bad_alloc();
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), note_error, this);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), note_warning, this);
  // 'm' forbids mapping the file, which would turn its truncation into a crash.
  tiff_.reset(TIFFFdOpenExt(file_.descriptor(), "TIFF", "rm", options.get()));
  if (!tiff_) throw corrupt();
  constexpr std::uint16_t zeiss_lsm_info = 34412;
  is_from_zeiss_ = entry(zeiss_lsm_info).count > 0;
}

int TiffPages::note_error(TIFF* /*tiff*/, void* self, const char* /*module*/, const char* format,
                          va_list arguments) {
  std::string& complaint = static_cast<TiffPages*>(self)->complaint_;
  std::array<char, 200> text{};
  if (complaint.empty() && std::vsnprintf(text.data(), text.size(), format, arguments) > 0)
    complaint = text.data();
  return 1;  // handled, so libtiff's global handler stays silent
}

int TiffPages::note_warning(TIFF* tiff, void* self, const char* module, const char* format,
                            va_list arguments) {
  // These decoders fill in what is missing and report success.
  const std::string_view source = module == nullptr ? "" : module;
  const bool means_damage = source == "JPEGLib" || source == "PackBitsDecode" ||
                            source.starts_with("Fax") ||
                            std::string_view(format).starts_with("Improper JPEG strip");
  return means_damage ? note_error(tiff, self, module, format, arguments) : 1;
}

bool TiffPages::next() {
  complaint_.clear();
  if (TIFFLastDirectory(tiff_.get()) != 0) {
    // libtiff takes a link that is cut off for the end of the chain; reading it here throws.
    return directory().empty();
  }
  directory_.clear();
  if (TIFFReadDirectory(tiff_.get()) != 1) throw corrupt();
  return true;
}

std::uint64_t TiffPages::position() const { return TIFFCurrentDirOffset(tiff_.get()); }

void TiffPages::go_to(std::uint64_t position) {
  if (position == this->position()) return;
  directory_.clear();
  if (TIFFSetSubDirectory(tiff_.get(), position) != 1) throw corrupt();
}

std::string_view TiffPages::text_field(std::uint32_t tag) const {
  const char* text = field<const char*>(tag);
  return text == nullptr ? "" : text;
}

std::uint64_t TiffPages::integer_in(std::string_view bytes) const {
  const bool big_endian = TIFFIsBigEndian(tiff_.get()) != 0;
  std::uint64_t number = 0;
  for (std::size_t k = 0; k < bytes.size(); ++k)
    number = number << 8U | std::uint8_t(bytes[big_endian ? k : bytes.size() - 1 - k]);
  return number;
}

std::string_view TiffPages::directory() const {
  const bool is_big = TIFFIsBigTIFF(tiff_.get()) != 0;
  const std::size_t counter_bytes = is_big ? 8 : 2;
  if (directory_.empty()) {
    const auto start = static_cast<std::int64_t>(position());
    directory_ = file_.text(start, 512);  // usually all of it
    const std::uint64_t entries = integer_in(std::string_view(directory_).substr(0, counter_bytes));
    const std::uint64_t bytes = counter_bytes + entries * (is_big ? 20 : 12) + (is_big ? 8 : 4);
    file_.require_size(start + static_cast<std::int64_t>(bytes));
    if (bytes > directory_.size()) directory_ = file_.text(start, static_cast<std::int64_t>(bytes));
    directory_.resize(bytes);
  }
  return std::string_view(directory_).substr(counter_bytes);
}

TiffPages::Entry TiffPages::entry(std::uint16_t tag) const {
  const std::size_t word = TIFFIsBigTIFF(tiff_.get()) != 0 ? 8 : 4;
  for (std::string_view rest = directory(); rest.size() > word; rest.remove_prefix(4 + 2 * word)) {
    if (integer_in(rest.substr(0, 2)) != tag) continue;
    const auto limited = [](std::uint64_t number) {
      return static_cast<std::int64_t>(std::min<std::uint64_t>(number, max_elements));
    };
    Entry found{limited(integer_in(rest.substr(4, word))),
                static_cast<std::uint16_t>(integer_in(rest.substr(2, 2))),
                limited(integer_in(rest.substr(4 + word, word)))};
    // Values that fit stand in the place of their offset.
    if (std::cmp_less_equal(found.count * TIFFDataWidth(TIFFDataType(found.type)), word))
      found.place = limited(position() + directory_.size() - rest.size() + 4 + word);
    return found;
  }
  return {};
}

long double TiffPages::number(std::uint16_t tag) const {
  const Entry found = entry(tag);
  const auto integer_at = [&](std::int64_t offset, std::int64_t bytes) {
    return static_cast<long double>(integer_in(file_.text(found.place + offset, bytes)));
  };
  if (found.count == 0) return 0;
  if (found.type == TIFF_RATIONAL) return integer_at(0, 4) / integer_at(4, 4);
  const bool is_integer = found.type == TIFF_SHORT || found.type == TIFF_LONG;
  return is_integer ? integer_at(0, TIFFDataWidth(TIFFDataType(found.type))) : 0;
}

bool TiffPages::is_auxiliary() const {
  return (field<std::uint32_t>(TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) != 0;
}

bool TiffPages::is_planar() const {
  return field<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE &&
         field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL) > 1;
}

Shape TiffPages::shape() const {
  Shape shape{field<std::uint32_t>(TIFFTAG_IMAGELENGTH), field<std::uint32_t>(TIFFTAG_IMAGEWIDTH)};
  if (const auto channels = field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL); channels > 1)
    shape.push_back(channels);
  require_valid_in(file_.path(), shape);
  return shape;
}

Encoding TiffPages::encoding(const InputSpec& spec) {
  require_readable_layout();
  wants_stored_ = spec.decode == false;
  const auto bits = field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE);
  const auto format = field<std::uint16_t>(TIFFTAG_SAMPLEFORMAT);
  const bool is_unsigned = format == SAMPLEFORMAT_UINT || format == SAMPLEFORMAT_VOID;
  if (is_unsigned && bits > 0 && bits < 16)
    return {bits == 1 ? DType::boolean : bits <= 8 ? DType::uint8 : DType::uint16};
  const char kind = is_unsigned                     ? 'u'
                    : format == SAMPLEFORMAT_INT    ? 'i'
                    : format == SAMPLEFORMAT_IEEEFP ? 'f'
                                                    : 'c';
  std::optional<Encoding> encoding =
      encoding_of(kind, bits % 8 == 0 && format != SAMPLEFORMAT_COMPLEXINT ? bits / 8 : 0);
  if (!encoding) {
    throw unreadable(file_.path(), "flowrun has no dtype for its {} samples of {} bits",
                     kind == 'c'   ? "complex"
                     : kind == 'f' ? "floating-point"
                     : kind == 'i' ? "signed"
                                   : "unsigned",
                     bits);
  }
  encoding->big_endian = TIFFIsBigEndian(tiff_.get()) != 0;
  return *encoding;
}

Shape TiffPages::block_shape() const {
  Shape block = with_channels({{}, shape()}).count;
  if (TIFFIsTiled(tiff_.get()) != 0) {
    block[0] = field<std::uint32_t>(TIFFTAG_TILELENGTH);
    block[1] = field<std::uint32_t>(TIFFTAG_TILEWIDTH);
  } else {
    block[0] = std::min<std::int64_t>(block[0], field<std::uint32_t>(TIFFTAG_ROWSPERSTRIP));
  }
  if (is_planar()) block[2] = 1;
  require_valid_in(file_.path(), block);
  if (element_count(block) == 0)
    throw unreadable(file_.path(), "it is corrupt: a page has no pixels");
  return block;
}

std::int64_t TiffPages::stored_row_bytes(const Shape& block) const {
  return (block[1] * block[2] * field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE) + 7) / 8;
}

/// A sparse file marks a strip or a tile that it leaves out by an offset and a length of 0.
bool TiffPages::is_empty_block(std::uint32_t block) const {
  TIFF* tiff = tiff_.get();
  if (TIFFGetStrileOffset(tiff, block) != 0 || TIFFGetStrileByteCount(tiff, block) != 0)
    return false;
  // libtiff also gives zeros for the blocks beyond a list that is too short.
  return block < std::max(entry(TIFFTAG_TILEOFFSETS).count, entry(TIFFTAG_STRIPOFFSETS).count);
}

/// What an empty block holds: zeros, or GDAL's value for missing data.
HostArray TiffPages::empty_value(DType dtype) const {
  constexpr std::uint16_t gdal_nodata = 42113;
  const Entry found = entry(gdal_nodata);
  const Number number = std::strtod(
      file_.text(found.place, std::min<std::int64_t>(found.count, 64)).c_str(), nullptr);
  HostArray value({dtype, {}});
  if (is_complex(dtype)) {
    std::fill_n(value.data(), size_of(dtype), std::byte{});
    return value;
  }
  value.set(
      0, is_float(dtype) || dtype == DType::float16 || fits(number, dtype) ? number : Number(0.0));
  return value;
}

/// libtiff undoes a predictor only within the compressions that usually have one, and is not asked
/// to inflate.
int TiffPages::pending_predictor() const {
  const auto compression = field<std::uint16_t>(TIFFTAG_COMPRESSION);
  if (compression != COMPRESSION_NONE && compression != COMPRESSION_PACKBITS &&
      !is_deflate(compression))
    return 0;
  const auto predictor = number(TIFFTAG_PREDICTOR);
  // Zeiss's software, and perhaps other, leaves the tag on uncompressed pixels that have none.
  const bool is_stale = compression == COMPRESSION_NONE && (is_from_zeiss_ || wants_stored_);
  if (!(predictor > PREDICTOR_NONE) || is_stale) return 0;
  const int bits = field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE);
  if (predictor > PREDICTOR_FLOATINGPOINT || bits % 8 != 0 || bits > 64)
    throw unreadable(file_.path(), "flowrun cannot undo its predictor, number {}", predictor);
  return static_cast<int>(predictor);
}

/// JPEG's subsampled luminance and chrominance are decoded to RGB; other such layouts are refused.
void TiffPages::require_readable_layout() {
  TIFF* tiff = tiff_.get();
  const auto compression = field<std::uint16_t>(TIFFTAG_COMPRESSION);
  const auto photometric = field<std::uint16_t>(TIFFTAG_PHOTOMETRIC);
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
      field<std::uint32_t>(TIFFTAG_IMAGEDEPTH) > 1) {
    throw unreadable(
        file_.path(),
        "its pages are subsampled, logarithmic or volumes; save them as plain grey or RGB pages");
  }
}

std::optional<std::int64_t> TiffPages::locate_pixels() {
  TIFF* tiff = tiff_.get();
  const auto compression = field<std::uint16_t>(TIFFTAG_COMPRESSION);
  const bool is_tiled = TIFFIsTiled(tiff) != 0;
  const Shape page = with_channels({{}, shape()}).count;
  const Shape block = block_shape();
  const std::int64_t row_bytes = stored_row_bytes(block);
  const std::int64_t strips_per_plane = (page[0] + block[0] - 1) / block[0];
  bool is_array = compression == COMPRESSION_NONE && !is_tiled && block[2] == page[2] &&
                  field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE) % 8 == 0 &&
                  field<std::uint16_t>(TIFFTAG_FILLORDER) == FILLORDER_MSB2LSB &&
                  pending_predictor() == 0;

  const std::uint32_t blocks = is_tiled ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
  const std::uint64_t first = TIFFGetStrileOffset(tiff, 0);
  const auto file_size = static_cast<std::uint64_t>(file_.size());
  for (std::uint32_t index = 0; index < std::max(blocks, 1U); ++index) {
    const std::uint64_t offset = TIFFGetStrileOffset(tiff, index);
    const std::uint64_t stored = TIFFGetStrileByteCount(tiff, index);
    const std::int64_t rows =
        is_tiled ? block[0] : std::min(block[0], page[0] - index % strips_per_plane * block[0]);
    if (offset == 0 && is_empty_block(index) && rows * row_bytes <= largest_chunk) {
      is_array = false;
      continue;
    }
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

void TiffPages::read(const Box& box, const Encoding& encoding, std::byte* into) {
  const int predictor = pending_predictor();
  TIFF* tiff = tiff_.get();
  const bool is_tiled = TIFFIsTiled(tiff) != 0;
  const int bits = field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE);
  const std::int64_t height = shape()[0];
  const Box wanted = with_channels(box);
  const Shape size = block_shape();
  const std::int64_t row_bytes = stored_row_bytes(size);
  const HostArray samples({encoding.dtype, size});
  const HostBlock stored = bits % 8 == 0 ? samples.block() : allocate_host(size[0] * row_bytes);

  const Box touched = blocks_touched(wanted, size);
  for (std::int64_t number = 0; number < touched.elements(); ++number) {
    Box block = block_at(touched, size, number);
    if (!is_tiled) block.count[0] = std::min(size[0], height - block.start[0]);
    const auto y = static_cast<std::uint32_t>(block.start[0]);
    const auto x = static_cast<std::uint32_t>(block.start[1]);
    const auto plane = static_cast<std::uint16_t>(block.start[2]);
    const std::uint32_t index =
        is_tiled ? TIFFComputeTile(tiff, x, y, 0, plane) : TIFFComputeStrip(tiff, y, plane);
    if (is_empty_block(index)) {
      fill_overlap(empty_value(encoding.dtype).data(), block, into, wanted,
                   size_of(encoding.dtype));
      continue;
    }
    // A last strip may be stored at full length, so only whole blocks go straight to their place.
    std::byte* const place = bits % 8 == 0 && block.count == size
                                 ? stretch_of(block, into, wanted, size_of(encoding.dtype))
                                 : nullptr;
    std::byte* const decoded = place != nullptr ? place : stored.get();
    const std::int64_t bytes = block.count[0] * row_bytes;
    if (is_deflate(field<std::uint16_t>(TIFFTAG_COMPRESSION))) {
      inflate_block(index, bytes, decoded, size[0] * row_bytes);
      if (bits % 8 == 0) decode(encoding, decoded, block.elements());
    } else {
      decode_block(index, bytes, decoded);
    }
    if (predictor != 0)
      undo_predictor(predictor, encoding.big_endian, decoded, block.count, bits / 8);
    if (bits % 8 != 0) {
      (bits < 8 ? unpack_bits<std::uint8_t>
                : unpack_bits<std::uint16_t>)(decoded, row_bytes, bits,
                                              samples.slab({0, 0, block.count[0]}));
    }
    if (place == nullptr)
      copy_overlap(samples.data(), block, into, wanted, size_of(encoding.dtype));
  }
}

/// libtiff also swaps the bytes.
void TiffPages::decode_block(std::uint32_t block, std::int64_t bytes, std::byte* into) {
  TIFF* tiff = tiff_.get();
  complaint_.clear();
  const tmsize_t decoded = (TIFFIsTiled(tiff) != 0 ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(
      tiff, block, into, bytes);
  if (const std::string complaint = std::exchange(complaint_, {});
      decoded != bytes || !complaint.empty())
    throw corrupt(complaint);
}

/// libtiff would stop once it has enough bytes, so that damage which lengthens a stream would
/// escape its checksum.
void TiffPages::inflate_block(std::uint32_t block, std::int64_t bytes, std::byte* into,
                              std::int64_t room) {
  TIFF* tiff = tiff_.get();
  std::string stream = file_.text(static_cast<std::int64_t>(TIFFGetStrileOffset(tiff, block)),
                                  static_cast<std::int64_t>(TIFFGetStrileByteCount(tiff, block)));
  if (field<std::uint16_t>(TIFFTAG_FILLORDER) == FILLORDER_LSB2MSB)
    TIFFReverseBits(reinterpret_cast<std::uint8_t*>(stream.data()), std::ssize(stream));
  if (inflate_into(stream, into, room) < bytes)
    throw corrupt("its compressed data is damaged, or fails its checksum");
}

Error TiffPages::corrupt(std::string_view cause) {
  const std::string said = cause.empty() ? std::exchange(complaint_, {}) : std::string(cause);
  return unreadable(file_.path(), "it is truncated, corrupt or not a TIFF image{}",
                    said.empty() ? "" : " (" + said + ")");
}

}  // namespace flowrun::formats
