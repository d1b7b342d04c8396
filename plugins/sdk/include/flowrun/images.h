/* The primitives "label", "distance" and "watershed", whose every result may depend on a whole
 * image. The `detail` of each is the struct of its name. */
#ifndef FLOWRUN_IMAGES_H
#define FLOWRUN_IMAGES_H

#include <flowrun/plugin.h>

/* Dense arrays of [count, depth, rows, columns]. Each of the `count` images is treated on its own,
 * and has fewer than 2^31 elements. */
typedef struct flowrun_images {
  int64_t count, depth, rows, columns;
} flowrun_images;

/* Bit 9 * (z + 1) + 3 * (y + 1) + (x + 1) is set where the element z planes, y rows and x columns
 * further on is a neighbour. The set is symmetric, and its middle bit is clear. */
typedef uint32_t flowrun_neighbours;

/* Neighbours with equal values other than 0 belong to one object. Each element of an object gets
 * its int32 number, from 1 in the order of their first elements, and the others get 0. With
 * `marks_slot`, it gets instead how many elements of its object are marked. */
typedef struct flowrun_label {
  uint32_t size;
  flowrun_neighbours neighbours;
  flowrun_images images;
  uint32_t input_slot; /* bool or integers */
  uint32_t marks_slot; /* bool; or FLOWRUN_NONE */
  uint32_t output_slot;
} flowrun_label;

/* The float64 Euclidean distance to the nearest false element, or infinity where there is none. */
typedef struct flowrun_distance {
  uint32_t size;
  uint32_t input_slot, output_slot;
  flowrun_images images;
  double spacing[3]; /* of planes, rows and columns; positive */
} flowrun_distance;

/* Floods from the markers, the int32 elements other than 0. A marker's cost is (its height, 0). Of
 * the reached elements, the one of least cost (level, steps), and then of least position, passes
 * its label on to each neighbour that has none. That one's cost is (its height, 0) where its height
 * is above the level, and else (level, steps + 1). What is never reached gets 0. */
typedef struct flowrun_watershed {
  uint32_t size;
  flowrun_neighbours neighbours;
  flowrun_images images;
  uint32_t heights_slot; /* uint32 or uint64; the highest value is a wall, and has no marker */
  uint32_t markers_slot, output_slot;
} flowrun_watershed;

#endif
