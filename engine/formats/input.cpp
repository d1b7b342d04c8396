#include "formats/input.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <map>
#include <mutex>
#include <set>
#include <sstream>
#include <unordered_set>

#include "core/machine.hpp"
#include "core/text.hpp"
#include "formats/glob.hpp"
#include "formats/io/parallel.hpp"
#include "formats/joined_tables.hpp"
#include "formats/registry.hpp"
#include "formats/text/table.hpp"

namespace flowrun::formats {
namespace {

using TypedKeys = std::vector<std::pair<std::string_view, std::string>>;

std::string typed_value(const std::string& text) { return yaml_text(text); }
std::string typed_value(std::int64_t number) { return std::to_string(number); }
std::string typed_value(bool flag) { return flag ? "true" : "false"; }
std::string typed_value(DType dtype) { return std::string(name_of(dtype)); }

std::string typed_value(const std::variant<std::int64_t, std::string>& column) {
  const auto* name = std::get_if<std::string>(&column);
  if (name == nullptr) return typed_value(std::get<std::int64_t>(column));
  // Without quotes, digits would be a position.
  return name->find_first_not_of("0123456789") == name->npos ? "'" + *name + "'" : yaml_text(*name);
}

template <class Item>
std::string typed_value(const std::vector<Item>& items) {
  std::vector<std::string> typed;
  typed.reserve(items.size());
  for (const Item& item : items) typed.push_back(typed_value(item));
  return '[' + joined(typed) + ']';
}

/// The keys that were given, apart from `file`, each with its value as YAML.
TypedKeys typed_keys(const InputSpec& spec) {
  TypedKeys keys;
  const auto add = [&](std::string_view key, const auto& value) {
    if (value) keys.emplace_back(key, typed_value(*value));
  };
  add("format", spec.format);
  add("sheet", spec.sheet);
  add("dataset", spec.dataset);
  add("table", spec.table);
  add("time_format", spec.time_format);
  add("text", spec.text);
  add("column", spec.column);
  add("skip", spec.skip);
  add("rows", spec.rows);
  add("separator", spec.separator);
  add("decimal", spec.decimal);
  add("blank", spec.blank);
  add("missing", spec.missing);
  add("encoding", spec.encoding);
  add("decode", spec.decode);
  add("axes", spec.axes);
  add("series", spec.series);
  add("dtype", spec.dtype);
  add("shape", spec.shape);
  add("offset", spec.offset);
  add("endian", spec.endian);
  add("order", spec.order);
  add("pair", spec.pair);
  add("join", spec.join);
  return keys;
}

void require_keys_apply(const KnownFormat& format, const InputSpec& spec, const std::string& path) {
  static const std::set<std::string_view> for_any_format{"format", "dtype", "order", "pair",
                                                         "join"};
  for (const auto& [key, value] : typed_keys(spec)) {
    if (for_any_format.contains(key) || std::ranges::count(format.keys, key) > 0) continue;
    throw invalid("`{}` does not apply to {}, which is {}; remove it, or name another `format`",
                  key, path, format.title);
  }
}

const KnownFormat& format_for(const std::string& path, const InputSpec& spec) {
  const KnownFormat* format = format_of_input(path, spec.format);
  if (format == nullptr) {
    const InFile exists(path);
    throw invalid("the format of {} is unknown; add `format:`, or use one of the extensions {}",
                  path, known_extensions());
  }
  require_keys_apply(*format, spec, path);
  return *format;
}

std::unique_ptr<Reader> open_reader(const std::string& path, const InputSpec& spec) {
  const KnownFormat* format = &format_for(path, spec);
  return format->load().open(path, spec);
}

/// A file as it was when the job first saw it.
struct WatchedFile {
  WatchedFile() = default;
  explicit WatchedFile(std::string name) : path(std::move(name)) {
    if (!is_store(path)) stamp = stamp_of(path);
  }

  std::string path;
  /// Nothing for a store, which has too many files to look at after each read. The end of the run
  /// does that once.
  std::optional<Stamp> stamp;

  /// Runs `action`, whose outcome counts only if the file is still the same afterwards.
  template <class Action>
  void use(Action action) const {
    try {
      action();
    } catch (const Error&) {
      require_unchanged();
      throw;
    }
    require_unchanged();
  }

