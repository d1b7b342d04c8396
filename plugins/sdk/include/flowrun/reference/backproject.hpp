// Back-projection, a pixel at a time and in float64.
#pragma once

#include <flowrun/reference/signals.hpp>

namespace flowrun::sdk::reference {

class BackProject : public Routine {
 public:
  BackProject(const flowrun_backproject& back, const flowrun_slot* slots)
      : back_(back), dtype_(slots[back.output_slot].dtype) {}

  Trap run(const flowrun_launch& launch) override {
    with_float(dtype_, [&]<class T>(T) {
      for (int64_t at = 0; at < back_.slices * back_.side * back_.side; ++at) {
        elements_of<T>(launch, back_.output_slot)[at] = static_cast<T>(pixel<T>(launch, at));
      }
    });
    return {};
  }

 private:
  template <class T>
  double pixel(const flowrun_launch& launch, int64_t at) const {
    const int64_t slice = at / back_.side / back_.side;
    const int64_t down = at / back_.side % back_.side - back_.side / 2;
    const int64_t across = at % back_.side - back_.side / 2;
    double sum = 0;
    for (int64_t angle = 0; angle < back_.angles; ++angle) {
      const T* direction = elements_of<T>(launch, back_.directions_slot) + 2 * angle;
      const double position = elements_of<T>(launch, back_.centers_slot)[slice] -
                              static_cast<double>(down) * direction[1] +
                              static_cast<double>(across) * direction[0];
      if (!(position >= 0 && position <= static_cast<double>(back_.width - 1))) continue;
      const T* near = elements_of<T>(launch, back_.projections_slot) +
                      (slice * back_.angles + angle) * (back_.width + 1) +
                      static_cast<int64_t>(position);
      const double beyond = position - std::floor(position);
      sum +=
          back_.nearest != 0 ? near[beyond > 0.5 ? 1 : 0] : near[0] + (near[1] - near[0]) * beyond;
    }
    return sum;
  }

  flowrun_backproject back_;
  flowrun_dtype dtype_;
};

}  // namespace flowrun::sdk::reference
