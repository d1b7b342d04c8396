// The primitives on whole images, each straight from its definition: label, distance, watershed.
#pragma once

#include <cmath>
#include <flowrun/evaluator.hpp>
#include <flowrun/images.hpp>
#include <set>

namespace flowrun::sdk::reference {

class Label : public Routine {
 public:
  Label(const flowrun_label& label, const flowrun_slot* slots)
      : label_(label), dtype_(slots[label.input_slot].dtype) {
    require_known(dtype_);
  }

  Trap run(const flowrun_launch& launch) override {
    for (int64_t image = 0; image < label_.images.count; ++image) {
      label_image(launch, image * image_size(label_.images));
    }
    return {};
  }

 private:
  void label_image(const flowrun_launch& launch, int64_t first) const {
    const HostSlot input(launch, label_.input_slot, dtype_);
    const HostSlot output(launch, label_.output_slot, FLOWRUN_INT32);
    const Neighbourhood neighbourhood(label_.images, label_.neighbours);
    const int64_t size = image_size(label_.images);
    std::vector<bool> seen(size);
    uint32_t number = 0;
    for (int64_t seed = 0; seed < size; ++seed) {
      const flowrun_scalar value = input.get(first + seed);
      if (value == 0) output.set(first + seed, 0);
      if (value == 0 || seen[seed]) continue;
      std::vector<int64_t> object{seed};
      seen[seed] = true;
      for (size_t next = 0; next < object.size(); ++next) {
        neighbourhood.for_each(object[next], [&](int64_t other) {
          if (seen[other] || input.get(first + other) != value) return;
          seen[other] = true;
          object.push_back(other);
        });
      }
      flowrun_scalar result = ++number;
      if (label_.marks_slot != FLOWRUN_NONE) {
        const HostSlot marks(launch, label_.marks_slot, FLOWRUN_BOOL);
        result = 0;
        for (const int64_t member : object) result += marks.get(first + member);
      }
      for (const int64_t member : object) output.set(first + member, result);
    }
  }

  flowrun_label label_;
  flowrun_dtype dtype_;
};

class Distance : public Routine {
 public:
  explicit Distance(const flowrun_distance& distance) : distance_(distance) {}

  Trap run(const flowrun_launch& launch) override {
    const flowrun_images& images = distance_.images;
    const HostSlot input(launch, distance_.input_slot, FLOWRUN_BOOL);
    const HostSlot output(launch, distance_.output_slot, FLOWRUN_FLOAT64);
    const int64_t count = images.count * image_size(images);
    std::vector<double> squares(count);
    for (int64_t at = 0; at < count; ++at) squares[at] = input.get(at) != 0 ? HUGE_VAL : 0;
    squares = spread(squares, images.columns, 1, distance_.spacing[2]);
    squares = spread(squares, images.rows, images.columns, distance_.spacing[1]);
    squares = spread(squares, images.depth, images.rows * images.columns, distance_.spacing[0]);
    for (int64_t at = 0; at < count; ++at) {
      output.set(at, rounded(std::sqrt(squares[at]), FLOWRUN_FLOAT64));
    }
    return {};
  }

 private:
  // The least sum of a square and the squared way to it, along one axis.
  static std::vector<double> spread(const std::vector<double>& squares, int64_t length,
                                    int64_t stride, double spacing) {
    std::vector<double> least(squares.size(), HUGE_VAL);
    for (int64_t at = 0; at < static_cast<int64_t>(squares.size()); ++at) {
      const int64_t own = at / stride % length;
      for (int64_t steps = 0; steps < length; ++steps) {
        const double way = static_cast<double>(steps) * spacing;
        if (way * way >= least[at]) break;
        for (const int64_t step : {-steps, steps}) {
          if (own + step < 0 || own + step >= length) continue;
          least[at] = std::min(least[at], squares[at + step * stride] + way * way);
        }
      }
    }
    return least;
  }

  flowrun_distance distance_;
};

class Watershed : public Routine {
 public:
  Watershed(const flowrun_watershed& watershed, const flowrun_slot* slots)
      : watershed_(watershed), dtype_(slots[watershed.heights_slot].dtype) {}

  Trap run(const flowrun_launch& launch) override {
    const HostSlot heights(launch, watershed_.heights_slot, dtype_);
    const HostSlot markers(launch, watershed_.markers_slot, FLOWRUN_INT32);
    const HostSlot output(launch, watershed_.output_slot, FLOWRUN_INT32);
    const Neighbourhood neighbourhood(watershed_.images, watershed_.neighbours);
    const uint64_t wall = dtype_ == FLOWRUN_UINT32 ? UINT32_MAX : UINT64_MAX;
    const int64_t size = image_size(watershed_.images);
    std::set<std::tuple<uint64_t, int64_t, int64_t>> reached;  // level, steps, position
    for (int64_t at = 0; at < watershed_.images.count * size; ++at) {
      output.set(at, markers.get(at));
      if (markers.get(at) != 0) reached.emplace(heights.get(at), 0, at);
    }
    while (!reached.empty()) {
      const uint64_t level = std::get<0>(*reached.begin());
      const int64_t steps = std::get<1>(*reached.begin());
      const int64_t at = std::get<2>(*reached.begin());
      reached.erase(reached.begin());
      neighbourhood.for_each(at % size, [&](int64_t within) {
        const int64_t other = at - at % size + within;
        const uint64_t height = heights.get(other);
        if (output.get(other) != 0 || height == wall) return;
        output.set(other, output.get(at));
        reached.emplace(std::max(height, level), height > level ? 0 : steps + 1, other);
      });
    }
    return {};
  }

 private:
  flowrun_watershed watershed_;
  flowrun_dtype dtype_;
};

}  // namespace flowrun::sdk::reference
