#include "primitives/primitives.hpp"

#include <flowrun/status.hpp>

namespace flowrun::opencl {

void require_builtin_support(Context&, const flowrun_primitive& primitive) {
  throw sdk::Refused(std::string("the primitive ") + primitive.name + " is unknown here");
}

std::unique_ptr<Prepared> prepare_builtin(Context&, const flowrun_primitive&) { return nullptr; }

}  // namespace flowrun::opencl
