#include "report/plot/ticks.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>
#include <utility>

namespace flowrun::report::plot {
namespace {

/// "0.25", "1e-6", "2.5e7"
std::string short_number(double value, int digits) {
  std::string text = fmt::format("{:.{}g}", value + 0.0, digits);
  const std::size_t mark = text.find('e');
  if (mark == std::string::npos) return text;
  return fmt::format("{}e{}", text.substr(0, mark), std::stoi(text.substr(mark + 1)));
}

std::vector<Tick> linear_ticks(double low, double high, int steps, bool is_whole) {
  std::vector<double> values = round_ticks(low, high, steps);
  if (is_whole)
    std::erase_if(values, [](double value) { return std::abs(value - std::round(value)) > 1e-6; });
  const double step = values.size() > 1 ? values[1] - values[0] : 0;
  const double largest = std::max(std::abs(low), std::abs(high));
  const int last_digit = step > 0 ? static_cast<int>(std::floor(std::log10(step * 1.01))) : 0;
  const int digits =
      step > 0 ? static_cast<int>(std::floor(std::log10(largest))) - last_digit + 1 : 7;
  const bool is_plain =
      step > 0 && largest >= 1e-3 && (largest < 1e6 || (digits > 4 && largest < 1e15));
  std::vector<Tick> ticks;
  for (const double value : values) {
    ticks.push_back({value, is_plain ? fmt::format("{:.{}f}", value + 0.0, std::max(0, -last_digit))
                                     : short_number(value, std::clamp(digits, 1, 17))});
  }
  return ticks;
}

std::vector<Tick> logarithmic_ticks(double low, double high, int steps, bool is_whole) {
  std::vector<Tick> ticks;
  if (high - low < 1) {
    ticks = linear_ticks(std::pow(10, low), std::pow(10, high), steps, is_whole);
    for (Tick& tick : ticks) tick.place = std::log10(tick.place);
    return ticks;
  }
  const auto factors = (high - low) * 3 <= steps + 1 ? std::vector{1, 2, 5} : std::vector{1};
  const int stride = static_cast<int>((high - low) / (steps + 2)) + 1;
  for (int power = static_cast<int>(std::floor(low / stride)) * stride; power <= high;
       power += stride) {
    for (const int factor : factors) {
      const double place = power + std::log10(factor);
      if (place < low || place > high || (is_whole && power < 0)) continue;
      ticks.push_back({place, short_number(factor * std::pow(10, power), 5)});
    }
  }
  return ticks;
}

constexpr double seconds_per_day = 86400;

std::tm date_at(double seconds) {
  return fmt::gmtime(static_cast<std::time_t>(std::floor(seconds)));
}

/// At the starts of months or years, which are not evenly spaced.
std::vector<Tick> calendar_ticks(double low, double high, int steps) {
  const double rough = (high - low) / (30.44 * seconds_per_day) / steps;
  int months = 0;
  for (const int step : {1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 6000, 24000}) {
    if (months < rough) months = step;
  }
  const std::tm start = date_at(low);
  std::vector<Tick> ticks;
  for (int month = ((start.tm_year + 1900) * 12 + start.tm_mon) / months * months;;
       month += months) {
    std::tm date{.tm_mday = 1, .tm_mon = month % 12, .tm_year = month / 12 - 1900};
    const auto place = static_cast<double>(timegm(&date));
    if (place > high) return ticks;
    if (place < low) continue;
    ticks.push_back({place, fmt::format(fmt::runtime(months < 12 ? "{:%Y-%m}" : "{:%Y}"), date)});
  }
}

/// A label's second line has the day, where that differs from the last label's.
std::vector<Tick> time_ticks(double low, double high, int steps) {
  constexpr std::array<double, 21> lengths{1,     2,     5,     10,    15,     30,     60,
                                           120,   300,   600,   900,   1800,   3600,   7200,
                                           10800, 21600, 43200, 86400, 172800, 604800, 1209600};
  const auto* step = std::ranges::lower_bound(lengths, (high - low) / steps);
  if (step == lengths.end()) return calendar_ticks(low, high, steps);
  std::vector<Tick> ticks;
  std::string last_day;
  for (auto k = std::llround(std::ceil(low / *step)); static_cast<double>(k) * *step <= high; ++k) {
    const double place = static_cast<double>(k) * *step;
    const std::string day = fmt::format("{:%Y-%m-%d}", date_at(place));
    std::string label =
        fmt::format(fmt::runtime(*step < 60 ? "{:%H:%M:%S}" : "{:%H:%M}"), date_at(place));
    if (std::exchange(last_day, day) != day) label += '\n' + day;
    ticks.push_back({place, *step < seconds_per_day ? label : day});
  }
  return ticks;
}

}  // namespace

std::vector<double> round_ticks(double low, double high, int steps) {
  const double rough = high / steps - low / steps;
  const double decade = std::pow(10, std::floor(std::log10(rough)));
  if (!std::isnormal(decade)) return {low};
  const double ratio = rough / decade;
  const double step = decade * (ratio <= 1 ? 1 : ratio <= 2 ? 2 : ratio <= 5 ? 5 : 10);
  std::vector<double> ticks;
  for (int k = 0; k <= steps; ++k) {
    const double tick = (std::ceil(low / step - 1e-9) + k) * step;
    if (tick - high <= step * 1e-9 && (ticks.empty() || tick > ticks.back())) ticks.push_back(tick);
  }
  return ticks;
}

std::vector<Tick> ticks_of(const Axis& axis, double low, double high, int steps) {
  if (!axis.categories.empty()) {
    std::vector<Tick> ticks;
    const std::size_t stride =
        (axis.categories.size() - 1) / static_cast<std::size_t>(4 * steps) + 1;
    for (std::size_t k = 0; k < axis.categories.size(); k += stride) {
      ticks.push_back({static_cast<double>(k), axis.categories[k]});
    }
    return ticks;
  }
  if (axis.is_logarithmic)
    return logarithmic_ticks(std::clamp(low, -323.0, 308.0), std::clamp(high, -323.0, 308.0), steps,
                             axis.is_whole);
  const bool has_dates = axis.is_time && low > -6e10 && high < 2.5e11;  // the years 1 to 9999
  return has_dates ? time_ticks(low, high, steps) : linear_ticks(low, high, steps, axis.is_whole);
}

}  // namespace flowrun::report::plot
