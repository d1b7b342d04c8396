// How a map finds its elements: offsets, strides, gathers, indices and random bits.
#include "conformance/cases/catalogue.hpp"

namespace flowrun::conformance {
namespace {

Problem dense_sum(Samples& samples, const ArrayType& type, std::int64_t misalignment) {
  Draft draft(type.shape);
  const ir::ValueId a = draft.read(samples.few(type));
  draft.store("ADD", draft.apply(FLOWRUN_OP_ADD, a, draft.read(samples.few(type))));
  Problem problem = draft.map();
  problem.misalignment = misalignment;
  return problem;
}

/// What slicing, broadcasting, flipping and transposing make of three axes.
Problem views(Samples& samples, DType dtype, const Shape& shape) {
  const std::int64_t count = element_count(shape);
  const std::int64_t plane = shape[1] * shape[2];
  Draft draft(shape);
  const ir::ArrayId array = draft.input(samples.any({dtype, {3 * count + 1}}));
  const auto view = [&](const char* label, std::int64_t offset, const Strides& strides) {
    draft.store(label, draft.load(dtype, {array, offset, strides}));
  };
  view("one element", 5, {0, 0, 0});
  view("a broadcast row", 0, {0, 0, 1});
  view("a broadcast column", 0, {0, 1, 0});
  view("a broadcast plane", 0, {0, shape[2], 1});
  view("a shift by one", 1, {plane, shape[2], 1});
  view("rows with a gap", 0, {2 * plane + 2 * shape[1], shape[2] + 1, 1});
  view("every third element", 0, {3 * plane, 3 * shape[2], 3});
  view("a flip of all axes", count - 1, {-plane, -shape[2], -1});
  view("a flip of the middle axis", plane - shape[2], {plane, -shape[2], 1});
  view("a transpose", 0, {1, shape[0], shape[0] * shape[1]});
  return draft.map();
}

/// Axes of two elements, in an order that lets none of them merge.
Problem many_axes(Samples& samples, std::size_t rank) {
  const Shape shape(rank, 2);
  Strides strides(rank);
  for (std::size_t axis = 0; axis < rank; ++axis) strides[axis] = std::int64_t{1} << axis;
  Draft draft(shape);
  draft.store("a transpose", draft.read(samples.any({DType::int16, shape}), strides));
  return draft.map();
}

Problem indices_and_gathers(Samples& samples, const Shape& shape) {
  constexpr std::int64_t span = 37;
  Draft draft(shape);
  draft.store("an int32 INDEX", draft.index(1, DType::int32));
  draft.store("an INDEX beyond 32 bits",
              draft.access(FLOWRUN_OP_INDEX, DType::int64,
                           {.offset = -7, .strides = {std::int64_t{1} << 33, -3}}));
  draft.store("a PARAM", draft.counter(0, DType::float32));
  draft.store("a narrow PARAM", draft.counter(1, DType::int8));
  const ir::ArrayId table = draft.input(samples.any({DType::float32, {shape[0] * span + 3}}));
  for (const DType dtype : {DType::int32, DType::int64}) {
    const ir::ValueId place = draft.read(samples.between({dtype, shape}, 0, span));
    const Strides strides{dtype == DType::int32 ? 0 : span, 0};
    draft.store(fmt::format("a GATHER by {}", flowrun::name_of(dtype)),
                draft.access(FLOWRUN_OP_GATHER, DType::float32, {table, 3, strides, span}, place));
  }
  Problem problem = draft.map();
  try_counters(problem, {{12345, -100}, {-1, 7}});
  return problem;
}

Problem random_words(DType dtype, const Shape& shape) {
  Draft draft(shape);
  const auto draw = [&](const char* label, ir::ValueId key, std::int64_t offset, Strides strides) {
    const ir::ValueId stream = draft.constant(DType::uint32, Integer{offset % 5});
    draft.store(label,
                draft.access(FLOWRUN_OP_RANDOM, dtype,
                             {.offset = offset, .strides = std::move(strides)}, key, stream));
  };
  const ir::ValueId fixed = draft.constant(DType::uint64, Integer{0x0123456789ABCDEF});
  draw("RANDOM in order", fixed, 0, {shape[1], 1});
  draw("RANDOM across block 2^32", draft.counter(0, DType::uint64), (std::int64_t{1} << 34) - 61,
       {shape[1], 1});
  draw("RANDOM transposed", fixed, 3, {1, shape[0]});
  Problem problem = draft.map();
  try_counters(problem, {{0}, {-2}});
  return problem;
}

}  // namespace

void add_layout_cases(Catalogue& catalogue) {
  const auto add_dense = [&](const char* title, const ArrayType& type, std::int64_t misalignment) {
    catalogue.add("map", type.dtype, title,
                  [=](Samples& samples) { return dense_sum(samples, type, misalignment); });
  };
  add_dense("one element", {DType::float32, {1}}, 0);
  add_dense("a long odd length", {DType::float32, {catalogue.sized(1'000'003, 1031)}}, 0);
  add_dense("misaligned arrays", {DType::uint8, {catalogue.sized(200'003, 523)}}, 3);

  const auto odd = catalogue.sized<Shape>({7, 53, 131}, {3, 5, 19});
  const auto even = catalogue.sized<Shape>({6, 48, 256}, {2, 4, 32});
  catalogue.add("map", DType::float32, "views with odd extents",
                [=](Samples& samples) { return views(samples, DType::float32, odd); });
  catalogue.add("map", DType::uint16, "views with even extents",
                [=](Samples& samples) { return views(samples, DType::uint16, even); });
  const std::size_t rank = catalogue.sized(FLOWRUN_MAX_RANK, 8);
  catalogue.add("map", DType::int16, "many axes",
                [=](Samples& samples) { return many_axes(samples, rank); });

  const auto table = catalogue.sized<Shape>({211, 300}, {7, 36});
  catalogue.add("map", DType::float32, "indices, params and gathers",
                [=](Samples& samples) { return indices_and_gathers(samples, table); });
  for (const DType dtype : {DType::uint32, DType::uint64}) {
    catalogue.add("map", dtype, "random bits",
                  [=](Samples&) { return random_words(dtype, table); });
  }
}

}  // namespace flowrun::conformance
