#include "formats/io/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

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

}  // namespace

std::string system_message(int code) { return std::generic_category().message(code); }

std::optional<Stamp> stamp_of(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return Stamp{status.st_ino, status.st_size, nanoseconds(status.st_mtim),
               nanoseconds(status.st_ctim)};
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

OutFile::OutFile(std::string path, std::string name)
    : path_(std::move(path)),
      name_(std::move(name)),
      descriptor_(open(path_.c_str(), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) {
  if (!descriptor_.is_open()) throw failure(system_message(errno));
}

void OutFile::write_at(std::int64_t offset, const void* data, std::int64_t bytes) const {
  for (std::int64_t done = 0; done < bytes;) {
    const ssize_t put = pwrite(descriptor(), static_cast<const std::byte*>(data) + done,
                               static_cast<std::size_t>(bytes - done), offset + done);
    if (put < 0 && errno != EINTR) throw failure(system_message(errno));
    done += std::max<ssize_t>(put, 0);
  }
}

void OutFile::append(std::string_view bytes) {
  write_at(appended_, bytes.data(), std::ssize(bytes));
  appended_ += std::ssize(bytes);
}

void OutFile::close() {
  // A network file system may report a full disk only now.
  if (::close(descriptor_.release()) != 0) throw failure(system_message(errno));
}

Error OutFile::failure(std::string_view cause) const {
  return cannot_run("cannot write {}: {}", name_, cause);
}

}  // namespace flowrun::formats
