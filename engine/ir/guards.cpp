#include "ir/guards.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/interval.hpp"
#include "ir/inlining.hpp"

namespace flowrun::ir {
namespace {

/// Leaves room for a reader's own operands within what backends can bind and compile.
constexpr ProgramSize largest_guarded{300, 40};

/// Spells out, in instructions that are not checked, when a checked one would poison its value.
class FaultTest {
 public:
  /// `made` is the instruction's value in the builder's program.
  FaultTest(ProgramBuilder& builder, ValueId made)
      : builder_(builder), result_(made), own_(builder.program().instructions[made]) {}

  ValueId condition() {
    const ValueId a = own_.a;
    const ValueId b = own_.b;
    switch (own_.opcode) {
      case FLOWRUN_OP_CHECK: return apply(FLOWRUN_OP_NOT, b);
      case FLOWRUN_OP_CAST: return is_float(builder_.dtype_of(a)) ? float_cast() : integer_cast();
      case FLOWRUN_OP_ADD: return differ(is_negative(b), apply(FLOWRUN_OP_LT, result_, a));
      case FLOWRUN_OP_SUB: return differ(is_negative(b), apply(FLOWRUN_OP_LT, a, result_));
      case FLOWRUN_OP_NEG: return is_signed(own_.dtype) ? is_lowest(a) : with(FLOWRUN_OP_NE, a, 0);
      case FLOWRUN_OP_ABS: return is_negative(result_);
      case FLOWRUN_OP_MOD: return with(FLOWRUN_OP_EQ, b, 0);
      case FLOWRUN_OP_FLOORDIV: return or_negates_lowest(with(FLOWRUN_OP_EQ, b, 0), a, b);
      case FLOWRUN_OP_MUL: {
        const ValueId is_lost = differ(apply(FLOWRUN_OP_FLOORDIV, result_, a), b);
        return or_negates_lowest(apply(FLOWRUN_OP_AND, with(FLOWRUN_OP_NE, a, 0), is_lost), b, a);
      }
      case FLOWRUN_OP_POW: return power();
      default: throw std::logic_error("an instruction that cannot be checked has a site");
    }
  }

 private:
  ValueId apply(flowrun_opcode opcode, ValueId a, ValueId b = none) {
    return builder_.apply(opcode, a, b);
  }
  ValueId with(flowrun_opcode opcode, ValueId a, Integer b) { return builder_.with(opcode, a, b); }
  ValueId differ(ValueId a, ValueId b) { return apply(FLOWRUN_OP_NE, a, b); }
  ValueId is_negative(ValueId value) { return with(FLOWRUN_OP_LT, value, 0); }
  ValueId is_lowest(ValueId value) {
    return with(FLOWRUN_OP_EQ, value, interval_of(own_.dtype).low);
  }

  ValueId or_negates_lowest(ValueId fault, ValueId value, ValueId factor) {
    if (!is_signed(own_.dtype)) return fault;
    return apply(FLOWRUN_OP_OR, fault,
                 apply(FLOWRUN_OP_AND, is_lowest(value), with(FLOWRUN_OP_EQ, factor, -1)));
  }

  ValueId integer_cast() {
    const ValueId back = builder_.cast(result_, builder_.dtype_of(own_.a));
    return apply(FLOWRUN_OP_OR, differ(back, own_.a),
                 differ(is_negative(own_.a), is_negative(result_)));
  }

  /// Both bounds are 0 or powers of two, so any float holds them.
  ValueId float_cast() {
    const Interval range = interval_of(own_.dtype);
    const ValueId low = builder_.constant(builder_.dtype_of(own_.a), range.low);
    const ValueId above = apply(FLOWRUN_OP_LE, low, apply(FLOWRUN_OP_TRUNC, own_.a));
    return apply(FLOWRUN_OP_NOT,
                 apply(FLOWRUN_OP_AND, above, with(FLOWRUN_OP_LT, own_.a, range.high + 1)));
  }

  /// A power that has wrapped is off by half its size or more, which a float32 estimate shows.
  ValueId power() {
    const auto real = [&](ValueId value) { return builder_.cast(value, DType::float32); };
    const ValueId size = builder_.with(
        FLOWRUN_OP_MIN, apply(FLOWRUN_OP_POW, apply(FLOWRUN_OP_ABS, real(own_.a)), real(own_.b)),
        0x1p70);
    const ValueId is_odd = with(FLOWRUN_OP_NE, with(FLOWRUN_OP_AND, own_.b, 1), 0);
    const ValueId estimate = builder_.select(apply(FLOWRUN_OP_AND, is_negative(own_.a), is_odd),
                                             apply(FLOWRUN_OP_NEG, size), size);
    const ValueId error = apply(FLOWRUN_OP_ABS, apply(FLOWRUN_OP_SUB, estimate, real(result_)));
    return apply(FLOWRUN_OP_OR, is_negative(own_.b),
                 apply(FLOWRUN_OP_LT, builder_.with(FLOWRUN_OP_MUL, size, 0.25), error));
  }

  ProgramBuilder& builder_;
  ValueId result_;
  Instruction own_;
};

/// A map that is not strict, and waits to be worked into its readers.
struct Pending {
  Definition definition;
  StageId stage = none;
  bool is_stored = false;
};

class GuardResolver {
 public:
  explicit GuardResolver(Graph& graph) : graph_(graph) {
    for (const Stage& stage : graph.stages) count_in_full(stage.results);
    for (const Delivery& delivery : graph.deliveries) count_in_full(delivery.arrays);
  }

