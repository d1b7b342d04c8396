#include <fmt/core.h>

#include "source/analysis.hpp"
#include "source/unit.hpp"
#include "support/catch.hpp"

using namespace flowrun::opencl;

TEST_CASE("a kernel uses work-groups only through what it can reach") {
  const auto use_in = [](const char* head, const char* body) {
    const std::string text = fmt::format("{}\nkernel void k(global int* y) {{ {} }}", head, body);
    return Analysis(text, "k").group_use().value_or("");
  };
  const char* helper = "void wait(void);\nvoid wait(void) { barrier(0); }";
  CHECK(use_in(helper, "wait();") == "barrier");
  CHECK(use_in("", "__local int t[4];") == "local memory");

  CHECK(use_in(helper, "").empty());
  CHECK(use_in("kernel void other(local int* t) { barrier(0); }", "").empty());
  CHECK(use_in("", "int locals; printf(\"local\");").empty());
}

TEST_CASE("an input counts as only read where the text proves it") {
  const auto only_reads = [](const char* body, bool is_const) {
    const std::string text = fmt::format(
        "int peek(global const int* p) {{ return *p; }}\n"
        "kernel void k(global {} int* x, global int* y) {{ {} }}",
        is_const ? "const" : "", body);
    return Analysis(text, "k").only_reads("x", is_const);
  };
  for (const char* body : {"y[0] = x[0] * x[x[1]];", "y[0] = x[0] == vload2(0, x).y;"}) {
    CHECK(only_reads(body, false));
  }
  for (const char* body : {"x[0] = 1;", "(x[0]) += 1;", "--x[0];", "*x = 1;", "atomic_inc(&x[0]);",
                           "vstore2(0, 0, x);", "y = x; y[0] = 1;"}) {
    CAPTURE(body);
    CHECK_FALSE(only_reads(body, false));
  }
  CHECK(only_reads("y[0] = peek(x + 1);", true));
  for (const char* body : {"((global int*)x)[0] = 1;", "atomic_inc(x);", "y = x; y[0] = 1;"}) {
    CAPTURE(body);
    CHECK_FALSE(only_reads(body, true));
  }
}

TEST_CASE("a dimension counts as asked for unless another is written out") {
  const auto asked = [](const char* body) {
    return Analysis(fmt::format("kernel void k(global int* y) {{ {} }}", body), "k").dimensions();
  };
  CHECK(asked("y[0] = get_global_size(1);") == 0);
  CHECK(asked("y[get_global_id((0u))] = get_group_id(2);") == 0b101);
  CHECK(asked("y[get_global_id((0) + 1)] = 0;") == 0b111);
  CHECK(asked("y[get_global_linear_id()] = 0;") == 0b111);
}

TEST_CASE("each vendor's form of a message finds the user's line") {
  const std::string text = "#line 1 \"<defines>\"\n#define A 1\n#line 7 \"my k.cl\"\n\nint a;\n";
  for (const char* log :
       {"warning: my k.cl:8:5: unused\n", "my k.cl:8:5: warning: unused\nint a;\n",
        "warning: my k.cl:8:5 <Spelling=<defines>:1:11>: unused",
        "<kernel>:5:5: warning: unused"}) {
    CHECK(warnings_in(log, text) == "my k.cl:8:5: warning: unused");
  }
  CHECK(warnings_in("cl_kernel.h:5:5: warning: the driver's own", text).empty());
}
