#include "formats/zip/archive.hpp"

#define ZLIB_CONST
#include <libdeflate.h>
#include <unistd.h>
#include <zip.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>

namespace flowrun::formats {
namespace {

constexpr std::int64_t zip_piece_bytes = 256 << 10;
/// In a field of 32 bits, it says that the value is in a Zip64 record.
constexpr std::int64_t zip64_mark = 0xffff'ffff;

/// Pairs of a size in bytes and a value, which is written little-endian.
std::string zip_fields(std::initializer_list<std::pair<int, std::int64_t>> fields) {
  std::string bytes;
  for (const auto& [size, value] : fields) {
    for (int k = 0; k < size; ++k) bytes += static_cast<char>(value >> (8 * k));
  }
  return bytes;
}

}  // namespace

ZipReader::ZipReader(const std::string& path, std::string_view kind) : file_(path) {
  const zip_source_callback serve = [](void* state, void* data, zip_uint64_t length,
                                       zip_source_cmd_t command) -> zip_int64_t {
    auto& self = *static_cast<ZipReader*>(state);
    const auto size = static_cast<zip_uint64_t>(self.file_.size());
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_TELL: return self.position_;
      case ZIP_SOURCE_OPEN: return self.position_ = 0;
      case ZIP_SOURCE_STAT:
        static_cast<zip_stat_t*>(data)->size = size;
        static_cast<zip_stat_t*>(data)->valid |= ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
      case ZIP_SOURCE_SEEK: {
        const auto to = zip_source_seek_compute_offset(static_cast<zip_uint64_t>(self.position_),
                                                       size, data, length, nullptr);
        if (to >= 0) self.position_ = to;
        return std::min<zip_int64_t>(to, 0);
      }
      case ZIP_SOURCE_READ: {
        const auto count = pread(self.file_.descriptor(), data, length, self.position_);
        if (count > 0) self.last_read_ = std::exchange(self.position_, self.position_ + count);
        return count;
      }
      case ZIP_SOURCE_ERROR: {
        const zip_error_t error{ZIP_ER_READ, 0, nullptr};
        return zip_error_to_data(&error, data, length);
      }
      default: return 0;
    }
  };
  zip_source_t* source = zip_source_function_create(serve, this, nullptr);
  if (source == nullptr) throw std::bad_alloc();
  archive_.reset(zip_open_from_source(source, ZIP_RDONLY, nullptr), zip_discard);
  if (archive_ == nullptr) zip_source_free(source);
  if (archive_ != nullptr && file_.size() > 0) return;
  const std::string start = file_.text(0, 4);
  if (start.starts_with("PK")) throw unreadable(path, "it is truncated or corrupt");
  if (start == "\xd0\xcf\x11\xe0") {
    throw unreadable(path,
                     "it is an old .xls workbook, or has a password; save it as a plain .xlsx");
  }
  if (start.empty()) throw unreadable(path, "it is empty");
  throw unreadable(path, "it is not {}, whatever its name says; name its `format`", kind);
}

std::vector<std::string> ZipReader::names() const {
  std::vector<std::string> all;
  for (zip_int64_t k = 0; k < zip_get_num_entries(archive_.get(), 0); ++k) {
    const char* name = zip_get_name(archive_.get(), static_cast<zip_uint64_t>(k), 0);
    if (name != nullptr) all.emplace_back(name);
  }
  return all;
}

ZipReader::Entry ZipReader::entry(const std::string& name) const {
  constexpr std::uint64_t best_deflate_ratio = 1032;
  zip_stat_t found;
  if (zip_stat(archive_.get(), name.c_str(), 0, &found) != 0 &&
      zip_stat(archive_.get(), name.c_str(), ZIP_FL_NOCASE, &found) != 0) {
    throw unreadable(path(), "it lacks its part {:.100}", name);
  }
  if (found.encryption_method != ZIP_EM_NONE) {
    throw unreadable(path(), "it has a password; save it without one");
  }
  const bool is_packed = found.comp_method != ZIP_CM_STORE;
  if (is_packed && found.comp_method != ZIP_CM_DEFLATE) {
    throw unreadable(path(), "its part {:.100} has the compression {}, and only deflate is read",
                     name, found.comp_method);
  }
  if (found.comp_size > static_cast<std::uint64_t>(file_.size()) ||
      found.size > found.comp_size * (is_packed ? best_deflate_ratio : 1)) {
    throw unreadable(path(), "it is truncated or corrupt: its part {:.100} promises {} bytes", name,
                     found.size);
  }
  return {name, found.index, static_cast<std::int64_t>(found.size),
          static_cast<std::int64_t>(found.comp_size), is_packed};
}

void ZipReader::unpack(const Entry& entry, const std::function<bool(std::string_view)>& take) {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(
      zip_fopen_index(archive_.get(), entry.index, 0), zip_fclose);
  const auto corrupt = [&](std::string_view cause) {
    return unreadable(path(), "its part {:.100} is corrupt ({})", entry.name, cause);
  };
  if (file == nullptr) throw corrupt(zip_strerror(archive_.get()));
  std::string piece;
  for (std::int64_t left = entry.size;;) {
    // A small piece first, for those who want only a header.
    piece.resize(
        static_cast<std::size_t>(piece.empty() ? 4096 : std::min(left + 1, zip_piece_bytes)));
    const std::int64_t count = zip_fread(file.get(), piece.data(), piece.size());
    if (count < 0) throw corrupt(zip_file_strerror(file.get()));
    if (count > left || (count == 0 && left > 0))
      throw corrupt("it has not the size that it states");
    left -= count;
    if (count == 0 || !take({piece.data(), static_cast<std::size_t>(count)})) return;
  }
}

