#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "fermata/stop.hpp"
#include "trainer/ranks/transport.hpp"

namespace fermata::trainer {

enum class Tag {
  // The mail's own.
  Heartbeat,
  Stop,
  Failure,
  // In the order of a run.
  Handshake,
  Ready,
  Corrections,
  State,
  StepAssignment,
  Ballot,
  Verdict,
  Addend,
  Sum,
  Status,
  Shutdown,
};

/// What has gone wrong elsewhere.
struct RankFailure {
  int status;
  std::string what;
  bool lost = false;  ///< A rank can't be reached, so no wait for all of them would end.
};

/// A rank's letters. A thread of its own polls them whatever the rank is doing, passes a stop on in
/// both directions, and notices silence. Rank 0 watches all others, and they watch it. Trouble
/// stops the source, which it borrows. One thread at a time may call it.
class Communicator {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr int kLeader = 0;

  /// A rank that is silent for `timeout` is lost. One that is merely slow isn't silent.
  Communicator(std::unique_ptr<Transport> transport, StopSource& stop,
               std::chrono::milliseconds timeout);
  ~Communicator();

  const RankInfo& rankInfo() const { return rankInfo_; }
  bool leads() const { return rankInfo_.rank == kLeader; }
  const StopToken& stop() const { return stop_.token(); }
  /// The first that was heard of, and whether any rank is lost.
  std::optional<RankFailure> failure();
  bool hasLostLeader();
  /// The rank that this one's stop came from, which may be itself.
  int originOfStop();

  /// A letter never overtakes the news of a stop that came before it.
  void post(int to, Tag tag, const MessageBuffer& buffer = {});
  void sendToOthers(Tag tag, const MessageBuffer& buffer = {});
  /// Makes it the leader's trouble.
  void sendFailure(int status, const std::string& what);
  bool has(int from, Tag tag);
  std::optional<MessageBuffer> tryReceive(int from, Tag tag);

  /// These two throw `Stopped` if the run has been ending for longer than `patience` while they
  /// waited: by a stop, or by the leader's word.
  MessageBuffer take(int from, Tag tag, Clock::duration patience = {});
  /// Waits until what was posted no longer needs this rank.
  void flush(Clock::duration patience = {});

  /// Waits, whatever happens, until `done`.
  void await(const std::function<bool()>& done);
  bool isSending();

  /// After this, nothing is sent unasked and nobody is missed.
  void stopWatching();
  /// As `Transport::close`.
  void close();

 private:
  void awaitUnlessEnding(const std::function<bool()>& done, Clock::duration patience);
  void watch();

  // These need the lock.
  void send(int to, Tag tag, const MessageBuffer& buffer);
  void sendToWatched(Tag tag, const MessageBuffer& buffer);
  void passOnStop();
  void pollMessages();
  void open(Message message);
  void noteSilence(Clock::duration time);
  void noteBrokenTransport(const std::exception& error);
  void note(const RankFailure& failure);

  std::unique_ptr<Transport> transport_;
  const RankInfo rankInfo_;
  StopSource& stop_;
  const std::chrono::milliseconds timeout_;

  std::mutex mutex_;
  std::map<std::pair<int, Tag>, std::deque<MessageBuffer>> inbox_;
  std::map<int, Clock::duration> silences_;  // Of the ranks that are watched.
  std::optional<RankFailure> failure_;
  int originOfStop_ = rankInfo_.rank;
  bool owesStop_ = true;  // The watched ranks are yet to be told of a stop.

  StopSource stopOrEnd_;
  StopSource end_{StopToken()};
  std::thread watcher_;
};

}  // namespace fermata::trainer
