// The primitives that walk along a signal or a window: sosfilt, peaks and mend.
#pragma once

#include <flowrun/numerics.h>

#include <flowrun/evaluator.hpp>
#include <numeric>
#include <tuple>

namespace flowrun::sdk {

// The first bound element of a slot in host memory.
template <class T>
T* elements_of(const flowrun_launch& launch, uint32_t slot) {
  return static_cast<T*>(launch.bindings[slot].buffer) + launch.bindings[slot].offset;
}

// Calls `action` with a zero of the float type.
template <class Action>
decltype(auto) with_float(flowrun_dtype dtype, const Action& action) {
  return dtype == FLOWRUN_FLOAT32 ? action(float{}) : action(double{});
}

namespace reference {

class Sosfilt : public Routine {
 public:
  Sosfilt(const flowrun_sosfilt& filter, const flowrun_slot* slots)
      : filter_(filter), dtype_(slots[filter.input_slot].dtype) {}

  Trap run(const flowrun_launch& launch) override {
    const HostSlot input(launch, filter_.input_slot, dtype_);
    const HostSlot output(launch, filter_.output_slot, dtype_);
    const int64_t inner = filter_.inner;
    double* states = elements_of<double>(launch, filter_.final_slot);
    std::copy_n(elements_of<double>(launch, filter_.initial_slot),
                filter_.outer * filter_.sections * 2 * inner, states);
    for (int64_t line = 0; line < filter_.outer * inner; ++line) {
      for (int64_t step = 0; step < filter_.length; ++step) {
        const int64_t index = filter_.backward != 0 ? filter_.length - 1 - step : step;
        const int64_t place = (line / inner * filter_.length + index) * inner + line % inner;
        double x = real_of(input.get(place), dtype_);
        for (int64_t section = 0; section < filter_.sections; ++section) {
          const double* c = elements_of<double>(launch, filter_.sections_slot) + 6 * section;
          double* s =
              states + (line / inner * filter_.sections + section) * 2 * inner + line % inner;
          const double y = c[0] * x + s[0];
          s[0] = c[1] * x - c[4] * y + s[inner];
          s[inner] = c[2] * x - c[5] * y;
          x = y;
        }
        output.set(place, rounded(x, dtype_));
      }
    }
    return {};
  }

 private:
  flowrun_sosfilt filter_;
  flowrun_dtype dtype_;
};

class Peaks : public Routine {
 public:
  Peaks(const flowrun_peaks& peaks, const flowrun_slot* slots)
      : peaks_(peaks), dtype_(slots[peaks.signal_slot].dtype) {
    if (peaks.kind > FLOWRUN_PEAKS_WIDTHS) throw Refused("this measure of peaks is unknown here");
  }

  Trap run(const flowrun_launch& launch) override {
    with_float(dtype_, [&]<class T>(T) {
      const T* x = elements_of<T>(launch, peaks_.signal_slot);
      if (peaks_.kind == FLOWRUN_PEAKS_PLATEAUS) {
        return find_plateaus(x, elements_of<int64_t>(launch, peaks_.output_slot));
      }
      const bool* is_peak = elements_of<bool>(launch, peaks_.peaks_slot);
      if (peaks_.kind == FLOWRUN_PEAKS_SPACED) {
        return space_out(x, is_peak, elements_of<bool>(launch, peaks_.output_slot));
      }
      T* output = elements_of<T>(launch, peaks_.output_slot);
      for (int64_t i = 0; i < peaks_.length; ++i) output[i] = is_peak[i] ? measure(x, i) : 0;
    });
    return {};
  }

 private:
  template <class T>
  void find_plateaus(const T* x, int64_t* sizes) const {
    std::fill_n(sizes, peaks_.length, 0);
    for (int64_t first = 1, end = 0; first < peaks_.length - 1; first = end) {
      end = first + 1;
      while (end < peaks_.length - 1 && x[end] == x[first]) ++end;
      if (x[first - 1] < x[first] && x[end] < x[first]) sizes[(first + end - 1) / 2] = end - first;
    }
  }

