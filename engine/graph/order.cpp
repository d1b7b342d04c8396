#include "graph/order.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/text.hpp"
#include "graph/kernels.hpp"
#include "graph/scope.hpp"

namespace flowrun::graph {
namespace {

/// Collects the undotted names that an entry reads from the scope around it.
class Reads {
 public:
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }

  void add(const job::Input& input) {
    std::visit([this](const auto& form) { this->add(form); }, input.form);
  }

  void add(const job::Stage& stage) {
    add(stage.settings.timeout);
    add(stage.each);
    Reads item;
    if (const auto* loop = std::get_if<job::Loop>(&stage.body)) item.add(*loop, stage.pass_counter);
    if (const auto* kernel = std::get_if<job::Kernel>(&stage.body)) item.add(*kernel);
    if (const auto* group = std::get_if<job::Group>(&stage.body)) item.add(*group);
    if (const auto* formula = std::get_if<job::Formula>(&stage.body)) item.add(*formula);
    Hidden own;
    if (!stage.each.empty()) own.insert(stage.item_counter.text);
    for (const job::Named& entry : stage.each) own.insert(entry.name.text);
    add_except(item, own);
  }

 private:
  using Hidden = std::unordered_set<std::string_view>;

  void add(const job::Formula& formula) {
    for (const std::string& name : job::free_names(*formula.tree)) names_.push_back(head_of(name));
  }
  void add(const std::optional<job::Formula>& formula) {
    if (formula) add(*formula);
  }
  void add(const std::vector<job::Named>& entries) {
    for (const job::Named& entry : entries) add(entry.formula);
  }
  void add_except(const Reads& inner, const Hidden& hidden) {
    for (const std::string& name : inner.names_) {
      if (!hidden.contains(name)) names_.push_back(name);
    }
  }

  void add(const job::FileInput& file) {
    for (const auto* formula : {&file.skip, &file.rows, &file.series, &file.shape, &file.offset})
      add(*formula);
  }
  void add(const job::LiteralInput& literal) { add(literal.values); }
  void add(const job::GeneratedInput& generator) {
    add(generator.shape);
    add(generator.settings);
  }

  void add(const job::Kernel& kernel) {
    Reads candidate;
    candidate.add(kernel.defines);
    const job::Range& range = kernel.range;
    for (const auto* formula : {&range.global, &range.local, &range.offset})
      candidate.add(*formula);
    Hidden arguments;
    Reads local;
    for (const job::Argument& argument : kernel.arguments) {
      (argument.kind == job::Argument::Kind::local ? local : candidate).add(argument.formula);
      candidate.add(argument.fill);
      candidate.add(argument.fields);
      arguments.insert(argument.name.text);
    }
    candidate.add_except(local, {local_size_name});
    Reads equivalent;
    equivalent.add(kernel.equivalent);
    candidate.add_except(equivalent, arguments);
    Hidden tuned;
    if (const auto& tuning = kernel.tuning) {
      for (const job::Tuning::Axis& axis : tuning->axes) {
        for (const job::Formula& value : axis.values) add(value);
        tuned.insert(axis.name.text);
      }
      candidate.add(tuning->where);
      for (const auto* formula :
           {&tuning->trials, &tuning->tolerances.rtol, &tuning->tolerances.atol}) {
        add(*formula);
      }
    }
    add_except(candidate, tuned);
  }

  void add(const job::Loop& loop, const job::Text& counter) {
    add(loop.repeat);
    add(loop.states);
    Reads pass;
    Hidden own{counter.text};
    for (const job::Named& state : loop.states) own.insert(state.name.text);
    for (const job::Stage& stage : loop.stages) {
      pass.add(stage);
      own.insert(stage.name.text);
    }
    pass.add(loop.updates);
    pass.add(loop.until);
    for (const job::Record& record : loop.records) {
      add(record.every);
      pass.add(record.value);
    }
    add_except(pass, own);
  }

  void add(const job::Group& group) {
    Reads inner;
    Hidden own;
    for (const job::Stage& stage : group.stages) {
      inner.add(stage);
      own.insert(stage.name.text);
    }
    inner.add(group.results);
    add_except(inner, own);
  }

