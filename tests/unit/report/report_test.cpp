// Reports as JSON, tables, traces and pages.
#include <cmath>
#include <limits>
#include <sstream>

#include "core/text.hpp"
#include "report/html/page.hpp"
#include "report/json.hpp"
#include "report/plot/svg.hpp"
#include "report/text.hpp"
#include "support/catch.hpp"

using namespace flowrun;
using namespace flowrun::report;

namespace {

Report loop_report() {
  Report report{.job = "heat.yaml", .seconds = 1};
  report.stages = {
      {.name = "heat", .backend = "mixed", .mode = "mixed", .iterations = 500, .time_ms{.run = 10}},
      {.name = "heat.next",
       .backend = "opencl-cpu",
       .mode = "cpu",
       .reason = "next in the list",
       .devices = {{"pthread", "3.1", 0}},
       .skipped = {{"opencl-gpu", "no GPU"}},
       .range = Range{"auto", {1000}, {128}, {1024}, ""},
       .uses = {"heat"},
       .time_ms{.run = 240},
       .bytes_touched = 4'800'000'000},
      {.name = "heater", .backend = "eigen", .mode = "native", .fused_into = "heat"}};
  return report;
}

}  // namespace

TEST_CASE("numbers keep every digit and stay valid JSON") {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const Report report{.metrics = {{"top", Integer{std::numeric_limits<std::uint64_t>::max()}},
                                  {"bottom", Integer{std::numeric_limits<std::int64_t>::min()}},
                                  {"tenth", 0.1},
                                  {"whole", 2.0},
                                  {"flag", true},
                                  {"down", -infinity},
                                  {"gap", std::nan("")}}};
  const std::string json = to_json(report);
  CHECK_THAT(json,
             mentions(R"({"top":18446744073709551615,"bottom":-9223372036854775808,)"
                      R"("tenth":0.1,"whole":2.0,"flag":true,"down":"-Infinity","gap":"NaN"})"));
  const std::vector<Metric> metrics = from_json(json).value().metrics;
  REQUIRE(metrics.size() == 7);
  for (std::size_t k = 0; k < metrics.size(); ++k) {
    CHECK(to_text(metrics[k].value) == to_text(report.metrics[k].value));
  }
}

TEST_CASE("a report reads back as it was written") {
  Report report = loop_report();
  report.status = Status::wrong;
  report.error = wrong("too large").at({"heat.yaml", 7}).in_stage("heat");
  report.params = {{"size", {std::vector<Value>{{Number{Integer{3}}}, {std::string("x")}}}, true}};
  const Report again = from_json(to_json(report, Layout::indented)).value();
  CHECK(to_json(again) == to_json(report));
  CHECK(again.error->status() == Status::wrong);
  CHECK(again.params.front().swept);
  CHECK_THAT(to_json(again), mentions(R"("devices":["pthread"])"));
  CHECK_THAT(to_json(Report{.error = invalid("no")}),
             mentions(R"({"message":"no","stage":null,"file":null,"line":null})"));
}

TEST_CASE("bytes that are not UTF-8 do not stop a report") {
  CHECK(from_json(to_json(Report{.job = "caf\xe9.yaml"})).value().job == "caf\uFFFD.yaml");
}

TEST_CASE("other texts are no reports") {
  for (const char* text :
       {"", "[]", "{", R"({"format":1})", R"({"format":2,"job":"","status":"ok"})",
        R"({"format":1,"job":3,"status":"ok"})"}) {
    CHECK_FALSE(from_json(text).has_value());
  }
}

TEST_CASE("the table gives ranges, fallbacks, fusion and a loop's total") {
  const std::string text = terminal_text(loop_report());
  for (const char* part : {"500 passes, 250 ms in all", "1000 / 128 (auto, launched 1024)",
                           "20 GB/s", "fused into heat", "heat.next not on opencl-gpu: no GPU",
                           "heat.next on opencl-cpu: next in the list"}) {
    CHECK_THAT(text, mentions(part));
  }
  CHECK_THAT(text, !mentions("transfer"));
}

TEST_CASE("durations and shell words") {
  CHECK(duration_text(0.035) == "35 us");
  CHECK(duration_text(0.9999) == "1 ms");
  CHECK(duration_text(4560) == "4.56 s");
  CHECK(duration_text(3'900'000) == "1 h 5 min");
  CHECK(shell_line({"a=1", "", "it's $HOME"}) == R"(a=1 '' 'it'\''s $HOME')");
  CHECK(first_bytes("aéb", 2) == "a");
}

TEST_CASE("overlapping spans get tracks of their own") {
  std::ostringstream out;
  write_trace(out, {{"a", "reading", 0, 2}, {"b\"", "reading", 1, 2}, {"c", "reading", 2, 1}});
  CHECK_THAT(out.str(),
             mentions(R"("b\"","cat":"reading","ph":"X","pid":1,"tid":2,"ts":1000.000)"));
  CHECK_THAT(out.str(), mentions(R"("c","cat":"reading","ph":"X","pid":1,"tid":1)"));
}

TEST_CASE("no text of a report becomes markup") {
  const std::string attack = "\"><evil>";
  Report report{.job = attack, .point = attack, .description = attack};
  report.params = {{attack, {attack}, true}};
  report.error = wrong("{}", attack);
  report.warnings = {attack};
  report.metrics = {{attack, 1.0}};
  report.stages = {{.name = attack,
                    .backend = attack,
                    .mode = attack,
                    .reason = attack,
                    .devices = {{attack}},
                    .skipped = {{attack, attack}},
                    .uses = {attack}}};
  report.validations = {{attack, false, 1, attack}};
  report.outputs = {{attack, attack}, {"../secret.npy", ""}};
  report.timeline = {{attack, attack, 0, 1}};
  report.provenance = {attack, attack, attack, attack, {attack}, {{attack, attack}}, attack};
  const std::vector<html::Run> runs{{report, "nowhere"}};
  for (const std::string& page : {run_page(runs), batch_page(runs)}) {
    CHECK_THAT(page, !mentions("<evil") && mentions("&quot;&gt;&lt;evil&gt;"));
    CHECK_THAT(page, mentions("outside the folder"));
  }
}

TEST_CASE("plots survive any values") {
  CHECK(plot::round_ticks(0, 10) == std::vector<double>{0, 2, 4, 6, 8, 10});
  CHECK(plot::round_ticks(3, 3) == std::vector<double>{3});
  constexpr double huge = std::numeric_limits<double>::max();
  plot::Series line("", true);
  line.add(0, -huge);
  line.add(1, std::nan(""));
  line.add(2, huge);
  CHECK_THAT(to_svg(plot::Plot{.series = {line}}).html,
             !mentions("nan") && !mentions("inf") && mentions("<circle"));
}
