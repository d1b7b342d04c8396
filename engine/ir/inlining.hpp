// Works one program into another, in place of the loads of its result.
#pragma once

#include "ir/primitives.hpp"

namespace flowrun::ir {

/// Copies the instructions of one program, in order, into another.
class Copier {
 public:
  /// `at` gives the index at which to evaluate the copies, where that is not the same one.
  Copier(const Program& from, ProgramBuilder& to, const Coordinates* at = nullptr)
      : from_(from), to_(to), at_(at) {}

  ValueId copy(Instruction instruction);
  void copy_all();
  /// Takes a value of the new program for the next instruction.
  ValueId replace(ValueId value) { return values_.emplace_back(value); }
  /// What has become of a value.
  [[nodiscard]] ValueId operator[](ValueId old) const { return old == none ? none : values_[old]; }
  /// Once all are copied, puts the new program in the old one's place.
  void finish(const ProgramUse& use) const;

 private:
  const Program& from_;
  ProgramBuilder& to_;
  const Coordinates* at_;
  std::vector<ValueId> values_;
};

/// How the elements of an array are computed.
struct Definition {
  Definition(ArrayId defined, Program computing, ValueId result);

  ArrayId array;
  Program program;  ///< with its axes joined, so that more addresses decompose into them
  ValueId value;
  bool commits = false;  ///< its traps count even where the reader discards the value
  /// Also goes where addresses are computed, by turning its loads into gathers. It has no RANDOM.
  bool goes_anywhere = false;
};

/// The reader with no load of the array left, or nothing where it reads the array some other way.
std::optional<Primitive> substitute(Primitive reader, const Definition& definition);

/// A stencil that also does the map of its result. The map must load `array` densely and whole.
std::optional<Primitive> append_map(Stencil stencil, ArrayId array, Map map);

/// Likewise for a transform with these results.
std::optional<Primitive> append_map(Fft fft, std::span<const ArrayId> arrays, Map map);

struct ProgramSize {
  std::size_t instructions = 0;
  std::size_t accesses = 0;
};

/// For all of its programs together.
bool is_within(const Primitive& primitive, ProgramSize limit);

}  // namespace flowrun::ir
