#include <algorithm>
#include <cmath>

#include "checks/census.hpp"
#include "checks/check.hpp"
#include "checks/mismatches.hpp"
#include "checks/scanning.hpp"
#include "core/error.hpp"

namespace flowrun::checks {
namespace {

/// With NaN last. Both sides are always evaluated, so that a loop over it vectorises.
template <class Element>
bool descends(Element before, Element after) {
  if constexpr (std::is_floating_point_v<Element>) {
    return static_cast<int>(!(before <= after)) + static_cast<int>(!std::isnan(after)) == 2;
  } else {
    return after < before;
  }
}

/// The first element from `begin` to `end` that is less than the one before it, or `end`.
std::int64_t next_descent(const HostArray& array, std::int64_t begin, std::int64_t end) {
  return visit_dtype(array.dtype(), [&](auto zero) {
    const auto* elements = reinterpret_cast<const decltype(zero)*>(array.data());
    constexpr std::int64_t stride = 64;
    // Where one descent is near, the next usually is too.
    if (begin < end && descends(elements[begin - 1], elements[begin])) return begin;
    for (; begin + stride <= end; begin += stride) {
      int found = 0;
      for (std::int64_t i = begin; i < begin + stride; ++i) {
        found += descends(elements[i - 1], elements[i]) ? 1 : 0;
      }
      if (found > 0) break;
    }
    while (begin < end && !descends(elements[begin - 1], elements[begin])) ++begin;
    return begin;
  });
}

class InOrder final : public Check, Sink {
 public:
  explicit InOrder(Ordering ordering) : type_(std::move(ordering.sorted)) {
    if (!ordering.source) return;
    census_.emplace(type_.dtype, ordering.source->dtype);
    source_.emplace(ordering.source->dtype, type_.dtype);
  }

  std::vector<Sink*> sinks() override {
    return source_ ? std::vector<Sink*>{this, &*source_} : std::vector<Sink*>{this};
  }

  [[nodiscard]] std::optional<Verdict> verdict() const override {
    if (!ended_ || (source_ && !source_->has_ended())) return std::nullopt;
    const Verdict values = source_ ? census_->against(*source_) : Verdict{};
    if (descents_.count() == 0) return values;
    return Verdict{descents_.count() + values.mismatches,
                   fmt::format("not in order: {} of {} elements are less than the one before{}{}{}",
                               descents_.count(), type_.count(), descents_.listing(type_.shape),
                               values.message.empty() ? "" : "\n", values.message)};
  }

 private:
  void take(std::int64_t first_row, std::span<const HostArray> rows) override {
    const HostArray& array = rows.front();
    const std::int64_t count = array.type().count();
    if (count == 0) return;
    if (census_) census_->take(first_row, rows);
    if (type_.shape.size() == 1) join(array, first_row);
    const std::int64_t first = position_of_row(first_row, type_.shape);
    in_parallel(count, [&](std::int64_t begin, std::int64_t end) {
      Mismatches found;
      scan(array, first, begin, end, found);
      const std::lock_guard lock(mutex_);
      descents_.merge(found);
    });
  }

  bool end_pass() override {
    ended_ = true;
    return false;
  }

  /// Each run along the last axis starts afresh.
  static void scan(const HostArray& array, std::int64_t first, std::int64_t begin, std::int64_t end,
                   Mismatches& found) {
    const std::int64_t length = array.shape().empty() ? 1 : array.shape().back();
    for (std::int64_t run = begin - begin % length; run < end; run += length) {
      const std::int64_t stop = std::min(run + length, end);
      for (std::int64_t i = next_descent(array, std::max(run + 1, begin), stop); i < stop;
           i = next_descent(array, i + 1, stop)) {
        found.add(first + i, [&] { return descent_text(array, i); });
      }
    }
  }

  /// The slabs of an array with one axis continue each other.
  void join(const HostArray& slab, std::int64_t first_row) {
    seam_.set(1, slab.at(0));
    if (first_row > 0 && next_descent(seam_, 1, 2) == 1) {
      descents_.add(first_row, [&] { return descent_text(seam_, 1); });
    }
    seam_.set(0, slab.at(slab.type().count() - 1));
  }

  static std::string descent_text(const HostArray& array, std::int64_t i) {
    return fmt::format("{} follows {}", element_text(array, i), element_text(array, i - 1));
  }

  ArrayType type_;
  HostArray seam_{{type_.dtype, {2}}};
  std::optional<Census> census_;
  std::optional<Census> source_;
  std::mutex mutex_;
  Mismatches descents_;
  bool ended_ = false;
};

}  // namespace

void require_comparable(const Ordering& ordering) {
  if (!ordering.source || ordering.source->count() == ordering.sorted.count()) return;
  throw invalid(
      "'sorted' has the shape {} and 'permutation_of' has {}, so they cannot hold the same "
      "values",
      to_text(ordering.sorted.shape), to_text(ordering.source->shape));
}

std::unique_ptr<Check> in_order(Ordering ordering) {
  return std::make_unique<InOrder>(std::move(ordering));
}

}  // namespace flowrun::checks
