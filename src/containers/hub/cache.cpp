#include "containers/hub/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <fstream>
#include <span>
#include <system_error>
#include <thread>

#include "base/error.h"
#include "base/file.h"
#include "base/partial_file.h"

namespace idaten::containers::hub {

namespace fs = std::filesystem;

bool is_hash(std::string_view text, size_t digits) {
  return text.size() == digits &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

FileLock::FileLock(const fs::path& path, const std::function<void()>& poll)
    : descriptor_(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0664)) {
  if (descriptor_ < 0) {
    const std::error_code error(errno, std::generic_category());
    throw fs::filesystem_error("open", path, error);
  }
  ::fchmod(descriptor_, 0664);  // Whatever the umask, so that a group can share the cache.
  try {
    // Any other failure means a file system without locks, which is no reason to refuse to work.
    while (::flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      poll();
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
  } catch (...) {
    ::close(descriptor_);
    throw;
  }
}

FileLock::~FileLock() {
  ::close(descriptor_);
}

Cache::Cache(const fs::path& root, std::string repository) {
  const std::string name = "models--" + repository.replace(repository.find('/'), 1, "--");
  folder_ = root / name;
  locks_ = root / ".locks" / name;
}

fs::path Cache::snapshot(std::string_view commit) const {
  return folder_ / "snapshots" / commit;
}

fs::path Cache::blob(std::string_view hash) const {
  return folder_ / "blobs" / hash;
}

std::optional<std::string> Cache::main_commit() const {
  const fs::path reference = folder_ / "refs" / "main";
  if (std::error_code ignored; !fs::is_regular_file(reference, ignored)) {
    return std::nullopt;
  }
  std::string commit = read_text_file(reference, size_t{1} << 20);
  commit.erase(commit.find_last_not_of(" \r\n") + 1);
  return is_hash(commit, 40) ? std::optional(commit) : std::nullopt;
}

void Cache::set_main_commit(std::string_view commit) const {
  // A cache that is up to date is not written to, so it may be read-only.
  if (main_commit() == commit) {
    return;
  }
  fs::create_directories(folder_ / "refs");
  PartialFile reference(folder_ / "refs" / "main");
  reference.append(std::as_bytes(std::span(commit)));
  reference.commit();
}

std::set<std::string, std::less<>> Cache::files(std::string_view commit) const {
  std::set<std::string, std::less<>> names;
  const fs::path folder = snapshot(commit);
  if (fs::is_directory(folder)) {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
      if (entry.is_regular_file()) {
        names.insert(entry.path().lexically_relative(folder).generic_string());
      }
    }
  }
  return names;
}

bool Cache::is_known_absent(std::string_view commit, std::string_view name) const {
  return fs::exists(folder_ / ".no_exist" / commit / name);
}

void Cache::note_absent(std::string_view commit, std::string_view name) const {
  const fs::path notes = folder_ / ".no_exist" / commit;
  std::error_code ignored;
  fs::create_directories(notes, ignored);
  const std::ofstream empty(notes / name);
}

FileLock Cache::lock(std::string_view hash, const std::function<void()>& poll) const {
  fs::create_directories(blob(hash).parent_path());
  fs::create_directories(locks_);
  return {locks_ / formatted("{}.lock", hash), poll};
}

void Cache::link(std::string_view hash, std::string_view commit, std::string_view name) const {
  const fs::path link = snapshot(commit) / name;
  if (fs::exists(link)) {
    return;
  }
  fs::create_directories(link.parent_path());
  fs::remove(link);  // It may dangle.
  // The link is relative so that the cache can be moved or mounted elsewhere.
  std::error_code error;
  fs::create_symlink(blob(hash).lexically_relative(link.parent_path()), link, error);
  if (error) {
    // On a file system without links, such as exFAT, the snapshot holds the file itself.
    fs::rename(blob(hash), link);
  }
}

}  // namespace idaten::containers::hub
