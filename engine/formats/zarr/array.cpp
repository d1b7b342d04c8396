#include "formats/zarr/array.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>
#include <set>

#include "core/text.hpp"
#include "formats/io/codecs.hpp"
#include "formats/io/dense.hpp"
#include "formats/io/parallel.hpp"

namespace flowrun::formats {
namespace {

using Json = nlohmann::json;

/// Python writes NaN and Infinity into attributes without quotes, which JSON does not allow.
std::string with_words_quoted(std::string_view text) {
  std::string quoted;
  bool is_in_string = false;
  for (std::size_t length = 1; !text.empty(); text.remove_prefix(std::min(length, text.size()))) {
    if (text.front() == '"') is_in_string = !is_in_string;
    length = text.front() == '\\' ? 2 : 1;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!is_in_string && text.starts_with(word)) length = word.size();
    }
    const char* quote = length > 2 ? "\"" : "";
    quoted.append(quote).append(text.substr(0, length)).append(quote);
  }
  return quoted;
}

Json read_metadata(const std::string& path) {
  constexpr std::int64_t most_bytes = 64 << 20;
  constexpr int deepest = 100;
  const InFile file(path);
  if (file.size() > most_bytes)
    throw unreadable(path, "metadata may take {}", bytes_text(most_bytes));
  const auto limit_depth = [&](int depth, Json::parse_event_t /*event*/, const Json& /*value*/) {
    if (depth > deepest) throw unreadable(path, "it is nested more than {} deep", deepest);
    return true;
  };
  try {
    Json parsed = Json::parse(with_words_quoted(file.text(0, file.size())), limit_depth);
    if (parsed.is_object()) return parsed;
  } catch (const Json::exception& error) {
    throw unreadable(path, "it is truncated or not JSON ({:.200})", error.what());
  }
  throw unreadable(path, "it is not a JSON object");
}

/// How the elements of a chunk, or of a shard of chunks, become bytes.
struct ChunkCoding {
  std::vector<std::size_t> order;  ///< for each stored axis, the axis of the chunk that it is
  Shape shape;                     ///< as stored
  Encoding encoding;
  std::vector<Codec> codecs;  ///< in the order of packing

  /// The rest is for a shard.
  std::unique_ptr<const ChunkCoding> inner;
  Shape inner_shape;
  std::unique_ptr<const ChunkCoding> index;
  bool index_is_first = false;

  [[nodiscard]] std::int64_t bytes() const { return element_count(shape) * encoding.bytes(); }
};

template <class List>
List permuted(const List& list, const std::vector<std::size_t>& order) {
  List result;
  for (const std::size_t axis : order) result.push_back(list[axis]);
  return result;
}

/// Turns an array's metadata into its shape, its fill value and the coding of its chunks.
class ArrayMetadata {
 public:
  explicit ArrayMetadata(const ZarrNode& node) : path_(node.folder), json_(node.metadata) {
    shape = sizes(json_.at("shape"));
    node.version == 2 ? read_version_2() : read_version_3();
    if (separator != "." && separator != "/") throw unsound("its chunks' separator is not . or /");
    read_fill_value(member(json_, "fill_value"));
  }

  Shape shape;
  Shape chunk_shape;
  ChunkCoding coding;
  std::string key_prefix;
  std::string separator;
  HostArray fill_value;

 private:
  [[nodiscard]] Error unsound(std::string_view cause) const {
    return unreadable(path_, "its metadata is unsound: {}", cause);
  }

  [[nodiscard]] Shape sizes(const Json& list) const {
    if (!list.is_array() || !std::ranges::all_of(list, &Json::is_number_unsigned))
      throw unsound(fmt::format("{:.60} is not a list of sizes", list.dump()));
    auto result = list.get<Shape>();
    require_valid_in(path_, result);
    return result;
  }

  [[nodiscard]] Shape chunk_sizes(const Json& list, std::size_t rank) const {
    Shape chunk = sizes(list);
    if (chunk.size() != rank || element_count(chunk) == 0)
      throw unsound(fmt::format("chunks of {} do not suit its shape", to_text(chunk)));
    return chunk;
  }

