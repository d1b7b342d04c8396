// fft: a line that fits the second cache is transformed in one pass, and a longer one in several.
//
// A pass of L points sees the array as [outer, L, columns], and transforms along the middle axis.
// In Stockham's order the last pass leaves the outputs in their places, with no reordering.
#include <cstring>
#include <flowrun/reference/fft.hpp>
#include <numeric>

#include "interpreter/machine.hpp"
#include "numerics/loops.hpp"
#include "primitives/routines.hpp"

namespace flowrun::eigen {
namespace {

constexpr Count longest_line = 4096;
constexpr Count tile_elements = 1 << 18;

using Planes = std::array<std::byte*, 2>;

/// The first `count` powers of the nth root of unity, as complex numbers of the dtype.
Scratch powers_of_root(Count n, Count count, flowrun_dtype dtype) {
  Scratch table(count * 2 * width_of(dtype));
  const auto fill = [&]<class T>(T) {
    auto* powers = reinterpret_cast<std::complex<T>*>(table.data());
    for (Count k = 0; k < count; ++k) powers[k] = std::complex<T>(sdk::unit_root(k, n));
  };
  dtype == FLOWRUN_FLOAT32 ? fill(float{}) : fill(double{});
  return table;
}

std::vector<Count> radices_of(Count points) {
  std::vector<Count> radices;
  for (const Count radix : {8, 4}) {
    // Two fours are quicker than an eight and a two.
    for (; points % radix == 0 && (radix == 4 || points % 32 != 16); points /= radix) {
      radices.push_back(radix);
    }
  }
  std::ranges::copy(sdk::prime_factors(points), std::back_inserter(radices));
  return radices;
}

struct FftPass {
  FftPass(const sdk::Transform& fft, Count its_points, Count its_before, Count lanes)
      : kind(fft.kind),
        points(its_points),
        before(its_before),
        columns(fft.points() / points * fft.inner),
        is_last(before * points == fft.points()),
        radices(radices_of(points)),
        roots(powers_of_root(points, points, fft.dtype())),
        halves(powers_of_root(2 * points, points / 2 + 1, fft.dtype())) {
    for (Count k = 0; k < points; ++k) {
      const Count place = sdk::reversed_digits(k, radices);
      if (kind == FLOWRUN_FFT_TO_REAL) places.push_back(2 * place + 1);
      places.push_back(2 * place);
    }
    places.push_back(2 * points);
    const Count widest = std::clamp<Count>(tile_elements / points / lanes, 1, 1024 / lanes) * lanes;
    tile_columns = divide_up(divide_up(columns, divide_up(columns, widest)), lanes) * lanes;
    if (tile_columns < columns) return;
    tile_columns = columns;
    // Whole vectors of lines if the cache allows it, and enough of them to make a task.
    Count filling = lanes / std::gcd(lanes, columns);
    if (columns > lanes && filling * columns * points > tile_elements) filling = 1;
    tile_outers = filling * divide_up(8192, filling * columns * points);
  }

  [[nodiscard]] LinePlan plan() const {
    return {kind, points, radices, roots.data(), halves.data(), places.data()};
  }
  [[nodiscard]] Count strips() const { return divide_up(columns, tile_columns); }

  flowrun_fft_kind kind;
  Count points;
  Count before;  ///< the product of the earlier passes' points
  Count columns;
  bool is_last;
  std::vector<Count> radices;
  Scratch roots;
  Scratch halves;
  std::vector<std::uint32_t> places;
  Count tile_outers = 1;
  Count tile_columns = 0;
};

/// All that the threads of a launch share.
struct FftPlan {
  explicit FftPlan(const flowrun_fft& given)
      : fft(given),
        width(width_of(fft.dtype())),
        numeric(loops().numerics(fft.dtype())),
        source(fft.source, source_sinks()),
        result(fft.result, result_sinks()) {
    // A few lines fill the lanes only if they are split.
    const bool is_few = fft.outer * fft.inner * 4 <= numeric.lanes && fft.length >= 1024;
    const bool is_split = fft.kind == FLOWRUN_FFT_COMPLEX && (fft.length > longest_line || is_few);
    Count before = 1;
    for (const Count points :
         is_split ? sdk::even_factors(fft.length, std::min<Count>(fft.length - 1, 1024))
                  : std::vector{fft.points()}) {
      passes.emplace_back(fft, points, std::exchange(before, before * points), numeric.lanes);
    }
    for (Count k = 0; is_split && k < root_split; ++k) {
      low_powers.push_back(sdk::unit_root(k, fft.length));
    }
    for (Count k = 0; is_split && k < fft.length; k += root_split) {
      high_powers.push_back(sdk::unit_root(k, fft.length));
    }
    const auto is_filtered = [&](const flowrun_store& store) {
      return fft.result.instructions[store.value].opcode == FLOWRUN_OP_FILTERED &&
             std::ranges::count(fft.stores, store.value, &flowrun_store::value) == 1;
    };
    writes_directly =
        std::ranges::all_of(fft.stores, is_filtered) && (!is_split || fft.outputs() == fft.length);
    reads_directly = (!is_split || fft.inputs() == fft.length) &&
                     std::ranges::all_of(
                         source.sinks, [&](const Sink& sink) { return dense_slot(sink) != none; });
  }

