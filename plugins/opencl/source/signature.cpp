#include "source/signature.hpp"

#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>
#include <flowrun/dtype.hpp>
#include <flowrun/status.hpp>
#include <iomanip>
#include <sstream>
#include <utility>

#include "discovery/devices.hpp"
#include "source/analysis.hpp"
#include "source/probe.hpp"
#include "source/unit.hpp"

namespace flowrun::opencl {
namespace {

struct BuiltInType {
  std::string name;
  flowrun_dtype dtype;
  std::uint32_t lanes;

  [[nodiscard]] bool is_half() const { return name.starts_with("half"); }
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
  parameter.is_half = type.is_half();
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

/// An expression for the type's place among `types`, from 1, or else 0.
std::string place_among(const std::vector<BuiltInType>& types, std::string_view type) {
  std::string place;
  for (std::size_t at = 0; at < types.size(); ++at) {
    place +=
        fmt::format("__builtin_types_compatible_p({}, {}) ? {} : ", type, types[at].name, at + 1);
  }
  return place + "0";
}

void resolve_image_type(Context& context, const Unit& unit, Parameter& parameter) {
  struct ImageType {
    std::string_view name;
    cl_mem_object_type type;
    std::uint32_t dimensions;
  };
  static constexpr std::array<ImageType, 5> types{
      {{"image2d_t", CL_MEM_OBJECT_IMAGE2D, 2},
       {"image3d_t", CL_MEM_OBJECT_IMAGE3D, 3},
       {"image1d_t", CL_MEM_OBJECT_IMAGE1D, 1},
       {"image1d_array_t", CL_MEM_OBJECT_IMAGE1D_ARRAY, 2},
       {"image2d_array_t", CL_MEM_OBJECT_IMAGE2D_ARRAY, 3}}};
  const std::string name = parameter.type_name.substr(parameter.type_name.rfind(' ') + 1);
  const auto* type = std::ranges::find(types, name, &ImageType::name);
  if (type == types.end()) {
    std::vector<std::string> questions;
    for (const ImageType& one : types) {
      for (const char* access : {"__read_only", "__write_only", "__read_write"}) {
        questions.push_back(
            fmt::format("__builtin_types_compatible_p({}, {} {})", name, access, one.name));
      }
    }
    const auto answers = evaluate_after(context, unit, questions);
    type = types.begin() + (std::ranges::find(answers, std::optional(1U)) - answers.begin()) / 3;
  }
  if (type == types.end()) {
    throw sdk::Invalid(fmt::format(
        "parameter '{}' is of type {}, which is not supported; use an image of one to three "
        "dimensions, or a global pointer",
        parameter.name, parameter.type_name));
  }
  parameter.image = type->type;
  parameter.lanes = type->dimensions;
  parameter.width = 1;
}

/// Sets each parameter's dtype, lanes and width. Drivers leave typedefs unresolved, so for any name
/// but a built-in type's the compiler is asked.
void resolve_item_types(Context& context, const Unit& unit, std::vector<Parameter>& parameters) {
  const std::vector<BuiltInType> types = built_in_types(context.device().id());
  std::vector<Parameter*> unknown;
  std::vector<std::string> questions;
  for (Parameter& parameter : parameters) {
    if (parameter.access != CL_KERNEL_ARG_ACCESS_NONE && !parameter.is_sampler) {
      resolve_image_type(context, unit, parameter);
    }
    if (parameter.image != 0 || parameter.is_sampler) continue;
    const std::string name = element_name(parameter.type_name);
    const auto type = std::ranges::find(types, name == "void" ? "uchar" : name, &BuiltInType::name);
    if (type != types.end()) {
      set_item(parameter, *type);
      continue;
    }
    unknown.push_back(&parameter);
    questions.push_back(fmt::format("sizeof({})", name));
    questions.push_back(place_among(types, name));
    questions.push_back(fmt::format("__builtin_types_compatible_p({}, sampler_t)", name));
  }
  const auto answers = evaluate_after(context, unit, questions);
  for (std::size_t at = 0; at < unknown.size(); ++at) {
    unknown[at]->is_sampler = answers[3 * at + 2] == 1U;
    if (const cl_uint place = answers[3 * at + 1].value_or(0); place > 0) {
      set_item(*unknown[at], types.at(place - 1));
    } else {
      unknown[at]->width = std::max<cl_uint>(answers[3 * at].value_or(1), 1);
    }
  }
}

std::string choose_symbol(const Build& build, const std::string& entry) {
  std::istringstream list(query_text([&](std::size_t size, void* into, std::size_t* wanted) {
    return clGetProgramInfo(build.program.get(), CL_PROGRAM_KERNEL_NAMES, size, into, wanted);
  }));
  std::vector<std::string> symbols;
  std::vector<std::string> names;
  for (std::string symbol; std::getline(list, symbol, ';');) {
    if (as_typed(symbol) == entry) return symbol;
    names.push_back(as_typed(symbol));
    symbols.push_back(symbol);
  }
  if (symbols.empty()) throw sdk::Invalid("the source has no kernel; declare one as `kernel void`");
  if (entry.empty() && symbols.size() == 1) return symbols[0];
  std::ranges::sort(names);
  throw sdk::Invalid(fmt::format(
      "{}; set `entry` to one of: {}",
      entry.empty() ? "the source has several kernels" : "the source has no kernel '" + entry + "'",
      fmt::join(names, ", ")));
}

Parameter read_parameter(cl_kernel kernel, cl_uint index) {
  const auto text = [&](cl_kernel_arg_info name) {
    return query_text([&](std::size_t size, void* into, std::size_t* wanted) {
      return clGetKernelArgInfo(kernel, index, name, size, into, wanted);
    });
  };
  const auto read = [&](cl_kernel_arg_info name, auto& value) {
    check(clGetKernelArgInfo(kernel, index, name, sizeof value, &value, nullptr),
          "read a kernel's signature");
  };
  Parameter parameter{as_typed(text(CL_KERNEL_ARG_NAME)), text(CL_KERNEL_ARG_TYPE_NAME)};
  read(CL_KERNEL_ARG_ADDRESS_QUALIFIER, parameter.space);
  read(CL_KERNEL_ARG_TYPE_QUALIFIER, parameter.qualifiers);
  read(CL_KERNEL_ARG_ACCESS_QUALIFIER, parameter.access);
  parameter.is_sampler = parameter.type_name == "sampler_t";
  if (parameter.access != CL_KERNEL_ARG_ACCESS_NONE || parameter.is_sampler) return parameter;
  // Older compilers do not look into a typedef that holds the pointer too.
  if (parameter.is_pointer() && parameter.type_name.find('*') == std::string::npos) {
    parameter.type_name = fmt::format("__typeof__(*({})0)", parameter.type_name);
  }
  parameter.type_name.erase(parameter.type_name.find_last_not_of("* ") + 1);
  return parameter;
}

void read_limits(cl_kernel kernel, cl_device_id device, Signature& signature) {
  const auto read = [&](cl_kernel_work_group_info name, auto& value) {
    check(clGetKernelWorkGroupInfo(kernel, device, name, sizeof value, &value, nullptr),
          "read a kernel's limits");
  };
  read(CL_KERNEL_WORK_GROUP_SIZE, signature.largest_group);
  read(CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE, signature.group_multiple);
  read(CL_KERNEL_COMPILE_WORK_GROUP_SIZE, signature.required_sizes);
  read(CL_KERNEL_LOCAL_MEM_SIZE, signature.own_local_bytes);
}

bool was_built_from_source(const Build& build) {
  std::size_t size = 0;
  return clGetProgramInfo(build.program.get(), CL_PROGRAM_SOURCE, 0, nullptr, &size) ==
             CL_SUCCESS &&
         size > 1;
}

Signature ask_compiler(Context& context, const Unit& unit, const std::string& entry) {
  Build build = build_unit(context, unit);
  // Only then is there argument info.
  if (!was_built_from_source(build)) build = context.device().compile(unit.text, unit.options);
  Signature signature{.symbol = choose_symbol(build, entry), .log = build.log};
  signature.entry = as_typed(signature.symbol);
  const OwnedKernel kernel = kernel_named(build, signature.symbol);
  const cl_uint count = parameter_count_of(kernel.get());
  for (cl_uint index = 0; index < count; ++index) {
    signature.parameters.push_back(read_parameter(kernel.get(), index));
  }
  read_limits(kernel.get(), context.device().id(), signature);
  resolve_item_types(context, unit, signature.parameters);
  return signature;
}

/// Every word that might name a member of some struct. The compiler says which do, and of which.
std::set<Token> possible_members(const Tokens& code) {
  std::set<Token> words;
  int depth = 0;  // of braces, within the outermost struct
  bool is_head = false;
  for (std::size_t at = 0; at + 1 < code.size(); ++at) {
    const Token& token = code[at];
    const Token& next = code[at + 1];
    is_head = token == "struct" || token == "union" || (is_head && token != ";");
    if (token == "{" && (depth > 0 || is_head)) ++depth;
    if (token == "}" && depth > 0) --depth;
    const bool ends_name =
        next == ";" || next == "," || next == "[" || next == ")" || next.starts_with("__attribute");
    if (depth > 0 && is_word(token) && ends_name && !token.starts_with("__attribute")) {
      words.insert(token);
    }
  }
  return words;
}

/// A part of a struct whose type is still to be asked for.
struct Member {
  std::string path;  ///< as in C: "lights[0].colour"
  std::string name;  ///< as in a job: "lights.colour"
  std::vector<std::uint32_t> shape;
  std::vector<std::uint32_t> repeats{0};  ///< how far each element of `shape` is from the first
  std::uint32_t array_bytes = 0;          ///< where `path` ends in [0], of that array

