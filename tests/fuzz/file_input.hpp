// Reads a fuzzer's bytes as an input file.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "core/error.hpp"
#include "formats/input.hpp"

/// The file is refused with exit code 2, or reads without fault and alike whole and by slab.
inline void read_as_input(std::string_view bytes, flowrun::formats::InputSpec spec) {
  namespace fr = flowrun;
  static const int file = memfd_create("input", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes.data(), bytes.size(), 0) != std::ssize(bytes))
    std::abort();
  spec.path = "/proc/self/fd/" + std::to_string(file);
  fr::formats::Input input;
  try {
    input = fr::formats::open_input(spec);
  } catch (const fr::Error& error) {
    if (error.status() != fr::Status::invalid) std::abort();
    return;
  }
  const fr::HostArray whole(input.source->type());
  input.source->read(fr::whole_slab(whole.shape()), whole);
  for (std::size_t axis = 0; whole.type().count() > 0 && axis < whole.shape().size(); ++axis) {
    const fr::Slab slab{axis, whole.shape()[axis] / 3, (whole.shape()[axis] + 1) / 2};
    const fr::HostArray expected = whole.slab(slab);
    const fr::HostArray part(expected.type());
    input.source->read(slab, part);
    if (!std::equal(part.data(), part.data() + part.type().bytes(), expected.data())) std::abort();
  }
}