  /// The slot, where the value is just the elements of a dense array.
  [[nodiscard]] std::uint32_t dense_slot(const Sink& sink) const {
    const flowrun_instruction& instruction = fft.source.instructions[sink.value];
    if (instruction.opcode != FLOWRUN_OP_LOAD) return none;
    const Layout& layout = source.layouts[instruction.immediate];
    const bool is_dense = layout.row_length() == source.size && layout.stride() == 1;
    return is_dense ? fft.source.accesses[instruction.immediate].slot : none;
  }

  [[nodiscard]] std::complex<double> power_of_root(Count k) const {
    const std::complex<double> a = high_powers[k / root_split];
    const std::complex<double> b = low_powers[k % root_split];
    return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
  }

  static constexpr Count root_split = 1024;

  sdk::Transform fft;
  Count width;
  const NumericLoops& numeric;
  Script source;
  Script result;
  std::vector<FftPass> passes;
  std::vector<std::complex<double>> low_powers, high_powers;
  bool reads_directly = false;
  bool writes_directly = false;

 private:
  [[nodiscard]] std::vector<Sink> source_sinks() const {
    if (fft.imaginary == none) return {{fft.real}};
    return {{fft.real}, {fft.imaginary}};
  }
  [[nodiscard]] std::vector<Sink> result_sinks() const {
    std::vector<Sink> sinks;
    for (const flowrun_store& store : fft.stores) sinks.push_back({store.value});
    return sinks;
  }
};

/// Memory for what lies between the passes, from outer `first_outer` on.
class Interim {
 public:
  void reserve(const FftPlan& plan, Count first, Count outers) {
    first_outer = first;
    plane_bytes_ = outers * plan.fft.length * plan.fft.inner * plan.width;
    for (std::size_t k = 0; k + 1 < std::min<std::size_t>(plan.passes.size(), 3); ++k) {
      arrays_[k].reserve(2 * plane_bytes_);
    }
  }
  [[nodiscard]] Planes after(std::size_t pass) const {
    return {arrays_[pass % 2].data(), arrays_[pass % 2].data() + plane_bytes_};
  }

  Count first_outer = 0;

 private:
  std::array<Scratch, 2> arrays_;
  Count plane_bytes_ = 0;
};

/// One thread's share of a launch.
class Transformer {
 public:
  Transformer(const FftPlan& plan, const flowrun_launch& launch)
      : plan_(plan),
        fft_(plan.fft),
        launch_(launch),
        source_(plan.source, launch),
        result_(plan.result, launch) {}

  struct Tile {
    Count outer, outers, column, columns;
  };

  void run(std::size_t number, const Tile& tile, const Interim& interim) {
    const FftPass& pass = plan_.passes[number];
    const bool is_whole = plan_.passes.size() == 1;
    const Count in_rows = is_whole ? fft_.inputs() : pass.points;
    const Count out_rows = is_whole ? fft_.outputs() : pass.points;
    const Side in = number > 0
                        ? Side{interim.after(number - 1), interim.first_outer, 0, pass.columns}
                        : read(pass, tile, in_rows);
    const Side out = !pass.is_last
                         ? Side{interim.after(number), interim.first_outer, 0, pass.columns}
                     : plan_.writes_directly ? outputs(pass)
                                             : staged(staged_outputs_, pass, tile, out_rows);
    const Count lanes = plan_.numeric.lanes;
    const Count most_bundles = is_whole ? std::clamp<Count>(longest_line / pass.points, 1, 16) : 1;
    LineTransform lines{
        .from = {in.planes[0], in.planes[1]},
        .in = {.step = in.pitch, .length = in_rows},
        .to = {out.planes[0], fft_.kind == FLOWRUN_FFT_TO_REAL ? nullptr : out.planes[1]},
        .out = {.step = pass.is_last ? out.pitch : pass.before * fft_.inner, .length = out_rows},
        .twiddles = number > 0 ? &twiddles_ : nullptr,
        .room = room_.reserve(most_bundles * (pass.points + 1) * 2 * lanes * plan_.width)};
    const Count count = tile.outers * tile.columns;
    for (Count first = 0; first < count; first += lines.bundles * lanes) {
      lines.bundles =
          std::clamp<Count>((tile.columns - first % tile.columns) / lanes, 1, most_bundles);
      for (Count lane = 0; lane < lanes; ++lane) {
        const Count line = std::min(first + lane, count - 1);
        const Count outer = tile.outer + line / tile.columns;
        const Count column = tile.column + line % tile.columns;
        const Count run = pass.before * fft_.inner;
        lines.in.starts[lane] = in.address(outer, in_rows, column);
        lines.out.starts[lane] =
            out.address(outer, out_rows,
                        pass.is_last ? column : column / run * run * pass.points + column % run);
        if (number > 0) set_twiddles(pass, lane, column % run / fft_.inner);
      }
      plan_.numeric.transform(pass.plan(), lines);
    }
    if (pass.is_last && !plan_.writes_directly) write(pass, tile, out_rows, out);
  }

