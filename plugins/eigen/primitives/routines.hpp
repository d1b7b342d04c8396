// The built-in primitives, prepared. Each function refuses what it does not know.
#pragma once

#include <flowrun/plugin.hpp>
#include <memory>

#include "workers.hpp"

namespace flowrun::eigen {

using RoutinePointer = std::unique_ptr<sdk::Routine>;

RoutinePointer prepare_map(const flowrun_primitive& primitive, Workers& workers);
RoutinePointer prepare_reduce(const flowrun_primitive& primitive, Workers& workers);
RoutinePointer prepare_rowwise(const flowrun_primitive& primitive, Workers& workers);
RoutinePointer prepare_iterate(const flowrun_primitive& primitive, Workers& workers);
RoutinePointer prepare_scan(const flowrun_primitive& primitive, Workers& workers);
RoutinePointer prepare_scatter(const flowrun_primitive& primitive, Workers& workers);
RoutinePointer prepare_stencil(const flowrun_primitive& primitive, Workers& workers);
RoutinePointer prepare_sort(const flowrun_primitive& primitive, Workers& workers);
RoutinePointer prepare_matmul(const flowrun_primitive& primitive, Workers& workers);
RoutinePointer prepare_label(const flowrun_primitive& primitive, Workers& workers);
RoutinePointer prepare_distance(const flowrun_primitive& primitive, Workers& workers);
RoutinePointer prepare_watershed(const flowrun_primitive& primitive, Workers& workers);
RoutinePointer prepare_fft(const flowrun_primitive& primitive, Workers& workers);
RoutinePointer prepare_linalg(const flowrun_primitive& primitive, Workers& workers);
RoutinePointer prepare_fit(const flowrun_primitive& primitive, Workers& workers);
RoutinePointer prepare_sosfilt(const flowrun_primitive& primitive, Workers& workers);
RoutinePointer prepare_peaks(const flowrun_primitive& primitive, Workers& workers);
RoutinePointer prepare_mend(const flowrun_primitive& primitive, Workers& workers);
RoutinePointer prepare_backproject(const flowrun_primitive& primitive, Workers& workers);

}  // namespace flowrun::eigen
