// The tables of a glob as one.
#pragma once

#include <functional>

#include "formats/input.hpp"

namespace flowrun::formats {

/// Gives the input the columns of its files' tables, end to end, after a first one with their
/// stems. Throws an Error for tables that differ in their columns.
void join_tables(const InputSpec& spec,
                 const std::function<TableColumns(const std::string& path)>& read_table,
                 Input& input);

}  // namespace flowrun::formats
