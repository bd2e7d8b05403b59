#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "fermata/file_system.hpp"

// What the last process to train a model says of itself, for `fermata status`. It is no part of the
// run's state, which must not show how often the run was stopped.
namespace fermata::trainer {

struct LastRun {
  std::string host;
  int process = 0;
  std::string ending;                     ///< Empty while it trains, and after a kill.
  std::chrono::milliseconds saveTime{0};  ///< For the next process's time limit. 0 if unknown.
  /// The update of a finished checkpoint that the run has set out to go beyond.
  std::optional<std::uint64_t> goesBeyond;
};

inline constexpr const char* kLastRunFile = "last-run.yml";

/// For this process. A failure is ignored.
void writeLastRun(FileSystem& files, const Path& store, const std::string& ending,
                  std::chrono::milliseconds saveTime, std::optional<std::uint64_t> goesBeyond = {});
std::optional<LastRun> readLastRun(FileSystem& files, const Path& store);

}  // namespace fermata::trainer
