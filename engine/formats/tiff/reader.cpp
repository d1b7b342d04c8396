// A TIFF file's pages as one array.
#include <algorithm>
#include <charconv>

#include "formats/tiff/page.hpp"

namespace flowrun::formats {
namespace {

std::int64_t number_after(std::string_view text, std::string_view key) {
  std::int64_t number = 0;
  if (const std::size_t at = text.find(key); at != text.npos) {
    std::from_chars(text.data() + at + key.size(), text.data() + text.size(), number);
  }
  return number;
}

/// How many pages the first one's description promises, or 0. ImageJ beyond 4 GiB, and tifffile
/// with `truncate`, write the pixels of all pages behind the header of the first alone.
std::int64_t promised_pages(std::string_view description, const Shape& page,
                            const std::string& path) {
  if (description.starts_with("ImageJ=")) return number_after(description, "\nimages=");
  if (!description.starts_with("{\"shape\": [") ||
      description.find("\"truncated\": true") == description.npos)
    return 0;
  Shape shape;
  std::string_view sizes = description.substr(0, description.find(']'));
  for (std::size_t at = sizes.find('['); at != sizes.npos; at = sizes.find(' ', 1)) {
    sizes.remove_prefix(at);
    shape.push_back(number_after(sizes, sizes.substr(0, 1)));
  }
  require_valid_in(path, shape);
  return element_count(shape) / element_count(page);
}

class TiffReader final : public Reader {
 public:
  TiffReader(const std::string& path, const InputSpec& spec) : path_(path) {
    TiffPages cursor(path);
    const std::string description(cursor.description());
    do {
      if (!cursor.is_auxiliary()) add_page(cursor, spec);
    } while (cursor.next());
    if (pages_.empty()) {
      TiffPages first(path);
      add_page(first, spec);
    }
    add_headerless_pages(promised_pages(description, page_shape_, path), cursor.file());
    type = {encoding_.dtype, page_shape_};
    if (pages_.size() > 1) type.shape.insert(type.shape.begin(), std::ssize(pages_));
    require_valid_in(path, type.shape);
  }

  void read(const Box& box, std::byte* into) const override {
    const bool is_stack = pages_.size() > 1;
    const Box part = is_stack ? box.within_item() : box;
    const InFile file(path_);
    std::optional<TiffPages> cursor;
    for (const Page& page :
         std::span(pages_).subspan(is_stack ? static_cast<std::size_t>(box.start[0]) : 0,
                                   is_stack ? static_cast<std::size_t>(box.count[0]) : 1)) {
      if (page.pixels) {
        read_dense(file, {encoding_, page_shape_, *page.pixels}, part, into);
      } else {
        if (!cursor) cursor.emplace(path_);
        cursor->go_to(page.position);
        if (cursor->shape() != page_shape_ || cursor->encoding(any_dtype()) != encoding_)
          throw unreadable(path_, "it has changed");
        cursor->read(part, encoding_, into);
      }
      into += part.elements() * size_of(type.dtype);
    }
  }

 private:
  struct Page {
    std::uint64_t position = 0;
    std::optional<std::int64_t> pixels;  ///< their offset, where they need no decoding
  };

  static InputSpec any_dtype() { return {.dtype = DType::float32}; }

  void add_page(TiffPages& cursor, const InputSpec& spec) {
    const Encoding encoding = cursor.encoding(spec);
    const Shape shape = cursor.shape();
    if (!pages_.empty() && (encoding != encoding_ || shape != page_shape_)) {
      throw unreadable(path_,
                       "its page {} is {} and its first is {}; pages must agree in shape and dtype",
                       pages_.size(), to_text(ArrayType{encoding.dtype, shape}),
                       to_text(ArrayType{encoding_.dtype, page_shape_}));
    }
    encoding_ = encoding;
    page_shape_ = shape;
    pages_.push_back({cursor.position(), cursor.locate_pixels()});
  }

  void add_headerless_pages(std::int64_t promised, const InFile& file) {
    const std::int64_t channels = page_shape_.size() > 2 ? page_shape_[2] : 1;
    if (promised <= std::ssize(pages_) || promised == std::ssize(pages_) * channels) return;
    const std::int64_t page_bytes = element_count(page_shape_) * encoding_.bytes();
    const std::optional<std::int64_t> first = pages_.front().pixels;
    if (pages_.size() > 1 || !first || promised > (file.size() - *first) / page_bytes) {
      throw unreadable(path_,
                       "it is truncated: its description promises {} pages, and it holds fewer",
                       promised);
    }
    for (std::int64_t page = 1; page < promised; ++page)
      pages_.push_back({0, *first + page * page_bytes});
  }

  std::string path_;
  Encoding encoding_;
  Shape page_shape_;
  std::vector<Page> pages_;
};

}  // namespace

std::unique_ptr<Reader> open_tiff(const std::string& path, const InputSpec& spec) {
  return std::make_unique<TiffReader>(path, spec);
}

}  // namespace flowrun::formats
