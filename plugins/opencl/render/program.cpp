#include "render/program.hpp"

#include <algorithm>

#include "render/operations.hpp"

namespace flowrun::opencl {
namespace {

std::int64_t reach_of(const sdk::Program& program, const flowrun_access& access) {
  std::int64_t reach = access.span;
  for (std::size_t axis = 0; axis < program.rank(); ++axis) {
    reach += std::abs(access.strides[axis]) * (program.extents[axis] - 1);
  }
  return reach;
}

// The instructions that take their value from outside the program: memory, the index, the launch.
// On a GPU `fetch` loads them ahead of `compute`. On a CPU they are read where they are used.
class Leaves {
 public:
  /// Adds the functions that compute addresses, whose names start with the rendering's prefix.
  Leaves(Module& module, const sdk::Program& program, const Layout& layout,
         const Rendering& rendering);

  /// An expression for the value in `lane`, or nothing for other instructions. For GATHER, the
  /// address that its operand is added to.
  [[nodiscard]] const std::string& operator[](std::size_t value) const { return values_[value]; }
  /// The members of Fetched.
  [[nodiscard]] const std::string& members() const { return members_; }
  /// The body of `fetch`.
  [[nodiscard]] const std::string& fetches() const { return fetches_; }

 private:
  std::string constant(std::uint32_t value);
  std::string accessed(std::uint32_t value);
  std::string member(std::uint32_t value, const char* type);

