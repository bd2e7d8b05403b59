#include "tools/drill/folder_watch.hpp"

#include <sys/ioctl.h>
#include <sys/stat.h>

#include <system_error>

namespace fermata::tools {
namespace {

constexpr std::uint32_t kChangeEvents =
    IN_CREATE | IN_MODIFY | IN_CLOSE_WRITE | IN_MOVE | IN_DELETE;
/// A file that is mapped into memory is closed, but never read.
constexpr std::uint32_t kReadEvents = IN_ACCESS | IN_CLOSE_NOWRITE;

[[noreturn]] void failToWatch() {
  throw std::system_error(errno, std::generic_category(),
                          "cannot watch the job's folder; see the limits in /proc/sys/fs/inotify");
}

bool isLink(const Path& path) {
  struct stat status {};
  return ::lstat(path.c_str(), &status) == 0 && (!S_ISREG(status.st_mode) || status.st_nlink > 1);
}

}  // namespace

FolderWatch::FolderWatch(Path folder, bool withReads)
    : folder_(std::move(folder)),
      mask_(kChangeEvents | (withReads ? kReadEvents : 0) | IN_DONT_FOLLOW | IN_EXCL_UNLINK),
      inotify_(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {
  if (inotify_.get() < 0) failToWatch();
  watchBelow(folder_.parent_path(), /*reportFiles=*/false);
}

std::vector<JobEvent> FolderWatch::take() {
  int queued = 0;  // Taking only these keeps a flood of events from holding up the caller.
  ::ioctl(inotify_.get(), FIONREAD, &queued);
  std::vector<char> buffer(queued);
  const ssize_t size = queued > 0 ? ::read(inotify_.get(), buffer.data(), buffer.size()) : 0;
  for (ssize_t at = 0; at < size;) {
    const auto& raw = *reinterpret_cast<const inotify_event*>(&buffer.at(at));
    at += static_cast<ssize_t>(sizeof raw + raw.len);
    if (raw.len > 0 && watched_.contains(raw.wd)) translate(raw);
    if ((raw.mask & IN_IGNORED) != 0) watched_.erase(raw.wd);
  }
  std::erase_if(events_, [](const JobEvent& event) { return isLog(event.subject); });
  return std::exchange(events_, {});
}

/// A folder that was renamed keeps its watch, which this gives the new path.
void FolderWatch::watchBelow(const Path& folder, bool reportFiles) {
  namespace fs = std::filesystem;
  const int watch = ::inotify_add_watch(inotify_.get(), folder.c_str(), mask_);
  if (watch < 0 && errno == ENOSPC) failToWatch();
  if (watch < 0) return;
  watched_[watch] = folder;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (entry->is_directory(error) && !entry->is_symlink(error)) {
      watchBelow(*entry, reportFiles);
    } else if (reportFiles) {
      add(Activity::Closed, *entry).wasFound = true;
    }
  }
}

void FolderWatch::translate(const inotify_event& raw) {
  const Path path = watched_[raw.wd] / static_cast<const char*>(raw.name);
  const bool isFolder = (raw.mask & IN_ISDIR) != 0;
  if ((raw.mask & IN_MOVED_FROM) != 0) {
    movedFrom_ = path;
    moveCookie_ = raw.cookie;
  } else if ((raw.mask & IN_MOVED_TO) != 0) {
    JobEvent& event = add(Activity::Renamed, path);
    event.isFolder = isFolder;
    if (raw.cookie == moveCookie_) event.renamedFrom = movedFrom_.lexically_relative(folder_);
    writing_.erase(movedFrom_);
    if (isFolder) watchBelow(path, /*reportFiles=*/false);
  } else if ((raw.mask & IN_DELETE) != 0) {
    add(Activity::Removed, path).isFolder = isFolder;
    writing_.erase(path);
  } else if (!isFolder) {
    translateFileEvent(raw.mask, path);
  } else if ((raw.mask & IN_CREATE) != 0) {
    add(Activity::Began, path).isFolder = true;
    watchBelow(path, /*reportFiles=*/true);
  }
}

void FolderWatch::translateFileEvent(std::uint32_t mask, const Path& path) {
  if ((mask & kReadEvents) != 0) {
    if (read_.insert(path).second) add(Activity::Read, path);
  } else if ((mask & IN_CLOSE_WRITE) != 0) {
    writing_.erase(path);
    add(Activity::Closed, path);
  } else if ((mask & IN_CREATE) != 0 && isLink(path)) {
    add(Activity::Renamed, path);
  } else {
    add(writing_.insert(path).second ? Activity::Began : Activity::Wrote, path);
  }
}

JobEvent& FolderWatch::add(Activity activity, const Path& path) {
  return events_.emplace_back(JobEvent{activity, path.lexically_relative(folder_)});
}

}  // namespace fermata::tools
