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
#include <vector>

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

/// Identifies the kind of a message. The tags named here are Fermata's. A host makes its own with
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
  /// Either all ranks call this or none does. They call it only when no message is in transit.
  virtual void close() {}
};

/// A failure on another rank, or of the transport.
struct RankFailure {
  int status;
  std::string what;
  bool lost = false;  ///< A rank can't be reached, so a wait for all ranks would never end.
};

struct RankOptions {
  /// A rank that sends no heartbeat for this long is lost. A rank that is only slow still sends it.
  std::chrono::milliseconds timeout = std::chrono::minutes(1);
  std::string timeoutName = "the timeout";  ///< The name of `timeout` in the error message.
};

/// Sends and receives the messages of one rank. A background thread sends heartbeats and relays a
/// stop, whatever the rank is doing. Rank 0 watches all other ranks, and they watch rank 0. A
/// `RankFailure` stops the `StopSource`, which is borrowed. One thread at a time may call the
/// communicator.
class Communicator {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr int kLeader = 0;

  /// Makes the only rank of its run, which needs no transport and no thread.
  explicit Communicator(StopSource& stop);
  /// Throws `std::system_error` if it can't start its thread.
  Communicator(std::unique_ptr<Transport> transport, StopSource& stop, RankOptions options = {});
  ~Communicator() { stopWatching(); }

  const RankInfo& rankInfo() const { return rankInfo_; }
  bool leads() const { return rankInfo_.rank == kLeader; }
  bool isAlone() const { return rankInfo_.ranks == 1; }
  const StopToken& stop() const { return stop_.token(); }

  /// Returns the first failure that this rank knows of. Its `lost` says whether any rank is lost.
  std::optional<RankFailure> failure();
  /// Returns the rank that this rank's stop came from, which may be this rank.
  int originOfStop();

  /// Sending never waits. If a stop came before the call, the receiver learns of the stop first.
  void send(int to, Tag tag, const MessageBuffer& buffer = {});
  void sendToOthers(Tag tag, const MessageBuffer& buffer = {});
  /// Reports this rank's error to the leader, where it becomes the `failure`.
  void sendFailure(int status, const std::string& what);

  /// Waits for a message. Once a stop has come, or the leader has ended the run, it waits for at
  /// most `patience`, and then throws `Stopped`.
  MessageBuffer receive(int from, Tag tag, Clock::duration patience = {});
  /// Waits until the messages that were sent no longer need this rank. `patience` works as in
  /// `receive`.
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

  // The caller of the functions below must hold `mutex_`.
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
  bool owesStop_ = true;  // The watched ranks have not yet been told of a stop.

  StopSource stopOrEnd_;
  StopSource end_{StopToken()};
  std::thread watcher_;
};

}  // namespace fermata
