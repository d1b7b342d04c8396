#include "formats/io/file.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/mman.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <set>
#include <system_error>

#include "formats/checksum.hpp"
#include "formats/io/parallel.hpp"

namespace flowrun::formats {
namespace {

std::int64_t nanoseconds(const timespec& time) {
  // Unsigned, because a date centuries away may wrap; stamps are only compared.
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000U +
                                   static_cast<std::uint64_t>(time.tv_nsec));
}

Error failed_read(const std::string& path, int code) {
  const bool machine_at_fault = code == EMFILE || code == ENFILE || code == ENOMEM;
  const Error error = unreadable(path, "{}", system_message(code));
  return machine_at_fault ? cannot_run("{}", error.what()) : error;
}

Stamp stamp_from(const struct stat& status) {
  return {status.st_ino, status.st_size, nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
}

/// Calls `visit(key, status)` for each file and folder in a store. Links are followed, but to each
/// folder only once.
template <class Visit>
void walk_store(const std::string& path, std::error_code& failure, Visit visit) {
  std::set<std::pair<dev_t, ino_t>> seen;
  for (std::vector<std::filesystem::path> keys{""}; !keys.empty() && !failure;) {
    const std::filesystem::path key = std::move(keys.back());
    keys.pop_back();
    struct stat status {};
    if (stat((path / key).c_str(), &status) != 0) continue;
    visit(key.native(), status);
    if (!S_ISDIR(status.st_mode) || !seen.emplace(status.st_dev, status.st_ino).second) continue;
    for (std::filesystem::directory_iterator entry(path / key, failure), end; entry != end;
         entry.increment(failure)) {
      keys.push_back(key / entry->path().filename());
    }
  }
}

bool is_in_memory(int descriptor) {
  struct statfs system {};
  return fstatfs(descriptor, &system) == 0 && system.f_type == TMPFS_MAGIC;
}

constexpr std::int64_t huge_page_bytes = 2 << 20;

/// The huge pages of a file in memory that some bytes touch. Several threads can fill them at once.
class MappedPart {
 public:
  MappedPart(int descriptor, std::int64_t offset, std::int64_t bytes)
      : start_(offset - offset % huge_page_bytes), size_(span_of(offset, bytes)) {
    // Addresses must be aligned as the places in the file are.
    std::size_t room = size_ + huge_page_bytes;
    void* aligned = reserved_ = mmap(nullptr, room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (reserved_ == MAP_FAILED) return;
    memory_ = mmap(std::align(huge_page_bytes, size_, aligned, room), size_, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_FIXED, descriptor, start_);
  }
  ~MappedPart() {
    if (reserved_ != MAP_FAILED) munmap(reserved_, size_ + huge_page_bytes);
  }
  MappedPart(const MappedPart&) = delete;
  MappedPart& operator=(const MappedPart&) = delete;

  /// Asks for huge pages where the bytes fill most of one, since threads that add small pages to
  /// one file mostly wait for each other. The kernel makes them only around a page that exists.
  void prefer_huge_pages(std::int64_t offset, std::int64_t bytes) const {
    const auto nearest = [](std::int64_t at) {
      return (at + huge_page_bytes / 2) / huge_page_bytes * huge_page_bytes;
    };
    const std::int64_t first = nearest(offset);
    const std::int64_t end = nearest(offset + bytes);
    for (std::int64_t page = first; page < end; page += huge_page_bytes)
      advise(page, 1, MADV_POPULATE_WRITE);
    advise(first, end - first, MADV_COLLAPSE);
  }

  /// False where the pages cannot be had. Asking for them first turns a full file system into that,
  /// where touching them would raise SIGBUS.
  [[nodiscard]] bool put(std::int64_t offset, std::string_view bytes) const {
    if (!advise(offset, std::ssize(bytes), MADV_POPULATE_WRITE)) return false;
    std::memcpy(static_cast<char*>(memory_) + (offset - start_), bytes.data(), bytes.size());
    advise(offset, std::ssize(bytes), MADV_DONTNEED);
    return true;
  }

 private:
  static std::size_t span_of(std::int64_t offset, std::int64_t bytes) {
    return static_cast<std::size_t>(((offset % huge_page_bytes + bytes - 1) / huge_page_bytes + 1) *
                                    huge_page_bytes);
  }

  bool advise(std::int64_t offset, std::int64_t bytes, int advice) const {
    const std::int64_t before = offset % sysconf(_SC_PAGESIZE);
    return memory_ != MAP_FAILED &&
           madvise(static_cast<char*>(memory_) + (offset - before - start_),
                   static_cast<std::size_t>(before + bytes), advice) == 0;
  }

  std::int64_t start_;
  std::size_t size_;
  void* reserved_ = MAP_FAILED;
  void* memory_ = MAP_FAILED;
};

/// Bytes for one place of a file, cut at the multiples of `length` there.
struct FilePieces {
  std::int64_t offset;
  std::string_view bytes;
  std::int64_t length;

  [[nodiscard]] std::int64_t count() const {
    return (offset % length + std::ssize(bytes) + length - 1) / length;
  }
  [[nodiscard]] std::pair<std::int64_t, std::string_view> operator[](std::int64_t piece) const {
    const std::int64_t end = (offset / length + piece + 1) * length;
    const std::int64_t start = std::max(offset, end - length);
    return {start, bytes.substr(static_cast<std::size_t>(start - offset),
                                static_cast<std::size_t>(end - start))};
  }
  /// For the checksum: as much as these bytes take, so that 16 such writes can be under way.
  [[nodiscard]] std::int64_t room() const {
    return std::clamp<std::int64_t>(std::ssize(bytes), 1 << 20, 64 << 20);
  }
};

}  // namespace

std::string system_message(int code) { return std::generic_category().message(code); }

std::optional<Stamp> stamp_of(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  Stamp stamp = stamp_from(status);
  if (!S_ISDIR(status.st_mode) || !is_store(path)) return stamp;
  // A folder's times tell of a file that has gone. A sum shows any change of a time, even back.
  stamp = {.inode = stamp.inode};
  std::error_code left_to_the_reader;
  walk_store(path, left_to_the_reader, [&](const std::string& /*key*/, const struct stat& entry) {
    const Stamp own = stamp_from(entry);
    if (!S_ISDIR(entry.st_mode)) stamp.size += own.size;
    __builtin_add_overflow(stamp.modified_ns, own.modified_ns, &stamp.modified_ns);
    stamp.changed_ns = std::max(stamp.changed_ns, own.changed_ns);
  });
  return stamp;
}

bool is_store(const std::string& path) {
  const auto has = [&](const char* name) { return access((path + name).c_str(), F_OK) == 0; };
  return !path.empty() && has("/.") && (has("/zarr.json") || has("/.zarray") || has("/.zgroup"));
}

std::vector<std::string> files_of_store(const std::string& path) {
  std::vector<std::string> keys;
  std::error_code failure;
  walk_store(path, failure, [&](const std::string& key, const struct stat& status) {
    if (S_ISREG(status.st_mode)) keys.push_back(key);
  });
  if (failure) throw failed_read(path, failure.value());
  return keys;
}

Error changed_during_run(const std::string& path) {
  return invalid("{} was changed or removed during the run; run again once it is complete", path);
}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(number_, other.number_);
  return *this;
}

Descriptor::~Descriptor() {
  if (is_open()) ::close(number_);
}

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
InFile::InFile(std::string path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status {};
  if (!descriptor_.is_open() || fstat(descriptor(), &status) != 0) throw failed_read(path_, errno);
  if (S_ISDIR(status.st_mode)) {
    throw unreadable(path_, "it is a folder; name its files with a glob such as {}/*.tif", path_);
  }
  if (!S_ISREG(status.st_mode)) throw unreadable(path_, "it is not a regular file");
  size_ = status.st_size;
}

void InFile::read(std::int64_t offset, std::int64_t bytes, void* into) const {
  for (std::int64_t done = 0; done < bytes;) {
    const ssize_t got = pread(descriptor(), static_cast<std::byte*>(into) + done,
                              static_cast<std::size_t>(bytes - done), offset + done);
    if (got == 0) throw unreadable(path_, "it is truncated at {} bytes", offset + done);
    if (got < 0 && errno != EINTR) throw failed_read(path_, errno);
    done += std::max<ssize_t>(got, 0);
  }
}

std::string InFile::text(std::int64_t offset, std::int64_t bytes) const {
  bytes = std::max<std::int64_t>(0, std::min(bytes, size_ - offset));
  std::string content(static_cast<std::size_t>(bytes), '\0');
  read(offset, bytes, content.data());
  return content;
}

void InFile::require_size(std::int64_t promised) const {
  if (promised > size_) {
    throw unreadable(path_, "it is truncated: its header promises {} bytes, and it holds {}",
                     promised, size_);
  }
}

/// A lock that six threads can hold. More of them fill one file no sooner, and only take the cores
/// from other work.
class Fillers {
 public:
  void lock() {
    std::unique_lock held(guard_);
    freed_.wait(held, [&] { return places_ > 0; });
    --places_;
  }
  bool try_lock() {
    const std::lock_guard held(guard_);
    return places_ > 0 && places_-- > 0;
  }
  void unlock() {
    const std::lock_guard held(guard_);
    ++places_;
    freed_.notify_one();
  }

