// Checked instructions: a trap where one is due and nowhere else, at the lowest position.
#include <flowrun/arithmetic.hpp>

#include "conformance/cases/catalogue.hpp"

namespace flowrun::conformance {
namespace {

struct Risk {
  std::string name;
  flowrun_opcode opcode;
  DType result;
  bool binary = false;
};

std::vector<Risk> risks_of(DType dtype) {
  std::vector<Risk> risks;
  if (is_integer(dtype)) {
    risks = {{"ADD", FLOWRUN_OP_ADD, dtype, true}, {"SUB", FLOWRUN_OP_SUB, dtype, true},
             {"MUL", FLOWRUN_OP_MUL, dtype, true}, {"FLOORDIV", FLOWRUN_OP_FLOORDIV, dtype, true},
             {"MOD", FLOWRUN_OP_MOD, dtype, true}, {"POW", FLOWRUN_OP_POW, dtype, true},
             {"NEG", FLOWRUN_OP_NEG, dtype},       {"ABS", FLOWRUN_OP_ABS, dtype}};
  }
  for (const DType to : all_dtypes) {
    if (!is_integer(to) || to == dtype) continue;
    risks.push_back({fmt::format("CAST to {}", flowrun::name_of(to)), FLOWRUN_OP_CAST, to});
  }
  return risks;
}

using OperandPair = std::array<flowrun_scalar, 2>;

bool is_faulty(const Risk& risk, DType dtype, const OperandPair& pair) {
  const auto from = static_cast<flowrun_dtype>(dtype);
  return risk.opcode == FLOWRUN_OP_CAST
             ? sdk::cast(pair[0], from, static_cast<flowrun_dtype>(risk.result)).faulty
             : sdk::compute(risk.opcode, from, pair[0], pair[1]).faulty;
}

/// One map holds all of a dtype's risks. Its third input says which one counts at each position, so
/// that the poison of the others must be dropped by SELECT.
class RiskTrials {
 public:
  static constexpr std::int64_t length = 101;

  RiskTrials(Samples& samples, DType dtype) : samples_(samples), type_{dtype, {length}} {}

  Problem problem(std::size_t traps_per_risk) {
    Problem made = selecting_map();
    made.trials.clear();
    for (std::size_t risk = 0; risk < risks_.size(); ++risk) {
      const std::vector<OperandPair> safe = pairs(risk, false);
      for (std::size_t first = 0; first < safe.size(); first += length) {
        const auto batch = std::span(safe).subspan(first);
        made.trials.push_back(trial(risk, batch.first(std::min<std::size_t>(length, batch.size())),
                                    0, risks_[risk].name + " of values that fit"));
      }
      const std::vector<OperandPair> faulty = pairs(risk, true);
      const std::size_t count = std::min(faulty.size(), traps_per_risk);
      for (std::size_t i = 0; i < count; ++i) {
        const OperandPair& pair = faulty[i * faulty.size() / count];
        made.trials.push_back(trial(risk, {&pair, 1}, samples_.below(length), label(risk, pair)));
      }
    }
    return made;
  }

 private:
  Problem selecting_map() {
    Draft draft(type_.shape);
    const ir::ValueId a = draft.read(HostArray(type_));
    const ir::ValueId b = draft.read(HostArray(type_));
    const ir::ValueId which = draft.read(HostArray({DType::int32, type_.shape}));
    ir::ValueId chosen = draft.constant(DType::int64, Integer{0});
    for (std::size_t i = 0; i < risks_.size(); ++i) {
      const Risk& risk = risks_[i];
      const ir::ValueId value = draft.add({.opcode = risk.opcode,
                                           .dtype = risk.result,
                                           .a = a,
                                           .b = risk.binary ? b : ir::none,
                                           .site = checked});
      const ir::ValueId wanted =
          draft.apply(FLOWRUN_OP_EQ, which, draft.constant(DType::int32, Integer{i}));
      chosen = draft.select(wanted, draft.cast(value, DType::int64), chosen);
    }
    draft.store("the result", chosen);
    return draft.map();
  }

