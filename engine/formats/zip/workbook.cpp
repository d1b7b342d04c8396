#include "formats/zip/workbook.hpp"

#include <expat.h>
#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <boost/locale/encoding_utf.hpp>
#include <charconv>
#include <chrono>
#include <cmath>
#include <map>

#include "core/text.hpp"

namespace flowrun::formats {

/// Without its namespace's prefix, which each program chooses for itself.
std::string_view local_name(std::string_view name) { return name.substr(name.rfind(':') + 1); }

struct XmlElement {
  std::string_view name;
  const char** attributes;

  /// Empty where it has none of that name.
  std::string_view operator[](std::string_view key) const {
    for (const char** pair = attributes; *pair != nullptr; pair += 2) {
      if (local_name(pair[0]) == key) return pair[1];
    }
    return {};
  }
  [[nodiscard]] bool is_set(std::string_view key) const {
    return (*this)[key] == "1" || (*this)[key] == "true";
  }
};

/// Goes through one XML part with expat, in little memory whatever the part holds.
class XmlPart {
 public:
  using Open = std::function<void(const XmlElement&)>;
  /// Gets the text since the last tag.
  using Close = std::function<void(std::string_view name, std::string_view text)>;

  XmlPart(ZipReader& archive, const std::string& name, std::int64_t largest = 64 << 20)
      : archive_(archive), entry_(archive.entry(name)) {
    constexpr std::int64_t largest_at_any_ratio = 16 << 20;
    if (entry_.size > largest ||
        (entry_.size > largest_at_any_ratio && entry_.size / 100 > entry_.packed_size)) {
      throw unreadable(archive.path(),
                       "its part {:.100} would unpack to {}; the limit is {}, and beyond 16 MiB "
                       "100 times its packed size. Save the sheet as .csv",
                       name, bytes_text(entry_.size), bytes_text(largest));
    }
  }

  void parse(
      Open open, Close close = [](std::string_view, std::string_view) {}) {
    open_ = std::move(open);
    close_ = std::move(close);
    XML_SetUserData(parser_.get(), this);
    XML_SetElementHandler(parser_.get(), on_open, on_close);
    XML_SetCharacterDataHandler(parser_.get(), on_text);
    // Its entities could expand without bound, and the standard forbids one.
    XML_SetStartDoctypeDeclHandler(
        parser_.get(), [](void* self, const char*, const char*, const char*, int) {
          handle(self, [](XmlPart& part) { throw part.corrupt("it has a DOCTYPE"); });
        });
    std::int64_t fed = 0;
    archive_.unpack(entry_, [&](std::string_view piece) {
      if (fed - last_event_ > longest_text) throw corrupt("a tag is too long");
      fed += std::ssize(piece);
      return feed(piece, false);
    });
    if (!is_stopped_) feed({}, true);
  }

  void stop() {
    is_stopped_ = true;
    XML_StopParser(parser_.get(), XML_FALSE);
  }

  [[nodiscard]] Error corrupt(std::string_view cause) const {
    return unreadable(archive_.path(), "its part {:.100} is corrupt ({})", entry_.name, cause);
  }

  static constexpr std::int64_t longest_text = 4 << 20;

 private:
  /// No exception may pass through expat.
  template <class Action>
  static void handle(void* self, Action action) {
    auto& part = *static_cast<XmlPart*>(self);
    if (part.is_stopped_) return;
    try {
      part.last_event_ = XML_GetCurrentByteIndex(part.parser_.get());
      action(part);
    } catch (...) {
      part.failure_ = std::current_exception();
      part.stop();
    }
  }

  static void on_open(void* self, const char* name, const char** attributes) {
    handle(self, [&](XmlPart& part) {
      if (++part.depth_ > 64) throw part.corrupt("it nests too deep");
      part.text_.clear();
      part.open_({local_name(name), attributes});
    });
  }

  static void on_close(void* self, const char* name) {
    handle(self, [&](XmlPart& part) {
      --part.depth_;
      part.close_(local_name(name), part.text_);
      part.text_.clear();
    });
  }

  static void on_text(void* self, const char* text, int length) {
    handle(self, [&](XmlPart& part) {
      part.text_.append(text, static_cast<std::size_t>(length));
      if (std::ssize(part.text_) > longest_text) throw part.corrupt("a text is too long");
    });
  }