 private:
  /// Two planes of [outers, rows, pitch] that begin at that outer and column.
  struct Side {
    Planes planes;
    Count outer, column, pitch;

    [[nodiscard]] Count address(Count at_outer, Count rows, Count at_column) const {
      return (at_outer - outer) * rows * pitch + at_column - column;
    }
  };

  Side staged(Scratch& memory, const FftPass& pass, const Tile& tile, Count rows) const {
    // The rows of a strip must not lie a power of two apart.
    const Count pitch = tile.columns == pass.columns ? pass.columns : tile.columns | 16;
    const Count bytes = tile.outers * rows * pitch * plan_.width;
    std::byte* first = memory.reserve(2 * bytes);
    return {{first, first + bytes}, tile.outer, tile.column, pitch};
  }

  [[nodiscard]] Side outputs(const FftPass& pass) const {
    Side side{{}, 0, 0, pass.columns};
    for (const flowrun_store& store : fft_.stores) {
      side.planes.at(fft_.result.instructions[store.value].immediate) =
          bound(launch_, store.slot, plan_.width);
    }
    return side;
  }

  /// Calls `visit(position, address, count, next)` for each block of a script's positions in the
  /// tile, and `skip(address, count)` for what lies past the end of its axis.
  template <class Visit, class Skip>
  void each_block(const Script& script, const FftPass& pass, const Tile& tile, Count rows,
                  const Side& side, const Visit& visit, const Skip& skip) const {
    const Count size = script.size / fft_.outer;
    const bool is_strip = tile.columns < pass.columns;
    const bool is_one_run = !is_strip && size == rows * pass.columns;
    const Count runs = is_one_run ? 1 : is_strip ? rows : tile.outers;
    const Count length = is_one_run ? tile.outers * size
                         : is_strip ? tile.columns
                                    : rows * pass.columns;
    const Count spacing = is_strip ? pass.columns : size;
    for (Count run = 0; run < runs; ++run) {
      const Count within = is_strip ? run * spacing + tile.column : 0;
      const Count position = tile.outer * size + run * spacing + tile.column;
      const Count address = run * (is_strip ? side.pitch : length);
      const Count present = is_one_run ? length : std::clamp<Count>(size - within, 0, length);
      for (Count done = 0, count = 0; done < present; done += count) {
        count = script.fit(position + done, present - done);
        visit(position + done, address + done, count, is_strip ? 4 * spacing : count);
      }
      skip(address + present, length - present);
    }
  }

  Side read(const FftPass& pass, const Tile& tile, Count rows) {
    const std::vector<Sink>& parts = plan_.source.sinks;
    const Count width = plan_.width;
    if (plan_.reads_directly) {
      return {{bound(launch_, plan_.dense_slot(parts.front()), width),
               bound(launch_, plan_.dense_slot(parts.back()), width)},
              0,
              0,
              pass.columns};
    }
    const Side side = staged(staged_inputs_, pass, tile, rows);
    const auto evaluate = [&](Count position, Count address, Count count, Count ahead) {
      source_.expect(position + ahead);
      source_.run(position, count);
      for (std::size_t k = 0; k < parts.size(); ++k) {
        std::memcpy(side.planes.at(k) + address * width, source_.result(k), count * width);
      }
    };
    const auto clear = [&](Count address, Count count) {
      for (std::byte* plane : side.planes) std::memset(plane + address * width, 0, count * width);
    };
    each_block(plan_.source, pass, tile, rows, side, evaluate, clear);
    return side;
  }

