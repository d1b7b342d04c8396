// Launches a user's kernel: its arguments, and its text for a padded range or for many items.
#pragma once

#include <span>

#include "source/signature.hpp"

namespace flowrun::opencl {

inline constexpr const char* wrapper_symbol = "flowrun_wrapper";

std::size_t largest_group_of(cl_kernel kernel, const Context& context);

bool is_padded(const flowrun_range& range);

/// How the kernel and its helpers learn the true global size, which no argument can tell a helper.
enum class SizeSource {
  none,       ///< they do not ask, so the text serves every range of its rank
  constants,  ///< the text holds the sizes
  z_offset,   ///< below three dimensions: the padding travels as the offset of the unused third
};

/// Adds a kernel that calls the entry. It turns away a padded range's extra work-items, and with
/// `per_item` runs one item at each step along z. It takes the entry's arguments, then the end of a
/// padded range in each dimension, then a start and a pitch for each parameter that is `per_item`.
Unit wrapped_unit(const Unit& unit, const Signature& signature, const flowrun_range& range,
                  SizeSource sizes, std::span<const std::uint32_t> per_item = {});

/// For many items of a range that is not padded, where no kernel may call the entry. The entry then
/// takes the wrapper's arguments itself, and begins by finding its item's. That works where its
/// definition is written out, so check how many arguments it has come to take.
Unit edited_unit(const Unit& unit, const Signature& signature, const flowrun_range& range,
                 SizeSource sizes, std::span<const std::uint32_t> per_item);

/// Where a launch's array begins in its buffer, in bytes.
std::uint64_t start_of(const Parameter& parameter, const flowrun_binding& binding,
                       const flowrun_argument& argument);

/// `arrays` has an entry per parameter, null for those without a buffer. `places` are the wrapper's
/// starts and pitches. Images and samplers are left out.
void set_source_arguments(cl_kernel kernel, const Signature& signature,
                          const flowrun_source_launch& launch, std::span<const cl_mem> arrays,
                          std::span<const cl_ulong> places = {});

Range launched_range(const flowrun_range& range, SizeSource sizes);

}  // namespace flowrun::opencl
