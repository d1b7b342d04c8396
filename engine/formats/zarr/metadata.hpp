// What the metadata of a Zarr store says, in version 2 or 3.
#pragma once

#include <nlohmann/json.hpp>

#include "formats/io/codecs.hpp"
#include "formats/io/dense.hpp"

namespace flowrun::formats {

/// An array or a group, with its metadata.
struct ZarrNode {
  /// Throws where the folder has no metadata, or unsound metadata.
  explicit ZarrNode(std::string path);

  std::string folder;
  int version = 3;
  bool is_array = false;
  nlohmann::json metadata;
  nlohmann::json attributes = nlohmann::json::object();
};

/// A member of an object; null where either is missing.
const nlohmann::json& member(const nlohmann::json& object, const char* key);

/// Also one of the words that stand for what JSON lacks, such as "NaN". Nothing for any other.
std::optional<long double> json_number(const nlohmann::json& value);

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

struct ZarrArray {
  Shape shape;
  Shape chunk_shape;
  ChunkCoding coding;
  std::string key_prefix;
  std::string separator;
  HostArray fill_value;
};

/// Metadata of the wrong JSON type throws that library's exception.
ZarrArray zarr_array_of(const ZarrNode& node);

}  // namespace flowrun::formats