  [[nodiscard]] Error unknown_type(const Json& type) const {
    const std::string name = type.is_string() ? type.get<std::string>() : type.dump();
    return unreadable(path_, "it holds the type {:.80}; flowrun reads bool, integers and floats",
                      name);
  }

  static ChunkCoding plain_coding(const Shape& chunk, const Encoding& encoding) {
    ChunkCoding plain{std::vector<std::size_t>(chunk.size()), chunk, encoding};
    std::iota(plain.order.begin(), plain.order.end(), 0);
    return plain;
  }

  void read_version_2() {
    const Json& type = json_.at("dtype");
    const std::string name = type.is_string() ? type.get<std::string>() : "";
    std::optional<Encoding> encoding;
    if (name.size() >= 3 && name.size() <= 4 &&
        name.find_first_not_of("0123456789", 2) == name.npos)
      encoding = encoding_of(name[1], std::stoi(name.substr(2)));
    if (!encoding) throw unknown_type(type);
    encoding->big_endian = name.front() == '>';
    chunk_shape = chunk_sizes(json_.at("chunks"), shape.size());
    coding = plain_coding(chunk_shape, *encoding);
    if (json_.at("order") != "C" && json_.at("order") != "F")
      throw unsound("its order is not C or F");
    if (json_.at("order") == "F") {
      std::ranges::reverse(coding.order);
      std::ranges::reverse(coding.shape);
    }
    Json steps = member(json_, "filters");
    if (!member(json_, "compressor").is_null()) steps.push_back(json_.at("compressor"));
    for (const Json& step : steps) add_codec(coding, step.at("id"), step);
    require_small(coding);
    const Json& given = member(json_, "dimension_separator");
    separator = given.is_null() ? "." : given.get<std::string>();
  }

  /// A codec or the like is an object, or only its name.
  static std::string name_in(const Json& entry) {
    return entry.is_string() ? entry : entry.at("name");
  }

  void read_version_3() {
    static const std::set<std::string> known{
        "zarr_format",         "node_type",  "shape",  "data_type",  "chunk_grid",
        "chunk_key_encoding",  "fill_value", "codecs", "attributes", "dimension_names",
        "storage_transformers"};
    for (const auto& [key, value] : json_.items()) {
      const bool is_needed =
          key == "storage_transformers"
              ? !value.empty()
              : !known.contains(key) && member(value, "must_understand") != false;
      if (is_needed)
        throw unreadable(path_, "it needs the extension '{:.60}', which flowrun lacks", key);
    }
    const std::string type = name_in(json_.at("data_type"));
    const std::size_t digits = std::min(type.find_first_of("123456789"), type.size());
    int bits = 8;
    const char* end = std::from_chars(type.data() + digits, type.data() + type.size(), bits).ptr;
    static const std::set<std::string> families{"bool", "int", "uint", "float", "complex"};
    std::optional<Encoding> encoding;
    if (families.contains(type.substr(0, digits)) && *end == '\0' && bits % 8 == 0)
      encoding = encoding_of(type.front(), bits / 8);
    if (!encoding) throw unknown_type(type);

    const Json& grid = json_.at("chunk_grid");
    if (name_in(grid) != "regular")
      throw unreadable(path_, "its chunk grid is '{:.60}', and flowrun reads regular ones",
                       name_in(grid));
    chunk_shape = chunk_sizes(grid.at("configuration").at("chunk_shape"), shape.size());
    coding = read_codecs(json_.at("codecs"), chunk_shape, *encoding, 0);

    const Json& keys = json_.at("chunk_key_encoding");
    if (name_in(keys) != "default" && name_in(keys) != "v2")
      throw unreadable(path_, "its chunks are named by '{:.60}', which flowrun lacks",
                       name_in(keys));
    key_prefix = name_in(keys) == "default" ? "c" : "";
    const Json& given = member(member(keys, "configuration"), "separator");
    separator = !given.is_null() ? given.get<std::string>() : key_prefix.empty() ? "." : "/";
  }

