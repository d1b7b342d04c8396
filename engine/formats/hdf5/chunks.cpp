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

/// Where one of the touched chunks starts, counting them in row-major order.
Shape chunk_start(const Box& touched, const Shape& chunk, std::int64_t number) {
  Shape start = touched.start;
  for (std::size_t axis = start.size(); axis-- > 0; number /= touched.count[axis])
    start[axis] = (start[axis] + number % touched.count[axis]) * chunk[axis];
  return start;
}

}  // namespace

void read_chunks(const Dataset& dataset, const Chunks& chunks, DType dtype, const Box& box,
                 std::byte* into) {
  const Box touched = blocks_touched(box, chunks.shape);
  if (!chunks.is_plain_gzip) {
    const auto turn = enter_hdf5();
    for (std::int64_t number = 0; chunks.are_all_written && number < touched.elements(); ++number)
      dataset.find_chunk(chunks, chunk_start(touched, chunks.shape, number));
    dataset.read(box, dtype, into);
    return;
  }
  for_each_piece(touched.elements(), [&](std::int64_t number) {
    Box part{chunk_start(touched, chunks.shape, number), chunks.shape};
    auto turn = enter_hdf5();
    const std::optional<std::string> stream = dataset.stored_chunk(chunks, part.start);
    turn.unlock();
    HostArray chunk({dtype, chunks.shape});
    if (stream &&
        inflate_into(*stream, chunk.data(), chunk.type().bytes()) == chunk.type().bytes()) {
      if (chunks.is_shuffled) chunk = unshuffled(chunk);
    } else if (stream && std::ssize(*stream) != chunk.type().bytes()) {
      throw dataset.corrupt(fmt::format("the chunk at {} cannot be unpacked", to_text(part.start)));
    } else {
      // It was never written, or is stored unfiltered, as one at the edge may be.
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
