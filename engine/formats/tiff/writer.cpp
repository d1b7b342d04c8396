// Writes an array as uncompressed TIFF pages.
#include <algorithm>
#include <cerrno>
#include <limits>

#include "formats/tiff/handle.hpp"

namespace flowrun::formats {
namespace {

constexpr std::int64_t most_channels = 16;

struct PagePlan {
  std::int64_t pages = 1;
  std::int64_t height = 0;
  std::int64_t width = 0;
  std::int64_t channels = 1;
  std::int64_t bits = 0;

  /// Three axes are one colour image where the last has 3 or 4, and grey pages otherwise.
  explicit PagePlan(const ArrayType& type)
      : bits(type.dtype == DType::boolean ? 1 : 8 * size_of(type.dtype)) {
    Shape shape = type.shape;
    if (shape.size() == 4 || (shape.size() == 3 && (shape[2] == 3 || shape[2] == 4))) {
      channels = shape.back();
      shape.pop_back();
    }
    if (shape.size() == 3) pages = shape[0];
    height = shape[shape.size() - 2];
    width = shape.back();
  }

  [[nodiscard]] std::int64_t row_bytes() const { return (width * channels * bits + 7) / 8; }
  [[nodiscard]] std::int64_t rows_per_strip() const {
    return std::clamp<std::int64_t>((1 << 20) / row_bytes(), 1, height);
  }

  [[nodiscard]] bool needs_bigtiff() const {
    constexpr std::int64_t generous_header = 512;
    const std::int64_t per_page =
        height * row_bytes() + generous_header + 8 * (height / rows_per_strip());
    return pages * per_page + generous_header > std::numeric_limits<std::uint32_t>::max();
  }
};

class TiffWriter final : public Writer {
 public:
  TiffWriter(OutFile& file, const ArrayType& type)
      : file_(file),
        type_(type),
        plan_(type),
        handle_(file.descriptor(), plan_.needs_bigtiff() ? "w8" : "w") {
    require(handle_.get() != nullptr);
  }

  void write(std::size_t /*first_array*/, std::span<const HostArray> rows) override {
    const HostArray& part = rows.front();
    if (plan_.bits > 1) {
      add_bytes({part.data(), static_cast<std::size_t>(part.type().bytes())});
      return;
    }
    const auto per_row = static_cast<std::size_t>(plan_.width * plan_.channels);
    for (std::span bits = part.elements<std::byte>(); !bits.empty(); bits = bits.subspan(per_row)) {
      std::vector<std::byte> packed(static_cast<std::size_t>(plan_.row_bytes()));
      for (std::size_t k = 0; k < per_row; ++k) packed[k / 8] |= bits[k] << (7 - k % 8);
      add_bytes(packed);
    }
  }

 private:
  /// Whole strips go straight to the file; the start of one waits for the rest.
  void add_bytes(std::span<std::byte> bytes) {
    while (!bytes.empty()) {
      const auto strip_bytes = static_cast<std::size_t>(
          std::min(plan_.rows_per_strip(), plan_.height - row_) * plan_.row_bytes());
      const auto taken = bytes.first(std::min(bytes.size(), strip_bytes - waiting_.size()));
      bytes = bytes.subspan(taken.size());
      if (taken.size() < strip_bytes) waiting_.insert(waiting_.end(), taken.begin(), taken.end());
      if (taken.size() == strip_bytes) write_strip(taken);
      if (waiting_.size() == strip_bytes) {
        write_strip(waiting_);
        waiting_.clear();
      }
    }
  }

  void write_strip(std::span<std::byte> bytes) {
    errno = 0;
    if (row_ == 0) describe_page();
    const auto strip = static_cast<std::uint32_t>(row_ / plan_.rows_per_strip());
    require(TIFFWriteRawStrip(handle_.get(), strip, bytes.data(), std::ssize(bytes)) ==
            std::ssize(bytes));
    row_ += plan_.rows_per_strip();
    if (row_ < plan_.height) return;
    require(TIFFWriteDirectory(handle_.get()) == 1);
    row_ = 0;
    is_first_page_ = false;
  }

  void describe_page() {
    const auto set = [&](std::uint32_t tag, auto... values) {
      require(TIFFSetField(handle_.get(), tag, values...) == 1);
    };
    const bool is_colour = (plan_.channels == 3 || plan_.channels == 4) && plan_.bits > 1;
    set(TIFFTAG_IMAGEWIDTH, static_cast<std::uint32_t>(plan_.width));
    set(TIFFTAG_IMAGELENGTH, static_cast<std::uint32_t>(plan_.height));
    set(TIFFTAG_ROWSPERSTRIP, static_cast<std::uint32_t>(plan_.rows_per_strip()));
    set(TIFFTAG_SAMPLESPERPIXEL, static_cast<int>(plan_.channels));
    set(TIFFTAG_BITSPERSAMPLE, static_cast<int>(plan_.bits));
    set(TIFFTAG_SAMPLEFORMAT, is_float(type_.dtype)    ? SAMPLEFORMAT_IEEEFP
                              : is_signed(type_.dtype) ? SAMPLEFORMAT_INT
                                                       : SAMPLEFORMAT_UINT);
    set(TIFFTAG_PHOTOMETRIC, is_colour ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK);
    set(TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    set(TIFFTAG_COMPRESSION, COMPRESSION_NONE);
    const std::vector<std::uint16_t> extra(
        static_cast<std::size_t>(plan_.channels - (is_colour ? 3 : 1)),
        is_colour ? EXTRASAMPLE_UNASSALPHA : EXTRASAMPLE_UNSPECIFIED);
    if (!extra.empty()) set(TIFFTAG_EXTRASAMPLES, static_cast<int>(extra.size()), extra.data());
    // With this, tifffile gives back axes of length 1 too.
    if (is_first_page_)
      set(TIFFTAG_IMAGEDESCRIPTION, fmt::format("{{\"shape\": {}}}", to_text(type_.shape)).c_str());
  }

  /// libtiff's own message does not say why a write failed.
  void require(bool succeeded) {
    if (!succeeded)
      throw file_.failure(errno != 0 ? system_message(errno) : handle_.take_complaint());
  }

  OutFile& file_;
  ArrayType type_;
  PagePlan plan_;
  TiffHandle handle_;
  std::vector<std::byte> waiting_;
  std::int64_t row_ = 0;
  bool is_first_page_ = true;
};

}  // namespace

std::string tiff_objection(const Parts& parts) {
  const Shape& shape = only_array(parts).shape;
  const bool is_image =
      shape.size() == 2 || shape.size() == 3 || (shape.size() == 4 && shape[3] <= most_channels);
  if (is_image && element_count(shape) > 0 &&
      std::ranges::max(shape) <= std::numeric_limits<std::int32_t>::max())
    return {};
  return fmt::format(
      "TIFF takes [height, width], with a first axis of pages or a last one of up to {} channels, "
      "and this is {}; reshape it, or use .npy or .h5",
      most_channels, to_text(shape));
}

std::int64_t least_tiff_bytes(const ArrayType& type) {
  return type.dtype == DType::boolean ? type.count() / 8 : type.bytes();
}

std::unique_ptr<Writer> create_tiff(OutFile& file, const Parts& parts) {
  return std::make_unique<TiffWriter>(file, only_array(parts));
}

}  // namespace flowrun::formats
