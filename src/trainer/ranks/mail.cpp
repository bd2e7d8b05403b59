#include "trainer/ranks/mail.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace fermata::trainer {

using namespace std::chrono_literals;

namespace {

Parcel parcelOf(const Trouble& trouble) {
  return Packer().value(trouble.status).list(trouble.what).value(trouble.lost).parcel();
}

}  // namespace

Mail::Mail(std::unique_ptr<Transport> transport, StopSource& stop,
           std::chrono::milliseconds timeout)
    : transport_(std::move(transport)),
      seat_(transport_->seat()),
      stop_(stop),
      timeout_(timeout),
      stopOrEnd_(stop.token()) {
  for (int rank = 0; rank < seat_.ranks; ++rank) {
    if ((rank == kLeader) != leads()) silences_[rank] = {};
  }
  watcher_ = std::thread([this] { watch(); });
}

Mail::~Mail() { stopWatching(); }

void Mail::stopWatching() {
  end_.requestStop();
  stopOrEnd_.requestStop();
  if (watcher_.joinable()) watcher_.join();
  owesStop_ = false;
}

void Mail::watch() {
  constexpr std::chrono::milliseconds kPoll = 20ms;
  const Clock::duration pulse = std::min<Clock::duration>(timeout_ / 8, 1s);
  Clock::time_point polled = Clock::now();
  Clock::time_point pulsed = polled;
  bool told = false;
  for (bool last = false; !last;) {
    static_cast<void>((told ? end_ : stopOrEnd_).token().sleepFor(kPoll));
    last = end_.token().stopRequested();  // A stop that came before that is still passed on.
    const Clock::time_point now = Clock::now();
    const std::lock_guard lock(mutex_);
    passOnStop();
    told = !owesStop_;
    if (now - pulsed >= pulse) {
      sendToWatched(Topic::Pulse, {});
      pulsed = now;
    }
    // A scheduler may suspend the whole job. Time that this rank has missed is nobody's silence.
    noteSilence(std::min<Clock::duration>(now - std::exchange(polled, now), 5 * kPoll));
    collectLetters();
  }
}

void Mail::passOnStop() {
  if (stop().stopRequested() && std::exchange(owesStop_, false))
    sendToWatched(Topic::Stop, Packer().value(stop().reason()).parcel());
}

void Mail::noteSilence(Clock::duration time) {
  for (auto at = silences_.begin(); at != silences_.end(); ++at) {
    at->second += time;
    if (at->second < timeout_) continue;
    note({kExitFailure,
          fmt::format("rank {} is lost: nothing was heard of it for --rank-timeout, {:g} s",
                      at->first, std::chrono::duration<double>(timeout_).count()),
          true});
    silences_.erase(at);
    return;
  }
}

void Mail::note(const Trouble& trouble) {
  if (!trouble_) trouble_ = trouble;
  trouble_->lost = trouble_->lost || trouble.lost;
  stop_.requestStop();
}

void Mail::noteBrokenTransport(const std::exception& error) {
  const Trouble trouble{kExitFailure, error.what(), true};
  const bool first = !trouble_;
  note(trouble);
  if (first && !leads()) send(kLeader, Topic::Failure, parcelOf(trouble));
}

void Mail::send(int to, Topic topic, const Parcel& parcel) {
  try {
    transport_->post(to, static_cast<int>(topic), parcel);
  } catch (const std::exception& error) {
    noteBrokenTransport(error);
  }
}

void Mail::sendToWatched(Topic topic, const Parcel& parcel) {
  for (const auto& [rank, silence] : silences_) send(rank, topic, parcel);
}

void Mail::collectLetters() {
  try {
    for (Letter& letter : transport_->collect()) open(std::move(letter));
  } catch (const std::exception& error) {
    noteBrokenTransport(error);
  }
}

void Mail::open(Letter letter) {
  if (silences_.contains(letter.from)) silences_[letter.from] = {};
  const auto topic = static_cast<Topic>(letter.topic);
  if (topic == Topic::Stop) {
    if (stop().stopRequested()) return;
    originOfStop_ = letter.from;
    stop_.requestStop(Unpacker(letter.parcel).value<StopReason>());
  } else if (topic == Topic::Failure) {
    Unpacker failure(letter.parcel);
    note({failure.value<int>(), fmt::format("rank {}: {}", letter.from, failure.text()),
          failure.value<bool>()});
  } else if (topic != Topic::Pulse) {
    inbox_[{letter.from, topic}].push_back(std::move(letter.parcel));
  }
}

std::optional<Trouble> Mail::trouble() {
  const std::lock_guard lock(mutex_);
  return trouble_;
}

bool Mail::hasLostLeader() {
  const std::lock_guard lock(mutex_);
  return !leads() && silences_.empty();
}

int Mail::originOfStop() {
  const std::lock_guard lock(mutex_);
  return originOfStop_;
}

void Mail::post(int to, Topic topic, const Parcel& parcel) {
  const std::lock_guard lock(mutex_);
  passOnStop();
  send(to, topic, parcel);
}

void Mail::postToOthers(Topic topic, const Parcel& parcel) {
  for (int step = 1; step < seat_.ranks; ++step)
    post((seat_.rank + step) % seat_.ranks, topic, parcel);
}

void Mail::postFailure(int status, const std::string& what) {
  post(kLeader, Topic::Failure, parcelOf({status, what}));
}

bool Mail::has(int from, Topic topic) {
  const std::lock_guard lock(mutex_);
  return !inbox_[{from, topic}].empty();
}

std::optional<Parcel> Mail::tryTake(int from, Topic topic) {
  const std::lock_guard lock(mutex_);
  std::deque<Parcel>& parcels = inbox_[{from, topic}];
  if (parcels.empty()) return std::nullopt;
  Parcel first = std::move(parcels.front());
  parcels.pop_front();
  return first;
}

bool Mail::isSending() {
  const std::lock_guard lock(mutex_);
  return transport_->isSending();
}

// MPI has no descriptor to sleep on. Sleeping a 32nd of the wait so far adds little to it, and
// leaves the core to a rank that shares it.
void Mail::await(const std::function<bool()>& done) {
  const Clock::time_point start = Clock::now();
  while (true) {
    {
      const std::lock_guard lock(mutex_);
      collectLetters();
    }
    if (done()) return;
    if (const Clock::duration waited = Clock::now() - start; waited < 2ms) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<Clock::duration>(waited / 32, 2ms));
    }
  }
}

void Mail::awaitUnlessEnding(const std::function<bool()>& done, Clock::duration patience) {
  std::optional<Clock::time_point> endingSince;
  await([&] {
    if (done()) return true;
    // A verdict that nobody is waiting for can only be the end.
    if (!endingSince &&
        (stop().stopRequested() || has(kLeader, Topic::Verdict) || has(kLeader, Topic::Status))) {
      endingSince = Clock::now();
    }
    if (endingSince && Clock::now() - *endingSince >= patience) throw Stopped();
    return false;
  });
}

Parcel Mail::take(int from, Topic topic, Clock::duration patience) {
  awaitUnlessEnding([&] { return has(from, topic); }, patience);
  return tryTake(from, topic).value();
}

void Mail::flush(Clock::duration patience) {
  awaitUnlessEnding([&] { return !isSending(); }, patience);
}

void Mail::close() {
  stopWatching();
  transport_->close();
}

}  // namespace fermata::trainer
