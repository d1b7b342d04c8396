#include "formats/axes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "core/error.hpp"
#include "core/text.hpp"

namespace flowrun::formats {

void Axes::prepend(char name) {
  if (!names.empty()) names.insert(names.begin(), name);
  if (!spacing.empty()) spacing.insert(spacing.begin(), 1);
}

void Axes::merge(const Axes& other) {
  if (other.names.size() > names.size()) return merge(std::exchange(*this, other));
  const bool is_comparable = spacing.empty() == other.spacing.empty() && unit == other.unit;
  if (!is_comparable) spacing.assign(names.size(), NAN);
  for (std::size_t k = 0; k < other.names.size(); ++k) {
    const std::size_t axis = names.size() - other.names.size() + k;
    if (names[axis] != other.names[k]) names[axis] = 'Q';
    if (!is_comparable || spacing.empty()) continue;
    const auto [low, high] = std::minmax(spacing[axis], other.spacing[k]);
    spacing[axis] = high - low <= 1e-6 * low ? low : NAN;
  }
}

bool Axes::spacing_differs() const {
  return !spacing.empty() && std::ranges::any_of(std::string_view("YX"), [&](char name) {
    return names.find(name) != names.npos && std::isnan(spacing[names.find(name)]);
  });
}

std::vector<double> Axes::spacing_in(std::string_view wanted) const {
  if (std::isnan(converted(1, unit, wanted))) {
    throw invalid("the pixel size is in {}, which cannot be converted to {}",
                  unit.empty() ? "no unit" : "'" + unit + "'", wanted);
  }
  std::vector<double> sizes = spacing;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (std::string_view("ZYX").find(names[axis]) != names.npos)
      sizes[axis] = converted(sizes[axis], unit, wanted);
  }
  return sizes;
}

std::string Axes::text() const {
  if (spacing.empty()) return "axes " + names;
  return fmt::format("axes {}, spacing [{:.7g}]{}{}", names, fmt::join(spacing, ", "),
                     unit.empty() ? "" : " ", unit);
}

std::string with_unnamed_as(std::string names, std::string_view letters) {
  for (const char letter : letters) {
    const std::size_t unnamed = names.find('Q');
    if (unnamed != names.npos && names.find(letter) == names.npos) names[unnamed] = letter;
  }
  return names;
}

const Unit* find_unit(std::string_view spelling) {
  static constexpr auto units = std::to_array<Unit>({
      {"pm", "pm", "picometer", 1},
      {"angstrom", "\u00c5", "angstrom", 1e2},
      {"nm", "nm", "nanometer", 1e3},
      {"um", "\u00b5m", "micrometer", 1e6},
      {"mm", "mm", "millimeter", 1e9},
      {"cm", "cm", "centimeter", 1e10},
      {"inch", "in", "inch", 2.54e10},
      {"m", "m", "meter", 1e12},
      {"km", "km", "kilometer", 1e15},
      {"ns", "ns", "nanosecond", 1, true},
      {"us", "\u00b5s", "microsecond", 1e3, true},
      {"ms", "ms", "millisecond", 1e6, true},
      {"s", "s", "second", 1e9, true},
      {"min", "min", "minute", 6e10, true},
      {"h", "h", "hour", 3.6e12, true},
      {"d", "d", "day", 8.64e13, true},
  });
  // ImageJ escapes what is not ASCII, and its older releases wrote Latin-1.
  static const std::map<std::string, std::string_view> other_spellings{
      {"micron", "um"},        {"microns", "um"},       {"\u03bcm", "um"},  {"\\u00b5m", "um"},
      {"\\u03bcm", "um"},      {"\xb5m", "um"},         {"inches", "inch"}, {"\u212b", "angstrom"},
      {"\\u00c5", "angstrom"}, {"\\u212b", "angstrom"}, {"sec", "s"},       {"msec", "ms"},
      {"usec", "us"},          {"\u03bcs", "us"},       {"hr", "h"}};
  std::string word = lowercase(spelling);
  if (const auto other = other_spellings.find(word); other != other_spellings.end())
    spelling = other->second;
  if (word.ends_with('s')) word.pop_back();
  if (word.ends_with("tre")) word.replace(word.size() - 2, 2, "er");
  for (const Unit& unit : units) {
    if (spelling == unit.name || spelling == unit.symbol || word == unit.full_name) return &unit;
  }
  return nullptr;
}

std::string unit_name(std::string_view spelling) {
  const Unit* unit = find_unit(spelling);
  return std::string(unit == nullptr ? spelling : unit->name);
}

std::string length_unit(std::string_view spelling) {
  const Unit* unit = find_unit(spelling);
  if (unit != nullptr && !unit->is_time) return std::string(unit->name);
  throw invalid("the unit is one of pm, angstrom, nm, um, mm, cm, inch, m and km, and not '{}'",
                spelling);
}

double converted(double value, std::string_view from, std::string_view to) {
  const Unit* first = find_unit(from);
  const Unit* second = find_unit(to);
  if (from == to || (first != nullptr && first == second)) return value;
  if (first == nullptr || second == nullptr || first->is_time != second->is_time) return NAN;
  return first->size > second->size ? value * (first->size / second->size)
                                    : value / (second->size / first->size);
}

}  // namespace flowrun::formats
