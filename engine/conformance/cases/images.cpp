// The primitives on whole images: label, distance and watershed.
#include <cmath>

#include "conformance/cases/builder.hpp"

namespace flowrun::conformance {
namespace {

constexpr flowrun_neighbours in_row = 050000;
constexpr flowrun_neighbours sides_in_plane = 0252000;
constexpr flowrun_neighbours corners_in_plane = 0505000;
constexpr flowrun_neighbours all_in_plane = 0757000;
constexpr flowrun_neighbours faces = 020252020;
constexpr flowrun_neighbours all_around = 0777757777;
/// Up and to the left in the plane before, and down and to the right in the next.
constexpr flowrun_neighbours slanted = 0400050001;

/// 0 at about that share of the elements, and else from 1 to `highest`, in runs of a few.
HostArray speckled(Samples& samples, const ArrayType& type, double zeros,
                   std::int64_t highest = 1) {
  HostArray array(type);
  Integer value = 1;
  for (std::int64_t position = 0; position < type.count(); ++position) {
    if (samples.below(4) == 0) value = 1 + samples.below(highest);
    const bool is_zero = static_cast<double>(samples.below(1 << 20)) < zeros * (1 << 20);
    array.set(position, is_zero ? 0 : value);
  }
  return array;
}

/// One path that winds through each plane.
HostArray serpentine(const ArrayType& type, Integer on, Integer off) {
  HostArray array(type);
  for (std::int64_t position = 0; position < type.count(); ++position) {
    const std::int64_t column = position % type.shape[3];
    const std::int64_t row = position / type.shape[3] % type.shape[2];
    const bool is_path = row % 2 == 0 || column == (row % 4 == 1 ? type.shape[3] - 1 : 0);
    array.set(position, is_path ? on : off);
  }
  return array;
}

Problem labelled(Samples& samples, const ArrayType& type, flowrun_neighbours neighbours,
                 bool counts) {
  Problem problem{
      ir::Label{{type.shape, counts ? std::vector{0U, 1U} : std::vector{0U}}, neighbours},
      {{counts ? "the counts" : "the labels", {DType::int32, type.shape}}},
      {},
      type.shape[0] > 1 ? 1 : 0};
  const std::int64_t highest = type.dtype == DType::boolean ? 1 : 3;
  for (const double zeros : {0.0, 0.1, 0.41, 0.7, 0.9, 1.0}) {
    problem.vectors.push_back(
        {fmt::format("a share of {} zeros", zeros), {speckled(samples, type, zeros, highest)}});
  }
  problem.vectors.push_back({"a winding path", {serpentine(type, 1, 0)}});
  for (TestVector& vector : problem.vectors) {
    if (counts) vector.inputs.push_back(speckled(samples, {DType::boolean, type.shape}, 0.6));
  }
  return problem;
}

Problem distances(Samples& samples, const Shape& shape, const std::array<double, 3>& spacing) {
  const ArrayType type{DType::boolean, shape};
  return {ir::Distance{{shape, {0}}, spacing},
          {{"the distances", {DType::float64, shape}, {.ulps = 4}}},
          {{"much background", {speckled(samples, type, 0.3)}},
           {"little background", {speckled(samples, type, 0.003)}},
           {"three elements of it", {samples.sprinkle(filled(type, true), false, 3)}},
           {"none", {filled(type, true)}}},
          shape[0] > 1 ? 1 : 0};
}

Problem flooded(Samples& samples, const ArrayType& type, flowrun_neighbours neighbours) {
  const Integer wall = type.dtype == DType::uint32 ? UINT32_MAX : UINT64_MAX;
  const ArrayType labels{DType::int32, type.shape};
  Problem problem{
      ir::Watershed{{type.shape, {0, 1}}, neighbours},
      {{"the basins", labels}},
      {{"heights of all sizes", {samples.any(type)}},
       {"many ties", {samples.between(type, 0, 4)}},
       {"a plain with walls", {samples.sprinkle(filled(type, Integer{7}), wall, type.count() / 3)}},
       {"a winding path", {serpentine(type, 0, wall)}}},
      type.shape[0] > 1 ? 1 : 0};
  for (TestVector& vector : problem.vectors) {
    const HostArray markers = speckled(samples, labels, 0.98, 1000);
    for (std::int64_t position = 0; position < type.count(); ++position) {
      if (vector.inputs[0].at(position) == Number{wall}) markers.set(position, Integer{0});
    }
    vector.inputs.push_back(markers);
  }
  return problem;
}

struct ImageCase {
  DType dtype;
  flowrun_neighbours neighbours;
  Shape full;  ///< images, depth, rows, columns
  Shape small;
};

}  // namespace

void add_image_cases(CaseList& list) {
  const auto title_of = [](const ImageCase& each, const Shape& shape) {
    return fmt::format("{} with the neighbours {:#o}", to_text(shape), each.neighbours);
  };
  const std::vector<ImageCase> labels{
      {DType::boolean, sides_in_plane, {1, 1, 419, 384}, {1, 1, 35, 64}},
      {DType::boolean, all_in_plane, {5, 1, 37, 131}, {2, 1, 7, 37}},
      {DType::boolean, corners_in_plane, {2, 1, 50, 65}, {1, 1, 9, 33}},
      {DType::boolean, faces, {1, 41, 50, 67}, {1, 4, 5, 35}},
      {DType::boolean, all_around, {2, 9, 10, 96}, {2, 3, 3, 33}},
      {DType::uint8, in_row, {3, 1, 1, 1001}, {2, 1, 1, 101}},
      {DType::int32, all_around, {1, 30, 70, 70}, {1, 3, 4, 34}},
      {DType::int64, slanted, {2, 11, 13, 40}, {1, 4, 5, 6}}};
  for (std::size_t number = 0; number < labels.size(); ++number) {
    const ImageCase& each = labels[number];
    const ArrayType type{each.dtype, list.sized(each.full, each.small)};
    list.add("label", each.dtype, title_of(each, type.shape),
             [=](Samples& samples) { return labelled(samples, type, each.neighbours, false); });
    if (number % 3 != 0) continue;
    list.add("label", each.dtype, "marks in " + title_of(each, type.shape),
             [=](Samples& samples) { return labelled(samples, type, each.neighbours, true); });
  }

  const auto add_distance = [&](const Shape& shape, const std::array<double, 3>& spacing) {
    list.add("distance", DType::float64, fmt::format("{}, {} apart", to_text(shape), spacing[1]),
             [=](Samples& samples) { return distances(samples, shape, spacing); });
  };
  add_distance(list.sized(Shape{1, 1, 531, 150}, Shape{1, 1, 70, 9}), {1, 1, 1});
  add_distance(list.sized(Shape{3, 1, 200, 64}, Shape{2, 1, 9, 70}), {1, 0.3, 1.7});
  add_distance(list.sized(Shape{2, 150, 11, 19}, Shape{2, 10, 3, 5}), {3, 2, 1});

  for (const ImageCase& each :
       std::vector<ImageCase>{{DType::uint32, sides_in_plane, {1, 1, 150, 131}, {1, 1, 18, 19}},
                              {DType::uint64, all_around, {3, 9, 12, 21}, {2, 5, 2, 5}}}) {
    const ArrayType type{each.dtype, list.sized(each.full, each.small)};
    list.add("watershed", each.dtype, title_of(each, type.shape),
             [=](Samples& samples) { return flooded(samples, type, each.neighbours); });
  }
}

}  // namespace flowrun::conformance
