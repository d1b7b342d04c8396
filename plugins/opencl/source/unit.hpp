// The text that the compiler gets for a user's source, and the compiler's messages about it.
#pragma once

#include <flowrun/source.h>

#include <string>
#include <vector>

#include "runtime/context.hpp"

namespace flowrun::opencl {

struct Unit {
  std::string text;
  std::string options;
};

/// The defines, then the user's text. Whatever needs an extension that the device lacks is made an
/// error that names it, so the preprocessor decides whether the need is real.
Unit unit_of(const flowrun_source& source, cl_device_id device);

/// Without their line ends.
std::vector<std::string_view> lines_of(std::string_view text);

/// `#line 3 "file"` and a line end.
std::string line_mark(unsigned line, std::string_view file);

struct SourceLine {
  std::string file;
  unsigned number = 0;
  std::string_view text;
};

/// The lines of a text that is put together from several files, between #line marks.
class SourceLines {
 public:
  /// `text` must outlive this.
  explicit SourceLines(std::string_view text);

  /// The user's line that a compiler means. Some obey #line marks, while others count the lines of
  /// the whole text, under a name of their own. Null for a line of the compiler's own headers.
  [[nodiscard]] const SourceLine* find(std::string_view file, unsigned number) const;

 private:
  std::vector<SourceLine> lines_;
};

struct Diagnostic {
  std::string_view file;
  unsigned line = 0;
  unsigned column = 0;
  std::string_view severity;
  std::string_view words;
};

/// The errors or the warnings of a log, in any vendor's form.
std::vector<Diagnostic> diagnostics_in(std::string_view log, std::string_view severity);

/// A line "FILE:LINE:COLUMN: warning: ..." for each warning about `text`.
std::string warnings_in(std::string_view log, std::string_view text);

/// Has no program where the text does not compile.
Build try_build(Context& context, const Unit& unit);

/// Throws sdk::Refused where the device lacks something that the text needs, and sdk::Invalid with
/// the errors where it does not compile.
Build build_unit(Context& context, const Unit& unit);

bool has_images(cl_device_id device);

OwnedKernel kernel_named(const Build& build, const std::string& symbol);

}  // namespace flowrun::opencl
