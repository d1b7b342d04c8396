// A series of a TIFF file as one array: which series, with which axes, and what its numbers mean.
#include <algorithm>
#include <cmath>

#include "formats/glob.hpp"
#include "formats/tiff/pages.hpp"
#include "formats/tiff/series.hpp"
#include "formats/tiff/writer.hpp"

namespace flowrun::formats {
namespace {

/// The stack's axes, then height, width and, where there are several, samples.
class TiffReader final : public Reader {
 public:
  TiffReader(PageStack stack, const Series& series, const InputSpec& spec)
      : stack_(std::move(stack)), stack_shape_(series.stack_shape), decode_(spec.decode) {
    const Shape& page = stack_.type.layout.shape;
    type = {stack_.type.encoding.dtype, stack_shape_};
    type.shape.insert(type.shape.end(), page.begin(), page.end());
    require_valid_in(stack_.files.front(), type.shape);
    axes.names = series.stack_names + series.page_names.substr(0, page.size());
    set_spacing(series);
    if (!stack_.pages.front().pixels) {
      block_shape.assign(stack_shape_.size(), 1);
      block_shape.insert(block_shape.end(), stack_.type.block_shape.begin(),
                         stack_.type.block_shape.begin() + std::ssize(page));
    }
    linked_files.assign(stack_.files.begin() + 1, stack_.files.end());
  }

  void read(const Box& box, std::byte* into) const override {
    const auto rank = std::ssize(stack_shape_);
    const Box part{{box.start.begin() + rank, box.start.end()},
                   {box.count.begin() + rank, box.count.end()}};
    const PageType& expected = stack_.type;
    std::optional<InFile> file;
    std::optional<TiffPages> cursor;
    Shape index(stack_shape_.size());
    do {
      std::int64_t plane = 0;
      for (std::size_t axis = 0; axis < index.size(); ++axis)
        plane = plane * stack_shape_[axis] + box.start[axis] + index[axis];
      const Page& page = stack_.pages[static_cast<std::size_t>(plane)];
      const std::string& path = stack_.files[page.file];
      if (page.pixels) {
        if (!file || file->path() != path) file.emplace(path);
        read_dense(*file, {expected.encoding, expected.layout.shape, *page.pixels}, part, into);
      } else {
        if (!cursor || cursor->file().path() != path) cursor.emplace(path);
        cursor->go_to(page.position);
        if (cursor->shape() != expected.layout.shape ||
            cursor->encoding({.decode = decode_, .dtype = DType::float32}) != expected.encoding)
          throw changed_during_run(path);
        cursor->read(part, expected.encoding, into);
      }
      into += part.elements() * size_of(type.dtype);
    } while (advance(index, box.count));
  }

 private:
  void set_spacing(const Series& series) {
    if (!series.steps.contains('X')) return;
    axes.unit = unit_name(series.steps.at('X').second);
    for (const char name : axes.names) {
      const bool needs_step = std::string_view("TZY").find(name) != std::string::npos &&
                              type.shape[axes.spacing.size()] > 1;
      const auto step = series.steps.find(name);
      if (step != series.steps.end()) {
        const auto& [size, unit] = step->second;
        axes.spacing.push_back(converted(size, unit, name == 'T' ? "s" : axes.unit));
      } else {
        axes.spacing.push_back(needs_step ? NAN : 1);
      }
    }
  }

  PageStack stack_;
  Shape stack_shape_;
  std::optional<bool> decode_;
};

/// Decides how one series is read, or says which keys would.
class SeriesOpener {
 public:
  SeriesOpener(const TiffContents& contents, const Series& series, const std::string& path,
               const InputSpec& spec)
      : contents_(contents),
        series_(series),
        path_(path),
        spec_(spec),
        first_(contents.first_page(series)) {}

  /// The keys that read it as its file describes it, with a comma before each.
  [[nodiscard]] std::string described_keys() const {
    std::string keys;
    if (!axes_doubt().empty()) keys += ", axes: " + described_order();
    if (!values_doubt().empty()) keys += can_decode() ? ", decode: true" : ", decode: false";
    return keys;
  }

  /// "uint16, Z=5, Y=512, X=512"
  [[nodiscard]] std::string summary() const {
    if (first_ == nullptr) return "in " + series_.runs.front().file;
    std::string names;
    Shape shape;
    for (const auto& [name, size] : long_axes()) {
      names += name;
      shape.push_back(size);
    }
    return fmt::format("{}, {}", name_of(page_type().encoding.dtype), sizes_text(names, shape));
  }

