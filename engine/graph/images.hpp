// The axes and pixel size that an image is written with, and the warnings about TIFF outputs.
#pragma once

#include "graph/frame.hpp"

namespace flowrun::graph {

/// What an output's `axes`, `spacing`, `unit` and `like` say of a value of this shape. With a file
/// per item, they are those of an item.
formats::Axes output_axes(const job::Output& output, const Shape& shape, bool is_per_item,
                          const Frame& frame);

/// Of a dtype that ImageJ lacks, and of a pixel size that is lost. Draft::reads_scaled is the
/// value's.
void warn_of_tiff(const job::Output& output, const formats::OutputSpec& spec, const Frame& frame);

}  // namespace flowrun::graph
