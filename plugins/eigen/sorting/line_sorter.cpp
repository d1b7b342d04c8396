#include "sorting/line_sorter.hpp"

#include <dlfcn.h>

#include <array>
#include <random>
#include <vector>

#include "bundles.hpp"
#include "interpreter/prefetcher.hpp"
#include "sorting/splitters.hpp"

namespace flowrun::eigen {
namespace {

using SortKeys = void (*)(void*, Count, Count);

/// Fewer elements are sorted in less time than Highway takes to load.
constexpr Count worth_vqsort = 1 << 15;
constexpr Count samples_per_bucket = 64;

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

Scratch LineSorter::sorted_sample(const std::byte* values, Count length, Count samples) const {
  Scratch keys(samples * key_width_);
  std::mt19937_64 random;
  for (Count i = 0; i < samples; ++i) {
    const auto place = static_cast<Count>(random() % length);
    encode(keys.data() + i * key_width_, values + place * value_width_, 1, place, 0);
  }
  sort_keys_(keys.data(), samples, key_width_);
  return keys;
}

template <class Key>
std::vector<Count> LineSorter::deal(const std::byte* values, Key* keys, Count length,
                                    Workers& workers) const {
  const Count threads = workers.threads_for(cost_per_key * length);
  const Count buckets = std::min(std::max(4 * threads, length >> 14), most_buckets);
  const Count samples = buckets * samples_per_bucket;
  const Scratch sample = sorted_sample(values, length, samples);
  const Splitters<Key> splitters(std::span(reinterpret_cast<const Key*>(sample.data()), samples),
                                 buckets);

  const Count chunks = 8 * threads;
  std::vector<Cursors> cursors(chunks);
  const auto for_each_key = [&](const auto& visit) {
    workers.each(chunks, cost_per_key * length, [&](Count chunk) {
      std::array<Key, Splitters<Key>::batch> block;
      Prefetcher prefetcher;
      Cursors own = cursors[chunk];
      const Count end = length * (chunk + 1) / chunks;
      for (Count start = length * chunk / chunks; start < end; start += block.size()) {
        const Count count = std::min<Count>(block.size(), end - start);
        encode(block.data(), values + start * value_width_, count, start, 1);
        prefetcher.restart(1);
        prefetcher.add(values + (start + count) * value_width_,
                       std::min(count, end - start - count) * value_width_);
        prefetcher.advance(1);
        splitters.classify(block.data(), count,
                           [&own, visit](Key key, Count bucket) { visit(key, own[bucket]++); });
      }
      cursors[chunk] = own;
    });
  };

  for_each_key([](Key, Count) {});
  std::vector<Count> starts = {0};
  for (Count bucket = 0, dealt = 0; bucket < buckets; ++bucket) {
    for (Cursors& chunk : cursors) dealt += std::exchange(chunk[bucket], Count{dealt});
    starts.push_back(dealt);
  }
  for_each_key([keys](Key key, Count place) {
    __builtin_prefetch(keys + place + 64 / sizeof(Key), 1);
    keys[place] = key;
  });
  return starts;
}

// A sample sort: keys are dealt to buckets of about equal size, and each is sorted by one thread.
void LineSorter::sort_in_parallel(const std::byte* values, std::byte* out, Count length,
                                  Scratch& room, Workers& workers) const {
  std::byte* keys = place_for_keys(out, length, room);
  std::vector<Count> starts;
  with_width(key_width_, [&]<class Key>(Key) {
    starts = deal(values, reinterpret_cast<Key*>(keys), length, workers);
  });
  workers.each(std::ssize(starts) - 1, cost_per_key * length, [&](Count bucket) {
    const Count start = starts[bucket];
    const Count count = starts[bucket + 1] - start;
    sort_keys_(keys + start * key_width_, count, key_width_);
    decode(out + start * result_width(), keys + start * key_width_, count);
  });
}

}  // namespace flowrun::eigen
