// Passes messages between the ranks of a run, relays a stop from any rank to all, and notices a
// rank that has died. The host supplies the `Transport`, such as MPI or sockets.
#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "fermata/message.hpp"
#include "fermata/stop.hpp"

namespace fermata {

/// The place of a process among all ranks of its run, and among the ranks on its machine.
struct RankInfo {
  int rank = 0;
  int ranks = 1;
  int localRank = 0;
  int localRanks = 1;
};

/// Tells kinds of message apart. Those named here are Fermata's; a host takes its own from
/// `hostTag`, counting from 0.
enum class Tag { Heartbeat, Stop, Failure, Ballot, Verdict, Status, Shutdown };
constexpr Tag hostTag(int number) { return static_cast<Tag>(16 + number); }

struct Message {
  int from;
  int tag;
  MessageBuffer buffer;
};

/// Carries messages between ranks, and keeps those of one sender in order. Only `close` may wait.
/// It is called by one thread at a time, and reports a failure by throwing `std::runtime_error`.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual RankInfo rankInfo() const = 0;
  virtual void send(int to, int tag, MessageBuffer buffer) = 0;
  /// Makes progress on sending and receiving, and returns the messages that have arrived.
  virtual std::vector<Message> poll() = 0;
  /// Whether a message that was sent still needs `poll` to be called on this rank.
  virtual bool isSending() const { return false; }
  /// All ranks call it or none does, once no message is under way.
  virtual void close() {}
};

/// A failure on another rank, or of the transport.
struct RankFailure {
  int status;
  std::string what;
  bool lost = false;  ///< A rank can't be reached, so no wait for all of them would end.
};

struct RankOptions {
  /// A rank that sends no heartbeat for this long is lost. A rank that is only slow still sends it.
  std::chrono::milliseconds timeout = std::chrono::minutes(1);
  std::string timeoutName = "the timeout";  ///< What the error message calls it.
};

/// One rank's end of the messages. A thread of its own sends heartbeats and relays a stop, whatever
/// the rank is doing. Rank 0 watches all others, and they watch rank 0. A `RankFailure` stops the
/// `StopSource`, which is borrowed. One thread at a time may call it.
class Communicator {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr int kLeader = 0;

  /// Makes the only rank of its run, which needs no transport and no thread.
  explicit Communicator(StopSource& stop);
  /// Throws `std::system_error` if it can have no thread.
  Communicator(std::unique_ptr<Transport> transport, StopSource& stop, RankOptions options = {});
  ~Communicator() { stopWatching(); }

  const RankInfo& rankInfo() const { return rankInfo_; }
  bool leads() const { return rankInfo_.rank == kLeader; }
  bool isAlone() const { return rankInfo_.ranks == 1; }
  const StopToken& stop() const { return stop_.token(); }

  /// The first failure that this rank has heard of. Its `lost` tells whether any rank is lost.
  std::optional<RankFailure> failure();
  /// The rank that this rank's stop came from, which may be itself.
  int originOfStop();

  /// Sending never waits. A message never overtakes the news of a stop that came before it.
  void send(int to, Tag tag, const MessageBuffer& buffer = {});
  void sendToOthers(Tag tag, const MessageBuffer& buffer = {});
  /// Reports this rank's error to the leader, where it becomes the `failure`.
  void sendFailure(int status, const std::string& what);

  /// Waits for a message. Once a stop has come, or the leader has ended the run, it waits for at
  /// most `patience`, and then throws `Stopped`.
  MessageBuffer receive(int from, Tag tag, Clock::duration patience = {});
  /// Waits in the same way, until the messages that were sent no longer need this rank.
  void flush(Clock::duration patience = {});

 protected:
  bool has(int from, Tag tag);
  std::optional<MessageBuffer> tryReceive(int from, Tag tag);
  bool hasLostLeader();
  bool isSending();
  /// Polls until `done`, even after a stop.
  void await(const std::function<bool()>& done);
  /// Ends the heartbeats, so that silence no longer counts as a failure.
  void stopWatching();

  void closeTransport() { transport_->close(); }
  Clock::duration timeout() const { return options_.timeout; }

 private:
  void awaitUnlessEnding(const std::function<bool()>& done, Clock::duration patience);
  void watch();

  // The caller of these holds `mutex_`.
  void transmit(int to, Tag tag, const MessageBuffer& buffer);
  void transmitToWatched(Tag tag, const MessageBuffer& buffer);
  void relayStop();
  void pollMessages();
  void handle(Message message);
  void noteSilence(Clock::duration time);
  void noteBrokenTransport(const std::exception& error);
  void note(const RankFailure& failure);

  const std::unique_ptr<Transport> transport_;
  const RankOptions options_;
  const RankInfo rankInfo_;
  StopSource& stop_;

  std::mutex mutex_;
  std::map<std::pair<int, Tag>, std::deque<MessageBuffer>> inbox_;
  std::map<int, Clock::duration> silences_;  // How long each watched rank has been silent.
  std::optional<RankFailure> failure_;
  int originOfStop_ = rankInfo_.rank;
  bool owesStop_ = true;  // The watched ranks are yet to be told of a stop.

  StopSource stopOrEnd_;
  StopSource end_{StopToken()};
  std::thread watcher_;
};

}  // namespace fermata
