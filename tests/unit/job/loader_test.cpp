#include <fmt/core.h>

#include <boost/algorithm/string/replace.hpp>

#include "job/job.hpp"
#include "job/source_text.hpp"
#include "support/catch.hpp"

using namespace flowrun;

namespace {

job::Job loaded(const std::string& text) { return job::parse_job(text, "job.yaml"); }

std::string refusal_of(const std::string& text) {
  try {
    loaded(text);
  } catch (const Error& error) {
    CHECK(error.status() == Status::invalid);
    return error.describe();
  }
  return "accepted";
}

struct Refused {
  std::string text;
  int line;
  std::string phrase;
};

void check_refusals(const std::vector<Refused>& cases) {
  for (const Refused& each : cases) {
    INFO(each.text.substr(0, 200));
    const std::string message = refusal_of(each.text);
    CHECK_THAT(message,
               mentions(each.line == 0 ? "job.yaml: " : fmt::format("job.yaml:{}: ", each.line)));
    CHECK_THAT(message, mentions(each.phrase));
  }
}

const std::string work = "stages:\n  y: arange(3)\n";

Number number_param(const job::Params& params, std::size_t position) {
  return std::get<Number>(params.at(position).value.value);
}

bool is_integer(const Number& number, std::int64_t value) {
  return number == Number{Integer{value}};
}
bool is_real(const Number& number, double value) { return number == Number{value}; }

}  // namespace

TEST_CASE("a line that YAML breaks is shown with its quotes, and loads with them") {
  const std::vector<std::array<std::string, 3>> cases{
      {"inputs:\n", "  x: *.tif", R"(x: "*.tif")"},
      {"inputs:\n", "  x: */a.tif  # all", R"(x: "*/a.tif"  # all)"},
      {"inputs:\n", "  x: {file: *.csv, column: 1}", R"(x: {file: "*.csv", column: 1})"},
      {"inputs:\n", "  x: {file: ${run}.npy}", R"(x: {file: "${run}.npy"})"},
      {"inputs:\n", "  x: {generate: normal, shape: [max(a, b), 2]}",
       R"~(x: {generate: normal, shape: ["max(a, b)", 2]})~"},
      {"metrics:\n", "  m: x[i : j]", R"(m: "x[i : j]")"},
      {"metrics:\n", "  m: [1, 2] * x", R"(m: "[1, 2] * x")"},
      {"metrics:\n", "  m: [1, 2] * x[:2]", R"(m: "[1, 2] * x[:2]")"},
      {"metrics:\n", "  m: - x", R"(m: "- x")"},
      {"validate:\n", "  v: {actual: y, expected: std(x, axis=1)}",
       R"~(v: {actual: y, expected: "std(x, axis=1)"})~"},
      {"validate:\n", "  v: {actual: x[0], expected: y[:, 1]}",
       R"(v: {actual: "x[0]", expected: "y[:, 1]"})"},
      {"validate:\n", R"(  v: {actual: y, expected: pad(x, 1, mode="wrap")})",
       R"~(v: {actual: y, expected: 'pad(x, 1, mode="wrap")'})~"},
      {"outputs:\n", "  t.csv: {a: sum(x, 1), b: x[0]}", R"~(t.csv: {a: "sum(x, 1)", b: "x[0]"})~"},
      {"format: 1\n", "outputs: {${index}.png: x}", R"(outputs: {"${index}.png": x})"},
      {"format: 1\n", "description: Run 7: dark frames", R"(description: "Run 7: dark frames")"},
      {"inputs:\n", "  x: \u201c*.tif\u201d", R"(x: "*.tif")"},
      {"metrics:\n", "  m: pad(x, 1, mode=\u2018wrap\u2019)", "m: pad(x, 1, mode='wrap')"},
  };
  for (const auto& [head, typed, mended] : cases) {
    check_refusals({{head + typed + '\n' + work, 2, "\n    " + mended}});
    CHECK(refusal_of(head + (typed[0] == ' ' ? "  " : "") + mended + '\n' + work) == "accepted");
  }
  check_refusals({{"validate:\n  v: {\n    actual: y,\n    expected: std(x, axis=1),\n  }\n", 4,
                   R"~(expected: "std(x, axis=1)",)~"}});
}

