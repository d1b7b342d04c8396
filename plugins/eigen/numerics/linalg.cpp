// linalg and fit. Small systems go a vector at a time, and all other matrices one by one to Eigen.
#include <flowrun/reference/fit.hpp>
#include <flowrun/reference/linalg.hpp>

#include "decompositions/decompositions.hpp"
#include "interpreter/machine.hpp"
#include "numerics/loops.hpp"
#include "primitives/routines.hpp"

namespace flowrun::eigen {
namespace {

void decompose_matrix(sdk::MatrixTask& task) {
  double* a = task.matrix.data();
  auto& [first, second, third] = task.outputs;
  switch (task.kind) {
    case FLOWRUN_LINALG_SOLVE:
      solve_in_place(a, task.n, first.data(), task.width);
      second[0] =
          sdk::singularity(a, task.n, task.epsilon(), std::vector<double>(2 * task.n).data());
      return;
    case FLOWRUN_LINALG_DET: first[0] = solve_in_place(a, task.n, nullptr, 0); return;
    case FLOWRUN_LINALG_CHOLESKY:
      second[0] = factor_cholesky(a, task.n, first.data()) ? 0 : 1;
      return;
    case FLOWRUN_LINALG_EIGH: return decompose_symmetric(a, task.n, first.data(), second.data());
    default:
      decompose_singular(a, task.rows, task.n, task.width, first.data(), second.data(),
                         third.data());
  }
}

class Linalg : public sdk::Routine {
 public:
  Linalg(const flowrun_linalg& linalg, flowrun_dtype dtype, Workers& workers)
      : linalg_(linalg), dtype_(dtype), workers_(workers) {
    if (linalg.kind > FLOWRUN_LINALG_SVD) throw sdk::Refused("this decomposition is unknown here");
  }

  sdk::Trap run(const flowrun_launch& launch) override {
    const Count n = linalg_.columns;
    const bool eliminates =
        linalg_.kind == FLOWRUN_LINALG_SOLVE || linalg_.kind == FLOWRUN_LINALG_DET;
    const bool is_small = eliminates && n + linalg_.width <= 32 && linalg_.batch >= 16;
    const Count cost =
        linalg_.rows * n * (n + linalg_.width) * (is_small ? 1 : 8) + (is_small ? 0 : 2000);
    const Count share = divide_up(divide_up(1 << 16, cost), is_small ? most_lanes : 1) *
                        (is_small ? most_lanes : 1);
    return workers_.share(divide_up(linalg_.batch, share), linalg_.batch * cost, [&](Tasks& tasks) {
      const Scratch room(is_small ? n * (n + linalg_.width + 2) * 64 : 0);
      sdk::MatrixTask matrix(linalg_, dtype_);
      while (const auto task = tasks.next()) {
        const Count first = *task * share;
        const Count count = std::min(share, linalg_.batch - first);
        if (is_small) loops().numerics(dtype_).solve({linalg_, launch, first, count, room.data()});
        for (Count item = first; !is_small && item < first + count; ++item) {
          matrix.run(linalg_, launch, item, decompose_matrix);
        }
      }
      return sdk::Trap{};
    });
  }

 private:
  flowrun_linalg linalg_;
  flowrun_dtype dtype_;
  Workers& workers_;
};

/// One thread's share of the fits. Neighbours take their steps together, so that blocks are long.
class Fitter {
 public:
  Fitter(const flowrun_fit& fit, const Script& script, const flowrun_launch& launch, Count together)
      : script_(script),
        launch_(launch),
        points_(script.program.extents.back()),
        dtype_(script.program.dtype_of(script.sinks[0].value)),
        machine_(script, launch),
        searches_(together, sdk::Marquardt(fit, points_, dtype_)),
        trials_(fit.parameters * block_length * width_of(dtype_)),
        values_(script.sinks.size()) {}

  void fit(Count first, Count count) {
    std::vector<char> goes_on(count, 1);
    for (Count k = 0; k < count; ++k) searches_[k].start(launch_, first + k);
    for (Count open = count; open > 0;) {
      for (Count begin = 0, end = 0; begin < count; begin = end + 1) {
        end = std::find(goes_on.begin() + begin, goes_on.end(), 0) - goes_on.begin();
        evaluate(first * points_, begin * points_, end * points_);
        for (Count k = begin; k < end; ++k) {
          if (searches_[k].advance()) continue;
          searches_[k].finish(launch_, first + k);
          goes_on[k] = 0;
          --open;
        }
      }
    }
  }

 private:
  /// `begin` and `end` count the points from the position `origin` on.
  void evaluate(Count origin, Count begin, Count end) {
    for (Count count = 0; begin < end; begin += count) {
      count = script_.fit(origin + begin, end - begin);
      const auto each_fit = [&](const auto& action) {
        for (Count done = 0, fit = begin / points_; done < count; ++fit) {
          const Count length = std::min(count, (fit + 1) * points_ - begin) - done;
          action(searches_[fit], std::exchange(done, done + length), length);
        }
      };
      each_fit([&](const sdk::Marquardt& search, Count at, Count length) {
        numeric_.spread(trials_.data(), search.trial(), at, length);
      });
      machine_.run(origin + begin, count, trials_.data(), block_length * width_of(dtype_));
      for (std::size_t k = 0; k < values_.size(); ++k) values_[k] = machine_.result(k);
      each_fit([&](sdk::Marquardt& search, Count at, Count length) {
        numeric_.add_products(search.sums(), values_, at, length);
      });
    }
  }

  const Script& script_;
  const flowrun_launch& launch_;
  Count points_;
  flowrun_dtype dtype_;
  const NumericLoops& numeric_ = loops().numerics(dtype_);
  Machine machine_;
  std::vector<sdk::Marquardt> searches_;
  Scratch trials_;
  std::vector<const void*> values_;
};

Script fit_script(const flowrun_fit& fit) {
  std::vector<Sink> sinks;
  for (const std::uint32_t value : std::span(fit.values, fit.parameters + 1))
    sinks.push_back({value});
  return {sdk::Program(*fit.program), std::move(sinks)};
}

class Fit : public sdk::Routine {
 public:
  Fit(const flowrun_fit& fit, Workers& workers)
      : fit_(fit), script_(fit_script(fit)), workers_(workers) {}

  sdk::Trap run(const flowrun_launch& launch) override {
    const Count points = script_.program.extents.back();
    const Count fits = script_.size / points;
    const Count together = std::clamp<Count>(block_length / points, 1, fits);
    return workers_.share(divide_up(fits, together), 10 * script_.cost(), [&](Tasks& tasks) {
      Fitter fitter(fit_, script_, launch, together);
      while (const auto task = tasks.next()) {
        fitter.fit(*task * together, std::min(together, fits - *task * together));
      }
      return sdk::Trap{};
    });
  }

 private:
  flowrun_fit fit_;
  Script script_;
  Workers& workers_;
};

}  // namespace

RoutinePointer prepare_linalg(const flowrun_primitive& primitive, Workers& workers) {
  const auto& linalg = sdk::detail_of<flowrun_linalg>(primitive);
  return std::make_unique<Linalg>(linalg, primitive.slots[linalg.matrix_slot].dtype, workers);
}

RoutinePointer prepare_fit(const flowrun_primitive& primitive, Workers& workers) {
  return std::make_unique<Fit>(sdk::detail_of<flowrun_fit>(primitive), workers);
}

}  // namespace flowrun::eigen
