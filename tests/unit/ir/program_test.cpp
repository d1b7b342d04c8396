#include "ir/primitives.hpp"
#include "support/catch.hpp"

namespace flowrun::ir {
namespace {

std::vector<ArrayType> two_arrays() {
  return {{DType::float32, {4, 5, 6}}, {DType::float32, {2, 5, 6}}};
}

Map copy_of_rows(std::int64_t offset, const Strides& strides = {30, 6, 1}) {
  ProgramBuilder builder({2, 5, 6});
  const ValueId value = builder.load(DType::float32, {0, offset, strides});
  return {builder.program(), {value}};
}

TEST_CASE("the builder adds nothing twice") {
  ProgramBuilder builder({3});
  const auto doubled = [&] {
    return builder.apply(FLOWRUN_OP_ADD, builder.index(0), builder.index(0));
  };
  const ValueId first = doubled();
  CHECK(doubled() == first);
  CHECK(builder.program().instructions.size() == 2);
}

TEST_CASE("the verifier refuses an access that leaves its array") {
  CHECK_NOTHROW(verify(copy_of_rows(60).program, two_arrays()));
  CHECK_THROWS_AS(verify(copy_of_rows(61).program, two_arrays()), std::logic_error);
  CHECK_THROWS_AS(verify(copy_of_rows(0, {-30, 6, 1}).program, two_arrays()), std::logic_error);
}

TEST_CASE("the verifier refuses operands of two types") {
  ProgramBuilder builder({3});
  builder.apply(FLOWRUN_OP_ADD, builder.index(0), builder.constant(DType::float32, 1.0));
  CHECK_THROWS_AS(verify(builder.program(), {}), std::logic_error);
}

TEST_CASE("axes merge only where every access runs on through them") {
  Program dense = copy_of_rows(0).program;
  join_axes(dense);
  CHECK(dense.extents == Shape{60});
  Program every_other = copy_of_rows(0, {60, 6, 1}).program;
  join_axes(every_other);
  CHECK(every_other.extents == Shape{2, 30});
  CHECK(every_other.accesses[0].strides == Strides{60, 1});
}

TEST_CASE("chunks that differ only in their offsets share one compiled program") {
  const auto identity = [](const Map& map) {
    return Descriptor(map, std::vector<ArrayId>{1}, two_arrays()).identity();
  };
  CHECK(identity(copy_of_rows(0)) == identity(copy_of_rows(60)));
  CHECK(identity(copy_of_rows(0)) != identity(copy_of_rows(0, {60, 6, 1})));
}

}  // namespace
}  // namespace flowrun::ir