  /// A write or a replacement moves the change time forward. exFAT stores neither that time nor an
  /// inode's number, so when a file leaves the cache the one falls back and the other is new.
  void require_unchanged() const {
    if (!stamp) return;
    const std::optional<Stamp> now = stamp_of(path);
    if (!now || now->size != stamp->size || now->modified_ns != stamp->modified_ns ||
        now->changed_ns > stamp->changed_ns)
      throw changed_during_run(path);
  }
};

/// Cuts a large box along its first axis of any length, so that the parts are contiguous in `into`.
void read_on_all_cores(const Reader& reader, const Box& box, std::byte* into) {
  constexpr std::int64_t worth_a_thread = 2 << 20;
  const std::int64_t bytes = box.elements() * size_of(reader.type.dtype);
  if (!reader.reads_in_parallel || bytes < 2 * worth_a_thread) {
    reader.read(box, into);
    return;
  }
  std::size_t axis = 0;
  while (box.count[axis] == 1) ++axis;
  // Cut between blocks, so that none is decoded twice.
  const std::int64_t step = reader.block_shape.empty() ? 1 : reader.block_shape[axis];
  const std::int64_t first_block = box.start[axis] / step;
  const std::int64_t blocks = (box.end(axis) - 1) / step + 1 - first_block;
  const auto pieces = std::min<std::int64_t>({blocks, bytes / worth_a_thread, usable_cores()});
  const auto cut = [&](std::int64_t piece) {
    return std::clamp((first_block + blocks * piece / pieces) * step, box.start[axis],
                      box.end(axis));
  };
  const auto read_piece = [&](std::int64_t piece) {
    Box part = box;
    part.start[axis] = cut(piece);
    part.count[axis] = cut(piece + 1) - cut(piece);
    reader.read(part, into + (cut(piece) - box.start[axis]) * (bytes / box.count[axis]));
  };
  for_each_piece(pieces, read_piece, bytes);
}

class FileSource final : public ArraySource {
 public:
  FileSource(const InputSpec& spec, Input& input) : file_(input.files.front()) {
    file_.use([&] { reader_ = open_reader(file_.path, spec); });
    input.warnings = reader_->warnings;
    input.axes = reader_->axes;
    std::ranges::copy(reader_->linked_files, std::back_inserter(input.files));
  }

  [[nodiscard]] const ArrayType& type() const override { return reader_->type; }
  [[nodiscard]] std::int64_t block_length(std::size_t axis) const override {
    return reader_->block_shape.empty() ? 1 : reader_->block_shape[axis];
  }

  void read(const Slab& slab, const HostArray& into) const override {
    const Box box = box_of(type().shape, slab);
    if (box.elements() > 0) file_.use([&] { read_on_all_cores(*reader_, box, into.data()); });
  }

 private:
  WatchedFile file_;
  std::unique_ptr<Reader> reader_;
};

/// The files of a glob, stacked or end to end. Keeps only a name, a stamp and a place per file, and
/// reads a header again when its turn comes.
class GlobSource final : public ArraySource {
 public:
  GlobSource(InputSpec spec, Input& input)
      : spec_(std::move(spec)), files_(input.files.size()), starts_(files_.size() + 1) {
    const std::string join = lowercase(spec_.join.value_or("stack"));
    if (join != "stack" && join != "concatenate") {
      throw invalid("`join` is stack or concatenate, not '{}'", *spec_.join);
    }
    const std::vector<ArrayType> types = check_every_header(input);
    // A file of one frame has no axis of frames, so the file with the most axes is the model.
    const auto rank_of = [](const ArrayType& type) { return type.shape.size(); };
    const auto model = static_cast<std::size_t>(
        join == "stack" ? 0 : std::ranges::max_element(types, {}, rank_of) - types.begin());
    item_type_ = join == "stack" ? types[model] : item_of(types[model]);
    for (std::size_t file = 0; file < files_.size(); ++file) {
      const ArrayType& type = types[file];
      const bool has_several = join != "stack" && type != item_type_;
      if ((has_several ? item_of(type) : type) != item_type_) {
        const bool could_join =
            join == "stack" && (item_of(type) == item_of(item_type_) ||
                                item_of(type) == item_type_ || type == item_of(item_type_));
        throw invalid(
            "{} holds {}, and {} holds {}; the files of a glob must agree in shape and dtype{}",
            files_[file].path, to_text(type), files_[model].path, to_text(types[model]),
            could_join ? readings_hint(
                             spec_, {{"join: concatenate", "end to end, along their first axis"}})
                       : "");
      }
      starts_[file + 1] = starts_[file] + (has_several ? type.shape.front() : 1);
      require_valid_in(spec_.path, {starts_[file + 1]});
    }
    if (input.axes.names.size() != types[model].shape.size()) input.axes = {};
    if (join == "stack") input.axes.prepend('Q');
    type_ = item_type_;
    type_.shape.insert(type_.shape.begin(), starts_.back());
    require_valid_in(spec_.path, type_.shape);
  }

