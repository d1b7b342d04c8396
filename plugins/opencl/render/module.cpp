#include "render/module.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <flowrun/dtype.hpp>
#include <flowrun/status.hpp>
#include <map>

namespace flowrun::opencl {

Target target_for(const Traits& traits) {
  const char* setting = std::getenv("FLOWRUN_OPENCL_SKELETONS");
  const std::string wish = setting != nullptr ? setting : "";
  if (!wish.empty() && wish != "cpu" && wish != "gpu" && wish != "portable") {
    throw sdk::Invalid("FLOWRUN_OPENCL_SKELETONS is '" + wish +
                       "'; set it to cpu, gpu or portable, or unset it");
  }
  const bool is_cpu = wish.empty() ? traits.is_cpu : wish == "cpu";
  const bool is_portable = wish == "portable";
  const int nvidia =
      is_cpu || is_portable || traits.nvidia_generation < 6 ? 0 : traits.nvidia_generation;
  const auto largest_group = static_cast<std::int64_t>(traits.largest_group);
  return {.traits = traits,
          .is_cpu = is_cpu,
          .nvidia = nvidia,
          .can_wait = nvidia != 0 || (traits.is_cpu && !is_portable),
          .group = is_cpu ? 1 : power_of_two_below(std::min<std::int64_t>(largest_group, 256)),
          .local_bytes =
              static_cast<std::int64_t>(std::min<std::size_t>(traits.local_bytes, 48 << 10))};
}

std::int64_t power_of_two_above(std::int64_t value) {
  return static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(std::max<std::int64_t>(value, 1)));
}

std::int64_t power_of_two_below(std::int64_t value) {
  return static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(std::max<std::int64_t>(value, 1)));
}

namespace {

struct Spelling {
  const char* type;
  const char* bits_type;
  const char* lowest;
  const char* highest;
};

const Spelling& spelling_of(flowrun_dtype dtype) {
  static constexpr std::array<Spelling, 11> spellings = {{
      {"uchar", "uchar", "0", "1"},
      {"char", "uchar", "CHAR_MIN", "CHAR_MAX"},
      {"short", "ushort", "SHRT_MIN", "SHRT_MAX"},
      {"int", "uint", "INT_MIN", "INT_MAX"},
      {"long", "ulong", "LONG_MIN", "LONG_MAX"},
      {"uchar", "uchar", "0", "UCHAR_MAX"},
      {"ushort", "ushort", "0", "USHRT_MAX"},
      {"uint", "uint", "0", "UINT_MAX"},
      {"ulong", "ulong", "0", "ULONG_MAX"},
      {"float", "uint", "-INFINITY", "INFINITY"},
      {"double", "ulong", "-INFINITY", "INFINITY"},
  }};
  return spellings.at(dtype);
}

}  // namespace

const char* type_name(flowrun_dtype dtype) { return spelling_of(dtype).type; }

std::int64_t bytes_of(flowrun_dtype dtype) {
  return static_cast<std::int64_t>(sdk::size_of(dtype));
}

std::string literal(flowrun_dtype dtype, flowrun_scalar value) {
  const Spelling& spelling = spelling_of(dtype);
  return fmt::format("as_{}(({}){:#x}UL)", spelling.type, spelling.bits_type, value);
}

std::string lowest_literal(flowrun_dtype dtype) {
  return fmt::format("(({}){})", type_name(dtype), spelling_of(dtype).lowest);
}

std::string highest_literal(flowrun_dtype dtype) {
  return fmt::format("(({}){})", type_name(dtype), spelling_of(dtype).highest);
}

Macros type_macros(flowrun_dtype dtype, Macros more) {
  more.insert(more.end(), {{"T", type_name(dtype)},
                           {"U", spelling_of(dtype).bits_type},
                           {"W", bytes_of(dtype) == 8 ? "ulong" : "uint"},
                           {"BITS", 8 * bytes_of(dtype)},
                           {"IS_SIGNED", sdk::is_signed_integer(dtype)},
                           {"IS_FLOAT", sdk::is_float(dtype)},
                           {"LOWEST", lowest_literal(dtype)},
                           {"HIGHEST", highest_literal(dtype)}});
  return more;
}

std::string_view kernel_file(std::string_view name) {
  static const std::map<std::string_view, std::string_view> files = {
#include "kernels.inc"
  };
  return files.at(name);
}

namespace {

constexpr std::ptrdiff_t most_constant_arguments = 32;

std::string definitions(const Macros& macros) {
  std::string text;
  for (const Macro& macro : macros) text += fmt::format("#define {} {}\n", macro.name, macro.text);
  return text;
}

std::string file_text(std::string_view name) {
  constexpr std::string_view heading = "\n// ---- ";
  const std::size_t mark = name.find('#');
  const std::string_view file = name.substr(0, mark);
  const std::string_view text = kernel_file(file);
  const std::size_t start =
      mark == name.npos ? 0 : text.find(fmt::format("{}{} ----", heading, name.substr(mark + 1)));
  const std::string_view section = text.substr(start, text.find(heading, start + 1) - start);
  return fmt::format("#line {} \"{}\"\n{}#line 1 \"generated\"\n",
                     1 + std::ranges::count(text.substr(0, start), '\n'), file, section);
}

std::string declared_type(const Argument& argument) {
  const char* type = type_name(argument.dtype);
  switch (argument.kind) {
    case Argument::Kind::input: return fmt::format("global const {}* restrict", type);
    case Argument::Kind::output:
    case Argument::Kind::traps: return fmt::format("global {}* restrict", type);
    case Argument::Kind::start: return "long";
    case Argument::Kind::index:
    case Argument::Kind::items: return "Index";
    default: return type;
  }
}

}  // namespace

