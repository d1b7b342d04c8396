// What the functions on images share: morphology, segmentation and measurements.
#pragma once

#include <flowrun/images.h>

#include "ops/function.hpp"
#include "ops/lowering/body.hpp"

namespace flowrun::ops {

inline Value whole_array(const View& whole) { return {Array{whole.array}}; }

/// `minimum_filter` of the call's arguments, or `maximum_filter` with the window mirrored.
/// `footprint` names the argument that marks the window's elements.
Value erode_or_dilate(const Call& call, bool dilates, std::string_view footprint);

Value lower_peak_local_max(const Call& call);

// ---- Masks and footprints

/// True where the array is not 0.
View nonzero_mask(const View& whole, Context& context);

View inverted(const View& mask, Context& context);

/// The argument as a mask, which must have that shape.
View mask_argument(const Call& call, std::string_view name, const Shape& shape);

/// True within `widths` of either end of an axis, which has one for each.
View border_mask(const Shape& shape, const Shape& widths, Context& context);

/// Which elements are not 0, in row-major order. The run finds those that it computes or reads.
std::vector<bool> members_of(const View& footprint, std::string_view name, Context& context);

/// True within the root of `limit` of the origin, on a grid that starts at `first` along each axis.
HostArray round_footprint(const ArrayType& type, double first, double step, double limit);

/// SciPy's `generate_binary_structure`.
Value connectivity_structure(std::size_t rank, std::int64_t connectivity, Context& context);

/// The argument `structure`, or else the one of direct neighbours.
Value structure_argument(const Call& call, std::size_t rank);

// ---- Labels

/// The argument, which must be bools or integers.
View labels_argument(const Call& call, std::string_view name);

/// Labels that are low enough to index a table, in the order of the given ones.
struct TableLabels {
  View labels;           ///< at most `highest`; the background is 0 or below
  std::int64_t highest;  ///< at least 1; no element need have it
  ir::ArrayId given;     ///< what each label from 1 on stands for
};

/// The labels themselves, unless they lie so far apart that a table would be mostly empty.
TableLabels table_labels(const View& labels, Context& context);

// ---- The primitives on whole images

/// An array as the primitives see it: some axes are those of an image, and the others count images.
class ImageStack {
 public:
  static constexpr std::size_t most_axes = 3;

  /// Takes the call's `axes`.
  ImageStack(const Call& call, const Shape& shape);

  [[nodiscard]] std::size_t rank() const { return axes_.size(); }

  /// For a primitive whose result does not depend on the order of the axes: makes the longest one
  /// the rows, where those would be too short for vectors.
  void lengthen_rows();

  /// 0 for the image's planes, 1 for its rows and 2 for its columns.
  [[nodiscard]] std::size_t place_of(std::size_t axis) const;

  /// A width along each of the image's axes, and 0 along the others.
  [[nodiscard]] Shape border_of(std::int64_t width) const;

  /// Nothing unless the structure is symmetric, with 1 or 3 elements along each of the axes.
  [[nodiscard]] std::optional<flowrun_neighbours> find_neighbours(const View& structure) const;
  /// Throws an Error that names the argument for any other.
  [[nodiscard]] flowrun_neighbours neighbours_in(const Value& structure,
                                                 std::string_view name) const;
  [[nodiscard]] flowrun_neighbours neighbours_within(std::int64_t connectivity) const;

  /// The array with a row for each image, and the way back.
  [[nodiscard]] View as_rows(const View& array) const;
  [[nodiscard]] View from_rows(ir::ArrayId rows) const;

  /// Runs the primitive, whose shape and operands this fills in.
  template <class Kind>
  [[nodiscard]] View run(Kind kind, DType dtype, const std::vector<View>& operands) const {
    if (element_count(shape_) == 0) {
      return view_of(filled({dtype, shape_}, Integer{0}, context_), context_);
    }
    kind.shape = images();
    for (const View& operand : operands) kind.operands.push_back(as_rows(operand).array);
    const ArrayType type{dtype, operands[0].transposed(order()).shape};
    const ir::ArrayId result = emit(std::move(kind), type, context_);
    if (spans_items_) context_.known.filtered_without_axes.push_back(result);
    return from_rows(result);
  }

  /// The number of each element's object, or with a second operand how many of it are marked.
  [[nodiscard]] View label(flowrun_neighbours neighbours, const std::vector<View>& operands) const;

 private:
  /// The other axes, and then the image's.
  [[nodiscard]] std::vector<std::size_t> order() const;
  /// Images, depth, rows and columns.
  [[nodiscard]] Shape images() const;

  Context& context_;
  Shape shape_;
  std::vector<std::size_t> axes_;  ///< in the primitives' order
  bool spans_items_;
};

}  // namespace flowrun::ops
