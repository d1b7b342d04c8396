#include "plan/survey.hpp"

namespace flowrun::plan {

Surveyor::Surveyor(const Work& work, const std::vector<bool>& streamed)
    : work_(work), chunker_(work.graph, work.nodes, streamed), arrays_(work.graph.arrays) {}

Survey Surveyor::survey(std::span<const Target> targets, std::int64_t count) {
  const std::size_t whole_arrays = work_.graph.arrays.size();
  const std::int64_t last = chunker_.extent_of(targets.front()) - count;
  Survey survey{work_.memories.nothing()};
  for (const std::int64_t start : std::set{std::int64_t{0}, last / 2, last}) {
    Chunk chunk = chunker_.chunk(targets, start, count);
    arrays_.resize(whole_arrays);
    arrays_.insert(arrays_.end(), chunk.arrays.begin(), chunk.arrays.end());
    raise_to(survey.usage,
             work_.memories.peak_of(chunk.nodes, {.used = chunk.all_products()}, arrays_));
    survey.producers.merge(chunk.producers);
    survey.uncut.merge(chunk.uncut);
    survey.crosswise.merge(chunk.crosswise);
    for (const ir::Node& node : chunk.nodes) {
      survey.stages.insert(node.stage);
      for (const ir::ArrayId operand : ir::operands_of(node)) {
        if (operand < whole_arrays) survey.operands.insert(operand);
      }
    }
  }
  return survey;
}

}  // namespace flowrun::plan