  [[nodiscard]] std::vector<OperandPair> pairs(std::size_t risk, bool faulty) const {
    const std::vector<flowrun_scalar> edges = edge_values(type_.dtype);
    std::vector<OperandPair> found;
    for (const flowrun_scalar a : edges) {
      for (const flowrun_scalar b :
           std::span(edges).first(risks_[risk].binary ? edges.size() : 1)) {
        if (is_faulty(risks_[risk], type_.dtype, {a, b}) == faulty) found.push_back({a, b});
      }
    }
    return found;
  }

  [[nodiscard]] std::string label(std::size_t risk, const OperandPair& pair) const {
    const auto text = [&](flowrun_scalar bits) { return to_text(number_from(bits, type_.dtype)); };
    return risks_[risk].name + " of " + text(pair[0]) +
           (risks_[risk].binary ? " and " + text(pair[1]) : "");
  }

  Trial trial(std::size_t risk, std::span<const OperandPair> operands, std::int64_t position,
              std::string name) {
    const std::vector inputs{samples_.edges(type_), samples_.edges(type_),
                             filled({DType::int32, type_.shape}, Integer{-1})};
    for (const OperandPair& pair : operands) {
      set_bits(inputs[0], position, pair[0]);
      set_bits(inputs[1], position, pair[1]);
      set_bits(inputs[2], position++, risk);
    }
    return {std::move(name), inputs};
  }

  Samples& samples_;
  ArrayType type_;
  std::vector<Risk> risks_ = risks_of(type_.dtype);
};

/// Four sources of poison, each at two positions that the counters choose.
Problem poison_rules(Samples& samples, const Shape& shape) {
  Draft draft(shape);
  const ir::ValueId x = draft.read(samples.any({DType::int32, shape}));
  const ir::ValueId early = draft.poisoned(x, 0);
  const ir::ValueId late = draft.poisoned(x, 2);
  const ir::ValueId condition = draft.poisoned(draft.apply(FLOWRUN_OP_LT, x, x), 4);
  const ir::ValueId committed = draft.apply(FLOWRUN_OP_COMMIT, draft.poisoned(x, 6));
  draft.store("the first store", draft.cast(late, DType::float32));
  draft.store("the second store",
              draft.select(condition, committed, draft.apply(FLOWRUN_OP_XOR, late, early)));
  Problem problem = draft.map();
  const std::int64_t last = element_count(shape) - 1;
  const std::int64_t middle = last / 2;
  try_counters(problem, {{-1, -1, -1, -1, -1, -1, -1, -1},
                         {last, middle, -1, -1, -1, -1, -1, -1},
                         {last, -1, middle + 1, middle, -1, -1, -1, -1},
                         {middle, -1, middle, -1, -1, -1, -1, -1},
                         {-1, -1, -1, -1, last, -1, -1, -1},
                         {-1, -1, last, -1, -1, -1, 0, -1},
                         {-1, -1, 5, -1, -1, -1, 5, -1},
                         {-1, -1, -1, -1, -1, -1, -1, -1}});
  return problem;
}

}  // namespace

void add_trap_cases(Catalogue& catalogue) {
  const std::size_t traps_per_risk = catalogue.sized(32, 1);
  for (const DType dtype : all_dtypes) {
    if (dtype == DType::boolean) continue;
    catalogue.add("map", dtype, "overflow checks", [=](Samples& samples) {
      return RiskTrials(samples, dtype).problem(traps_per_risk);
    });
  }
  const auto shape = catalogue.sized<Shape>({311, 257}, {9, 31});
  catalogue.add("map", DType::int32, "poison and the lowest trap",
                [=](Samples& samples) { return poison_rules(samples, shape); });
}

}  // namespace flowrun::conformance
