#include "interpreter/script.hpp"

#include <map>
#include <numeric>

#include "interpreter/prefetcher.hpp"
#include "scratch.hpp"

namespace flowrun::eigen {
namespace {

/// Rows at least this long end their blocks, so that operands are used where they lie.
constexpr Count long_row = 192;

/// How often a value can change.
enum class Rate : std::uint8_t { launch, block, element };

bool commutes(flowrun_opcode opcode) {
  return opcode == FLOWRUN_OP_ADD || opcode == FLOWRUN_OP_MUL || opcode == FLOWRUN_OP_AND ||
         opcode == FLOWRUN_OP_EQ || opcode == FLOWRUN_OP_NE;
}

Step::Kind kind_of(flowrun_opcode opcode) {
  switch (opcode) {
    case FLOWRUN_OP_CONST: return Step::Kind::constant;
    case FLOWRUN_OP_PARAM: return Step::Kind::param;
    case FLOWRUN_OP_FILTERED: return Step::Kind::filtered;
    case FLOWRUN_OP_LOAD: return Step::Kind::load;
    case FLOWRUN_OP_INDEX: return Step::Kind::index;
    case FLOWRUN_OP_RANDOM: return Step::Kind::random;
    case FLOWRUN_OP_GATHER: return Step::Kind::gather;
    default: return Step::Kind::compute;
  }
}

/// With `is_second`, the running value is the opcode's second operand.
std::optional<Link::Kind> link_for(flowrun_opcode opcode, bool is_second) {
  switch (opcode) {
    case FLOWRUN_OP_ADD: return Link::Kind::add;
    case FLOWRUN_OP_SUB: return is_second ? Link::Kind::subtract_from : Link::Kind::subtract;
    case FLOWRUN_OP_MUL: return Link::Kind::multiply;
    case FLOWRUN_OP_DIV: return is_second ? Link::Kind::divide_into : Link::Kind::divide;
    default: return std::nullopt;
  }
}

Count cost_of(flowrun_opcode opcode) {
  return sdk::opcode_traits(opcode).cost >= 10 || opcode == FLOWRUN_OP_GATHER ? 8 : 1;
}

Layout ordered_layout(const Script& script, const Count* strides) {
  if (script.options.axis_order.empty()) return {script.program.extents, strides};
  std::vector<Count> ordered_extents;
  std::vector<Count> ordered_strides;
  for (const std::size_t axis : script.options.axis_order) {
    ordered_extents.push_back(script.program.extents[axis]);
    ordered_strides.push_back(strides[axis]);
  }
  return {ordered_extents, ordered_strides.data()};
}

Count choose_row_length(const Script& script) {
  Count shortest = script.size;
  for (const Layout& layout : script.layouts) {
    if (!layout.is_constant()) shortest = std::min(shortest, layout.row_length());
  }
  const bool pays = shortest >= long_row && shortest < script.size;
  return pays && !script.options.whole_blocks ? shortest : 0;
}

/// As of a short row that is applied to every row of a matrix. 0 where copies of it would not pay.
Count short_period(const Script& script, const Layout& layout) {
  const bool is_used_in_place = script.row_length != 0 && layout.stride() == 1;
  const bool pays = layout.period() <= 2 * block_length && script.size >= 16 * block_length;
  return pays && !is_used_in_place ? layout.period() : 0;
}

std::vector<bool> needed_nodes(const Formula& formula) {
  std::vector<bool> needed(formula.nodes.size());
  for (const std::uint32_t result : formula.results) needed[result] = true;
  if (formula.alarm != none) needed[formula.alarm] = true;
  for (std::size_t id = needed.size(); id-- > 0;) {
    for (const std::uint32_t operand : formula.nodes[id].operands) {
      if (needed[id] && operand != none) needed[operand] = true;
    }
  }
  return needed;
}

/// Turns nodes into steps. A value that is the same throughout a block is computed as a scalar.
class StepWriter {
 public:
  explicit StepWriter(Script& script) : script_(script) {}

  void write(const Formula& formula) {
    const std::vector<bool> needed = needed_nodes(formula);
    std::vector<std::uint32_t> cell_of(needed.size(), none);
    for (std::size_t id = 0; id < needed.size(); ++id) {
      if (!needed[id]) continue;
      Node node = formula.nodes[id];
      for (std::uint32_t& operand : node.operands)
        operand = operand == none ? none : cell_of[operand];
      cell_of[id] = write(node);
    }
    for (const std::uint32_t id : formula.results) script_.results.push_back(spread(cell_of[id]));
    if (formula.alarm != none) script_.alarm = spread(cell_of[formula.alarm]);
  }

 private:
  struct Value {
    Rate rate;
    Count width;
    std::uint32_t spread = none;
  };

  [[nodiscard]] bool is_scalar(std::uint32_t cell) const {
    return cell != none && script_.cells[cell].is_scalar;
  }

