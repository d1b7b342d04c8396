#include "job/job.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "job/fields.hpp"
#include "job/source_text.hpp"

namespace flowrun::job {
namespace {

/// Comes before the other keys are looked at, since a newer format may have new ones.
void require_format(const YamlNode& root) {
  const Entry* entry = root.find("format");
  if (entry == nullptr) return;
  const Text typed = text_of(*entry);
  const auto number = number_in(typed.text);
  const double format = number && !std::holds_alternative<bool>(*number) ? to_double(*number) : 0;
  if (format == 1) return;
  throw invalid("the job has format {}, and this flowrun reads format 1{}", clipped(typed.text),
                format > 1 ? "; install a newer release" : "")
      .at(typed.where);
}

/// One word, or a list of them.
std::optional<std::vector<Text>> read_words(const Fields& fields, std::string_view key) {
  const Entry* entry = fields.find(key);
  if (entry == nullptr) return std::nullopt;
  if (!entry->value->is_list()) return std::vector{text_of(*entry)};
  std::vector<Text> words;
  for (const YamlNode* item : entry->value->items) {
    // YAML reads the word `null` as no value.
    words.push_back(item->is_nothing() ? Text{"null", item->where()} : text_of({entry->key, item}));
  }
  return words;
}

FileInput read_file_input(const Fields& fields) {
  return {.path = text_of(fields["file"]),
          .format = fields.text("format"),
          .is_table = fields.flag("table").value_or(false),
          .time_format = fields.text("time_format"),
          .text_columns = read_words(fields, "text"),
          .column = fields.text("column"),
          .column_is_quoted = fields.has("column") && fields["column"].value->is_quoted,
          .skip = fields.formula("skip"),
          .rows = fields.formula("rows"),
          .separator = fields.text("separator"),
          .decimal = fields.text("decimal"),
          .blank = fields.text("blank"),
          .missing = read_words(fields, "missing"),
          .encoding = fields.text("encoding"),
          .sheet = fields.text("sheet"),
          .dataset = fields.text("dataset"),
          .decode = fields.flag("decode"),
          .axes = fields.text("axes"),
          .series = fields.formula("series"),
          .shape = fields.formula("shape"),
          .offset = fields.formula("offset"),
          .endian = fields.text("endian"),
          .order = fields.text("order"),
          .pair = fields.text("pair"),
          .join = fields.text("join")};
}

GeneratedInput read_generator(const Fields& fields, const YamlNode& mapping) {
  GeneratedInput generator{text_of(fields["generate"]), formula_of(fields["shape"])};
  for (const Entry& entry : mapping.entries) {
    const std::string& key = entry.key->text;
    if (key == "generate" || key == "shape" || key == "dtype" || key == "fuse") continue;
    generator.settings.push_back({key_of(entry), formula_of(entry)});
  }
  return generator;
}

Text input_path(const Entry& entry) {
  Text path = text_of(entry);
  if (!path.text.ends_with(')') && !number_in(path.text)) return path;
  throw invalid("'{}' is no file name; a number goes under 'params', an expression under 'stages'",
                clipped(path.text))
      .at(path.where);
}

Input read_input(const Entry& entry) {
  if (entry.value->is_scalar()) return {name_of(entry), FileInput{.path = input_path(entry)}};
  Input input{.name = name_of(entry)};
  const Fields fields(entry, input_forms());
  input.dtype = fields.text("dtype");
  input.settings = read_settings(fields);
  if (fields.has("file")) {
    input.form = read_file_input(fields);
  } else if (fields.has("values")) {
    input.form = LiteralInput{formula_of(fields["values"])};
  } else {
    input.form = read_generator(fields, *entry.value);
  }
  return input;
}

Check read_check(const Entry& entry) {
  const Text name = key_of(entry);
  if (!entry.value->is_mapping()) return {name, formula_of(entry)};
  const Fields fields(entry, check_forms());
  if (fields.has("sorted")) {
    return {name, Ordering{formula_of(fields["sorted"]), fields.formula("permutation_of")}};
  }
  const Tolerances tolerances{fields.formula("rtol"), fields.formula("atol")};
  if (fields.has("cross_check")) {
    return {name, CrossCheck{text_of(fields["cross_check"]), tolerances}};
  }
  const Formula actual = formula_of(fields["actual"]);
  return {name, Comparison{actual, formula_of(fields["expected"]), tolerances}};
}

OutputPart read_part(std::string name, const Entry& entry) {
  if (entry.value->text.starts_with('$')) return {std::move(name), text_of(entry)};
  return {std::move(name), formula_of(entry)};
}

Output read_output(const Entry& entry) {
  Output output{key_of(entry)};
  // In any other format, these keys would name columns or datasets.
  const std::string extension =
      lowercase(std::filesystem::path(output.path.text).extension().string());
  const auto count_of = [&](std::initializer_list<std::string_view> keys) {
    return std::ranges::count_if(entry.value->entries, [&](const Entry& part) {
      return std::ranges::count(keys, key_of(part).text) > 0;
    });
  };
  // Zarr has datasets too.
  const bool is_image = extension == ".zarr"
                            ? count_of({"axes", "spacing", "unit", "like"}) > 0 ||
                                  count_of({"data"}) == std::ssize(entry.value->entries)
                            : extension == ".tif" || extension == ".tiff" || extension == ".btf";
  if ((extension == ".png" || extension == ".npy") && count_of({"data"}) > 0 &&
      count_of({"axes", "spacing", "unit", "like"}) > 0) {
    throw invalid("a {} file holds no axes or pixel size; use .tif or .zarr", extension)
        .at(entry.key->where());
  }
  if (is_image && entry.value->is_mapping()) {
    const Fields fields(entry, image_forms());
    return {output.path,         {read_part("", fields["data"])},
            fields.text("axes"), fields.formula("spacing"),
            fields.text("unit"), fields.text("like")};
  }
  if (!entry.value->is_mapping()) output.parts.push_back(read_part("", entry));
  for (const Entry& part : entry.value->entries) {
    const Text name = key_of(part);
    if (name.text.empty()) throw invalid("a column or dataset needs a name").at(name.where);
    output.parts.push_back(read_part(name.text, part));
  }
  if (output.parts.empty()) throw missing_value(*entry.key);
  return output;
}

std::vector<Named> read_series(const Fields& fields, std::string_view key) {
  const Entry* entry = fields.find(key);
  if (entry == nullptr) return {};
  if (!entry->value->is_mapping()) return {{{"", entry->key->where()}, formula_of(*entry)}};
  std::vector<Named> series;
  for (const Entry& each : entry->value->entries)
    series.push_back({key_of(each), formula_of(each)});
  if (series.empty()) throw missing_value(*entry->key);
  return series;
}

void require_keys_of_kind(const Entry& entry, const Fields& fields, std::string_view kind) {
  // The first is the one that it needs.
  std::vector<std::string> keys{"y", "x", "yerr", "log"};
  if (kind == "histogram") keys = {"x", "bins", "log"};
  if (kind == "image") keys = {"data", "extent", "low", "high", "colormap"};
  keys.insert(keys.end(), {"title", "xlabel", "ylabel"});
  for (const Entry& each : entry.value->entries) {
    const Text key = key_of(each);
    if (key.text == "kind" || std::ranges::count(keys, key.text) > 0) continue;
    throw invalid(
        "a plot of kind '{}' has no '{}'; it takes {}, and the kinds are line, scatter, histogram "
        "and image",
        kind, key.text, joined(keys))
        .at(key.where);
  }
  if (fields.has(keys.front())) return;
  throw invalid("a plot of kind '{}' needs '{}', the values to draw", kind, keys.front())
      .at(entry.key->where());
}

Plot read_plot(const Entry& entry) {
  const Fields fields(entry, plot_forms());
  const std::size_t kind = fields.choice("kind", plot_kinds).value_or(0);
  require_keys_of_kind(entry, fields, plot_kinds.at(kind));
  const auto log = fields.choice("log", plot_log_axes);
  return {.name = key_of(entry),
          .kind = kind,
          .x = read_series(fields, "x"),
          .y = read_series(fields, "y"),
          .yerr = read_series(fields, "yerr"),
          .title = fields.text("title"),
          .xlabel = fields.text("xlabel"),
          .ylabel = fields.text("ylabel"),
          .log = log ? plot_log_axes.at(*log) : "",
          .bins = fields.formula("bins"),
          .data = fields.formula("data"),
          .extent = fields.formula("extent"),
          .low = fields.formula("low"),
          .high = fields.formula("high"),
          .colormap = fields.text("colormap")};
}

std::size_t stage_count(const std::vector<Stage>& stages) {
  std::size_t count = stages.size();
  for (const Stage& stage : stages) {
    if (const auto* loop = std::get_if<Loop>(&stage.body)) count += stage_count(loop->stages);
    if (const auto* group = std::get_if<Group>(&stage.body)) count += stage_count(group->stages);
  }
  return count;
}

/// Each text follows its length, so that no two trees give the same.
void append_essence(const YamlNode& node, std::string& essence) {
  essence += fmt::format("({}{}{}:{}", static_cast<int>(node.kind), node.is_quoted ? 'q' : 'p',
                         node.text.size(), node.text);
  for (const YamlNode* item : node.items) append_essence(*item, essence);
  for (const Entry& entry : node.entries) {
    append_essence(*entry.key, essence);
    append_essence(*entry.value, essence);
  }
  essence += ')';
}

std::string essence_of(YamlNode root) {
  std::erase_if(root.entries, [](const Entry& entry) {
    const std::string& key = entry.key->text;
    return key == "description" || key == "params" || key == "sweep" || key == "collect" ||
           key == "summary";
  });
  std::string essence;
  append_essence(root, essence);
  return essence;
}

std::string read_description(const Fields& root) {
  if (!root.has("description")) return {};
  const Entry& entry = root["description"];
  // Curly quotes are welcome here, and so is nothing at all.
  const bool is_text = entry.value->is_scalar() || entry.value->is_nothing();
  return std::string(trimmed(is_text ? entry.value->text : text_of(entry).text));
}

/// Its table has its file name beside summary.csv.
Text read_collected(const Entry& entry, const Job& job) {
  Text name = text_of(entry);
  const std::filesystem::path path = std::filesystem::path(name.text).lexically_normal();
  const auto fault = [&](const std::string& cause) {
    return invalid("cannot collect {}: {}", clipped(name.text), cause).at(name.where);
  };
  std::vector<std::string> outputs;
  for (const Output& output : job.outputs) {
    outputs.push_back(std::filesystem::path(output.path.text).lexically_normal());
  }
  if (job.sweep.empty())
    throw fault("'collect' joins the tables of a sweep's points; add a 'sweep'");
  if (std::ranges::count(outputs, path.string()) == 0) {
    throw fault("it is not among the outputs" + did_you_mean(path.string(), outputs));
  }
  if (name.text.find('$') != std::string::npos) {
    throw fault(
        "it needs one name at all points; take the '$' out, since each point has its own folder");
  }
  const std::string type = lowercase(path.extension().string());
  if (type != ".csv" && type != ".tsv" && type != ".txt" && type != ".dat") {
    throw fault("only text tables are joined; write it as .csv or .tsv");
  }
  const std::string file = path.filename();
  const auto is_namesake = [&](const Text& other) {
    return ('/' + other.text).ends_with('/' + file);
  };
  if (file == "summary.csv" || file.starts_with(".flowrun") ||
      std::ranges::any_of(job.collect, is_namesake)) {
    throw fault(fmt::format("there would be two {} in the sweep's folder; rename it", file));
  }
  if (job.summary && std::ranges::count(job.summary->outputs, file, [](const Output& output) {
                       return output.path.text;
                     }) > 0) {
    throw fault("an output of 'summary' has that name too; rename one");
  }
  if (job.summary && path.stem() == "points")
    throw fault("'summary' has a table 'points' already; rename it");
  return {path, name.where};
}

void read_collect(const Entry& entry, Job& job) {
  for (const YamlNode* item :
       entry.value->is_list() ? entry.value->items : std::vector{entry.value}) {
    job.collect.push_back(read_collected({entry.key, item}, job));
  }
}

/// The sections that a job and its `summary` both have.
void read_work(const Fields& fields, const Range& range, Job& job) {
  job.stages = read_stages(fields, range);
  if (stage_count(job.stages) > max_stages) {
    throw invalid("a job has at most {} stages; use 'repeat' or 'each'", max_stages)
        .at(fields["stages"].key->where());
  }
  for (const Entry& entry : fields.entries("validate")) job.checks.push_back(read_check(entry));
  for (const Entry& entry : fields.entries("metrics")) {
    job.metrics.push_back({key_of(entry), formula_of(entry)});
  }
  for (const Entry& entry : fields.entries("outputs")) job.outputs.push_back(read_output(entry));
  for (const Entry& entry : fields.entries("plots")) job.plots.push_back(read_plot(entry));
}

bool does_nothing(const Job& job) {
  return job.stages.empty() && job.checks.empty() && job.metrics.empty() && job.outputs.empty() &&
         job.plots.empty();
}

/// `summary` has the job's params and defaults so far.
Job read_summary(const Entry& entry, const Range& range, Job summary) {
  if (std::exchange(summary.sweep, {}).empty()) {
    throw invalid(
        "'summary' runs after the last point of a sweep; add a 'sweep', or make its sections the "
        "job's own")
        .at(entry.key->where());
  }
  std::erase_if(summary.params, [](const Param& param) { return param.swept; });
  const auto is_kept = [&](const std::string& name) { return has_param(summary, name); };
  if (summary.seed && !std::ranges::all_of(free_names(*summary.seed->tree), is_kept))
    summary.seed.reset();
  append_essence(*entry.value, summary.essence);
  read_work(Fields(entry, summary_forms()), range, summary);
  if (does_nothing(summary)) throw missing_value(*entry.key);
  return summary;
}

void read_job(const YamlNode& tree, Job& job) {
  require_format(tree);
  const Fields root(tree, tree.where(), job_forms());
  job.essence = essence_of(tree);
  job.description = read_description(root);
  read_params(root, job);
  job.defaults = read_settings(root);
  job.seed = root.formula("seed");
  read_functions(root, job);
  const Range range = read_range(root, {});
  if (root.has("summary"))
    job.summary = std::make_shared<Job>(read_summary(root["summary"], range, job));

  for (const Entry& entry : root.entries("inputs")) job.inputs.push_back(read_input(entry));
  read_work(root, range, job);
  if (root.has("collect")) read_collect(root["collect"], job);
}

}  // namespace

Job load_job(const std::filesystem::path& path) try {
  return parse_job(read_source(path, "job file"), path);
} catch (const Error& error) {
  throw error.at({path.string()});
}

Job parse_job(std::string text, const std::filesystem::path& path) try {
  const YamlDocument document(text, path.string());
  Job job{.path = path, .text = std::move(text)};
  if (!document.root().is_nothing()) read_job(document.root(), job);
  if (does_nothing(job)) {
    throw invalid(
        "the job does nothing: give it 'stages', 'validate', 'metrics', 'outputs' or 'plots'; "
        "'flowrun new DIR' writes one to start from")
        .at({path.string(), 1});
  }
  return job;
} catch (const Error& error) {
  throw error.at({path.string()});
}

}  // namespace flowrun::job
