#include "graph/inputs.hpp"

#include <algorithm>
#include <numeric>

#include "core/text.hpp"
#include "formats/registry.hpp"
#include "graph/packed.hpp"
#include "graph/path_template.hpp"
#include "ops/functions/complex.hpp"
#include "ops/functions/tables.hpp"
#include "ops/generators.hpp"
#include "ops/masked.hpp"

namespace flowrun::graph {
namespace {

std::variant<std::int64_t, std::string> column_of(const job::FileInput& file, const Frame& frame) {
  const std::string column = with_params(*file.column, frame);
  const bool is_digits = column.find_first_not_of("0123456789") == std::string::npos;
  const bool is_name = file.column_is_quoted && !file.column->text.starts_with('$');
  if (is_name || !is_digits || column.empty() || column.size() > 18) return column;
  return std::stoll(column);
}

formats::InputSpec spec_of(const job::FileInput& file, std::optional<DType> dtype,
                           const Frame& frame) {
  const auto text = [&](const std::optional<job::Text>& key) {
    return key ? std::optional(with_params(*key, frame)) : std::nullopt;
  };
  formats::InputSpec spec{.folder = frame.draft.job.path.parent_path(),
                          .path = with_params(file.path, frame),
                          .format = text(file.format),
                          .decimal = text(file.decimal),
                          .blank = text(file.blank),
                          .encoding = text(file.encoding),
                          .sheet = text(file.sheet),
                          .dataset = text(file.dataset),
                          .decode = file.decode,
                          .axes = text(file.axes),
                          .dtype = dtype,
                          .endian = text(file.endian),
                          .order = text(file.order),
                          .pair = text(file.pair),
                          .join = text(file.join)};
  if (file.separator) spec.separator = file.separator->text == "$$" ? "$" : file.separator->text;
  if (file.column) spec.column = column_of(file, frame);
  if (file.skip) spec.skip = frame.read(*file.skip, "'skip'", ops::to_count);
  if (file.rows) spec.rows = frame.read(*file.rows, "'rows'", ops::to_count);
  const auto words = [&](const std::vector<job::Text>& given) {
    std::vector<std::string> all;
    all.reserve(given.size());
    for (const job::Text& word : given) all.push_back(with_params(word, frame));
    return all;
  };
  if (file.missing) spec.missing = words(*file.missing);
  if (file.text_columns) spec.text = words(*file.text_columns);
  if (file.is_table) spec.table = true;
  spec.time_format = text(file.time_format);
  if (file.series) spec.series = frame.read(*file.series, "'series'", ops::to_count);
  if (file.shape) spec.shape = frame.read(*file.shape, "'shape'", ops::to_integers);
  if (file.offset) spec.offset = frame.read(*file.offset, "'offset'", ops::to_count);
  return spec;
}

formats::Input open_once(const std::string& name, const formats::InputSpec& spec, Draft& draft) {
  OpenInputs* shared = draft.reads_swept ? nullptr : draft.options.open_inputs;
  OpenInputs& kept = shared == nullptr ? draft.inputs : *shared;
  if (!kept.contains(name)) kept.emplace(name, formats::open_input(spec));
  return kept.at(name);
}

/// `dtype` is for the columns of numbers.
ops::Value lower_columns(const std::vector<formats::TableColumn>& columns,
                         std::optional<DType> dtype, const std::vector<std::string>& bools,
                         const Frame& frame) {
  ops::Context context = frame.context();
  ops::Record table{.is_table = true};
  for (const formats::TableColumn& column : columns) {
    const ir::ArrayId array = add_stored({.file = column.source}, context);
    ops::Value value = column.words ? ops::Value{ops::TextArray{array, column.words}}
                                    : ops::Value{ops::Array{array, column.is_date}};
    if (dtype && !column.words && !column.is_date)
      value = {ops::Array{ops::cast_array(value, *dtype, context)}};
    const ArrayType& type = column.source->type();
    // A column with gaps has floats, whose NaN is neither true nor false.
    const bool is_whole = type.dtype == DType::int64 || type.count() == 0;
    if (is_whole && !column.words && std::ranges::count(bools, column.name) > 0)
      value = {ops::Array{ops::cast_array(value, DType::boolean, context)}};
    table.names.push_back(column.name);
    table.items.push_back(std::move(value));
  }
  return {std::move(table)};
}

/// An array that holds the dtype `stored`, cast to the one that the input asks for.
ops::Value in_dtype(DType stored, ir::ArrayId array, std::optional<DType> wanted,
                    const Frame& frame) {
  ops::Value value = ops::packed_value(stored, array);
  if (!wanted || wanted == stored) return value;
  ops::Context context = frame.context();
  return ops::cast_value(ops::unpacked(std::move(value), context), *wanted, context);
}

ops::Value lower_file(const job::Input& input, std::optional<DType> dtype, const Frame& frame,
                      Binding& binding) {
  const std::string& name = input.name.text;
  const std::int64_t questions = frame.draft.cutter.questions;
  formats::InputSpec spec = spec_of(std::get<job::FileInput>(input.form), dtype, frame);
  if (frame.draft.cutter.questions != questions) {
    throw invalid("how a file is read must be known before the run; use params and shapes");
  }
  spec.name = name;
  // Text is read as floats, and only a raw file needs to be told of the other dtypes.
  if (dtype && !is_computed(*dtype)) {
    const formats::KnownFormat* format = formats::find_format(spec.path, spec.format);
    if (format != nullptr && format->mapping == formats::Mapping::columns)
      spec.dtype = DType::float64;
  }
  formats::Input opened = open_once(name, spec, frame.draft);
  Blueprint& blueprint = frame.draft.blueprint;
  std::ranges::move(opened.warnings, std::back_inserter(blueprint.warnings));
  if (!opened.stems.empty()) {
    blueprint.globs.push_back(
        {{spec.path, input.name.where}, blueprint.input_files.size(), opened.stems.size()});
  }
  std::ranges::move(opened.files, std::back_inserter(blueprint.input_files));

  if (!opened.source)
    return lower_columns(opened.columns, dtype, std::get<job::FileInput>(input.form).bool_columns,
                         frame);
  const auto source = as_packed(opened.source);
  const ir::ArrayId array = frame.graph().add_array(source->type());
  frame.block.push_back({ir::Read{source}, {array}, frame.stage});
  if (!opened.stems.empty()) {
    binding.stems = std::make_shared<const std::vector<std::string>>(std::move(opened.stems));
    frame.draft.numbering.add_glob(
        {spec, input.name.where, std::move(opened.names), opened.source->type().shape.front()},
        array);
  }
  ops::Value value = in_dtype(opened.source->type().dtype, array, dtype, frame);
  const ir::ArrayId result = ops::arrays_of(value).front();
  if (!opened.axes.spacing.empty()) binding.scaled_input = name;
  if (!opened.axes.names.empty()) binding.axes = std::make_shared<const formats::Axes>(opened.axes);
  frame.draft.known.file_axes[result] = std::move(opened.axes);
  if (binding.stems) frame.draft.stems[result] = binding.stems;
  return value;
}

void warn_of_shared_seed(const job::Text& input, const ops::Value& seed, Draft& draft) {
  if (!seed.is<Number>()) return;
  const auto [first, is_new] =
      draft.seeded_inputs.emplace(ops::whole_of(*seed.as<Number>()), input.text);
  if (is_new) return;
  draft.blueprint.warnings.push_back(
      fmt::format("{}:{}: the inputs '{}' and '{}' have the same seed, so their random numbers are "
                  "not independent; leave both out, and set the job's 'seed'",
                  input.where.file, input.where.line, first->second, input.text));
}

ir::ArrayId lower_generator(const job::Input& input, std::optional<DType> dtype,
                            const Frame& frame) {
  const auto& generator = std::get<job::GeneratedInput>(input.form);
  ops::GeneratorRequest request{.kind = lowercase(with_params(generator.kind, frame)),

                                .shape = frame.read(generator.shape, "'shape'", ops::to_shape),
                                .dtype = dtype};
  const std::vector<std::string> known = ops::generator_settings(request.kind);
  for (const job::Named& setting : generator.settings) {
    if (std::ranges::find(known, setting.name.text) == known.end()) {
      throw invalid("'{}' has no key '{}'; besides shape and dtype it takes {}", request.kind,
                    setting.name.text, joined(known))
          .at(setting.name.where);
    }
    request.settings[setting.name.text] = frame.value(setting.formula);
  }
  ops::Context context = frame.context();
  if (request.settings.contains("seed")) {
    warn_of_shared_seed(input.name, request.settings["seed"], frame.draft);
  } else if (std::ranges::count(known, "seed") > 0) {
    request.settings["seed"] =
        ops::integer_value(ops::key_from_name(input.name.text) ^ frame.seed_bits());
  }
  return ops::generate(request, context);
}

/// A large array is not searched for what could be known of it before the run.
ir::ArrayId add_given(const HostArray& values, const Frame& frame) {
  constexpr std::int64_t most_known = 256;
  ops::Context context = frame.context();
  if (values.type().count() <= most_known) return ops::add_literal(values, context);
  const ir::ArrayId array = frame.graph().add_array(values.type());
  frame.block.push_back({ir::Literal{values}, {array}, frame.stage});
  return array;
}

ops::Value lower_given(const job::Input& input, const HostArray& values, std::optional<DType> dtype,
                       const Frame& frame, Binding& binding) {
  constexpr std::int64_t most_named_items = 1'000'000;
  const ir::ArrayId array = add_given(as_packed(values), frame);
  // In place of a glob, `$raw` numbers the items.
  const std::string& path = std::get<job::FileInput>(input.form).path.text;
  if (path.find_first_of("*?[") != path.npos && !values.shape().empty() &&
      values.shape().front() <= most_named_items) {
    std::vector<std::string> numbers;
    for (std::int64_t k = 0; k < values.shape().front(); ++k) numbers.push_back(std::to_string(k));
    binding.stems = std::make_shared<const std::vector<std::string>>(std::move(numbers));
  }
  return in_dtype(values.dtype(), array, dtype, frame);
}

ops::Value lower_given_table(const std::vector<GivenColumn>& columns, const Frame& frame) {
  ops::Context context = frame.context();
  std::vector<std::string> names;
  std::vector<ops::Value> values;
  for (const GivenColumn& column : columns) {
    names.push_back(column.name);
    const auto* texts = std::get_if<std::vector<std::string>>(&column.content);
    if (texts == nullptr) {
      const auto& numbers = std::get<HostArray>(column.content);
      const ir::ArrayId array = add_given(as_packed(numbers), frame);
      values.push_back(column.is_date ? ops::Value{ops::Array{array, true}}
                                      : ops::packed_value(numbers.dtype(), array));
      continue;
    }
    const HostArray rows(ArrayType{DType::int32, {std::ssize(*texts)}});
    std::iota(rows.elements<std::int32_t>().begin(), rows.elements<std::int32_t>().end(), 0);
    values.push_back({ops::text_from(add_given(rows, frame), *texts, context)});
  }
  ops::Value table = ops::make_table(names, values, context);
  if (!frame.draft.options.are_given_rows_open) return table;
  const ArrayType mask{DType::boolean, {ops::row_count(*table.table(), context)}};
  return ops::pick_rows({{table}, frame.draft.cutter.placeholder(mask, context)}, context);
}

ops::Value lower_form(const job::Input& input, const Frame& frame, Binding& binding) {
  const auto dtype = input.dtype ? std::optional(frame.dtype(*input.dtype)) : std::nullopt;
  if (const auto given = frame.draft.options.given.find(input.name.text);
      given != frame.draft.options.given.end()) {
    if (!given->second.front().name.empty()) return lower_given_table(given->second, frame);
    return lower_given(input, std::get<HostArray>(given->second.front().content), dtype, frame,
                       binding);
  }
  if (const auto* literal = std::get_if<job::LiteralInput>(&input.form)) {
    return frame.read(literal->values, [&](const ops::Value& value, ops::Context& context) {
      if (ops::needs_planes(value) || (dtype && !is_computed(*dtype))) {
        const ops::Value arrays = ops::as_arrays(value, context);
        return dtype ? ops::cast_value(arrays, *dtype, context) : arrays;
      }
      return ops::Value{ops::Array{ops::add_literal(ops::literal_from(value, dtype), context)}};
    });
  }
  if (std::holds_alternative<job::FileInput>(input.form)) {
    return lower_file(input, dtype, frame, binding);
  }
  // A complex dtype adds imaginary parts of 0.
  const auto computed = dtype == DType::float16 ? DType::float32
                        : dtype                 ? part_dtype(*dtype)
                                                : dtype;
  const ir::ArrayId array = lower_generator(input, computed, frame);
  return in_dtype(frame.type_of(array).dtype, array, dtype, frame);
}

}  // namespace

void lower_input(const job::Input& input, const Frame& outer, Binding& binding) try {
  const Frame frame = outer.begin_stage(input.name, ir::Role::input, input.settings);
  const ops::Value value = lower_form(input, frame, binding);
  binding.results = {{"", value}};
  frame.set_results(frame.stage, ops::arrays_of(value), binding.results);
} catch (const Error& error) {
  throw about(error, "input", input.name);
}

}  // namespace flowrun::graph
