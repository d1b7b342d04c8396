// NumPy's .npy files: versions 1 to 3, either byte order, C or Fortran order, and fields of
// records.
#include "formats/npy.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <map>

#include "formats/io/dense.hpp"

namespace flowrun::formats {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";

Error corrupt_npy(const std::string& path) {
  return unreadable(path, "its .npy header is corrupt");
}

/// A Python literal. A dict lists its keys and values in turn.
struct PythonValue {
  char kind = 'w';  ///< the opening bracket, '"' for a string, or 'w' for a number or a word
  std::string_view text;
  std::vector<PythonValue> items;

  [[nodiscard]] bool is_sequence() const { return kind == '(' || kind == '['; }
};

class PythonParser {
 public:
  PythonParser(std::string_view text, const std::string& path) : rest_(text), path_(path) {}

  PythonValue read(int depth = 0) {
    constexpr int deepest = 32;
    if (depth > deepest) throw corrupt_npy(path_);
    for (const std::string_view brackets : {"()", "[]", "{}"}) {
      if (!accept(brackets[0])) continue;
      PythonValue value{brackets[0]};
      while (!accept(brackets[1])) {
        value.items.push_back(read(depth + 1));
        const bool is_key = value.kind == '{' && value.items.size() % 2 == 1;
        if (!accept(is_key ? ':' : ',') && (is_key || !rest_.starts_with(brackets[1])))
          throw corrupt_npy(path_);
      }
      return value;
    }
    accept('u');  // Python 2's text
    for (const char quote : {'\'', '"'}) {
      if (!accept(quote)) continue;
      PythonValue value{'"', take(rest_.find(quote))};
      rest_.remove_prefix(1);
      return value;
    }
    return {'w', take(rest_.find_first_of(" \t\r\n,:)]}"))};
  }

 private:
  bool accept(char sign) {
    rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\r\n")));
    const bool found = rest_.starts_with(sign);
    if (found) rest_.remove_prefix(1);
    return found;
  }

  std::string_view take(std::size_t length) {
    if (length == rest_.npos) throw corrupt_npy(path_);
    return std::exchange(rest_, rest_.substr(length)).substr(0, length);
  }

