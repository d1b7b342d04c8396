// The work of one chunk of a pass: an ordinary block, worked out backwards from what is wanted.
#pragma once

#include <map>
#include <set>

#include "core/spill_file.hpp"
#include "ir/graph.hpp"

namespace flowrun::plan {

/// Something that a pass completes, a chunk at a time.
struct Target {
  enum class Kind {
    node,      ///< its results are put together in host memory
    spill,     ///< its results go to their temporary files
    discard,   ///< a node that is run only for its faults
    delivery,  ///< along its first axis
  };
  Kind kind = Kind::node;
  std::size_t index = 0;            ///< among the graph's nodes, or its deliveries
  std::optional<std::size_t> axis;  ///< of the node's domain; without one it is a single chunk
};

/// Where the results of the graph's nodes are, if not whole in memory.
struct Storage {
  std::vector<bool> streamed;  ///< per node: they are there only a slab at a time
  /// The results of streamed nodes that one pass computes, and later ones read back.
  std::map<ir::ArrayId, std::shared_ptr<SpillFile>> spilled;
};

struct Chunk {
  ir::Block nodes;
  /// Per node: where it lies in the node that it was cut from.
  std::vector<std::optional<Slab>> origins;
  /// The chunk's own arrays, numbered on from the graph's.
  std::vector<ArrayType> arrays;
  /// Per target: its part of the results, or its rows.
  std::vector<ir::Delivery> products;

  std::set<std::size_t> producers;  ///< the nodes of streamed arrays that it runs a part of
  std::set<std::size_t> uncut;      ///< those that it runs whole
  std::set<std::size_t> crosswise;  ///< those that read files along an inner axis
  /// The largest share of its axis that a file's compressed block takes, where it is cut.
  double block_share = 0;

  [[nodiscard]] std::vector<ir::ArrayId> all_products() const;
};

class Chunker {
 public:
  Chunker(const ir::Graph& graph, const Storage& storage);

  /// For indices `start` to `start + count - 1` of every target's axis. Any thread may call.
  [[nodiscard]] Chunk chunk(std::span<const Target> targets, std::int64_t start,
                            std::int64_t count) const;

  /// The length of a target's axis.
  [[nodiscard]] std::int64_t extent_of(const Target& target) const;

  /// The node that makes an array, if it is at the top level.
  [[nodiscard]] std::optional<std::size_t> maker_of(ir::ArrayId array) const;

 private:
  class Builder;

  const ir::Graph& graph_;
  const Storage& storage_;
  std::vector<std::optional<std::size_t>> makers_;
};

}  // namespace flowrun::plan
