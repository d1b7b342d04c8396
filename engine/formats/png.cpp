// PNG images, through libpng. Its error callback must not return, so it throws.
#include <png.h>
#include <zlib.h>

#include <array>
#include <mutex>
#include <new>

#include "formats/views.hpp"

namespace flowrun::formats {
namespace {

constexpr std::int64_t best_deflate_ratio = 1032;

void ignore_png_warning(png_structp /*png*/, png_const_charp /*message*/) {}

/// libpng's state for one file.
struct PngState {
  png_structp png = nullptr;
  png_infop info = nullptr;
  bool writes = false;

  PngState(png_structp created, bool for_writing)
      : png(created), info(png_create_info_struct(png)), writes(for_writing) {
    if (info == nullptr) {
      destroy();
      throw std::bad_alloc();
    }
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  }
  ~PngState() { destroy(); }
  PngState(const PngState&) = delete;
  PngState& operator=(const PngState&) = delete;

  void destroy() {
    writes ? png_destroy_write_struct(&png, &info) : png_destroy_read_struct(&png, &info, nullptr);
  }
};

/// One pass through a file. It keeps its last `kept_rows` rows, so that boxes may overlap.
class PngDecoder {
 public:
  explicit PngDecoder(const std::string& path, std::int64_t kept_rows = 1)
      : file_(path),
        kept_rows_(kept_rows),
        state_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail, ignore_png_warning),
               false) {
    png_structp png = state_.png;
    png_set_read_fn(png, this, supply);
    // Colour profiles and text do not bear on the values; any fault in what remains does.
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_benign_errors(png, 0);
    // By default a damaged transparency chunk is dropped, and the image loses a channel.
    png_set_crc_action(png, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
    png_set_chunk_malloc_max(png, 0);  // no limit, since long chunks are only skipped
    png_read_info(png, state_.info);
    require_plausible_size();

    const int depth = png_get_bit_depth(png, state_.info);
    const bool has_palette = png_get_color_type(png, state_.info) == PNG_COLOR_TYPE_PALETTE;
    if (has_palette) read_palette();
    png_set_packing(png);
    png_set_swap(png);
    passes_ = png_set_interlace_handling(png);
    png_read_update_info(png, state_.info);

    type_ = {depth == 16 ? DType::uint16 : DType::uint8,
             {png_get_image_height(png, state_.info), png_get_image_width(png, state_.info)}};
    if (depth == 1 && !has_palette) type_.dtype = DType::boolean;
    if (const int channels = png_get_channels(png, state_.info); channels > 1) {
      type_.shape.push_back(channels);
    }
    require_valid_in(path, type_.shape);
  }

  /// Where there is a palette, that of the indices into it.
  [[nodiscard]] const ArrayType& type() const { return type_; }
  /// uint8[colours, 3 or 4]
  [[nodiscard]] const std::optional<HostArray>& palette() const { return palette_; }

  [[nodiscard]] bool is_interlaced() const { return passes_ > 1; }
  [[nodiscard]] bool can_reach(std::int64_t row) const { return row >= next_row_ - kept_rows_; }

  /// Goes on to the end of the file, because the checksums come after the rows that they cover.
  void read_and_verify(const Box& box, std::byte* into) {
    Box row = box_of(type_.shape, {0, 0, 1});
    const HostArray scratch({type_.dtype, row.count});
    const std::int64_t bytes = size_of(type_.dtype);
    for (int pass = 0; pass < passes_; ++pass) {
      for (row.start[0] = 0; row.start[0] < type_.shape[0]; ++row.start[0]) {
        // A later pass adds to the pixels of the earlier ones.
        if (pass > 0) copy_overlap(into, box, scratch.data(), row, bytes);
        decode_row(scratch.data());
        copy_overlap(scratch.data(), row, into, box, bytes);
      }
    }
    png_read_end(state_.png, nullptr);
  }

  /// Stops after the box, whose first row it must be able to reach. Not for an interlaced file.
  void read_on(const Box& box, std::byte* into) {
    if (!kept_) kept_.emplace(ArrayType{type_.dtype, slab_shape(type_.shape, {0, 0, kept_rows_})});
    const auto place_of = [&](std::int64_t row) {
      return kept_->slab({0, row % kept_rows_, 1}).data();
    };
    for (std::int64_t row = box.start[0]; row < box.end(0); ++row) {
      while (next_row_ <= row) decode_row(place_of(next_row_++));
      copy_overlap(place_of(row), box_of(type_.shape, {0, row, 1}), into, box,
                   size_of(type_.dtype));
    }
  }

 private:
  void read_palette() {
    png_colorp colours = nullptr;
    png_bytep alphas = nullptr;
    int colour_count = 0;
    int alpha_count = 0;
    png_get_PLTE(state_.png, state_.info, &colours, &colour_count);
    png_get_tRNS(state_.png, state_.info, &alphas, &alpha_count, nullptr);
    // An index beyond the palette is a fault only where it is looked up.
    png_set_check_for_invalid_index(state_.png, 0);
    const std::int64_t channels = alpha_count > 0 ? 4 : 3;
    palette_.emplace(ArrayType{DType::uint8, {colour_count, channels}});
    for (int k = 0; k < colour_count; ++k) {
      const std::array<png_byte, 4> entry{colours[k].red, colours[k].green, colours[k].blue,
                                          k < alpha_count ? alphas[k] : png_byte{255}};
      std::copy_n(entry.begin(), channels, palette_->elements<png_byte>().begin() + k * channels);
    }
  }

  void decode_row(std::byte* into) const {
    png_read_row(state_.png, reinterpret_cast<png_bytep>(into), nullptr);
  }

  void require_plausible_size() const {
    const png_uint_32 height = png_get_image_height(state_.png, state_.info);
    const double bytes = static_cast<double>(png_get_rowbytes(state_.png, state_.info)) * height;
    if (bytes > best_deflate_ratio * static_cast<double>(file_.size())) {
      throw unreadable(file_.path(), "it is truncated: {} bytes cannot hold {} x {} pixels",
                       file_.size(), png_get_image_width(state_.png, state_.info), height);
    }
  }

  static void supply(png_structp png, png_bytep into, std::size_t bytes) {
    auto& self = *static_cast<PngDecoder*>(png_get_io_ptr(png));
    self.file_.read(self.position_, static_cast<std::int64_t>(bytes), into);
    self.position_ += static_cast<std::int64_t>(bytes);
  }

  [[noreturn]] static void fail(png_structp png, png_const_charp message) {
    throw unreadable(static_cast<PngDecoder*>(png_get_error_ptr(png))->file_.path(),
                     "it is corrupt or not a PNG image ({})", message);
  }

  InFile file_;
  std::int64_t position_ = 0;
  std::int64_t kept_rows_;
  PngState state_;
  int passes_ = 1;
  ArrayType type_;
  std::optional<HostArray> palette_;
  std::int64_t next_row_ = 0;
  std::optional<HostArray> kept_;
};

/// The first box takes a whole pass, for the checksums. Later ones that go down the image share
/// one.
class PngReader final : public Reader {
 public:
  PngReader(std::string path, ArrayType stored) : path_(std::move(path)) {
    type = std::move(stored);
    axes.names = type.shape.size() == 2 ? "YX" : "YXS";
    block_shape = type.shape;
    reads_in_parallel = false;
  }

