#include "graph/images.hpp"

#include <algorithm>
#include <cmath>

#include "formats/registry.hpp"
#include "graph/path_template.hpp"

namespace flowrun::graph {
namespace {

bool is_in_space(char axis) { return axis == 'X' || axis == 'Y' || axis == 'Z'; }

void drop_first_axis(formats::Axes& axes) {
  axes.names.erase(0, 1);
  if (!axes.spacing.empty()) axes.spacing.erase(axes.spacing.begin());
}

formats::Axes axes_like(const job::Text& like, const Shape& shape, const Shape& of_file,
                        const Frame& frame) try {
  const Binding* input = frame.find(with_params(like, frame));
  if (input == nullptr || !input->axes) {
    throw invalid(
        "`like` names an input that is an image file, and '{}' is none; give `axes`, "
        "`spacing` and `unit` instead",
        like.text);
  }
  const Shape own = frame.type_of(input->results.front().value.as<ops::Array>()->id).shape;
  if (own != shape && own != of_file) {
    throw invalid(
        "`like` needs an input of the same shape, and '{}' is {} where this is {}; give "
        "`axes`, `spacing` and `unit` instead",
        like.text, to_text(own), to_text(shape));
  }
  formats::Axes axes = *input->axes;
  if (axes.spacing_differs()) {
    throw invalid(
        "the files of '{}' differ in their pixel size; give `axes`, `spacing` and `unit` "
        "instead of `like`",
        like.text);
  }
  if (own != of_file) drop_first_axis(axes);
  return axes;
} catch (const Error& error) {
  throw error.at(like.where);
}

std::string axis_names(const job::Text& given, const Frame& frame) {
  std::string names = with_params(given, frame);
  for (char& name : names) name = static_cast<char>(std::toupper(static_cast<unsigned char>(name)));
  const auto is_repeated = [&](char name) {
    return name != 'Q' && std::ranges::count(names, name) > 1;
  };
  if (names.find_first_not_of("TZCYXSQ") == names.npos && std::ranges::none_of(names, is_repeated))
    return names;
  throw invalid("`axes` has a letter of TZCYXS for each axis, as in ZYX, and not '{}'", names)
      .at(given.where);
}

/// There is one for each axis, for each axis in space, or one for all of those.
std::vector<double> spacing_of(const ops::Value& value, const std::string& names,
                               bool has_item_axis, ops::Context& context) {
  std::vector<double> given;
  for (const ops::Value& item : ops::items_of(value, "'spacing'", context)) {
    given.push_back(to_double(ops::to_number(item, "'spacing'", context)));
    if (given.back() <= 0 || std::isinf(given.back()))
      throw invalid("`spacing` takes positive sizes, and not {}", given.back());
  }
  if (has_item_axis && given.size() == names.size() + 1) given.erase(given.begin());
  if (given.size() == names.size()) return given;
  if (given.size() != 1 && std::ssize(given) != std::ranges::count_if(names, is_in_space))
    throw invalid("`spacing` has {} sizes, for the axes {}", given.size(), names);
  std::vector<double> spacing;
  std::size_t next = 0;
  for (const char name : names)
    spacing.push_back(is_in_space(name) ? given[next++ % given.size()] : name == 'T' ? NAN : 1);
  return spacing;
}

void set_unit(formats::Axes& axes, const job::Text& given, bool converts, const Frame& frame) try {
  const std::string unit = formats::length_unit(with_params(given, frame));
  if (axes.spacing.empty()) throw invalid("`unit` goes with `spacing`, which is missing");
  if (converts) axes.spacing = axes.spacing_in(unit);
  axes.unit = unit;
} catch (const Error& error) {
  throw error.at(given.where);
}

}  // namespace

formats::Axes output_axes(const job::Output& output, const Shape& shape, bool is_per_item,
                          const Frame& frame) {
  const Shape of_file(shape.begin() + (is_per_item && !shape.empty() ? 1 : 0), shape.end());
  formats::Axes axes;
  if (output.like) axes = axes_like(*output.like, shape, of_file, frame);
  if (output.axes) {
    axes.names = axis_names(*output.axes, frame);
    if (is_per_item && axes.names.size() == shape.size()) axes.names.erase(0, 1);
    if (axes.names.size() != of_file.size()) {
      throw invalid("`axes: {}` does not suit the shape {}", output.axes->text, to_text(of_file))
          .at(output.axes->where);
    }
  }
  if (output.spacing) {
    if (axes.names.empty() && of_file.size() == 2) axes.names = "YX";
    if (axes.names.empty())
      throw invalid("`spacing` goes with `axes`, such as `axes: ZYX`").at(output.spacing->where);
    // The nodes that work it out are of no use to the run.
    ir::Block unused;
    axes.spacing = frame.within(frame.scope, unused)
                       .read(*output.spacing, [&](const ops::Value& value, ops::Context& context) {
                         return spacing_of(value, axes.names, is_per_item, context);
                       });
  }
  if (output.unit) set_unit(axes, *output.unit, !output.spacing, frame);
  return axes;
}

void warn_of_tiff(const job::Output& output, const formats::OutputSpec& spec, const Frame& frame) {
  if (formats::find_format(spec.path, std::nullopt) != formats::find_format("", "tif")) return;
  std::vector<std::string>& warnings = frame.draft.blueprint.warnings;
  const auto& [dtype, shape] = std::get<ArrayType>(spec.parts.front().content);
  if (size_of(dtype) == 8 || dtype == DType::int8) {
    warnings.push_back(fmt::format(
        "{} holds {}, which ImageJ and Fiji cannot show as it is; for them, write {}(...)",
        spec.path, name_of(dtype),
        is_float(dtype)        ? "float32"
        : dtype == DType::int8 ? "int16"
                               : "int32"));
  }
  const std::string& input = frame.draft.reads_scaled;
  if (input.empty() || output.axes || output.spacing || output.like) return;
  const Binding& source = *frame.scope.find(input);
  const bool is_alike =
      !source.axes->spacing_differs() &&
      frame.type_of(source.results.front().value.as<ops::Array>()->id).shape == shape;
  warnings.push_back(fmt::format(
      "{} is written without the pixel size of '{}' ({}); to keep it, write {{data: ..., {}}}, or "
      "give only `axes` to do without",
      spec.path, input, source.axes->text(),
      is_alike ? "like: " + input : "axes: ..., spacing: [...], unit: ..."));
}

}  // namespace flowrun::graph
