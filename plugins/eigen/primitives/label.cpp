// label: a union-find over the runs of each row. Bands of rows are joined on their own, and then
// across their seams. The least run of a set is its root, so roots come in the order of numbering.
#include "primitives/label.hpp"

#include <algorithm>
#include <flowrun/images.hpp>
#include <numeric>
#include <vector>

#include "bundles.hpp"
#include "primitives/routines.hpp"
#include "runs.hpp"

namespace flowrun::eigen {
namespace {

constexpr Count label_cost_per_element = 4;

/// The arrays of one image.
struct LabelArrays {
  const std::byte* input;
  const std::uint8_t* marks;  ///< null where objects are numbered
  std::int32_t* output;
};

class Labeller {
 public:
  Labeller(const flowrun_label& label, flowrun_dtype dtype, Count bands, Workers& workers)
      : images_(label.images),
        neighbours_(label.neighbours),
        is_mask_(dtype == FLOWRUN_BOOL),
        width_(width_of(dtype)),
        lines_(images_.depth * images_.rows),
        bands_(std::min(bands, lines_)),
        ends_(lines_),
        workers_(workers) {}

  void label(const LabelArrays& arrays) {
    arrays_ = arrays;
    each_band([&](Count band) { find_band_runs(band); });
    Count runs = 0;
    for (Band& band : bands_) {
      band.first_run = runs;
      runs += std::ssize(band.runs);
    }
    sets_.resize(runs);
    each_band([&](Count band) {
      const auto first = sets_.begin() + bands_[band].first_run;
      std::iota(first, first + std::ssize(bands_[band].runs), bands_[band].first_run);
      for (Count line = first_line(band); line < first_line(band + 1); ++line) {
        join_line(band, line, false);
      }
    });
    const Count seam = images_.depth > 1 ? images_.rows + 1 : 1;
    for (Count band = 1; band < std::ssize(bands_); ++band) {
      const Count end = std::min(first_line(band) + seam, first_line(band + 1));
      for (Count line = first_line(band); line < end; ++line) join_line(band, line, true);
    }
    if (arrays.marks == nullptr) {
      number_sets();
    } else {
      count_marks();
    }
    each_band([&](Count band) { paint(band); });
  }

 private:
  struct Band {
    std::vector<Run> runs;
    Count first_run = 0;  ///< among those of all bands
  };

  struct Line {
    std::span<const Run> runs;
    Count first_run;
    Count first_element;
  };

  void each_band(const std::function<void(Count)>& task) {
    workers_.each(std::ssize(bands_), label_cost_per_element * sdk::image_size(images_), task);
  }

  [[nodiscard]] Count first_line(Count band) const { return lines_ * band / std::ssize(bands_); }

  [[nodiscard]] Line line_at(Count band, Count line) const {
    const Count start = line == first_line(band) ? 0 : ends_[line - 1];
    return {std::span(bands_[band].runs).subspan(start, ends_[line] - start),
            bands_[band].first_run + start, line * images_.columns};
  }

  /// For values other than bools, and for rows whose elements are no neighbours.
  template <class T>
  Run* find_equal_runs(const T* row, bool joins, Run* runs) const {
    for (std::int32_t end = 0; end < images_.columns;) {
      const std::int32_t start = end++;
      while (joins && end < images_.columns && row[end] == row[start]) ++end;
      if (row[start] != 0) *runs++ = {start, end};
    }
    return runs;
  }

  void find_band_runs(Count band) {
    const bool joins = (neighbours_ >> 12U & 1U) != 0;
    const Scratch room((images_.columns + 1) * Count{sizeof(Run)});
    auto* const found = reinterpret_cast<Run*>(room.data());
    std::vector<Run>& runs = bands_[band].runs;
    runs.clear();
    for (Count line = first_line(band); line < first_line(band + 1); ++line) {
      const std::byte* row = arrays_.input + line * images_.columns * width_;
      Run* end = found;
      if (is_mask_ && joins) {
        end = find_runs(reinterpret_cast<const std::uint8_t*>(row), images_.columns, found);
      } else {
        with_width(width_, [&]<class T>(T) {
          end = find_equal_runs(reinterpret_cast<const T*>(row), joins, found);
        });
      }
      runs.insert(runs.end(), found, end);
      ends_[line] = static_cast<std::int32_t>(runs.size());
    }
  }

