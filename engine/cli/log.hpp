// Messages on standard error, and results on standard output. Names come from files, so both
// spell out any control code, which a terminal would otherwise obey.
#pragma once

#include <string>
#include <string_view>

namespace flowrun::cli {

enum class Level { detail, note, warning, error };

/// Messages below `least` are dropped from now on.
void show_messages_from(Level least);
bool is_shown(Level level);

void log(Level level, std::string_view message);

/// The message broken at spaces so that `log` keeps within 100 columns, as it does by itself on a
/// terminal. Lines that quote a job, or offer one to copy, stay whole.
std::string fitted(Level level, std::string_view message);

/// To standard output, at once. Whether it arrived shows in std::ferror.
void print(std::string_view text);

}  // namespace flowrun::cli