  [[nodiscard]] ReaderPtr open() const {
    const bool spans_files = first_ != nullptr && !other_file().empty();
    if ((spans_files || first_ == nullptr) && is_glob(spec_.folder, spec_.path)) {
      InputSpec pages = spec_;
      pages.axes.reset();
      throw ambiguous(pages, {{"decode: false", "the pages of each file, as they are stored"}},
                      "{} is one file of a multi-file OME set, which each file of the glob would "
                      "give again; name one file with `axes` for the whole set",
                      path_);
    }
    // That a file is cut short says more than what is in doubt about it.
    if (spans_files) refuse_doubts();
    PageStack stack = contents_.planes_of(series_);
    if (!spans_files) refuse_doubts();
    return decoded(std::move(stack));
  }

 private:
  [[nodiscard]] const PageType& page_type() const { return contents_.type_of(*first_); }

  [[nodiscard]] std::string other_file() const {
    const auto run =
        std::ranges::find_if(series_.runs, [](const PageRun& any) { return !any.file.empty(); });
    return run == series_.runs.end() ? "" : run->file;
  }

  /// Whether the planes of a page are an axis like those over pages, and so come before its rows.
  [[nodiscard]] bool has_frames_as_planes() const {
    return first_ != nullptr && page_type().layout.is_planar && series_.page_names[2] != 'S';
  }

  /// In the order of the description, and without those over pages that have length 1.
  [[nodiscard]] std::vector<std::pair<char, std::int64_t>> long_axes(const Shape& page) const {
    std::vector<std::pair<char, std::int64_t>> axes;
    for (std::size_t axis = 0; axis < series_.stack_shape.size(); ++axis) {
      if (series_.stack_shape[axis] > 1)
        axes.emplace_back(series_.stack_names[axis], series_.stack_shape[axis]);
    }
    for (std::size_t axis = 0; axis < page.size(); ++axis) {
      const bool comes_first = axis == 2 && has_frames_as_planes();
      axes.emplace(axes.end() - (comes_first ? 2 : 0), series_.page_names[axis], page[axis]);
    }
    return axes;
  }

  [[nodiscard]] std::vector<std::pair<char, std::int64_t>> long_axes() const {
    return long_axes(first_ == nullptr ? Shape{1, 1} : page_type().layout.shape);
  }

  static std::string described_order(const std::vector<std::pair<char, std::int64_t>>& axes) {
    std::string order;
    for (const auto& [name, size] : axes) order += static_cast<char>(std::toupper(name));
    return order;
  }
  [[nodiscard]] std::string described_order() const { return described_order(long_axes()); }

  [[nodiscard]] bool are_planes_in_doubt() const {
    return has_frames_as_planes() && std::islower(series_.page_names[2]) != 0;
  }

  /// Empty unless the job has to say which axes it wants.
  [[nodiscard]] std::string axes_doubt() const {
    if (spec_.axes) return {};
    if (first_ != nullptr && !other_file().empty() && !spec_.decode) {
      return fmt::format("is one file of a multi-file OME set, with {} and perhaps more",
                         other_file());
    }
    if (are_planes_in_doubt()) return "has planes that may be frames or colours";
    const auto stack_axes =
        std::ranges::count_if(series_.stack_shape, [](std::int64_t size) { return size > 1; });
    return stack_axes + (has_frames_as_planes() ? 1 : 0) > 1 ? "has several axes over its pages"
                                                             : "";
  }

  /// Empty unless the job has to say whether it wants the stored numbers.
  [[nodiscard]] std::string values_doubt() const {
    if (spec_.decode == false || (spec_.decode == true && can_decode())) return {};
    if (series_.function) {
      return fmt::format(
          "has ImageJ's calibration (function {}{}), so its numbers are not its values",
          *series_.function, can_decode() ? "" : ", which flowrun cannot apply");
    }
    if (first_ == nullptr || first_->orientation <= 1) return {};
    return fmt::format("has the orientation {}, so it is stored turned or mirrored",
                       first_->orientation);
  }

  [[nodiscard]] bool can_decode() const {
    return !series_.function || imagej_calibration(series_, DType::float32);
  }

  void refuse_doubts() const {
    const std::string of_axes = axes_doubt();
    const std::string of_values = values_doubt();
    if (of_axes.empty() && of_values.empty()) return;
    std::vector<Reading> readings;
    const auto add = [&](const std::string& axes, const std::string& meaning) {
      if (of_values.empty()) return readings.push_back({axes, meaning});
      const std::string keys = axes.empty() ? "" : axes + ", ";
      const std::string start = meaning.empty() ? "" : meaning + "; ";
      if (can_decode()) readings.push_back({keys + "decode: true", start + "with that applied"});
      readings.push_back({keys + "decode: false", start + "the numbers as they are stored"});
    };
    std::string order = described_order();
    if (of_axes.empty()) {
      add("", "");
    } else if (are_planes_in_doubt()) {
      add("axes: " + order, "frames");
      std::rotate(order.end() - 3, order.end() - 2, order.end());
      add("axes: " + order, "colours");
    } else {
      add("axes: " + order, other_file().empty() ? "those axes, in any order" : "the whole set");
    }
    if (!of_axes.empty())
      readings.push_back({"decode: false", "this file's pages, as they are stored"});
    throw ambiguous(spec_, readings, "{} ({}) {}{}{}", path_, summary(), of_axes,
                    of_axes.empty() || of_values.empty() ? "" : ", and ", of_values);
  }