  void read(const Box& box, std::byte* into) const override {
    const std::lock_guard lock(guard_);
    const std::int64_t last_end = std::exchange(last_end_, box.end(0));
    // Taken out, so that one that has thrown is never used again.
    std::unique_ptr<PngDecoder> decoder = std::move(paused_);
    if (!decoder || !decoder->can_reach(box.start[0])) {
      const std::int64_t overlap = last_end - box.start[0];
      decoder =
          std::make_unique<PngDecoder>(path_, overlap > 0 && overlap < box.count[0] ? overlap : 1);
      if (decoder->type() != type) throw unreadable(path_, "it has changed");
    }
    if (!is_verified_ || decoder->is_interlaced()) {
      decoder->read_and_verify(box, into);
      is_verified_ = true;
      return;
    }
    decoder->read_on(box, into);
    if (box.end(0) < type.shape[0]) paused_ = std::move(decoder);
  }

 private:
  std::string path_;
  mutable std::mutex guard_;
  mutable bool is_verified_ = false;
  mutable std::int64_t last_end_ = 0;
  mutable std::unique_ptr<PngDecoder> paused_;
};

/// The colours that an image's indices stand for.
class PaletteReader final : public Reader {
 public:
  PaletteReader(ReaderPtr indices, HostArray palette, Error stray_index)
      : Reader(*indices),
        indices_(std::move(indices)),
        palette_(std::move(palette)),
        stray_index_(std::move(stray_index)) {
    type.shape.push_back(palette_.shape()[1]);
    axes.names = "YXS";
    block_shape = type.shape;
  }

