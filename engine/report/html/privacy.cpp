#include "report/html/privacy.hpp"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <set>

#include "report/fields.hpp"

namespace flowrun::report::html {
namespace {

/// What stands around a path in a sentence, a list or a flag.
constexpr std::string_view before_a_path = " \t\n'\"`=(,:[<";
constexpr const char* after_a_path = " \t\n'\"`),;]>";

constexpr std::size_t longest_folder_name = 60;

bool leaves_the_folder(std::string_view path) {
  const bool is_rooted = path.starts_with('/') || path.starts_with("~/") || path.starts_with("../");
  return is_rooted && path.size() > 1 && path[1] != ' ';
}

const std::string& user_name() {
  static const std::string name = [] {
    const passwd* entry = getpwuid(getuid());
    return entry == nullptr ? "" : entry->pw_name;
  }();
  return name;
}

/// Visits every text of a report through its list of fields, so it misses none that is added later.
class Anonymizer {
 public:
  explicit Anonymizer(const Report& report) : directory_(report.provenance.directory + '/') {
    for (const std::string& name : {user_name(), report.provenance.host}) {
      if (!name.empty()) private_names_.insert(name);
    }
    note_folders_of(directory_);
    note_folders_of(report.job);
    for (const Source& source : report.provenance.sources) note_folders_of(source.path);
    for (const Param& param : report.params) note_folders_of(param.written);
    for (const std::string& word : report.provenance.command) {
      note_folders_of(word.substr(std::min(word.find('/'), word.size())));
    }
    if (report.error) note_folders_of(report.error->where().file);
  }

  template <class Field>
  void operator()(const char* /*key*/, Field& field) const {
    visit(field);
  }

 private:
  /// Known folders are found in a sentence even where their names have spaces.
  void note_folders_of(const std::string& path) {
    if (!leaves_the_folder(path)) return;
    for (auto slash = path.find('/', 1); slash != path.npos; slash = path.find('/', slash + 1)) {
      folders_.insert(path.substr(0, slash + 1));
    }
    // Whose home it is may be another user than the one who makes the page.
    if (path.starts_with("/home/")) private_names_.insert(path.substr(6, path.find('/', 6) - 6));
  }

  /// Takes the path that `rest` starts with off it, and returns what may be shown of that.
  [[nodiscard]] std::string take_path(std::string_view& rest) const {
    if (directory_.size() > 2 && rest.starts_with(directory_)) {
      rest.remove_prefix(directory_.size());
      return "";
    }
    const auto known = std::ranges::find_if(
        folders_, [&](const std::string& folder) { return rest.starts_with(folder); });
    std::size_t name = known == folders_.end() ? 0 : known->size();
    // A slash soon after, in the middle of a word, most likely ends a folder with spaces.
    for (auto next = rest.find_first_of("/\n,;:", name);
         next != rest.npos && rest[next] == '/' && next - name < longest_folder_name &&
         (next == 0 || rest[next - 1] != ' ');
         next = rest.find_first_of("/\n,;:", name)) {
      name = next + 1;
    }
    const std::size_t end = std::min(rest.find_first_of(after_a_path, name), rest.size());
    const std::string_view path = rest.substr(0, end);
    rest.remove_prefix(end);
    return "…" + std::string(path.substr(path.rfind('/')));
  }

  [[nodiscard]] std::string without_private_names(std::string text) const {
    for (const std::string& name : private_names_) {
      for (auto at = text.find(name); !name.empty() && at != text.npos;
           at = text.find(name, at + 1)) {
        const char before = at == 0 ? ' ' : text[at - 1];
        const char after = text[at + name.size()];
        const bool is_whole = std::isalnum(static_cast<unsigned char>(before)) == 0 &&
                              std::isalnum(static_cast<unsigned char>(after)) == 0;
        if (is_whole && (before == '/' || after == '/')) text.replace(at, name.size(), "…");
      }
    }
    return text;
  }

  void visit(std::string& text) const {
    boost::replace_all(text, "%2F", "/");  // as in the name of a point
    if (text.find('/') == text.npos) return;
    std::string shown;
    for (std::string_view rest = text; !rest.empty();) {
      const bool may_start = rest.size() == text.size() || shown.ends_with("-I") ||
                             before_a_path.find(*(rest.data() - 1)) != rest.npos;
      const bool is_address = shown.ends_with("http:") || shown.ends_with("https:");
      if (may_start && !is_address && leaves_the_folder(rest)) {
        shown += take_path(rest);
      } else {
        shown += rest.front();
        rest.remove_prefix(1);
      }
    }
    text = without_private_names(std::move(shown));
  }

  void visit(Error& error) const {
    std::string message = error.what();
    Location where = error.where();
    visit(message);
    visit(where.file);
    error = Error(error.status(), message).at(where).in_stage(error.stage());
  }

  void visit(Value& value) const {
    if (auto* text = std::get_if<std::string>(&value.content)) visit(*text);
    if (auto* items = std::get_if<std::vector<Value>>(&value.content)) visit(*items);
  }

  template <class Item>
  void visit(std::vector<Item>& items) const {
    for (Item& item : items) visit(item);
  }

  template <class Item>
  void visit(std::optional<Item>& item) const {
    if (item) visit(*item);
  }

  template <class Item>
  void visit(Item& item) const {
    if constexpr (std::is_same_v<Item, Param>) {
      visit(item.value);
    } else if constexpr (requires { fields(*this, item); }) {
      fields(*this, item);
    }
  }

  std::string directory_;
  std::set<std::string, std::greater<>> folders_;  ///< each before those that hold it
  std::set<std::string> private_names_;
};

}  // namespace

void anonymize(Report& report) {
  const Anonymizer anonymizer(report);
  std::vector<File> outputs = std::exchange(report.outputs, {});
  fields(anonymizer, report);
  report.outputs = std::move(outputs);
  report.provenance.host.clear();
  report.provenance.directory.clear();
}

}  // namespace flowrun::report::html
