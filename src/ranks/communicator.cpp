#include "fermata/communicator.hpp"

#include <algorithm>
#include <utility>

#include "base/number.hpp"

namespace fermata {

using namespace std::chrono_literals;

namespace {

MessageBuffer bufferOf(const RankFailure& failure) {
  return MessageWriter().value(failure.status).list(failure.what).value(failure.lost).buffer();
}

class LoneTransport final : public Transport {
  RankInfo rankInfo() const override { return {}; }
  void send(int /*to*/, int /*tag*/, MessageBuffer /*buffer*/) override {}
  std::vector<Message> poll() override { return {}; }
};

}  // namespace

Communicator::Communicator(StopSource& stop)
    : Communicator(std::make_unique<LoneTransport>(), stop) {}

Communicator::Communicator(std::unique_ptr<Transport> transport, StopSource& stop,
                           RankOptions options)
    : transport_(std::move(transport)),
      options_(std::move(options)),
      rankInfo_(transport_->rankInfo()),
      stop_(stop),
      stopOrEnd_(stop.token()) {
  for (int rank = 0; rank < rankInfo_.ranks; ++rank) {
    if ((rank == kLeader) != leads()) silences_[rank] = {};
  }
  if (!isAlone()) watcher_ = std::thread([this] { watch(); });
}

void Communicator::stopWatching() {
  end_.requestStop();
  stopOrEnd_.requestStop();
  if (watcher_.joinable()) watcher_.join();
  owesStop_ = false;
}

void Communicator::watch() {
  constexpr std::chrono::milliseconds kPoll = 20ms;
  const Clock::duration heartbeat = std::min<Clock::duration>(timeout() / 8, 1s);
  Clock::time_point polled = Clock::now();
  Clock::time_point lastHeartbeat = polled;
  bool told = false;
  for (bool last = false; !last;) {
    static_cast<void>((told ? end_ : stopOrEnd_).token().sleepFor(kPoll));
    last = end_.token().stopRequested();  // A stop that came before that is still passed on.
    const Clock::time_point now = Clock::now();
    const std::lock_guard lock(mutex_);
    relayStop();
    told = !owesStop_;
    if (now - lastHeartbeat >= heartbeat) {
      transmitToWatched(Tag::Heartbeat, {});
      lastHeartbeat = now;
    }
    // A scheduler may suspend the whole job. Time during which this rank didn't run must not count
    // as another rank's silence.
    noteSilence(std::min<Clock::duration>(now - std::exchange(polled, now), 5 * kPoll));
    pollMessages();
  }
}

void Communicator::relayStop() {
  if (stop().stopRequested() && std::exchange(owesStop_, false))
    transmitToWatched(Tag::Stop, MessageWriter().value(stop().reason()).buffer());
}

void Communicator::noteSilence(Clock::duration time) {
  for (auto at = silences_.begin(); at != silences_.end(); ++at) {
    at->second += time;
    if (at->second < timeout()) continue;
    note({kExitFailure,
          "rank " + std::to_string(at->first) + " is lost: nothing was heard of it for " +
              options_.timeoutName + ", " +
              formatNumber(secondsIn(timeout()), 6, std::chars_format::general) + " s",
          true});
    silences_.erase(at);
    return;
  }
}

void Communicator::note(const RankFailure& failure) {
  if (!failure_) failure_ = failure;
  failure_->lost = failure_->lost || failure.lost;
  stop_.requestStop();
}

void Communicator::noteBrokenTransport(const std::exception& error) {
  const RankFailure failure{kExitFailure, error.what(), true};
  const bool first = !failure_;
  note(failure);
  if (first && !leads()) transmit(kLeader, Tag::Failure, bufferOf(failure));
}

void Communicator::transmit(int to, Tag tag, const MessageBuffer& buffer) {
  try {
    transport_->send(to, static_cast<int>(tag), buffer);
  } catch (const std::exception& error) {
    noteBrokenTransport(error);
  }
}

void Communicator::transmitToWatched(Tag tag, const MessageBuffer& buffer) {
  for (const auto& [rank, silence] : silences_) transmit(rank, tag, buffer);
}

void Communicator::pollMessages() {
  try {
    for (Message& message : transport_->poll()) handle(std::move(message));
  } catch (const std::exception& error) {
    noteBrokenTransport(error);
  }
}

void Communicator::handle(Message message) {
  if (silences_.contains(message.from)) silences_[message.from] = {};
  const auto tag = static_cast<Tag>(message.tag);
  if (tag == Tag::Stop) {
    if (stop().stopRequested()) return;
    originOfStop_ = message.from;
    stop_.requestStop(MessageReader(message.buffer).value<StopReason>());
  } else if (tag == Tag::Failure) {
    MessageReader failure(message.buffer);
    note({failure.value<int>(), "rank " + std::to_string(message.from) + ": " + failure.text(),
          failure.value<bool>()});
  } else if (tag != Tag::Heartbeat) {
    inbox_[{message.from, tag}].push_back(std::move(message.buffer));
  }
}

std::optional<RankFailure> Communicator::failure() {
  const std::lock_guard lock(mutex_);
  return failure_;
}

bool Communicator::hasLostLeader() {
  const std::lock_guard lock(mutex_);
  return !leads() && silences_.empty();
}

int Communicator::originOfStop() {
  const std::lock_guard lock(mutex_);
  return originOfStop_;
}

void Communicator::send(int to, Tag tag, const MessageBuffer& buffer) {
  const std::lock_guard lock(mutex_);
  relayStop();
  transmit(to, tag, buffer);
}

void Communicator::sendToOthers(Tag tag, const MessageBuffer& buffer) {
  for (int step = 1; step < rankInfo_.ranks; ++step)
    send((rankInfo_.rank + step) % rankInfo_.ranks, tag, buffer);
}

void Communicator::sendFailure(int status, const std::string& what) {
  send(kLeader, Tag::Failure, bufferOf({status, what}));
}

bool Communicator::has(int from, Tag tag) {
  const std::lock_guard lock(mutex_);
  return !inbox_[{from, tag}].empty();
}

std::optional<MessageBuffer> Communicator::tryReceive(int from, Tag tag) {
  const std::lock_guard lock(mutex_);
  std::deque<MessageBuffer>& buffers = inbox_[{from, tag}];
  if (buffers.empty()) return std::nullopt;
  MessageBuffer first = std::move(buffers.front());
  buffers.pop_front();
  return first;
}

bool Communicator::isSending() {
  const std::lock_guard lock(mutex_);
  return transport_->isSending();
}

// A transport has no descriptor to wait on, so this polls. It sleeps for a 32nd of the time waited
// so far. That adds little delay, and frees the core for any rank that shares it.
void Communicator::await(const std::function<bool()>& done) {
  const Clock::time_point start = Clock::now();
  while (true) {
    {
      const std::lock_guard lock(mutex_);
      pollMessages();
    }
    if (done()) return;
    if (const Clock::duration waited = Clock::now() - start; waited < 2ms) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<Clock::duration>(waited / 32, 2ms));
    }
  }
}

void Communicator::awaitUnlessEnding(const std::function<bool()>& done, Clock::duration patience) {
  std::optional<Clock::time_point> endingSince;
  await([&] {
    if (done()) return true;
    // A verdict that this rank isn't waiting for can only mean that the run is ending.
    if (!endingSince &&
        (stop().stopRequested() || has(kLeader, Tag::Verdict) || has(kLeader, Tag::Status))) {
      endingSince = Clock::now();
    }
    if (endingSince && Clock::now() - *endingSince >= patience) throw Stopped();
    return false;
  });
}

MessageBuffer Communicator::receive(int from, Tag tag, Clock::duration patience) {
  awaitUnlessEnding([&] { return has(from, tag); }, patience);
  return tryReceive(from, tag).value();
}

void Communicator::flush(Clock::duration patience) {
  awaitUnlessEnding([&] { return !isSending(); }, patience);
}

}  // namespace fermata
