#include "stop/wakeup.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace fermata::detail {
namespace {

int openEvent() { return ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); }

}  // namespace

Wakeup::Wakeup() : descriptor_(openEvent()), owner_(::getpid()) {
  if (descriptor_.get() < 0) throw std::system_error(errno, std::generic_category(), "eventfd");
}

void Wakeup::notify() const noexcept {
  const int savedErrno = errno;
  ::eventfd_write(descriptor(), 1);
  errno = savedErrno;
}

void Wakeup::clear() const noexcept {
  eventfd_t count = 0;
  ::eventfd_read(descriptor(), &count);
}

void Wakeup::detachFromParent() noexcept {
  descriptor_.reset();  // Close it first, in case the process is at its limit of descriptors.
  descriptor_.reset(openEvent());
  owner_ = ::getpid();
}

int Wakeup::descriptor() const noexcept { return ::getpid() == owner_ ? descriptor_.get() : -1; }

}  // namespace fermata::detail
