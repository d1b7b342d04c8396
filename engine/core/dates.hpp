// Dates as float64 seconds since 1970 in UTC, and their spellings. None depends on the locale.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace flowrun {

/// A date with one meaning: year first, "30.03.2024", or with a month's English name. A time and a
/// zone may follow.
std::optional<double> date_in(std::string_view text);

/// By a format of strptime, which may also have Python's %f for a fraction of a second.
std::optional<double> date_in(std::string_view text, const std::string& format);

/// Whether it is written as dates are, also where the order of its parts is in doubt: "03/04/24".
bool looks_like_date(std::string_view text);

/// "2024-03-30 22:00:00", with as much of a fraction as it has, to the microsecond. Empty for NaN,
/// and beyond the years 0 to 9999.
std::string date_text(double seconds);

}  // namespace flowrun