 private:
  std::mutex guard_;
  std::condition_variable freed_;
  int places_ = 6;
};

struct OutFile::Shared {
  RunningChecksum checksum;
  std::mutex write_turn;
  Fillers fillers;
};

OutFile::OutFile(std::string path, std::string name)
    : path_(std::move(path)), name_(std::move(name)), shared_(std::make_shared<Shared>()) {
  descriptor_ = Descriptor(open(path_.c_str(), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!descriptor_.is_open()) throw failure(system_message(errno));
}

void OutFile::put(std::int64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t taken = pwrite(descriptor(), bytes.data(), bytes.size(), offset);
    if (taken < 0 && errno != EINTR) throw failure(system_message(errno));
    offset += std::max<ssize_t>(taken, 0);
    bytes.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(taken, 0)));
  }
}

void OutFile::write_at(std::int64_t offset, const void* data, std::int64_t bytes) const {
  constexpr std::int64_t fits_the_cache = 512 << 10;
  constexpr std::int64_t large_write = 1 << 20;
  // Smaller files tend to come in numbers, and a thread for each shares no lock with the others.
  constexpr std::int64_t large_file = 40 << 20;
  const FilePieces pieces{
      offset, {static_cast<const char*>(data), static_cast<std::size_t>(bytes)}, fits_the_cache};
  if (bytes >= 2 * huge_page_bytes && offset + bytes >= large_file && is_in_memory(descriptor()))
    return put_on_all_cores(offset, pieces.bytes);
  for (std::int64_t number = 0; number < pieces.count(); ++number) {
    const auto [start, piece] = pieces[number];
    put(start, piece);
    shared_->checksum.add(start, piece, pieces.room());
  }
  // The disk starts now, and not only when the results are published.
  if (bytes >= large_write) sync_file_range(descriptor(), offset, bytes, SYNC_FILE_RANGE_WRITE);
}

