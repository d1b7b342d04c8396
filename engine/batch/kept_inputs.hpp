// The inputs that all points of a sweep share, so that a glob is listed and a table is parsed once.
#pragma once

#include <map>

#include "formats/io/file.hpp"
#include "graph/blueprint.hpp"

namespace flowrun::batch {

class KeptInputs {
 public:
  /// For building a point of this entry. Starts afresh for another entry, or where a file changed.
  graph::OpenInputs* open_for(std::size_t entry);

  /// After building it. Throws an Error for a file that has changed since `open_for`.
  void confirm();

  void forget();

  /// Work that was kept under another number may be of other files.
  [[nodiscard]] std::int64_t generation() const { return generation_; }

 private:
  [[nodiscard]] const std::string* first_changed() const;

  std::size_t entry_ = 0;
  std::int64_t generation_ = 0;
  graph::OpenInputs inputs_;
  std::map<std::string, std::vector<std::optional<formats::Stamp>>> stamps_;  ///< by input and file
};

}  // namespace flowrun::batch
