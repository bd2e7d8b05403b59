// Keeps the results of a window's finished batches on disk, until the window is written in order.

#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "fermata/file_system.hpp"

namespace fermata::trainer {

/// Each entry has a checksum that also covers the window's key. So an entry that was cut short, or
/// that is for other work, is simply not found. Every method throws `std::system_error`.
class GroupJournal {
 public:
  using Results = std::vector<std::string>;

  explicit GroupJournal(Path file) : path_(std::move(file)) {}

  /// Starts a window, and returns the groups that an earlier process has finished of it.
  std::map<std::size_t, Results> open(std::string key);
  void add(std::size_t group, const Results& results);
  void sync();

 private:
  std::string entryOf(std::size_t group, const Results& results) const;

  Path path_;
  std::string key_;
  std::unique_ptr<WritableFile> file_;
};

}  // namespace fermata::trainer
