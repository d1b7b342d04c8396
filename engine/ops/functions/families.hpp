// The families of functions, each defined in a file of this folder.
#pragma once

#include "ops/function.hpp"

namespace flowrun::ops {

Family cast_family();
Family elementwise_family();
Family shape_family();
Family joining_family();
Family padding_family();
Family range_family();
Family reduction_family();
Family quantile_family();
Family order_family();
Family counting_family();
Family numerics_family();
Family selection_family();
Family table_family();
Family random_family();
Family filter_family();
Family morphology_family();
Family resampling_family();
Family segmentation_family();
Family complex_family();
Family fourier_family();
Family signal_family();
Family region_family();
Family matrix_family();
Family linalg_family();
Family fit_family();
Family tomography_family();
Family registration_family();
Family picture_family();

}  // namespace flowrun::ops
