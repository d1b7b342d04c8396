// Every built-in primitive, sequential and in host memory. The conformance suite compares with
// these, and a new backend can lean on them for whatever it does not do itself yet.
#pragma once

#include <flowrun/batched_scatter.h>

#include <flowrun/reference/backproject.hpp>
#include <flowrun/reference/blocks.hpp>
#include <flowrun/reference/dense.hpp>
#include <flowrun/reference/fft.hpp>
#include <flowrun/reference/fit.hpp>
#include <flowrun/reference/images.hpp>
#include <flowrun/reference/linalg.hpp>
#include <flowrun/reference/programs.hpp>
#include <flowrun/reference/signals.hpp>
#include <flowrun/reference/stencil.hpp>

namespace flowrun::sdk::reference {

// Only copies, so it also serves as `supports`. Throws Refused for anything that it does not know.
inline std::unique_ptr<Routine> prepare(const flowrun_primitive& primitive) {
  const std::string name = primitive.name;
  if (name == "map") return std::make_unique<Map>(detail_of<flowrun_map>(primitive));
  if (name == "reduce") return std::make_unique<Reduce>(detail_of<flowrun_reduce>(primitive));
  if (name == "rowwise") return std::make_unique<Rowwise>(detail_of<flowrun_rowwise>(primitive));
  if (name == "iterate") return std::make_unique<Iterate>(detail_of<flowrun_iterate>(primitive));
  if (name == "scan") return std::make_unique<Scan>(detail_of<flowrun_scan>(primitive));
  if (name == "scatter") return std::make_unique<Scatter>(detail_of<flowrun_scatter>(primitive));
  if (name == "stencil") return std::make_unique<Stencil>(detail_of<flowrun_stencil>(primitive));
  if (name == "sort") {
    return std::make_unique<Sort>(detail_of<flowrun_sort>(primitive), primitive.slots);
  }
  if (name == "matmul" || name == "product") return std::make_unique<Matmul>(product_of(primitive));
  if (name == "batched_scatter") {
    const auto& batched = detail_of<flowrun_batched_scatter>(primitive);
    return std::make_unique<Scatter>(*batched.scatter, batched.batch_rank);
  }
  if (name == "label") {
    return std::make_unique<Label>(detail_of<flowrun_label>(primitive), primitive.slots);
  }
  if (name == "distance") return std::make_unique<Distance>(detail_of<flowrun_distance>(primitive));
  if (name == "watershed") {
    return std::make_unique<Watershed>(detail_of<flowrun_watershed>(primitive), primitive.slots);
  }
  if (name == "fft") return std::make_unique<Fft>(detail_of<flowrun_fft>(primitive));
  if (name == "fit") return std::make_unique<Fit>(detail_of<flowrun_fit>(primitive));
  if (name == "linalg") {
    return std::make_unique<Linalg>(detail_of<flowrun_linalg>(primitive), primitive.slots);
  }
  if (name == "sosfilt") {
    return std::make_unique<Sosfilt>(detail_of<flowrun_sosfilt>(primitive), primitive.slots);
  }
  if (name == "peaks") {
    return std::make_unique<Peaks>(detail_of<flowrun_peaks>(primitive), primitive.slots);
  }
  if (name == "mend") {
    return std::make_unique<Mend>(detail_of<flowrun_mend>(primitive), primitive.slots);
  }
  if (name == "backproject") {
    return std::make_unique<BackProject>(detail_of<flowrun_backproject>(primitive),
                                         primitive.slots);
  }
  throw Refused("this backend has no '" + name + "' primitive");
}

// A whole backend: sdk::plugin_table<Backend>(name, version).
class Backend : public SynchronousContext {
 public:
  static std::vector<Device> devices() {
    Device host;
    host.name = "one host core";
    return {host};
  }

  Backend(uint32_t /*device*/, const Settings& /*settings*/) {}

  void supports(const flowrun_primitive& primitive) override { reference::prepare(primitive); }
  std::unique_ptr<Prepared> prepare(const flowrun_primitive& primitive) override {
    return reference::prepare(primitive);
  }
};

}  // namespace flowrun::sdk::reference