  bool feed(std::string_view piece, bool is_last) {
    const auto status =
        XML_Parse(parser_.get(), piece.data(), static_cast<int>(piece.size()), is_last ? 1 : 0);
    if (failure_) std::rethrow_exception(failure_);
    if (status != XML_STATUS_OK && !is_stopped_)
      throw corrupt(XML_ErrorString(XML_GetErrorCode(parser_.get())));
    return !is_stopped_;
  }

  ZipReader& archive_;
  ZipReader::Entry entry_;
  std::unique_ptr<XML_ParserStruct, void (*)(XML_Parser)> parser_{XML_ParserCreate(nullptr),
                                                                  XML_ParserFree};
  Open open_;
  Close close_;
  std::string text_;
  int depth_ = 0;
  std::int64_t last_event_ = 0;
  bool is_stopped_ = false;
  std::exception_ptr failure_;
};

/// -1 for anything but digits.
static std::int64_t count_in(std::string_view digits) {
  std::int64_t count = -1;
  const auto* end = std::from_chars(digits.begin(), digits.end(), count).ptr;
  return end == digits.end() ? std::max<std::int64_t>(count, -1) : -1;
}

struct Relationship {
  std::string kind;  ///< "worksheet"
  std::string part;
};

/// The parts that one refers to, by their ids. An empty name stands for the archive.
std::map<std::string, Relationship, std::less<>> relationships_of(
    ZipReader& archive, const std::filesystem::path& part) {
  std::map<std::string, Relationship, std::less<>> all;
  XmlPart(archive, part.parent_path() / "_rels" / (part.filename().string() + ".rels"))
      .parse([&](const XmlElement& element) {
        const std::string_view type = element["Type"];
        const std::string target =
            boost::replace_all_copy(std::string(element["Target"]), "\\", "/");
        all[std::string(element["Id"])] = {
            std::string(type.substr(type.rfind('/') + 1)),
            (part.parent_path() / target).lexically_normal().relative_path()};
      });
  return all;
}

/// Collects the runs of a text, without the phonetic guide that Japanese text may have.
struct RichText {
  std::string text;
  bool in_guide = false;

  void open(std::string_view name) { in_guide |= name == "rPh"; }
  void close(std::string_view name, std::string_view run) {
    if (name == "rPh") in_guide = false;
    if (name != "t" || in_guide) return;
    // What XML cannot hold is written as _x001B_. A line ends with _x000D_ and then its line feed.
    for (std::size_t at = 0; (at = run.find("_x")) != run.npos;) {
      std::uint16_t code = 0;
      const bool is_escape =
          at + 6 < run.size() && run[at + 6] == '_' &&
          std::from_chars(&run[at + 2], &run[at + 6], code, 16).ptr == &run[at + 6];
      text += run.substr(0, is_escape ? at : at + 2);
      if (is_escape && code != '\r')
        text += boost::locale::conv::utf_to_utf<char>(std::u32string(1, code));
      run.remove_prefix(at + (is_escape ? 7 : 2));
    }
    text += run;
  }
};

static std::string clock_text(std::int64_t milliseconds) {
  const std::int64_t seconds = milliseconds / 1000;
  return fmt::format("{:02}:{:02}:{:02}{}", seconds / 3600, seconds / 60 % 60, seconds % 60,
                     milliseconds % 1000 == 0 ? "" : fmt::format(".{:03}", milliseconds % 1000));
}

/// A workbook counts days, and from 1900 it counts a 29 February that never was.
static std::string shown_date(double days, bool is_duration, bool counts_from_1904) {
  using namespace std::chrono;
  constexpr std::int64_t per_day = 86'400'000;
  if (!(std::abs(days) < 3e6)) return "#NUM!";
  const std::int64_t time = std::llround(std::abs(days) * per_day);
  if (is_duration || days < 1) return (days < 0 ? "-" : "") + clock_text(time);
  const sys_days start = counts_from_1904 ? 1904y / 1 / 1
                         : days < 60      ? 1899y / 12 / 31
                                          : 1899y / 12 / 30;
  const year_month_day date(start + std::chrono::days(time / per_day));
  return fmt::format("{}-{:02}-{:02}{}", int(date.year()), unsigned(date.month()),
                     unsigned(date.day()),
                     time % per_day == 0 ? "" : ' ' + clock_text(time % per_day));
}

class Workbook::SheetParser {
 public:
  SheetParser(Workbook& book, const Sheet& sheet, const std::function<bool(const SheetCell&)>& take)
      : book_(book), part_(book.archive_, sheet.part, std::int64_t{2} << 30), take_(take) {
    part_.parse([this](const XmlElement& element) { open(element); },
                [this](std::string_view name, std::string_view text) { close(name, text); });
  }

