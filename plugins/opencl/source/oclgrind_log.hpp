// Reads the reports in Oclgrind's log.
#pragma once

#include <cstdint>
#include <functional>
#include <istream>
#include <optional>
#include <string>
#include <vector>

namespace flowrun::opencl {

inline constexpr std::string_view incomplete_struct = "struct with an uninitialised member written";

struct OclgrindReport {
  /// A race has two.
  struct Side {
    std::string work_item;
    std::string instruction;
    std::string file;
    unsigned line = 0;
  };
  std::string fault;
  std::string space;  ///< "global", "local", "constant" or "private", with an address
  std::optional<std::uint64_t> address;
  std::vector<Side> sides;
  std::string remark;
};

/// Leaves out what is no fault: the first read of a compare-and-swap loop. Throws sdk::Failed where
/// Oclgrind gave up on the kernel.
void read_oclgrind_log(std::istream& log, const std::function<void(const OclgrindReport&)>& take);

}  // namespace flowrun::opencl