  void add_axis(std::uint32_t length, std::uint32_t stride) {
    shape.push_back(length);
    std::vector<std::uint32_t> finer;
    for (const std::uint32_t start : repeats) {
      for (std::uint32_t at = 0; at < length; ++at) finer.push_back(start + at * stride);
    }
    repeats = std::move(finer);
  }
};

/// Asks the compiler about one level of nesting at a time.
class FieldFinder {
 public:
  FieldFinder(Context& context, Unit unit, const Parameter& parameter)
      : context_(context), unit_(std::move(unit)), types_(built_in_types(context.device().id())) {
    const std::string code = preprocessed(context, unit_);
    if (code.empty()) {
      throw sdk::Invalid(
          "the struct's fields cannot be listed, since a macro's parentheses do not pair up or "
          "its arguments hold a directive; mend that, or give the struct as its bytes");
    }
    words_ = possible_members(tokenize(code));
    // Within a struct of ours, an item that is an array has offsets too.
    unit_.text += fmt::format("\nstruct flowrun_whole {{ {} flowrun_item; }};",
                              element_name(parameter.type_name));
    for (const Token& word : words_) unit_.text += fmt::format("\n#undef {}", word);
    const Member item{"flowrun_item"};
    add_members({item});
    if (waiting_.empty()) waiting_.push_back(item);
    while (!waiting_.empty()) ask_about(std::exchange(waiting_, {}));
    std::ranges::stable_sort(fields, {}, [](const Field& field) { return field.offsets.front(); });
  }

