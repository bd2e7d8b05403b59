// Implements the calls of a draft that write later, in lanes, and perhaps from a snapshot.
#include <stdexcept>
#include <utility>

#include "base/save_error.hpp"
#include "checkpoint/draft_state.hpp"
#include "checkpoint/lane_writer.hpp"
#include "checkpoint/layout.hpp"
#include "checkpoint/snapshot.hpp"

namespace fermata {
namespace {

/// Writes the staged files that come before the next step, all at once.
void writeNextFiles(detail::DraftState& draft, const StoreOptions& options,
                    const StopToken& until) {
  std::vector<std::string> names;
  std::vector<detail::FileToWrite> batch;
  for (; !draft.queue.empty() && draft.queue.front().index() == 0; draft.queue.pop_front()) {
    const std::string& name = names.emplace_back(std::get<std::string>(draft.queue.front()));
    using enum FileSystem::Creation;
    batch.push_back({draft.pathOf(name), &draft.staged.at(name),
                     draft.spare.erase(name) > 0 ? Overwrite : New});
    draft.flushed.insert(name);
  }
  const std::vector<FileRecord> records = detail::writeInLanes(
      draft.files(), batch, {options.lanes, options.ranksOnMachine}, until, &draft.writtenBytes);
  for (std::size_t i = 0; i < names.size(); ++i) {
    draft.generation.files[names[i]] = records[i];
    draft.staged.erase(names[i]);
  }
}

}  // namespace

void Draft::stage(const std::string& name, FileContent content) {
  detail::DraftState& state = open();
  if (state.flushing) throw std::logic_error("a step can't stage a file");
  state.requireFree(name);
  state.stagedBytes += content.size();
  state.staged.emplace(name, std::move(content));
  state.queue.emplace_back(name);
}

void Draft::then(std::function<void(Draft&)> step) { open().queue.emplace_back(std::move(step)); }

const FileContent& Draft::staged(const std::string& name) const { return open().staged.at(name); }

bool Draft::snapshot() {
  std::vector<FileContent::Part*> parts;
  for (auto& [name, content] : open().staged)
    for (FileContent::Part& part : content.parts) parts.push_back(&part);
  return store_.snapshots_->take(parts, store_.stop_);
}

bool Draft::flush(const StopToken& until) {
  detail::DraftState& state = open();
  state.flushing = true;
  try {
    while (!state.queue.empty() && !state.failed) {
      if (auto* next = std::get_if<1>(&state.queue.front())) {
        const std::function<void(Draft&)> step = std::move(*next);
        state.queue.pop_front();
        saving([&] { step(*this); });
      } else {
        saving([&] { writeNextFiles(state, store_.options_, until); });
      }
    }
  } catch (const Stopped&) {
    state.failed = true;
    if (until.stopRequested()) return false;
    throw;
  } catch (...) {
    state.failed = true;
    throw;
  }
  state.flushing = false;
  if (state.failed) throw SaveError("a file of the checkpoint was not written whole");
  return true;
}

double Draft::shareWritten() const {
  const std::uint64_t all = state_ ? state_->stagedBytes.load() : 0;
  return all == 0 ? 1 : static_cast<double>(state_->writtenBytes) / static_cast<double>(all);
}

void Draft::restart() {
  detail::DraftState& old = open();
  old.failed = true;
  old.unsynced.clear();
  saving([&] {
    if (old.rank == 0) store_.requireLock();
    for (const std::string& name : old.claimed)
      detail::removeFromDraft(old.files(), old.pathOf(name));
  });
  Generation empty = store_.emptyDraft(old.generation.id);
  auto fresh = std::make_unique<detail::DraftState>(std::move(empty), old.rank, 0);
  fresh->spare = std::move(old.spare);
  fresh->spare.merge(old.flushed);
  state_ = std::move(fresh);
}

}  // namespace fermata
