#include "render/types.hpp"

#include <array>
#include <flowrun/dtype.hpp>

namespace flowrun::opencl {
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

}  // namespace flowrun::opencl
