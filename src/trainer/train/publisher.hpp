#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "fermata/checkpoint.hpp"
#include "trainer/train/facts.hpp"

namespace fermata::trainer {

/// Shows the newest generation under Marian's names, beside the store.
class Publisher {
 public:
  Publisher(FileSystem& files, Path model, LogSink log);

  /// For a run with no checkpoint: throws `InputError` if it would overwrite another's files.
  void requireFreeNames(const StopToken& stop) const;

  /// Whether the names hold a whole set of files that no generation of `store` accounts for: one
  /// that Marian wrote, or that was copied there. Throws `Stopped`.
  bool holdsOtherRun(CheckpointStore& store, const StopToken& stop) const;
  /// Of the model, optimizer and progress files that exist, by their names in a generation.
  Facts checksums(const StopToken& stop) const;

  /// For the start of a run. Completes a publish that was cut short, and replaces damaged files.
  /// Throws `Stopped`, `SaveError`, or `InputError` if the user has replaced or removed the model.
  void recover(CheckpointStore& store, const Generation& latest, const StopToken& stop) const;

  /// Throws `std::system_error`.
  void publish(const Generation& generation, const StopToken& stop = {}) const;

 private:
  enum class Found { Current, Ours, Missing, Damaged, Foreign };

  Found inspect(const std::string& file, const std::string& current,
                const std::set<std::string>& ours, const StopToken& stop) const;
  bool isSound(const Path& path, const StopToken& stop) const;

  FileSystem& files_;
  Path model_;
  LogSink log_;
};

}  // namespace fermata::trainer