  [[nodiscard]] ChunkCoding read_codecs(const Json& list, const Shape& chunk,
                                        const Encoding& encoding, int depth) const {
    ChunkCoding result = plain_coding(chunk, encoding);
    bool are_bytes = false;
    for (const Json& codec : list) {
      const std::string name = name_in(codec);
      const Json& settings = member(codec, "configuration");
      if (name != "transpose" && name != "bytes" && name != "sharding_indexed") {
        add_codec(result, name.substr(name.starts_with("numcodecs.") ? 10 : 0), settings);
        continue;
      }
      const bool follows_codecs = !result.codecs.empty();
      if (name == "bytes") result.encoding.big_endian = member(settings, "endian") == "big";
      if (are_bytes || (follows_codecs && (name != "bytes" || result.encoding.big_endian)))
        throw unreadable(path_, "flowrun cannot apply its codec '{}' after those before it", name);
      if (name == "transpose") transpose(result, settings.at("order"));
      if (name == "sharding_indexed") read_sharding(result, settings, depth);
      are_bytes = name != "transpose";
    }
    if (!are_bytes) throw unsound("none of its codecs turns the array into bytes");
    require_small(result);
    return result;
  }

  void transpose(ChunkCoding& result, const Json& list) const {
    const auto order = list.get<std::vector<std::size_t>>();
    if (!std::ranges::is_permutation(order, result.order))
      throw unsound("its transposition does not name each axis once");
    result.order = permuted(result.order, order);
    result.shape = permuted(result.shape, order);
  }

  void read_sharding(ChunkCoding& shard, const Json& settings, int depth) const {
    constexpr int deepest = 4;
    if (depth == deepest)
      throw unreadable(path_, "its shards are nested more than {} deep", deepest);
    shard.inner_shape = chunk_sizes(settings.at("chunk_shape"), shard.shape.size());
    Shape entries;
    for (std::size_t axis = 0; axis < shard.shape.size(); ++axis) {
      if (shard.shape[axis] % shard.inner_shape[axis] != 0)
        throw unsound("its shards are not a whole number of chunks");
      entries.push_back(shard.shape[axis] / shard.inner_shape[axis]);
    }
    entries.push_back(2);
    shard.inner = std::make_unique<ChunkCoding>(
        read_codecs(settings.at("codecs"), shard.inner_shape, shard.encoding, depth + 1));
    shard.index = std::make_unique<ChunkCoding>(
        read_codecs(settings.at("index_codecs"), entries, {DType::int64}, depth + 1));
    const auto is_checksum = [](const Codec& codec) { return codec.kind == Codec::Kind::crc32c; };
    if (shard.index->inner || !std::ranges::all_of(shard.index->codecs, is_checksum))
      throw unsound("the index of its shards has no fixed size");
    shard.index_is_first = member(settings, "index_location") == "start";
  }

  void add_codec(ChunkCoding& result, const std::string& name, const Json& settings) const {
    using Kind = Codec::Kind;
    static const std::map<std::string, Kind> kinds{
        {"blosc", Kind::blosc},  {"bz2", Kind::bzip2}, {"crc32c", Kind::crc32c},
        {"delta", Kind::delta},  {"gzip", Kind::gzip}, {"fletcher32", Kind::fletcher32},
        {"lz4", Kind::lz4_zarr}, {"lzma", Kind::xz},   {"shuffle", Kind::shuffle},
        {"zlib", Kind::zlib},    {"zstd", Kind::zstd}};
    const auto differs = [&](const char* key, const Json& usual) {
      return !member(settings, key).is_null() && member(settings, key) != usual;
    };
    const Encoding& stored = result.encoding;
    const std::string own = fmt::format("{}{}{}", stored.bytes() == 1 ? '|' : '<',
                                        name_of(stored.dtype).front(), stored.bytes());
    const bool keeps_type = !differs("astype", member(settings, "dtype"));
    // These only round what they are given.
    if (name == "bitround" || (name == "quantize" && keeps_type)) return;
    const bool is_usual =
        name == "delta" ? keeps_type && is_integer(stored.dtype) && !stored.big_endian &&
                              (!differs("dtype", own) || !differs("dtype", name_of(stored.dtype)))
        : name == "lzma" ? !differs("format", 1)
                         : !differs("location", "end");
    if (!kinds.contains(name) || !is_usual) {
      throw unreadable(
          path_,
          "it needs the codec '{:.60}'{}, which flowrun lacks; save it with zstd, blosc or gzip",
          name, is_usual ? "" : " with unusual settings");
    }
    constexpr std::size_t most_codecs = 8;
    if (result.codecs.size() == most_codecs)
      throw unreadable(path_, "it has more than {} codecs", most_codecs);
    const Json& size = member(settings, "elementsize");
    result.codecs.push_back({kinds.at(name), name != "shuffle" ? stored.bytes()
                                             : size.is_null()  ? 4
                                                               : std::max(size.get<int>(), 1)});
  }

