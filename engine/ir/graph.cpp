#include "ir/graph.hpp"

#include <algorithm>
#include <unordered_set>

namespace flowrun::ir {
namespace {

/// Adds what a body and its `exits` read, less what the body makes and its `entries`.
void add_captured(const Block& body, const std::vector<ArrayId>& entries,
                  const std::vector<ArrayId>& exits, std::vector<ArrayId>& operands) {
  std::unordered_set<ArrayId> inner(entries.begin(), entries.end());
  const auto capture = [&](const std::vector<ArrayId>& arrays) {
    for (const ArrayId array : arrays) {
      if (!inner.contains(array)) operands.push_back(array);
    }
  };
  for (const Node& node : body) {
    capture(operands_of(node));
    inner.insert(node.results.begin(), node.results.end());
  }
  capture(exits);
}

}  // namespace

ArrayId Graph::add_array(ArrayType type) {
  require_valid(type.shape);
  arrays.push_back(std::move(type));
  return static_cast<ArrayId>(arrays.size() - 1);
}

std::vector<ArrayId> operands_of(const Node& node) {
  std::vector<ArrayId> operands;
  std::vector<ArrayId> entries;
  if (const auto* primitive = std::get_if<Primitive>(&node.operation)) {
    operands = dense_operands(*primitive);
    for (const Program* program : programs_of(*primitive)) {
      for (const Access& access : program->accesses) operands.push_back(access.array);
    }
  } else if (const auto* kernel = std::get_if<Kernel>(&node.operation)) {
    for (const auto& argument : kernel->call->arguments) operands.push_back(argument.array);
    if (kernel->equivalent) add_captured(*kernel->equivalent, {}, {}, operands);
  } else if (const auto* loop = std::get_if<Loop>(&node.operation)) {
    for (const Loop::State& state : loop->states) {
      operands.push_back(state.initial);
      entries.push_back(state.current);
    }
    add_captured(loop->body, entries, exits_of(node), operands);
  } else if (const auto* each = std::get_if<Each>(&node.operation)) {
    for (const Each::Item& item : each->items) {
      operands.push_back(item.whole);
      entries.push_back(item.current);
    }
    add_captured(each->body, entries, exits_of(node), operands);
  }
  std::erase(operands, none);
  std::ranges::sort(operands);
  operands.erase(std::unique(operands.begin(), operands.end()), operands.end());
  return operands;
}

std::vector<ArrayId> exits_of(const Node& node) {
  if (const auto* each = std::get_if<Each>(&node.operation)) return each->yields;
  const auto& loop = std::get<Loop>(node.operation);
  std::vector<ArrayId> exits;
  for (const Loop::State& state : loop.states) exits.push_back(state.next);
  if (loop.until != none) exits.push_back(loop.until);
  return exits;
}

Block* body_of(Node& node) {
  if (auto* loop = std::get_if<Loop>(&node.operation)) return &loop->body;
  if (auto* each = std::get_if<Each>(&node.operation)) return &each->body;
  return nullptr;
}

const Block* body_of(const Node& node) { return body_of(const_cast<Node&>(node)); }

}  // namespace flowrun::ir
