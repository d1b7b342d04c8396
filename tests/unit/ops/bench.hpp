// A graph with a few named arrays, to evaluate expressions in.
#pragma once

#include <map>

#include "ops/evaluate.hpp"
#include "ops/lowering/known.hpp"

namespace flowrun::ops {

/// `u8`, `f32` and so on have the shape [4, 6]; `index` counts 4 passes.
class Bench {
 public:
  Bench() {
    const std::map<std::string, DType> dtypes{
        {"b", DType::boolean},   {"i8", DType::int8},    {"i16", DType::int16},
        {"i32", DType::int32},   {"i64", DType::int64},  {"u8", DType::uint8},
        {"u16", DType::uint16},  {"u32", DType::uint32}, {"u64", DType::uint64},
        {"f32", DType::float32}, {"f64", DType::float64}};
    for (const auto& [name, dtype] : dtypes) declare(name, {dtype, {4, 6}});
    names_["index"] = {ir::Varying(ir::Counter{0, 4})};
    context_.lookup = [this](const std::string& name) {
      return names_.contains(name) ? std::optional(names_.at(name)) : std::nullopt;
    };
  }

  void declare(const std::string& name, const ArrayType& type) {
    names_[name] = {Array{graph_.add_array(type)}};
  }

  Context& context() { return context_; }

  Value value(std::string_view text) {
    block_.clear();
    return evaluate(job::parse_expression(text), context_);
  }

  /// "float32[4, 6]"
  std::string type(std::string_view text) {
    return to_text(context_.type_of(to_array(value(text), context_)));
  }

  /// Of an expression over literals alone.
  std::string elements(std::string_view text) {
    std::string all;
    const std::vector<Number> numbers = known_numbers(value(text), context_).value();
    for (const Number& number : numbers) all += (all.empty() ? "" : " ") + to_text(number);
    return all;
  }

  /// The instructions of all programs that the expression lowers to.
  std::vector<ir::Instruction> instructions(std::string_view text) {
    value(text);
    std::vector<ir::Instruction> all;
    for (const ir::Node& node : block_) {
      const auto* primitive = std::get_if<ir::Primitive>(&node.operation);
      if (primitive == nullptr) continue;
      for (const ir::Program* program : ir::programs_of(*primitive)) {
        all.insert(all.end(), program->instructions.begin(), program->instructions.end());
      }
    }
    return all;
  }

  [[nodiscard]] const ir::Block& block() const { return block_; }

 private:
  ir::Graph graph_;
  ir::Block block_;
  KnownArrays known_;
  Context context_{graph_, block_, known_};
  std::map<std::string, Value> names_;
};

}  // namespace flowrun::ops
