// Arrays and tables that cross between a worker and the process that asks, in shared memory.
//
// The memory is a file without a name, which its maker hands on as /proc/PID/fd/N. So only that
// user can open it, and it goes with its last process. JSON says what lies where. A value is a list
// of columns, and an array is one column without a name:
//
//   [{"name": "area", "dtype": "int32", "shape": [3], "offset": 0},
//    {"name": "well", "texts": ["A1", "A2", "B1"]}]
//
// A column of dates also has "date". Texts come back as int32 positions among its "words".
#pragma once

#include <string>
#include <vector>

#include "formats/io/file.hpp"
#include "graph/blueprint.hpp"

namespace flowrun::batch {

/// Puts the inputs of `given` into the job, in place of its own or beside them. It is
/// {"file": the memory, "inputs": {NAME: a value, or {"path": a file or glob}}}. The arrays are
/// mapped, not copied. "text" beside a path makes it a table, and lists its columns of text;
/// "bools" lists those whose 0 and 1 are false and true.
void add_given(const std::string& given, job::Job& job, graph::Options& options);

/// For each input that add_given has added, and that neither the job nor `wanted` names. Were it a
/// misspelling, the job would run on its own file.
std::vector<std::string> stray_input_warnings(const job::Job& job,
                                              const std::vector<std::string>& wanted);

/// When it closes, it appends a line to `listing`: {"name": the spec's path, "value": a value,
/// "table": whether its parts are a table's columns}.
std::unique_ptr<formats::OutputWriter> open_shared(const formats::OutputSpec& spec,
                                                   const std::string& file, std::string& listing);

struct TableFile {
  std::string name;  ///< of the input
  std::string path;
  std::vector<std::string> text_columns;
  std::vector<std::string> bool_columns;
};

/// A table in this process's own memory, and others in files, as inputs for add_given.
class GivenTables {
 public:
  GivenTables(const std::string& name, const std::vector<graph::GivenColumn>& table,
              const std::vector<TableFile>& files);
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  formats::Descriptor memory_;
  std::string text_;
};

}  // namespace flowrun::batch
