// sosfilt, peaks, mend and backproject. Peaks follow the data from branch to branch, so the SDK's
// loops serve.
#include <algorithm>
#include <flowrun/reference/signals.hpp>
#include <numeric>

#include "numerics/loops.hpp"
#include "primitives/routines.hpp"
#include "scratch.hpp"

namespace flowrun::eigen {
namespace {

/// Where lines are too few to fill the lanes, each is cut into pieces. The filter is linear, so the
/// states after a piece are what it makes from rest, plus a matrix times the states before it.
class Sosfilt : public sdk::Routine {
 public:
  Sosfilt(const flowrun_sosfilt& filter, flowrun_dtype dtype, Workers& workers)
      : filter_(filter), dtype_(dtype), workers_(workers) {}

  sdk::Trap run(const flowrun_launch& launch) override {
    const Count length = filter_.length;
    const Count pieces =
        std::min(workers_.threads_for(cost()) * most_lanes / lines_, length / 1024);
    const Count piece = pieces < 4 ? 0 : length / pieces;
    std::vector<double> states(lines_ * order_);
    each_state(launch, filter_.initial_slot, [&](Count at, double kept) { states[at] = kept; });
    if (piece > 0) {
      std::vector<double> between(states.size() * pieces);
      filter(launch, {0, piece, pieces}, between, false);
      chain(transition(launch, piece), pieces, states, between);
      filter(launch, {0, piece, pieces}, between, true);
    }
    if (piece * pieces < length)
      filter(launch, {piece * pieces, length - piece * pieces, 1}, states, true);
    each_state(launch, filter_.final_slot, [&](Count at, double& kept) { kept = states[at]; });
    return {};
  }

 private:
  /// Of each line, from step `first` on in the filter's direction.
  struct Pieces {
    Count first, length, count;
  };

  [[nodiscard]] Count cost() const { return lines_ * filter_.length * 2 * order_; }

  [[nodiscard]] std::span<const double> sections(const flowrun_launch& launch) const {
    return {sdk::elements_of<double>(launch, filter_.sections_slot),
            static_cast<std::size_t>(3 * order_)};
  }

  /// Calls `action` with each state's place in [lines, order], and its element of the slot.
  template <class Action>
  void each_state(const flowrun_launch& launch, std::uint32_t slot, const Action& action) const {
    for (Count line = 0; line < lines_; ++line) {
      double* kept = sdk::elements_of<double>(launch, slot) + start_of(line, order_);
      for (Count k = 0; k < order_; ++k) action(line * order_ + k, kept[k * filter_.inner]);
    }
  }

  [[nodiscard]] Count start_of(Count line, Count length) const {
    return line / filter_.inner * length * filter_.inner + line % filter_.inner;
  }

  /// `states` is [lines, pieces, order], and goes from the start of each piece to its end.
  void filter(const flowrun_launch& launch, const Pieces& pieces, std::vector<double>& states,
              bool writes) const {
    const Count total = lines_ * pieces.count;
    const Count share = divide_up(1024, pieces.length) * most_lanes;
    workers_.each(divide_up(total, share), total * pieces.length * 2 * order_, [&](Count task) {
      std::vector<double> lanes(order_ * most_lanes);
      for (Count first = task * share; first < std::min(total, (task + 1) * share);
           first += most_lanes) {
        Lines lines{.step = filter_.inner, .length = pieces.length};
        for (Count lane = 0; lane < most_lanes; ++lane) {
          const Count item = std::min(first + lane, total - 1);
          const Count step = pieces.first + item % pieces.count * pieces.length;
          const Count index = filter_.backward != 0 ? filter_.length - step - pieces.length : step;
          lines.starts[lane] =
              start_of(item / pieces.count, filter_.length) + index * filter_.inner;
          for (Count k = 0; k < order_; ++k)
            lanes[k * most_lanes + lane] = states[item * order_ + k];
        }
        loops().numerics(dtype_).filter(
            {bound(launch, filter_.input_slot, width_of(dtype_)),
             writes ? bound(launch, filter_.output_slot, width_of(dtype_)) : nullptr, lines,
             filter_.backward != 0, sections(launch), lanes.data()});
        for (Count lane = 0; lane < std::min(most_lanes, total - first); ++lane) {
          for (Count k = 0; k < order_; ++k)
            states[(first + lane) * order_ + k] = lanes[k * most_lanes + lane];
        }
      }
    });
  }

