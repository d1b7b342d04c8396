// The backend `eigen`: the built-in primitives, interpreted on the host's cores.
#include <algorithm>
#include <array>
#include <fstream>
#include <string_view>

#include "primitives/routines.hpp"

namespace flowrun::eigen {
namespace {

struct KnownPrimitive {
  std::string_view name;
  RoutinePointer (*prepare)(const flowrun_primitive&, Workers&);
};

constexpr auto known_primitives =
    std::to_array<KnownPrimitive>({{"map", prepare_map},
                                   {"reduce", prepare_reduce},
                                   {"rowwise", prepare_rowwise},
                                   {"iterate", prepare_iterate},
                                   {"scan", prepare_scan},
                                   {"scatter", prepare_scatter},
                                   {"stencil", prepare_stencil},
                                   {"sort", prepare_sort},
                                   {"matmul", prepare_matmul},
                                   {"product", prepare_matmul},
                                   {"batched_scatter", prepare_scatter},
                                   {"label", prepare_label},
                                   {"distance", prepare_distance},
                                   {"watershed", prepare_watershed},
                                   {"fft", prepare_fft},
                                   {"linalg", prepare_linalg},
                                   {"fit", prepare_fit},
                                   {"sosfilt", prepare_sosfilt},
                                   {"peaks", prepare_peaks},
                                   {"mend", prepare_mend},
                                   {"backproject", prepare_backproject}});

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "host processor";
}

class NativeContext : public sdk::SynchronousContext {
 public:
  static std::vector<sdk::Device> devices() {
    std::string level = loops().level;
    std::replace(level.begin(), level.end(), '_', '-');
    return {{.name = processor_name(),
             .driver = "Eigen " FLOWRUN_EIGEN_VERSION ", " + level,
             .properties = {{"instruction set", level}}}};
  }

  NativeContext(std::uint32_t device, const sdk::Settings& settings) : workers_(settings.threads) {
    if (device != 0) throw sdk::Refused("eigen has only device 0");
  }

  // Preparing takes microseconds, and meets every reason to refuse.
  void supports(const flowrun_primitive& primitive) override { prepare(primitive); }

  std::unique_ptr<sdk::Prepared> prepare(const flowrun_primitive& primitive) override {
    if (sdk::is_named(primitive, "source")) {
      throw sdk::Refused(
          "eigen compiles no kernel source; give the stage an `equivalent` to run it here");
    }
    for (const KnownPrimitive& known : known_primitives) {
      if (sdk::is_named(primitive, known.name)) return known.prepare(primitive, workers_);
    }
    throw sdk::Refused(std::string("eigen has no primitive named ") + primitive.name);
  }

 private:
  Workers workers_;
};

}  // namespace
}  // namespace flowrun::eigen

const flowrun_plugin* flowrun_get_plugin() {
  return flowrun::sdk::plugin_table<flowrun::eigen::NativeContext>("eigen", FLOWRUN_VERSION);
}
