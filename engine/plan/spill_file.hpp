// An array in a temporary file, for one that is too large to keep and too costly to compute again.
#pragma once

#include <mutex>

#include "core/streams.hpp"

namespace flowrun::plan {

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
  /// The slab is one of the array seen in `shape`. Several threads may call at once.
  void write(const Shape& shape, const Slab& slab, const HostArray& part);
  /// Frees its space.
  void close();

 private:
  ArrayType type_;
  std::mutex mutex_;
  int file_ = -1;
};

}  // namespace flowrun::plan
