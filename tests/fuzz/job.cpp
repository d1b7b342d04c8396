// Any bytes are a job or a refusal with its place, and so is whatever then builds a graph.
#include "job/job.hpp"

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "graph/blueprint.hpp"

namespace {

using namespace flowrun;

bool opens_files(const std::vector<job::Stage>& stages) {
  return std::ranges::any_of(stages, [](const job::Stage& stage) {
    const auto* kernel = std::get_if<job::Kernel>(&stage.body);
    const auto* loop = std::get_if<job::Loop>(&stage.body);
    return (kernel != nullptr && !kernel->is_inline) ||
           (loop != nullptr && opens_files(loop->stages));
  });
}

/// Paths that the fuzzer makes up are never opened.
bool opens_files(const job::Job& job) {
  return opens_files(job.stages) || std::ranges::any_of(job.inputs, [](const job::Input& input) {
           return std::holds_alternative<job::FileInput>(input.form);
         });
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    const job::Job job = job::parse_job(std::string(data, data + size), "job.yaml");
    if (opens_files(job)) return 0;
    const auto backends = [] { return std::vector<std::string>{"eigen"}; };
    const job::Params last = swept_params_at(job, job.sweep, point_count(job) - 1);
    graph::build(job, params_with(job, last), {.all_backends = backends});
  } catch (const Error& error) {
    if (error.status() != Status::invalid || error.where().file != "job.yaml") std::abort();
  }
  return 0;
}
