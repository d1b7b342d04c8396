// Reads a fuzzer's bytes as an input file.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "core/error.hpp"
#include "formats/input.hpp"

/// The input is refused with exit code 2, or reads without fault and alike whole and by slab.
/// `has_packed_values` allows for damage that only reading finds, and for huge shapes.
inline void check_input(const flowrun::formats::InputSpec& spec, bool has_packed_values) {
  namespace fr = flowrun;
  fr::formats::Input input;
  fr::HostArray whole;
  try {
    input = fr::formats::open_input(spec);
    for (const fr::formats::TableColumn& column : input.columns) {
      if (column.source->type().shape != input.columns[0].source->type().shape) std::abort();
      input.source = column.source;
    }
    if (has_packed_values && input.source->type().count() > 2000) return;
    whole = fr::HostArray(input.source->type());
    input.source->read(fr::whole_slab(whole.shape()), whole);
  } catch (const fr::Error& error) {
    if (error.status() != fr::Status::invalid || (input.source && !has_packed_values)) std::abort();
    return;
  }
  for (std::size_t axis = 0; whole.type().count() > 0 && axis < whole.shape().size(); ++axis) {
    const fr::Slab slab{axis, whole.shape()[axis] / 3, (whole.shape()[axis] + 1) / 2};
    const fr::HostArray expected = whole.slab(slab);
    const fr::HostArray part(expected.type());
    input.source->read(slab, part);
    if (!std::equal(part.data(), part.data() + part.type().bytes(), expected.data())) std::abort();
  }
}

inline void read_as_input(std::string_view bytes, flowrun::formats::InputSpec spec,
                          bool has_packed_values = false) {
  static const int file = memfd_create("input", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes.data(), bytes.size(), 0) != std::ssize(bytes))
    std::abort();
  spec.path = "/proc/self/fd/" + std::to_string(file);
  check_input(spec, has_packed_values);
}