  std::vector<MergedCells> merged;

 private:
  /// "B7"
  [[nodiscard]] CellPlace place_of(std::string_view name) const {
    CellPlace place{0, 0};
    for (; !name.empty() && name[0] >= 'A' && name[0] <= 'Z' && place.column <= most_sheet_columns;
         name.remove_prefix(1)) {
      place.column = 26 * place.column + (name[0] - 'A' + 1);
    }
    return checked({count_in(name) - 1, place.column - 1});
  }

  [[nodiscard]] CellPlace checked(CellPlace place) const {
    if (place.row >= 0 && place.row < most_sheet_rows && place.column >= 0 &&
        place.column < most_sheet_columns)
      return place;
    throw part_.corrupt("a cell lies outside the sheet");
  }

  void open(const XmlElement& element) {
    if (element.name == "c") {
      const std::string_view name = element["r"];
      const CellPlace place = name.empty() ? checked(next_) : place_of(name);
      if (std::pair(place.row, place.column) <= std::pair(place_.row, place_.column))
        throw part_.corrupt("its cells are out of order");
      place_ = place;
      next_ = {place.row, place.column + 1};
      type_ = element["t"];
      style_ = static_cast<std::size_t>(count_in(element["s"]));
      value_.reset();
      formula_.reset();
      inline_.text.clear();
    } else if (element.name == "row") {
      next_ = checked({element["r"].empty() ? next_.row + 1 : count_in(element["r"]) - 1, 0});
    } else if (element.name == "mergeCell") {
      const std::string_view range = element["ref"];
      if (merged.size() == static_cast<std::size_t>(most_sheet_rows))
        throw part_.corrupt("it merges too many cells");
      merged.push_back({place_of(range.substr(0, range.find(':'))),
                        place_of(range.substr(range.find(':') + 1))});
    } else {
      inline_.open(element.name);
    }
  }

  void close(std::string_view name, std::string_view text) {
    if (name == "v") {
      value_ = text;
    } else if (name == "f") {
      formula_ = '=' + std::string(text.empty() ? "(as in another cell)" : text);
    } else if (name == "c") {
      const SheetCell cell = finished_cell();
      if (!cell.text.empty() && !take_(cell)) part_.stop();
    } else {
      inline_.close(name, text);
      if (std::ssize(inline_.text) > XmlPart::longest_text)
        throw part_.corrupt("a text is too long");
    }
  }

  SheetCell finished_cell() {
    using Kind = SheetCell::Kind;
    if (type_ == "inlineStr") return {place_, inline_.text};
    // Libraries that cannot compute store no value, or store 0 and ask for a recalculation.
    if (formula_ && (!value_ || (value_->empty() && type_ != "str") ||
                     (value_ == "0" && book_.wants_recalculation_))) {
      return {place_, *formula_, Kind::formula};
    }
    if (!value_ || value_->empty()) return {};
    if (type_ == "b") return {place_, value_ == "1" || value_ == "true" ? "TRUE" : "FALSE"};
    if (type_ == "s") {
      const auto index = static_cast<std::size_t>(count_in(*value_));
      if (index >= book_.string_starts_.size() - 1)
        throw part_.corrupt("a cell names a text that is not there");
      const std::uint32_t start = book_.string_starts_[index];
      return {
          place_,
          std::string_view(book_.strings_).substr(start, book_.string_starts_[index + 1] - start)};
    }
    if (!type_.empty() && type_ != "n") return {place_, *value_};
    const Shown shown = style_ < book_.styles_.size() ? book_.styles_[style_] : Shown::number;
    if (shown == Shown::number) return {place_, *value_, Kind::number};
    double days = NAN;
    std::from_chars(value_->data(), value_->data() + value_->size(), days);
    return {place_,
            *(value_ = shown_date(days, shown == Shown::duration, book_.counts_from_1904_))};
  }

