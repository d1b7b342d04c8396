#include "core/dates.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <ctime>

#include "core/text.hpp"

namespace flowrun {
namespace {

constexpr double seconds_per_day = 86400;

bool is_decimal(char letter) { return letter >= '0' && letter <= '9'; }

std::optional<double> midnight_of(int year, int month, int day) {
  const std::chrono::year_month_day date{std::chrono::year(year), std::chrono::month(month),
                                         std::chrono::day(day)};
  if (month > 12 || day > 31 || !date.ok()) return std::nullopt;
  return static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count()) *
         seconds_per_day;
}

class DateScanner {
 public:
  explicit DateScanner(std::string_view text) : rest_(text) {}

  [[nodiscard]] std::string_view rest() const { return rest_; }

  /// The sign that it has taken, or 0.
  char take(std::string_view signs) {
    if (rest_.empty() || std::ranges::find(signs, rest_.front()) == signs.end()) return 0;
    const char sign = rest_.front();
    rest_.remove_prefix(1);
    return sign;
  }

  void skip(std::string_view signs) {
    while (take(signs) != 0) {
    }
  }

  /// Takes nothing, and gives -1, unless so many digits come next.
  int number(std::size_t fewest, std::size_t most) {
    std::size_t length = 0;
    int value = 0;
    for (; length < rest_.size() && length <= most && is_decimal(rest_[length]); ++length)
      value = 10 * value + (rest_[length] - '0');
    if (length < fewest || length > most) return -1;
    rest_.remove_prefix(length);
    return value;
  }

  /// The digits after a decimal mark.
  double fraction() {
    double digits = 0;
    double scale = 1;
    for (; !rest_.empty() && is_decimal(rest_.front()); rest_.remove_prefix(1)) {
      if (scale > 1e12) continue;
      digits = 10 * digits + (rest_.front() - '0');
      scale *= 10;
    }
    return digits / scale;
  }

  /// The position from 1 of the next word among the names, which may be cut to three letters or
  /// more.
  template <std::size_t Count>
  int word(const std::array<std::string_view, Count>& names) {
    const auto is_letter = [](char letter) {
      return (letter | 0x20) >= 'a' && (letter | 0x20) <= 'z';
    };
    const auto length =
        static_cast<std::size_t>(std::ranges::find_if_not(rest_, is_letter) - rest_.begin());
    if (length == 0) return -1;
    const std::string typed = lowercase(rest_.substr(0, length));
    for (std::size_t place = 0; place < Count; ++place) {
      if (names[place] != typed && (length < 3 || !names[place].starts_with(typed))) continue;
      rest_.remove_prefix(length);
      return static_cast<int>(place) + 1;
    }
    return -1;
  }

  int month_name() {
    return word<12>({"january", "february", "march", "april", "may", "june", "july", "august",
                     "september", "october", "november", "december"});
  }

  std::optional<double> day() {
    if (word<7>({"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"}) > 0)
      skip(", ");
    int year = number(4, 4);
    int month = -1;
    int day = -1;
    if (year >= 0) {
      const char sign = take("-/. ");
      month = month_name();
      if (month < 0 && sign != ' ') month = number(1, 2);
      if (sign == 0 || take({&sign, 1}) == 0) return std::nullopt;
      day = number(1, 2);
    } else if ((month = month_name()) > 0) {
      skip(". -");
      day = number(1, 2);
      skip(", -");
      year = number(4, 4);
    } else {
      day = number(1, 2);
      const char sign = take(".-/ ");
      skip(" ");
      month = month_name();
      if (month < 0 && sign == '.') month = number(1, 2);
      if (take(".-/, ") == 0) return std::nullopt;
      skip(" ");
      year = number(4, 4);
    }
    return std::min({year, month, day}) < 0 ? std::nullopt : midnight_of(year, month, day);
  }

