// The labelling of a mask, for other primitives.
#pragma once

#include <flowrun/images.h>

#include "workers.hpp"

namespace flowrun::eigen {

/// As the primitive "label" does it, for the first of the images.
void label_mask(const flowrun_images& images, flowrun_neighbours neighbours,
                const std::uint8_t* mask, std::int32_t* labels, Workers& workers);

}  // namespace flowrun::eigen