  void require_small(const ChunkCoding& chunk) const {
    if (chunk.codecs.empty() || chunk.bytes() <= largest_chunk) return;
    throw unreadable(path_, "its chunks unpack to {}, and the limit is {}; save it in smaller ones",
                     bytes_text(chunk.bytes()), bytes_text(largest_chunk));
  }

  /// Version 2 may have none, and zarr-python then leaves out chunks of zeros.
  void read_fill_value(const Json& value) {
    const DType dtype = coding.encoding.dtype;
    fill_value = HostArray({dtype, {}});
    std::fill_n(fill_value.data(), size_of(dtype), std::byte{});
    const bool is_pair = is_complex(dtype) && value.is_array() && value.size() == 2;
    for (int part = 0; part < (is_pair ? 2 : 1); ++part) {
      read_fill_part(is_pair ? value[part] : value,
                     HostArray({part_dtype(dtype), {}}, fill_value.block(), part));
    }
  }

  void read_fill_part(const Json& value, const HostArray& part) const {
    const Encoding encoding{part.dtype()};
    const std::string text = value.is_string() ? value.get<std::string>() : "";
    if (std::uint64_t bits = 0;
        text.starts_with("0x") && std::ssize(text) == 2 + 2 * encoding.bytes() &&
        *std::from_chars(text.data() + 2, text.data() + text.size(), bits, 16).ptr == '\0') {
      std::memcpy(part.data(), &bits, static_cast<std::size_t>(encoding.bytes()));
      return decode(encoding, part.data(), 1);
    }
    if (value.is_null()) return;
    const std::optional<long double> number = json_number(value);
    if (number && encoding.dtype == DType::float16)
      return part.set(0, static_cast<double>(*number));
    visit_dtype(encoding.dtype == DType::float16 ? DType::float32 : encoding.dtype,
                [&]<class Element>(Element) {
                  using Limits = std::numeric_limits<Element>;
                  if (!number || (Limits::is_integer &&
                                  !(*number >= Limits::lowest() && *number <= Limits::max())))
                    throw unsound(
                        fmt::format("its fill value {:.60} does not suit its type", value.dump()));
                  part.elements<Element>()[0] = static_cast<Element>(*number);
                });
  }

  const std::string& path_;
  const Json& json_;
};

/// The bytes of a chunk: part of a file, or of a shard that had to be unpacked whole.
struct StoredChunk {
  const InFile& file;
  std::int64_t offset = 0;
  std::int64_t size = 0;
  std::optional<Bytes> unpacked;

  [[nodiscard]] Bytes fetch() const {
    Bytes bytes(size);
    if (unpacked) {
      std::copy_n(unpacked->data() + offset, size, bytes.data());
    } else {
      file.read(offset, size, bytes.data());
    }
    return bytes;
  }
};

/// Where part of a chunk goes. The box counts from the chunk's corner.
struct Destination {
  Box box;
  std::byte* data;
  Strides strides;
  std::int64_t element_bytes;

  /// The part that lies in a block, counted from that block's corner.
  [[nodiscard]] Destination within(const Box& block) const {
    Destination part{box.overlap(block), data, strides, element_bytes};
    for (std::size_t axis = 0; axis < strides.size(); ++axis) {
      part.data += (part.box.start[axis] - box.start[axis]) * strides[axis] * element_bytes;
      part.box.start[axis] -= block.start[axis];
    }
    return part;
  }

  void take(const std::byte* from, const Strides& from_strides) const {
    copy_strided(from, from_strides, data, strides, box.count, element_bytes);
  }
};

std::int64_t offset_at(const Shape& index, const Strides& strides) {
  return std::inner_product(index.begin(), index.end(), strides.begin(), std::int64_t{0});
}

