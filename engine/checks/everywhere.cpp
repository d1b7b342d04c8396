#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <mutex>

#include "checks/check.hpp"
#include "checks/scanning.hpp"

namespace flowrun::checks {
namespace {

class Everywhere final : public Check, Sink {
 public:
  explicit Everywhere(Condition condition) : condition_(std::move(condition)) {}

  std::vector<Sink*> sinks() override { return {this}; }

  [[nodiscard]] std::optional<Verdict> verdict() const override {
    if (!ended_) return std::nullopt;
    if (falsehoods_.count() == 0) return Verdict{};
    const Shape& shape = condition_.shape;
    const std::string extent =
        shape.empty()
            ? ""
            : fmt::format(" for {} of {} elements", falsehoods_.count(), element_count(shape));
    const std::string subject = condition_.text.empty() ? "it" : '\'' + condition_.text + '\'';
    return Verdict{falsehoods_.count(),
                   fmt::format("{} is false{}{}", subject, extent, falsehoods_.listing(shape))};
  }

 private:
  [[nodiscard]] bool takes_any_order() const override { return true; }

  void take(std::int64_t first_row, std::span<const HostArray> rows) override {
    const std::int64_t first = position_of_row(first_row, condition_.shape);
    const std::byte* truths = rows.front().data();
    in_parallel(rows.front().type().count(), [&](std::int64_t begin, std::int64_t end) {
      if (begin == end || std::memchr(truths + begin, 0, end - begin) == nullptr) return;
      Mismatches found;
      for (std::int64_t i = begin; i < end; ++i) {
        if (truths[i] == std::byte{0}) found.add(first + i, [&] { return sides_at(rows, i); });
      }
      const std::lock_guard lock(mutex_);
      falsehoods_.merge(found);
    });
  }

  bool end_pass() override {
    ended_ = true;
    return false;
  }

  [[nodiscard]] std::string sides_at(std::span<const HostArray> rows, std::int64_t i) const {
    if (rows.size() == 1) return {};
    return fmt::format("{} {} {} does not hold", element_text(rows[1], i), condition_.relation,
                       element_text(rows[2], i));
  }

  Condition condition_;
  std::mutex mutex_;
  Mismatches falsehoods_;
  bool ended_ = false;
};

/// Most arrays have none, so a first look only asks whether there are any.
template <class Real>
NonFinite non_finite_among(std::span<const Real> values) {
  int has_any = 0;
  for (const Real value : values)
    has_any |= value - value != 0 ? 1 : 0;  // NOLINT(misc-redundant-expression)
  if (has_any == 0) return {};
  return {std::ranges::count_if(values, [](Real value) { return std::isnan(value); }),
          std::ranges::count_if(values, [](Real value) { return std::isinf(value); })};
}

/// Of float16 or complex elements. One of the latter is NaN where either part is.
NonFinite non_finite_among_packed(const HostArray& array, std::int64_t begin, std::int64_t end) {
  NonFinite found;
  const auto count = [&]<class Bits>(Bits infinity, std::int64_t parts) {
    const auto* bits = reinterpret_cast<const Bits*>(array.data());
    const auto size = [&](std::int64_t at) { return static_cast<Bits>(bits[at] << 1U) >> 1U; };
    for (std::int64_t k = begin; k < end; ++k) {
      const Bits larger = std::max(size(k * parts), size(k * parts + parts - 1));
      found.nan += larger > infinity ? 1 : 0;
      found.infinite += larger == infinity ? 1 : 0;
    }
  };
  if (array.dtype() == DType::float16) count(std::uint16_t{0x7c00}, 1);
  if (array.dtype() == DType::complex64) count(std::uint32_t{0xff} << 23U, 2);
  if (array.dtype() == DType::complex128) count(std::uint64_t{0x7ff} << 52U, 2);
  return found;
}

}  // namespace

NonFinite count_non_finite(const HostArray& array, std::int64_t begin, std::int64_t end) {
  std::atomic<std::int64_t> nan = 0;
  std::atomic<std::int64_t> infinite = 0;
  in_parallel(end - begin, [&](std::int64_t from, std::int64_t to) {
    const NonFinite found =
        !is_computed(array.dtype()) ? non_finite_among_packed(array, begin + from, begin + to)
        : array.dtype() == DType::float32
            ? non_finite_among(array.elements<const float>().subspan(begin + from, to - from))
            : non_finite_among(array.elements<const double>().subspan(begin + from, to - from));
    nan += found.nan;
    infinite += found.infinite;
  });
  return {nan, infinite};
}

std::unique_ptr<Check> everywhere(Condition condition) {
  return std::make_unique<Everywhere>(std::move(condition));
}

}  // namespace flowrun::checks
