#include "core/error.hpp"

#include <array>

namespace flowrun {

std::string_view name_of(Status status) {
  static constexpr std::array<std::string_view, 4> names{"ok", "wrong", "invalid", "error"};
  return names.at(static_cast<std::size_t>(status));
}

Error Error::at(const Location& where) const {
  Error placed = *this;
  if (where_.file.empty()) placed.where_ = where;
  return placed;
}

Error Error::in_stage(std::string_view stage) const {
  Error placed = *this;
  if (stage_.empty()) placed.stage_ = stage;
  return placed;
}

std::string Error::describe() const {
  std::string text = where_.file;
  if (where_.line > 0) text += fmt::format(":{}", where_.line);
  if (!text.empty()) text += ": ";
  if (!stage_.empty()) text += fmt::format("stage '{}': ", stage_);
  return text + what();
}

}  // namespace flowrun
