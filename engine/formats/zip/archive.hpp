// Zip archives, the container of .npz and .xlsx files.
#pragma once

#include <functional>
#include <memory>

#include "formats/io/file.hpp"

struct zip;
struct z_stream_s;

namespace flowrun::formats {

/// Reads with libzip, on one thread at a time.
class ZipReader {
 public:
  struct Entry {
    std::string name;
    std::uint64_t index = 0;
    std::int64_t size = 0;
    std::int64_t packed_size = 0;
    bool is_packed = false;
  };

  /// `kind` is what the file should be, for messages: "a workbook".
  ZipReader(const std::string& path, std::string_view kind);
  ZipReader(const ZipReader&) = delete;
  ZipReader& operator=(const ZipReader&) = delete;

  [[nodiscard]] const std::string& path() const { return file_.path(); }
  [[nodiscard]] std::vector<std::string> names() const;
  /// Throws for an entry that is missing, encrypted, packed by anything but deflate, or that claims
  /// more than deflate can give.
  [[nodiscard]] Entry entry(const std::string& name) const;

  /// Hands over the entry piece by piece until `take` returns false. At its end, throws unless its
  /// size and checksum were right. It never hands over more than its stated size.
  void unpack(const Entry& entry, const std::function<bool(std::string_view)>& take);
  /// Where the bytes of an entry that is not packed lie in the file.
  std::int64_t offset_of(const Entry& entry);

 private:
  InFile file_;
  std::int64_t position_ = 0;   ///< of libzip in the file
  std::int64_t last_read_ = 0;  ///< where its last read began
  std::shared_ptr<zip> archive_;
};

/// libzip pulls whole entries when it closes an archive, and a run delivers the rows of several
/// arrays as they come. So this lays out the entries itself. Equal content gives equal bytes.
class ZipWriter {
 public:
  explicit ZipWriter(OutFile& file) : file_(file) {}

  /// Sets room aside for an entry, and returns its number. Entries may be filled side by side.
  std::size_t add_stored(std::string name, std::int64_t size);
  /// Adds the last entry, which is deflated and stays below 4 GiB.
  std::size_t add_deflated(std::string name);
  void append(std::size_t entry, std::string_view bytes);
  void finish();

 private:
  struct Entry {
    std::string name;
    std::int64_t start = 0;  ///< of its header
    bool is_large = false;   ///< its header has 64-bit sizes
    bool is_packed = false;
    std::int64_t size = 0;  ///< so far
    std::int64_t packed_size = 0;
    std::uint32_t checksum = 0;

    [[nodiscard]] std::int64_t data_offset() const;
    [[nodiscard]] std::string header(bool is_central) const;
  };

  void deflate_into(Entry& entry, std::string_view bytes, int flush);

  OutFile& file_;
  std::vector<Entry> entries_;
  std::int64_t end_ = 0;
  std::shared_ptr<z_stream_s> deflater_;
};

}  // namespace flowrun::formats
