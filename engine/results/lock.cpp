#include "results/lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <thread>

#include "formats/checksum.hpp"

namespace flowrun::results {
namespace {

namespace fs = std::filesystem;

constexpr const char* owner_name = ".flowrun-owner";

/// After this long without a change, what another host left is taken to be a dead process's.
constexpr std::chrono::minutes foreign_lock_lifetime{2};
constexpr std::chrono::days foreign_staging_lifetime{7};

/// Of one length for all hosts, and fit for a file's name.
std::string host_tag() {
  const std::string checksum = formats::checksum_of_bytes(host_name());
  return '@' + checksum.substr(checksum.find(':') + 1);
}

bool is_older_than(const fs::path& path, std::chrono::seconds age) {
  std::error_code gone;
  const auto changed = fs::last_write_time(path, gone);
  return !gone && fs::file_time_type::clock::now() - changed > age;
}

/// Not open where the file was removed meanwhile, which NFS tells by ESTALE.
formats::Descriptor locked_file(const fs::path& path) {
  formats::Descriptor file(
      open(path.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
  if (file.is_open() && TEMP_FAILURE_RETRY(flock(file.number(), LOCK_EX)) == 0) return file;
  const int code = errno;
  const std::string folder = path.parent_path();
  if (code == ESTALE && (file.is_open() || access(folder.c_str(), W_OK) == 0)) {
    return formats::Descriptor();
  }
  if (!file.is_open()) {
    throw cannot_run("cannot write to the output folder {}: {}", folder,
                     formats::system_message(code));
  }
  throw cannot_run("cannot lock the output folder {}: {}; choose one on a file system with locks",
                   folder, formats::system_message(code));
}

bool is_still_at(const formats::Descriptor& file, const fs::path& path) {
  struct stat opened {};
  struct stat named {};
  return fstat(file.number(), &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

/// Of hosts that sign at once, the first in the file has the lock. On a full disk nobody signs.
bool is_signed_by_another_host(const formats::Descriptor& file) {
  const std::string own = host_tag();
  std::string first = own;
  const auto read_first = [&] { return pread(file.number(), first.data(), first.size(), 0) > 0; };
  if (!read_first() && write(file.number(), own.data(), own.size()) > 0) read_first();
  return first != own;
}

}  // namespace

std::string host_name() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "";
}

void require_folder_or_nothing(const fs::path& folder) {
  std::error_code ignored;
  const fs::file_status status = fs::status(folder, ignored);
  if (fs::exists(status) && !fs::is_directory(status)) {
    throw invalid("the output folder {} is a file; choose another --out", folder.string());
  }
}

FolderLock::FolderLock(const fs::path& folder, const char* name) : path_(folder / name) {
  require_folder_or_nothing(folder);
  std::error_code failure;
  fs::create_directories(folder, failure);
  if (failure) {
    throw cannot_run("cannot make the output folder {}: {}", folder.string(), failure.message());
  }
  while (true) {
    file_ = locked_file(path_);
    // The holder before us removes the file, and then our lock on it keeps nobody out.
    if (!is_still_at(file_, path_)) continue;
    if (!is_signed_by_another_host(file_)) return;
    if (is_older_than(path_, foreign_lock_lifetime)) unlink(path_.c_str());
    file_ = formats::Descriptor();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

FolderLock::~FolderLock() { unlink(path_.c_str()); }

void FolderLock::renew() const { futimens(file_.number(), nullptr); }

std::string owner_suffix() {
  const auto now = fs::file_time_type::clock::now().time_since_epoch().count();
  return fmt::format("{}-{:x}{}", getpid(), static_cast<std::uint64_t>(now), host_tag());
}

formats::Descriptor mark_in_use(const fs::path& staging) {
  return locked_file(staging / owner_name);
}

bool is_abandoned(const fs::path& staging) {
  const fs::path path = staging / owner_name;
  const formats::Descriptor owner(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW));
  if (!owner.is_open()) return errno == ENOENT;
  if (flock(owner.number(), LOCK_EX | LOCK_NB) != 0) return false;
  const std::string name = staging.filename();
  if (name.find('@') == std::string::npos || name.ends_with(host_tag())) return true;
  std::error_code failure;
  for (fs::recursive_directory_iterator entry(staging, failure), end; entry != end;
       entry.increment(failure)) {
    if (!is_older_than(*entry, foreign_staging_lifetime)) return false;
  }
  return !failure;
}

}  // namespace flowrun::results
