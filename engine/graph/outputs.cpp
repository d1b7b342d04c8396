#include "graph/outputs.hpp"

#include <algorithm>

#include "formats/registry.hpp"
#include "graph/derived.hpp"
#include "graph/images.hpp"
#include "graph/path_template.hpp"
#include "graph/plots.hpp"
#include "ops/functions/complex.hpp"

namespace flowrun::graph {
namespace {

void lower_metric(const job::Named& metric, const Frame& frame) try {
  const ir::ArrayId array = derive("metrics." + metric.name.text, metric.formula, frame);
  const ArrayType type = frame.type_of(array);
  if (type.count() != 1) {
    throw invalid(
        "a metric is one number, not {}; reduce it with max, mean or sum, or write it "
        "under 'outputs'",
        to_text(type));
  }
  frame.draft.purposes.metrics.push_back({metric.name.text, deliver({array}, frame.draft)});
} catch (const Error& error) {
  throw about(error, "metric", metric.name);
}

/// The name in `$raw`.
std::string glob_named(const job::Text& text, const Frame& frame) {
  const PathTemplate field(text, frame);
  const std::vector<std::string> globs = field.globs();
  if (globs.size() == 1 && field.text() == fmt::format("${{{}}}", globs.front()))
    return globs.front();
  throw invalid(
      "only a glob input's name can follow '$' here, to list its files; an expression "
      "names a param without '$', and arange(n) counts rows")
      .at(text.where);
}

std::int64_t item_count(const formats::OutputPart& part) {
  const auto* type = std::get_if<ArrayType>(&part.content);
  if (type == nullptr) return std::ssize(std::get<std::vector<std::string>>(part.content));
  if (!type->shape.empty()) return type->shape.front();
  throw invalid("the name asks for one file per item of the first axis, but the value is a scalar");
}

/// A table or several results give a part for each of their arrays.
void add_parts(const std::string& name, const ops::Value& value, bool is_from_table,
               const Frame& frame, formats::OutputSpec& spec, std::vector<ir::ArrayId>& arrays) {
  if (const auto* record = value.as<ops::Record>()) {
    const formats::KnownFormat* format = formats::find_format(spec.path, std::nullopt);
    const char* joint =
        format != nullptr && format->mapping == formats::Mapping::datasets ? "/" : "_";
    for (std::size_t i = 0; i < record->names.size(); ++i) {
      add_parts(name + (name.empty() ? "" : joint) + record->names[i], record->items[i],
                record->is_table, frame, spec, arrays);
    }
    return;
  }
  const auto* text = value.as<ops::TextArray>();
  arrays.push_back(ops::arrays_of(value).front());
  spec.parts.push_back({.name = name,
                        .content = text == nullptr ? ops::visible_type(value, frame.context())
                                                   : frame.type_of(arrays.back()),
                        .words = text == nullptr ? nullptr : text->words,
                        .is_date = ops::holds_dates(value),
                        .is_from_table = is_from_table});
}

void lower_output(const job::Output& output, const Frame& frame) try {
  const PathTemplate path(output.path, frame);
  formats::OutputSpec spec{.path = path.text()};
  std::vector<std::string> globs = path.globs();
  std::vector<ir::ArrayId> arrays;
  frame.draft.reads_scaled.clear();
  for (const job::OutputPart& part : output.parts) {
    if (const auto* formula = std::get_if<job::Formula>(&part.content)) {
      const std::string suffix = part.name.empty() ? "" : '.' + part.name;
      const formats::KnownFormat* format = formats::find_format(spec.path, std::nullopt);
      const ops::Value value =
          derive_value("outputs." + output.path.text + suffix, *formula, frame,
                       format != nullptr && format->mapping == formats::Mapping::columns);
      if (!value.is<ops::Array>() && !value.is<ops::Packed>() && format != nullptr &&
          format->mapping == formats::Mapping::nothing) {
        throw invalid("{} holds one array of numbers, not {}, or write .csv or .h5", format->title,
                      ops::describe_non_number(value));
      }
      add_parts(part.name, value, false, frame, spec, arrays);
    } else {
      globs.push_back(glob_named(std::get<job::Text>(part.content), frame));
      arrays.push_back(ir::none);
      spec.parts.push_back({part.name, *frame.find(globs.back())->stems});
    }
  }
  if (path.is_per_item()) spec.item_paths = path.item_paths(item_count(spec.parts.front()));
  if (arrays.front() != ir::none) {
    const Shape shape = std::get<ArrayType>(spec.parts.front().content).shape;
    spec.parts.front().axes = output_axes(output, shape, path.is_per_item(), frame);
  }
  formats::check_output(spec);
  warn_of_tiff(output, spec, frame);
  frame.draft.blueprint.least_output_bytes += formats::least_bytes_of(spec);
  for (const std::string& glob : globs) {
    for (const ir::ArrayId array : arrays) frame.draft.numbering.add_label(glob, array);
  }

  const std::size_t first_delivery = frame.graph().deliveries.size();
  for (const std::vector<std::size_t>& parts : formats::deliveries_of(spec)) {
    std::vector<ir::ArrayId> delivered(parts.size());
    std::ranges::transform(parts, delivered.begin(),
                           [&](std::size_t part) { return arrays[part]; });
    deliver(std::move(delivered), frame.draft);
  }
  frame.draft.purposes.outputs.push_back({std::move(spec), output.path.where, first_delivery,
                                          frame.graph().deliveries.size() - first_delivery});
} catch (const Error& error) {
  throw about(error, "output", output.path);
}

void lower_wanted(const job::Formula& formula, const Frame& frame) {
  formats::OutputSpec spec;
  std::vector<ir::ArrayId> arrays;
  add_parts("", derive_value(formula.text, formula, frame), false, frame, spec, arrays);
  spec.path = formula.text;
  const std::size_t first_delivery = frame.graph().deliveries.size();
  for (const ir::ArrayId array : arrays) deliver({array}, frame.draft);
  const auto open = [spec, open_wanted = frame.draft.options.open_wanted](const auto&) {
    return open_wanted(spec);
  };
  frame.draft.purposes.outputs.push_back(
      {spec, formula.where, first_delivery, arrays.size(), open, false});
}

std::vector<std::string> paths_of(std::span<const OutputPurpose> outputs) {
  std::vector<std::string> paths;
  for (const OutputPurpose& output : outputs) {
    std::ranges::move(formats::paths_of(output.spec), std::back_inserter(paths));
  }
  return paths;
}

std::optional<Error> fault_in_paths(std::span<const OutputPurpose> outputs) try {
  formats::check_output_paths(paths_of(outputs));
  return std::nullopt;
} catch (const Error& error) {
  return error;
}

/// The fault belongs to the first output with which the paths so far stop being valid.
void require_valid_paths(std::span<const OutputPurpose> outputs) {
  if (!fault_in_paths(outputs)) return;
  const auto faults_up_to = [&](const OutputPurpose& last) {
    return fault_in_paths({outputs.data(), &last + 1});
  };
  const OutputPurpose& culprit = *std::ranges::partition_point(
      outputs, [&](const OutputPurpose& last) { return !faults_up_to(last); });
  throw faults_up_to(culprit)->at(culprit.where);
}

}  // namespace

void lower_warnings(const Frame& frame) {
  ops::Context context = frame.context();
  for (auto& [text, delivery] : frame.draft.cutter.deliver_warnings(context))
    frame.draft.purposes.warnings.push_back({std::move(text), delivery});
}

void lower_metrics(const Frame& frame) {
  for (const job::Named& metric : frame.draft.job.metrics) {
    frame.draft.attempt("metrics." + metric.name.text, [&] { lower_metric(metric, frame); });
  }
}

void lower_outputs(const Frame& frame) {
  for (const job::Output& output : frame.draft.job.outputs) {
    if (!frame.draft.attempt("outputs." + output.path.text, [&] { lower_output(output, frame); }))
      frame.draft.lacks_outputs = true;
  }
  for (const job::Plot& plot : frame.draft.job.plots) {
    if (!frame.draft.attempt("plots." + plot.name.text, [&] { lower_plot(plot, frame); }))
      frame.draft.lacks_outputs = true;
  }
  require_valid_paths(frame.draft.purposes.outputs);
  frame.draft.blueprint.output_paths = paths_of(frame.draft.purposes.outputs);
  for (const job::Formula& formula : frame.draft.options.wanted) {
    frame.draft.attempt("wanted." + formula.text, [&] { lower_wanted(formula, frame); });
  }
}

}  // namespace flowrun::graph