  std::string_view rest_;
  const std::string& path_;
};

Shape npy_shape(const PythonValue& sizes, const std::string& path) {
  Shape shape;
  for (const PythonValue& size : sizes.is_sequence() ? sizes.items : std::vector{sizes}) {
    const char* end = size.text.data() + size.text.size() - (size.text.ends_with('L') ? 1 : 0);
    const auto parsed = std::from_chars(size.text.data(), end, shape.emplace_back());
    if (size.kind != 'w' || parsed.ec != std::errc{} || parsed.ptr != end) throw corrupt_npy(path);
  }
  require_valid_in(path, shape);
  return shape;
}

/// What `descr` describes: an element, or a field of one.
struct NpyType {
  std::string_view spelling;
  char kind = 'V';  ///< NumPy's
  bool big_endian = false;
  std::int64_t bytes = 0;  ///< of the whole, with its own axes
  Shape shape;             ///< a field may be an array
  std::string name;
  std::vector<NpyType> fields;
};

/// By any spelling that numpy.dtype takes: '<f4', 'f', 'float32'.
NpyType npy_scalar(std::string_view spelling, const std::string& path) {
  static const std::map<std::string_view, std::string_view> codes = [] {
    std::map<std::string_view, std::string_view> all;
    for (std::string_view line :
         {"b1 ? bool bool_ bool8", "i1 b byte int8", "u1 B ubyte uint8", "i2 h short int16",
          "u2 H ushort uint16", "i4 i intc int32", "u4 I uintc uint32",
          "i8 l q p n int int_ intp long longlong int64",
          "u8 L Q P N uint uintp ulong ulonglong uint64", "f2 e half float16",
          "f4 f single float32", "f8 d float float_ double float64", "f16 g longdouble float128",
          "c8 F complex64", "c16 D complex complex128"}) {
      for (std::size_t at = line.find(' '); at != line.npos; at = line.find(' ', at + 1))
        all[line.substr(at + 1, line.find(' ', at + 1) - at - 1)] = line.substr(0, line.find(' '));
    }
    return all;
  }();
  std::string_view code = spelling.substr(spelling.find_first_of("<>|=") == 0 ? 1 : 0);
  if (codes.contains(code)) code = codes.at(code);
  if (code.empty()) throw corrupt_npy(path);
  std::uint32_t size = 0;
  std::from_chars(code.data() + 1, code.data() + code.size(), size);
  if (code[0] == 'O') {
    throw unreadable(path, "its dtype '{:.20}' is Python objects; save numbers instead", spelling);
  }
  return {spelling, code[0], spelling.starts_with('>'),
          std::int64_t{size} * (code[0] == 'U' ? 4 : 1)};
}

NpyType npy_type(const PythonValue& descr, const std::string& path) {
  if (descr.kind == '"') return npy_scalar(descr.text, path);
  if (descr.kind != '[') throw corrupt_npy(path);
  NpyType record{"[...]"};
  for (const PythonValue& entry : descr.items) {
    const std::vector<PythonValue>& parts = entry.items;
    if (!entry.is_sequence() || parts.size() < 2) throw corrupt_npy(path);
    NpyType& field = record.fields.emplace_back(npy_type(parts[1], path));
    // A name may follow a title.
    field.name = parts[0].items.empty() ? parts[0].text : parts[0].items.back().text;
    if (parts.size() > 2) field.shape = npy_shape(parts[2], path);
    require_valid_in(path, {element_count(field.shape), field.bytes});
    record.bytes += field.bytes *= element_count(field.shape);
    require_valid_in(path, {record.bytes});
  }
  return record;
}

Encoding npy_encoding(const NpyType& type, const std::string& path) {
  const std::int64_t bytes = type.bytes / std::max<std::int64_t>(element_count(type.shape), 1);
  std::optional<Encoding> encoding = encoding_of(type.kind, bytes);
  if (!encoding) {
    static const std::map<char, std::string_view> kinds{{'c', "long complex numbers"},
                                                        {'U', "text"},
                                                        {'S', "text"},
                                                        {'a', "text"},
                                                        {'M', "dates"},
                                                        {'m', "durations"},
                                                        {'V', "records"},
                                                        {'f', "long floats"}};
    throw unreadable(
        path, "its dtype '{:.20}' is {}; save it as bool, an integer type, float32 or float64",
        type.spelling,
        kinds.contains(type.kind) ? kinds.at(type.kind) : "not one that flowrun has");
  }
  encoding->big_endian = type.big_endian;
  return *encoding;
}

/// One array of a file, to which numpy.save may have added several.
class NpyArray {
 public:
  NpyArray(const NpyBytes& file, std::int64_t start) : path_(file.name) {
    const auto require_size = [&](std::int64_t bytes) {
      if (file.size < bytes)
        throw unreadable(path_, "it is truncated: it has {} bytes, and needs {}", file.size, bytes);
    };
    constexpr std::int64_t longest_header = 1 << 20;
    require_size(start + 12);
    const std::string prefix = file.text(start, 12);
    const int version = static_cast<unsigned char>(prefix[6]);
    if (version < 1 || version > 3)
      throw unreadable(path_, "its .npy version {} is unknown", version);
    const std::int64_t prefix_bytes = version == 1 ? 10 : 12;
    std::int64_t header_bytes = 0;
    std::memcpy(&header_bytes, &prefix[8], static_cast<std::size_t>(prefix_bytes - 8));
    offset_ = start + prefix_bytes + header_bytes;
    require_size(offset_);
    header_ = file.text(start + prefix_bytes, std::min(header_bytes, longest_header));
    parse_header();
    if (type_.bytes > 0 && element_count(shape_) > (file.size - offset_) / type_.bytes) {
      throw unreadable(path_, "it is truncated: its header promises {} of '{:.20}', in {} bytes",
                       to_text(shape_), type_.spelling, file.size);
    }
  }
  NpyArray(const NpyArray&) = delete;
  NpyArray& operator=(const NpyArray&) = delete;

  [[nodiscard]] std::int64_t end() const { return offset_ + element_count(shape_) * type_.bytes; }
  [[nodiscard]] const Shape& shape() const { return shape_; }

  [[nodiscard]] DenseLayout layout(const InputSpec& spec) const {
    if (!type_.fields.empty()) return field_layout(spec);
    if (spec.column) throw invalid("`column` does not apply to {}, which has no records", path_);
    return {npy_encoding(type_, path_), shape_, offset_, is_fortran_};
  }

 private:
  void parse_header() {
    const PythonValue dict = PythonParser(header_, path_).read();
    const auto entry = [&](std::string_view key) -> const PythonValue& {
      for (std::size_t k = 0; dict.kind == '{' && k + 1 < dict.items.size(); k += 2) {
        if (dict.items[k].text == key) return dict.items[k + 1];
      }
      throw corrupt_npy(path_);
    };
    const std::string_view order = entry("fortran_order").text;
    if (order != "True" && order != "False") throw corrupt_npy(path_);
    is_fortran_ = order == "True";
    shape_ = npy_shape(entry("shape"), path_);
    type_ = npy_type(entry("descr"), path_);
  }