  /// Row j is what state j alone becomes in that many steps. Most filters have forgotten it long
  /// before, and it is dropped before it can become a denormal, which is slow.
  [[nodiscard]] std::vector<double> transition(const flowrun_launch& launch, Count steps) const {
    constexpr Count block = 128;
    const std::array<double, block * most_lanes> silence{};
    Lines lines{.step = most_lanes};
    std::iota(lines.starts.begin(), lines.starts.end(), 0);
    std::vector<double> matrix(order_ * order_);
    for (Count first = 0; first < order_; first += most_lanes) {
      const Count count = std::min(most_lanes, order_ - first);
      std::vector<double> lanes(order_ * most_lanes);
      for (Count lane = 0; lane < count; ++lane) lanes[(first + lane) * most_lanes + lane] = 1;
      const auto is_forgotten = [](double state) { return std::abs(state) < 1e-200; };
      for (Count done = 0; done < steps && !std::ranges::all_of(lanes, is_forgotten);
           done += block) {
        lines.length = std::min(block, steps - done);
        loops()
            .numerics(FLOWRUN_FLOAT64)
            .filter({silence.data(), nullptr, lines, false, sections(launch), lanes.data()});
        std::replace_if(lanes.begin(), lanes.end(), is_forgotten, 0.0);
      }
      for (Count at = 0; at < count * order_; ++at) {
        matrix[first * order_ + at] = lanes[at % order_ * most_lanes + at / order_];
      }
    }
    return matrix;
  }

  /// `between` has what each piece makes from rest, and gets its true start. `states` goes past
  /// them.
  void chain(const std::vector<double>& matrix, Count pieces, std::vector<double>& states,
             std::vector<double>& between) const {
    for (Count item = 0; item < lines_ * pieces; ++item) {
      double* before = &states[item / pieces * order_];
      double* after = &between[item * order_];
      for (Count j = 0; j < order_; ++j) {
        // No section reaches the ones before it.
        for (Count k = j / 2 * 2; k < order_; ++k) after[k] += matrix[j * order_ + k] * before[j];
      }
      std::swap_ranges(before, before + order_, after);
    }
  }

  flowrun_sosfilt filter_;
  flowrun_dtype dtype_;
  Workers& workers_;
  Count lines_ = filter_.outer * filter_.inner;
  Count order_ = 2 * filter_.sections;  ///< how many states a line has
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

class BackProject : public sdk::Routine {
 public:
  BackProject(const flowrun_backproject& back, flowrun_dtype dtype, Workers& workers)
      : back_(back), dtype_(dtype), workers_(workers) {}

  sdk::Trap run(const flowrun_launch& launch) override {
    const BackProjection back_project = loops().back_projection(dtype_);
    const Count rows = loops().vector_bytes / width_of(dtype_) / 2;
    const Count bands = divide_up(back_.side, rows);
    const Count pixels = back_.side * back_.side;
    workers_.each(back_.slices * bands, back_.slices * pixels * back_.angles, [&](Count task) {
      const auto of_slice = [&](std::uint32_t slot, Count elements) {
        return bound(launch, slot, width_of(dtype_)) + task / bands * elements * width_of(dtype_);
      };
      back_project({back_, of_slice(back_.projections_slot, back_.angles * (back_.width + 1)),
                    of_slice(back_.directions_slot, 0), of_slice(back_.centers_slot, 1),
                    of_slice(back_.output_slot, pixels), task % bands * rows});
    });
    return {};
  }

 private:
  flowrun_backproject back_;
  flowrun_dtype dtype_;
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

RoutinePointer prepare_backproject(const flowrun_primitive& primitive, Workers& workers) {
  const auto& back = sdk::detail_of<flowrun_backproject>(primitive);
  return std::make_unique<BackProject>(back, primitive.slots[back.output_slot].dtype, workers);
}

}  // namespace flowrun::eigen