  [[nodiscard]] Rate rate_of(const Node& node) const {
    const flowrun_opcode opcode = node.operation.opcode;
    Rate rate = opcode == FLOWRUN_OP_FILTERED ? Rate::element : Rate::launch;
    if (sdk::is_a(opcode, sdk::OpcodeKind::access) &&
        !script_.layouts[node.immediate].is_constant()) {
      const bool flat_rows =
          script_.row_length != 0 && script_.layouts[node.immediate].stride() == 0;
      rate = flat_rows ? Rate::block : Rate::element;
    }
    for (const std::uint32_t operand : node.operands) {
      if (operand != none) rate = std::max(rate, values_[operand].rate);
    }
    return rate;
  }

  std::uint32_t append(Step step, Rate rate, bool scalar) {
    step.out = static_cast<std::uint32_t>(values_.size());
    values_.push_back({rate, step.width});
    script_.cells.push_back({.is_scalar = scalar});
    (rate == Rate::launch ? script_.prologue : script_.body).push_back(step);
    return step.out;
  }

  std::uint32_t spread(std::uint32_t cell) {
    if (!is_scalar(cell)) return cell;
    const Value value = values_[cell];
    if (value.spread != none) return value.spread;
    const Step step{.kind = Step::Kind::spread,
                    .operands = {cell, none, none},
                    .width = value.width,
                    .fetch = loops().fetch(FLOWRUN_OP_LOAD, unsigned_of(value.width))};
    const std::uint32_t made = append(step, value.rate, false);
    return values_[cell].spread = made;
  }

  /// A loop that takes a scalar operand as it is, or else one for which it is spread.
  Elementwise choose_loop(Operation operation, std::array<std::uint32_t, 3>& operands) {
    auto& [a, b, c] = operands;
    if (is_scalar(a) && commutes(operation.opcode)) std::swap(a, b);
    if (b != none && c == none && is_scalar(a) != is_scalar(b)) {
      const Form form = is_scalar(a) ? Form::scalar_a : Form::scalar_b;
      if (const Elementwise loop = loops().elementwise(operation, form)) return loop;
    }
    for (std::uint32_t& operand : operands) operand = spread(operand);
    return loops().elementwise(operation, Form::arrays);
  }

  std::uint32_t write(const Node& node) {
    const Operation operation = node.operation;
    const Rate rate = rate_of(node);
    Step step{.kind = kind_of(operation.opcode),
              .operands = node.operands,
              .width = width_of(node.dtype()),
              .immediate = node.immediate};
    if (step.kind == Step::Kind::compute || step.kind == Step::Kind::gather) {
      step.loop = rate == Rate::element ? choose_loop(operation, step.operands)
                                        : loops().elementwise(operation, Form::arrays);
      if (step.loop == nullptr) {
        throw sdk::Refused("opcode " + std::to_string(operation.opcode) + " is not defined for " +
                           sdk::name_of(operation.operand));
      }
    } else if (sdk::is_a(operation.opcode, sdk::OpcodeKind::access)) {
      step.fetch = loops().fetch(operation.opcode, operation.dtype);
      if (step.kind != Step::Kind::random && rate == Rate::element)
        step.period = short_period(script_, script_.layouts[step.immediate]);
    }
    if (rate == Rate::element && sdk::is_float(operation.dtype) &&
        link_for(operation.opcode, false)) {
      step.arithmetic = operation.opcode;
    }
    if (rate == Rate::element) script_.cost_per_element += cost_of(operation.opcode);
    return append(step, rate, rate != Rate::element);
  }

