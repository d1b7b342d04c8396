// The stencil primitive, tap by tap.
#pragma once

#include <flowrun/evaluator.hpp>

namespace flowrun::sdk::reference {

// The index that a border puts in the place of `index`, or -1 for the constant.
inline int64_t inside(int64_t index, int64_t extent, flowrun_border border) {
  if (index >= 0 && index < extent) return index;
  const auto within = [index](int64_t period) { return (index % period + period) % period; };
  switch (border) {
    case FLOWRUN_BORDER_REFLECT:
      return std::min(within(2 * extent), 2 * extent - 1 - within(2 * extent));
    case FLOWRUN_BORDER_MIRROR:
      if (extent == 1) return 0;
      return std::min(within(2 * extent - 2), 2 * extent - 2 - within(2 * extent - 2));
    case FLOWRUN_BORDER_NEAREST: return index < 0 ? 0 : extent - 1;
    case FLOWRUN_BORDER_WRAP: return within(extent);
    default: return -1;
  }
}

class Stencil : public Routine {
 public:
  explicit Stencil(const flowrun_stencil& stencil)
      : source_(*stencil.source),
        result_(*stencil.result),
        stencil_(stencil),
        dtype_(source_.dtype_of(stencil.source_value)) {
    if (stencil.filter > FLOWRUN_FILTER_RANK) throw Refused("this filter is unknown here");
    int64_t box_size = 1;
    for (const flowrun_window& window : copy_of(stencil.windows, source_.rank())) {
      if (window.border > FLOWRUN_BORDER_WRAP) throw Refused("this border is unknown here");
      windows_.push_back({window.taps, window.first, window.border});
      weights_.push_back(window.weights == nullptr ? std::vector{1.0}
                                                   : copy_of(window.weights, window.taps));
      box_size *= window.taps;
    }
    if (stencil.filter == FLOWRUN_FILTER_SEPARABLE) return;
    has_box_slot_ = stencil.box == nullptr && stencil.filter == FLOWRUN_FILTER_WEIGHTED;
    box_ = stencil.box == nullptr ? std::vector(box_size, 1.0) : copy_of(stencil.box, box_size);
  }

  Trap run(const flowrun_launch& launch) override {
    Array array = {source_.extents, {}};
    Evaluator source(source_, launch);
    source.for_each([&](int64_t) { array.values.push_back(source.take(stencil_.source_value)); });
    if (stencil_.filter == FLOWRUN_FILTER_SEPARABLE) {
      for (size_t axis = 0; axis < source_.rank(); ++axis) array = filter_along(axis, array);
    } else {
      array = filter(array, result_.extents, windows_, box_weights(launch));
    }
    const flowrun_store store = stencil_.store;
    const HostSlot output(launch, store.slot, result_.dtype_of(store.value));
    Evaluator result(result_, launch, array.values);
    return result.for_each([&](int64_t at) { output.set(at, result.take(store.value)); });
  }

 private:
  struct Array {
    std::vector<int64_t> extents;
    std::vector<flowrun_scalar> values;
  };
  struct Window {
    int64_t taps = 1;
    int64_t first = 0;
    flowrun_border border = FLOWRUN_BORDER_NEAREST;
  };
  struct Tap {
    flowrun_scalar value;
    double weight;
  };

  std::vector<double> box_weights(const flowrun_launch& launch) const {
    std::vector<double> weights = box_;
    if (!has_box_slot_) return weights;
    const HostSlot slot(launch, stencil_.box_slot, dtype_);
    int64_t place = 0;
    for (double& weight : weights) weight = real_of(slot.get(place++), dtype_);
    return weights;
  }

  Array filter_along(size_t axis, const Array& array) const {
    std::vector<Window> windows(source_.rank());
    windows[axis] = windows_[axis];
    std::vector<int64_t> extents = array.extents;
    extents[axis] = result_.extents[axis];
    return filter(array, extents, windows, weights_[axis]);
  }

  Array filter(const Array& array, const std::vector<int64_t>& extents,
               const std::vector<Window>& windows, const std::vector<double>& weights) const {
    std::vector<int64_t> box;
    box.reserve(windows.size());
    for (const Window& window : windows) box.push_back(window.taps);
    Array filtered = {extents, {}};
    std::vector<int64_t> index(extents.size());
    std::vector<int64_t> tap(extents.size());
    std::vector<Tap> taps;
    do {
      taps.clear();
      for (const double weight : weights) {
        if (weight != 0 || stencil_.filter == FLOWRUN_FILTER_SEPARABLE) {
          taps.push_back({value_at(array, windows, index, tap), weight});
        }
        advance(tap, box);
      }
      filtered.values.push_back(combine(taps));
    } while (advance(index, extents));
    return filtered;
  }

  flowrun_scalar value_at(const Array& array, const std::vector<Window>& windows,
                          const std::vector<int64_t>& index,
                          const std::vector<int64_t>& tap) const {
    int64_t position = 0;
    for (size_t axis = 0; axis < index.size(); ++axis) {
      const int64_t at = inside(index[axis] + windows[axis].first + tap[axis], array.extents[axis],
                                windows[axis].border);
      if (at < 0) return stencil_.outside;
      position = position * array.extents[axis] + at;
    }
    return array.values[position];
  }

  flowrun_scalar combine(std::vector<Tap>& taps) const {
    if (stencil_.filter == FLOWRUN_FILTER_SEPARABLE || stencil_.filter == FLOWRUN_FILTER_WEIGHTED) {
      double sum = 0;
      for (const Tap& tap : taps) sum += tap.weight * real_of(tap.value, dtype_);
      return rounded(sum, dtype_);
    }
    std::sort(taps.begin(), taps.end(),
              [&](const Tap& a, const Tap& b) { return sorts_before(a.value, b.value, dtype_); });
    const flowrun_scalar last = taps.at(taps.size() - 1).value;
    if (stencil_.filter == FLOWRUN_FILTER_MAX || is_nan(last, dtype_)) return last;
    return taps.at(stencil_.filter == FLOWRUN_FILTER_MIN ? 0 : stencil_.order).value;
  }

  Program source_;
  Program result_;
  flowrun_stencil stencil_;  // but for its pointers
  flowrun_dtype dtype_;
  std::vector<Window> windows_;
  std::vector<std::vector<double>> weights_;
  std::vector<double> box_;
  bool has_box_slot_ = false;
};

}  // namespace flowrun::sdk::reference
