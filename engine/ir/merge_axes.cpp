#include "ir/merge_axes.hpp"

#include <algorithm>

namespace flowrun::ir {
namespace {

/// Only neighbours of one kind join, and a `fixed` axis stays as it is.
enum class AxisKind { plain, reduced, fixed };

bool walks_as_one(const Program& program, std::size_t outer, std::size_t inner) {
  return std::ranges::all_of(program.accesses, [&](const Access& access) {
    return access.strides[outer] == access.strides[inner] * program.extents[inner];
  });
}

void append_unit_axis(Program& program) {
  program.extents.push_back(1);
  for (Access& access : program.accesses) access.strides.push_back(0);
}

template <class Item>
std::vector<Item> picked(const std::vector<Item>& items, const std::vector<std::size_t>& places) {
  std::vector<Item> chosen;
  chosen.reserve(places.size());
  for (const std::size_t place : places) chosen.push_back(items[place]);
  return chosen;
}

/// Returns, for each new axis, the innermost old axis in it.
std::vector<std::size_t> merge(const std::vector<Program*>& programs,
                               const std::vector<AxisKind>& kinds) {
  std::vector<std::size_t> kept;
  for (std::size_t axis = 0; axis < kinds.size(); ++axis) {
    const bool fixed = kinds[axis] == AxisKind::fixed;
    if (!fixed && programs[0]->extents[axis] == 1) continue;
    const bool joins = !fixed && !kept.empty() && kinds[kept.back()] == kinds[axis] &&
                       std::ranges::all_of(programs, [&](const Program* program) {
                         return walks_as_one(*program, kept.back(), axis);
                       });
    if (joins) {
      for (Program* program : programs) program->extents[axis] *= program->extents[kept.back()];
      kept.pop_back();
    }
    kept.push_back(axis);
  }
  for (Program* program : programs) {
    program->extents = picked(program->extents, kept);
    for (Access& access : program->accesses) access.strides = picked(access.strides, kept);
  }
  return kept;
}

std::vector<AxisKind> plain_axes(const Program& program) {
  return {program.extents.size(), AxisKind::plain};
}

void merge_reduce(Reduce& reduce) {
  std::vector<AxisKind> kinds = plain_axes(reduce.program);
  for (std::size_t axis = 0; axis < kinds.size(); ++axis) {
    if ((reduce.reduced_axes >> axis & 1U) != 0) kinds[axis] = AxisKind::reduced;
  }
  kinds = picked(kinds, merge({&reduce.program}, kinds));
  if (std::ranges::count(kinds, AxisKind::reduced) == 0) {
    append_unit_axis(reduce.program);
    kinds.push_back(AxisKind::reduced);
  }
  reduce.reduced_axes = 0;
  for (std::size_t axis = 0; axis < kinds.size(); ++axis) {
    if (kinds[axis] == AxisKind::reduced) reduce.reduced_axes |= 1U << axis;
  }
}

void merge_scan(Scan& scan) {
  std::vector<AxisKind> kinds = plain_axes(scan.program);
  kinds.at(scan.axis) = AxisKind::fixed;
  const auto kept = merge({&scan.program}, kinds);
  scan.axis = static_cast<std::size_t>(std::ranges::find(kept, scan.axis) - kept.begin());
}

void merge_stencil(Stencil& stencil) {
  std::vector<AxisKind> kinds = plain_axes(stencil.result);
  for (std::size_t axis = 0; axis < kinds.size(); ++axis) {
    const Window& window = stencil.windows.at(axis);
    if (window.taps != 1 || window.first != 0 || !window.weights.empty() ||
        stencil.source.extents.at(axis) != stencil.result.extents[axis]) {
      kinds[axis] = AxisKind::fixed;
    }
  }
  stencil.windows = picked(stencil.windows, merge({&stencil.source, &stencil.result}, kinds));
  if (stencil.windows.empty()) {
    append_unit_axis(stencil.source);
    append_unit_axis(stencil.result);
    stencil.windows.emplace_back();
  }
}

}  // namespace

void merge_axes(Program& program) {
  if (merge({&program}, plain_axes(program)).empty()) append_unit_axis(program);
}

void merge_axes(Primitive& primitive) {
  if (auto* reduce = std::get_if<Reduce>(&primitive)) {
    merge_reduce(*reduce);
  } else if (auto* scan = std::get_if<Scan>(&primitive)) {
    merge_scan(*scan);
  } else if (auto* stencil = std::get_if<Stencil>(&primitive)) {
    merge_stencil(*stencil);
  } else {
    for (const ProgramUse& use : programs_of(primitive)) merge_axes(*use.program);
  }
}

}  // namespace flowrun::ir
