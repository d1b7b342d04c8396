#include "graph/blueprint.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "support/catch.hpp"

using namespace flowrun;

namespace {

const std::string given =
    "params: {n: 4, run: 007, real: Float32}\n"
    "inputs: {x: {generate: uniform, shape: [n, 3]}}\n";

graph::Blueprint built(const std::string& text, graph::Options options = {}) {
  const job::Job job = job::parse_job(given + text, "job.yaml");
  options.all_backends = [] { return std::vector<std::string>{"fast", "eigen"}; };
  const job::Params params = params_with(job, swept_params_at(job, job.sweep, 0));
  graph::Blueprint blueprint = graph::build(job, params, options);
  CHECK_NOTHROW(ir::verify(blueprint.graph));
  return blueprint;
}

const ir::Stage& stage_named(const ir::Graph& graph, std::string_view name) {
  const auto stage = std::ranges::find(graph.stages, name, &ir::Stage::name);
  REQUIRE(stage != graph.stages.end());
  return *stage;
}

std::string type_named(const ir::Graph& graph, const std::string& name, std::size_t result = 0) {
  return to_text(graph.arrays[stage_named(graph, name).results.at(result)]);
}

using Names = std::vector<std::string>;

}  // namespace

TEST_CASE("each mistake in a job's meaning names its line and the remedy") {
  const std::string kernel =
      "stages:\n  k:\n    source: x\n    args:\n      y: {out: int8, shape: 2}\n";
  const std::string loop = "stages:\n  s:\n    repeat: 2\n    state: {u: x, v: x}\n";
  struct Mistake {
    std::string text;
    int line;  ///< within the text
    std::string phrase;
  };
  const std::vector<Mistake> mistakes{
      {"stages:\n  n: x\n", 2, "'n' is a stage here, and a param on line 1"},
      {"stages:\n  a: b\n  b: c\n  c: a\n", 2, "cycle: a -> b -> c -> a"},
      {"stages:\n  a: a + 1\n", 2, "depends on itself"},
      {"stages:\n  a: lateer\n  later: x\n", 2, "did you mean 'later'?"},
      {"stages:\n  a: {expr: x, timeout: 0}\n", 2, "positive number of seconds"},
      {"timeout: -1\nstages: {a: x}\n", 1, "positive number of seconds"},
      {"stages:\n  a: {expr: i, each: {i: n}}\n", 2, "'i' is a scalar"},
      {"stages:\n  a: {expr: i, each: {i: x, j: arange(5)}}\n", 2,
       "first has 4 items and 'j' has 5"},
      {loop + "    update: {u: u}\n  t: s + 1\n", 6, "name one of s.u, s.v"},
      {loop + "    update: {u: u}\n  t: s.w\n", 6, "there is no 's.w'"},
      {loop + "    update: {u: u}\n  t: v\n", 6, "its state is 's.v'"},
      {loop + "    stages: {w: u}\n    update: {u: w}\n  t: w\n", 7, "only in the loop 's'"},
      {"metrics:\n  a: 1\n  b: a\n", 3, "a metric cannot be read"},
      {"outputs:\n  x: result.npy\n", 2, "'FILE: expression'"},
      {loop + "    update: {u: sum(u)}\n", 5, "keeps its shape"},
      {loop + "    update: {u: float64(u)}\n", 5, "keeps its dtype"},
      {"stages:\n  s: {repeat: 2, state: {u: 0}, update: {u: 0.5}}\n", 2, "keeps its dtype"},
      {loop + "    update: {u: u}\n    until: u > 0\n", 6, "all(...) or any(...)"},
      {loop + "    update: {u: u}\n    stages: {u: x}\n", 6, "and a state on line"},
      {loop + "    update: {u: u}\n    stages:\n      w: u + x[0, :2]\n", 7, "stage 's.w'"},
      {"stages:\n  k: {kernel: none.cl, args: {y: {inout: x}}}\n", 2, "'none.cl': No such file"},
      {kernel + "      z: {out: float, shape: 1}\n", 6, "unknown dtype 'float'"},
      {kernel + "      t: {local: 0}\n", 6, "positive number of elements"},
      {kernel + "      t: {local: index}\n    each: {r: x}\n", 6, "cannot depend on the index"},
      {kernel + "    range: {global: [1, 1, 1, 1]}\n", 6, "one to three sizes"},
      {kernel + "    range: {local: [2, 2]}\n", 6, "one entry for each size"},
      {kernel + "    range: {local: [0]}\n", 6, "at least 1"},
      {kernel + "    equivalent: {y: x}\n", 6, "shape [4, 3], but the argument has [2]"},
      {kernel + "    equivalent: {y: y}\n", 6, "cannot be read here"},
      {"validate:\n  v: x\n", 2, "check 'v': a check is true or false"},
      {"validate:\n  v: {actual: x, expected: transpose(x)}\n", 2, "as if transposed"},
      {"validate:\n  v: {actual: x, expected: x, rtol: -1}\n", 2, "'rtol' is a finite number"},
      {"validate:\n  v: {sorted: x, permutation_of: arange(3)}\n", 2,
       "cannot hold the same values"},
      {"validate:\n  v: {cross_check: x}\n", 2, "'x' is an input"},
      {"metrics:\n  m: x\n", 2, "metric 'm': a metric is one number"},
      {"outputs:\n  a.npy: x\n  ./a.npy: x\n  b.npy: x\n", 3, "a.npy"},
      {"outputs:\n  a.npy: x\n  ../b.npy: x\n", 3, "output folder"},
      {"outputs:\n  failed/a.npy: x\n", 2, "reserved"},
      {"outputs:\n  $run_a.npy: x\n", 2, "did you mean '${run}_a'?"},
      {"outputs:\n  $x.npy: x\n", 2, "'x' is an input"},
      {"outputs:\n  a$.npy: x\n", 2, "write '$$'"},
      {"outputs:\n  ${run.npy: x\n", 2, "never closed"},
      {"outputs:\n  ${run:04}.npy: x\n", 2, "only '${index}' takes a width"},
      {"outputs:\n  ${index:x}.npy: x\n", 2, "'${index:04}'"},
      {"outputs:\n  ${index}.npy: n\n", 2, "the value is a scalar"},
      {"outputs:\n  ${index}.npy: arange(2**30)\n", 2, "at most 1000000"},
      {"outputs:\n  t.csv: {a: $n}\n", 2, "names a param without '$'"},
  };
  for (const Mistake& mistake : mistakes) {
    INFO(mistake.text);
    std::string message = "accepted";
    try {
      built(mistake.text);
    } catch (const Error& error) {
      CHECK(error.status() == Status::invalid);
      message = error.describe();
    }
    CHECK_THAT(message, mentions(fmt::format("job.yaml:{}: ", mistake.line + 2)));
    CHECK_THAT(message, mentions(mistake.phrase));
  }
}

