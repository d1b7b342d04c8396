#include "formats/tiff/series.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"

namespace flowrun::formats {
namespace {

void add_to_runs(std::vector<PageRun>& runs, std::size_t page) {
  const auto number = static_cast<std::int64_t>(page);
  if (!runs.empty() && runs.back().first_page + *runs.back().count == number) {
    ++*runs.back().count;
  } else {
    runs.push_back({number, runs.empty() ? 0 : runs.back().first_plane + *runs.back().count, 1});
  }
}

std::int64_t planes_held(const Series& series) {
  return series.runs.back().first_plane + *series.runs.back().count;
}

/// Leaves a series with one axis that has no name.
void make_plain_stack(Series& series, std::int64_t planes) {
  series.stack_names = "Q";
  series.stack_shape = {planes};
}

/// By the tags alone. Programs write 72 or 96 pixels to the inch where they know of no size.
decltype(Series::steps) resolution_steps(const TiffPages& cursor,
                                         std::pair<long double, long double> pixels) {
  constexpr int millimetre = 4;  // these two are not in the standard
  constexpr int micrometre = 5;
  const auto code = cursor.entry(TIFFTAG_RESOLUTIONUNIT).count > 0
                        ? cursor.number(TIFFTAG_RESOLUTIONUNIT)
                        : RESUNIT_INCH;
  const auto [x, y] = pixels;
  const bool is_default =
      code == RESUNIT_INCH && x == y && (x == 1 || std::round(x) == 72 || std::round(x) == 96);
  const char* unit = code == RESUNIT_INCH         ? "inch"
                     : code == RESUNIT_CENTIMETER ? "cm"
                     : code == millimetre         ? "mm"
                     : code == micrometre         ? "um"
                                                  : nullptr;
  if (unit == nullptr || is_default || !std::isnormal(x) || !std::isnormal(y)) return {};
  return {{'X', {1 / x, unit}}, {'Y', {1 / y, unit}}};
}

/// MetaMorph counts the planes behind its one header by the length of a tag.
std::optional<Series> metamorph_series(const TiffPages& cursor) {
  constexpr std::uint16_t plane_list = 33629;
  const TiffPages::Entry planes = cursor.entry(plane_list);
  if (planes.count <= 1 || planes.type != TIFF_RATIONAL) return std::nullopt;
  Series series{.headers = Series::Headers::first_if_alone, .is_described = true};
  make_plain_stack(series, planes.count);
  return series;
}

}  // namespace

TiffContents::TiffContents(const std::string& path, const InputSpec& spec, bool with_ome)
    : path_(path), spec_(spec) {
  TiffPages cursor(path);
  file_size_ = cursor.file().size();
  std::optional<OmeDescription> ome;
  if (with_ome) {
    ome = ome_description(cursor.text_field(TIFFTAG_IMAGEDESCRIPTION),
                          std::filesystem::path(path).filename());
  }
  std::optional<Series> first;
  read_first_page(cursor, first);
  std::vector<std::pair<std::size_t, Series>> described;
  do {
    add_page(cursor, described);
  } while (cursor.next());
  header_count_ = std::ssize(pages_);
  if (first) {
    if (!described.empty() && described.front().first == 0) described.erase(described.begin());
    described.emplace(described.begin(), 0, std::move(*first));
  }
  const bool wants_pages = spec.decode == false && !spec.axes;
  if (ome && !ome->fault.empty() && !wants_pages) throw refusal(ome->fault);
  is_ome_ = ome && !ome->images.empty() && ome->fault.empty();
  is_ome_ ? add_ome_images(std::move(*ome)) : group_pages(std::move(described));
  for (Series& series : series_) complete(series);
}

void TiffContents::read_first_page(TiffPages& cursor, std::optional<Series>& described) {
  is_from_tifffile_ = cursor.text_field(TIFFTAG_SOFTWARE).starts_with("tifffile");
  const std::pair pixels(cursor.number(TIFFTAG_XRESOLUTION), cursor.number(TIFFTAG_YRESOLUTION));
  tagged_steps_ = resolution_steps(cursor, pixels);
  described = imagej_series(cursor.text_field(TIFFTAG_IMAGEDESCRIPTION), pixels, path_);
  if (!described) {
    described = metamorph_series(cursor);
    return;
  }
  const bool names_no_unit = described->steps['Z'].second.empty();
  if (names_no_unit &&
      (!tagged_steps_.empty() || cursor.number(TIFFTAG_RESOLUTIONUNIT) != RESUNIT_NONE)) {
    described->steps.erase('X');
    described->steps.erase('Y');
    if (!tagged_steps_.empty()) described->steps['Z'].second = tagged_steps_['X'].second;
  }
  // Bio-Formats counts the samples of a pixel as channels.
  const std::size_t channels = described->stack_names.find('C');
  if (cursor.is_planar() && channels != std::string::npos &&
      described->stack_shape[channels] == cursor.shape()[2])
    described->stack_shape[channels] = 1;
}

void TiffContents::add_page(TiffPages& cursor,
                            std::vector<std::pair<std::size_t, Series>>& described) {
  Page page{
      .position = cursor.position(),
      .orientation = static_cast<std::uint8_t>(cursor.field<std::uint16_t>(TIFFTAG_ORIENTATION)),
      .is_auxiliary = cursor.is_auxiliary()};
  PageType type{{cursor.shape(), cursor.is_planar()}};
  // A page that cannot be decoded matters only if it is asked for. A marked thumbnail never is.
  try {
    type.encoding = cursor.encoding(spec_);
    type.block_shape = cursor.block_shape();
    if (page.is_auxiliary) page.pixels = cursor.locate_pixels();
  } catch (const Error& error) {
    type.fault = error;
  }
  if (!type.fault && !page.is_auxiliary) page.pixels = cursor.locate_pixels();
  if (auto series =
          tifffile_series(cursor.text_field(TIFFTAG_IMAGEDESCRIPTION), type.layout, path_))
    described.emplace_back(pages_.size(), std::move(*series));

  constexpr std::size_t most_types = 1000;
  const auto known =
      std::ranges::find_if(types_, [&](const PageType& other) { return type.matches(other); });
  page.type = static_cast<std::uint32_t>(known - types_.begin());
  if (known == types_.end()) types_.push_back(std::move(type));
  if (types_.size() > most_types)
    throw unreadable(path_, "its pages have more than {} shapes", most_types);
  pages_.push_back(page);
}

void TiffContents::add_ome_images(OmeDescription ome) {
  for (OmeImage& image : ome.images) {
    Series& series = series_.emplace_back(std::move(image.series));
    const Page* own = first_page(series);
    const Shape& page = type_of(own != nullptr ? *own : pages_.front()).layout.shape;
    const std::size_t channels = series.stack_names.find('C');
    const std::int64_t samples = page.size() == 3 ? page[2] : 1;
    if (series.stack_shape[channels] % samples == 0) series.stack_shape[channels] /= samples;
    require_valid_in(path_, series.stack_shape);
    const Strides strides = dense_strides(series.stack_shape);
    for (std::size_t run = 0; run < series.runs.size(); ++run) {
      for (std::size_t axis = 0; axis < strides.size(); ++axis) {
        const std::int64_t index = image.first_planes[run][axis];
        if (index >= series.stack_shape[axis]) {
          throw refusal(fmt::format("its OME-XML places a page at {}={}, and has only {}",
                                    series.stack_names[axis], index,
                                    sizes_text(series.stack_names, series.stack_shape)));
        }
        series.runs[run].first_plane += index * strides[axis];
      }
    }
  }
}

/// A description takes as many like pages as it promises. The others are sorted by their type.
void TiffContents::group_pages(std::vector<std::pair<std::size_t, Series>> described) {
  const bool has_main_page = !std::ranges::all_of(pages_, &Page::is_auxiliary);
  std::vector<bool> is_taken;
  for (const Page& page : pages_) is_taken.push_back(page.is_auxiliary && has_main_page);
  std::map<std::uint32_t, std::size_t> plain_stacks;
  auto next = described.begin();
  for (std::size_t page = 0; page < is_taken.size(); ++page) {
    while (next != described.end() && next->first < page) ++next;
    if (is_taken[page]) continue;
    if (next != described.end() && next->first == page) {
      take_pages(series_.emplace_back(std::move(next->second)), page, is_taken);
      continue;
    }
    const auto [stack, is_new] = plain_stacks.try_emplace(pages_[page].type, series_.size());
    if (is_new) series_.emplace_back();
    Series& series = series_[stack->second];
    add_to_runs(series.runs, page);
    make_plain_stack(series, planes_held(series));
  }
  join_single_pages();
}

void TiffContents::take_pages(Series& series, std::size_t first, std::vector<bool>& is_taken) {
  // Beside a thumbnail it is alone too.
  const bool is_alone =
      first + 1 == is_taken.size() || pages_[first + 1].type != pages_[first].type;
  add_to_runs(series.runs, first);
  if (series.headers == Series::Headers::first ||
      (series.headers == Series::Headers::first_if_alone && is_alone))
    add_headerless_pages(series, first);
  for (std::size_t page = first + 1;
       page < is_taken.size() && planes_held(series) < series.planes(); ++page) {
    if (is_taken[page]) continue;
    if (pages_[page].type != pages_[first].type) break;
    add_to_runs(series.runs, page);
    is_taken[page] = true;
  }
  // Some programs count the samples of a pixel as ImageJ's channels.
  const Shape& page = type_of(pages_[first]).layout.shape;
  const std::size_t channels = series.stack_names.find('C');
  if (page.size() == 3 && channels != std::string::npos &&
      series.stack_shape[channels] == page[2] && planes_held(series) * page[2] == series.planes())
    series.stack_shape[channels] = 1;
}

/// ImageJ beyond 4 GiB, MetaMorph, and tifffile with `truncate` write the pixels of all pages
/// behind the header of the first.
void TiffContents::add_headerless_pages(Series& series, std::size_t first) {
  Page page = pages_[first];
  if (!page.pixels) return;
  const std::int64_t bytes =
      element_count(type_of(page).layout.shape) * type_of(page).encoding.bytes();
  const auto header = static_cast<std::int64_t>(page.position);
  const std::int64_t end = header > *page.pixels ? header : file_size_;
  if (series.planes() > (end - *page.pixels) / bytes) return;
  for (std::int64_t plane = 1; plane < series.planes(); ++plane) {
    *page.pixels += bytes;
    add_to_runs(series.runs, pages_.size());
    pages_.push_back(page);
  }
}

/// Like frames that were added one by one are a stack, although each may have a description.
void TiffContents::join_single_pages() {
  std::map<std::uint32_t, std::vector<Series*>> by_type;
  for (Series& series : series_) by_type[first_page(series)->type].push_back(&series);
  for (const auto& [type, like] : by_type) {
    const auto is_frame = [](const Series* series) { return series->planes() == 1; };
    const bool are_frames =
        std::all_of(like.begin(), like.end() - 1, is_frame) &&
        (is_frame(like.back()) || (!like.back()->is_described && like.size() == 2));
    if (like.size() == 1 || !are_frames) continue;
    Series& stack = *like.front();
    for (Series* other : std::span(like).subspan(1)) {
      for (const PageRun& run : std::exchange(other->runs, {})) {
        for (std::int64_t k = 0; k < *run.count; ++k)
          add_to_runs(stack.runs, static_cast<std::size_t>(run.first_page + k));
      }
    }
    make_plain_stack(stack, planes_held(stack));
  }
  std::erase_if(series_, [](const Series& series) { return series.runs.empty(); });
}

/// Adds what the tags say to what a description said.
void TiffContents::complete(Series& series) const {
  const Page* page = first_page(series);
  if (page == nullptr) return;
  if (!series.steps.contains('X') && type_of(*page).matches(type_of(pages_.front())))
    series.steps.insert(tagged_steps_.begin(), tagged_steps_.end());
  // Only tifffile's own description can tell that its planes are colours.
  const bool says_colours = series.is_described && !is_ome_;
  if (is_from_tifffile_ && type_of(*page).layout.is_planar && !says_colours)
    series.page_names[2] = 's';
}

const Page* TiffContents::first_page(const Series& series) const {
  for (const PageRun& run : series.runs) {
    if (run.file.empty() && run.first_page < std::ssize(pages_))
      return &pages_[static_cast<std::size_t>(run.first_page)];
  }
  return nullptr;
}

bool TiffContents::is_thumbnail(const Series& series) const {
  const Page* page = first_page(series);
  if (page == nullptr || (is_ome_ && lowercase(series.title) != "thumbnail")) return false;
  const Shape& small = type_of(*page).layout.shape;
  const bool is_for_display = size_of(type_of(*page).encoding.dtype) == 1;
  return std::ranges::any_of(series_, [&](const Series& other) {
    const Page* other_page = first_page(other);
    if (other_page == nullptr) return false;
    const Shape& large = type_of(*other_page).layout.shape;
    const auto is_reduced_by = [&](std::int64_t factor) {
      return small[0] * factor <= large[0] + factor - 1 &&
             small[1] * factor <= large[1] + factor - 1 && small[0] < large[0];
    };
    const double scale = static_cast<double>(small[0]) / static_cast<double>(large[0]);
    const double width = scale * static_cast<double>(large[1]);
    const bool keeps_proportions = std::abs(width - static_cast<double>(small[1])) <=
                                   std::max(1.0, width / static_cast<double>(small[0]));
    const bool is_one_each =
        series.planes() == other.planes() && is_for_display && !series.is_described;
    if (series.planes() > 1 && !is_one_each) return false;
    // Each of these signs is weak alone.
    const int signs = int{is_for_display} + int{keeps_proportions} + int{is_reduced_by(4)};
    return is_reduced_by(2) &&
           (is_ome_ || (signs >= 2 && (is_for_display || !series.is_described)));
  });
}

Error TiffContents::refusal(std::string_view cause) const {
  InputSpec plain = spec_;
  plain.axes.reset();
  if (is_ome_) plain.series.reset();
  return ambiguous(plain, {{"decode: false", "the pages that this file holds, as they are stored"}},
                   "cannot read {}: {}", path_, cause);
}

/// As far as this file has the pages, and the series the planes.
std::int64_t TiffContents::length_of(const PageRun& run, const Series& series) const {
  return std::max<std::int64_t>(
      std::min({run.count.value_or(max_elements), std::ssize(pages_) - run.first_page,
                series.planes() - run.first_plane}),
      0);
}

PageStack TiffContents::planes_of(const Series& series) const {
  PageStack stack{{path_}};
  std::map<std::string, std::pair<TiffContents, std::uint32_t>> others;
  const auto holder_of = [&](const PageRun& run) -> std::pair<const TiffContents*, std::uint32_t> {
    if (run.file.empty()) return {this, 0};
    auto found = others.find(run.file);
    if (found == others.end()) {
      const std::string path = std::filesystem::path(path_).parent_path() / run.file;
      if (!stamp_of(path))
        throw refusal(
            fmt::format("it is one file of a multi-file OME set, whose {} is missing", run.file));
      found =
          others.try_emplace(run.file, TiffContents(path, spec_, false), stack.files.size()).first;
      stack.files.push_back(path);
    }
    return {&found->second.first, found->second.second};
  };
  std::int64_t held = 0;
  for (const PageRun& run : series.runs) held += holder_of(run).first->length_of(run, series);
  std::int64_t all_pages = std::ssize(pages_);
  for (const auto& [name, other] : others) all_pages += std::ssize(other.first.pages_);
  const auto shortfall = [&](std::int64_t count) {
    return refusal(fmt::format(
        "it is truncated or unfinished: its description promises {} pages ({}), and it holds {}",
        series.planes(), sizes_text(series.stack_names, series.stack_shape), count));
  };
  if (std::min(held, all_pages) < series.planes() || series.planes() == 0)
    throw shortfall(std::min(held, all_pages));
  if (held > 2 * all_pages) throw refusal("its description names each page several times");

  stack.pages.resize(static_cast<std::size_t>(series.planes()));
  std::int64_t placed = 0;
  for (const PageRun& run : series.runs) {
    const auto [holder, file] = holder_of(run);
    for (std::int64_t k = 0; k < holder->length_of(run, series); ++k) {
      const Page& page = holder->pages_[static_cast<std::size_t>(run.first_page + k)];
      const PageType& type = holder->type_of(page);
      if (type.fault) throw *type.fault;
      if (placed == 0) stack.type = type;
      if (!type.matches(stack.type)) {
        throw unreadable(holder->path_, "its page {} is {}, and the first of its series is {}",
                         run.first_page + k, to_text(type.array_type()),
                         to_text(stack.type.array_type()));
      }
      Page& plane = stack.pages[static_cast<std::size_t>(run.first_plane + k)];
      if (plane.position == 0) ++placed;
      if (plane.position != 0 && (plane.position != page.position || plane.file != file))
        throw refusal("its description puts two pages in one place");
      plane = page;
      plane.file = file;
    }
  }
  if (placed < series.planes()) throw shortfall(placed);
  return stack;
}

PageStack TiffContents::stored_pages(const std::vector<const Series*>& wanted) const {
  // By their place in the file; the pages behind one header by that of their pixels.
  std::map<std::pair<std::int64_t, std::int64_t>, const Page*> ordered;
  for (const Series* series : wanted) {
    for (const PageRun& run : series->runs) {
      for (std::int64_t k = 0; run.file.empty() && k < length_of(run, *series); ++k) {
        const std::int64_t number = run.first_page + k;
        const std::int64_t header =
            number < header_count_ ? number : series->runs.front().first_page;
        ordered[{header, number}] = &pages_[static_cast<std::size_t>(number)];
      }
    }
  }
  if (ordered.empty()) throw refusal("it holds no page of that series");
  PageStack stack{{path_}, type_of(*ordered.begin()->second)};
  if (stack.type.fault) throw *stack.type.fault;
  for (const auto& [place, page] : ordered) {
    if (page->type != ordered.begin()->second->type)
      throw refusal("its pages differ in shape or dtype");
    stack.pages.push_back(*page);
  }
  return stack;
}

}  // namespace flowrun::formats
