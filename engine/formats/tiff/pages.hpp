// The pages of a TIFF file, through libtiff: their tags, whether their data is all there, and their
// pixels.
#pragma once

#include <tiffio.h>

#include <cstdarg>

#include "formats/io/dense.hpp"

namespace flowrun::formats {

/// Stands on a file's first page, and can move to others. For one thread at a time.
class TiffPages {
 public:
  explicit TiffPages(const std::string& path);
  TiffPages(const TiffPages&) = delete;
  TiffPages& operator=(const TiffPages&) = delete;

  [[nodiscard]] const InFile& file() const { return file_; }

  /// False on the last page.
  bool next();
  [[nodiscard]] std::uint64_t position() const;
  void go_to(std::uint64_t position);

  /// A tag's value or its default; 0 where it has neither. `Value` is the type that libtiff
  /// documents for the tag.
  template <class Value>
  [[nodiscard]] Value field(std::uint32_t tag) const {
    Value value{};
    return TIFFGetFieldDefaulted(tiff_.get(), tag, &value) == 1 ? value : Value{};
  }
  [[nodiscard]] std::string_view text_field(std::uint32_t tag) const;

  /// A tag as the file has it, for those that libtiff drops, pads or rounds.
  struct Entry {
    std::int64_t count = 0;  ///< 0 where the page lacks the tag
    std::uint16_t type = 0;
    std::int64_t place = 0;  ///< of its values in the file
  };
  [[nodiscard]] Entry entry(std::uint16_t tag) const;
  /// The first value of a tag of integers or fractions; 0 where it has none. The reciprocal of a
  /// fraction this wide rounds to the nearest double, so that 40/13 pixels give a step of 0.325.
  [[nodiscard]] long double number(std::uint16_t tag) const;

  /// Marked as a thumbnail, a level of a pyramid or a transparency mask.
  [[nodiscard]] bool is_auxiliary() const;
  /// Whether it has several samples, each in a plane of its own.
  [[nodiscard]] bool is_planar() const;

  /// [height, width] or [height, width, samples].
  [[nodiscard]] Shape shape() const;
  /// As the file stores it. Throws for a kind of sample or page that flowrun cannot read.
  [[nodiscard]] Encoding encoding(const InputSpec& spec);
  /// A strip or a tile, over [height, width, samples].
  [[nodiscard]] Shape block_shape() const;

  /// Throws unless every strip or tile lies in the file and can hold its pixels, or is marked as
  /// empty. Returns the offset of the pixels where they are stored just as in an array.
  std::optional<std::int64_t> locate_pixels();

  /// Decodes the strips or tiles that a box of the page touches. Call encoding() first.
  void read(const Box& box, const Encoding& encoding, std::byte* into);

 private:
  static int note_error(TIFF* tiff, void* self, const char* module, const char* format,
                        va_list arguments);
  static int note_warning(TIFF* tiff, void* self, const char* module, const char* format,
                          va_list arguments);

  [[nodiscard]] std::uint64_t integer_in(std::string_view bytes) const;
  /// The entries of the page's directory, and then the link to the next one.
  [[nodiscard]] std::string_view directory() const;
  [[nodiscard]] std::int64_t stored_row_bytes(const Shape& block) const;
  [[nodiscard]] bool is_empty_block(std::uint32_t block) const;
  [[nodiscard]] int pending_predictor() const;
  [[nodiscard]] HostArray empty_value(DType dtype) const;
  void require_readable_layout();
  void decode_block(std::uint32_t block, std::int64_t bytes, std::byte* into);
  void inflate_block(std::uint32_t block, std::int64_t bytes, std::byte* into, std::int64_t room);
  [[nodiscard]] Error corrupt(std::string_view cause = {});

  InFile file_;
  /// libtiff's first sign of damage since it was last taken. Some codecs only warn of it.
  std::string complaint_;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFCleanup};
  bool wants_stored_ = false;
  bool is_from_zeiss_ = false;
  mutable std::string directory_;  ///< read when it is first needed
};

}  // namespace flowrun::formats