  Script& script_;
  std::vector<Value> values_;  // one per cell
};

/// Places the cells in memory. A register of the body is free again after its last use.
void place_cells(Script& script) {
  const auto place = [&script](const Step& step) {
    const Count length = script.cells[step.out].is_scalar ? 1 : std::min(block_length, script.size);
    // The spare line keeps registers from lying a multiple of 4 KiB apart, which stalls loads.
    script.cells[step.out].offset = script.memory_bytes;
    script.memory_bytes += (length * step.width + 127) / 64 * 64;
  };
  for (const Step& step : script.prologue) place(step);

  std::vector<const Step*> maker(script.cells.size());
  std::vector<const Step*> last_user(script.cells.size());
  for (const Step& step : script.body) {
    if (!script.cells[step.out].is_scalar) maker[step.out] = &step;
    for (const std::uint32_t cell : step.operands) {
      if (cell != none) last_user[cell] = &step;
    }
  }
  for (const std::uint32_t cell : script.results) last_user[cell] = nullptr;
  if (script.alarm != none) last_user[script.alarm] = nullptr;

  std::map<Count, std::vector<Count>> free_by_width;
  for (const Step& step : script.body) {
    for (const std::uint32_t cell : step.operands) {
      if (cell == none || maker[cell] == nullptr || last_user[cell] != &step) continue;
      free_by_width[maker[cell]->width].push_back(script.cells[cell].offset);
      last_user[cell] = nullptr;
    }
    std::vector<Count>& free = free_by_width[step.width];
    if (script.cells[step.out].is_scalar || free.empty()) {
      place(step);
    } else {
      script.cells[step.out].offset = free.back();
      free.pop_back();
    }
  }
}

/// Moves loads and scalars ahead of the arithmetic before them, whose chain they would break.
void gather_arithmetic(Script& script) {
  std::vector<Step> body;
  std::size_t run = 0;
  for (const Step& step : script.body) {
    const bool is_early = step.kind == Step::Kind::load || script.cells[step.out].is_scalar;
    body.insert(body.end() - static_cast<Count>(is_early ? run : 0), step);
    if (!is_early) run = step.arithmetic ? run + 1 : 0;
  }
  script.body = std::move(body);
}

/// A value is stored only where more than the next step reads it.
ChainOfCells chain_of(std::span<const Step> steps, const std::vector<int>& uses) {
  ChainOfCells chain{loops().chain(steps[0].width == 4 ? FLOWRUN_FLOAT32 : FLOWRUN_FLOAT64)};
  std::uint32_t held = none;
  for (const Step& step : steps) {
    const auto [a, b, c] = step.operands;
    const bool squares = a == b && step.arithmetic == FLOWRUN_OP_MUL;
    const int taken = a == held && squares ? 2 : a == held || b == held ? 1 : 0;
    if (held != none && uses[held] > taken) chain.links.emplace_back(Link::Kind::store, held);
    const bool is_second = a != held && b == held;
    if (taken == 0) chain.links.emplace_back(Link::Kind::load, a);
    chain.links.emplace_back(
        squares ? Link::Kind::square : link_for(step.arithmetic.value(), is_second).value(),
        is_second ? a : b);
    held = step.out;
  }
  chain.links.emplace_back(Link::Kind::store, held);
  return chain;
}

void join_chains(Script& script) {
  std::vector<int> uses(script.cells.size());
  for (const std::uint32_t cell : script.results) ++uses[cell];
  for (const Step& step : script.body) {
    for (const std::uint32_t cell : step.operands) {
      if (cell != none) ++uses[cell];
    }
  }
  std::vector<Step> body;
  for (auto first = script.body.begin(); first != script.body.end();) {
    const auto end = std::find_if(first, script.body.end(), [&](const Step& step) {
      return !step.arithmetic || step.width != first->width;
    });
    if (end - first < 2) {
      body.push_back(*first++);
      continue;
    }
    body.push_back(
        {.kind = Step::Kind::chain, .out = (end - 1)->out, .immediate = script.chains.size()});
    script.chains.push_back(chain_of({first, end}, uses));
    first = end;
  }
  script.body = std::move(body);
}

void plan_prefetching(Script& script) {
  if (script.size < Prefetcher::fewest_elements) return;
  for (const Step& step : script.body) {
    if (script.cells[step.out].is_scalar) continue;
    if (step.loop != nullptr) ++script.prefetch_turns;
    if (step.kind == Step::Kind::chain) script.prefetch_turns += block_length / chain_slice;
    if (step.kind != Step::Kind::load) continue;
    const Layout& layout = script.layouts[step.immediate];
    const bool is_cached = layout.period() != 0 && layout.period() <= 16 * block_length;
    if (layout.stride() == 1 && layout.row_length() >= long_row && !is_cached)
      script.streamed.push_back(step);
  }
}

}  // namespace

void load_givens(sdk::Program& program, std::uint32_t first_slot,
                 const std::function<std::vector<Count>(std::uint64_t)>& strides_of) {
  for (flowrun_instruction& instruction : program.instructions) {
    if (instruction.opcode != FLOWRUN_OP_GIVEN) continue;
    flowrun_access access{.slot = first_slot + static_cast<std::uint32_t>(instruction.immediate),
                          .span = 1};
    std::ranges::copy(strides_of(instruction.immediate), std::begin(access.strides));
    instruction.opcode = FLOWRUN_OP_LOAD;
    instruction.immediate = program.accesses.size();
    program.accesses.push_back(access);
  }
}

Script::Script(sdk::Program source, std::vector<Sink> taken, ScriptOptions how)
    : program(std::move(source)),
      sinks(std::move(taken)),
      options(std::move(how)),
      size(program.size()) {
  for (const flowrun_access& access : program.accesses) {
    layouts.push_back(ordered_layout(*this, access.strides));
  }
  positions = ordered_layout(*this, dense_strides(program.extents).data());
  row_length = choose_row_length(*this);
  Formula formula = spell_out(program, sinks, options.poison);
  formula.results.resize(std::min(sinks.size(), options.needed_sinks));
  StepWriter(*this).write(formula);
  gather_arithmetic(*this);
  place_cells(*this);
  join_chains(*this);
  plan_prefetching(*this);
  for (const Sink& sink : sinks) result_widths.push_back(width_of(program.dtype_of(sink.value)));
}

}  // namespace flowrun::eigen
