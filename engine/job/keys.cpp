#include "job/keys.hpp"

namespace flowrun::job {
namespace {

using Keys = std::vector<Key>;
constexpr bool needed = true;

Keys operator+(Keys first, const Keys& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

constexpr Key overflow_key{"overflow", "overflow",
                           "Whether integer overflow stops the run or wraps around"};

Keys setting_keys() {
  return {
      {"backend", "backends", "auto, one backend, or a list in order of preference"},
      {"device", "text", "A device's index within its backend, part of its name, or all"},
      overflow_key,
      {"timeout", "expression", "The most seconds that a stage may take"},
  };
}

constexpr Key fuse_key{"fuse", "flag", "false makes this a real array with its own time"};
constexpr Key range_key{"range", "range", "The work-items that a kernel is launched over"};

Keys any_stage_keys() {
  return setting_keys() +
         Keys{
             fuse_key,
             {"each", "expressions", "Runs once per item of these arrays' first axis"},
             {"counter", "text", "Another name for index"},
         };
}

Keys kernel_keys() {
  return Keys{
             {"args", "arguments", "The arguments, by the kernel's own parameter names", needed},
             {"entry", "text", "The kernel's name, where the source has several"},
             {"language", "text", "opencl-c, unless a third party's backend takes another"},
             {"defines", "defines", "Macros, as expressions over params"},
             {"options", "text", "Compiler flags, passed as typed"},
             range_key,
             {"equivalent", "fields", "Each result as an expression over the arguments"},
             {"tune", "tuning", "Finds the fastest defines and sizes whose results are right"},
         } +
         any_stage_keys();
}

Keys loop_keys() {
  return Keys{
             {"repeat", "expression", "The most passes", needed},
             {"state", "expressions", "The arrays that pass on, with their first values", needed},
             {"stages", "stages", "The stages of one pass"},
             {"update", "expressions", "The states' next values, all set at once", needed},
             {"record", "records", "Values to keep from the passes, which are stacked"},
             {"until", "expression", "Ends the loop after a pass in which it is true"},
             {"exhausted", "exhausted", "Whether it is an error that `until` never holds, or ok"},
         } +
         any_stage_keys();
}

Keys any_input_keys() { return {{"dtype", "dtype", "The type of the elements"}, fuse_key}; }

Keys file_keys() {
  return Keys{
             {"file", "text", "A file, or a glob whose files are stacked", needed},
             {"format", "text", "Overrides the file's extension"},
             {"table", "flag", "true reads every column by its header, also of a glob's files"},
             {"time_format", "text", "How a table's dates are written, as for strptime"},
             {"text", "texts", "The columns of a table that stay text, whatever they hold"},
             {"column", "text", "A table's column, by name or by position from 0"},
             {"skip", "expression", "The lines to skip at the top of a table"},
             {"rows", "expression", "How many rows of a table to read"},
             {"separator", "text", "What stands between a table's cells"},
             {"decimal", "text", "A table's decimal sign"},
             {"blank", "text", "An empty row of a table: skip, or nan"},
             {"missing", "texts", "The cells of a table that stand for a missing value"},
             {"encoding", "text", "A text table's encoding, by iconv's name; by default utf-8"},
             {"sheet", "text", "A workbook's sheet, by name or by position from 0"},
             {"dataset", "text", "The dataset of an HDF5 file, or the array of a Zarr group"},
             {"decode", "flag", "true applies what the file says of its numbers; false does not"},
             {"axes", "text", "An image's axes in the order wanted, such as TZCYX"},
             {"series", "expression", "Which of a file's series to read, from 0"},
             {"shape", "expression", "The shape of a raw file; one size may be -1"},
             {"offset", "expression", "The bytes before a raw file's first element"},
             {"endian", "text", "A raw file's byte order: little or big"},
             {"order", "text", "The order of a glob's files: natural or numeric"},
             {"pair", "text",
              "position pairs this glob's files with another's, whatever the names"},
             {"join", "text", "How a glob's files are put together: stack or concatenate"},
             overflow_key,
         } +
         any_input_keys();
}

Keys generator_keys() {
  return Keys{
             {"generate", "text", "uniform, normal, integers, constant, arange or linspace",
              needed},
             {"shape", "expression", "The array's shape", needed},
             {"seed", "expression", "For random values; by default it follows from the name"},
             {"low", "expression", "uniform, integers: the lowest value"},
             {"high", "expression", "uniform, integers: the bound, which is never reached"},
             {"mean", "expression", "normal: the mean"},
             {"std", "expression", "normal: the standard deviation"},
             {"value", "expression", "constant: the value"},
             {"start", "expression", "arange, linspace: the first value"},
             {"step", "expression", "arange: the step"},
             {"stop", "expression", "linspace: the last value"},
         } +
         any_input_keys();
}

Keys work_keys() {
  return {
      {"stages", "stages", "Arrays from expressions, kernels and loops, in any order"},
      {"validate", "checks", "Checks that must pass before results are published"},
      {"metrics", "expressions", "Scalars to print and to report"},
      {"outputs", "outputs", "File names, each with the expression to write"},
      {"plots", "plots", "Each is drawn as NAME.svg, and shown in report.html"},
  };
}

Keys tolerance_keys() {
  return {
      {"rtol", "expression", "The relative tolerance for floats"},
      {"atol", "expression", "The absolute tolerance for floats"},
  };
}

}  // namespace

const Forms& job_forms() {
  static const Keys keys =
      Keys{
          {"format", "format", "The version of the job format"},
          {"description", "text", "Free text, shown in reports"},
          {"params", "params", "Numbers, booleans, text and lists, which --set overrides"},
          {"sweep", "sweep", "Values, files or rows for params; the job runs once per combination"},
          {"collect", "texts",
           "Tables among the outputs, to be joined over the points of the sweep"},

          {"seed", "expression", "Mixed into all random numbers that have no seed of their own"},
          {"include", "texts", "Files whose functions the job may call"},
          {"functions", "stages",
           "Signatures such as f(x, n=2), each with an expression or a group"},
          {"inputs", "inputs", "Arrays from files, literals and generators"},
          {"summary", "summary",
           "Runs once after the last point of the sweep, on the table `points`"},
          range_key,
      } +
      work_keys() + setting_keys();
  static const Forms forms{"a job", "stages: {y: arange(3)}", {{"a job", keys}}};
  return forms;
}

const Forms& summary_forms() {
  static const Forms forms{
      "a summary", "{metrics: {best: max(points.score)}}", {{"a summary", work_keys()}}};
  return forms;
}

const Forms& plot_forms() {
  static const Keys keys{
      {"kind", "plot_kind", "line, the default, scatter, histogram or image"},
      {"x", "series", "The positions of the points, or the values of a histogram"},
      {"y", "series", "The values: an expression, or a mapping of legend names to expressions"},
      {"yerr", "series", "How far each error bar reaches up and down"},
      {"title", "text", "The text above the plot"},
      {"xlabel", "text", "The text along the x axis"},
      {"ylabel", "text", "The text along the y axis"},
      {"log", "plot_log", "The logarithmic axes: x, y or xy"},
      {"bins", "expression", "histogram: the number of bins, or their edges"},
      {"data", "expression", "image: an array with two axes"},
      {"extent", "expression", "image: [left, right, bottom, top]"},
      {"low", "expression", "image: the value that gets the first colour"},
      {"high", "expression", "image: the value that gets the last colour"},
      {"colormap", "text", "image: viridis, the default, magma or gray"},
  };
  static const Forms forms{"a plot", "{x: time, y: level}", {{"a plot", keys}}};
  return forms;
}

const Forms& sweep_forms() {
  static const Forms forms{
      "a sweep over files",
      "{glob: data/*.tif}",
      {
          {"a sweep over a glob",
           {{"glob", "text", "A point for each file or folder that matches", needed}}},
          {"a sweep over rows",
           {
               {"rows", "text", "A sample sheet: a point for each row, a param for each column",
                needed},
               {"skip", "text", "The lines to skip above its header"},
               {"separator", "text", "What stands between its cells"},
               {"decimal", "text", "Its decimal sign"},
               {"encoding", "text", "Its encoding, by iconv's name; by default utf-8"},
               {"sheet", "text", "A workbook's sheet, by name or by position from 0"},
           }},
      }};
  return forms;
}

const Forms& input_forms() {
  static const Forms forms{
      "an input",
      "data.npy or {values: [1, 2]}",
      {
          {"a file input", file_keys()},
          {"a literal input",
           Keys{{"values", "expression", "Nested lists of numbers", needed}} + any_input_keys()},
          {"a generated input", generator_keys()},
      }};
  return forms;
}

const Forms& stage_forms() {
  static const Forms forms{
      "a stage",
      "a + b",
      {
          {"an expression stage",
           Keys{{"expr", "expression", "The expression", needed}} + any_stage_keys()},
          {"a kernel stage", Keys{{"kernel", "text", "The kernel's file", needed}} + kernel_keys()},
          {"a kernel stage", Keys{{"source", "text", "The kernel's text", needed}} + kernel_keys()},
          {"a loop", loop_keys()},
          {"a group", Keys{{"return", "results", "One expression, or named results", needed},
                           {"stages", "stages", "The stages that the results are made from"}} +
                          any_stage_keys()},
      }};
  return forms;
}

const Forms& record_forms() {
  static const Keys keys{
      {"value", "expression", "What to keep", needed},
      {"every", "expression", "Keeps it only from passes whose index is a multiple of this"},
      {"last", "flag", "true adds the value for the final states"},
  };
  static const Forms forms{"a record", "{value: u, every: 100}", {{"a record", keys}}};
  return forms;
}

const Forms& argument_forms() {
  static const Forms forms{
      "an argument",
      "{out: float32, shape: [n]}",
      {
          {"an 'out' argument",
           {
               {"out", "dtype", "A result of this type, or struct", needed},
               {"shape", "expression", "The result's shape", needed},
               {"fill", "expression", "Presets the elements, so the kernel may leave some out"},
           }},
          {"an 'inout' argument",
           {{"inout", "start", "A result that starts as a copy of this", needed}}},
          {"a 'local' argument",
           {{"local", "expression", "Elements of local memory; may use local_size", needed}}},
          {"a 'struct' argument",
           {{"struct", "struct", "A struct, or an array of them, by field name", needed}}},
          {"a 'sampler' argument", {{"sampler", "sampler", "How images are read", needed}}},
      }};
  return forms;
}

const Forms& sampler_forms() {
  static const Keys keys{
      {"filter", "filter", "nearest, the default, or linear"},
      {"address", "address", "What lies outside the image; by default clamp_to_edge"},
      {"normalized", "flag", "Whether coordinates run from 0 to 1"},
  };
  static const Forms forms{
      "a sampler", "{filter: linear, address: clamp_to_edge}", {{"a sampler", keys}}};
  return forms;
}

const Forms& tuning_forms() {
  static const Keys keys =
      Keys{
          {"values", "expressions", "The values to try for each name; the names are also defines",
           needed},
          {"where", "expression", "Which combinations are candidates"},
          {"trials", "expression", "Searches with this many trials, rather than try all"},
      } +
      tolerance_keys();
  static const Forms forms{"'tune'", "{values: {TILE: [8, 16, 32]}}", {{"'tune'", keys}}};
  return forms;
}

const Forms& range_forms() {
  static const Keys keys{
      {"global", "expression", "One to three sizes, x first"},
      {"local", "expression", "The size of a work-group"},
      {"offset", "expression", "The global offset"},
      {"policy", "policy", "How the launch follows from global and local"},
  };
  static const Forms forms{"a range", "{global: [1000], local: [128]}", {{"a range", keys}}};
  return forms;
}

const Forms& image_forms() {
  static const Keys keys{
      {"data", "expression", "The array to write", needed},
      {"axes", "text", "A letter of TZCYXS for each axis, such as ZYX"},
      {"spacing", "expression", "The pixel size along each axis"},
      {"unit", "text", "The unit of the pixel size, such as um"},
      {"like", "text", "An input of the same shape that gives axes, spacing and unit"},
  };
  static const Forms forms{"an image", "{data: y, axes: ZYX}", {{"an image", keys}}};
  return forms;
}

const Forms& check_forms() {
  static const Forms forms{
      "a check",
      "x >= 0",
      {
          {"a comparison",
           Keys{{"actual", "expression", "What was computed", needed},
                {"expected", "expression", "What it should be; computed on eigen", needed}} +
               tolerance_keys()},
          {"a 'sorted' check",
           {{"sorted", "expression", "Must be in order along its last axis", needed},
            {"permutation_of", "expression", "Must hold the same values"}}},
          {"a cross-check",
           Keys{{"cross_check", "text", "A stage that must agree on every backend", needed}} +
               tolerance_keys()},
      }};
  return forms;
}

}  // namespace flowrun::job
