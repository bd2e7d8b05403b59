#include "schedule/shard_writer.hpp"

#include <utility>

#include "checkpoint/together.hpp"
#include "schedule/writer.hpp"

namespace fermata::detail {

ShardWriter::ShardWriter(const Parts& parts, const std::optional<Progress>& saved)
    : parts_(parts),
      ranks_(parts.options.ranks),
      started_(saved),
      committed_(saved.value_or(Progress{})),
      background_(parts.stop, parts.options.log) {}

/// Without the other ranks a shard is of no use, but a lone rank's save is worth finishing.
ShardWriter::~ShardWriter() {
  if (stage_ == Stage::Committing) return;
  try {
    background_.abandon();
  } catch (...) {
    // The run is ending for another reason already.
  }
}

void ShardWriter::prepare(std::uint64_t stateBytes) {
  if (stage_ != Stage::Done) return;
  background_.start([this, stateBytes](const StopToken& abandoned) {
    parts_.store.prune(abandoned);
    parts_.store.prepareSnapshot(stateBytes, abandoned);
  });
}

bool ShardWriter::isBusy() {
  if (background_.isRunning()) return stage_ != Stage::Done;
  background_.finish();
  return false;
}

bool ShardWriter::isOutOfTime() const {
  return stage_ != Stage::Done && (background_.isRunning() || ranks_.count > 1) &&
         parts_.clock.isTooLateToOvertake(draft_->shareWritten(), parts_.stop.token());
}

void ShardWriter::agreeOnWritingTime() {
  using std::chrono::milliseconds;
  const Ballot all = together(ranks_, [&](Ballot& mine) {
    const milliseconds time = std::chrono::ceil<milliseconds>(parts_.clock.writingTime());
    mine.marks[kFirstOwnMark] = static_cast<std::int32_t>(time.count());
  });
  parts_.clock.noteAllAreWritten(milliseconds(all.marks[kFirstOwnMark]));
}

bool ShardWriter::advance() {
  if (stage_ != Stage::WritingShards) {
    stage_ = Stage::Done;
    return true;
  }
  agreeOnWritingTime();
  stage_ = Stage::Committing;
  if (leads()) background_.start([this](const StopToken& /*abandoned*/) { commit(); });
  return false;
}

/// Opens the draft on every rank, lets the host fill it, and then runs `next`.
void ShardWriter::fill(const Progress& progress, const std::function<void()>& next) {
  CheckpointStore& store = parts_.store;
  const Ballot opened = together(ranks_, [&](Ballot& ballot) {
    background_.abandon();
    parts_.clock.noteStart();
    parts_.clock.noteWaiting();
    if (!leads()) return;
    if (draftIsOpen_) {
      draft_->restart();
    } else {
      store.prune({});  // A stop may have interrupted the last pruning.
      draft_.emplace(store.begin());
      draftIsOpen_ = true;
    }
    if (ranks_.count == 1) return;
    const DraftTicket ticket = draft_->ticket();
    putNumber(ballot, ticket.id);
    ballot.marks[kFirstOwnMark] = static_cast<std::int32_t>(ticket.attempt);
  });
  started_ = progress;
  hasChanged_ = false;
  stage_ = ranks_.count > 1 ? Stage::WritingShards : Stage::Committing;
  together(ranks_, [&](Ballot& /*ballot*/) {
    savingToTheEnd([&] {
      if (!leads()) {
        const DraftTicket ticket{numberIn(opened),
                                 static_cast<std::uint32_t>(opened.marks[kFirstOwnMark])};
        draft_.emplace(store.join(ticket, ranks_.rank, std::exchange(draft_, std::nullopt)));
      }
      parts_.save(*draft_);
      next();
    });
  });
}

void ShardWriter::write(const StopToken& abandoned) {
  savingToTheEnd([&] {
    if (!draft_->flush(abandoned)) return;
    if (!leads()) draft_->submit();
    ranks_.count == 1 ? commit() : parts_.clock.noteShardIsWritten();
  });
}

void ShardWriter::commit() {
  const Progress& progress = *started_;
  draft_->gather(ranks_.count);
  if (committed_.updates == progress.updates) draft_->markNoUpdate();
  if (fallsDue({parts_.options.keepEvery}, committed_, progress)) draft_->keepForGood();
  draft_->write(kSchedulerFile, formatProgress(progress));
  draft_->commit();
  draftIsOpen_ = false;
  committed_ = progress;
  parts_.planner.noteSave(parts_.clock.noteCommit(progress.updates, parts_.options.log));
  // A stop leaves pruning to the next start, but a finished run has no next start.
  parts_.store.prune(progress.finished ? StopToken() : parts_.stop.token());
}

void ShardWriter::start(const Progress& progress) {
  fill(progress, [&] {
    if (!draft_->snapshot()) draft_->flush();
    parts_.clock.noteStateIsRead();
    background_.start([this](const StopToken& abandoned) { write(abandoned); });
  });
}

void ShardWriter::saveLast(const Progress& progress, bool outOfTime) {
  const bool isNew = hasChanged_ || started_ != progress;
  if (!isNew || outOfTime) {
    if (isNew) logLackOfTime(started_->updates, progress.updates, parts_.options.log);
    together(ranks_, [&](Ballot& /*ballot*/) {
      stage_ == Stage::Done ? background_.abandon() : background_.finish();
    });
  } else {
    fill(progress, [&] { write({}); });
  }
  if (std::exchange(stage_, Stage::Done) != Stage::WritingShards) return;
  agreeOnWritingTime();
  together(ranks_, [&](Ballot& /*ballot*/) {
    if (leads()) commit();
  });
}

}  // namespace fermata::detail
