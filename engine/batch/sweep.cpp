#include "batch/sweep.hpp"

#include <algorithm>
#include <boost/algorithm/string.hpp>
#include <clocale>
#include <cwctype>
#include <unordered_map>

#include "core/text.hpp"
#include "formats/checksum.hpp"

namespace flowrun::batch {
namespace {

namespace fs = std::filesystem;

/// File systems take 255 bytes.
constexpr std::size_t longest_point_name = 200;

/// With `=` out of the values, a comma in one cannot be taken for the start of the next param.
constexpr std::string_view unfit_anywhere = "/\\%=\x7f";
constexpr std::string_view unfit_on_windows = "/\\%=\x7f:*?\"<>|";

std::string percent_code(char byte) {
  return fmt::format("%{:02X}", static_cast<unsigned char>(byte));
}

/// `hides_case` also encodes capitals, and all beyond ASCII.
std::string percent_encoded(std::string_view value, std::string_view unfit, bool hides_case) {
  std::string text;
  for (const char letter : value) {
    const auto code = static_cast<unsigned char>(letter);
    const bool may_have_case = (code >= 'A' && code <= 'Z') || code >= 0x80;
    const bool is_encoded =
        code < ' ' || unfit.find(letter) != unfit.npos || (hides_case && may_have_case);
    text += is_encoded ? percent_code(letter) : std::string(1, letter);
  }
  return text;
}

std::string percent_decoded(std::string_view text) {
  std::string value;
  for (std::size_t k = 0; k < text.size(); ++k) {
    if (text[k] != '%' || k + 2 >= text.size()) {
      value += text[k];
      continue;
    }
    value +=
        static_cast<char>(std::strtol(std::string(text.substr(k + 1, 2)).c_str(), nullptr, 16));
    k += 2;
  }
  return value;
}

std::string shortened(const std::string& name) {
  if (name.size() <= longest_point_name) return name;
  const std::string checksum = formats::checksum_of_bytes(name);
  const std::string tail = '~' + checksum.substr(checksum.find(':') + 1);
  return std::string(first_bytes(name, longest_point_name - tail.size())) + tail;
}

/// In capitals, which is how exFAT and Windows compare names.
std::string case_folded(const std::string& value) {
  if (std::ranges::all_of(value, [](unsigned char byte) { return byte < 0x80; })) {
    return boost::to_upper_copy(value, std::locale::classic());
  }
  static const locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  std::u32string letters = fs::path(value).u32string();
  for (char32_t& letter : letters) letter = unicode ? towupper_l(letter, unicode) : letter;
  return fs::path(letters);
}

}  // namespace

PointNames::PointNames(const job::Job& job, const std::vector<job::SweepAxis>& other_axes,
                       fs::path folder)
    : folder_(std::move(folder)) {
  for (std::size_t k = 0; k < job.sweep.size(); ++k) {
    Axis& axis =
        axes_.emplace_back(Axis{job.params[job.sweep[k].param].name, job.sweep[k].fixed_length});
    std::unordered_map<std::string, const std::string*> first_spellings;
    for (const auto* values : {&job.sweep[k].values, &other_axes[k].values}) {
      for (const job::ParamValue& value : *values) {
        const std::string& first =
            *first_spellings.try_emplace(case_folded(value.written), &value.written).first->second;
        if (first != value.written) axis.case_twins.insert({first, value.written});
      }
    }
  }
}

std::string PointNames::of(const std::vector<std::string>& values) const {
  const auto spelled = [&](bool is_portable) {
    std::vector<std::string> parts;
    for (std::size_t k = 0; k < axes_.size(); ++k) {
      parts.push_back(axes_[k].name + '=' +
                      percent_encoded(values[k].substr(std::min(axes_[k].hidden, values[k].size())),
                                      is_portable ? unfit_on_windows : unfit_anywhere,
                                      is_portable && axes_[k].case_twins.contains(values[k])));
    }
    std::string name = joined(parts, ",");
    if (is_portable && (name.ends_with('.') || name.ends_with(' '))) {
      name.replace(name.size() - 1, 1, percent_code(name.back()));
    }
    return shortened(name);
  };
  std::string portable = spelled(true);
  std::string plain = spelled(false);
  if (plain == portable) return plain;
  // A point keeps the folder that it got before its twin was listed, or from release 1.0.
  if (!existing_) {
    const std::vector<std::string> names = names_in(folder_);
    existing_.emplace(names.begin(), names.end());
  }
  return existing_->contains(plain) ? plain : portable;
}

void take_spellings_from_name(report::Report& report) {
  std::vector<std::string> pieces;
  boost::split(pieces, report.point, boost::is_any_of("="));
  const bool is_cut = report.point.size() + 3 >= longest_point_name &&
                      report.point.rfind('~') == report.point.size() - 17;
  for (std::size_t k = 1; k + (is_cut ? 1 : 0) < pieces.size(); ++k) {
    const std::string name = pieces[k - 1].substr(pieces[k - 1].rfind(',') + 1);
    const auto param = std::ranges::find(report.params, name, &report::Param::name);
    if (param == report.params.end()) continue;
    const std::size_t end = k + 1 < pieces.size() ? pieces[k].rfind(',') : std::string::npos;
    param->written = percent_decoded(pieces[k].substr(0, end));
  }
}

std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code missing;
  for (fs::directory_iterator entry(folder, missing), end; entry != end; entry.increment(missing)) {
    names.push_back(entry->path().filename());
  }
  return names;
}

}  // namespace flowrun::batch