  void resolve(Block& block) {
    for (Node& node : block) note_whole_operands(node);
    Block resolved;
    for (Node& node : block) {
      if (Block* body = body_of(node)) resolve(*body);
      auto* kernel = std::get_if<Kernel>(&node.operation);
      if (kernel != nullptr && kernel->equivalent) resolve(*kernel->equivalent);

      if (node.primitive() == nullptr) {
        resolved.push_back(std::move(node));
      } else if (graph_.arrays[node.results[0]].count() == 0) {
        for (const ArrayId array : node.results) {
          resolved.push_back({Literal{HostArray(graph_.arrays[array])}, {array}, node.stage});
        }
      } else {
        for (const ArrayId operand : operands_of(node)) work_in(operand, node, resolved);
        if (!hold_back(node)) resolved.push_back(std::move(node));
      }
    }
    block = std::move(resolved);
  }

 private:
  void count_in_full(const std::vector<ArrayId>& arrays) {
    counts_in_full_.insert(arrays.begin(), arrays.end());
  }

  /// Only a program that can carry poison may discard it.
  void note_whole_operands(Node& node) {
    Primitive* primitive = node.primitive();
    if (primitive == nullptr) {
      count_in_full(operands_of(node));
      count_in_full(body_of(node) != nullptr ? exits_of(node) : node.results);
      return;
    }
    for (const ArrayId* operand : dense_operands(*primitive)) counts_in_full_.insert(*operand);
    for (const ProgramUse& use : programs_of(*primitive)) {
      if (use.may_trap) continue;
      for (const Access& access : use.program->accesses) counts_in_full_.insert(access.array);
    }
  }

  bool hold_back(const Node& node) {
    const auto* map = node.as<Map>();
    const ArrayId array = node.results[0];
    if (map == nullptr || !map->program.can_trap() || counts_in_full_.contains(array) ||
        map->program.instructions[map->stores[0]].opcode == FLOWRUN_OP_COMMIT) {
      return false;
    }
    pending_.emplace(array, Pending{{array, map->program, map->stores[0]}, node.stage});
    return true;
  }

  void work_in(ArrayId operand, Node& reader, Block& before) {
    const auto found = pending_.find(operand);
    if (found == pending_.end()) return;
    Pending& pending = found->second;
    const auto inlined = [&] {
      pending.definition.goes_anywhere = true;
      return substitute(*reader.primitive(), pending.definition).value();
    };
    Primitive joined = inlined();
    if (!pending.is_stored && !is_within(joined, largest_guarded)) {
      store_with_faults(pending, before);
      joined = inlined();
    }
    reader.operation = std::move(joined);
  }

  /// The number of a site among those that say different things.
  Integer code_of(SiteId site, std::vector<SiteId>& sites) const {
    const auto says_the_same = [&](SiteId other) {
      const TrapSite& a = graph_.sites[site];
      const TrapSite& b = graph_.sites[other];
      return a.cause == b.cause && a.remedy == b.remedy && a.number == b.number;
    };
    const auto code = std::ranges::find_if(sites, says_the_same) - sites.begin();
    if (code == std::ssize(sites)) sites.push_back(site);
    return code;
  }

  /// Stores a value that is too large to go into its reader, and beside it which fault each element
  /// has. Its definition then only loads both, and poisons the value again.
  void store_with_faults(Pending& pending, Block& block) {
    constexpr DType code_dtype = DType::uint16;
    const Definition& definition = pending.definition;
    ProgramBuilder builder(definition.program.extents);
    Copier values(definition.program, builder);
    const ValueId sound = builder.constant(code_dtype, interval_of(code_dtype).high);
    const auto either = [&](ValueId a, ValueId b) {
      return a == sound || b == sound ? (a == sound ? b : a) : builder.apply(FLOWRUN_OP_MIN, a, b);
    };
    std::vector<SiteId> sites;
    std::vector<ValueId> codes;
    for (Instruction instruction : definition.program.instructions) {
      const auto code = [&](ValueId operand) { return operand == none ? sound : codes[operand]; };
      const SiteId site = std::exchange(instruction.site, none);
      const ValueId made = values.copy(instruction);
      ValueId inherited = code(instruction.b);
      if (instruction.opcode == FLOWRUN_OP_SELECT && inherited != code(instruction.c)) {
        inherited = builder.select(values[instruction.a], inherited, code(instruction.c));
      }
      const ValueId own =
          site == none ? sound
                       : builder.select(FaultTest(builder, made).condition(),
                                        builder.constant(code_dtype, code_of(site, sites)), sound);
      codes.push_back(either(either(code(instruction.a), inherited), own));
    }
    const ArrayType type = graph_.arrays[definition.array];
    const ArrayId faults = graph_.add_array({code_dtype, type.shape});
    block.push_back({Map{builder.program(), {values[definition.value], codes[definition.value]}},
                     {definition.array, faults},
                     pending.stage});

    ProgramBuilder again(Shape{type.count()});
    ValueId value = again.load_dense(type.dtype, definition.array);
    const ValueId fault = again.load_dense(code_dtype, faults);
    for (std::size_t code = 0; code < sites.size(); ++code) {
      const ValueId is_other = again.with(FLOWRUN_OP_NE, fault, Integer{code});
      value = again.apply(FLOWRUN_OP_CHECK, value, is_other, sites[code]);
    }
    pending = {{definition.array, again.program(), value}, pending.stage, true};
  }

  Graph& graph_;
  std::unordered_set<ArrayId> counts_in_full_;
  std::unordered_map<ArrayId, Pending> pending_;
};

}  // namespace

void resolve_guards(Graph& graph) { GuardResolver(graph).resolve(graph.nodes); }

}  // namespace flowrun::ir