TEST_CASE("a weak stage has an array of its own, and stays weak for those who read it") {
  const ir::Graph graph = built(
                              "stages:\n  y: x * k\n  z: reshape(y, size)\n  k: sqrt(n)\n"
                              "  size: [k, 6]\n  same: x\n  big: 2**63\n")
                              .graph;
  CHECK(type_named(graph, "k") == "float64[]");
  CHECK(type_named(graph, "z") == "float32[2, 6]");
  CHECK(type_named(graph, "big") == "uint64[]");
}

TEST_CASE("keys pass from the job through loops, and flags go before them all") {
  const std::string job = R"(
backend: [a, b]
timeout: n
stages:
  plain: x
  heat:
    backend: c
    device: 1
    repeat: 2
    state: {x: x}
    stages: {next: {expr: x, timeout: 9}, free: {expr: x, backend: auto}}
    update: {x: next}
validate: {v: {actual: plain * 2, expected: x + x}}
outputs: {y.npy: heat}
)";
  const ir::Graph graph = built(job).graph;
  CHECK(stage_named(graph, "x").backends == Names{"a", "b"});
  CHECK(stage_named(graph, "plain").timeout == 4);
  const ir::Stage& next = stage_named(graph, "heat.next");
  CHECK((next.backends == Names{"c"} && next.device == "1" && next.timeout == 9));
  CHECK(graph.stages[next.parent].name == "heat");
  CHECK(stage_named(graph, "heat.free").backends.empty());
  CHECK(graph.stages.back().name == "validate.v.expected");  // a bare name needs no stage

  const ir::Graph flagged = built(job, {{"d"}, "all", 1}).graph;
  for (const ir::Stage& stage : flagged.stages) {
    const bool is_reference = stage.role == ir::Role::reference;
    CHECK(stage.backends == Names{is_reference ? "eigen" : "d"});
    CHECK((stage.device == (is_reference ? "" : "all") && stage.timeout == 1));
  }
}

