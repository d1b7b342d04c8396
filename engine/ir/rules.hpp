// What a primitive says about itself. Each file of primitives/ is one, with all of these rules.
//
// A primitive's results are dense, and may have any shape with the right number of elements. One
// whose results are all empty is never launched; no other may have an empty index space.
#pragma once

#include <concepts>
#include <deque>
#include <memory>

#include "ir/program.hpp"

namespace flowrun::ir {

/// One of a primitive's programs, with every place where the primitive names a value of it.
struct ProgramUse {
  Program* program;
  std::vector<ValueId*> values;
  bool may_trap = true;  ///< whether the ABI lets it have checked instructions
  SiteId site = none;    ///< of a check that the primitive makes itself, after the program's
  std::int64_t evaluations = 1;  ///< about how often a backend computes each element
};

struct Accumulator {
  flowrun_combine combine = FLOWRUN_SUM;
  ValueId value = none;
  ValueId mask = none;
  bool wants_second = false;

  bool operator==(const Accumulator&) const = default;
};

/// The indices that a node runs over, and what each axis of them means for cutting it.
struct Domain {
  enum class Axis : std::uint8_t {
    kept,    ///< a slab of it gives a slab of the results
    merged,  ///< a slab of it gives partial results of full size
    needed,  ///< every result needs all of it
  };

  Shape extents;
  std::vector<Axis> axes;
  std::vector<Accumulator> merged_by;  ///< how partial results combine

  /// All axes are kept, but for one that is needed.
  static Domain of(const Shape& extents, std::optional<std::size_t> needed = {});

  [[nodiscard]] bool has_kept_axis() const;
  /// The axes that the results have, which are all but the merged ones.
  [[nodiscard]] std::vector<std::size_t> result_axes() const;
  /// A slab of the domain as one of the results, or nothing where they lack that axis.
  [[nodiscard]] std::optional<Slab> in_results(const Slab& slab) const;
};

/// A dense operand that a cut node needs as an array of its own.
struct OperandView {
  ArrayId* operand;  ///< within the cut node
  Access access;
  Shape extents;
  std::optional<std::size_t> cut_axis;

  /// A slab of an operand that is seen in this shape, or all of it.
  static OperandView of(ArrayId& operand, const Shape& shape, const std::optional<Slab>& slab);
};

/// The memory that a backend needs beside a primitive's operands and results.
struct ScratchFor {
  Types arrays;
  bool on_device = false;  ///< as against the host
  std::int64_t threads = 1;
};

/// Gives a primitive in the body of an `each` a first axis that runs over the items.
class Batcher {
 public:
  virtual ~Batcher() = default;

  [[nodiscard]] virtual std::int64_t count() const = 0;
  /// Whether the array differs from item to item.
  [[nodiscard]] virtual bool differs(ArrayId array) const = 0;
  /// The array's items, one after another.
  virtual ArrayId stacked(ArrayId array) = 0;
  virtual void add_axis(const ProgramUse& use) = 0;
};

/// Puts a primitive into the ABI's form. What it returns lives as long as it does.
class Encoder {
 public:
  /// What a launch binds to one slot.
  struct Argument {
    ArrayId array = none;  ///< none for INDEX and RANDOM
    std::int64_t offset = 0;
    Varying shift;
  };

  Encoder() = default;
  Encoder(const Encoder&) = delete;
  Encoder& operator=(const Encoder&) = delete;

  /// The slots of the results come first, in order, and then those of the dense operands.
  [[nodiscard]] std::uint32_t operand_slot(std::uint32_t place) const { return results_ + place; }

  const flowrun_program* add(const Program& program);
  /// Gives its place among the launch's params.
  std::uint32_t add_param(DType dtype, const Varying& value);

  template <class Item>
  const Item* keep(std::vector<Item> items) {
    auto kept = std::make_shared<const std::vector<Item>>(std::move(items));
    kept_.push_back(kept);
    return kept->empty() ? nullptr : kept->data();
  }

  /// Call with all that a backend may compile in, apart from programs and slots.
  template <class... Fields>
  void identify(const Fields&... fields) {
    (append_bytes(fields), ...);
  }

  /// The primitive's own struct; this fills in its `size`.
  template <class Detail>
  void describe(Detail detail) {
    detail.size = sizeof detail;
    detail_ = keep(std::vector{detail});
  }

 protected:
  std::uint32_t add_slot(DType dtype, Argument argument);

  std::uint32_t results_ = 0;
  std::vector<Argument> arguments_;
  std::vector<flowrun_slot> slots_;
  std::vector<std::pair<DType, Varying>> params_;
  std::string identity_;
  const void* detail_ = nullptr;

 private:
  template <class Field>
  void append_bytes(const Field& field) {
    identity_.append(reinterpret_cast<const char*>(&field), sizeof field);
  }
  template <class Item>
  void append_bytes(const std::vector<Item>& items) {
    append_bytes(items.size());
    for (const Item& item : items) append_bytes(item);
  }

  std::vector<std::shared_ptr<const void>> kept_;
};

constexpr std::uint16_t flags_for(SiteId site) { return site == none ? 0 : FLOWRUN_CHECKED; }

template <class Item>
std::uint32_t count_of(const std::vector<Item>& items) {
  return static_cast<std::uint32_t>(items.size());
}

/// A primitive has no rule by default, so one that lacks any does not compile.
///
/// There is one more, which is a template since it names other primitives:
///   bool decompose(auto& block, std::span<const ArrayId> results) const
/// A *composite* makes its results from simpler primitives, with block.add_array(type) and
/// block.add(primitive, results), for a backend that refuses it. Others return false.
template <class Kind>
concept HasRules = requires(Kind own, const Kind& fixed, Types arrays, const Slab& slab,
                            const ScratchFor& backend, Batcher& batcher, Encoder& encoder) {
  // Its name in the ABI.
  { Kind::name } -> std::convertible_to<const char*>;
  // Equal primitives give equal results, and trap alike.
  { fixed == own } -> std::same_as<bool>;
  { own.programs() } -> std::same_as<std::vector<ProgramUse>>;
  // The arrays that it reads whole and dense, rather than through a program.
  { own.dense_operands() } -> std::same_as<std::vector<ArrayId*>>;
  // In the shapes in which slabs of the results are counted. The verifier holds the graph to them.
  { fixed.result_types(arrays) } -> std::same_as<std::vector<ArrayType>>;
  // All that prints of it but its name and its programs.
  { fixed.attributes() } -> std::same_as<std::string>;
  { fixed.domain() } -> std::same_as<Domain>;
  // Keeps a slab of its domain. Its programs still address the whole operands.
  { own.cut(slab) } -> std::same_as<std::vector<OperandView>>;
  // False, with nothing of use left, where it cannot run for all items at once.
  { own.batch(batcher) } -> std::same_as<bool>;
  // Roughly, in additions.
  { fixed.work() } -> std::same_as<double>;
  { fixed.scratch_bytes(backend) } -> std::same_as<std::int64_t>;
  // It may first merge its axes, as long as positions keep their numbers.
  {own.encode(encoder)};
};

}  // namespace flowrun::ir