  [[nodiscard]] DenseLayout field_layout(const InputSpec& spec) const {
    std::vector<std::string> names;
    std::vector<std::pair<const NpyType*, std::int64_t>> places;
    std::int64_t at = offset_;
    for (const NpyType& field : type_.fields) {
      if (!field.name.empty()) {  // the others are padding
        names.push_back(field.name);
        places.emplace_back(&field, at);
      }
      at += field.bytes;
    }
    if (names.empty()) throw corrupt_npy(path_);
    const auto [field, offset] = places[chosen_field(names, path_, spec)];
    DenseLayout layout{npy_encoding(*field, path_), shape_, offset, is_fortran_};
    require_valid_in(path_, {element_count(shape_), type_.bytes});
    layout.strides.resize(shape_.size());
    std::int64_t stride = type_.bytes;
    for (std::size_t k = 0; k < shape_.size(); ++k) {
      const std::size_t axis = is_fortran_ ? k : shape_.size() - 1 - k;
      layout.strides[axis] = stride;
      // The strides of an empty array are never used.
      stride *= element_count(shape_) == 0 ? 1 : shape_[axis];
    }
    layout.shape.insert(layout.shape.end(), field->shape.begin(), field->shape.end());
    for (const std::int64_t step : dense_strides(field->shape))
      layout.strides.push_back(step * layout.encoding.bytes());
    return layout;
  }

  const std::string& path_;
  std::string header_;  ///< `type_` points into it
  NpyType type_;
  Shape shape_;
  bool is_fortran_ = false;
  std::int64_t offset_ = 0;
};

std::unique_ptr<Reader> open_npy(const std::string& path, const InputSpec& spec) {
  const InFile file(path);
  const std::string start = file.text(0, std::ssize(npy_magic));
  if (start.starts_with("PK")) {
    throw unreadable(path, "it is a .npz archive; add `format: npz`");
  }
  if (start != npy_magic) {
    throw unreadable(path, "it is {}", start.empty() ? "empty" : "not a .npy file");
  }
  const NpyBytes bytes{path, file.size(), std::bind_front(&InFile::text, &file)};
  constexpr std::size_t most_listed = 1000;
  std::vector<Reading> readings;
  std::int64_t position = 0;
  for (std::int64_t series = 0; readings.size() < most_listed; ++series) {
    const NpyArray array(bytes, position);
    position = array.end();
    const bool is_last = file.text(position, std::ssize(npy_magic)) != npy_magic;
    if (spec.series ? series == *spec.series : series == 0 && is_last) {
      auto reader = dense_reader(path, array.layout(spec));
      if (is_last && position < file.size()) {
        reader->warnings.push_back(fmt::format(
            "{} has {} bytes after its array, which are not read", path, file.size() - position));
      }
      return reader;
    }
    if (!spec.series)
      readings.push_back({fmt::format("series: {}", series), to_text(array.shape())});
    if (is_last && spec.series)
      throw invalid("{} has no series {}; its last is {}", path, *spec.series, series);
    if (is_last) break;
  }
  throw ambiguous(spec, readings, "{} holds several arrays, one after the other", path);
}

std::unique_ptr<Writer> create_npy(OutFile& file, const Parts& parts) {
  const std::string header = npy_header(only_array(parts));
  file.append(header);
  return dense_writer(file, {std::ssize(header)});
}

}  // namespace

DenseLayout npy_layout(const NpyBytes& bytes, const InputSpec& spec) {
  if (bytes.text(0, std::ssize(npy_magic)) != npy_magic)
    throw unreadable(bytes.name, "it is not a .npy file");
  return NpyArray(bytes, 0).layout(spec);
}

std::string npy_header(std::string_view descr, const Shape& shape) {
  constexpr std::size_t alignment = 64;
  constexpr std::size_t before_header = 10;
  std::string header = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   descr, fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  header.append(alignment - 1 - (before_header + header.size()) % alignment, ' ') += '\n';
  return fmt::format("{}{}{}{}{}{}", npy_magic, '\1', '\0',
                     static_cast<char>(header.size() & 0xffU),
                     static_cast<char>(header.size() >> 8U), header);
}

std::string npy_header(const ArrayType& type) {
  const DType dtype = type.dtype;
  return npy_header(fmt::format("{}{}{}", size_of(dtype) == 1 ? '|' : '<', name_of(dtype).front(),
                                size_of(dtype)),
                    type.shape);
}

const Format& npy_format() {
  static constexpr Format format{.open = open_npy,
                                 .objection = no_objection,
                                 .create = create_npy,
                                 .writes_in_any_order = true};
  return format;
}

}  // namespace flowrun::formats
