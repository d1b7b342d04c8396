// The module eigen-vqsort.so: Highway's vectorised quicksort, for unsigned keys.
#include <hwy/contrib/sort/vqsort.h>

#include <cstdint>

extern "C" [[gnu::visibility("default")]] void flowrun_vqsort(void* keys, std::int64_t count,
                                                              std::int64_t key_bytes) {
  static thread_local const hwy::Sorter sorter;
  const auto size = static_cast<std::size_t>(count);
  switch (key_bytes) {
    case 2: return sorter(static_cast<std::uint16_t*>(keys), size, hwy::SortAscending());
    case 4: return sorter(static_cast<std::uint32_t*>(keys), size, hwy::SortAscending());
    case 8: return sorter(static_cast<std::uint64_t*>(keys), size, hwy::SortAscending());
    default: return sorter(static_cast<hwy::uint128_t*>(keys), size, hwy::SortAscending());
  }
}