  Module& module_;
  const sdk::Program& program_;
  const Layout& layout_;
  const std::string& prefix_;
  std::vector<std::string> values_;
  std::string members_;
  std::string fetches_;
};

Leaves::Leaves(Module& module, const sdk::Program& program, const Layout& layout,
               const Rendering& rendering)
    : module_(module), program_(program), layout_(layout), prefix_(rendering.prefix) {
  for (std::size_t number = 0; number < program.accesses.size(); ++number) {
    const flowrun_access& access = program.accesses[number];
    module.cover(reach_of(program, access));
    module.add(layout.address_function(fmt::format("{}address_{}", prefix_, number),
                                       strides_of(program, access), &module));
  }
  for (const flowrun_instruction& instruction : program.instructions) {
    const auto value = static_cast<std::uint32_t>(values_.size());
    switch (instruction.opcode) {
      case FLOWRUN_OP_CONST: values_.push_back(constant(value)); break;
      case FLOWRUN_OP_PARAM:
        values_.push_back(module.param(instruction.dtype, instruction.immediate));
        break;
      case FLOWRUN_OP_GIVEN: values_.push_back(rendering.givens.at(instruction.immediate)); break;
      case FLOWRUN_OP_FILTERED:
        values_.push_back(fmt::format("in->filtered[{} * LANES + lane]", instruction.immediate));
        break;
      case FLOWRUN_OP_INDEX:
      case FLOWRUN_OP_LOAD:
      case FLOWRUN_OP_GATHER:
      case FLOWRUN_OP_RANDOM: values_.push_back(accessed(value)); break;
      default: values_.emplace_back();
    }
  }
}

// Integers, divisors and exponents are worth the compiler's knowing. Floats and seeds are not.
std::string Leaves::constant(std::uint32_t value) {
  const auto is_used_so = [&](const auto& predicate) {
    return std::ranges::any_of(program_.instructions, predicate);
  };
  const bool is_divisor_or_exponent = is_used_so([&](const flowrun_instruction& user) {
    return user.b == value && sdk::is_a(user.opcode, sdk::OpcodeKind::division);
  });
  const bool is_seed = is_used_so([&](const flowrun_instruction& user) {
    return user.opcode == FLOWRUN_OP_RANDOM && user.a == value;
  });
  const flowrun_instruction& instruction = program_.instructions[value];
  if (is_divisor_or_exponent || !(is_seed || sdk::is_float(instruction.dtype))) {
    return literal(instruction.dtype, instruction.immediate);
  }
  return module_.constant(instruction.dtype, instruction.immediate);
}

std::string Leaves::member(std::uint32_t value, const char* type) {
  members_ += fmt::format("  {} v{}[LANES];\n", type, value);
  return fmt::format("in->v{}", value);
}

std::string Leaves::accessed(std::uint32_t value) {
  const flowrun_instruction& instruction = program_.instructions[value];
  const flowrun_access& access = program_.accesses[instruction.immediate];
  const Strides strides = strides_of(program_, access);
  const std::int64_t alignment = module_.slots()[access.slot].alignment;
  const bool is_cpu = module_.target().is_cpu;
  const char* type = type_name(instruction.dtype);

  // Lanes past a row's end repeat the first, so that they compute nothing but what exists.
  const std::string lane = is_cpu ? "lane" : "(whole || lane < at.count ? lane : 0)";
  const std::string start =
      fmt::format("{}address_{}(at.outer, at.row, at.column", prefix_, instruction.immediate);
  const std::optional<std::int64_t> step = layout_.lane_step(strides);
  const std::string address =
      step ? fmt::format("{}) + (Index){} * {}", start, lane, module_.size(*step))
           : fmt::format("{} + {})", start, lane);
  std::string element = address;
  std::string whole_pack;
  if (instruction.opcode == FLOWRUN_OP_INDEX) {
    element = fmt::format("({})((ulong){} + ({}))", type, module_.offset(access.slot), address);
  } else if (instruction.opcode == FLOWRUN_OP_GATHER) {
    type = "Index";
  } else if (instruction.opcode == FLOWRUN_OP_LOAD) {
    const std::string input = module_.input(access.slot);
    element = fmt::format("{}[{}]", input, address);
    if (!is_cpu && layout_.lanes > 1 && layout_.is_packed(strides, alignment, layout_.lanes)) {
      whole_pack = fmt::format("LOAD_PACK({}, in->v{}, {} + {}))", type, value, input, start);
    }
  } else {
    module_.require("opcodes.cl#random");
    const std::string seed = fmt::format("{}, {}, {}", values_[instruction.a],
                                         values_[instruction.b], module_.offset(access.slot));
    element = fmt::format("random_{}({} + {})", type, seed, address);
    if (layout_.is_packed(strides, alignment, 16 / bytes_of(instruction.dtype))) {
      whole_pack =
          fmt::format("random_lanes_{}(in->v{}, {} + {}), at.count);", type, value, seed, start);
    }
  }
  if (is_cpu && whole_pack.empty()) return element;
  const std::string lanes = member(value, type);
  if (!whole_pack.empty()) fetches_ += fmt::format("  if (whole) {{ {} }} else\n", whole_pack);
  fetches_ += fmt::format("  EACH_LANE(lane, at) {}[lane] = {};\n", lanes, element);
  return lanes + "[lane]";
}

constexpr const char* open_lanes = "  EACH_LANE(lane, at) {\n";

// The lower of two poison expressions, where an empty one is none.
std::string lower_poison(const std::string& a, const std::string& b) {
  if (a.empty() || b.empty()) return a + b;
  return fmt::format("lower_poison({}, {})", a, b);
}

std::string or_no_poison(const std::string& poison) {
  return poison.empty() ? "NO_POISON" : poison;
}

// For which vectors, named {0}, PoCL's library function is wrong; null where there are none.
const char* spoiling_operands(const flowrun_instruction& instruction) {
  if (instruction.dtype == FLOWRUN_FLOAT64) {
    return instruction.opcode == FLOWRUN_OP_POW ? "({0} != 0) & (fabs({0}) < DBL_MIN)" : nullptr;
  }
  const bool is_periodic = instruction.opcode == FLOWRUN_OP_SIN ||
                           instruction.opcode == FLOWRUN_OP_COS ||
                           instruction.opcode == FLOWRUN_OP_TAN;
  return is_periodic ? "fabs({0}) >= 0x1p23f" : nullptr;
}

// The body of `compute`: one loop over the lanes. On a CPU the loop pauses at each library
// function, which takes whole vectors, and values wait in arrays. The compiler drops those that
// nothing reads after a pause.
class Computation {
 public:
  Computation(Module& module, const sdk::Program& program, const Leaves& leaves,
              std::uint32_t first_poison)
      : module_(module), program_(program), leaves_(leaves), first_poison_(first_poison) {
    pauses_ =
        module.target().is_cpu &&
        std::ranges::any_of(program.instructions, [&](const flowrun_instruction& instruction) {
          return library_function(program, instruction) != nullptr;
        });
    for (const flowrun_instruction& instruction : program.instructions) add(instruction);
  }

  [[nodiscard]] std::string text(const std::vector<Sink>& sinks,
                                 const std::set<std::uint32_t>& results) const {
    std::string text = arrays_ + open_lanes + statements_;
    for (const std::uint32_t value : results) {
      text += fmt::format("    out->{}[lane] = {};\n", value_name(value), values_[value]);
    }
    std::string poison = committed_;
    for (const Sink& sink : sinks) poison = lower_poison(poison, poison_at(sink));
    if (poison.empty()) return text + "  }\n";
    return fmt::format(
        "  uint poisons[LANES], least = NO_POISON;\n{}"
        "    poisons[lane] = {};\n    least = lower_poison(least, poisons[lane]);\n  }}\n"
        "  if (least != NO_POISON) report_lanes(ARGUMENTS, at, poisons);\n",
        text, poison);
  }

