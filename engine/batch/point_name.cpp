#include "batch/point_name.hpp"

#include "core/text.hpp"
#include "formats/checksum.hpp"
#include "report/text.hpp"

namespace flowrun::batch {
namespace {

/// File systems take 255 bytes.
constexpr std::size_t longest_point_name = 200;

/// With `=` out of the values, a comma in one cannot be taken for the start of the next param.
std::string percent_encoded(std::string_view value) {
  std::string text;
  for (const char letter : value) {
    const auto code = static_cast<unsigned char>(letter);
    const bool is_special = std::string_view("/\\%=\x7f").find(letter) != std::string_view::npos;
    text += code < ' ' || is_special ? fmt::format("%{:02X}", code) : std::string(1, letter);
  }
  return text;
}

std::string shortened(const std::string& name) {
  if (name.size() <= longest_point_name) return name;
  const std::string checksum = formats::checksum_of_bytes(name);
  const std::string tail = '~' + checksum.substr(checksum.find(':') + 1);
  return std::string(first_bytes(name, longest_point_name - tail.size())) + tail;
}

}  // namespace

std::string point_name(const job::Job& job, const job::Params& params) {
  std::vector<std::string> parts;
  for (const job::SweepAxis& axis : job.sweep) {
    const job::Param& param = params[axis.param];
    parts.push_back(percent_encoded(param.name) + '=' + percent_encoded(param.value.written));
  }
  return shortened(joined(parts, ","));
}

}  // namespace flowrun::batch