  template <class T>
  void space_out(const T* x, const bool* is_peak, bool* remains) const {
    std::copy_n(is_peak, peaks_.length, remains);
    std::vector<int64_t> order;
    for (int64_t i = 0; i < peaks_.length; ++i) {
      if (is_peak[i]) order.push_back(i);
    }
    std::sort(order.begin(), order.end(),
              [&](int64_t a, int64_t b) { return std::tie(x[a], a) > std::tie(x[b], b); });
    for (const int64_t peak : order) {
      if (!remains[peak]) continue;
      std::fill(remains + std::max<int64_t>(peak - peaks_.reach + 1, 0), remains + peak, false);
      std::fill(remains + peak + 1, remains + std::min(peak + peaks_.reach, peaks_.length), false);
    }
  }

  template <class T>
  T measure(const T* x, int64_t peak) const {
    const auto base = [&](int64_t step) {
      int64_t lowest = peak;
      for (int64_t i = peak;
           i >= 0 && i < peaks_.length && (i - peak) * step <= peaks_.reach && x[i] <= x[peak];
           i += step) {
        if (x[i] < x[lowest]) lowest = i;
      }
      return lowest;
    };
    const int64_t left = base(-1);
    const int64_t right = base(1);
    const T prominence = x[peak] - std::max(x[left], x[right]);
    if (peaks_.kind == FLOWRUN_PEAKS_PROMINENCES) return prominence;
    const T level = x[peak] - prominence * static_cast<T>(peaks_.depth);
    const auto reach = [&](int64_t step, int64_t end) {
      int64_t i = peak;
      while (i != end && level < x[i]) i += step;
      const T beyond = x[i] < level ? (level - x[i]) / (x[i - step] - x[i]) : 0;
      return static_cast<T>((i - peak) * step) - beyond;
    };
    return reach(-1, left) + reach(1, right);
  }

  flowrun_peaks peaks_;
  flowrun_dtype dtype_;
};

class Mend : public Routine {
 public:
  Mend(const flowrun_mend& mend, const flowrun_slot* slots)
      : mend_(mend),
        extents_(copy_of(mend.extents, mend.rank)),
        source_extents_(copy_of(mend.source_extents, mend.rank)),
        dtype_(slots[mend.values_slot].dtype) {
    for (size_t axis = 0; axis < mend.rank; ++axis) {
      taps_.push_back(source_extents_[axis] - extents_[axis] + 1);
    }
  }

  Trap run(const flowrun_launch& launch) override {
    with_float(dtype_, [&]<class T>(T) {
      const T* values = elements_of<T>(launch, mend_.values_slot);
      T* output = elements_of<T>(launch, mend_.output_slot);
      for (int64_t at = 0; at < product(extents_); ++at) {
        output[at] = std::isnan(values[at]) ? sum<T>(launch, at) : values[at];
      }
    });
    return {};
  }

 protected:
  static int64_t product(const std::vector<int64_t>& extents) {
    return std::accumulate(extents.begin(), extents.end(), int64_t{1}, std::multiplies());
  }

  // Of the index that has this position among those extents.
  int64_t source_address(int64_t position, const std::vector<int64_t>& extents) const {
    int64_t address = 0;
    int64_t stride = 1;
    for (size_t axis = extents.size(); axis-- > 0; position /= extents[axis]) {
      address += position % extents[axis] * stride;
      stride *= source_extents_[axis];
    }
    return address;
  }

  template <class T>
  T sum(const flowrun_launch& launch, int64_t position) const {
    const T* window =
        elements_of<T>(launch, mend_.source_slot) + source_address(position, extents_);
    const T* weights = elements_of<T>(launch, mend_.weights_slot);
    double total = 0;
    for (int64_t tap = 0; tap < product(taps_) && !std::isnan(total); tap += taps_.back()) {
      const T* row = window + source_address(tap, taps_);
      for (int64_t k = 0; k < taps_.back(); ++k) {
        if (weights[tap + k] != 0) total += static_cast<double>(weights[tap + k]) * row[k];
      }
    }
    return static_cast<T>(total);
  }

  flowrun_mend mend_;
  std::vector<int64_t> extents_, source_extents_, taps_;
  flowrun_dtype dtype_;
};

}  // namespace reference
}  // namespace flowrun::sdk
