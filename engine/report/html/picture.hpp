// An array as a small picture within the page.
#pragma once

#include "core/host_array.hpp"
#include "report/html/markup.hpp"

namespace flowrun::report::html {

/// Whether the last axis holds the red, green and blue of an integer picture, or those and alpha.
bool has_colour_channels(const ArrayType& type);

/// For [height, width], or such an array with colour channels. All but uint8 colour is stretched
/// over the range of its values, which is said below the picture.
Markup picture(const HostArray& array);

}  // namespace flowrun::report::html
