#include "formats/hdf5/chunks.hpp"

#include <algorithm>

#include "formats/io/inflate.hpp"
#include "formats/io/parallel.hpp"

namespace flowrun::formats {
namespace {

/// The shuffle filter stores the first byte of every element, then the second, and so on.
HostArray unshuffled(const HostArray& chunk) {
  HostArray elements(chunk.type());
  const std::int64_t count = chunk.type().count();
  const std::int64_t step = size_of(chunk.dtype());
  for (std::int64_t plane = 0; plane < step; ++plane) {
    const std::byte* from = chunk.data() + plane * count;
    std::byte* to = elements.data() + plane;

    for (std::int64_t k = 0; k < count; ++k) to[k * step] = from[k];
  }
  return elements;
}

}  // namespace

void read_gzip_chunks(const Dataset& dataset, const GzipChunks& chunks, DType dtype, const Box& box,
                      std::byte* into) {
  const Box touched = blocks_touched(box, chunks.shape);
  for_each_piece(touched.elements(), [&](std::int64_t piece) {
    Box part{touched.start, chunks.shape};
    for (std::size_t axis = part.start.size(); axis-- > 0; piece /= touched.count[axis]) {
      part.start[axis] = (part.start[axis] + piece % touched.count[axis]) * chunks.shape[axis];
    }
    auto turn = enter_hdf5();
    const std::optional<std::string> stream = dataset.stored_chunk(chunks, part.start);
    turn.unlock();
    HostArray chunk({dtype, chunks.shape});
    if (stream &&
        inflate_into(*stream, chunk.data(), chunk.type().bytes()) == chunk.type().bytes()) {
      if (chunks.is_shuffled) chunk = unshuffled(chunk);
    } else {
      // The library knows what to do with any other chunk, or says what is wrong with it.
      turn.lock();
      const Shape whole = dataset.shape();
      for (std::size_t axis = 0; axis < whole.size(); ++axis) {
        part.count[axis] = std::min(part.count[axis], whole[axis] - part.start[axis]);
      }
      dataset.read(part, dtype, chunk.data());
    }
    copy_overlap(chunk.data(), part, into, box, size_of(dtype));
  });
}

}  // namespace flowrun::formats
