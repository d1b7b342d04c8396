#include "results/lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace flowrun::results {
namespace {

constexpr const char* owner_name = ".flowrun-owner";

formats::Descriptor locked_file(const std::filesystem::path& path) {
  formats::Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
  const std::string folder = path.parent_path();
  if (!file.is_open()) {
    const int code = errno;
    throw cannot_run("cannot write to the output folder {}: {}", folder,
                     formats::system_message(code));
  }
  while (flock(file.number(), LOCK_EX) != 0) {
    if (const int code = errno; code != EINTR) {
      throw cannot_run(
          "cannot lock the output folder {}: {}; choose one on a file system with locks", folder,
          formats::system_message(code));
    }
  }
  return file;
}

bool is_still_at(const formats::Descriptor& file, const std::filesystem::path& path) {
  struct stat opened {};
  struct stat named {};
  return fstat(file.number(), &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

}  // namespace

FolderLock::FolderLock(const std::filesystem::path& folder) : path_(folder / ".flowrun-lock") {
  // The holder before us removes the file, and then our lock on it keeps nobody out.
  do {
    file_ = locked_file(path_);
  } while (!is_still_at(file_, path_));
}

FolderLock::~FolderLock() { unlink(path_.c_str()); }

formats::Descriptor claim(const std::filesystem::path& staging) {
  return locked_file(staging / owner_name);
}

bool is_abandoned(const std::filesystem::path& staging) {
  const auto path = staging / owner_name;
  const formats::Descriptor owner(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW));
  return owner.is_open() ? flock(owner.number(), LOCK_EX | LOCK_NB) == 0 : errno == ENOENT;
}

}  // namespace flowrun::results
