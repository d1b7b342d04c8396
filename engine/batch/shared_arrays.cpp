#include "batch/shared_arrays.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <deque>
#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "job/fields.hpp"
#include "report/failure.hpp"

namespace flowrun::batch {
namespace {

using SharedJson = nlohmann::ordered_json;

/// Each array starts at a multiple of the largest page, so that it can be mapped by itself.
constexpr std::int64_t array_alignment = 1 << 16;

std::string json_line(const SharedJson& value) {
  return value.dump(-1, ' ', false, SharedJson::error_handler_t::replace) + '\n';
}

formats::Descriptor open_memory(const std::string& path) {
  formats::Descriptor memory(open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!memory.is_open()) throw system_failure("cannot open the caller's shared memory " + path);
  return memory;
}

/// Makes room at the end, and returns where that starts. Pages cost nothing until they are written.
std::int64_t reserve(const formats::Descriptor& memory, std::int64_t bytes) {
  const std::int64_t start = lseek(memory.number(), 0, SEEK_END);
  if (ftruncate(memory.number(), start + (bytes / array_alignment + 1) * array_alignment) != 0) {
    throw system_failure("cannot make room in shared memory");
  }
  return start;
}

void write_shared(const formats::Descriptor& memory, std::int64_t offset, const HostArray& array) {
  for (std::int64_t done = 0; done < array.type().bytes();) {
    const auto written = TEMP_FAILURE_RETRY(
        pwrite(memory.number(), array.data() + done, array.type().bytes() - done, offset + done));
    if (written <= 0) throw system_failure("cannot write to shared memory");
    done += written;
  }
}

SharedJson column_json(const std::string& name, const ArrayType& type, std::int64_t offset) {
  return {
      {"name", name}, {"dtype", name_of(type.dtype)}, {"shape", type.shape}, {"offset", offset}};
}

HostArray mapped_array(const SharedJson& column, const formats::Descriptor& memory) {
  const std::string dtype_name = column.at("dtype");
  const auto dtype = dtype_named(dtype_name);
  if (!dtype) throw invalid("flowrun has no dtype {}; convert the array with astype", dtype_name);
  const ArrayType type{*dtype, column.at("shape").get<Shape>()};
  require_valid(type.shape);
  const auto bytes = static_cast<std::size_t>(type.bytes());
  if (bytes == 0) return HostArray(type);
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE,
                     memory.number(), column.at("offset").get<std::int64_t>());
  if (start == MAP_FAILED) throw system_failure("cannot map an array of the caller's");
  return {type, HostBlock(static_cast<std::byte*>(start),
                          [bytes](std::byte* block) { munmap(block, bytes); })};
}

job::Input& input_named(const std::string& name, job::Job& job) {
  const auto own =
      std::ranges::find(job.inputs, name, [](const job::Input& input) { return input.name.text; });
  if (own != job.inputs.end()) return *own;
  const job::Text text{name, {job.path.string()}};
  job::require_name(text);
  return job.inputs.emplace_back(job::Input{text});
}

bool has_word(std::string_view text, std::string_view word) {
  for (auto at = text.find(word); at != text.npos; at = text.find(word, at + 1)) {
    const std::size_t end = at + word.size();
    if ((at == 0 || !job::is_name_letter(text[at - 1])) &&
        (end == text.size() || !job::is_name_letter(text[end]))) {
      return true;
    }
  }
  return false;
}

class SharedColumn final : public Sink {
 public:
  SharedColumn(const formats::Descriptor& memory, const ArrayType& type)
      : memory_(memory), type_(type), offset_(reserve(memory, type.bytes())) {}

  void take(std::int64_t first_row, std::span<const HostArray> rows) override {
    const std::int64_t row_bytes = first_row == 0 ? 0 : type_.bytes() / type_.shape.front();
    write_shared(memory_, offset_ + first_row * row_bytes, rows.front());
  }
  [[nodiscard]] bool takes_any_order() const override { return true; }
  bool end_pass() override {
    is_whole_ = true;
    return false;
  }

  [[nodiscard]] bool is_whole() const { return is_whole_; }
  [[nodiscard]] SharedJson json(const std::string& name) const {
    return column_json(name, type_, offset_);
  }

