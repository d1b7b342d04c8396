// Measures the chunks that some targets would need, without running anything.
#pragma once

#include "plan/schedule.hpp"

namespace flowrun::plan {

struct Survey {
  Usage usage;  ///< of one chunk
  std::set<std::size_t> producers;
  std::set<std::size_t> uncut;
  std::set<std::size_t> crosswise;
  std::set<ir::ArrayId> operands;
  std::set<ir::StageId> stages;
};

class Surveyor {
 public:
  Surveyor(const Work& work, const std::vector<bool>& streamed);

  [[nodiscard]] const Chunker& chunker() const { return chunker_; }

  /// The worst of the first, the middle and the last chunk of `count` indices.
  Survey survey(std::span<const Target> targets, std::int64_t count);

 private:
  const Work& work_;
  Chunker chunker_;
  std::vector<ArrayType> arrays_;
};

}  // namespace flowrun::plan