  std::vector<Field> fields;

 private:
  static std::string offset_of(const std::string& path) {
    return fmt::format("__builtin_offsetof(struct flowrun_whole, {})", path);
  }

  void add_members(const std::vector<Member>& structs) {
    std::vector<Member> guesses;
    std::vector<std::string> questions;
    for (const Member& whole : structs) {
      for (const Token& word : words_) {
        guesses.push_back({whole.path + '.' + word,
                           whole.name + (whole.name.empty() ? "" : ".") + as_typed(word),
                           whole.shape, whole.repeats});
        questions.push_back(offset_of(guesses.back().path));
      }
    }
    const std::vector<bool> exists = compiles_after(context_, unit_, questions);
    for (std::size_t at = 0; at < guesses.size(); ++at) {
      if (exists[at]) waiting_.push_back(std::move(guesses[at]));
    }
  }

  void ask_about(const std::vector<Member>& level) {
    std::vector<std::string> questions;
    for (const Member& member : level) {
      const std::string value = "((struct flowrun_whole*)0)->" + member.path;
      questions.insert(questions.end(),
                       {offset_of(member.path), fmt::format("sizeof({})", value),
                        fmt::format("({{ typedef __typeof__({}) flowrun_type; {}; }})", value,
                                    place_among(types_, "flowrun_type")),
                        fmt::format("__builtin_classify_type({})", value),
                        // This compiles only for an array.
                        offset_of(member.path + "[0]")});
    }
    const auto answers = evaluate_after(context_, unit_, questions);
    std::vector<Member> structs;
    for (std::size_t at = 0; at < level.size(); ++at) {
      take_answers(level[at], std::span(answers).subspan(at * answers.size() / level.size()),
                   structs);
    }
    add_members(structs);
  }

