#include "formats/output.hpp"

#include <algorithm>
#include <mutex>

#include "formats/io/parallel.hpp"
#include "formats/registry.hpp"

namespace flowrun::formats {
namespace {

using Stems = std::vector<std::string>;

const KnownFormat& output_format(const OutputSpec& spec) {
  const KnownFormat* format = find_format(spec.path, std::nullopt);
  if (format != nullptr) return *format;
  throw invalid("the format of the output {} is unknown; end its name in one of {}", spec.path,
                known_extensions());
}

/// The type of an item of the first axis. An array without axes is the same for every item.
ArrayType item_type_of(ArrayType type) {
  if (!type.shape.empty()) type.shape.erase(type.shape.begin());
  return type;
}

Parts parts_of_item(const Parts& parts, std::size_t item) {
  Parts items;
  for (const OutputPart& part : parts) {
    if (const auto* stems = std::get_if<Stems>(&part.content)) {
      items.push_back({part.name, Stems{(*stems)[item]}});
    } else {
      items.emplace_back(part).content = item_type_of(std::get<ArrayType>(part.content));
    }
  }
  return items;
}

void require_an_item_per_file(const OutputSpec& spec, std::int64_t files) {
  const auto has_axes = [](const OutputPart& part) { return !shape_of(part).empty(); };
  if (std::ranges::none_of(spec.parts, has_axes)) {
    throw invalid("{} names a file per item of the first axis, and its value has no axes",
                  spec.path);
  }
  for (const OutputPart& part : spec.parts) {
    if (has_axes(part) && shape_of(part).front() != files) {
      throw invalid("{} names {} files, one per item of the first axis, and {} has the shape {}",
                    spec.path, files, part.name.empty() ? "its value" : "'" + part.name + "'",
                    to_text(shape_of(part)));
    }
  }
}

void make_folders_for(const std::vector<std::string>& paths, const std::filesystem::path& folder) {
  std::filesystem::path made;
  for (const std::string& path : paths) {
    const auto parent = std::filesystem::path(path).parent_path();
    if (parent == made) continue;
    std::error_code failure;
    std::filesystem::create_directories(folder / parent, failure);
    if (failure) throw cannot_run("cannot write {}: {}", path, failure.message());
    made = parent;
  }
}

/// One file or store while it is being written.
class GrowingFile {
 public:
  GrowingFile(const Format& format, const std::filesystem::path& folder, const std::string& path,
              const Parts& parts)
      : writer_(format.create_store != nullptr
                    ? format.create_store(store_.emplace(folder / path, path), parts)
                    : format.create(file_.emplace(folder / path, path), parts)) {}

  Writer& writer() { return *writer_; }

  /// Returns the checksum.
  std::string finish() {
    writer_->finish();
    writer_.reset();
    if (!file_) return store_->checksum();
    file_->close();
    return file_->checksum();
  }

 private:
  std::optional<OutFile> file_;
  std::optional<OutStore> store_;
  std::unique_ptr<Writer> writer_;
};

/// The file is open only from its first rows to its last, so a job may have any number of them.
class SingleFileWriter final : public OutputWriter {
 public:
  SingleFileWriter(const OutputSpec& spec, std::filesystem::path folder)
      : format_(output_format(spec).load()),
        folder_(std::move(folder)),
        path_(paths_of(spec).front()),
        parts_(spec.parts) {
    make_folders_for({path_}, folder_);
    for (const std::vector<std::size_t>& members : deliveries_of(spec)) {
      std::optional<std::int64_t> rows;
      for (const std::size_t member : members) {
        if (const Shape shape = shape_of(parts_[member]); !shape.empty()) rows = shape.front();
      }
      deliveries_.push_back(std::make_unique<Delivery>(*this, deliveries_.size(), rows));
    }
    unfinished_ = deliveries_.size();
  }

  Sink& sink(std::size_t delivery) override { return *deliveries_.at(delivery); }

  std::vector<WrittenFile> close() override {
    if (deliveries_.empty()) checksum_ = GrowingFile(format_, folder_, path_, parts_).finish();
    file_.reset();
    if (checksum_.empty()) return {};
    return {{path_, checksum_}};
  }

 private:
  class Delivery final : public Sink {
   public:
    Delivery(SingleFileWriter& owner, std::size_t position, std::optional<std::int64_t> rows)
        : owner_(owner), position_(position), rows_(rows) {}

    [[nodiscard]] bool takes_any_order() const override {
      return owner_.format_.writes_in_any_order && rows_.value_or(0) > 0;
    }

    void take(std::int64_t first_row, std::span<const HostArray> rows) override {
      std::int64_t count = 0;
      for (const HostArray& part : rows) {
        if (!part.shape().empty()) count = part.shape().front();
      }
      std::unique_lock lock(owner_.guard_);
      if (done_) return;
      if (!owner_.file_)
        owner_.file_.emplace(owner_.format_, owner_.folder_, owner_.path_, owner_.parts_);
      if (takes_any_order()) lock.unlock();
      // A delivery has one array or all of them, so its position is that of its first array.
      owner_.file_->writer().write(position_, first_row, rows);
      if (!lock) lock.lock();
      written_ += count;
      done_ = written_ == rows_.value_or(0);
      if (done_ && --owner_.unfinished_ == 0) owner_.checksum_ = owner_.file_->finish();
    }

