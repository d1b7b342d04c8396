#include <limits>

#include "kernel/source.hpp"
#include "support/catch.hpp"
#include "support/scratch_folder.hpp"

using namespace flowrun;

namespace {

kernel::WholeSource resolved(const ScratchFolder& folder, std::string text,
                             std::string options = "") {
  return kernel::resolve_includes({.text = std::move(text),
                                   .origin = {"k.cl", 1},
                                   .folder = folder.path(),
                                   .options = std::move(options)});
}

}  // namespace

TEST_CASE("a define's literal keeps its type and its sign") {
  const auto literal = [](Number value) { return kernel::literal_of({"N", value}); };
  CHECK(literal(2.0) == "2.0");
  CHECK(literal(Integer{2}) == "2");
  CHECK(literal(0.1 + 0.2) == "0.30000000000000004");
  CHECK(literal(-0.0) == "(-0.0)");
  CHECK(literal(Integer{1} << 63) == "9223372036854775808UL");
  CHECK(literal(std::numeric_limits<double>::quiet_NaN()) == "NAN");
  CHECK(kernel::literal_of({"N", Number(-2.0), DType::float32}) == "(-2.0f)");
  CHECK(kernel::literal_of({"N", Number(Integer{2}), DType::uint32}) == "2U");
  CHECK(kernel::literal_of({"N", std::vector<Number>{true, Integer{-1}}}) == "1, (-1)");
}

TEST_CASE("each form of #include brings its header in, between line marks") {
  const ScratchFolder folder;
  folder.write("a.h", "int a;");
  for (const char* line :
       {"#include \"a.h\"", "  #  include<a.h> // why", "/* a */ # /* b */ include \"a.h\"",
        "%:include \"a.h\"", "?\?=include \"a.h\""}) {
    const kernel::WholeSource whole = resolved(folder, std::string("\n") + line + "\nint k;");
    CHECK_THAT(whole.text, mentions("a.h\"\nint a;\n\n#line 3 \"k.cl\"\n"));
    CHECK(whole.headers == std::vector{folder.path() / "a.h"});
  }
}

TEST_CASE("an #include in a comment stays a comment") {
  const ScratchFolder folder;
  const std::string text =
      "/*\n#include \"a.h\"\n*/\n// #include \"a.h\"\n// \\\n#include \"a.h\"\n";
  CHECK(resolved(folder, text).text == text);
}

TEST_CASE("folders after -I are searched by the engine, spaces and all") {
  const ScratchFolder folder;
  folder.write("my lib/b.h", "int b;");
  const kernel::WholeSource whole = resolved(folder, "#include <b.h>", "-DX -I \"my lib\" -w");
  CHECK_THAT(whole.text, mentions("int b;"));
  CHECK(whole.options == "-DX -w");
}

TEST_CASE("headers that include each other end") {
  const ScratchFolder folder;
  folder.write("a.h", "#include \"b.h\"\n");
  folder.write("b.h", "#include \"a.h\"\n");
  CHECK(resolved(folder, "#include \"a.h\"").headers.size() == 2);
}