  const Workbook& book_;
  XmlPart part_;
  const std::function<bool(const SheetCell&)>& take_;
  CellPlace place_{-1, -1};
  CellPlace next_{-1, 0};  ///< for rows and cells that do not name their place
  std::string type_;
  std::size_t style_ = 0;
  std::optional<std::string> value_;
  std::optional<std::string> formula_;
  RichText inline_;
};

Workbook::Workbook(const std::string& path) : archive_(path, "a workbook") {
  std::string main;
  for (const auto& [id, target] : relationships_of(archive_, "")) {
    if (target.kind == "officeDocument") main = target.part;
  }
  if (!main.ends_with(".xml"))
    throw unreadable(path, "it is another kind of document; save it as .xlsx");
  const auto parts = relationships_of(archive_, main);
  XmlPart(archive_, main).parse([&](const XmlElement& element) {
    if (element.name == "workbookPr") counts_from_1904_ |= element.is_set("date1904");
    if (element.name == "calcPr") wants_recalculation_ = element.is_set("fullCalcOnLoad");
    const auto target = element.name == "sheet" ? parts.find(element["id"]) : parts.end();
    if (target == parts.end() || target->second.kind != "worksheet") return;
    if (sheets_.size() == 10'000)
      throw unreadable(path, "it has more than {} sheets", sheets_.size());
    const bool is_hidden = element["state"] == "hidden" || element["state"] == "veryHidden";
    sheets_.push_back({std::string(element["name"]), target->second.part, is_hidden});
  });
  if (sheets_.empty()) throw unreadable(path, "it has no sheet of cells");
  const auto part_of = [&](std::string_view kind) {
    const auto found = std::ranges::find(
        parts, kind, [](const auto& entry) { return std::string_view(entry.second.kind); });
    return found == parts.end() ? std::string() : found->second.part;
  };
  if (const std::string part = part_of("sharedStrings"); !part.empty()) read_strings(part);
  if (const std::string part = part_of("styles"); !part.empty()) read_styles(part);
}

void Workbook::read_strings(const std::string& part) {
  RichText all;
  XmlPart(archive_, part, 256 << 20)
      .parse([&](const XmlElement& element) { all.open(element.name); },
             [&](std::string_view name, std::string_view text) {
               all.close(name, text);
               if (name == "si")
                 string_starts_.push_back(static_cast<std::uint32_t>(all.text.size()));
             });
  strings_ = std::move(all.text);
}

// Only its format tells a date from a number.
void Workbook::read_styles(const std::string& part) {
  const auto shown_by = [](std::string_view format) {
    for (std::size_t at = 0; at < format.size() && format[at] != ';'; ++at) {
      const char letter = static_cast<char>(format[at] | 0x20);
      if (format[at] == '\\' || format[at] == '_' || format[at] == '*') {
        ++at;
      } else if (format[at] == '"' || format[at] == '[') {
        const std::size_t end =
            std::min(format.find(format[at] == '[' ? ']' : '"', at + 1), format.size());
        if (format[at] == '[' && end > at + 1 && format.find_first_not_of("hHmMsS", at + 1) == end)
          return Shown::duration;
        at = end;
      } else if (std::string_view("dmyhs").find(letter) != std::string_view::npos) {
        return Shown::date;
      }
    }
    return Shown::number;
  };
  // The formats that need no definition, with those of East Asian locales.
  std::map<std::int64_t, Shown> formats{{46, Shown::duration}};
  for (const auto& [first, last] : {std::pair(14, 22), {27, 36}, {45, 47}, {50, 58}}) {
    for (int id = first; id <= last; ++id) formats.emplace(id, Shown::date);
  }
  std::string section;
  XmlPart(archive_, part).parse([&](const XmlElement& element) {
    if (element.name == "numFmts" || element.name.ends_with("Xfs") || element.name == "dxfs")
      section = element.name;
    const std::int64_t id = count_in(element["numFmtId"]);
    if (element.name == "numFmt" && section == "numFmts")
      formats[id] = shown_by(element["formatCode"]);
    if (element.name == "xf" && section == "cellXfs") styles_.push_back(formats[id]);
  });
}

std::vector<MergedCells> Workbook::read(const Sheet& sheet,
                                        const std::function<bool(const SheetCell&)>& take) {
  return SheetParser(*this, sheet, take).merged;
}

}  // namespace flowrun::formats