  std::int32_t root_of(Count run) {
    while (sets_[run] != run) run = sets_[run] = sets_[sets_[run]];
    return static_cast<std::int32_t>(run);
  }

  /// With the earlier lines that are its neighbours: those of other bands, or those of its own.
  void join_line(Count band, Count line, bool across_seams) {
    const Line own = line_at(band, line);
    if (own.runs.empty()) return;
    for (std::uint32_t way = 0; way < 4; ++way) {
      const std::uint32_t reach = neighbours_ >> (3 * way) & 7U;
      if (reach == 0) continue;
      const Count down = Count{way % 3} - 1;
      const Count row = line % images_.rows + down;
      const Count other = line + down - (way < 3 ? images_.rows : 0);
      if (row < 0 || row >= images_.rows || other < 0) continue;
      Count other_band = band;
      while (other < first_line(other_band)) --other_band;
      if ((other_band != band) == across_seams) join(own, line_at(other_band, other), reach);
    }
  }

  [[nodiscard]] bool are_equal(Count element, Count other) const {
    return std::memcmp(arrays_.input + element * width_, arrays_.input + other * width_, width_) ==
           0;
  }

  /// `reach` has a bit for the columns -1, 0 and 1.
  void join(const Line& own, const Line& other, std::uint32_t reach) {
    const Count left = std::countr_zero(reach) - 1;
    const Count right = 30 - std::countl_zero(reach);
    const Count count = std::ssize(other.runs);
    Count first = 0;
    for (Count mine = 0; mine < std::ssize(own.runs); ++mine) {
      const Run a = own.runs[mine];
      while (first < count && other.runs[first].end <= a.start + left) ++first;
      std::int32_t root = root_of(own.first_run + mine);
      for (Count theirs = first; theirs < count && other.runs[theirs].start < a.end + right;
           ++theirs) {
        const Run b = other.runs[theirs];
        // Two lone elements above one another lie in the gap between the diagonals.
        if (reach == 5 && a.end - a.start == 1 && a.start == b.start && a.end == b.end) continue;
        if (!is_mask_ && !are_equal(own.first_element + a.start, other.first_element + b.start)) {
          continue;
        }
        const std::int32_t other_root = root_of(other.first_run + theirs);
        sets_[std::max(root, other_root)] = std::min(root, other_root);
        root = std::min(root, other_root);
      }
    }
  }

  /// A run's parent comes before it, and so has its result already.
  void number_sets() {
    std::int32_t number = 0;
    for (Count run = 0; run < std::ssize(sets_); ++run) {
      const bool is_root = sets_[run] == run;
      number += is_root ? 1 : 0;
      sets_[run] = is_root ? number : sets_[sets_[run]];
    }
  }

  void count_marks() {
    std::vector<std::int32_t> counts(sets_.size());
    each_band([&](Count band) {
      for (Count line = first_line(band); line < first_line(band + 1); ++line) {
        const Line own = line_at(band, line);
        const std::uint8_t* marks = arrays_.marks + own.first_element;
        std::int32_t* count = counts.data() + own.first_run;
        for (const Run run : own.runs) *count++ = sum_of_bools(marks + run.start, marks + run.end);
      }
    });
    for (Count run = std::ssize(sets_); run-- > 0;) {
      if (sets_[run] != run) counts[sets_[run]] += counts[run];
    }
    for (Count run = 0; run < std::ssize(sets_); ++run) counts[run] = counts[sets_[run]];
    sets_ = std::move(counts);
  }