 private:
  const formats::Descriptor& memory_;
  ArrayType type_;
  std::int64_t offset_;
  bool is_whole_ = false;
};

class SharedWriter final : public formats::OutputWriter {
 public:
  SharedWriter(formats::OutputSpec spec, const std::string& file, std::string& listing)
      : spec_(std::move(spec)), memory_(open_memory(file)), listing_(listing) {
    for (const formats::OutputPart& part : spec_.parts) {
      columns_.emplace_back(memory_, std::get<ArrayType>(part.content));
    }
  }

  Sink& sink(std::size_t delivery) override { return columns_[delivery]; }

  std::vector<formats::WrittenFile> close() override {
    if (!std::ranges::all_of(columns_, &SharedColumn::is_whole)) return {};
    SharedJson value;
    auto column = columns_.begin();
    for (const formats::OutputPart& part : spec_.parts) {
      SharedJson entry = (column++)->json(part.name);
      if (part.words) entry["words"] = *part.words;
      if (part.is_date && part.is_from_table) entry["date"] = true;
      value.push_back(std::move(entry));
    }
    const bool is_table = spec_.parts.front().is_from_table;
    listing_ += json_line({{"name", spec_.path}, {"value", value}, {"table", is_table}});
    return {};
  }

 private:
  formats::OutputSpec spec_;
  formats::Descriptor memory_;
  std::string& listing_;
  std::deque<SharedColumn> columns_;
};

}  // namespace

void add_given(const std::string& given, job::Job& job, graph::Options& options) {
  const SharedJson all = SharedJson::parse(given);
  const formats::Descriptor memory = open_memory(all.at("file"));
  for (const auto& [name, value] : all.at("inputs").items()) {
    job::Input& input = input_named(name, job);
    if (!std::holds_alternative<job::FileInput>(input.form)) input.form = job::FileInput{};
    if (value.is_object()) {
      auto& file = std::get<job::FileInput>(input.form);
      const auto literal = [&](const std::string& text) {
        return job::Text{boost::replace_all_copy(text, "$", "$$"), input.name.where};
      };
      file.path = literal(value.at("path"));
      file.is_table |= value.contains("text");
      file.bool_columns = value.value("bools", std::vector<std::string>());
      for (const std::string column : value.value("text", SharedJson::array())) {
        (file.text_columns ? *file.text_columns : file.text_columns.emplace())
            .push_back(literal(column));
      }
      continue;
    }
    for (const SharedJson& column : value) {
      graph::GivenColumn& added =
          options.given[name].emplace_back(graph::GivenColumn{column.at("name")});
      if (column.contains("texts")) {
        added.content = column.at("texts").get<std::vector<std::string>>();
      } else {
        added.content = mapped_array(column, memory);
        added.is_date = column.contains("date");
      }
    }
  }
}

std::vector<std::string> stray_input_warnings(const job::Job& job,
                                              const std::vector<std::string>& wanted) {
  const std::string text = job.text + '\n' + joined(wanted);
  std::vector<std::string> own;
  std::vector<std::string> strays;
  for (const job::Input& input : job.inputs)
    (has_word(text, input.name.text) ? own : strays).push_back(input.name.text);
  for (std::string& name : strays) {
    name = fmt::format("the job does not use the input '{}' that it was given{}", name,
                       did_you_mean(name, own));
  }
  return strays;
}

std::unique_ptr<formats::OutputWriter> open_shared(const formats::OutputSpec& spec,
                                                   const std::string& file, std::string& listing) {
  return std::make_unique<SharedWriter>(spec, file, listing);
}

GivenTables::GivenTables(const std::string& name, const std::vector<graph::GivenColumn>& table,
                         const std::vector<TableFile>& files)
    : memory_(memfd_create("flowrun", MFD_CLOEXEC)) {
  if (!memory_.is_open()) throw system_failure("cannot make shared memory");
  SharedJson value;
  for (const graph::GivenColumn& column : table) {
    if (const auto* array = std::get_if<HostArray>(&column.content)) {
      const std::int64_t offset = reserve(memory_, array->type().bytes());
      write_shared(memory_, offset, *array);
      value.push_back(column_json(column.name, array->type(), offset));
    } else {
      value.push_back(
          {{"name", column.name}, {"texts", std::get<std::vector<std::string>>(column.content)}});
    }
  }
  SharedJson all{{"file", fmt::format("/proc/{}/fd/{}", getpid(), memory_.number())}};
  all["inputs"][name] = value;
  for (const TableFile& file : files)
    all["inputs"][file.name] = {
        {"path", file.path}, {"text", file.text_columns}, {"bools", file.bool_columns}};
  text_ = json_line(all);
}

}  // namespace flowrun::batch
