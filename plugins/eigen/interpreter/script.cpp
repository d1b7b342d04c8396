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

/// The operands of the nodes that are `tabulated` count only where others need them too.
std::vector<bool> needed_nodes(const Formula& formula, std::span<const std::uint32_t> tabulated) {
  std::vector<bool> needed(formula.nodes.size());
  for (const std::uint32_t result : formula.results) needed[result] = true;
  if (formula.alarm != none) needed[formula.alarm] = true;
  for (std::size_t id = needed.size(); id-- > 0;) {
    if (!needed[id] || std::ranges::binary_search(tabulated, id)) continue;
    for (const std::uint32_t operand : formula.nodes[id].operands) {
      if (operand != none) needed[operand] = true;
    }
  }
  return needed;
}

/// Leaving its operands aside.
Rate own_rate(const Script& script, const Node& node) {
  if (node.operation.opcode == FLOWRUN_OP_FILTERED) return Rate::element;
  if (!sdk::is_a(node.operation.opcode, sdk::OpcodeKind::access)) return Rate::launch;
  const Layout& layout = script.layouts[node.immediate];
  if (layout.is_constant()) return Rate::launch;
  return script.row_length != 0 && layout.stride() == 0 ? Rate::block : Rate::element;
}

/// After how many positions its values repeat, leaving its operands aside.
Count own_period(const Script& script, const Node& node) {
  if (node.operation.opcode == FLOWRUN_OP_FILTERED) return script.size;
  if (!sdk::is_a(node.operation.opcode, sdk::OpcodeKind::access)) return 1;
  const Count period = script.layouts[node.immediate].period();
  const bool is_given =
      script.program.accesses[node.immediate].slot >= script.options.first_given_slot;
  return period == 0 || is_given ? script.size : period;
}

/// The last nodes whose values repeat often enough to be worth a table, in their order. Sets the
/// script's period to that of them all.
std::vector<std::uint32_t> choose_tables(Script& script, const Formula& formula) {
  constexpr Count longest_period = 1 << 15;  // a few such tables fit the second cache
  constexpr Count least_repeats = 16;
  const std::size_t count = formula.nodes.size();
  std::vector<Rate> rates(count);
  std::vector<Count> periods(count);
  for (std::size_t id = 0; id < count; ++id) {
    rates[id] = own_rate(script, formula.nodes[id]);
    periods[id] = own_period(script, formula.nodes[id]);
    for (const std::uint32_t operand : formula.nodes[id].operands) {
      if (operand == none) continue;
      rates[id] = std::max(rates[id], rates[operand]);
      // Each is a product of the innermost extents, so the greater is a multiple of the lesser.
      periods[id] = std::max(periods[id], periods[operand]);
    }
  }
  std::vector<std::uint32_t> repeating;
  for (std::uint32_t id = 0; id < count; ++id) {
    const Node& node = formula.nodes[id];
    const bool is_used_in_place = node.operation.opcode == FLOWRUN_OP_LOAD &&
                                  script.row_length != 0 &&
                                  script.layouts[node.immediate].stride() == 1;
    if (rates[id] == Rate::element && !is_used_in_place && periods[id] <= longest_period &&
        script.size >= least_repeats * std::max(periods[id], block_length)) {
      repeating.push_back(id);
    }
  }
  const std::vector<bool> needed = needed_nodes(formula, repeating);
  std::erase_if(repeating, [&](std::uint32_t id) { return !needed[id]; });
  for (const std::uint32_t id : repeating) script.period = std::max(script.period, periods[id]);
  return repeating;
}

/// Turns nodes into steps. A value that is the same throughout a block is computed as a scalar.
class StepWriter {
 public:
  explicit StepWriter(Script& script) : script_(script) {}