TEST_CASE("a stage is swept where anything that it reads is") {
  const ir::Graph graph = built(R"(
sweep: {run: [1, 2]}
stages:
  fixed: x + n
  gain: run * 2
  indirect: fixed * gain
  loop: {repeat: 2, state: {u: x}, stages: {a: u + 1, b: a * run}, update: {u: b}}
metrics: {once: max(fixed), always: max(loop)}
)")
                              .graph;
  std::set<std::string> swept;
  for (const ir::Stage& stage : graph.stages) {
    if (stage.swept) swept.insert(stage.name);
  }
  CHECK(swept ==
        std::set<std::string>{"gain", "indirect", "loop", "loop.a", "loop.b", "metrics.always"});
}

TEST_CASE("a kernel's call has every key evaluated") {
  const ir::Graph graph = built(R"(
range: {policy: pad, local: [8, 1]}
stages:
  k:
    source: text
    defines: {TILE: n * 2, T: float4, FAST: }
    args:
      y: {out: real, shape: shape(x), fill: 0}
      s: {inout: x}
      v: [1, 2]
      t: {local: 2 * local_size + n}
    range: {offset: [0, n]}
    equivalent: {y: 1, s: float64(s) * 2}
)")
                              .graph;
  const ir::Node& node = graph.nodes.back();
  const auto& kernel = std::get<ir::Kernel>(node.operation);
  const ir::KernelCall& call = *kernel.call;
  CHECK(type_named(graph, "k") == "float32[4, 3]");
  CHECK((call.range.global == Shape{3, 4} && call.range.local == Shape{8, 1}));
  CHECK(call.range.policy == ir::RangePolicy::pad);
  CHECK(to_text(call.range.offset.at(1).at({})) == "4");
  CHECK(to_text(std::get<Number>(call.defines.at(0).value)) == "8");
  CHECK(std::get<std::string>(call.defines.at(1).value) == "float4");
  CHECK(to_text(std::get<Number>(call.defines.at(2).value)) == "1");
  CHECK((call.arguments.at(2).is_list && call.arguments[2].numbers.size() == 2));
  CHECK(call.arguments.at(3).local_elements(64) == 132);
  for (const ir::ArrayId result : node.results) {
    CHECK(std::ranges::count(*kernel.equivalent, std::vector{result}, &ir::Node::results) == 1);
  }
}

TEST_CASE("loops and each nest, and their results are stacked") {
  const ir::Graph graph = built(R"(
stages:
  rows:
    each: {row: x}
    counter: i
    repeat: 3
    state: {u: row, total: 0.0}
    stages:
      inner: {each: {v: u}, expr: v * i + index}
    update: {u: inner, total: sum(inner)}
)")
                              .graph;
  CHECK(type_named(graph, "rows", 0) == "float32[4, 3]");
  CHECK(type_named(graph, "rows", 1) == "float64[4]");
  CHECK(graph.counter_count == 3);
}

TEST_CASE("a cross-check repeats a stage once per backend, however often it is asked for") {
  const ir::Graph graph = built(R"(
stages:
  a: x + 1
  s: {repeat: 2, state: {u: a, v: a}, stages: {w: {expr: u * 2, backend: z}}, update: {u: w}}
validate: {one: {cross_check: s.u}}
)",
                                {.backends = {"z"}, .cross_check = true})
                              .graph;
  CHECK(std::ranges::count(graph.stages, ir::Role::replica, &ir::Stage::role) == 6);
  const ir::Stage& inner = stage_named(graph, "s.w on fast");
  CHECK(inner.backends == Names{"fast"});
  CHECK(graph.stages[inner.parent].name == "s on fast");
  CHECK(graph.stages[inner.original].name == "s.w");
  REQUIRE(graph.deliveries.size() == 6);
  for (const ir::Delivery& delivery : graph.deliveries) {
    CHECK(graph.stages[delivery.stage].role == ir::Role::replica);
  }
}

TEST_CASE("paths take params as they were written") {
  CHECK(built("outputs:\n  $run/${n}x$$.npy: x\n  f${index:03}_$index.npy: x[:2]\n").output_paths ==
        Names{"007/4x$.npy", "f000_0.npy", "f001_1.npy"});
}

TEST_CASE("a long chain is ordered without recursion, whichever way it is written") {
  std::string text = "stages:\n";
  for (int k = 10'000; k > 0; --k) text += fmt::format("  s{}: s{} + 1\n", k, k - 1);
  const ir::Graph graph = built(text + "  s0: x\n").graph;
  CHECK(graph.stages.back().name == "s10000");
  CHECK_THROWS_WITH(built(text + "  s0: s10000\n"), mentions("s9981 -> ... -> s10000"));
}
