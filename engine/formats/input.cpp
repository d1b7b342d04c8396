#include "formats/input.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <map>
#include <mutex>
#include <set>

#include "core/machine.hpp"
#include "core/text.hpp"
#include "formats/glob.hpp"
#include "formats/io/parallel.hpp"
#include "formats/registry.hpp"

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
  add("dataset", spec.dataset);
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

std::unique_ptr<Reader> open_reader(const std::string& path, const InputSpec& spec) {
  const KnownFormat* format = find_format(path, spec.format);
  if (format == nullptr) {
    const InFile exists(path);
    throw invalid("the format of {} is unknown; add `format:`, or use one of the extensions {}",
                  path, known_extensions());
  }
  require_keys_apply(*format, spec, path);
  return format->load().open(path, spec);
}

/// A file as it was when the job first saw it.
struct WatchedFile {
  std::string path;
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

  void require_unchanged() const {
    if (stamp_of(path) != stamp) throw changed_during_run(path);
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
  const std::int64_t extent = box.count[axis];
  const auto pieces = std::min<std::int64_t>({extent, bytes / worth_a_thread, usable_cores()});
  for_each_piece(pieces, [&](std::int64_t piece) {
    const std::int64_t first = extent * piece / pieces;
    Box part = box;
    part.start[axis] += first;
    part.count[axis] = extent * (piece + 1) / pieces - first;
    reader.read(part, into + first * (bytes / extent));
  });
}

class FileSource final : public ArraySource {
 public:
  FileSource(const InputSpec& spec, Input& input)
      : file_{input.files.front(), stamp_of(input.files.front())} {
    file_.use([&] { reader_ = open_reader(file_.path, spec); });
    input.warnings = reader_->warnings;
    std::ranges::copy(reader_->linked_files, std::back_inserter(input.files));
  }

  [[nodiscard]] const ArrayType& type() const override { return reader_->type; }

  void read(const Slab& slab, const HostArray& into) const override {
    const Box box = box_of(type().shape, slab);
    if (box.elements() > 0) file_.use([&] { read_on_all_cores(*reader_, box, into.data()); });
  }

 private:
  WatchedFile file_;
  std::unique_ptr<Reader> reader_;
};

/// Keeps only a name and a stamp per file, and reads a header again when its turn comes.
class StackSource final : public ArraySource {
 public:
  StackSource(InputSpec spec, Input& input) : spec_(std::move(spec)), files_(input.files.size()) {
    files_.front().path = input.files.front();
    item_type_ = open_reader(files_.front().path, spec_)->type;
    type_ = item_type_;
    type_.shape.insert(type_.shape.begin(), std::ssize(files_));
    require_valid_in(spec_.path, type_.shape);
    check_every_header(input);
  }

  [[nodiscard]] const ArrayType& type() const override { return type_; }
  [[nodiscard]] bool is_file_stack() const override { return true; }

  void read(const Slab& slab, const HostArray& into) const override {
    const Box box = box_of(type_.shape, slab);
    if (box.elements() == 0) return;
    const Box part = box.within_item();
    const std::int64_t part_bytes = part.elements() * size_of(type_.dtype);
    for_each_piece(box.count[0], [&](std::int64_t item) {
      const WatchedFile& file = files_[static_cast<std::size_t>(box.start[0] + item)];
      file.use([&] { open_item(file.path)->read(part, into.data() + item * part_bytes); });
    });
  }

 private:
  /// So that an odd file is found before the run, not hours into it.
  void check_every_header(Input& input) {
    constexpr std::size_t most_warnings = 5;
    std::mutex guard;
    std::multimap<std::int64_t, std::string> first_warnings;
    std::size_t warning_count = 0;
    std::set<std::string> linked_files;
    for_each_piece(std::ssize(files_), [&](std::int64_t item) {
      const std::string& path = input.files[static_cast<std::size_t>(item)];
      files_[static_cast<std::size_t>(item)].stamp = stamp_of(path);
      const std::unique_ptr<Reader> reader = open_item(path);
      const std::lock_guard lock(guard);
      linked_files.insert(reader->linked_files.begin(), reader->linked_files.end());
      for (std::string& warning : reader->warnings) {
        first_warnings.emplace(item, std::move(warning));
        if (++warning_count > most_warnings) first_warnings.erase(std::prev(first_warnings.end()));
      }
    });
    for (std::size_t item = 0; item < files_.size(); ++item) files_[item].path = input.files[item];
    std::ranges::copy(linked_files, std::back_inserter(input.files));
    for (auto& entry : first_warnings) input.warnings.push_back(std::move(entry.second));
    if (warning_count > most_warnings) {
      input.warnings.push_back(fmt::format("the files of {} give {} more warnings", spec_.path,
                                           warning_count - most_warnings));
    }
  }

  [[nodiscard]] std::unique_ptr<Reader> open_item(const std::string& path) const {
    auto reader = open_reader(path, spec_);
    if (reader->type != item_type_) {
      throw invalid(
          "{} holds {}, and {} holds {}; the files of a glob must agree in shape and dtype", path,
          to_text(reader->type), files_.front().path, to_text(item_type_));
    }
    return reader;
  }

  InputSpec spec_;
  std::vector<WatchedFile> files_;
  ArrayType item_type_;
  ArrayType type_;
};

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

std::vector<std::string> datasets_in(const std::string& path) {
  const KnownFormat* format = find_format(path, std::nullopt);
  const auto list = format == nullptr ? nullptr : format->load().datasets;
  return list == nullptr ? std::vector<std::string>() : list(path);
}

Input open_input(const InputSpec& spec) {
  if (spec.path.empty() || spec.path.find('\0') != std::string::npos) {
    throw invalid("an input needs the name of a file");
  }
  Input input;
  if (!is_glob(spec.folder, spec.path)) {
    input.files = {spec.folder / spec.path};
    input.source = std::make_shared<FileSource>(spec, input);
    return input;
  }
  input.files = expand_glob(spec.folder, spec.path);
  input.stems.reserve(input.files.size());
  for (const std::string& file : input.files) {
    input.stems.push_back(std::filesystem::path(file).stem());
  }
  input.source = std::make_shared<StackSource>(spec, input);
  return input;
}

}  // namespace flowrun::formats