  [[nodiscard]] const ArrayType& type() const override { return type_; }
  [[nodiscard]] bool is_file_stack() const override { return true; }

  void read(const Slab& slab, const HostArray& into) const override {
    const Box box = box_of(type_.shape, slab);
    if (box.elements() == 0) return;
    const std::int64_t item_bytes = box.within_item().elements() * size_of(type_.dtype);
    const auto first = std::ranges::upper_bound(starts_, box.start[0]) - 1;
    for_each_piece(std::ranges::lower_bound(starts_, box.end(0)) - first, [&](std::int64_t piece) {
      const auto start = first + piece;
      const std::int64_t from = std::max(start[0], box.start[0]);
      Box part = box;
      part.start[0] = from - start[0];
      part.count[0] = std::min(start[1], box.end(0)) - from;
      const WatchedFile& file = files_[static_cast<std::size_t>(start - starts_.begin())];
      std::byte* place = into.data() + (from - box.start[0]) * item_bytes;
      if (part.count[0] > 0)
        file.use([&] { read_file(file.path, start[1] - start[0], part, place); });
    });
  }

 private:
  /// The type of an item of the first axis.
  static ArrayType item_of(ArrayType type) {
    if (!type.shape.empty()) type.shape.erase(type.shape.begin());
    return type;
  }

  /// So that an odd file is found before the run, not hours into it. Returns each file's type.
  std::vector<ArrayType> check_every_header(Input& input) {
    constexpr std::size_t most_warnings = 5;
    std::vector<ArrayType> types(files_.size());
    std::mutex guard;
    std::multimap<std::int64_t, std::string> first_warnings;
    std::size_t warning_count = 0;
    std::set<std::string> linked_files;
    std::optional<Axes> axes;
    for_each_piece(std::ssize(files_), [&](std::int64_t item) {
      const auto file = static_cast<std::size_t>(item);
      files_[file] = WatchedFile(input.files[file]);
      const std::unique_ptr<Reader> reader = open_reader(input.files[file], spec_);
      types[file] = reader->type;
      const std::lock_guard lock(guard);
      axes ? axes->merge(reader->axes) : void(axes = reader->axes);
      linked_files.insert(reader->linked_files.begin(), reader->linked_files.end());
      for (std::string& warning : reader->warnings) {
        first_warnings.emplace(item, std::move(warning));
        if (++warning_count > most_warnings) first_warnings.erase(std::prev(first_warnings.end()));
      }
    });
    input.axes = *axes;
    std::ranges::copy(linked_files, std::back_inserter(input.files));
    for (auto& entry : first_warnings) input.warnings.push_back(std::move(entry.second));
    if (warning_count > most_warnings) {
      input.warnings.push_back(fmt::format("the files of {} give {} more warnings", spec_.path,
                                           warning_count - most_warnings));
    }
    return types;
  }

  /// Reads a box of the `items` that a file holds.
  void read_file(const std::string& path, std::int64_t items, const Box& box,
                 std::byte* into) const {
    const std::unique_ptr<Reader> reader = open_reader(path, spec_);
    const ArrayType& type = reader->type;
    if (type == item_type_ && items == 1)
      return read_on_all_cores(*reader, box.within_item(), into);
    if (item_of(type) != item_type_ || type.shape.empty() || type.shape.front() != items)
      throw changed_during_run(path);
    read_on_all_cores(*reader, box, into);
  }