TEST_CASE("what yaml-cpp would let pass is refused at its line") {
  check_refusals({
      {work + "  y: arange(4)\n", 3, "duplicate key 'y': it stands on line 2"},
      {work + "---\n" + work, 3, "second YAML document"},
      {"  stages:\n    y: 1\nmetrics:\n  m: y\n", 3, "outside the job"},
      {work + "  z: !y\n", 3, "'~'"},
      {work + "  z: ! y\n", 3, "tag"},
      {work + "  z: !!str y\n", 3, "tag"},
      {"description: \"open\n" + work, 1, "never closed"},
      {work + "description: 'it''s open", 3, "never closed"},
      {"description: \"open\nstages:\n  y: \"arange(3)\"\n", 3, "quote on line"},
      {",", 1, "not valid YAML"},
      {"params:\n  a: &a [1, *a]\n", 2, "its own anchor"},
      {work + "  z: *other\n", 3, "no anchor"},
      {work + "  z: {<<: 3}\n", 3, "'<<' takes a mapping"},
      {work + "  [a]: 1\n", 3, "a name is expected"},
      {work + "inputs:\n  x: \"C:\\data\\x.npy\"\n", 4, "backslash"},
      {work + "inputs: {x: a.npy\n", 3, "'{' is not closed"},
      {work + "\tz: y\n", 3, "indented with a tab"},
      {work + "  \tz: y\n", 3, "indented with a tab"},
      {work + "    z: y\n", 3, "check the indentation"},
      {work + "description: caf\xe9\n", 3, "not UTF-8"},
      {std::string("\xff\xfes\0t\0", 6), 1, "UTF-16"},
  });
}

