// Sorts the pages of a TIFF file into series, each of which makes one array.
#pragma once

#include "formats/io/dense.hpp"
#include "formats/tiff/descriptions.hpp"
#include "formats/tiff/pages.hpp"

namespace flowrun::formats {

/// What the pages of a series must have in common.
struct PageType {
  PageLayout layout;
  Encoding encoding;
  Shape block_shape;
  std::optional<Error> fault;  ///< why such a page cannot be read

  [[nodiscard]] bool matches(const PageType& other) const {
    return layout.shape == other.layout.shape && encoding == other.encoding &&
           fault.has_value() == other.fault.has_value();
  }
  [[nodiscard]] ArrayType array_type() const { return {encoding.dtype, layout.shape}; }
};

struct Page {
  std::uint64_t position = 0;
  std::optional<std::int64_t> pixels;  ///< their offset, where they need no decoding
  std::uint32_t type = 0;              ///< among those of its file
  std::uint32_t file = 0;              ///< among those of a stack
  std::uint8_t orientation = 1;
  bool is_auxiliary = false;
};

/// The planes of one series in order, wherever they are stored.
struct PageStack {
  std::vector<std::string> files;
  PageType type;
  std::vector<Page> pages;
};

/// What the headers of a file say. It keeps the file closed.
class TiffContents {
 public:
  /// Without `with_ome`, OME-XML is taken for any other text.
  TiffContents(const std::string& path, const InputSpec& spec, bool with_ome);

  /// In the order of the file. There is at least one.
  [[nodiscard]] const std::vector<Series>& series() const { return series_; }
  /// The first page that this file holds of a series; null where it holds none.
  [[nodiscard]] const Page* first_page(const Series& series) const;
  [[nodiscard]] const PageType& type_of(const Page& page) const { return types_[page.type]; }
  /// Whether it is only a small picture of another series.
  [[nodiscard]] bool is_thumbnail(const Series& series) const;

  /// Opens the other files of a multi-file set. Throws where planes are missing or unlike.
  [[nodiscard]] PageStack planes_of(const Series& series) const;
  /// The pages that this file holds of some series, in the order in which it stores them.
  [[nodiscard]] PageStack stored_pages(const std::vector<const Series*>& wanted) const;

 private:
  void add_page(TiffPages& cursor, std::vector<std::pair<std::size_t, Series>>& described);
  void read_first_page(TiffPages& cursor, std::optional<Series>& described);
  void add_ome_images(OmeDescription ome);
  void group_pages(std::vector<std::pair<std::size_t, Series>> described);
  void take_pages(Series& series, std::size_t first, std::vector<bool>& is_taken);
  void add_headerless_pages(Series& series, std::size_t first);
  void join_single_pages();
  void complete(Series& series) const;
  [[nodiscard]] std::int64_t length_of(const PageRun& run, const Series& series) const;
  [[nodiscard]] Error refusal(std::string_view cause) const;

  std::string path_;
  const InputSpec& spec_;
  std::int64_t file_size_ = 0;
  std::vector<PageType> types_;
  std::vector<Page> pages_;  ///< those with a header first
  std::int64_t header_count_ = 0;
  std::vector<Series> series_;
  bool is_ome_ = false;
  bool is_from_tifffile_ = false;
  /// The pixel size by the tags of the first page.
  decltype(Series::steps) tagged_steps_;
};

}  // namespace flowrun::formats