// libzip has no call for this, but it shows the place by reading there.
std::int64_t ZipReader::offset_of(const Entry& entry) {
  unpack(entry, [&](std::string_view first) {
    if (file_.text(last_read_, std::ssize(first)) != first) throw changed_during_run(path());
    return false;
  });
  return last_read_;
}

std::int64_t ZipWriter::Entry::data_offset() const {
  return start + 30 + std::ssize(name) + (is_large ? 20 : 0);
}

std::string ZipWriter::Entry::header(bool is_central) const {
  constexpr int utf8_names = 1 << 11;
  constexpr int first_of_1980 = 0x21;
  const bool is_far = is_central && start >= zip64_mark;
  std::string extra = is_large ? zip_fields({{8, size}, {8, packed_size}}) : "";
  if (is_far) extra += zip_fields({{8, start}});
  if (!extra.empty()) extra.insert(0, zip_fields({{2, 1}, {2, std::ssize(extra)}}));
  const int version = extra.empty() ? 20 : 45;
  const std::string shared = zip_fields({{2, version},
                                         {2, utf8_names},
                                         {2, is_packed ? Z_DEFLATED : 0},
                                         {2, 0},
                                         {2, first_of_1980},
                                         {4, checksum},
                                         {4, is_large ? zip64_mark : packed_size},
                                         {4, is_large ? zip64_mark : size},
                                         {2, std::ssize(name)},
                                         {2, std::ssize(extra)}});
  if (!is_central) return "PK\3\4" + shared + name + extra;
  return "PK\1\2" + zip_fields({{2, version}}) + shared +
         zip_fields({{6, 0}, {4, 0}, {4, is_far ? zip64_mark : start}}) + name + extra;
}

std::size_t ZipWriter::add_stored(std::string name, std::int64_t size) {
  entries_.push_back({std::move(name), end_, size >= zip64_mark});
  end_ = entries_.back().data_offset() + size;
  return entries_.size() - 1;
}

std::size_t ZipWriter::add_deflated(std::string name) {
  deflater_.reset(new z_stream{}, [](z_stream* stream) {
    deflateEnd(stream);
    delete stream;
  });
  // A negative window asks for a stream without zlib's own header.
  if (deflateInit2(deflater_.get(), Z_BEST_SPEED, Z_DEFLATED, -MAX_WBITS, 8, Z_DEFAULT_STRATEGY) !=
      Z_OK)
    throw std::bad_alloc();
  const std::size_t number = add_stored(std::move(name), 0);
  entries_.back().is_packed = true;
  return number;
}

void ZipWriter::append(std::size_t entry, std::string_view bytes) {
  if (bytes.empty()) return;
  Entry& into = entries_[entry];
  into.checksum = libdeflate_crc32(into.checksum, bytes.data(), bytes.size());
  into.size += std::ssize(bytes);
  if (into.is_packed) return deflate_into(into, bytes, Z_NO_FLUSH);
  file_.write_at(into.data_offset() + into.packed_size, bytes.data(), std::ssize(bytes));
  into.packed_size = into.size;
}

void ZipWriter::deflate_into(Entry& entry, std::string_view bytes, int flush) {
  if (entry.size >= zip64_mark) throw file_.failure("it would unpack to more than 4 GiB; use .csv");
  std::vector<Bytef> piece(zip_piece_bytes);
  deflater_->next_in = reinterpret_cast<const Bytef*>(bytes.data());
  deflater_->avail_in = static_cast<uInt>(bytes.size());
  do {
    deflater_->next_out = piece.data();
    deflater_->avail_out = zip_piece_bytes;
    deflate(deflater_.get(), flush);
    const std::int64_t count = zip_piece_bytes - deflater_->avail_out;
    file_.write_at(end_, piece.data(), count);
    entry.packed_size += count;
    end_ += count;
  } while (deflater_->avail_out == 0);
}

void ZipWriter::finish() {
  if (deflater_) deflate_into(entries_.back(), {}, Z_FINISH);
  std::string directory;
  for (const Entry& entry : entries_) {
    const std::string header = entry.header(false);
    file_.write_at(entry.start, header.data(), std::ssize(header));
    directory += entry.header(true);
  }
  const std::int64_t count = std::ssize(entries_);
  const std::int64_t size = std::ssize(directory);
  if (count >= 0xffff || end_ >= zip64_mark) {
    directory +=
        "PK\6\6" +
        zip_fields(
            {{8, 44}, {2, 45}, {2, 45}, {8, 0}, {8, count}, {8, count}, {8, size}, {8, end_}});
    directory += "PK\6\7" + zip_fields({{4, 0}, {8, end_ + size}, {4, 1}});
  }
  const std::int64_t short_count = std::min<std::int64_t>(count, 0xffff);
  directory += "PK\5\6" + zip_fields({{4, 0},
                                      {2, short_count},
                                      {2, short_count},
                                      {4, size},
                                      {4, std::min(end_, zip64_mark)},
                                      {2, 0}});
  file_.write_at(end_, directory.data(), std::ssize(directory));
}

}  // namespace flowrun::formats