TEST_CASE("sizes past the limits are refused") {
  std::string laughs = "params:\n  a0: &a0 [1, 1]\n";
  std::string tower = laughs;
  for (int k = 1; k < 70; ++k) {
    laughs += fmt::format("  a{0}: &a{0} [*a{1}, *a{1}, *a{1}]\n", k, k - 1);
    tower += fmt::format("  a{0}: &a{0} [*a{1}]\n", k, k - 1);
  }
  std::string sweep = "sweep:\n";
  for (int k = 0; k < 20; ++k) sweep += fmt::format("  p{}: [1, 2]\n", k);
  std::string uses = "stages:\n  y: 0";
  for (int k = 0; k < 20; ++k) uses += fmt::format(" + p{}", k);
  check_refusals({
      {laughs, 14, "at most 1000000 values"},
      {tower, 64, "nest at most 64"},
      {"params:\n  a: " + std::string(5000, '[') + std::string(5000, ']'), 2, "nest at most 64"},
      {std::string(900'000, '['), 1, "nest at most 64"},
      {'[' + std::string(1'000'001, ','), 1, "at most 1000000 values"},
      {sweep + uses, 21, "at most 1000000 points"},
  });
}

TEST_CASE("a wrong key or value names its line and the remedy") {
  const std::string kernel = "stages:\n  k:\n    source: x\n";
  const std::string out = "    args: {y: {out: int8, shape: 1}}\n";
  check_refusals({
      {"", 1, "does nothing"},
      {"# only this\ninputs: {x: x.npy}\n", 1, "does nothing"},
      {"- a\n", 1, "a job is written like"},
      {"future: 1\nformat: 2\n", 2, "newer release"},
      {work + "Output:\n  y.npy: y\n", 3, "did you mean 'outputs'?"},
      {work + "zzz: 1\n", 3, "its keys are format, description"},
      {work + "inputs:\n  x: {genrate: uniform}\n", 4, "did you mean 'generate'?"},
      {work + "inputs:\n  x: {generate: uniform}\n", 4, "needs the key 'shape'"},
      {work + "inputs:\n  x: {dtype: int8}\n", 4, "one of the keys 'file', 'values', 'generate'"},
      {work + "inputs:\n  x: {file: a, values: 1}\n", 4, "not both"},
      {work + "inputs:\n  x: {generate: uniform, shape: 1, high: 1,5}\n", 4,
       "a comma ends a value"},
      {work + "inputs:\n  x: [1, 2]\n", 4, "{values: [1, 2]}"},
      {work + "inputs:\n  x: arange(3)\n", 4, "an expression under 'stages'"},
      {work + "inputs:\n  x: {generate: uniform, shape: [1,000]}\n", 4, "write 1000"},
      {work + "inputs:\n  - x: a.npy\n", 4, "without '-'"},
      {work + "params:\n  n = 3\n", 4, "without '='"},
      {work + "params: {n:3}\n", 3, "a space after the ':'"},
      {work + "params:\n  n: {a: 1}\n", 4, "is a mapping"},
      {work + "params:\n  n: 99999999999999999999\n", 4, "64 bits"},
      {work + "  my-stage: y\n", 3, "call it 'my_stage'"},
      {work + "  z:\n  w: y\n", 3, "'z' lacks a value"},
      {work + "  z: y +\n", 3, "stage 'z'"},
      {work + "  z: {expr: y, overflow: warp}\n", 3, "did you mean 'wrap'?"},
      {work + "  z: {expr: y, fuse: 2}\n", 3, "'fuse' cannot be '2'"},
      {work + "  z: {expr: y, counter: i}\n", 3, "needs 'each' or 'repeat'"},
      {work + "  z: {expr: y, each: {}}\n", 3, "at least one entry"},
      {work + "backend: [eigen, auto]\n", 3, "'auto' alone"},
      {work + "  z: {repeat: 2, state: {u: y}, update: {v: y}}\n", 3, "the loop's states: u"},
      {kernel + "    args: {a: 1}\n", 4, "no result"},
      {kernel + out + "    equivalent: {z: 1}\n", 5, "the kernel's results: y"},
      {kernel + out + "    equivalent:\n", 5, "none for 'y'"},
      {kernel + out + "    range: [4]\n", 5, "{global: [1000]"},
      {kernel + out + "    range: {policy: padd}\n", 5, "did you mean 'pad'?"},
      {work + "params: {sigma: 1}\nsweep: {sigam: [1]}\n", 4, "did you mean 'sigma'?"},
      {work + "params: {n: 1}\nsweep: {n: 3}\n", 4, "a list of values"},
      {work + "params: {n: 1}\nsweep: {n: []}\n", 4, "at least one value"},
      {work + "params: {n: 1}\nsweep: {n: [1, 2, 1]}\n", 4, "lists 1 twice"},
  });
  CHECK_THROWS_WITH(job::load_job("no such.yaml"), mentions("No such file"));
  CHECK_THROWS_WITH(job::load_job("."), mentions("directory"));
}

TEST_CASE("a job as editors save it is the same job") {
  const std::string clean = "stages:\n  größe:\n    expr: a + b\noutputs:\n  my file.npy: größe\n";
  const std::string essence = loaded(clean).essence;
  for (const std::string& saved : {
           "\ufeff" + boost::replace_all_copy(clean, "\n", "\r\n"),
           boost::replace_all_copy(clean, "\n", "\r"),
           boost::replace_all_copy(clean, "  ", "\t"),
           boost::replace_all_copy(clean, "  ", "\u00a0\u00a0"),
           boost::replace_all_copy(clean, ": ", ":\u00a0"),
           boost::replace_all_copy(clean, "\n", " \t\n\t\n"),
           boost::replace_all_copy(clean, ": ", ":\t"),
           "# café\n---\n" + clean + "...\n",
           clean + "---\n",
           "```yaml\n" + clean + "```\n",
           clean + "description: \u201cone\u201d\nparams: {n: 1}",
       }) {
    INFO(saved);
    CHECK(loaded(saved).essence == essence);
  }
  CHECK(loaded(boost::replace_all_copy(clean, "a + b", "a - b")).essence != essence);
  CHECK_NOTHROW(loaded(boost::replace_all_copy(clean, " ", "\u00a0")));
  CHECK_THROWS_WITH(loaded(clean + "# caf\xe9\n"), mentions("not UTF-8"));
}

TEST_CASE("merged keys give way to the mapping's own, and to earlier merges") {
  const job::Job job = loaded(
      "stages:\n  a: &a {expr: 1, device: x, backend: one}\n  b: &b {expr: 2, device: y, fuse: "
      "no}\n"
      "  c: {backend: 'two, three', <<: [*a, *b]}\n");
  const job::Stage& merged = job.stages.at(2);
  CHECK(std::get<job::Formula>(merged.body).text == "1");
  CHECK(merged.settings.device == "x");
  CHECK(merged.settings.fuse == false);
  CHECK(merged.settings.backends == std::vector<std::string>{"two", "three"});
}

TEST_CASE("inline source knows the line on which it begins") {
  const auto first_line = [](const std::string& source) {
    const job::Job job = loaded("stages:\n  k:\n    args: {y: {inout: 1}}\n    source: " + source);
    return std::get<job::Kernel>(job.stages.front().body).code.where.line;
  };
  CHECK(first_line("|\n      kernel") == 5);
  CHECK(first_line("&code |-\n      kernel") == 5);
  CHECK(first_line("\"a | b\"") == 4);
}

TEST_CASE("params are the numbers that people mean, and keep their spelling") {
  const job::Params params =
      loaded(work +
             "params: {a: 1e6, b: 1_000_000, c: 010, d: '12', e: -.inf, f: 0xff, g: True, "
             "n: y, i: '007', j: 2024-01-05, k: [1, 2.5]}")
          .params;
  CHECK(is_real(number_param(params, 0), 1e6));
  CHECK(is_integer(number_param(params, 1), 1'000'000));
  CHECK(is_integer(number_param(params, 2), 10));
  CHECK(params[2].value.written == "010");
  CHECK(is_integer(number_param(params, 3), 12));
  CHECK(is_real(number_param(params, 4), -std::numeric_limits<double>::infinity()));
  CHECK(is_integer(number_param(params, 5), 255));
  CHECK(std::get<bool>(number_param(params, 6)));
  CHECK(std::get<std::string>(params[7].value.value) == "y");
  CHECK(std::get<std::string>(params[8].value.value) == "007");
  CHECK(std::get<std::string>(params[9].value.value) == "2024-01-05");
  CHECK(params[10].value.written == "[1, 2.5]");
}

TEST_CASE("--set keeps a param's kind") {
  job::Job job = loaded(work + "params: {gain: 1.0, n: 3, name: a, size: [1, 2], run: 007}");
  job::set_param(job, "gain", "2");
  job::set_param(job, "n", "2.5");
  job::set_param(job, "name", "[a: #1");
  job::set_param(job, "size", "3,4");
  job::set_param(job, "run", "007b");
  CHECK(is_real(number_param(job.params, 0), 2));
  CHECK(job.params[0].value.written == "2");
  CHECK(is_real(number_param(job.params, 1), 2.5));
  CHECK(job.params[2].value.written == "[a: #1");
  CHECK(job.params[3].value.written == "[3, 4]");
  CHECK(job.params[4].value.written == "007b");
  CHECK_THROWS_WITH(job::set_param(job, "gian", "2"), mentions("did you mean 'gain'?"));
  CHECK_THROWS_WITH(job::set_param(job, "gain", "2,5"), mentions("decimal point"));
  CHECK_THROWS_WITH(job::set_param(job, "size", "[1"), mentions("not a list"));
}

TEST_CASE("a sweep's last param varies fastest, and --set narrows it") {
  job::Job job =
      loaded("params: {a: 0.5}\nsweep: {a: [1, 2], b: [10, 20, 30]}\nmetrics: {m: a * b}");
  REQUIRE(job::point_count(job) == 6);
  const job::Params params = params_with(job, swept_params_at(job, job.sweep, 4));
  CHECK(is_real(number_param(params, 0), 2));
  CHECK(is_integer(number_param(params, 1), 20));
  CHECK((params[0].swept && params[1].swept));
  job::set_param(job, "b", "7");
  CHECK(job::point_count(job) == 2);
  job::set_param(job, "a", "[3, 4, 5]");
  CHECK(is_real(number_param(params_with(job, swept_params_at(job, job.sweep, 2)), 0), 5));
}