  void write(const Formula& formula, std::span<const std::uint32_t> tabulated) {
    const std::vector<bool> needed = needed_nodes(formula, tabulated);
    std::vector<std::uint32_t> cell_of(needed.size(), none);
    for (std::size_t id = 0, table = 0; id < needed.size(); ++id) {
      if (!needed[id]) continue;
      if (table < tabulated.size() && tabulated[table] == id) {
        const Step step{.kind = Step::Kind::repeat,
                        .width = width_of(formula.nodes[id].dtype()),
                        .immediate = table++};
        cell_of[id] = append(step, Rate::element, false);
        continue;
      }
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
    Rate rate = own_rate(script_, node);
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
    const bool walks =
        node.operation.opcode == FLOWRUN_OP_GATHER && own_rate(script_, node) == Rate::element;
    return walks ? write_walking_gather(node) : write(node, kind_of(node.operation.opcode));
  }

  /// One whose access differs within a block.
  std::uint32_t write_walking_gather(Node node) {
    std::uint32_t& further = node.operands[0];
    if (node.operation.operand != FLOWRUN_INT64) {
      further =
          write({{FLOWRUN_OP_CAST, FLOWRUN_INT64, node.operation.operand}, {further, none, none}});
    }
    node.operation.operand = FLOWRUN_INT64;
    if (is_scalar(further)) {
      node.operation.opcode = FLOWRUN_OP_LOAD;
      return write(node, Step::Kind::shifted_load);
    }
    const std::uint32_t start =
        write({.operation = {FLOWRUN_OP_INDEX, FLOWRUN_INT64}, .immediate = node.immediate});
    further = write({{FLOWRUN_OP_ADD, FLOWRUN_INT64, FLOWRUN_INT64}, {further, start, none}});
    return write(node, Step::Kind::absolute_gather);
  }

  std::uint32_t write(const Node& node, Step::Kind kind) {
    const Operation operation = node.operation;
    const Rate rate = rate_of(node);
    Step step{.kind = kind,
              .operands = node.operands,
              .width = width_of(node.dtype()),
              .immediate = node.immediate};
    if (kind == Step::Kind::compute || operation.opcode == FLOWRUN_OP_GATHER) {
      step.loop = rate == Rate::element ? choose_loop(operation, step.operands)
                                        : loops().elementwise(operation, Form::arrays);
      if (step.loop == nullptr) {
        throw sdk::Refused("opcode " + std::to_string(operation.opcode) + " is not defined for " +
                           sdk::name_of(operation.operand));
      }
    } else if (sdk::is_a(operation.opcode, sdk::OpcodeKind::access)) {
      step.fetch = loops().fetch(operation.opcode, operation.dtype);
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
    const bool is_early = step.kind == Step::Kind::load || step.kind == Step::Kind::shifted_load ||
                          step.kind == Step::Kind::repeat || script.cells[step.out].is_scalar;
    body.insert(body.end() - static_cast<Count>(is_early ? run : 0), step);
    if (!is_early) run = step.arithmetic ? run + 1 : 0;
  }
  script.body = std::move(body);
}

/// A link of that kind whose operand is the step's result, where there is one.
std::optional<ChainOfCells::LinkOfCells> link_around(const Step& step, Link::Kind kind,
                                                     const Script& script) {
  using enum Link::Operand;
  const auto is_scalar = [&](std::uint32_t cell) { return script.cells[cell].is_scalar; };
  auto [first, second, unused] = step.operands;
  if (is_scalar(second) && step.arithmetic != FLOWRUN_OP_SUB) std::swap(first, second);
  if (is_scalar(second) || step.arithmetic == FLOWRUN_OP_DIV || kind > Link::Kind::multiply)
    return std::nullopt;
  const Link::Operand operand = step.arithmetic == FLOWRUN_OP_ADD   ? a_plus_b
                                : step.arithmetic == FLOWRUN_OP_SUB ? a_minus_b
                                                                    : a_times_b;
  return {{Link::code_of(kind, operand) + (is_scalar(first) ? 1 : 0), first, second}};
}

/// A value is stored only where more than the next link reads it.
ChainOfCells chain_of(std::span<const Step> steps, const Script& script,
                      const std::vector<int>& uses) {
  ChainOfCells chain{loops().chain(steps[0].width == 4 ? FLOWRUN_FLOAT32 : FLOWRUN_FLOAT64)};
  const auto add = [&](Link::Kind kind, std::uint32_t cell) {
    const bool is_scalar = script.cells[cell].is_scalar;
    chain.links.push_back(
        {Link::code_of(kind, is_scalar ? Link::Operand::scalar_a : Link::Operand::a), cell});
  };
  const auto reads = [](const Step& step, std::uint32_t cell) {
    return cell != none && std::ranges::count(step.operands, cell) > 0;
  };
  std::uint32_t held = none;
  const auto release = [&](int taken) {
    if (held != none && uses[held] > taken) chain.links.back().out = held;
  };
  const auto kind_on_held = [&](const Step& step) {
    return link_for(step.arithmetic.value(), step.operands[0] != held).value();
  };
  for (auto step = steps.begin(); step != steps.end(); held = step++->out) {
    const auto [a, b, c] = step->operands;
    const auto next = step + 1;
    const bool feeds_next = next != steps.end() && uses[step->out] == 1 &&
                            reads(*next, step->out) && reads(*next, held);
    if (const auto around =
            feeds_next ? link_around(*step, kind_on_held(*next), script) : std::nullopt) {
      release(1);
      chain.links.push_back(*around);
      ++step;
    } else if (a == held && b == held && step->arithmetic == FLOWRUN_OP_MUL) {
      release(2);
      add(Link::Kind::square, held);
    } else if (reads(*step, held)) {
      release(1);
      add(kind_on_held(*step), a == held ? b : a);
    } else if (const auto whole = link_around(*step, Link::Kind::load, script)) {
      release(0);
      chain.links.push_back(*whole);
    } else {
      release(0);
      add(Link::Kind::load, a);
      add(link_for(step->arithmetic.value(), false).value(), b);
    }
  }
  chain.links.back().out = held;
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
    script.chains.push_back(chain_of({first, end}, script, uses));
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
  const std::vector<std::uint32_t> tabulated = choose_tables(*this, formula);
  if (!tabulated.empty()) {
    Script maker = *this;
    maker.compile({formula.nodes, tabulated}, {});
    tables = std::make_shared<const Script>(std::move(maker));
  }
  compile(formula, tabulated);
  plan_prefetching(*this);
}

void Script::compile(const Formula& formula, std::span<const std::uint32_t> tabulated) {
  StepWriter(*this).write(formula, tabulated);
  gather_arithmetic(*this);
  place_cells(*this);
  join_chains(*this);
  for (const std::uint32_t id : formula.results)
    result_widths.push_back(width_of(formula.nodes[id].dtype()));
}

}  // namespace flowrun::eigen
