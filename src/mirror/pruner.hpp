// Decides which objects a start may remove from a mirror, where other machines may be at work too.
//
// An object store has no lock, and a machine that was given up may still be running. So safety
// rests on an order. A start first uploads its claim, and only then lists the mirror and chooses
// what to fetch. A start that prunes first lists the mirror, and only then removes. So either it
// sees the later claim, or the later start sees all that it has kept.

#pragma once

#include <string>

#include "mirror/catalog.hpp"

namespace fermata::detail {

class Pruner {
 public:
  /// `catalog` must have been refreshed after this start's claim. It is borrowed.
  Pruner(const Catalog& catalog, std::string run, std::string start, int keepLast)
      : catalog_(catalog),
        run_(std::move(run)),
        start_(std::move(start)),
        keepLast_(keepLast),
        atStart_(catalog.objects()) {}

  /// Call it after each refresh. `inUse` has the folders and attached objects of this start's
  /// unfinished uploads.
  ObjectNames objectsToRemove(const ObjectNames& inUse);

 private:
  void pinForLaterStarts();
  std::set<std::string> startsThatMayBeAtWork() const;
  ObjectNames whatGenerationsNeed(const std::set<std::string>& atWork) const;

  const Catalog& catalog_;
  const std::string run_;
  const std::string start_;
  const int keepLast_;
  const ObjectSizes atStart_;
  std::string latestStart_ = start_;
  ObjectNames pinned_;
};

}  // namespace fermata::detail