 private:
  void add(const flowrun_instruction& instruction) {
    const std::string& leaf = leaves_[values_.size()];
    const std::string a = of(values_, instruction.a);
    const std::string b = of(values_, instruction.b);
    const std::string c = of(values_, instruction.c);
    std::string poison = inherited_poison(instruction);
    std::string value = leaf;
    if (instruction.opcode == FLOWRUN_OP_GATHER) {
      const std::string input = module_.input(program_.accesses[instruction.immediate].slot);
      value = fmt::format("{}[{} + (Index){}]", input, leaf, a);
    } else if (leaf.empty()) {
      const Operation operation = operation_of(program_, instruction);
      value = fmt::format(fmt::runtime(operation.value), a, b, c);
      if ((instruction.flags & FLOWRUN_CHECKED) != 0 && !operation.fails.empty()) {
        const std::string fails = fmt::format(fmt::runtime(operation.fails), a, b);
        poison = lower_poison(
            poison, fmt::format("({}) ? {}u : NO_POISON", fails, first_poison_ + values_.size()));
      }
    }
    if (!poison.empty()) poison = declare("uint", fmt::format("p{}", values_.size()), poison);
    if (instruction.opcode == FLOWRUN_OP_COMMIT) committed_ = lower_poison(committed_, poison);
    poisons_.push_back(poison);
    values_.push_back(named(instruction, value));
  }

  std::string named(const flowrun_instruction& instruction, const std::string& value) {
    if (instruction.opcode == FLOWRUN_OP_CONST || instruction.opcode == FLOWRUN_OP_PARAM) {
      return value;
    }
    const std::string name = fmt::format("v{}", values_.size());
    const char* type = type_name(instruction.dtype);
    const char* function = pauses_ ? library_function(program_, instruction) : nullptr;
    if (function == nullptr) return declare(type, name, value);

    std::string fills;
    std::string vectors;
    std::string lanes;
    for (const std::uint32_t operand : {instruction.a, instruction.b}) {
      if (operand == FLOWRUN_NONE) continue;
      const std::string array = name + (vectors.empty() ? "_a" : "_b");
      declare(type, array, values_[operand]);
      fills += fmt::format("  FILL_VECTOR({}, at);\n", array);
      lanes += fmt::format("{}{}[lane]", lanes.empty() ? "" : ", ", array);
      vectors += fmt::format("{}vload8(vector, {})", vectors.empty() ? "" : ", ", array);
    }
    const bool is_ours =
        instruction.dtype == FLOWRUN_FLOAT32 &&
        (instruction.opcode == FLOWRUN_OP_SIN || instruction.opcode == FLOWRUN_OP_COS);
    std::string call = fmt::format("vstore8({}{}({}), vector, {});", is_ours ? "vector_" : "",
                                   function, vectors, name);
    if (const char* spoils = spoiling_operands(instruction)) {
      call = fmt::format(
          "{{\n    if (!any({})) {}\n"
          "    else for (int lane = 8 * vector; lane < 8 * vector + 8; ++lane) {}[lane] = "
          "{}({});\n  }}",
          fmt::format(fmt::runtime(spoils), fmt::format("vload8(vector, {}_a)", name)), call, name,
          function, lanes);
    }
    statements_ += fmt::format("  }}\n{}  EACH_VECTOR(vector, at) {}\n{}", fills, call, open_lanes);
    return declare_array(type, name);
  }

  std::string declare_array(const char* type, const std::string& name) {
    arrays_ += fmt::format("  {} {}[LANES];\n", type, name);
    return name + "[lane]";
  }

  std::string declare(const char* type, const std::string& name, const std::string& expression) {
    if (!pauses_) {
      statements_ += fmt::format("    const {} {} = {};\n", type, name, expression);
      return name;
    }
    statements_ += fmt::format("    {}[lane] = {};\n", name, expression);
    return declare_array(type, name);
  }

  [[nodiscard]] std::string inherited_poison(const flowrun_instruction& instruction) const {
    const std::string b = of(poisons_, instruction.b);
    const std::string c = of(poisons_, instruction.c);
    const bool chooses = instruction.opcode == FLOWRUN_OP_SELECT && !(b + c).empty();
    return lower_poison(of(poisons_, instruction.a),
                        chooses ? fmt::format("{} != 0 ? {} : {}", values_[instruction.a],
                                              or_no_poison(b), or_no_poison(c))
                                : b);
  }