  [[nodiscard]] ReaderPtr decoded(PageStack stack) const {
    const int orientation = stack.pages.front().orientation;
    const auto is_unlike = [&](const Page& page) { return page.orientation != orientation; };
    if (spec_.decode != false && std::ranges::any_of(stack.pages, is_unlike)) {
      throw ambiguous(spec_, {{"decode: false", "the pixels as they are stored"}},
                      "the pages of {} differ in their orientation", path_);
    }
    const std::string order =
        spec_.axes.value_or(described_order(long_axes(stack.type.layout.shape)));
    ReaderPtr reader = std::make_unique<TiffReader>(std::move(stack), series_, spec_);
    if (spec_.decode == true)
      reader = upright(std::move(reader), orientation, series_.stack_shape.size());
    reader = with_axes(std::move(reader), order, path_, spec_);
    if (spec_.decode != true || !series_.function) return reader;
    const DType stored = spec_.dtype == DType::float64 ? DType::float64 : reader->type.dtype;
    return calibrated(std::move(reader), *imagej_calibration(series_, stored));
  }

  const TiffContents& contents_;
  const Series& series_;
  const std::string& path_;
  const InputSpec& spec_;
  const Page* first_;  ///< null where other files hold all of the series
};

/// The series that the job asks for; without `series`, all that this file has pages of.
std::vector<const Series*> wanted_series(const TiffContents& contents, const std::string& path,
                                         const InputSpec& spec) {
  const std::vector<Series>& all = contents.series();
  if (spec.series && *spec.series >= std::ssize(all))
    throw invalid("{} has no series {}; its last is {}", path, *spec.series, all.size() - 1);
  if (spec.series) return {&all[static_cast<std::size_t>(*spec.series)]};
  // A file of very many series is no image with its thumbnails.
  constexpr std::size_t most_with_thumbnails = 1000;
  std::vector<const Series*> wanted;
  for (const Series& series : all) {
    if (contents.first_page(series) != nullptr &&
        (all.size() > most_with_thumbnails || !contents.is_thumbnail(series)))
      wanted.push_back(&series);
  }
  if (wanted.empty()) wanted.push_back(&all.front());
  return wanted;
}

ReaderPtr open_pages(const TiffContents& contents, const std::vector<const Series*>& wanted,
                     const InputSpec& spec) {
  PageStack stack = contents.stored_pages(wanted);
  Series pages{.steps = wanted.front()->steps};
  if (stack.pages.size() > 1) {
    pages.stack_names = "Q";
    pages.stack_shape = {std::ssize(stack.pages)};
  }
  return std::make_unique<TiffReader>(std::move(stack), pages, spec);
}

ReaderPtr open_tiff(const std::string& path, const InputSpec& spec) {
  const bool wants_pages = spec.decode == false && !spec.axes;
  const TiffContents contents(path, spec, !wants_pages || spec.series);
  const std::vector<const Series*> wanted = wanted_series(contents, path, spec);
  const bool are_alike = std::ranges::all_of(wanted, [&](const Series* series) {
    return series == wanted.front() ||
           contents.first_page(*series)->type == contents.first_page(*wanted.front())->type;
  });
  if (wants_pages && are_alike) return open_pages(contents, wanted, spec);
  if (wanted.size() == 1) return SeriesOpener(contents, *wanted.front(), path, spec).open();

  // `series` counts OME's images, whatever else is asked for.
  const TiffContents numbered(path, spec, true);
  std::vector<Reading> readings;
  for (const Series& series : numbered.series()) {
    const SeriesOpener opener(numbered, series, path, spec);
    readings.push_back(
        {fmt::format("series: {}{}", readings.size(), wants_pages ? "" : opener.described_keys()),
         opener.summary()});
  }
  if (are_alike && !spec.axes)
    readings.push_back({"decode: false", "the pages of all, as one stack"});
  throw ambiguous(spec, readings, "{} holds {} series of pages", path, numbered.series().size());
}

}  // namespace

FLOWRUN_MODULE_FORMAT(tiff) = {.open = open_tiff,
                               .objection = tiff_objection,
                               .create = create_tiff,
                               .least_bytes = least_tiff_bytes,
                               .writes_in_any_order = true};

}  // namespace flowrun::formats
