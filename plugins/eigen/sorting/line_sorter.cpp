#include "sorting/line_sorter.hpp"

#include <dlfcn.h>

#include <array>
#include <random>
#include <vector>

#include "bundles.hpp"

namespace flowrun::eigen {
namespace {

using SortKeys = void (*)(void*, Count, Count);

/// Fewer elements are sorted in less time than Highway takes to load.
constexpr Count worth_vqsort = 1 << 15;
constexpr Count most_buckets = 128;
constexpr Count samples_per_bucket = 512;

void sort_few_keys(void* keys, Count count, Count key_bytes) {
  with_width(key_bytes,
             [&]<class T>(T) { std::sort(static_cast<T*>(keys), static_cast<T*>(keys) + count); });
}

SortKeys load_vqsort() {
  Dl_info self;
  dladdr(reinterpret_cast<void*>(&load_vqsort), &self);
  std::string path = self.dli_fname;
  path.replace(path.rfind('/') + 1, std::string::npos, "eigen-vqsort.so");
  void* module = dlopen(path.c_str(), RTLD_NOW);
  void* function = module == nullptr ? nullptr : dlsym(module, "flowrun_vqsort");
  if (function == nullptr)
    throw sdk::Refused(std::string("eigen cannot load its sort: ") + dlerror());
  return reinterpret_cast<SortKeys>(function);
}

SortKeys key_sort_for(Count total) {
  if (total < worth_vqsort) return sort_few_keys;
  static const SortKeys vqsort = load_vqsort();
  return vqsort;
}

/// For one chunk of the line: the size of each bucket, and later where its next key goes.
using Cursors = std::array<Count, most_buckets>;

void count_buckets(Cursors& sizes, const std::uint8_t* buckets, Count count) {
  for (Count i = 0; i < count; ++i) ++sizes[buckets[i]];
}

void deal_keys(Cursors& next, void* to, const void* keys, const std::uint8_t* buckets, Count count,
               Count key_bytes) {
  with_width(key_bytes, [&]<class T>(T) {
    auto* out = static_cast<T*>(to);
    const auto* in = static_cast<const T*>(keys);
    for (Count i = 0; i < count; ++i) out[next[buckets[i]]++] = in[i];
  });
}

}  // namespace

LineSorter::LineSorter(flowrun_dtype dtype, bool positions, Count total)
    : loops_(loops().keys(dtype)),
      positions_(positions),
      value_width_(width_of(dtype)),
      key_width_(positions ? 2 * std::max<Count>(4, value_width_)
                           : std::max<Count>(2, value_width_)),
      sort_keys_(key_sort_for(total)) {}

void LineSorter::encode(void* keys, const void* values, Count count, Count first,
                        Count step) const {
  if (positions_) return loops_.encode_placed(keys, values, count, first, step);
  loops_.encode(keys, values, count);
}

void LineSorter::decode(void* results, const void* keys, Count count) const {
  (positions_ ? loops_.decode_places : loops_.decode)(results, keys, count);
}

std::byte* LineSorter::place_for_keys(std::byte* out, Count length, Scratch& room) const {
  return key_width_ == result_width() ? out : room.reserve(length * key_width_);
}

void LineSorter::sort(const std::byte* values, std::byte* out, Count length, Scratch& room) const {
  std::byte* keys = place_for_keys(out, length, room);
  encode(keys, values, length, 0, 1);
  sort_keys_(keys, length, key_width_);
  decode(out, keys, length);
}

Scratch LineSorter::choose_splitters(const std::byte* values, Count length, Count buckets) const {
  const Count samples = buckets * samples_per_bucket;
  Scratch keys(samples * key_width_);
  std::mt19937_64 random;
  for (Count i = 0; i < samples; ++i) {
    const auto place = static_cast<Count>(random() % length);
    encode(keys.data() + i * key_width_, values + place * value_width_, 1, place, 0);
  }
  sort_keys_(keys.data(), samples, key_width_);
  copy_strided(keys.data(), 1, keys.data() + samples_per_bucket * key_width_, samples_per_bucket,
               buckets - 1, key_width_);
  return keys;
}

// A sample sort: keys are dealt to buckets of about equal size, and each is sorted by one thread.
void LineSorter::sort_in_parallel(const std::byte* values, std::byte* out, Count length,
                                  Scratch& room, Workers& workers) const {
  const Count cost = 32 * length;
  const Count buckets = std::min(4 * workers.threads_for(cost), most_buckets);
  const Scratch splitters = choose_splitters(values, length, buckets);
  const Classify classify = loops().classify(key_width_);
  std::byte* keys = place_for_keys(out, length, room);

  const Count chunks = 4 * buckets;
  std::vector<Cursors> cursors(chunks);
  const auto for_each_block = [&](const auto& visit) {
    workers.each(chunks, cost, [&](Count chunk) {
      const Scratch block(block_length * key_width_);
      std::array<std::uint8_t, block_length> bucket_of;
      const Count end = length * (chunk + 1) / chunks;
      for (Count start = length * chunk / chunks; start < end; start += block_length) {
        const Count count = std::min(block_length, end - start);
        encode(block.data(), values + start * value_width_, count, start, 1);
        classify(bucket_of.data(), block.data(), count, splitters.data(), buckets - 1);
        visit(cursors[chunk], block.data(), bucket_of.data(), count);
      }
    });
  };

  for_each_block([](Cursors& sizes, const void*, const std::uint8_t* bucket_of, Count count) {
    count_buckets(sizes, bucket_of, count);
  });
  std::vector<Count> starts = {0};
  for (Count bucket = 0, dealt = 0; bucket < buckets; ++bucket) {
    for (Cursors& chunk : cursors) {
      const Count size = std::exchange(chunk[bucket], dealt);
      dealt += size;
    }
    starts.push_back(dealt);
  }
  for_each_block([&](Cursors& next, const void* block, const std::uint8_t* bucket_of, Count count) {
    deal_keys(next, keys, block, bucket_of, count, key_width_);
  });
  workers.each(buckets, cost, [&](Count bucket) {
    const Count start = starts[bucket];
    const Count count = starts[bucket + 1] - start;
    sort_keys_(keys + start * key_width_, count, key_width_);
    decode(out + start * result_width(), keys + start * key_width_, count);
  });
}

}  // namespace flowrun::eigen
