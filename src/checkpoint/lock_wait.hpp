// Waits for the lock that keeps a second process away from a run's files.

#pragma once

#include <functional>
#include <memory>

#include "fermata/checkpoint.hpp"

namespace fermata::detail {

/// Waits up to `options.lockWait` for the lock on `file`, which guards `subject`. It calls
/// `beforeRetry` after each pause. Throws `Stopped`, or `std::runtime_error` if the holder stays.
std::unique_ptr<FileLock> waitForLock(
    FileSystem& files, const Path& file, const Path& subject, const StoreOptions& options,
    const StopToken& stop, const std::function<void()>& beforeRetry = [] {});

}  // namespace fermata::detail
