// NumPy's .npz files: zip archives of .npy files, as numpy.savez and savez_compressed write them.
#include <algorithm>
#include <boost/locale/encoding_utf.hpp>
#include <cmath>
#include <cstring>
#include <map>
#include <mutex>
#include <numeric>

#include "core/text.hpp"
#include "formats/npy.hpp"
#include "formats/zip/archive.hpp"

namespace flowrun::formats {
namespace {

constexpr std::string_view npy_extension = ".npy";
constexpr std::string_view npz_kind = "a .npz archive";

std::vector<std::string> arrays_in(const ZipReader& archive) {
  std::vector<std::string> names;
  for (const std::string& name : archive.names()) {
    if (name.ends_with(npy_extension))
      names.push_back(name.substr(0, name.size() - npy_extension.size()));
  }
  return names;
}

std::string chosen_array(const ZipReader& archive, const InputSpec& spec) {
  const std::vector<std::string> names = arrays_in(archive);
  if (names.empty()) throw unreadable(archive.path(), "it holds no arrays");
  if (!spec.dataset && names.size() == 1) return names.front();
  for (const std::string& name : names) {
    if (spec.dataset == name || spec.dataset == name + ".npy" || spec.dataset == '/' + name)
      return name;
  }
  std::vector<Reading> readings;
  readings.reserve(names.size());
  for (const std::string& name : names)
    readings.push_back({"dataset: " + yaml_text(name), fmt::format("array {}", readings.size())});
  if (!spec.dataset)
    throw ambiguous(spec, readings, "{} holds {} arrays", archive.path(), names.size());
  throw ambiguous(spec, readings, "{} has no array '{}'{}", archive.path(), *spec.dataset,
                  did_you_mean(*spec.dataset, names));
}

/// Every byte passes the archive's checksum once. A whole array is unpacked straight to its place.
/// Parts are read from the archive where it is not compressed, and otherwise from a temporary copy.
class NpzReader final : public Reader {
 public:
  NpzReader(const std::string& path, const InputSpec& spec) : path_(path) {
    constexpr std::int64_t largest_at_any_ratio = std::int64_t{4} << 30;
    ZipReader archive(path, npz_kind);
    entry_ = archive.entry(chosen_array(archive, spec) + ".npy");
    if (entry_.size > largest_at_any_ratio && entry_.size / 100 > entry_.packed_size) {
      throw unreadable(path,
                       "{} would unpack to {}; the limit is 4 GiB, or 100 times its packed size. "
                       "Save it with numpy.savez, or as HDF5",
                       entry_.name, bytes_text(entry_.size));
    }
    const auto text = [&](std::int64_t offset, std::int64_t bytes) {
      std::string start;
      archive.unpack(entry_, [&](std::string_view piece) {
        return std::ssize(start += piece) < offset + bytes;
      });
      return start.substr(std::min(static_cast<std::size_t>(offset), start.size()),
                          static_cast<std::size_t>(bytes));
    };
    layout_ = npy_layout({fmt::format("{} in {}", entry_.name, path), entry_.size, text}, spec);
    type = {layout_.encoding.dtype, layout_.shape};
    require_valid_in(path, type.shape);
    reads_in_parallel = false;
  }

  void read(const Box& box, std::byte* into) const override {
    if (box.count == type.shape && !layout_.column_major && layout_.strides.empty())
      return read_whole(into);
    DenseLayout layout = layout_;
    {
      const std::lock_guard lock(guard_);
      if (!offset_) prepare_for_parts();
      layout.offset += *offset_;
    }
    read_dense(InFile(copy_ ? copy_->path() : path_), layout, box, into);
  }

 private:
  void read_whole(std::byte* into) const {
    std::int64_t position = -layout_.offset;
    ZipReader(path_, npz_kind).unpack(entry_, [&](std::string_view piece) {
      const std::int64_t start = std::max<std::int64_t>(position, 0);
      const std::int64_t end = position + std::ssize(piece);
      if (end > start)
        std::memcpy(into + start, piece.data() + (start - position),
                    static_cast<std::size_t>(end - start));
      position = end;
      return true;
    });
    decode(layout_.encoding, into, type.count());
  }

  void prepare_for_parts() const {
    ZipReader archive(path_, npz_kind);
    if (entry_.is_packed) copy_.emplace(fmt::format("a temporary copy of {}", path_));
    archive.unpack(entry_, [&](std::string_view piece) {
      if (copy_) copy_->append(piece);
      return true;
    });
    offset_ = copy_ ? 0 : archive.offset_of(entry_);
  }