Module::Module(const Target& target, std::vector<flowrun_slot> slots)
    : target_(target), slots_(std::move(slots)) {
  take({Argument::Kind::items, "items"});
}

std::string Module::text() const {
  std::string parameters;
  std::string names;
  for (const Argument& argument : arguments_) {
    const char* separator = names.empty() ? "" : ", ";
    parameters += fmt::format("{}{} {}", separator, declared_type(argument), argument.name);
    names += separator + argument.name;
  }
  const Traits& traits = target_.traits;
  return definitions({{"CPU", target_.is_cpu},
                      {"NVIDIA", target_.nvidia},
                      {"OCLGRIND", traits.is_oclgrind},
                      {"GROUP", target_.group},
                      {"HAS_FLOAT64", traits.has_float64},
                      {"HAS_INT64_ATOMICS", traits.has_int64_atomics},
                      {"ROUNDS_DIVIDE_AND_SQRT", traits.rounds_divide_and_sqrt},
                      {"HAS_DENORMALS", traits.has_denormals},
                      {"Index", is_wide() ? "long" : "int"},
                      {"Unsigned", is_wide() ? "ulong" : "uint"},
                      {"PARAMETERS", parameters},
                      {"ARGUMENTS", names}}) +
         defines_ + file_text("prelude.cl") + body_;
}

void Module::define(const Macros& macros) { defines_ += definitions(macros); }

void Module::include(std::string_view file, const Macros& macros) {
  body_ += definitions(macros) + file_text(file);
  for (const Macro& macro : macros) {
    body_ += fmt::format("#undef {}\n", macro.name.substr(0, macro.name.find('(')));
  }
}

void Module::adopt(flowrun_dtype dtype, Macros more) {
  body_ += definitions(type_macros(dtype, std::move(more)));
}

void Module::require(const std::string& file) {
  if (required_.insert(file).second) include(file);
}

void Module::require(flowrun_dtype dtype) {
  if (dtype == FLOWRUN_BOOL) dtype = FLOWRUN_UINT8;
  if (!required_.insert(type_name(dtype)).second) return;
  include(sdk::is_float(dtype) ? "opcodes.cl#float" : "opcodes.cl#integer", type_macros(dtype));
}

std::string Module::take(Argument argument) {
  std::string name = argument.name;
  if (std::ranges::find(arguments_, name, &Argument::name) == arguments_.end()) {
    arguments_.push_back(std::move(argument));
  }
  return name;
}

std::string Module::input(std::uint32_t slot) {
  take({Argument::Kind::input, fmt::format("input_{}", slot), slots_.at(slot).dtype, slot});
  return bound("IN", slot);
}

std::string Module::output(std::uint32_t slot) {
  take({Argument::Kind::output, fmt::format("output_{}", slot), slots_.at(slot).dtype, slot});
  return bound("OUT", slot);
}

std::string Module::bound(const char* macro, std::uint32_t slot) {
  const flowrun_dtype dtype = slots_.at(slot).dtype;
  take({Argument::Kind::start, fmt::format("start_{}", slot), dtype, slot});
  return fmt::format("{}({}, {})", macro, type_name(dtype), slot);
}

std::string Module::offset(std::uint32_t slot) {
  return take({Argument::Kind::offset, fmt::format("offset_{}", slot), FLOWRUN_INT64, slot});
}

std::string Module::param(flowrun_dtype dtype, std::uint64_t number) {
  const std::string name = fmt::format("param_{}_{}", number, type_name(dtype));
  return take({Argument::Kind::param, name, dtype, number});
}

std::string Module::constant(flowrun_dtype dtype, flowrun_scalar value) {
  const auto count = std::ranges::count(arguments_, Argument::Kind::constant, &Argument::kind);
  if (count == most_constant_arguments) return literal(dtype, value);
  return take({Argument::Kind::constant, fmt::format("constant_{}", count), dtype, value});
}

void Module::define_extent(const std::string& name, std::int64_t value, bool varies) {
  cover(value);
  const auto bits = static_cast<std::uint64_t>(value);
  define({{name, varies && value != 1
                     ? take({Argument::Kind::index, "given_" + name, FLOWRUN_INT64, bits})
                     : fmt::format("((Index){})", size(value))}});
}

std::string Module::size(std::int64_t value) {
  // A few channels or coordinates are the same in like jobs, and worth unrolling.
  constexpr std::int64_t most_fixed = 4;
  const bool is_long = std::abs(value) > most_fixed;
  if (is_long && target_.sizes == Target::Sizes::open) {
    return take({Argument::Kind::index, fmt::format("size_{}", arguments_.size()), FLOWRUN_INT64,
                 static_cast<std::uint64_t>(value)});
  }
  has_literal_sizes_ |= is_long;
  return std::to_string(value);
}

void Module::cover(std::int64_t magnitude) { magnitude_ = std::max(magnitude_, magnitude); }

void Module::allow_traps(std::uint32_t poisons, std::int64_t positions) {
  if (!target_.traits.has_int64_atomics && positions >= UINT32_MAX / poisons) {
    throw sdk::Refused(
        "checking so large an array for overflow needs 64-bit atomics, which this device lacks");
  }
  poisons_ = poisons;
  take({Argument::Kind::traps, "traps", FLOWRUN_UINT64});
  take({Argument::Kind::trap_slot, "trap_slot", FLOWRUN_UINT32});
  define({{"POISONS", poisons}});
}

}  // namespace flowrun::opencl
