#include "conformance/problem.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <flowrun/reference.hpp>
#include <limits>
#include <numeric>

#include "ir/primitives.hpp"

namespace flowrun::conformance {
namespace {

template <class Real>
bool agrees(Real actual, Real expected, const Tolerance& tolerance) {
  using Limits = std::numeric_limits<Real>;
  if (std::isnan(expected)) return std::isnan(actual);
  if (actual == expected) {
    return !tolerance.signed_zeros || std::signbit(actual) == std::signbit(expected);
  }
  if (std::isinf(expected)) return false;
  const double size =
      std::max({std::fabs(double{expected}), tolerance.magnitude, double{Limits::min()}});
  const double ulp = std::ldexp(double{Limits::epsilon()}, std::ilogb(size));
  return std::fabs(double{actual} - double{expected}) <= tolerance.ulps * ulp;
}

}  // namespace

std::vector<std::int64_t> disagreements(const HostArray& actual, const HostArray& expected,
                                        const Tolerance& tolerance) {
  std::vector<std::int64_t> positions;
  visit_dtype(expected.dtype(), [&]<class Element>(Element) {
    // A backend may have stored any byte in a bool.
    using Stored = std::conditional_t<std::is_same_v<Element, bool>, std::uint8_t, Element>;
    const std::span<const Stored> got = actual.elements<Stored>();
    const std::span<const Stored> wanted = expected.elements<Stored>();
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if constexpr (std::is_floating_point_v<Stored>) {
        if (agrees(got[i], wanted[i], tolerance)) continue;
      } else if (got[i] == wanted[i]) {
        continue;
      }
      positions.push_back(static_cast<std::int64_t>(i));
    }
  });
  return positions;
}

bool same_bytes(const HostArray& a, const HostArray& b) {
  return std::memcmp(a.data(), b.data(), a.type().bytes()) == 0;
}

namespace {

/// What lies around each array, and in a result before the launch.
constexpr std::byte guard_byte{0xA5};

struct Outcome {
  std::vector<HostArray> results;
  std::optional<flowrun_trap> trap;
  std::string violation;  ///< what was wrong whatever the right results are
};

// Launches a problem on one device, with guard bytes around every array.
class Launcher {
 public:
  /// Throws backend::Refusal where the backend does not take the primitive.
  Launcher(const Problem& problem, backend::Context& context);

  /// Launches that many times before it waits, each time into new arrays, which must all agree.
  Outcome observe(const TestVector& vector, int launches);

 private:
  /// One per slot, given the buffer of each ArrayId.
  std::vector<flowrun_binding> bind(const std::vector<void*>& buffers, ir::Counters counters) const;

  const Problem& problem_;
  backend::Context& context_;
  std::int64_t margin_;  ///< in elements, on both sides
  std::vector<ArrayType> arrays_;
  ir::Descriptor descriptor_;
  backend::Prepared prepared_;
};

constexpr std::int64_t guard_elements = 128;
constexpr std::uint64_t first_tag = (std::uint64_t{1} << 40) + 7;

/// The inputs, and then the results.
std::vector<ArrayType> array_types(const Problem& problem) {
  std::vector<ArrayType> types;
  for (const HostArray& input : problem.vectors.at(0).inputs) types.push_back(input.type());
  for (const Result& result : problem.results) types.push_back(result.type);
  return types;
}

std::vector<ir::ArrayId> result_ids(const Problem& problem) {
  std::vector<ir::ArrayId> ids(problem.results.size());
  std::iota(ids.begin(), ids.end(), problem.vectors.at(0).inputs.size());
  return ids;
}

/// An array on a device, between guards.
class Guarded {
 public:
  Guarded(backend::Context& context, ArrayType type, std::int64_t margin,
          const HostArray* contents = nullptr)
      : context_(context), type_(std::move(type)), margin_(margin) {
    const HostArray whole(ArrayType{type_.dtype, {type_.count() + 2 * margin}});
    std::fill_n(whole.data(), whole.type().bytes(), guard_byte);
    if (contents != nullptr) std::copy_n(contents->data(), type_.bytes(), inner(whole).data());
    whole_ = context.from_host(whole);
  }

  [[nodiscard]] void* handle() const { return whole_.buffer->handle; }

  /// The array, or nothing if a guard has changed.
  [[nodiscard]] std::optional<HostArray> fetch() const {
    const HostArray whole = context_.to_host(whole_);
    const std::int64_t guard = margin_ * size_of(type_.dtype);
    if (std::count(whole.data(), whole.data() + guard, guard_byte) != guard) return std::nullopt;
    const std::byte* after = inner(whole).data() + type_.bytes();
    if (std::count(after, after + guard, guard_byte) != guard) return std::nullopt;
    return inner(whole);
  }

 private:
  [[nodiscard]] HostArray inner(const HostArray& whole) const {
    return {type_, whole.block(), whole.offset() + margin_};
  }