class ZarrReader final : public Reader {
 public:
  ZarrReader(std::string folder, ArrayMetadata array)
      : folder_(std::move(folder)),
        key_prefix_(array.key_prefix),
        separator_(array.separator),
        chunk_shape_(array.chunk_shape),
        coding_(std::move(array.coding)),
        fill_value_(array.fill_value) {
    type = {coding_.encoding.dtype, array.shape};
    block_shape = innermost_shape(coding_);
    reads_in_parallel = false;  // it shares out its chunks itself
  }

  void read(const Box& box, std::byte* into) const override {
    const Destination all{box, into, dense_strides(box.count), size_of(type.dtype)};
    for_each_block(all, chunk_shape_, [&](const Shape& index, const Destination& part) {
      const std::string path = folder_ + '/' + key_of(index);
      std::error_code other_fault;
      // A link that leads nowhere is a chunk that was lost, and not one that was never written.
      if (std::filesystem::symlink_status(path, other_fault).type() ==
          std::filesystem::file_type::not_found)
        return fill(part);
      const InFile file(path);
      read_chunk({file, 0, file.size()}, coding_, part);
    });
  }

 private:
  /// Of the chunks that are unpacked whole, by the axes before any transposition.
  static Shape innermost_shape(const ChunkCoding& coding) {
    const Shape stored = !coding.codecs.empty() ? coding.shape
                         : coding.inner         ? innermost_shape(*coding.inner)
                                                : Shape(coding.shape.size(), 1);
    Shape shape(stored.size());
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      shape[coding.order[axis]] = stored[axis];
    return shape;
  }

  template <class Visit>
  static void for_each_block(const Destination& all, const Shape& block, Visit visit) {
    const Box touched = blocks_touched(all.box, block);
    const auto visit_block = [&](std::int64_t number) {
      visit(block_at(touched, Shape(block.size(), 1), number).start,
            all.within(block_at(touched, block, number)));
    };
    for_each_piece(touched.elements(), visit_block, all.box.elements() * all.element_bytes);
  }

  [[nodiscard]] std::string key_of(const Shape& index) const {
    const std::string numbers = fmt::to_string(fmt::join(index, separator_));
    if (key_prefix_.empty()) return index.empty() ? "0" : numbers;
    return index.empty() ? key_prefix_ : key_prefix_ + separator_ + numbers;
  }

  void fill(const Destination& part) const {
    part.take(fill_value_.data(), Strides(part.strides.size()));
  }

  static Error damaged(const StoredChunk& chunk, std::string_view cause) {
    return unreadable(chunk.file.path(), "this chunk is truncated or corrupt: {}", cause);
  }

  static Bytes unpacked(const StoredChunk& chunk, const ChunkCoding& coding) {
    const std::int64_t room = coding.inner ? room_for(coding.bytes()) + 8 * coding.index->bytes()
                                           : room_for(coding.bytes());
    if (chunk.size > room_for(room)) throw damaged(chunk, "it is larger than its shape allows");
    std::optional<Bytes> bytes = chunk.fetch();
    for (auto codec = coding.codecs.rbegin(); codec != coding.codecs.rend(); ++codec) {
      bytes = unpack(*codec, *bytes, room);
      if (bytes) continue;
      const bool is_checksum =
          codec->kind == Codec::Kind::crc32c || codec->kind == Codec::Kind::fletcher32;
      throw damaged(chunk, is_checksum
                               ? "it fails its checksum"
                               : "it cannot be unpacked, or holds more than its shape takes");
    }
    return *bytes;
  }

  void read_chunk(const StoredChunk& chunk, const ChunkCoding& coding, Destination part) const {
    part.box = {permuted(part.box.start, coding.order), permuted(part.box.count, coding.order)};
    part.strides = permuted(part.strides, coding.order);
    std::optional<Bytes> bytes;
    if (!coding.codecs.empty() || (chunk.unpacked && !coding.inner))
      bytes = unpacked(chunk, coding);
    if (coding.inner)
      return read_shard(bytes ? StoredChunk{chunk.file, 0, bytes->size, bytes} : chunk, coding,
                        part);

    if (const std::int64_t size = bytes ? bytes->size : chunk.size; size != coding.bytes())
      throw damaged(chunk,
                    fmt::format("it holds {} bytes, and its shape takes {}", size, coding.bytes()));
    const Strides dense = dense_strides(part.box.count);
    const Encoding& encoding = coding.encoding;
    const Strides stored = dense_strides(coding.shape);
    const std::byte* first =
        bytes ? bytes->data() + offset_at(part.box.start, stored) * encoding.bytes() : nullptr;
    if (bytes && encoding == Encoding{encoding.dtype} && encoding.dtype != DType::boolean)
      return part.take(first, stored);
    const Bytes elements(part.box.elements() * part.element_bytes);
    if (bytes) {
      copy_strided(first, stored, elements.data(), dense, part.box.count, encoding.bytes());
      decode(encoding, elements.data(), part.box.elements());
    } else {
      read_dense(chunk.file, {encoding, coding.shape, chunk.offset}, part.box, elements.data());
    }
    part.take(elements.data(), dense);
  }