  void write(const FftPass& pass, const Tile& tile, Count rows, const Side& side) {
    const auto evaluate = [&](Count position, Count address, Count count, Count ahead) {
      const auto output = [&](std::size_t k) {
        const Count width = plan_.result.result_widths[k];
        return bound(launch_, fft_.stores[k].slot, width) + position * width;
      };
      for (std::size_t k = 0; k < fft_.stores.size(); ++k) result_.aim(k, output(k));
      result_.expect(position + ahead);
      result_.run(position, count, side.planes[0] + address * plan_.width,
                  side.planes[1] - side.planes[0]);
      for (std::size_t k = 0; k < fft_.stores.size(); ++k) {
        if (result_.result(k) == output(k)) continue;
        std::memcpy(output(k), result_.result(k), count * plan_.result.result_widths[k]);
      }
    };
    each_block(plan_.result, pass, tile, rows, side, evaluate, [](Count, Count) {});
  }

  /// For a line that is number `place` among those that the earlier passes have made of one.
  void set_twiddles(const FftPass& pass, Count lane, Count place) {
    const Count unit = place * (fft_.length / (pass.before * pass.points));
    coarse_.resize(divide_up(pass.points, 16));
    twiddles_.coarse = coarse_;
    for (Count k = 0; k < std::min<Count>(16, pass.points); ++k) {
      twiddles_.fine[k][lane] = plan_.power_of_root(k * unit);
    }
    for (Count k = 0; k < std::ssize(coarse_); ++k)
      coarse_[k][lane] = plan_.power_of_root(16 * k * unit);
  }

  const FftPlan& plan_;
  const sdk::Transform& fft_;
  const flowrun_launch& launch_;
  Machine source_;
  Machine result_;
  Scratch staged_inputs_, staged_outputs_, room_;
  Twiddles twiddles_;
  std::vector<Twiddles::Row> coarse_;
};

class Fft : public sdk::Routine {
 public:
  Fft(const flowrun_fft& fft, Workers& workers) : plan_(fft), workers_(workers) {}

  sdk::Trap run(const flowrun_launch& launch) override {
    const sdk::Transform& fft = plan_.fft;
    const Count cost =
        plan_.source.cost() + plan_.result.cost() + 8 * fft.outer * fft.length * fft.inner;
    if (plan_.passes.size() > 1 && fft.length * fft.inner <= tile_elements &&
        fft.outer >= workers_.threads_for(cost)) {
      return workers_.share(fft.outer, cost,
                            [&](Tasks& tasks) { return run_outers(launch, tasks); });
    }
    Interim interim;
    interim.reserve(plan_, 0, fft.outer);
    for (std::size_t number = 0; number < plan_.passes.size(); ++number) {
      const FftPass& pass = plan_.passes[number];
      workers_.share(
          divide_up(fft.outer, pass.tile_outers) * pass.strips(), cost, [&](Tasks& tasks) {
            Transformer transformer(plan_, launch);
            while (const auto task = tasks.next()) {
              const Count outer = *task / pass.strips() * pass.tile_outers;
              transformer.run(
                  number,
                  tile_of(pass, outer, std::min(pass.tile_outers, fft.outer - outer), *task),
                  interim);
            }
            return sdk::Trap{};
          });
    }
    return {};
  }

 private:
  static Transformer::Tile tile_of(const FftPass& pass, Count outer, Count outers, Count strip) {
    const Count column = strip % pass.strips() * pass.tile_columns;
    return {outer, outers, column, std::min(pass.tile_columns, pass.columns - column)};
  }

  /// Each thread takes an outer through all passes, so what lies between them stays in its cache.
  sdk::Trap run_outers(const flowrun_launch& launch, Tasks& outers) const {
    Transformer transformer(plan_, launch);
    Interim interim;
    while (const auto outer = outers.next()) {
      interim.reserve(plan_, *outer, 1);
      for (std::size_t number = 0; number < plan_.passes.size(); ++number) {
        for (Count strip = 0; strip < plan_.passes[number].strips(); ++strip) {
          transformer.run(number, tile_of(plan_.passes[number], *outer, 1, strip), interim);
        }
      }
    }
    return {};
  }

  FftPlan plan_;
  Workers& workers_;
};

}  // namespace

RoutinePointer prepare_fft(const flowrun_primitive& primitive, Workers& workers) {
  return std::make_unique<Fft>(sdk::detail_of<flowrun_fft>(primitive), workers);
}

}  // namespace flowrun::eigen
