#include "conformance/problem.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <flowrun/reference.hpp>

#include "conformance/compare.hpp"
#include "conformance/trial.hpp"

namespace flowrun::conformance {
namespace {

std::string trap_text(const std::optional<flowrun_trap>& trap) {
  if (!trap) return "no trap";
  return fmt::format("a trap of instruction {} at position {}", trap->instruction, trap->position);
}

std::string element_text(const HostArray& array, std::int64_t position) {
  const std::int64_t width = size_of(array.dtype());
  const std::byte* first = array.data() + position * width;
  if (std::count(first, first + width, guard_byte) == width) return "unwritten";
  if (array.dtype() == DType::boolean) return fmt::format("{}", std::to_integer<int>(*first));
  return to_text(array.at(position));
}

/// For a map over plain inputs, whose results cannot be understood without them.
std::string operands_text(const Problem& problem, const Trial& trial, std::int64_t position) {
  if (!std::holds_alternative<ir::Map>(problem.primitive)) return "";
  std::string text;
  for (const HostArray& input : trial.inputs) {
    if (input.shape() != problem.results[0].type.shape) return "";
    text += (text.empty() ? "; the inputs there are " : ", ") + to_text(input.at(position));
  }
  return text;
}

/// The positions at which a result is wrong, by more than the device has declared.
std::vector<std::int64_t> wrong_positions(const backend::DeviceInfo& device, const Trial& trial,
                                          const HostArray& actual, const HostArray& expected,
                                          Tolerance tolerance) {
  if (expected.dtype() != DType::float32) return disagreements(actual, expected, tolerance);
  // OpenCL allows 3 ulp.
  if (tolerance.divides && device.divides_inexactly()) tolerance.ulps = 3;
  std::vector<std::int64_t> positions = disagreements(actual, expected, tolerance);
  if (!tolerance.may_flush || !device.flushes_denormals()) return positions;
  std::erase_if(positions, [&](std::int64_t position) {
    const auto at = [&](const HostArray& array) { return array.elements<float>()[position]; };
    const auto is_denormal = [&](const HostArray& input) {
      return std::fpclassify(at(input)) == FP_SUBNORMAL;
    };
    return std::ranges::any_of(trial.inputs, is_denormal) ||
           (at(actual) != at(expected) && std::fabs(at(actual) - at(expected)) <= FLT_MIN);
  });
  return positions;
}

std::string fault_in(const backend::DeviceInfo& device, const Problem& problem, const Trial& trial,
                     const Observation& actual, const Observation& expected) {
  if (!actual.misconduct.empty()) return actual.misconduct;
  if (trap_text(actual.trap) != trap_text(expected.trap)) {
    return fmt::format("it reported {}, not {}", trap_text(actual.trap), trap_text(expected.trap));
  }
  std::string faults;
  for (std::size_t i = 0; i < problem.results.size() && !expected.trap; ++i) {
    const Result& result = problem.results[i];
    const auto wrong =
        wrong_positions(device, trial, actual.results[i], expected.results[i], result.tolerance);
    if (wrong.empty()) continue;
    faults += fmt::format(
        "{}{} differs in {} of {} elements: {} is {}, not {}{}", faults.empty() ? "" : "\n",
        result.label, wrong.size(), result.type.count(),
        to_text(unravel(wrong[0], result.type.shape)), element_text(actual.results[i], wrong[0]),
        to_text(expected.results[i].at(wrong[0])), operands_text(problem, trial, wrong[0]));
  }
  return faults;
}

Finding solve_whole(const Problem& problem, backend::Context& context) {
  std::optional<Launcher> tested;
  try {
    tested.emplace(problem, context);
  } catch (const backend::Refusal& refusal) {
    return {Verdict::refused, refusal.what()};
  }
  backend::Plugin plugin(*sdk::plugin_table<sdk::reference::Backend>("reference", ""), {});
  backend::Context reference_context(plugin, 0);
  Launcher reference(problem, reference_context);
  for (const Trial& trial : problem.trials) {
    const std::string fault = fault_in(context.device(), problem, trial, tested->observe(trial, 2),
                                       reference.observe(trial, 1));
    if (fault.empty()) continue;
    return {Verdict::wrong,
            trial.label.empty() ? fault : fmt::format("{}: {}", trial.label, fault)};
  }
  return {};
}

/// Turns what no result depends on into constants, which leaves all numbering as it is.
void keep_needed_instructions(const ir::ProgramUse& use) {
  std::vector<ir::Instruction>& instructions = use.program->instructions;
  std::vector<bool> needed(instructions.size());
  for (const ir::ValueId* value : use.values) needed[*value] = true;
  for (std::size_t id = instructions.size(); id-- > 0;) {
    ir::Instruction& each = instructions[id];
    if (!needed[id]) each = {.opcode = FLOWRUN_OP_CONST, .dtype = DType::int32};
    for (const ir::ValueId operand : {each.a, each.b, each.c}) {
      if (operand != ir::none) needed[operand] = true;
    }
  }
}

/// The problem once for each store or accumulator.
std::vector<Problem> parts_of(const Problem& problem) {
  std::vector<Problem> parts;
  auto next = problem.results.begin();
  const auto add = [&](ir::Primitive primitive, std::ptrdiff_t results) {
    keep_needed_instructions(ir::programs_of(primitive).front());
    parts.push_back(
        {std::move(primitive), {next, next + results}, problem.trials, problem.misalignment});
    next += results;
  };
  if (const auto* map = std::get_if<ir::Map>(&problem.primitive)) {
    for (const ir::ValueId store : map->stores) add(ir::Map{map->program, {store}}, 1);
  } else if (const auto* reduce = std::get_if<ir::Reduce>(&problem.primitive)) {
    for (const ir::Accumulator& each : reduce->accumulators) {
      add(ir::Reduce{reduce->program, reduce->reduced_axes, {each}}, each.wants_second ? 2 : 1);
    }
  }
  return parts;
}

}  // namespace

Finding solve(const Problem& problem, backend::Context& context) {
  Finding whole = solve_whole(problem, context);
  if (whole.verdict != Verdict::refused) return whole;
  std::string refused;
  for (const Problem& part : parts_of(problem)) {
    Finding finding = solve_whole(part, context);
    if (finding.verdict == Verdict::wrong) return finding;
    whole.verdict = std::max(whole.verdict, finding.verdict);
    if (finding.verdict == Verdict::refused) refused += ", " + part.results[0].label;
  }
  if (whole.verdict == Verdict::passed && !refused.empty()) {
    whole.detail = fmt::format("refused {} ({})", refused.substr(2), whole.detail);
  }
  return whole;
}

}  // namespace flowrun::conformance
