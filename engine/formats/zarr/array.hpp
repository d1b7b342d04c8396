// One array of a Zarr store, version 2 or 3: what its metadata says, and how its chunks are read.
#pragma once

#include <nlohmann/json.hpp>

#include "formats/views.hpp"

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

/// The stored numbers, with the fill value in place of missing chunks. Metadata of the wrong JSON
/// type throws that library's exception.
ReaderPtr open_zarr_array(const ZarrNode& node);

/// Also one of the words that stand for what JSON lacks, such as "NaN". Nothing for any other.
std::optional<long double> json_number(const nlohmann::json& value);

std::string zarr_objection(const Parts& parts);
std::unique_ptr<Writer> create_zarr(OutStore& store, const Parts& parts);

}  // namespace flowrun::formats