   private:
    SingleFileWriter& owner_;
    std::size_t position_;
    std::optional<std::int64_t> rows_;  ///< nothing where no array has axes
    std::int64_t written_ = 0;
    bool done_ = false;
  };

  const Format& format_;
  std::filesystem::path folder_;
  std::string path_;
  Parts parts_;
  std::vector<std::unique_ptr<Delivery>> deliveries_;
  std::mutex guard_;
  std::optional<GrowingFile> file_;
  std::size_t unfinished_ = 0;
  std::string checksum_;
};

class FilePerItemWriter final : public OutputWriter, public Sink {
 public:
  FilePerItemWriter(const OutputSpec& spec, std::filesystem::path folder)
      : format_(output_format(spec).load()),
        folder_(std::move(folder)),
        paths_(paths_of(spec)),
        checksums_(paths_.size()),
        parts_(spec.parts),
        is_all_text_(deliveries_of(spec).empty()) {
    make_folders_for(paths_, folder_);
  }

  Sink& sink(std::size_t /*delivery*/) override { return *this; }
  [[nodiscard]] bool takes_any_order() const override { return true; }

  void take(std::int64_t first_row, std::span<const HostArray> rows) override {
    const auto has_axes = [](const HostArray& part) { return !part.shape().empty(); };
    const auto stacked = std::ranges::find_if(rows, has_axes);
    const std::int64_t count =
        stacked == rows.end() ? std::ssize(paths_) : stacked->shape().front();
    for_each_piece(count, [&](std::int64_t row) {
      std::vector<HostArray> items;
      for (const HostArray& part : rows) {
        const ArrayType type = item_type_of(part.type());
        items.emplace_back(type, part.block(),
                           part.offset() + (has_axes(part) ? row * type.count() : 0));
      }
      write_item(static_cast<std::size_t>(first_row + row), items);
    });
  }

  std::vector<WrittenFile> close() override {
    if (is_all_text_) take(0, {});
    std::vector<WrittenFile> written;
    written.reserve(paths_.size());
    for (std::size_t item = 0; item < paths_.size(); ++item) {
      if (checksums_[item].empty()) continue;
      written.push_back({std::move(paths_[item]), std::move(checksums_[item])});
    }
    return written;
  }

 private:
  void write_item(std::size_t item, std::span<const HostArray> arrays) {
    const Parts parts = parts_of_item(parts_, item);
    GrowingFile file(format_, folder_, paths_[item], parts);
    if (!arrays.empty()) file.writer().write(0, 0, arrays);
    checksums_[item] = file.finish();
  }

  const Format& format_;
  std::filesystem::path folder_;
  std::vector<std::string> paths_;
  std::vector<std::string> checksums_;
  Parts parts_;
  bool is_all_text_;
};

}  // namespace

std::vector<std::string> column_names(const OutputPart& part, const std::string& stem) {
  const std::string& name = part.name.empty() ? stem : part.name;
  const Shape shape = shape_of(part);
  if (shape.size() < 2 || (part.name.empty() && shape[1] == 1)) return {name};
  std::vector<std::string> names;
  for (std::int64_t k = 0; k < shape[1]; ++k) names.push_back(fmt::format("{}_{}", name, k));
  return names;
}

void check_output(const OutputSpec& spec) {
  const KnownFormat& format = output_format(spec);
  if (spec.parts.empty()) throw invalid("{} is given nothing to hold", spec.path);
  const OutputPart& first = spec.parts.front();
  const bool is_plain_array = spec.parts.size() == 1 && first.name.empty() &&
                              std::holds_alternative<ArrayType>(first.content) && !first.words;
  if (format.mapping == Mapping::nothing && !is_plain_array) {
    throw invalid(
        "{} is {}, which holds one array of numbers; for named columns use .csv, and for "
        "named datasets .h5",
        spec.path, format.title);
  }
  if (spec.item_paths) require_an_item_per_file(spec, std::ssize(*spec.item_paths));
  if (spec.item_paths && spec.item_paths->empty()) return;
  const std::string objection =
      format.load().objection(spec.item_paths ? parts_of_item(spec.parts, 0) : spec.parts);
  if (!objection.empty()) throw invalid("cannot write {}: {}", spec.path, objection);
}

std::int64_t least_bytes_of(const OutputSpec& spec) {
  const Format& format = output_format(spec).load();
  std::int64_t bytes = 0;
  for (const OutputPart& part : spec.parts) {
    if (const auto* type = std::get_if<ArrayType>(&part.content))
      bytes += format.least_bytes(*type);
  }
  return bytes;
}

std::vector<std::vector<std::size_t>> deliveries_of(const OutputSpec& spec) {
  const bool apart = !spec.item_paths && output_format(spec).mapping == Mapping::datasets;
  std::vector<std::vector<std::size_t>> deliveries;
  for (std::size_t part = 0; part < spec.parts.size(); ++part) {
    if (!std::holds_alternative<ArrayType>(spec.parts[part].content)) continue;
    if (apart || deliveries.empty()) deliveries.emplace_back();
    deliveries.back().push_back(part);
  }
  return deliveries;
}

std::unique_ptr<OutputWriter> open_output(const OutputSpec& spec,
                                          const std::filesystem::path& folder) {
  if (spec.item_paths) return std::make_unique<FilePerItemWriter>(spec, folder);
  return std::make_unique<SingleFileWriter>(spec, folder);
}

}  // namespace flowrun::formats
