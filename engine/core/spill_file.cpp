#include "core/spill_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <utility>

#include "core/error.hpp"

namespace flowrun {
namespace {

std::string spill_folder() {
  const char* named = std::getenv("TMPDIR");
  return named != nullptr && *named != '\0' ? named : "/var/tmp";
}

Error spill_failure() {
  return cannot_run(
      "a temporary file in {} failed: {}; set TMPDIR to a disk with room, or raise "
      "--memory",
      spill_folder(), std::strerror(errno));
}

/// `transfer` is pread or pwrite.
template <class Transfer>
void transfer_slab(Transfer transfer, int file, const Shape& shape, const Slab& slab,
                   const HostArray& part) {
  const Shape parts = shape.empty() ? Shape{1, 1, 1} : around_axis(shape, slab.axis);
  const std::int64_t row = parts[2] * size_of(part.dtype());
  std::byte* memory = part.data();
  for (std::int64_t outer = 0; outer < parts[0]; ++outer) {
    std::int64_t place = (outer * parts[1] + slab.start) * row;
    for (std::int64_t left = slab.count * row; left > 0;) {
      const ssize_t done = transfer(file, memory, static_cast<std::size_t>(left), place);
      if (done < 0 && errno == EINTR) continue;
      if (done <= 0) throw spill_failure();
      memory += done;
      place += done;
      left -= done;
    }
  }
}

}  // namespace

std::int64_t SpillFile::room() {
  std::error_code unknown;
  const auto space = std::filesystem::space(spill_folder(), unknown);
  const bool is_usable = !unknown && access(spill_folder().c_str(), W_OK) == 0;
  return is_usable ? static_cast<std::int64_t>(space.available) : 0;
}

void SpillFile::read(const Slab& slab, const HostArray& into) const {
  transfer_slab(pread, file_, type_.shape, slab, into);
}

void SpillFile::write(const Shape& shape, const Slab& slab, const HostArray& part) {
  std::unique_lock lock(mutex_);
  if (file_ < 0) {
    std::string path = spill_folder() + "/flowrun-XXXXXX";
    file_ = mkostemp(path.data(), O_CLOEXEC);
    if (file_ < 0) throw spill_failure();
    unlink(path.c_str());
  }
  lock.unlock();
  transfer_slab(pwrite, file_, shape, slab, part);
}

void SpillFile::close() {
  if (file_ >= 0) ::close(std::exchange(file_, -1));
}

void GrowingArray::append(const HostArray& elements) {
  const DType dtype = held_.dtype();
  const std::int64_t count = elements.type().count();
  const std::int64_t needed = size_ + count;
  if (count == 0) return;
  if (!file_ && needed * size_of(dtype) > most_held_bytes_) {
    file_ = std::make_shared<SpillFile>(held_.type());
    file_->write({size_}, {0, 0, size_}, held_);
    held_ = HostArray({dtype, {0}});
  }
  if (file_) {
    file_->write({needed}, {0, size_, count}, elements);
  } else {
    if (needed > held_.type().count()) {
      const HostArray larger(
          {dtype, {std::clamp(2 * size_, needed, most_held_bytes_ / size_of(dtype))}});
      if (size_ > 0) std::memcpy(larger.data(), held_.data(), size_ * size_of(dtype));
      held_ = larger;
    }
    std::memcpy(held_.data() + size_ * size_of(dtype), elements.data(), elements.type().bytes());
  }
  size_ = needed;
}

void GrowingArray::adopt(const HostArray& elements) {
  if (size_ > 0 || file_ || elements.type().bytes() > most_held_bytes_) {
    append(elements);
    return;
  }
  held_ = elements;
  size_ = elements.type().count();
}

void GrowingArray::take(std::int64_t first_row, std::span<const HostArray> rows) {
  const std::int64_t count = whole_slab(rows[0].shape()).count;
  if (count == 0) return;
  size_ = first_row * (rows[0].type().count() / count);
  append(rows[0]);
}

StoredArray GrowingArray::finish(Shape shape) const {
  ArrayType type{held_.dtype(), std::move(shape)};
  if (!file_) return {HostArray(std::move(type), held_.block(), held_.offset())};
  file_->set_type(std::move(type));
  return {.file = file_};
}

}  // namespace flowrun
