// Flags' values, points' names, requests, the worker's board and Slurm's limits.
#include <thread>

#include "batch/monitor.hpp"
#include "batch/slurm.hpp"
#include "batch/sweep.hpp"
#include "report/failure.hpp"
#include "report/text.hpp"
#include "support/catch.hpp"
#include "support/scratch_folder.hpp"

using namespace flowrun;
using namespace flowrun::batch;

namespace {

job::Job sweep_over(const std::string& values) {
  return job::parse_job(
      "params: {a: x, b: 1}\nsweep:\n  b: [007]\n  a: " + values + "\nmetrics: {m: b}\n",
      "job.yaml");
}

std::string name_at(const job::Job& job, std::int64_t point) {
  return PointNames(job, job.sweep, {}).of({"007", job.sweep[1].values.at(point).written});
}

}  // namespace

TEST_CASE("sizes count in powers of 1024") {
  CHECK(parse_size("512M") == 536'870'912);
  CHECK(parse_size("1.5 GiB") == 1'610'612'736);
  CHECK(parse_size("64kb") == 65'536);
  CHECK(parse_size("1000") == 1000);
  for (const char* text : {"M", "-1G", "0", "12Q", "1Gx", "nan", "1e30", "1,5G"}) {
    CHECK_THROWS_WITH(parse_size(text), mentions("512M"));
  }
}

TEST_CASE("other values are read whole or refused") {
  CHECK(parse_shard("3/4").index == 3);
  for (const char* text : {"4/4", "-1/4", "0/0", "1", "1/", "/2", "0/2x"}) {
    CHECK_THROWS_AS(parse_shard(text), Error);
  }
  for (const char* text : {"0", "-1", "inf", "nan", "3s"})
    CHECK_THROWS_AS(parse_seconds(text), Error);
  for (const char* text : {"0", "1.5", "99999999999"}) CHECK_THROWS_AS(parse_runs(text), Error);
  CHECK(parse_assignment("a=b=c").value == "b=c");
  CHECK_THROWS_AS(parse_assignment("=1"), Error);
  CHECK(parse_backends("a, b") == std::vector<std::string>{"a", "b"});
  CHECK_THROWS_AS(parse_backends("a,"), Error);
}

TEST_CASE("a point's name is one folder, and its own") {
  const job::Job odd = sweep_over(R"(["../x", "a b's", "1,b=2", "50%", "x\ty"])");
  CHECK(name_at(odd, 0) == "b=007,a=..%2Fx");
  CHECK(name_at(odd, 1) == "b=007,a=a b's");
  CHECK(name_at(odd, 2) == "b=007,a=1,b%3D2");
  CHECK(name_at(odd, 3) == "b=007,a=50%25");
  CHECK(name_at(odd, 4) == "b=007,a=x%09y");

  const job::Job windows =
      sweep_over(R"(["12:30", "<*?|\">", "end.", "Ab", "ab", "Other", "\u00c9", "\u00e9"])");
  CHECK(name_at(windows, 0) == "b=007,a=12%3A30");
  CHECK(name_at(windows, 1) == "b=007,a=%3C%2A%3F%7C%22%3E");
  CHECK(name_at(windows, 2) == "b=007,a=end%2E");
  CHECK(name_at(windows, 3) == "b=007,a=%41b");
  CHECK(name_at(windows, 4) == "b=007,a=ab");
  CHECK(name_at(windows, 5) == "b=007,a=Other");
  CHECK(name_at(windows, 6) == "b=007,a=%C3%89");
  CHECK(name_at(windows, 7) == "b=007,a=%C3%A9");

  const std::string stem(300, 'x');
  const job::Job lengthy = sweep_over("[" + stem + "a, " + stem + "b]");
  CHECK(name_at(lengthy, 0).size() == 200);
  CHECK(name_at(lengthy, 0) != name_at(lengthy, 1));
}

TEST_CASE("a request crosses to another process whole, and its job only once") {
  const job::Job job = job::parse_job(
      "params: {a: 1.10, b: [.nan, -3, 18446744073709551615, [true]], c: x}\nmetrics: {m: a}", "j");
  const Request request{.action = Action::check,
                        .job = std::make_shared<JobFile>(JobFile{"caf\xe9.yaml", job.text}),
                        .params = job.params,
                        .options = {.backends = {"a", "b"}, .timeout = 1.5, .resume = true},
                        .folder = "out/a=1",
                        .command = {"flowrun", "\xff"}};
  const Request received = decode(encode(request));
  CHECK(received.job->path == "caf\xe9.yaml");
  CHECK(received.params[0].value.written == "1.10");
  CHECK(value_text(reported(received.params[1]).value) ==
        "[nan, -3, 18446744073709551615, [True]]");
  CHECK(received.options.timeout == 1.5);
  CHECK_FALSE(received.options.memory);
  CHECK(encode(received) == encode(request));

  const std::string second = encode(request, request.job);
  CHECK_THAT(second, !mentions("metrics"));
  CHECK(decode(second, received.job).job == received.job);
}

TEST_CASE("the runner and a worker answer a request alike, with no job file") {
  const ScratchFolder folder;
  Request request{.job = std::make_shared<JobFile>(JobFile{
                      folder.path() / "job.yaml", "params: {n: 1}\nmetrics:\n  m: sum(arange(n))"}),
                  .params = {{"n", {}, {Number{Integer{100}}, "100"}}},
                  .options = {.backends = {"eigen"}},
                  .folder = folder.path() / "out"};
  Worker worker;
  const report::Report remote = worker.run(request).report;
  Board board;
  const report::Report local = Runner().run(request, board, [](const report::Report&) {}).report;
  for (const report::Report& report : {remote, local}) {
    REQUIRE(report.metrics.size() == 1);
    CHECK(to_text(report.metrics[0].value) == "4950");
  }
  request.job = std::make_shared<JobFile>(JobFile{request.job->path, "stagse: {}"});
  CHECK(worker.run(request).report.status == Status::invalid);
}

TEST_CASE("the board has the stage begun last and the deadline due first") {
  Board board;
  int plans = 0;
  Monitor monitor(board, false, [&] { ++plans; });
  monitor.run_begins();
  monitor.stage_begins("loop", 100);
  monitor.stage_begins("loop.a", 1000);
  monitor.stage_begins("loop.b", std::nullopt);
  monitor.stage_ends("loop.a");
  CHECK(board.stage.text() == "loop.b");
  CHECK(board.due_stage.text() == "loop");
  monitor.stage_ends("loop.b");
  CHECK(board.stage.text() == "loop");
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  monitor.stage_ends("loop");
  CHECK(board.stage.text().empty());
  CHECK(board.deadline == Board::never);

  monitor.stage_begins("loop", 100);
  CHECK(board.deadline <= steady_seconds() + 99.98);
  monitor.stage_ends("loop");
  monitor.run_begins();
  const double before = steady_seconds();
  monitor.stage_begins("loop", 100);
  CHECK(board.deadline >= before + 99.999);
  CHECK(plans == 1);
}

TEST_CASE("the timeline does not grow with the passes") {
  Board board;
  Monitor monitor(board, false, [] {});
  for (int pass = 0; pass < 10'000; ++pass) {
    monitor.stage_begins("step", std::nullopt);
    monitor.stage_ends("step");
  }
  CHECK(!monitor.timeline().empty());
  CHECK(monitor.timeline().size() <= 8);
}

TEST_CASE("a failed allocation is an error with a remedy") {
  const Error error = error_from([] { throw std::bad_alloc(); }).value();
  CHECK(error.status() == Status::error);
  CHECK_THAT(error.what(), mentions("--memory"));
}

TEST_CASE("the tightest of Slurm's limits holds") {
  CHECK(array_limit("") == 1001);
  CHECK(array_limit("MaxArraySize            = 40001\nMaxJobCount = 50000\n") == 40001);
  CHECK(array_limit("MaxArraySize = 1001\nSchedulerParameters = defer,max_array_tasks=64,x=1") ==
        64);
  CHECK(array_limit("MaxArraySize = 0\n") == 0);
}
