#include "source/item_types.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <flowrun/dtype.hpp>

#include "discovery/description.hpp"
#include "source/probe.hpp"

namespace flowrun::opencl {
namespace {

struct BuiltInType {
  std::string name;
  flowrun_dtype dtype;
  std::uint32_t lanes;
};

/// Arrays of `half` hold its bits, since no dtype is 16-bit floating point.
std::vector<BuiltInType> built_in_types(cl_device_id device) {
  std::vector<BuiltInType> types{
      {"bool", FLOWRUN_BOOL, 1},           {"signed char", FLOWRUN_INT8, 1},
      {"unsigned char", FLOWRUN_UINT8, 1}, {"unsigned short", FLOWRUN_UINT16, 1},
      {"unsigned int", FLOWRUN_UINT32, 1}, {"unsigned long", FLOWRUN_UINT64, 1},
      {"half", FLOWRUN_UINT16, 1}};
  const auto add_with_vectors = [&](const std::string& name, flowrun_dtype dtype) {
    types.push_back({name, dtype, 1});
    for (const unsigned lanes : {2, 3, 4, 8, 16}) {
      types.push_back({name + std::to_string(lanes), dtype, lanes});
    }
  };
  flowrun_dtype integer = FLOWRUN_INT8;
  for (const char* name : {"char", "short", "int", "long", "uchar", "ushort", "uint", "ulong"}) {
    add_with_vectors(name, integer++);
  }
  add_with_vectors("float", FLOWRUN_FLOAT32);
  if (has_extension(device, "cl_khr_fp64")) add_with_vectors("double", FLOWRUN_FLOAT64);
  if (has_extension(device, "cl_khr_fp16")) add_with_vectors("half", FLOWRUN_UINT16);
  return types;
}

void set_item(Parameter& parameter, const BuiltInType& type) {
  parameter.dtype = type.dtype;
  parameter.lanes = type.lanes;
  parameter.width = type.lanes == 3 ? 4 : type.lanes;
}

/// "atomic_int" holds an int, and a row of `float (*rows)[4]` floats.
std::string element_name(std::string name) {
  if (name.starts_with("__typeof__")) return name;
  if (name.starts_with("__")) name.erase(0, name.find(' ') + 1);  // an address space
  name.erase(std::min(name.find_first_of("[("), name.size()));
  name.erase(name.find_last_not_of(' ') + 1);
  return name.starts_with("atomic_") ? name.substr(7) : name;
}

/// Two per parameter: its size, and its place among `types`, from 1.
std::string questions_about(const std::vector<Parameter*>& unknown,
                            const std::vector<BuiltInType>& types) {
  std::string text;
  for (const Parameter* parameter : unknown) {
    const std::string item = element_name(parameter->type_name);
    std::string place;
    for (std::size_t at = 0; at < types.size(); ++at) {
      place +=
          fmt::format("__builtin_types_compatible_p({}, {}) ? {} : ", item, types[at].name, at + 1);
    }
    text += answer_with(fmt::format("sizeof({})", item)) + answer_with(place + "0");
  }
  return text;
}

}  // namespace

void resolve_item_types(Context& context, const Unit& unit, std::vector<Parameter>& parameters) {
  const std::vector<BuiltInType> types = built_in_types(context.device().id());
  std::vector<Parameter*> unknown;
  for (Parameter& parameter : parameters) {
    const std::string name = element_name(parameter.type_name);
    const auto type = std::ranges::find(types, name == "void" ? "uchar" : name, &BuiltInType::name);
    if (type != types.end()) {
      set_item(parameter, *type);
    } else {
      unknown.push_back(&parameter);
    }
  }
  if (unknown.empty()) return;
  const std::vector<cl_uint> answers =
      run_probe(context, unit, questions_about(unknown, types), 2 * unknown.size());
  for (std::size_t at = 0; at < unknown.size(); ++at) {
    const cl_uint place = answers[2 * at + 1];
    if (place > 0) {
      set_item(*unknown[at], types.at(place - 1));
    } else {
      unknown[at]->width = std::max<cl_uint>(answers[2 * at], 1);
    }
  }
}

}  // namespace flowrun::opencl