  void read_shard(const StoredChunk& shard, const ChunkCoding& coding,
                  const Destination& part) const {
    const std::int64_t index_bytes = coding.index->bytes() + 4 * std::ssize(coding.index->codecs);
    if (index_bytes > shard.size) throw damaged(shard, "it is shorter than its index");
    // Only the entries for the chunks that are wanted: an offset and a length for each.
    const Box touched = blocks_touched(part.box, coding.inner_shape);
    Box wanted = touched;
    wanted.start.push_back(0);
    wanted.count.push_back(2);
    const Strides strides = dense_strides(wanted.count);
    Shape entries(static_cast<std::size_t>(wanted.elements()));
    read_chunk({shard.file, shard.offset + (coding.index_is_first ? 0 : shard.size - index_bytes),
                index_bytes, shard.unpacked},
               *coding.index, {wanted, reinterpret_cast<std::byte*>(entries.data()), strides, 8});

    for_each_block(part, coding.inner_shape, [&](const Shape& index, const Destination& inner) {
      const auto entry =
          entries.begin() + offset_at(index, strides) - offset_at(touched.start, strides);
      const auto [offset, size] = std::pair(entry[0], entry[1]);
      if (offset == -1 && size == -1) return fill(inner);
      if (offset < 0 || size < 0 || size > shard.size - offset)
        throw damaged(shard, "its index points beyond its end");
      read_chunk({shard.file, shard.offset + offset, size, shard.unpacked}, *coding.inner, inner);
    });
  }

  std::string folder_;
  std::string key_prefix_;
  std::string separator_;
  Shape chunk_shape_;
  ChunkCoding coding_;
  HostArray fill_value_;
};

}  // namespace

ZarrNode::ZarrNode(std::string path) : folder(std::move(path)) {
  std::error_code ignored;
  const auto has = [&](const char* name) {
    return std::filesystem::exists(folder + name, ignored);
  };
  if (has("/zarr.json")) {
    metadata = read_metadata(folder + "/zarr.json");
    is_array = member(metadata, "node_type") == "array";
    if (member(metadata, "attributes").is_object()) attributes = std::move(metadata["attributes"]);
  } else if (is_store(folder)) {
    version = 2;
    is_array = has("/.zarray");
    metadata = read_metadata(folder + (is_array ? "/.zarray" : "/.zgroup"));
    if (has("/.zattrs")) attributes = read_metadata(folder + "/.zattrs");
  } else {
    throw unreadable(folder, "{}",
                     has("/.")
                         ? "it has no zarr.json, .zarray or .zgroup; copy its hidden files too"
                     : has("") ? "a Zarr store is a folder; unpack it if it is an archive"
                               : system_message(ENOENT));
  }
  if (member(metadata, "zarr_format") != version) {
    throw unreadable(folder, "its Zarr version is {:.20}, and flowrun reads 2 and 3",
                     member(metadata, "zarr_format").dump());
  }
}

const Json& member(const Json& object, const char* key) {
  static const Json null;
  return object.contains(key) ? object[key] : null;
}

std::optional<long double> json_number(const Json& value) {
  if (value.is_number() || value.is_boolean()) return value.get<long double>();
  if (value == "NaN") return NAN;
  if (value == "Infinity" || value == "-Infinity")
    return value == "Infinity" ? INFINITY : -INFINITY;
  return std::nullopt;
}

ReaderPtr open_zarr_array(const ZarrNode& node) {
  return std::make_unique<ZarrReader>(node.folder, ArrayMetadata(node));
}

}  // namespace flowrun::formats
