// `--show`: a look at a value of any size, taken as it streams by.
#pragma once

#include <memory>
#include <string>

#include "formats/output.hpp"

namespace flowrun::batch {

/// When it closes, it appends to `text`: an array's type, extremes and corners, or a table's first
/// rows.
std::unique_ptr<formats::OutputWriter> open_display(const formats::OutputSpec& spec,
                                                    std::string& text);

}  // namespace flowrun::batch
