// Finds the generation that a run continues from, and goes back to an older one.
#include <algorithm>
#include <system_error>

#include "base/paths.hpp"
#include "base/save_error.hpp"
#include "checkpoint/draft_state.hpp"
#include "checkpoint/retention.hpp"
#include "checkpoint/rollbacks.hpp"
#include "checkpoint/together.hpp"
#include "checkpoint/verification.hpp"
#include "fermata/mirror.hpp"

namespace fermata {
namespace {

using detail::Damaged;
using detail::StoreEntry;

enum Finding { Intact, IsDamaged, IsUnreadable };

[[noreturn]] void failToFindAny(const Path& store, bool unreadable) {
  if (unreadable) {
    throw std::system_error(std::make_error_code(std::errc::io_error),
                            "no checkpoint in " + inQuotes(store) + " can be read at present");
  }
  throw InputError(
      "every checkpoint in " + inQuotes(store) +
      " is damaged; restore one from a backup, or move the folder away to start again");
}

/// The leader's search through the generations, newest first.
class Search {
 public:
  /// After damage, `fetchLaterThan` may add a generation that is better than that of this id.
  Search(FileSystem& files, const Path& store, std::function<bool(std::uint64_t)> fetchLaterThan)
      : files_(files), store_(store), fetchLaterThan_(std::move(fetchLaterThan)) {}

  /// Returns 0 if the store has no generation, and throws if it has none left to try.
  std::uint64_t next(bool anyUnreadable) {
    if (tried_ == 0 || wasOvertaken()) {
      entries_ = files_.exists(store_) ? detail::listStore(files_, store_).generations
                                       : std::vector<StoreEntry>();
      return tried_ = entries_.empty() ? 0 : entries_.front().id;
    }
    // A disk that is failing for now must not cost the run more than its last save.
    constexpr int kMostUnreadable = 2;
    const bool givesUp = ++failures_ >= kMostUnreadable && anyUnreadable;
    tried_ = givesUp ? 0 : detail::newestBefore(tried_, entries_, files_, store_);
    if (fetchLaterThan_(tried_)) {
      tried_ = 0;
      return next(anyUnreadable);
    }
    if (tried_ == 0) failToFindAny(store_, anyUnreadable);
    return tried_;
  }

  /// Whether another process has committed since the listing. It may then also have pruned.
  bool wasOvertaken() const {
    const std::vector<StoreEntry> now = detail::listStore(files_, store_).generations;
    return !now.empty() && !entries_.empty() && now.front().id > entries_.front().id;
  }

  const std::vector<StoreEntry>& entries() const { return entries_; }

 private:
  FileSystem& files_;
  const Path& store_;
  std::function<bool(std::uint64_t)> fetchLaterThan_;
  std::vector<StoreEntry> entries_;
  std::uint64_t tried_ = 0;
  int failures_ = 0;
};

/// Runs `load`, and logs the damage that it finds in `generation`.
Finding examine(const Path& generation, const Search& search, const StoreOptions& options,
                const std::function<void()>& load) {
  const auto mayBePruned = [&] { return options.readOnly && search.wasOvertaken(); };
  try {
    load();
    return Intact;
  } catch (const Damaged& damage) {
    if (mayBePruned()) return IsDamaged;
    options.log(LogLevel::Warning,
                "Checkpoint " + inQuotes(generation) + " is damaged: " + damage.what());
    return dynamic_cast<const detail::Unreadable*>(&damage) != nullptr ? IsUnreadable : IsDamaged;
  } catch (const Stopped&) {
    throw;
  } catch (...) {
    // A file may have gone after it was verified, and before the host opened it.
    if (mayBePruned()) return IsDamaged;
    throw;
  }
}

}  // namespace

std::optional<Generation> CheckpointStore::latest() {
  return resume([](const Generation& /*generation*/) {});
}

std::optional<Generation> CheckpointStore::resume(
    const std::function<void(const Generation&)>& load, const Ranks& ranks) {
  Search search(fileSystem(), directory_, [this](std::uint64_t id) {
    return mirror_ != nullptr && mirror_->fetchLaterThan(id);
  });
  std::int32_t worst = Intact;
  while (true) {
    const std::uint64_t id = detail::numberIn(detail::together(ranks, [&](Ballot& ballot) {
      if (ranks.rank == 0) detail::putNumber(ballot, search.next(worst == IsUnreadable));
    }));
    if (id == 0) return std::nullopt;

    Generation generation;
    const Ballot findings = detail::together(ranks, [&](Ballot& ballot) {
      ballot.marks[detail::kFirstOwnMark] =
          examine(directory_ / StoreEntry{id}.name(), search, options_, [&] {
            generation = detail::loadAndVerify(directory_, {id}, options_, stop_, load, ranks);
          });
    });
    const std::int32_t finding = findings.marks[detail::kFirstOwnMark];
    worst = std::max(worst, finding);
    if (finding != Intact) continue;

    detail::together(ranks, [&](Ballot& /*ballot*/) {
      makeCurrent(std::move(generation));
      if (options_.readOnly) return;
      detail::logCopiedGenerations(current_, options_.keepLast, search.entries(), options_.log);
      findFilesToReuse();
    });
    return current_;
  }
}

std::optional<Generation> CheckpointStore::goBackTo(std::uint64_t id) {
  try {
    makeCurrent(detail::loadAndVerify(directory_, {id}, options_, stop_));
    noteGoingBack();
    return current_;
  } catch (const Damaged&) {
    return std::nullopt;
  }
}

Generation CheckpointStore::rollBack(std::uint64_t id, const std::function<void()>& beforeCommit) {
  const Path directory = directory_ / StoreEntry{id}.name();
  if (id == 0 || !fileSystem().exists(directory))
    throw InputError("there is no checkpoint " + std::to_string(id) + " in " +
                     inQuotes(directory_));
  Generation old;
  try {
    old = detail::loadAndVerify(directory_, {id}, options_, stop_);
  } catch (const Damaged& damage) {
    throw InputError("checkpoint " + inQuotes(directory) + " is damaged: " + damage.what());
  }
  if (!old.lost.empty())
    throw InputError("checkpoint " + inQuotes(directory) + " has a damaged " + *old.lost.begin());

  // The files are copies, so that damage to one of the two generations can't reach the other.
  Draft draft = begin();
  detail::DraftState& state = *draft.state_;
  state.generation.parent = state.generation.restores = id;
  state.generation.folders = old.folders;
  saving([&] {
    for (const std::string& folder : old.folders) fileSystem().makeDirectory(state.pathOf(folder));
    for (const auto& [name, record] : old.files) state.copyFrom(old, name, stop_);
    for (const std::string& folder : old.folders) fileSystem().syncDirectory(state.pathOf(folder));
    if (beforeCommit) beforeCommit();
  });
  noteGoingBack();
  Generation copy = draft.commit();
  saving([&] { detail::recordRollback(copy); });
  return copy;
}

}  // namespace fermata