  InputSpec spec_;
  std::vector<WatchedFile> files_;
  std::vector<std::int64_t> starts_;  ///< each file's first item, and then the count of all
  ArrayType item_type_;
  ArrayType type_;
};

/// The stems, unless two files share one.
std::vector<std::string> stems_of(const std::vector<std::string>& names) {
  std::vector<std::string_view> stems;
  stems.reserve(names.size());
  for (const std::string_view name : names) stems.push_back(name.substr(name.rfind('/') + 1));
  if (std::unordered_set(stems.begin(), stems.end()).size() < stems.size()) return names;
  return {stems.begin(), stems.end()};
}

Input open_whole_table(const InputSpec& spec) {
  if (spec.column)
    throw invalid("`table: true` reads every column; leave `column` out, and write {}.NAME",
                  spec.name);
  const auto read_table = [&](const std::string& path) {
    return read_columns(format_for(path, spec).load().table_text(path, spec), spec);
  };
  if (is_glob(spec.folder, spec.path)) {
    GlobMatches matches = expand_glob(spec);
    Input input{.names = matches.names()};
    input.stems = stems_of(input.names);
    input.files = std::move(matches.paths);
    join_tables(spec, read_table, input);
    return input;
  }
  const std::string path = spec.folder / spec.path;
  TableColumns table = read_table(path);
  return {
      .columns = std::move(table.columns), .warnings = std::move(table.warnings), .files = {path}};
}

}  // namespace

std::string yaml_text(std::string_view text) {
  const bool is_plain = !text.empty() && text.find_first_of("*&!|>%@` ~.=") != 0 &&
                        text.find_first_of(",[]{}#:?'\"\\\t\n;") == text.npos && text != "-" &&
                        !text.starts_with("- ") && !text.ends_with(' ') &&
                        lowercase(text) != "null";
  // A single '$' would start a param's name.
  std::string typed = boost::replace_all_copy(std::string(text), "$", "$$");
  if (is_plain) return typed;
  if (text.find_first_of("\t\n") != text.npos) return fmt::format("{:?}", typed);
  return '\'' + boost::replace_all_copy(typed, "'", "''") + '\'';
}

std::string input_line(const InputSpec& spec, std::string_view keys) {
  std::vector<std::string> entries{"file: " + yaml_text(spec.path)};
  for (const auto& [key, value] : typed_keys(spec)) {
    const bool is_replaced = fmt::format(", {}", keys).find(fmt::format(", {}: ", key)) != key.npos;
    if (!is_replaced) entries.push_back(fmt::format("{}: {}", key, value));
  }
  if (!keys.empty()) entries.emplace_back(keys);
  if (entries.size() == 1) return fmt::format("{}: {}", spec.name, yaml_text(spec.path));
  return fmt::format("{}: {{{}}}", spec.name, joined(entries));
}

std::string readings_hint(const InputSpec& spec, const std::vector<Reading>& readings) {
  if (readings.empty()) return {};
  std::string hint =
      fmt::format("; write {} under `inputs`:", readings.size() == 1 ? "this" : "one of these");
  for (const auto& [keys, meaning] : readings) {
    hint += fmt::format("\n    {}  # {}", input_line(spec, keys), meaning);
  }
  return hint;
}

Refusal split_refusal(std::string_view message) {
  constexpr std::string_view start = " under `inputs`:\n    ";
  const std::size_t hint = message.find(start);
  if (hint == message.npos) return {std::string(message)};
  Refusal refusal{std::string(message.substr(0, message.rfind("; write ", hint)))};
  std::istringstream lines(std::string(message.substr(hint + start.size())));
  for (std::string line; std::getline(lines >> std::ws, line);) {
    const std::size_t comment = line.rfind("  # ");
    if (comment != line.npos)
      refusal.lines.emplace_back(line.substr(0, comment), line.substr(comment + 4));
  }
  return refusal;
}

std::vector<std::string> datasets_in(const std::string& path) {
  const KnownFormat* format = format_of_input(path, std::nullopt);
  const auto list = format == nullptr ? nullptr : format->load().datasets;
  return list == nullptr ? std::vector<std::string>() : list(path);
}

Input open_input(const InputSpec& spec) {
  if (spec.path.empty() || spec.path.find('\0') != std::string::npos) {
    throw invalid("an input needs the name of a file");
  }
  if (spec.table) return open_whole_table(spec);
  if (spec.time_format || spec.text)
    throw invalid("`time_format` and `text` go with `table: true`");
  Input input;
  if (!is_glob(spec.folder, spec.path)) {
    input.files = {spec.folder / spec.path};
    input.source = std::make_shared<FileSource>(spec, input);
    return input;
  }
  if (lowercase(spec.pair.value_or("name")) != "name" && lowercase(*spec.pair) != "position") {
    throw invalid("`pair` is name or position, not '{}'", *spec.pair);
  }
  GlobMatches matches = expand_glob(spec);
  input.names = matches.names();
  input.stems = stems_of(input.names);
  input.files = std::move(matches.paths);
  input.source = std::make_shared<GlobSource>(spec, input);
  return input;
}

}  // namespace flowrun::formats
