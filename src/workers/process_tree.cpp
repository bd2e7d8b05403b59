#include "workers/process_tree.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <cstdio>
#include "base/descriptor.hpp"

namespace fermata::detail {
namespace {

template <class Number>
Number leadingNumber(std::string_view text) {
  Number number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

/// Parses /proc/ID/stat, which is "ID (NAME) STATE PARENT GROUP ...". For a process that is gone,
/// all numbers are 0.
class ProcessStatus {
 public:
  explicit ProcessStatus(pid_t id) {
    std::snprintf(buffer_.data(), buffer_.size(), "/proc/%d/stat", id);
    const Descriptor file(::open(buffer_.data(), O_RDONLY | O_CLOEXEC));
    const ssize_t size = ::read(file.get(), buffer_.data(), buffer_.size());
    text_ = {buffer_.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
  }

  std::string_view name() const {
    return text_.substr(0, text_.rfind(')')).substr(text_.find('(') + 1);
  }
  /// A zombie with several threads is still alive, because only its first thread has ended.
  bool isDead() const { return field(3).starts_with('Z') && leadingNumber<int>(field(20)) <= 1; }
  bool isSuspended() const { return field(3).starts_with('T'); }
  pid_t parent() const { return leadingNumber<pid_t>(field(4)); }
  pid_t group() const { return leadingNumber<pid_t>(field(5)); }
  std::uint64_t started() const { return leadingNumber<std::uint64_t>(field(22)); }
  std::uint64_t blocked() const { return leadingNumber<std::uint64_t>(field(32)); }
  std::uint64_t caught() const { return leadingNumber<std::uint64_t>(field(34)); }

 private:
  /// Returns the text from that field on. Fields are numbered as in proc(5).
  std::string_view field(int number) const {
    std::string_view rest = text_.substr(text_.rfind(')') + 1);
    for (int at = 2; at < number; ++at) rest.remove_prefix(rest.find(' ') + 1);
    return rest;
  }

  std::array<char, 1024> buffer_{};
  std::string_view text_;
};

bool descendsFrom(pid_t ancestor, pid_t parent) {
  while (parent != ancestor && parent > 1) parent = ProcessStatus(parent).parent();
  return parent == ancestor;
}

/// Returns false in a PID namespace that has no /proc of its own. The ids there belong to unrelated
/// processes.
bool procHasOurIds() {
  std::array<char, 32> self{};
  return ::readlink("/proc/self", self.data(), self.size() - 1) > 0 &&
         leadingNumber<pid_t>(self.data()) == ::getpid();
}

}  // namespace

bool isSuspended(pid_t id) { return ProcessStatus(id).isSuspended(); }

bool isDescendant(pid_t ancestor, pid_t id) {
  return descendsFrom(ancestor, ProcessStatus(id).parent());
}

void forEachDescendant(pid_t ancestor, const std::function<void(const Descendant&)>& visit) {
  if (!procHasOurIds()) return;
  const std::uint64_t earliest = ProcessStatus(ancestor).started();
  const Descriptor proc(::open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  alignas(dirent64) std::array<char, 1 << 14> entries{};
  for (ssize_t size = 0; (size = ::getdents64(proc.get(), entries.data(), entries.size())) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&entries.at(at));
      at += entry->d_reclen;
      const auto id = leadingNumber<pid_t>(entry->d_name);
      if (id == 0) continue;
      const ProcessStatus process(id);
      if (process.started() >= earliest && !process.isDead() &&
          descendsFrom(ancestor, process.parent())) {
        visit({id, process.parent(), process.group(), process.name(), process.caught(),
               process.blocked()});
      }
    }
  }
}

}  // namespace fermata::detail