  backend::Context& context_;
  ArrayType type_;
  std::int64_t margin_;
  backend::DeviceArray whole_;
};

/// Only a scatter's float sum may depend on the order in which work-items happen to run.
bool must_repeat(const ir::Primitive& primitive) {
  const auto* scatter = std::get_if<ir::Scatter>(&primitive);
  return scatter == nullptr || scatter->combine != FLOWRUN_SUM;
}

/// `arrays` holds the inputs and then the results of each launch.
std::string collect(const Problem& problem, const TestVector& vector,
                    const std::vector<Guarded>& arrays, Outcome& seen) {
  if (seen.trap && seen.trap->tag != first_tag) return "the trap has not the first launch's tag";
  for (std::size_t id = 0; id < arrays.size(); ++id) {
    const std::optional<HostArray> array = arrays[id].fetch();
    if (id < vector.inputs.size()) {
      if (!array || !same_bytes(*array, vector.inputs[id])) return "it wrote into an input";
      continue;
    }
    const std::size_t result = (id - vector.inputs.size()) % problem.results.size();
    const std::string& label = problem.results[result].label;
    if (!array) return fmt::format("it wrote outside the output of {}", label);
    if (result == seen.results.size()) {
      seen.results.push_back(*array);
    } else if (!seen.trap && must_repeat(problem.primitive) &&
               !disagreements(*array, seen.results[result], {}).empty()) {
      return fmt::format("{} differs between two equal launches", label);
    }
  }
  return "";
}

Launcher::Launcher(const Problem& problem, backend::Context& context)
    : problem_(problem),
      context_(context),
      margin_(guard_elements + problem.misalignment),
      arrays_(array_types(problem)),
      descriptor_(problem.primitive, result_ids(problem), arrays_) {
  const flowrun_primitive& primitive = descriptor_.aligned_like(
      bind(std::vector<void*>(arrays_.size()), problem.vectors.at(0).counters));
  context.require_support(primitive);
  prepared_ = context.prepare(primitive);
}

std::vector<flowrun_binding> Launcher::bind(const std::vector<void*>& buffers,
                                            ir::Counters counters) const {
  std::vector<flowrun_binding> bindings;
  for (const ir::Descriptor::Argument& argument : descriptor_.arguments()) {
    flowrun_binding binding{nullptr, argument.offset};
    if (argument.array != ir::none) binding = {buffers[argument.array], argument.offset + margin_};
    if (argument.shift) {
      binding.offset += static_cast<std::int64_t>(ir::whole_of(argument.shift.at(counters)));
    }
    bindings.push_back(binding);
  }
  return bindings;
}

Outcome Launcher::observe(const TestVector& vector, int launches) {
  std::vector<Guarded> arrays;
  std::vector<void*> buffers;
  for (const HostArray& input : vector.inputs) {
    buffers.push_back(arrays.emplace_back(context_, input.type(), margin_, &input).handle());
  }
  const std::vector<flowrun_scalar> params = descriptor_.params(vector.counters);
  static double seconds = 0;  // a launch that fails may leave the backend holding its address
  for (int launch = 0; launch < launches; ++launch) {
    buffers.resize(vector.inputs.size());
    for (const Result& result : problem_.results) {
      buffers.push_back(arrays.emplace_back(context_, result.type, margin_).handle());
    }
    const std::vector<flowrun_binding> bindings = bind(buffers, vector.counters);
    context_.launch(prepared_, {.tag = first_tag + launch,
                                .bindings = bindings.data(),
                                .params = params.data(),
                                .seconds = &seconds});
  }
  context_.finish();
  Outcome seen{.trap = context_.take_trap()};
  seen.violation = collect(problem_, vector, arrays, seen);
  return seen;
}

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
std::string operands_text(const Problem& problem, const TestVector& vector, std::int64_t position) {
  if (!std::holds_alternative<ir::Map>(problem.primitive)) return "";
  std::string text;
  for (const HostArray& input : vector.inputs) {
    if (input.shape() != problem.results[0].type.shape) return "";
    text += (text.empty() ? "; the inputs there are " : ", ") + to_text(input.at(position));
  }
  return text;
}

/// The positions at which a result is wrong, by more than the device has declared.
std::vector<std::int64_t> wrong_positions(const backend::DeviceInfo& device,
                                          const TestVector& vector, const HostArray& actual,
                                          const HostArray& expected, Tolerance tolerance) {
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
    return std::ranges::any_of(vector.inputs, is_denormal) ||
           (at(actual) != at(expected) && std::fabs(at(actual) - at(expected)) <= FLT_MIN);
  });
  return positions;
}

std::string fault_in(const backend::DeviceInfo& device, const Problem& problem,
                     const TestVector& vector, const Outcome& actual, const Outcome& expected) {
  if (!actual.violation.empty()) return actual.violation;
  if (trap_text(actual.trap) != trap_text(expected.trap)) {
    return fmt::format("it reported {}, not {}", trap_text(actual.trap), trap_text(expected.trap));
  }
  std::string faults;
  for (std::size_t i = 0; i < problem.results.size() && !expected.trap; ++i) {
    const Result& result = problem.results[i];
    const auto wrong =
        wrong_positions(device, vector, actual.results[i], expected.results[i], result.tolerance);
    if (wrong.empty()) continue;
    faults += fmt::format(
        "{}{} differs in {} of {} elements: {} is {}, not {}{}", faults.empty() ? "" : "\n",
        result.label, wrong.size(), result.type.count(),
        to_text(unravel(wrong[0], result.type.shape)), element_text(actual.results[i], wrong[0]),
        to_text(expected.results[i].at(wrong[0])), operands_text(problem, vector, wrong[0]));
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
  for (const TestVector& vector : problem.vectors) {
    const std::string fault = fault_in(context.device(), problem, vector,
                                       tested->observe(vector, 2), reference.observe(vector, 1));
    if (fault.empty()) continue;
    return {Verdict::wrong,
            vector.label.empty() ? fault : fmt::format("{}: {}", vector.label, fault)};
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
        {std::move(primitive), {next, next + results}, problem.vectors, problem.misalignment});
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