  void take_answers(Member member, std::span<const std::optional<cl_uint>> answers,
                    std::vector<Member>& structs) {
    constexpr cl_uint struct_class = 12;
    constexpr cl_uint union_class = 13;
    const cl_uint bytes = answers[1].value_or(0);
    const cl_uint kind = answers[3].value_or(0);
    if (bytes == 0) return;
    if (member.array_bytes > 0) member.add_axis(member.array_bytes / bytes, bytes);
    Field field{member.name};
    if (const cl_uint place = answers[2].value_or(0); place > 0) {
      const BuiltInType& type = types_.at(place - 1);
      field.dtype = type.dtype;
      field.is_half = type.is_half();
      if (type.lanes > 1) member.add_axis(type.lanes, sdk::size_of(type.dtype));
    } else if (answers[4]) {
      waiting_.push_back({member.path + "[0]", member.name, member.shape, member.repeats, bytes});
      return;
    } else if (kind == struct_class || kind == union_class) {
      structs.push_back(std::move(member));
      return;
    } else {
      member.add_axis(bytes, 1);  // a pointer or an atomic type is only its bytes
    }
    field.shape = std::move(member.shape);
    field.offsets = std::move(member.repeats);
    for (std::uint32_t& offset : field.offsets) offset += answers[0].value_or(0);
    fields.push_back(std::move(field));
  }

  Context& context_;
  Unit unit_;
  std::vector<BuiltInType> types_;
  std::set<Token> words_;
  std::vector<Member> waiting_;
};

/// One list of fields serves for writing and for reading.
template <typename Transfer>
void transfer_fields(Signature& signature, const Transfer& transfer) {
  std::size_t count = signature.parameters.size();
  transfer(std::quoted(signature.entry), std::quoted(signature.symbol), std::quoted(signature.log),
           signature.largest_group, signature.group_multiple, signature.required_sizes[0],
           signature.required_sizes[1], signature.required_sizes[2], signature.own_local_bytes,
           count);
  signature.parameters.resize(count);
  for (Parameter& parameter : signature.parameters) {
    transfer(std::quoted(parameter.name), std::quoted(parameter.type_name), parameter.space,
             parameter.qualifiers, parameter.dtype, parameter.lanes, parameter.width,
             parameter.access, parameter.image, parameter.is_sampler, parameter.is_half);
  }
}

}  // namespace

cl_uint parameter_count_of(cl_kernel kernel) {
  cl_uint count = 0;
  check(clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, nullptr),
        "read a kernel's signature");
  return count;
}

Signature signature_of(Context& context, const Unit& unit, const std::string& entry) {
  std::istringstream kept(cached_answer(context, "signature of " + entry, unit, [&] {
    Signature asked = ask_compiler(context, unit, entry);
    std::ostringstream text;
    transfer_fields(asked, [&](auto&&... fields) { ((text << fields << ' '), ...); });
    return text.str();
  }));
  Signature signature;
  transfer_fields(signature, [&](auto&&... fields) { (kept >> ... >> fields); });
  return signature;
}

std::vector<Field> fields_of(Context& context, const Unit& unit, const Parameter& parameter) {
  std::istringstream kept(cached_answer(context, "layout of " + parameter.type_name, unit, [&] {
    std::string text;
    for (const Field& field : FieldFinder(context, unit, parameter).fields) {
      text += fmt::format("\"{}\" {} {:d} {} {} {} {}\n", field.name, field.dtype, field.is_half,
                          field.shape.size(), fmt::join(field.shape, " "), field.offsets.size(),
                          fmt::join(field.offsets, " "));
    }
    return text;
  }));
  std::vector<Field> fields;
  for (Field field; kept >> std::quoted(field.name) >> field.dtype >> field.is_half;
       fields.push_back(field)) {
    for (std::vector<std::uint32_t>* numbers : {&field.shape, &field.offsets}) {
      std::size_t count = 0;
      kept >> count;
      numbers->resize(count);
      for (std::uint32_t& number : *numbers) kept >> number;
    }
  }
  return fields;
}

}  // namespace flowrun::opencl
