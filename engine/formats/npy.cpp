// NumPy's .npy files: versions 1 to 3, either byte order, C or Fortran order.
#include <fmt/format.h>

#include <charconv>
#include <cstring>

#include "formats/io/dense.hpp"

namespace flowrun::formats {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";

/// The Python dictionary that describes the array.
class NpyHeader {
 public:
  NpyHeader(std::string_view text, const std::string& path) : rest_(text), path_(path) {
    expect("{");
    int seen = 0;
    while (!accept("}")) {
      seen |= read_entry();
      if (!accept(",") && !rest_.starts_with('}')) throw damaged();
    }
    if (seen != 0b111) throw damaged();
  }

  std::string_view descr;
  bool fortran_order = false;
  Shape shape;

 private:
  /// Returns a bit of its own for each key.
  int read_entry() {
    const std::string_view key = read_string();
    expect(":");
    if (key == "descr") {
      if (accept("[")) {
        throw unreadable(path_, "it holds a structured array; save each field on its own");
      }
      descr = read_string();
      return 0b001;
    }
    if (key == "fortran_order") {
      fortran_order = accept("True");
      if (!fortran_order) expect("False");
      return 0b010;
    }
    if (key != "shape") throw damaged();
    read_shape();
    return 0b100;
  }

  void read_shape() {
    shape.clear();
    expect("(");
    while (!accept(")")) {
      const auto [end, fault] =
          std::from_chars(rest_.data(), rest_.data() + rest_.size(), shape.emplace_back());
      if (fault != std::errc{}) throw damaged();
      rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
      accept("L");  // Python 2's long integers
      if (!accept(",") && !rest_.starts_with(')')) throw damaged();
    }
  }

  std::string_view read_string() {
    const bool single = accept("'");
    if (!single) expect("\"");
    const std::size_t end = rest_.find(single ? '\'' : '"');
    if (end == std::string_view::npos) throw damaged();
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\r\n")));
    const bool found = rest_.starts_with(token);
    if (found) rest_.remove_prefix(token.size());
    return found;
  }

  void expect(std::string_view token) {
    if (!accept(token)) throw damaged();
  }

  [[nodiscard]] Error damaged() const { return unreadable(path_, "its .npy header is corrupt"); }

  std::string_view rest_;
  const std::string& path_;
};

Encoding npy_encoding(std::string_view descr, const std::string& path, const InputSpec& spec) {
  std::optional<Encoding> encoding;
  if (descr.size() == 3 && std::string_view("<>|=").find(descr[0]) != std::string_view::npos) {
    encoding = encoding_of(descr[1], descr[2] - '0', path, spec);
  }
  if (!encoding) {
    throw unreadable(
        path, "its dtype '{:.20}' is {}; save it as bool, an integer type, float32 or float64",
        descr, descr.find('c') == 1 ? "complex" : "not one that flowrun has");
  }
  encoding->big_endian = descr[0] == '>';
  return *encoding;
}

std::unique_ptr<Reader> open_npy(const std::string& path, const InputSpec& spec) {
  constexpr std::int64_t longest_header = 1 << 20;
  const InFile file(path);
  const std::string start = file.text(0, 12);
  if (start.starts_with("PK")) {
    throw unreadable(path, "it is a .npz archive; save the array with numpy.save");
  }
  if (!start.starts_with(npy_magic)) {
    throw unreadable(path, "it is {}", start.empty() ? "empty" : "not a .npy file");
  }
  file.require_size(12);
  const int version = static_cast<unsigned char>(start[6]);
  if (version < 1 || version > 3) throw unreadable(path, "its .npy version {} is unknown", version);
  const std::int64_t header_start = version == 1 ? 10 : 12;
  std::int64_t header_bytes = 0;
  std::memcpy(&header_bytes, &start[8], static_cast<std::size_t>(header_start - 8));
  file.require_size(header_start + header_bytes);

  const std::string text = file.text(header_start, std::min(header_bytes, longest_header));
  const NpyHeader header(text, path);
  const DenseLayout layout{npy_encoding(header.descr, path, spec), header.shape,
                           header_start + header_bytes, header.fortran_order};
  auto reader = dense_reader(file, layout);
  if (layout.end() < file.size()) {
    reader->warnings.push_back(fmt::format("{} has {} bytes after its array, which are not read",
                                           path, file.size() - layout.end()));
  }
  return reader;
}

std::unique_ptr<Writer> create_npy(OutFile& file, const Parts& parts) {
  constexpr std::size_t alignment = 64;
  constexpr std::size_t before_header = 10;
  const auto& [dtype, shape] = only_array(parts);
  std::string header =
      fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  size_of(dtype) == 1 ? '|' : '<', name_of(dtype).front(), size_of(dtype),
                  fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  header.append(alignment - 1 - (before_header + header.size()) % alignment, ' ') += '\n';
  const std::string start =
      fmt::format("{}{}{}{}{}{}", npy_magic, '\1', '\0', static_cast<char>(header.size() & 0xffU),
                  static_cast<char>(header.size() >> 8U), header);
  file.append(start);
  return dense_writer(file, {std::ssize(start)});
}

}  // namespace

const Format& npy_format() {
  static constexpr Format format{open_npy, [](const Parts&) { return std::string(); }, create_npy};
  return format;
}

}  // namespace flowrun::formats