  /// The seconds from midnight in UTC.
  std::optional<double> time() {
    int hour = number(1, 2);
    const int minute = take(":") != 0 ? number(2, 2) : -1;
    const int second = take(":") != 0 ? number(2, 2) : 0;
    const double rest = take(".,") != 0 ? fraction() : 0;
    skip(" ");
    if (std::min({hour, minute, second}) < 0 || hour > 24 || minute > 59 || second > 60)
      return std::nullopt;
    if (const int half = word<2>({"am", "pm"}); half > 0) {
      if (hour == 0 || hour > 12) return std::nullopt;
      hour = hour % 12 + (half == 2 ? 12 : 0);
      skip(" ");
    }
    word<3>({"z", "utc", "gmt"});
    int zone = 0;
    if (const char sign = take("+-")) {
      zone = number(4, 4);
      if (zone < 0) {
        zone = 100 * number(1, 2);
        if (zone >= 0 && take(":") != 0) zone += std::max(number(2, 2), 0);
      }
      if (zone < 0) return std::nullopt;
      zone = (zone / 100 * 60 + zone % 100) * (sign == '-' ? -1 : 1);
    }
    return 3600.0 * hour + 60.0 * (minute - zone) + second + rest;
  }

 private:
  std::string_view rest_;
};

}  // namespace

std::optional<double> date_in(std::string_view text) {
  DateScanner scanner(text);
  const std::optional<double> day = scanner.day();
  if (!day || scanner.rest().empty()) return day;
  if (scanner.take("T ,") == 0) return std::nullopt;
  scanner.skip(" ");
  const std::optional<double> time = scanner.time();
  if (!time || !scanner.rest().empty()) return std::nullopt;
  return *day + *time;
}

std::optional<double> date_in(std::string_view text, const std::string& format) {
  const std::string terminated(text);
  std::tm parts{.tm_mday = 1, .tm_year = 70};
  const std::size_t fraction_at = format.find("%f");
  const char* rest = strptime(terminated.c_str(), format.substr(0, fraction_at).c_str(), &parts);
  double fraction = 0;
  if (rest != nullptr && fraction_at != std::string::npos) {
    DateScanner scanner(rest);
    fraction = scanner.fraction();
    rest = strptime(scanner.rest().begin(), format.c_str() + fraction_at + 2, &parts);
  }
  const auto day = midnight_of(parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_mday);
  if (rest == nullptr || *rest != '\0' || !day) return std::nullopt;
  return *day +
         static_cast<double>(3600 * parts.tm_hour + 60 * parts.tm_min + parts.tm_sec -
                             parts.tm_gmtoff) +
         fraction;
}

bool looks_like_date(std::string_view text) {
  DateScanner scanner(text);
  const int first = scanner.number(1, 4);
  const char sign = scanner.take("-/.");
  const int second = std::max(scanner.number(1, 2), scanner.month_name());
  if (first < 1 || sign == 0 || second < 1 || second > 31 || scanner.take({&sign, 1}) == 0)
    return date_in(text).has_value();
  const bool has_end =
      first > 1000 ? scanner.number(1, 2) >= 0
                   : first <= 31 && (scanner.number(2, 2) >= 0 || scanner.number(4, 4) >= 0);
  return has_end &&
         (scanner.rest().empty() ||
          (scanner.take("T ,") != 0 && scanner.rest().find(':') != std::string_view::npos));
}

std::string date_text(double seconds) {
  constexpr double first_second = -62167219200;
  constexpr double last_second = 253402300799;
  if (!(seconds >= first_second && seconds <= last_second)) return {};
  using namespace std::chrono;
  const double whole = std::floor(seconds);
  const sys_time<microseconds> instant(
      microseconds(std::llround(whole) * 1'000'000 + std::llround((seconds - whole) * 1e6)));
  const sys_days day = floor<days>(instant);
  const year_month_day date(day);
  const hh_mm_ss time(instant - day);
  std::string text =
      fmt::format("{:04}-{:02}-{:02} {:02}:{:02}:{:02}", static_cast<int>(date.year()),
                  static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
                  time.hours().count(), time.minutes().count(), time.seconds().count());
  const auto micro = time.subseconds().count();
  if (micro != 0)
    text += micro % 1000 == 0 ? fmt::format(".{:03}", micro / 1000) : fmt::format(".{:06}", micro);
  return text;
}

}  // namespace flowrun