  void read(const Box& box, std::byte* into) const override {
    const Box pixels{{box.start[0], box.start[1]}, {box.count[0], box.count[1]}};
    indices_->read(pixels, into);
    const std::int64_t count = pixels.elements();
    if (std::to_integer<int>(*std::max_element(into, into + count)) >= palette_.shape()[0])
      throw stray_index_;
    const std::byte* colours = palette_.data() + box.start[2];
    const std::int64_t step = palette_.shape()[1];
    const std::int64_t channels = box.count[2];
    for (std::int64_t k = count; k-- > 0;) {
      const std::byte* colour = colours + std::to_integer<int>(into[k]) * step;
      for (std::int64_t channel = 0; channel < channels; ++channel)
        into[k * channels + channel] = colour[channel];
    }
  }

 private:
  ReaderPtr indices_;
  HostArray palette_;
  Error stray_index_;
};

class PngWriter final : public Writer {
 public:
  PngWriter(OutFile& file, const ArrayType& type)
      : state_(png_create_write_struct(PNG_LIBPNG_VER_STRING, &file, fail, ignore_png_warning),
               true) {
    static constexpr std::array colour_types{PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA,
                                             PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGB_ALPHA};
    const auto channels = static_cast<std::size_t>(type.shape.size() == 3 ? type.shape[2] : 1);
    png_structp png = state_.png;
    png_set_write_fn(png, &file, store, [](png_structp) {});
    png_set_IHDR(png, state_.info, static_cast<png_uint_32>(type.shape[1]),
                 static_cast<png_uint_32>(type.shape[0]), static_cast<int>(8 * size_of(type.dtype)),
                 colour_types.at(channels - 1), PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
                 PNG_FILTER_TYPE_DEFAULT);
    // On measured data, searching for repeats takes most of the time and finds few.
    png_set_filter(png, PNG_FILTER_TYPE_DEFAULT, PNG_FILTER_SUB);
    png_set_compression_strategy(png, Z_RLE);
    png_set_compression_buffer_size(png, 64 << 10);
    png_write_info(png, state_.info);
    png_set_swap(png);
  }

  void write(std::size_t /*first_array*/, std::int64_t /*first_row*/,
             std::span<const HostArray> rows) override {
    const HostArray& image = rows.front();
    for (std::int64_t row = 0; row < image.shape()[0]; ++row) {
      png_write_row(state_.png, reinterpret_cast<png_const_bytep>(image.slab({0, row, 1}).data()));
    }
  }

  void finish() override { png_write_end(state_.png, nullptr); }

 private:
  static void store(png_structp png, png_bytep data, std::size_t bytes) {
    static_cast<OutFile*>(png_get_io_ptr(png))->append({reinterpret_cast<char*>(data), bytes});
  }

  [[noreturn]] static void fail(png_structp png, png_const_charp message) {
    throw static_cast<OutFile*>(png_get_error_ptr(png))->failure(message);
  }

  PngState state_;
};

std::string png_objection(const Parts& parts) {
  const auto& [dtype, shape] = only_array(parts);
  if (dtype != DType::uint8 && dtype != DType::uint16) {
    return fmt::format(
        "PNG takes uint8 or uint16, and this is {}; convert it with {}, or keep the values in a "
        ".tif or .npy file",
        name_of(dtype),
        dtype == DType::boolean
            ? "uint8(x) * 255"
            : "uint8(clip(x, 0, 255)), uint16(...) or colormap(x, \"viridis\", low, high)");
  }
  const bool is_image = shape.size() == 2 || (shape.size() == 3 && shape[2] <= 4);
  if (!is_image || element_count(shape) == 0 || std::max(shape[0], shape[1]) > PNG_UINT_31_MAX) {
    return fmt::format(
        "PNG takes [height, width] or [height, width, 1 to 4 channels], and this is {}{}",
        to_text(shape), shape.size() > 2 ? "; put ${index} in the name for a file per item" : "");
  }
  return {};
}

std::int64_t least_png_bytes(const ArrayType& type) { return type.bytes() / best_deflate_ratio; }

std::unique_ptr<Reader> open_png(const std::string& path, const InputSpec& spec) {
  const PngDecoder header(path);
  ReaderPtr reader = std::make_unique<PngReader>(path, header.type());
  if (header.palette() && spec.decode != false) {
    reader = std::make_unique<PaletteReader>(
        std::move(reader), *header.palette(),
        ambiguous(spec, {{"decode: false", "the indices"}},
                  "{} has a pixel whose index is beyond its palette of {} colours", path,
                  header.palette()->shape()[0]));
  }
  return spec.axes ? with_axes(std::move(reader), *spec.axes, path, spec) : std::move(reader);
}

std::unique_ptr<Writer> create_png(OutFile& file, const Parts& parts) {
  return std::make_unique<PngWriter>(file, only_array(parts));
}

}  // namespace

const Format& png_format() {
  static constexpr Format format{open_png, png_objection, create_png, least_png_bytes};
  return format;
}

}  // namespace flowrun::formats
