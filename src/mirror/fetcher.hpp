// Joins a start to its mirror: claims a number, and brings the store up to the latest generation.

#pragma once

#include <optional>

#include "mirror/attachments.hpp"

namespace fermata::detail {

/// It borrows all that it is given. Its calls fail as the constructor of `Mirror` does.
class Fetcher {
 public:
  /// Refuses the mirror of another run before it writes anything. Then it uploads the claim.
  Fetcher(const MirrorSite& site, Catalog& catalog, CheckpointStore& store, StopToken stop);

  const std::string& run() const { return run_; }
  const std::string& start() const { return start_; }
  /// The store's generations as they were found, newest first.
  const std::vector<Generation>& localGenerations() const { return local_; }
  /// No position before this one is in the run's past, because the run has gone back here.
  const std::string& floor() const { return floor_; }
  /// The ids of the run's whole generations in the mirror.
  std::set<std::uint64_t> mirroredIds() const;

  /// Makes the store's newest generation the latest of both places, and restores the attachments.
  void catchUp(Attachments& attachments);
  /// Installs the latest sound generation of the mirror, if that is later than `local`. It returns
  /// whether it has done so, and installs none twice.
  bool fetchLaterThan(const std::optional<Generation>& local, Attachments& attachments);
  /// Takes the place of `catchUp`. `MirrorOptions::rollbackTo` says what it does.
  void prepareRollback(std::uint64_t id, Attachments& attachments);

 private:
  template <class Call>
  auto retrying(const Call& call);
  void identifyRun();
  void claim();
  bool hasLocally(std::uint64_t id) const;
  InputError lackOf(std::uint64_t id) const;
  bool download(const MirroredGeneration& mirrored);
  void restoreWhatIsMissing(const std::string& position, Attachments& attachments);
  std::vector<MirroredGeneration> ownGenerations() const;

  const MirrorSite& site_;
  Catalog& catalog_;
  const StopToken stop_;
  std::vector<Generation> local_;
  std::string run_;
  std::string start_;
  std::string floor_;
  std::set<std::string> tried_;
};

}  // namespace fermata::detail
