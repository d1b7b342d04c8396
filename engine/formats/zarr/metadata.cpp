#include "formats/zarr/metadata.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>
#include <set>

#include "core/text.hpp"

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

/// Turns an array's metadata into its shape, its fill value and the coding of its chunks.
class ArrayParser : public ZarrArray {
 public:
  explicit ArrayParser(const ZarrNode& node) : path_(node.folder), json_(node.metadata) {
    shape = sizes(json_.at("shape"));
    node.version == 2 ? read_version_2() : read_version_3();
    if (separator != "." && separator != "/") throw unsound("its chunks' separator is not . or /");
    read_fill_value(member(json_, "fill_value"));
  }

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
    return unreadable(
        path_, "it holds the type {:.80}; flowrun reads bool, integers, floats and complex", name);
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
    separator = !given.is_null() ? given.get<std::string>() : has_folders_of_chunks() ? "/" : ".";
  }

  /// The first writers of OME-Zarr nested their chunks, before there was a key that says so. All
  /// of them would otherwise count as missing.
  [[nodiscard]] bool has_folders_of_chunks() const {
    std::error_code failure;
    for (std::filesystem::directory_iterator entry(path_, failure), end; entry != end;
         entry.increment(failure)) {
      const std::string name = entry->path().filename();
      if (name.front() != '.' && name.find_first_not_of("0123456789.") == name.npos)
        return entry->is_directory(failure);
    }
    return false;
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

ZarrArray zarr_array_of(const ZarrNode& node) {
  ArrayParser parser(node);
  return std::move(static_cast<ZarrArray&>(parser));
}

}  // namespace flowrun::formats