  [[nodiscard]] std::string poison_at(const Sink& sink) const {
    const std::string& poison = poisons_[sink.value];
    if (sink.mask == FLOWRUN_NONE) return poison;
    if (poison.empty()) return poisons_[sink.mask];
    return lower_poison(poisons_[sink.mask],
                        fmt::format("{} != 0 ? {} : NO_POISON", values_[sink.mask], poison));
  }

  static std::string of(const std::vector<std::string>& expressions, std::uint32_t operand) {
    return operand == FLOWRUN_NONE ? "" : expressions.at(operand);
  }

  Module& module_;
  const sdk::Program& program_;
  const Leaves& leaves_;
  std::uint32_t first_poison_;
  bool pauses_ = false;
  std::vector<std::string> values_;
  std::vector<std::string> poisons_;
  std::string committed_;
  std::string arrays_;
  std::string statements_;
};

bool has_first_axis(const Axes& axes) { return !axes.empty() && axes.front() == 0; }

}  // namespace

void render_space(Module& module, const Layout& layout, std::string prefix, std::uint32_t poisons) {
  const std::int64_t size = layout.outers() * layout.rows() * layout.columns();
  module.cover(size);
  module.add(
      layout.address_function(prefix + "position_of", dense_strides(layout.extents), &module));
  std::ranges::transform(prefix, prefix.begin(), [](unsigned char c) { return std::toupper(c); });
  module.define_extent(prefix + "OUTERS", layout.outers(), has_first_axis(layout.outer));
  module.define_extent(prefix + "ROWS", layout.rows(), has_first_axis(layout.row));
  module.define_extent(prefix + "COLUMNS", layout.columns(), has_first_axis(layout.column));
  if (module.target().is_cpu && std::min(layout.columns(), layout.lanes) >= 256)
    module.define({{"HAS_LONG_ROWS", 1}});
  if (poisons == 0) return;
  module.allow_traps(poisons, size);
  module.include("prelude.cl#traps");
}

std::string value_name(std::uint32_t value) { return fmt::format("v{}", value); }

void render_program(Module& module, const sdk::Program& program, const Layout& layout,
                    const Rendering& rendering) {
  const bool traps = program.has_checks() || rendering.adds_traps;
  render_space(module, layout, rendering.prefix,
               traps ? static_cast<std::uint32_t>(program.instructions.size()) + 1 : 0);
  render_functions(module, program, layout, rendering);
}

void render_functions(Module& module, const sdk::Program& program, const Layout& layout,
                      const Rendering& rendering) {
  for (const flowrun_instruction& instruction : program.instructions)
    module.require(instruction.dtype);
  std::set<std::uint32_t> results;
  for (const Sink& sink : rendering.sinks) results.insert({sink.value, sink.mask});
  results.erase(FLOWRUN_NONE);
  std::string members = results.empty() ? "  uchar nothing;\n" : "";
  for (const std::uint32_t value : results) {
    members +=
        fmt::format("  {} {}[LANES];\n", type_name(program.dtype_of(value)), value_name(value));
  }
  const Leaves leaves(module, program, layout, rendering);
  const Computation computation(module, program, leaves, rendering.first_poison);
  module.add(fmt::format(
      "typedef struct {{\n{1}  {2} filtered[{6} * LANES];\n}} {0}Fetched;\n"
      "typedef struct {{\n{3}}} {0}Values;\n"
      "INLINE void {0}fetch(PARAMETERS, Place at, bool whole, {0}Fetched* in) {{\n{4}}}\n"
      "INLINE void {0}compute(PARAMETERS, Place at, const {0}Fetched* in, {0}Values* out) "
      "{{\n{5}}}\n",
      rendering.prefix, leaves.members() + rendering.members,
      rendering.filtered.empty() ? "uchar" : rendering.filtered, members, leaves.fetches(),
      computation.text(rendering.sinks, results), rendering.filtered_parts));
}

void render_packs(Module& module, const sdk::Program& program, const Layout& layout,
                  std::int64_t packs, const Rendering& rendering) {
  const bool is_cpu = module.target().is_cpu;
  // A loop whose length the compiler cannot see is vectorised, where a known one is just unrolled.
  const bool is_ragged = is_cpu || layout.columns() % layout.lanes != 0;
  const bool fits = is_cpu && !has_first_axis(layout.column) && layout.columns() <= layout.lanes;
  module.define({{"LANES", layout.lanes},
                 {"PACKS", packs},
                 {"RAGGED", is_ragged},
                 {"COLUMNS_FIT_A_PACK", fits}});
  render_program(module, program, layout, rendering);
  module.include("prelude.cl#packs");
  module.include("prelude.cl#stores");
}

}  // namespace flowrun::opencl
