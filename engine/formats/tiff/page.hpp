// One page of a TIFF file: its type, whether its data is all there, and its pixels.
#pragma once

#include "formats/io/dense.hpp"
#include "formats/tiff/handle.hpp"

namespace flowrun::formats {

/// Stands on a file's first page, and can move to others. For one thread at a time.
class TiffPages {
 public:
  explicit TiffPages(const std::string& path);

  [[nodiscard]] const InFile& file() const { return file_; }

  /// False on the last page.
  bool next();
  [[nodiscard]] std::uint64_t position() const;
  void go_to(std::uint64_t position);

  /// A thumbnail, a level of a pyramid or a transparency mask.
  [[nodiscard]] bool is_auxiliary() const;
  [[nodiscard]] std::string_view description() const;

  /// [height, width] or [height, width, channels].
  [[nodiscard]] Shape shape() const;
  /// As the file stores it. Throws for a kind of sample that flowrun lacks.
  [[nodiscard]] Encoding encoding(const InputSpec& spec) const;

  /// Throws unless every strip or tile lies in the file and can hold its pixels. Returns the offset
  /// of the pixels where they are stored just as in an array.
  std::optional<std::int64_t> locate_pixels();

  /// Decodes the strips or tiles that a box of the page touches.
  void read(const Box& box, Encoding encoding, std::byte* into);

 private:
  /// A strip or a tile, over [height, width, channels].
  [[nodiscard]] Shape block_shape() const;
  [[nodiscard]] std::int64_t stored_row_bytes(const Shape& block) const;
  void choose_colour_mode();
  void decode_block(std::uint32_t block, std::int64_t bytes, std::byte* into);
  void require_sound_deflate(std::uint32_t block, std::span<const std::byte> decoded);
  [[nodiscard]] Error corrupt(std::string_view cause = {});

  InFile file_;
  TiffHandle handle_;
};

}  // namespace flowrun::formats
