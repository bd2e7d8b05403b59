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

enum class Topic {
  // The mail's own.
  Pulse,
  Stop,
  Failure,
  // In the order of a run.
  Briefing,
  Ready,
  Corrections,
  State,
  Order,
  Ballot,
  Verdict,
  Addend,
  Sum,
  Status,
  Farewell,
};

/// What has gone wrong elsewhere.
struct Trouble {
  int status;
  std::string what;
  bool lost = false;  ///< A rank can't be reached, so no wait for all of them would end.
};

/// A rank's letters. A thread of its own polls them whatever the rank is doing, passes a stop on in
/// both directions, and notices silence. Rank 0 watches all others, and they watch it. Trouble
/// stops the source, which it borrows. One thread at a time may call it.
class Mail {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr int kLeader = 0;

  /// A rank that is silent for `timeout` is lost. One that is merely slow isn't silent.
  Mail(std::unique_ptr<Transport> transport, StopSource& stop, std::chrono::milliseconds timeout);
  ~Mail();

  const Seat& seat() const { return seat_; }
  bool leads() const { return seat_.rank == kLeader; }
  const StopToken& stop() const { return stop_.token(); }
  /// The first that was heard of, and whether any rank is lost.
  std::optional<Trouble> trouble();
  bool hasLostLeader();
  /// The rank that this one's stop came from, which may be itself.
  int originOfStop();

  /// A letter never overtakes the news of a stop that came before it.
  void post(int to, Topic topic, const Parcel& parcel = {});
  void postToOthers(Topic topic, const Parcel& parcel = {});
  /// Makes it the leader's trouble.
  void postFailure(int status, const std::string& what);
  bool has(int from, Topic topic);
  std::optional<Parcel> tryTake(int from, Topic topic);

  /// These two throw `Stopped` if the run has been ending for longer than `patience` while they
  /// waited: by a stop, or by the leader's word.
  Parcel take(int from, Topic topic, Clock::duration patience = {});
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
  void send(int to, Topic topic, const Parcel& parcel);
  void sendToWatched(Topic topic, const Parcel& parcel);
  void passOnStop();
  void collectLetters();
  void open(Letter letter);
  void noteSilence(Clock::duration time);
  void noteBrokenTransport(const std::exception& error);
  void note(const Trouble& trouble);

  std::unique_ptr<Transport> transport_;
  const Seat seat_;
  StopSource& stop_;
  const std::chrono::milliseconds timeout_;

  std::mutex mutex_;
  std::map<std::pair<int, Topic>, std::deque<Parcel>> inbox_;
  std::map<int, Clock::duration> silences_;  // Of the ranks that are watched.
  std::optional<Trouble> trouble_;
  int originOfStop_ = seat_.rank;
  bool owesStop_ = true;  // The watched ranks are yet to be told of a stop.

  StopSource stopOrEnd_;
  StopSource end_{StopToken()};
  std::thread watcher_;
};

}  // namespace fermata::trainer