  std::string path_;
  ZipReader::Entry entry_;
  DenseLayout layout_;  ///< within the entry, which ends where the array does
  mutable std::mutex guard_;
  mutable std::optional<TemporaryFile> copy_;
  mutable std::optional<std::int64_t> offset_;
};

std::string entry_name(const OutputPart& part) {
  return (part.name.empty() ? "arr_0" : part.name) + ".npy";
}

/// NumPy keeps text as UTF-32, each item as long as the longest.
PaddedWords wide_words(const std::vector<std::string>& words) {
  std::vector<std::string> stored;
  stored.reserve(words.size());
  for (const std::string& word : words) {
    const std::u32string letters = boost::locale::conv::utf_to_utf<char32_t>(word);
    stored.emplace_back(reinterpret_cast<const char*>(letters.data()), 4 * letters.size());
  }
  return {std::move(stored), 4};
}

/// As datetime64[us], whose least value stands for no date.
HostArray microseconds_of(const HostArray& seconds) {
  HostArray counts({DType::int64, seconds.shape()});
  std::ranges::transform(seconds.elements<const double>(), counts.elements<std::int64_t>().begin(),
                         [](double value) -> std::int64_t {
                           return std::abs(value) < 9e12 ? std::llround(value * 1e6) : INT64_MIN;
                         });
  return counts;
}

class NpzWriter final : public Writer {
 public:
  NpzWriter(OutFile& file, const Parts& parts) : archive_(file) {
    for (const OutputPart& part : parts) {
      const auto* texts = std::get_if<std::vector<std::string>>(&part.content);
      const Shape shape = shape_of(part);
      Entry entry{.is_date = part.is_date};
      if (texts != nullptr || part.words)
        entry.words = wide_words(texts != nullptr ? *texts : *part.words);
      const std::string header =
          entry.words    ? npy_header(fmt::format("<U{}", entry.words->bytes_each() / 4), shape)
          : part.is_date ? npy_header("<M8[us]", shape)
                         : npy_header(std::get<ArrayType>(part.content));
      const std::int64_t bytes = entry.words ? entry.words->bytes_each() * element_count(shape)
                                             : std::get<ArrayType>(part.content).bytes();
      entry.number = archive_.add_stored(entry_name(part), std::ssize(header) + bytes);
      archive_.append(entry.number, header);
      if (texts == nullptr) {
        entries_.push_back(std::move(entry));
        continue;
      }
      const HostArray all({DType::int32, shape});
      std::iota(all.elements<std::int32_t>().begin(), all.elements<std::int32_t>().end(), 0);
      append(entry, all);
    }
  }

  void write(std::size_t first_array, std::int64_t /*first_row*/,
             std::span<const HostArray> rows) override {
    for (const HostArray& part : rows) append(entries_[first_array++], part);
  }

  void finish() override { archive_.finish(); }

 private:
  struct Entry {
    std::size_t number = 0;
    std::optional<PaddedWords> words;
    bool is_date = false;
  };

  void append(const Entry& entry, const HostArray& rows) {
    const HostArray stored = entry.words     ? entry.words->spelled(rows)
                             : entry.is_date ? microseconds_of(rows)
                                             : rows;
    archive_.append(entry.number, {reinterpret_cast<const char*>(stored.data()),
                                   static_cast<std::size_t>(stored.type().bytes())});
  }

  ZipWriter archive_;
  std::vector<Entry> entries_;  ///< of the arrays
};

std::string npz_objection(const Parts& parts) {
  for (const OutputPart& part : parts) {
    // Whoever unzips the file must get no path outside their folder.
    const std::string name = '/' + part.name + '/';
    if (part.name.starts_with('/') || name.find("/../") != name.npos || name.size() > 1000 ||
        name.find_first_of(std::string_view("\\\0", 2)) != name.npos) {
      return fmt::format("'{:.60}' cannot be the name of an array", part.name);
    }
  }
  return {};
}

}  // namespace

FLOWRUN_MODULE_FORMAT(npz){
    .open = [](const std::string& path, const InputSpec& spec) -> std::unique_ptr<Reader> {
      return std::make_unique<NpzReader>(path, spec);
    },
    .objection = npz_objection,
    .create = [](OutFile& file, const Parts& parts) -> std::unique_ptr<Writer> {
      return std::make_unique<NpzWriter>(file, parts);
    },
    .datasets = [](const std::string& path) { return arrays_in(ZipReader(path, npz_kind)); }};

}  // namespace flowrun::formats
