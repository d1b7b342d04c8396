// distance: squared distances along each row, and then their least sums along each other axis.
//
// A search of the nearby rows settles most columns, many at a time. Those that lie far from the
// background get the lower envelope of parabolas (Felzenszwalb and Huttenlocher), in linear time.
#include <algorithm>
#include <flowrun/images.hpp>
#include <vector>

#include "distances.hpp"
#include "primitives/routines.hpp"
#include "scratch.hpp"

namespace flowrun::eigen {
namespace {

/// Replaces each square of a line by the least sum of one and the squared way to it.
template <class Square>
class LowerEnvelope {
 public:
  LowerEnvelope(Count length, double spacing) : spacing_(spacing), parabolas_(length + 1) {}

  void apply(std::span<Square> line) {
    const double weight = spacing_ * spacing_;
    Parabola* const first = parabolas_.data();
    Parabola* end = first;
    for (Count place = 0; place < std::ssize(line); ++place) {
      if (line[place] >= no_square<Square>) continue;
      const auto at = static_cast<double>(place);
      double from = -HUGE_VAL;
      for (; end != first; --end) {
        const Parabola& last = end[-1];
        const double rise = static_cast<double>(line[place]) - last.square;
        from = (rise / (weight * (at - last.place)) + at + last.place) / 2;
        if (from > last.from) break;
      }
      *end++ = {at, static_cast<double>(line[place]), from};
    }
    if (end == first) return;
    end->from = HUGE_VAL;
    const Parabola* lowest = first;
    for (Count place = 0; place < std::ssize(line); ++place) {
      const auto at = static_cast<double>(place);
      while (lowest[1].from < at) ++lowest;
      const double way = (at - lowest->place) * spacing_;
      line[place] = static_cast<Square>(lowest->square + way * way);
    }
  }

 private:
  struct Parabola {
    double place;
    double square;
    double from;  ///< where it becomes the lowest
  };

  double spacing_;
  std::vector<Parabola> parabolas_;
};

template <class Square>
class Distance : public sdk::Routine {
 public:
  Distance(const flowrun_distance& distance, flowrun_dtype dtype, Workers& workers)
      : distance_(distance),
        columns_(distance.images.columns),
        groups_(divide_up(columns_, distance_lanes)),
        // An odd number of groups keeps the rows of a column in different sets of the cache.
        pitch_(((groups_ + 1) | 1) * distance_lanes),
        lines_(distance.images.count * distance.images.depth * distance.images.rows),
        loops_(loops().distances(dtype)),
        workers_(workers) {}

  sdk::Trap run(const flowrun_launch& launch) override {
    const flowrun_images& images = distance_.images;
    const bool is_volume = images.depth > 1;
    const Scratch memory((is_volume ? 2 : 1) * lines_ * pitch_ * Count{sizeof(Square)});
    auto* const in_rows = reinterpret_cast<Square*>(memory.data());
    auto* const output = elements_of<double>(launch, distance_.output_slot);
    const auto* const mask = elements_of<std::uint8_t>(launch, distance_.input_slot);
    share_lines([&](Count first, Count end) {
      const Scratch room(4 * columns_ + 8);
      for (Count line = first; line < end; ++line) {
        loops_.squares_in_row(in_rows + line * pitch_, mask + line * columns_, columns_,
                              distance_.spacing[2], room.data());
      }
    });
    if (is_volume) {
      Square* const in_planes = in_rows + lines_ * pitch_;
      spread({images.rows, 1, distance_.spacing[1], in_rows, in_planes, nullptr});
      spread({images.depth, images.rows, distance_.spacing[0], in_planes, nullptr, output});
    } else {
      spread({images.rows, 1, distance_.spacing[1], in_rows, nullptr, output});
    }
    return {};
  }

 private:
  /// The work along one axis. The last one writes distances in place of squares.
  struct Pass {
    Count length;
    Count stride;  ///< in lines
    double spacing;
    const Square* from;
    Square* squares;
    double* distances;
  };

