// Arrays in temporary files, for those that are too large to keep and too costly to compute again.
#pragma once

#include <memory>
#include <mutex>

#include "core/streams.hpp"

namespace flowrun {

/// The file is in $TMPDIR, or else in /var/tmp, which unlike /tmp is on a disk. It is made at the
/// first write and has no name, so only this process can read it and no kill leaves it behind.
class SpillFile final : public ArraySource {
 public:
  explicit SpillFile(ArrayType type) : type_(std::move(type)) {}
  ~SpillFile() override { close(); }
  SpillFile(const SpillFile&) = delete;
  SpillFile& operator=(const SpillFile&) = delete;

  /// The bytes that the folder has free, or 0 where nothing can be written there.
  static std::int64_t room();

  [[nodiscard]] const ArrayType& type() const override { return type_; }
  void read(const Slab& slab, const HostArray& into) const override;
  /// It streams as a glob does, since it may hold any number of frames.
  [[nodiscard]] bool is_file_stack() const override { return true; }
  /// The slab is one of the array seen in `shape`. Several threads may call at once.
  void write(const Shape& shape, const Slab& slab, const HostArray& part);
  /// For a file whose size was not known when it was begun.
  void set_type(ArrayType type) { type_ = std::move(type); }
  /// Frees its space.
  void close();

 private:
  ArrayType type_;
  std::mutex mutex_;
  int file_ = -1;
};

/// An array in memory, or else in a file.
struct StoredArray {
  HostArray held;
  std::shared_ptr<const ArraySource> file;

  [[nodiscard]] const ArrayType& type() const { return file ? file->type() : held.type(); }
};

/// Elements of a number that is not known beforehand. They move to a SpillFile where they outgrow
/// their share of memory.
class GrowingArray final : public Sink {
 public:
  GrowingArray(DType dtype, std::int64_t most_held_bytes)
      : held_({dtype, {0}}), most_held_bytes_(most_held_bytes) {}

  [[nodiscard]] std::int64_t size() const { return size_; }
  /// Copies the elements.
  void append(const HostArray& elements);
  /// The same for elements that nobody will change, so that the first ones need no copy.
  void adopt(const HostArray& elements);
  /// Drops whatever it has from that row on, so a run may begin again.
  void take(std::int64_t first_row, std::span<const HostArray> rows) override;

  /// The shape has size() elements.
  [[nodiscard]] StoredArray finish(Shape shape) const;

 private:
  HostArray held_;
  std::shared_ptr<SpillFile> file_;
  std::int64_t size_ = 0;
  std::int64_t most_held_bytes_;
};

}  // namespace flowrun
