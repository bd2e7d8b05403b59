// This file lets ranks vote over sockets, whether they are threads or forked processes.

#pragma once

#include <sys/socket.h>

#include <array>
#include <deque>
#include <system_error>

#include "base/descriptor.hpp"
#include "fermata/peers.hpp"

namespace fermata::test {

/// One rank's end of the votes. Once it has left, the others' votes throw `Halted`.
class SocketPeers final : public Peers {
 public:
  /// Returns the peers of each rank.
  static std::deque<SocketPeers> connect(int ranks) {
    std::deque<SocketPeers> all(ranks);
    all[0].leads_ = true;
    for (int rank = 1; rank < ranks; ++rank) {
      std::array<int, 2> ends{};
      if (::socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) != 0)
        throw std::system_error(errno, std::generic_category(), "socketpair");
      all[0].sockets_.emplace_back(ends[0]);
      all[rank].sockets_.emplace_back(ends[1]);
    }
    return all;
  }

  Ballot agree(const Ballot& mine) override {
    Ballot all = mine;
    if (!leads_) send(all);
    for (const Descriptor& socket : sockets_) {
      Ballot other;
      require(::recv(socket.get(), &other, sizeof other, 0));
      all.merge(other);
    }
    if (leads_) send(all);
    return all;
  }

  void leave() { sockets_.clear(); }

 private:
  void send(const Ballot& ballot) const {
    for (const Descriptor& socket : sockets_)
      require(::send(socket.get(), &ballot, sizeof ballot, MSG_NOSIGNAL));
  }
  static void require(ssize_t count) {
    if (count != sizeof(Ballot)) throw Halted("a rank is lost");
  }

  bool leads_ = false;
  std::deque<Descriptor> sockets_;
};

}  // namespace fermata::test
