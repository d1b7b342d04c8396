// sosfilt, peaks and mend. Peaks follow the data from branch to branch, so the SDK's loops serve.
#include <flowrun/reference/signals.hpp>

#include "numerics/loops.hpp"
#include "primitives/routines.hpp"
#include "scratch.hpp"

namespace flowrun::eigen {
namespace {

class Sosfilt : public sdk::Routine {
 public:
  Sosfilt(const flowrun_sosfilt& filter, flowrun_dtype dtype, Workers& workers)
      : filter_(filter), dtype_(dtype), workers_(workers) {}

  sdk::Trap run(const flowrun_launch& launch) override {
    const Count lines = filter_.outer * filter_.inner;
    const Count share = divide_up(1024, filter_.length) * most_lanes;
    workers_.each(divide_up(lines, share), lines * filter_.length * 4 * filter_.sections,
                  [&](Count task) {
                    std::vector<double> states(2 * filter_.sections * most_lanes);
                    for (Count first = task * share; first < std::min(lines, (task + 1) * share);
                         first += most_lanes) {
                      filter(launch, first, std::min(most_lanes, lines - first), states);
                    }
                  });
    return {};
  }

 private:
  void filter(const flowrun_launch& launch, Count first, Count count,
              std::vector<double>& states) const {
    const Count inner = filter_.inner;
    const auto start_of = [&](Count lane, Count length) {
      const Count line = first + std::min(lane, count - 1);
      return line / inner * length * inner + line % inner;
    };
    const auto each_state = [&](std::uint32_t slot, Count lanes, const auto& action) {
      for (Count lane = 0; lane < lanes; ++lane) {
        double* kept =
            sdk::elements_of<double>(launch, slot) + start_of(lane, 2 * filter_.sections);
        for (Count k = 0; k < 2 * filter_.sections; ++k)
          action(states[k * most_lanes + lane], kept[k * inner]);
      }
    };
    Lines lines{.step = inner, .length = filter_.length};
    for (Count lane = 0; lane < most_lanes; ++lane)
      lines.starts[lane] = start_of(lane, filter_.length);
    each_state(filter_.initial_slot, most_lanes, [](double& state, double kept) { state = kept; });
    loops().numerics(dtype_).filter(
        {bound(launch, filter_.input_slot, width_of(dtype_)),
         bound(launch, filter_.output_slot, width_of(dtype_)), lines, filter_.backward != 0,
         std::span(sdk::elements_of<double>(launch, filter_.sections_slot), 6 * filter_.sections),
         states.data()});
    each_state(filter_.final_slot, count, [](double state, double& kept) { kept = state; });
  }

  flowrun_sosfilt filter_;
  flowrun_dtype dtype_;
  Workers& workers_;
};

class Mend : public sdk::reference::Mend {
 public:
  Mend(const flowrun_primitive& primitive, Workers& workers)
      : sdk::reference::Mend(sdk::detail_of<flowrun_mend>(primitive), primitive.slots),
        workers_(workers) {}

  sdk::Trap run(const flowrun_launch& launch) override {
    sdk::with_float(dtype_, [&]<class T>(T) { mend<T>(launch); });
    return {};
  }

 private:
  template <class T>
  void mend(const flowrun_launch& launch) const {
    std::vector<Count> offsets;
    std::vector<T> weights;
    for (Count tap = 0; tap < product(taps_); ++tap) {
      const T weight = sdk::elements_of<T>(launch, mend_.weights_slot)[tap];
      if (weight == 0) continue;
      offsets.push_back(source_address(tap, taps_));
      weights.push_back(weight);
    }
    const Count row = extents_.back();
    const Count blocks = divide_up(row, block_length);
    const Count count = product(extents_);
    const T* values = sdk::elements_of<T>(launch, mend_.values_slot);
    T* output = sdk::elements_of<T>(launch, mend_.output_slot);
    workers_.share(count / row * blocks, 16 * count, [&](Tasks& tasks) {
      constexpr Count run = 256 / sizeof(T);
      const Scratch sums(run * sizeof(T));
      while (const auto task = tasks.next()) {
        const Count begin = *task / blocks * row + *task % blocks * block_length;
        const Count end = std::min(begin + block_length, (*task / blocks + 1) * row);
        std::copy(values + begin, values + end, output + begin);
        for (Count at = begin; at < end; ++at) {
          if (!std::isnan(values[at])) continue;
          // The vector loop overruns, which the source's last elements have no room for.
          if (offsets.empty() || at + run + overrun_bytes > count) {
            output[at] = sum<T>(launch, at);
            continue;
          }
          const T* window =
              sdk::elements_of<T>(launch, mend_.source_slot) + source_address(at, extents_);
          const Count length = std::min(run, end - at);
          loops().weighted_sum(dtype_)(sums.data(), window, offsets, weights.data(), length);
          for (Count k = 0; k < length; ++k) {
            if (std::isnan(values[at + k]))
              output[at + k] = reinterpret_cast<const T*>(sums.data())[k];
          }
          at += length - 1;
        }
      }
      return sdk::Trap{};
    });
  }

  Workers& workers_;
};

}  // namespace

RoutinePointer prepare_sosfilt(const flowrun_primitive& primitive, Workers& workers) {
  const auto& filter = sdk::detail_of<flowrun_sosfilt>(primitive);
  return std::make_unique<Sosfilt>(filter, primitive.slots[filter.input_slot].dtype, workers);
}

RoutinePointer prepare_peaks(const flowrun_primitive& primitive, Workers& /*workers*/) {
  return std::make_unique<sdk::reference::Peaks>(sdk::detail_of<flowrun_peaks>(primitive),
                                                 primitive.slots);
}

RoutinePointer prepare_mend(const flowrun_primitive& primitive, Workers& workers) {
  return std::make_unique<Mend>(primitive, workers);
}

}  // namespace flowrun::eigen