  static std::int32_t sum_of_bools(const std::uint8_t* at, const std::uint8_t* end) {
    std::uint64_t sum = 0;
    for (; end - at >= 8; at += 8) {
      std::uint64_t eight = 0;
      std::memcpy(&eight, at, sizeof eight);
      sum += eight * 0x0101010101010101U >> 56U;
    }
    return static_cast<std::int32_t>(std::accumulate(at, end, sum));
  }

  /// Whole strokes spare a mispredicted branch for each run. The next one covers what they overrun.
  void paint(Count band) const {
    constexpr Count stroke = 16;
    for (Count line = first_line(band); line < first_line(band + 1); ++line) {
      const Line own = line_at(band, line);
      std::int32_t* const row = arrays_.output + own.first_element;
      std::memset(row, 0, images_.columns * sizeof *row);
      const std::int32_t* result = sets_.data() + own.first_run;
      for (const Run run : own.runs) {
        const std::int32_t value = *result++;
        if (run.end + stroke > images_.columns) {
          std::fill(row + run.start, row + run.end, value);
          continue;
        }
        for (Count at = run.start; at < run.end; at += stroke) std::fill_n(row + at, stroke, value);
        std::fill_n(row + run.end, stroke, 0);
      }
    }
  }

  flowrun_images images_;
  flowrun_neighbours neighbours_;
  bool is_mask_;
  Count width_;
  Count lines_;
  std::vector<Band> bands_;
  std::vector<std::int32_t> ends_;  ///< of each line's runs, within its band
  std::vector<std::int32_t> sets_;  ///< each run's parent, and in the end its result
  LabelArrays arrays_{};
  Workers& workers_;
};

class Label : public sdk::Routine {
 public:
  Label(const flowrun_label& label, flowrun_dtype dtype, Workers& workers)
      : label_(label), dtype_(dtype), workers_(workers) {}

  sdk::Trap run(const flowrun_launch& launch) override {
    const Count size = sdk::image_size(label_.images);
    const Count count = label_.images.count;
    const Count cost = label_cost_per_element * size;
    const Count width = width_of(dtype_);
    // Threads share either the images or the bands of each.
    const Count threads = workers_.threads_for(cost);
    const bool shares_images = threads == 1 || count >= 2 * workers_.threads_for(count * cost);
    return workers_.share(count, shares_images ? count * cost : 0, [&](Tasks& tasks) {
      Labeller labeller(label_, dtype_, shares_images ? 1 : 2 * threads, workers_);
      while (const auto image = tasks.next()) {
        const Count first = *image * size;
        const bool counts = label_.marks_slot != FLOWRUN_NONE;
        labeller.label(
            {bound(launch, label_.input_slot, width) + first * width,
             counts ? elements_of<std::uint8_t>(launch, label_.marks_slot) + first : nullptr,
             elements_of<std::int32_t>(launch, label_.output_slot) + first});
      }
      return sdk::Trap{};
    });
  }

 private:
  flowrun_label label_;
  flowrun_dtype dtype_;
  Workers& workers_;
};

}  // namespace

void label_mask(const flowrun_images& images, flowrun_neighbours neighbours,
                const std::uint8_t* mask, std::int32_t* labels, Workers& workers) {
  const Count bands = 2 * workers.threads_for(label_cost_per_element * sdk::image_size(images));
  Labeller({.neighbours = neighbours, .images = images}, FLOWRUN_BOOL, bands, workers)
      .label({reinterpret_cast<const std::byte*>(mask), nullptr, labels});
}

RoutinePointer prepare_label(const flowrun_primitive& primitive, Workers& workers) {
  const auto& label = sdk::detail_of<flowrun_label>(primitive);
  return std::make_unique<Label>(label, primitive.slots[label.input_slot].dtype, workers);
}

}  // namespace flowrun::eigen
