// The cells of the text tables that flowrun writes.
#pragma once

#include <string>
#include <string_view>

#include "core/number.hpp"

namespace flowrun::formats {

/// Quoted where it has to be. Text that a spreadsheet would run as a formula gets an apostrophe in
/// front; text that is just a number, such as a param's "-1.5", stays as it is.
std::string text_cell(std::string_view text, char separator = ',');

/// Reads back to the same bits. A bool is 1 or 0.
std::string number_cell(const Number& number);
/// An array's element. A float32 has the fewest digits that read back as that float32.
std::string number_cell(const Number& number, DType dtype);

}  // namespace flowrun::formats