  std::vector<std::string> names_;
};

struct Vertex {
  const job::Text* name = nullptr;
  Reads reads;
  std::size_t next_read = 0;
  enum class Mark { fresh, on_path, placed } mark = Mark::fresh;
};

Error cycle_error(const std::vector<Vertex>& vertices, std::span<const std::size_t> cycle) {
  const job::Text& first = *vertices[cycle.front()].name;
  if (cycle.size() == 1) {
    return invalid(
               "'{}' depends on itself, which is a cycle; give the new array a name of its own, "
               "or use a loop's 'state' to feed a result back",
               first.text)
        .at(first.where);
  }
  constexpr std::size_t most_shown = 20;
  std::vector<std::string> names;
  for (const std::size_t vertex : cycle.first(std::min(cycle.size(), most_shown))) {
    names.push_back(vertices[vertex].name->text);
  }
  if (cycle.size() > most_shown) names.emplace_back("...");
  return invalid(
             "these depend on each other in a cycle: {} -> {}; use a loop's 'state' to feed a "
             "result back",
             joined(names, " -> "), first.text)
      .at(first.where);
}

/// Depth first, with a stack of its own, since a chain may be as long as the job.
std::vector<std::size_t> sorted_vertices(std::vector<Vertex> vertices) {
  using Mark = Vertex::Mark;
  std::unordered_map<std::string_view, std::size_t> positions;
  for (std::size_t i = 0; i < vertices.size(); ++i) positions.emplace(vertices[i].name->text, i);

  std::vector<std::size_t> order;
  std::vector<std::size_t> path;
  const auto visit = [&](std::size_t position) {
    Mark& mark = vertices[position].mark;
    if (mark == Mark::on_path) {
      throw cycle_error(vertices, {std::ranges::find(path, position), path.end()});
    }
    if (mark == Mark::placed) return;
    mark = Mark::on_path;
    path.push_back(position);
  };
  for (std::size_t root = 0; root < vertices.size(); ++root) {
    visit(root);
    while (!path.empty()) {
      Vertex& vertex = vertices[path.back()];
      if (vertex.next_read < vertex.reads.names().size()) {
        const auto read = positions.find(vertex.reads.names()[vertex.next_read++]);
        if (read != positions.end()) visit(read->second);
        continue;
      }
      vertex.mark = Mark::placed;
      order.push_back(path.back());
      path.pop_back();
    }
  }
  return order;
}

}  // namespace

std::vector<std::string> names_read(const job::Stage& stage) {
  Reads reads;
  reads.add(stage);
  return reads.names();
}

std::vector<std::string> names_read(const job::Formula& formula) {
  std::vector<std::string> names = job::free_names(*formula.tree);
  std::ranges::transform(names, names.begin(), head_of);
  return names;
}

void keep_only_needed(job::Job& job, std::span<const job::Formula> wanted) {
  std::unordered_map<std::string, Reads> unvisited;
  for (const job::Input& input : job.inputs) unvisited[input.name.text].add(input);
  for (const job::Stage& stage : job.stages) unvisited[stage.name.text].add(stage);
  std::vector<std::string> pending;
  for (const job::Formula& formula : wanted)
    std::ranges::move(names_read(formula), std::back_inserter(pending));
  while (!pending.empty()) {
    const auto entry = unvisited.extract(pending.back());
    pending.pop_back();
    if (entry) std::ranges::copy(entry.mapped().names(), std::back_inserter(pending));
  }
  const auto is_unneeded = [&](const auto& entry) { return unvisited.contains(entry.name.text); };
  std::erase_if(job.inputs, is_unneeded);
  std::erase_if(job.stages, is_unneeded);
  job.checks.clear();
  job.metrics.clear();
}

std::vector<std::size_t> dependency_order(std::span<const job::Input> inputs,
                                          std::span<const job::Stage> stages) {
  std::vector<Vertex> vertices;
  vertices.reserve(inputs.size() + stages.size());
  for (const auto& input : inputs) vertices.emplace_back(Vertex{&input.name}).reads.add(input);
  for (const auto& stage : stages) vertices.emplace_back(Vertex{&stage.name}).reads.add(stage);
  return sorted_vertices(std::move(vertices));
}

}  // namespace flowrun::graph
