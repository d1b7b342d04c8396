#include "core/host_memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <list>
#include <mutex>
#include <new>

namespace flowrun {
namespace {

constexpr std::size_t huge_page = std::size_t{2} << 20;
constexpr std::align_val_t block_alignment{128};

/// Mapped directly, so that freeing gives the memory back and huge pages make first touch cheap.
class Mapping {
 public:
  explicit Mapping(std::size_t bytes)
      : size(bytes),
        start_(mmap(nullptr, size + huge_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
                    -1, 0)) {
    if (start_ == MAP_FAILED) throw std::bad_alloc();
    void* aligned = start_;
    std::size_t room = size + huge_page;
    data = static_cast<std::byte*>(std::align(huge_page, size, aligned, room));
    madvise(data, size, MADV_HUGEPAGE);
  }
  ~Mapping() { munmap(start_, size + huge_page); }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  std::size_t size;
  std::byte* data = nullptr;

 private:
  void* start_;
};

class Mappings {
 public:
  HostBlock lend(std::size_t size) {
    std::list<Mapping> surplus;  // unmapped after the lock is released
    const std::lock_guard lock(mutex_);
    auto found = std::ranges::find(spare_, size, &Mapping::size);
    if (found == spare_.end()) {
      while (!spare_.empty() && bytes_ + size > limit_) retire(spare_, spare_.begin(), surplus);
      found = spare_.emplace(spare_.end(), size);
      bytes_ += size;
    }
    lent_.splice(lent_.end(), spare_, found);
    return {found->data, [this, found](std::byte*) { take_back(found); }};
  }

  void keep_for_reuse(std::size_t bytes) {
    std::list<Mapping> surplus;
    const std::lock_guard lock(mutex_);
    while (!spare_.empty()) retire(spare_, spare_.begin(), surplus);
    limit_ = bytes == 0 ? 0 : bytes_ + bytes;
  }

 private:
  using Place = std::list<Mapping>::iterator;

  void take_back(Place mapping) {
    std::list<Mapping> surplus;
    const std::lock_guard lock(mutex_);
    if (bytes_ <= limit_) {
      spare_.splice(spare_.end(), lent_, mapping);
    } else {
      retire(lent_, mapping, surplus);
    }
  }

  void retire(std::list<Mapping>& from, Place mapping, std::list<Mapping>& surplus) {
    bytes_ -= mapping->size;
    surplus.splice(surplus.end(), from, mapping);
  }

  std::recursive_mutex mutex_;  ///< a HostBlock that cannot be made calls its deleter
  std::list<Mapping> lent_;
  std::list<Mapping> spare_;  ///< the oldest first
  std::size_t bytes_ = 0;     ///< of both
  std::size_t limit_ = 0;
};

/// Never destroyed, so that an array may outlive main.
Mappings& mappings() {
  static auto* const all = new Mappings;
  return *all;
}

}  // namespace

HostBlock allocate_host(std::int64_t bytes) {
  const auto size = static_cast<std::size_t>(bytes);
  if (size >= huge_page) return mappings().lend(size);
  return {static_cast<std::byte*>(::operator new(size, block_alignment)),
          [](std::byte* block) { ::operator delete(block, block_alignment); }};
}

BlockReuse::BlockReuse(std::int64_t bytes) {
  mappings().keep_for_reuse(static_cast<std::size_t>(std::max<std::int64_t>(bytes, 0)));
}

BlockReuse::~BlockReuse() { mappings().keep_for_reuse(0); }

}  // namespace flowrun