  void share_lines(const std::function<void(Count, Count)>& task) {
    const Count part = divide_up(1 << 16, columns_);
    workers_.each(divide_up(lines_, part), 8 * lines_ * columns_, [&](Count number) {
      task(number * part, std::min(lines_, (number + 1) * part));
    });
  }

  void spread(const Pass& pass) {
    // A sheet is the lines that differ only along the pass's axis.
    std::vector<std::atomic<bool>> is_far(lines_ / pass.length * groups_);
    share_lines([&](Count first, Count end) {
      for (Count line = first; line < end; ++line) {
        const Count place = line / pass.stride % pass.length;
        const Count sheet = line / pass.stride / pass.length * pass.stride + line % pass.stride;
        loops_.search_row({pass.from + line * pitch_, columns_, pass.stride * pitch_, place,
                           pass.length - 1 - place, pass.spacing, &is_far[sheet * groups_],
                           pass.squares == nullptr ? nullptr : pass.squares + line * pitch_,
                           pass.distances == nullptr ? nullptr : pass.distances + line * columns_});
      }
    });
    std::vector<Count> far;
    for (Count group = 0; group < std::ssize(is_far); ++group) {
      if (is_far[group]) far.push_back(group);
    }
    if (far.empty()) return;
    const Count cost = 30 * std::ssize(far) * distance_lanes * pass.length;
    workers_.share(std::ssize(far), cost, [&](Tasks& tasks) {
      LowerEnvelope<Square> envelope(pass.length, pass.spacing);
      std::vector<Square> columns(std::min(distance_lanes, columns_) * (pass.length + 16));
      while (const auto task = tasks.next()) spread_far(pass, far[*task], envelope, columns);
      return sdk::Trap{};
    });
  }

  void spread_far(const Pass& pass, Count group, LowerEnvelope<Square>& envelope,
                  std::span<Square> columns) const {
    const Count sheet = group / groups_;
    const Count first_line = sheet / pass.stride * pass.stride * pass.length + sheet % pass.stride;
    const Count column = group % groups_ * distance_lanes;
    const Count lanes = std::min(distance_lanes, columns_ - column);
    const Count pitch = pass.length + 16;
    for (Count place = 0; place < pass.length; ++place) {
      const Square* row = pass.from + (first_line + place * pass.stride) * pitch_ + column;
      for (Count lane = 0; lane < lanes; ++lane) columns[lane * pitch + place] = row[lane];
    }
    for (Count lane = 0; lane < lanes; ++lane) {
      envelope.apply(columns.subspan(lane * pitch, pass.length));
    }
    for (Count place = 0; place < pass.length; ++place) {
      const Count line = first_line + place * pass.stride;
      if (pass.distances != nullptr) {
        double* row = pass.distances + line * columns_ + column;
        for (Count lane = 0; lane < lanes; ++lane) {
          row[lane] = distance_of(columns[lane * pitch + place]);
        }
      } else {
        Square* row = pass.squares + line * pitch_ + column;
        for (Count lane = 0; lane < distance_lanes; ++lane) {
          row[lane] = lane < lanes ? columns[lane * pitch + place] : 0;
        }
      }
    }
  }

  flowrun_distance distance_;
  Count columns_;
  Count groups_;
  Count pitch_;
  Count lines_;
  DistanceLoops loops_;
  Workers& workers_;
};

}  // namespace

RoutinePointer prepare_distance(const flowrun_primitive& primitive, Workers& workers) {
  const auto& distance = sdk::detail_of<flowrun_distance>(primitive);
  if (sdk::has_small_squares(distance)) {
    return std::make_unique<Distance<std::int32_t>>(distance, FLOWRUN_INT32, workers);
  }
  return std::make_unique<Distance<double>>(distance, FLOWRUN_FLOAT64, workers);
}

}  // namespace flowrun::eigen