// The kernel lets one thread at a time write to a file. That is quick enough for a disk but not for
// memory, so the other threads go through a mapping meanwhile.
void OutFile::put_on_all_cores(std::int64_t offset, std::string_view bytes) const {
  // Each request for huge pages interrupts every core, so a run has several of them.
  const FilePieces runs{offset, bytes, 8 * huge_page_bytes};
  // Unlike ftruncate, this cannot cut off what another thread has written beyond.
  put(offset + std::ssize(bytes) - 1, bytes.substr(bytes.size() - 1));
  const MappedPart mapped(descriptor(), offset, std::ssize(bytes));
  std::atomic<std::int64_t> next = 0;
  const auto fill = [&](std::int64_t thread) {
    // One thread waits for its place, and the others join only where there is one.
    const auto place = thread == 0 ? std::unique_lock(shared_->fillers)
                                   : std::unique_lock(shared_->fillers, std::try_to_lock);
    if (!place) return;
    for (std::int64_t run = next++; run < runs.count(); run = next++) {
      const FilePieces pieces{runs[run].first, runs[run].second, huge_page_bytes};
      mapped.prefer_huge_pages(pieces.offset, std::ssize(pieces.bytes));
      for (std::int64_t number = 0; number < pieces.count(); ++number) {
        const auto [start, piece] = pieces[number];
        shared_->checksum.add(start, piece, runs.room());
        const std::unique_lock turn(shared_->write_turn, std::try_to_lock);
        if (turn || !mapped.put(start, piece)) put(start, piece);
      }
    }
  };
  for_each_piece(runs.count(), fill, std::ssize(bytes));
}

void OutFile::append(std::string_view bytes) {
  write_at(appended_, bytes.data(), std::ssize(bytes));
  appended_ += std::ssize(bytes);
}

void OutFile::close() {
  // A network file system may report a full disk only now.
  if (::close(descriptor_.release()) != 0) throw failure(system_message(errno));
}

std::string OutFile::checksum() const try {
  return shared_->checksum.finish(path_);
} catch (const Error& error) {
  throw failure(error.what());
}

Error OutFile::failure(std::string_view cause) const {
  return cannot_run("cannot write {}: {}", name_, cause);
}

struct OutStore::Shared {
  std::mutex guard;
  std::map<std::string, std::string> checksums;
};

OutStore::OutStore(std::string path, std::string name)
    : path_(std::move(path)), name_(std::move(name)), shared_(std::make_shared<Shared>()) {}

void OutStore::add(const std::string& key, std::string_view bytes) const {
  const std::filesystem::path path = path_ + '/' + key;
  std::error_code failure;
  std::filesystem::create_directories(path.parent_path(), failure);
  if (failure) throw cannot_run("cannot write {}: {}", name_, failure.message());
  OutFile file(path, name_);
  file.append(bytes);
  file.close();
  std::string checksum = file.checksum();
  const std::lock_guard lock(shared_->guard);
  shared_->checksums[key] = std::move(checksum);
}

std::string OutStore::checksum() const { return checksum_of_store(shared_->checksums); }

TemporaryFile::TemporaryFile(const std::string& name) {
  const char* chosen = std::getenv("TMPDIR");
  const std::string folder = chosen == nullptr || *chosen == '\0' ? "/tmp" : chosen;
  const std::string title = fmt::format("{} in {}, the folder of TMPDIR", name, folder);
  std::string path = folder + "/flowrun-XXXXXX";
  const Descriptor made(mkostemp(path.data(), O_CLOEXEC));
  if (!made.is_open()) throw cannot_run("cannot write {}: {}", title, system_message(errno));
  file_.emplace(path, title);
  unlink(path.c_str());
}

}  // namespace flowrun::formats
