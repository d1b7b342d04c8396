// sort: short lines go through a network many at a time, long ones through quicksort.
#include "bundles.hpp"
#include "primitives/routines.hpp"
#include "sorting/line_sorter.hpp"
#include "sorting/networks.hpp"

namespace flowrun::eigen {
namespace {

constexpr Count longest_network_sort = 256;
constexpr Count shortest_parallel_sort = 1 << 16;
constexpr Count sort_task_elements = 1 << 14;

class Sort : public sdk::Routine {
 public:
  Sort(const flowrun_sort& sort, flowrun_dtype dtype, Workers& workers)
      : shape_(sort),
        lines_(sort.outer * sort.inner),
        cost_(LineSorter::cost_per_key * lines_ * sort.length),
        uses_network_(sort.length <= longest_network_sort && lines_ >= 4 &&
                      (sort.positions == 0 || width_of(dtype) < 8)),
        sorter_(dtype, sort.positions != 0, uses_network_ ? 0 : lines_ * sort.length),
        workers_(workers) {
    if (sort.positions != 0 && sorter_.key_width() == 8 && sort.length > Count{1} << 32) {
      throw sdk::Refused("eigen gives the order of more than 2^32 values only for 64-bit dtypes");
    }
    if (uses_network_) exchanges_ = sorting_network(sort.length);
  }

  sdk::Trap run(const flowrun_launch& launch) override {
    const Arrays arrays{bound(launch, shape_.input_slot, sorter_.value_width()),
                        bound(launch, shape_.output_slot, sorter_.result_width())};
    const Count threads = workers_.threads_for(cost_);
    const bool shares_lines = threads > 1 && shape_.length >= shortest_parallel_sort &&
                              lines_ < 4 * threads && lines_ % threads != 0;
    const Bundles bundles(shape_.outer, shape_.inner, lines_per_bundle());
    const Count per_task = divide_up(sort_task_elements, shape_.length * lines_per_bundle());
    return workers_.share(
        divide_up(bundles.count(), per_task), shares_lines ? 0 : cost_, [&](Tasks& tasks) {
          Room room;
          while (const auto task = tasks.next()) {
            for (Count k = *task * per_task; k < std::min(bundles.count(), (*task + 1) * per_task);
                 ++k) {
              if (uses_network_) {
                sort_on_wires(arrays, bundles.at(k, shape_.length), room);
              } else {
                sort_each_line(arrays, bundles.at(k, shape_.length), room, shares_lines);
              }
            }
          }
          return sdk::Trap{};
        });
  }

 private:
  struct Arrays {
    const std::byte* input;
    std::byte* output;
  };
  struct Room {
    Scratch values, keys, results;
  };

  [[nodiscard]] Count lines_per_bundle() const {
    if (uses_network_) return wire_bytes / sorter_.key_width();
    // Strided lines are copied out, and those that share cache lines are best copied together.
    return shape_.inner < 8 ? 1 : std::clamp<Count>((1 << 20) / shape_.length, 1, 16);
  }

  void sort_on_wires(Arrays arrays, Bundle bundle, Room& room) const {
    const Count width = sorter_.value_width();
    const Count result_width = sorter_.result_width();
    std::byte* row = room.values.reserve(wire_bytes);
    std::byte* wires = room.keys.reserve(shape_.length * wire_bytes);
    const bool side_by_side = bundle.line_stride == 1;
    for (Count k = 0; k < shape_.length; ++k) {
      const std::byte* from = arrays.input + (bundle.first + k * shape_.inner) * width;
      if (side_by_side) {
        __builtin_prefetch(from + wire_bytes);  // there are more rows than the hardware follows
        __builtin_prefetch(from + wire_bytes + 64);
      } else {
        copy_strided(row, 1, from, bundle.line_stride, bundle.lines, width);
      }
      sorter_.encode(wires + k * wire_bytes, side_by_side ? from : row, bundle.lines, k, 0);
    }
    loops().order(unsigned_of(sorter_.key_width())).exchange({exchanges_, wires});
    for (Count k = 0; k < shape_.length; ++k) {
      std::byte* to = arrays.output + (bundle.first + k * shape_.inner) * result_width;
      sorter_.decode(side_by_side ? to : row, wires + k * wire_bytes, bundle.lines);
      if (!side_by_side) copy_strided(to, bundle.line_stride, row, 1, bundle.lines, result_width);
    }
  }

  void sort_each_line(Arrays arrays, Bundle bundle, Room& room, bool in_parallel) const {
    const Count length = shape_.length;
    const Count width = sorter_.value_width();
    const Count result_width = sorter_.result_width();
    const std::byte* input = arrays.input + bundle.first * width;
    std::byte* output = arrays.output + bundle.first * result_width;
    const auto sort = [&](const std::byte* from, std::byte* to) {
      if (in_parallel) return sorter_.sort_in_parallel(from, to, length, room.keys, workers_);
      sorter_.sort(from, to, length, room.keys);
    };
    if (shape_.inner == 1) return sort(input, output);

    std::byte* values = room.values.reserve(bundle.lines * length * width);
    std::byte* results = room.results.reserve(bundle.lines * length * result_width);
    for_each_stretch(bundle, [&](Count dense, Count strided, Count count) {
      copy_strided(values + dense * width, 1, input + strided * width, shape_.inner, count, width);
    });
    for (Count line = 0; line < bundle.lines; ++line) {
      sort(values + line * length * width, results + line * length * result_width);
    }
    for_each_stretch(bundle, [&](Count dense, Count strided, Count count) {
      copy_strided(output + strided * result_width, shape_.inner, results + dense * result_width, 1,
                   count, result_width);
    });
  }

  /// Visits the lines in short stretches, so that the cache lines which they share are still held.
  template <class Visit>
  void for_each_stretch(Bundle bundle, const Visit& visit) const {
    const Count stretch = bundle.lines == 1 ? shape_.length : 8;
    for (Count at = 0; at < shape_.length; at += stretch) {
      for (Count line = 0; line < bundle.lines; ++line) {
        visit(line * shape_.length + at, line * bundle.line_stride + at * shape_.inner,
              std::min(stretch, shape_.length - at));
      }
    }
  }

  flowrun_sort shape_;
  Count lines_;
  Count cost_;
  bool uses_network_;
  LineSorter sorter_;
  std::vector<Exchange> exchanges_;
  Workers& workers_;
};

}  // namespace

RoutinePointer prepare_sort(const flowrun_primitive& primitive, Workers& workers) {
  const auto& sort = sdk::detail_of<flowrun_sort>(primitive);
  return std::make_unique<Sort>(sort, primitive.slots[sort.input_slot].dtype, workers);
}

}  // namespace flowrun::eigen
