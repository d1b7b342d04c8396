// Finding one's way in the images of "label", "distance" and "watershed".
#pragma once

#include <flowrun/images.h>

#include <span>
#include <vector>

namespace flowrun::sdk {

// The elements of one image.
inline int64_t image_size(const flowrun_images& images) {
  return images.depth * images.rows * images.columns;
}

// Whether every squared distance is a whole number below 2^30, so that int32 can add two of them.
inline bool has_small_squares(const flowrun_distance& distance) {
  const flowrun_images& images = distance.images;
  const int64_t extents[] = {images.depth, images.rows, images.columns};
  double diagonal = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const double step = distance.spacing[axis];
    const double side = step * static_cast<double>(extents[axis]);
    diagonal += side * side;
    if (diagonal >= 0x1p30 || step != static_cast<int>(step)) return false;
  }
  return true;
}

class Neighbourhood {
 public:
  struct Step {
    int64_t distance;
    uint32_t towards;  // a bit for each side of the image
  };

  Neighbourhood(const flowrun_images& images, flowrun_neighbours neighbours) : images_(images) {
    for (int bit = 0; bit < 27; ++bit) {
      if ((neighbours >> bit & 1U) == 0) continue;
      const int64_t z = bit / 9 - 1;
      const int64_t y = bit / 3 % 3 - 1;
      const int64_t x = bit % 3 - 1;
      steps_.push_back({(z * images.rows + y) * images.columns + x,
                        sides(z<0, z> 0) << 4U | sides(y<0, y> 0) << 2U | sides(x<0, x> 0)});
    }
  }

  // In the order of the elements that they lead to.
  [[nodiscard]] std::span<const Step> steps() const { return steps_; }

  // The sides of the image that an element touches. A step towards one of them would leave it.
  [[nodiscard]] uint32_t sides_at(int64_t position) const {
    const uint32_t line = static_cast<uint32_t>(position) / static_cast<uint32_t>(images_.columns);
    const int64_t z = images_.depth == 1 ? 0 : line / static_cast<uint32_t>(images_.rows);
    const int64_t y = line - z * images_.rows;
    const int64_t x = position - line * images_.columns;
    return sides(z == 0, z == images_.depth - 1) << 4U |
           sides(y == 0, y == images_.rows - 1) << 2U | sides(x == 0, x == images_.columns - 1);
  }

  // Calls `visit` with the position of each neighbour that lies within the image.
  template <class Visit>
  void for_each(int64_t position, const Visit& visit) const {
    const uint32_t touched = sides_at(position);
    for (const Step& step : steps_) {
      if ((step.towards & touched) == 0) visit(position + step.distance);
    }
  }

 private:
  static uint32_t sides(bool low, bool high) { return (low ? 1U : 0U) | (high ? 2U : 0U); }

  flowrun_images images_;
  std::vector<Step> steps_;
};

}  // namespace flowrun::sdk
