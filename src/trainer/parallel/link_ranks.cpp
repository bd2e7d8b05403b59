#include "trainer/parallel/link_ranks.hpp"

#include <fmt/format.h>

#include <map>

#include "kernels/cuda/cuda_backend.hpp"
#include "trainer/parallel/tags.hpp"

namespace fermata::trainer {
namespace {

/// What a rank tells the leader.
struct LinkOffer {
  bool wanted = true;
  std::string lack;  // Why NCCL can't be loaded, or an empty text.
  std::vector<std::string> cards;
};

void sendOffer(Communicator& ranks, const LinkOffer& offer) {
  MessageWriter message;
  message.value(offer.wanted).list(offer.lack).value(offer.cards.size());
  for (const std::string& card : offer.cards) message.list(card);
  ranks.send(Communicator::kLeader, kLinkOfferTag, message.buffer());
}

LinkOffer receiveOffer(Communicator& ranks, int rank) {
  MessageReader message(ranks.receive(rank, kLinkOfferTag));
  LinkOffer offer{message.value<bool>(), message.text()};
  for (auto left = message.value<std::size_t>(); left > 0; --left)
    offer.cards.push_back(message.text());
  return offer;
}

/// Logs the decision.
bool decideOnNccl(const std::vector<LinkOffer>& offers, const LogSink& log) {
  std::string obstacle;
  std::map<std::string, std::size_t> owners;
  for (std::size_t rank = 0; rank < offers.size(); ++rank) {
    const auto& [wanted, lack, cards] = offers[rank];
    if (!wanted) {
      log(LogLevel::Info,
          fmt::format("--no-nccl on rank {}: the ranks share their gradients through the host",
                      rank));
      return false;
    }
    if (obstacle.empty() && !lack.empty()) obstacle = fmt::format("on rank {} {}", rank, lack);
    for (const std::string& card : cards) {
      const auto [owner, isNew] = owners.try_emplace(card, rank);
      if (obstacle.empty() && !isNew)
        obstacle = fmt::format("ranks {} and {} use the same GPU, which NCCL refuses",
                               owner->second, rank);
    }
  }
  if (obstacle.empty()) {
    log(LogLevel::Info, "The ranks share their gradients through NCCL");
  } else {
    log(LogLevel::Warning,
        "The ranks share their gradients through the host, which is slow, since " + obstacle);
  }
  return obstacle.empty();
}

}  // namespace

std::unique_ptr<kernels::RankLink> linkRanks(Communicator& ranks, const Devices& devices,
                                             const BatchSplit& split, const LogSink& log) {
  // The handshake has made sure that all ranks have GPUs, or none has.
  if (ranks.isAlone() || devices.gpus.empty()) return nullptr;
  std::unique_ptr<kernels::RankLink> link;
  LinkOffer own{devices.nccl};
  try {
    if (own.wanted) link = kernels::cuda::makeNcclLink(devices.gpus);
  } catch (const kernels::cuda::Unavailable& lack) {
    own.lack = lack.what();
  }
  if (link) own.cards = link->cards();

  std::string id;  // It stays empty if NCCL isn't used.
  if (ranks.leads()) {
    std::vector offers{own};
    for (int rank = 1; rank < ranks.rankInfo().ranks; ++rank)
      offers.push_back(receiveOffer(ranks, rank));
    if (decideOnNccl(offers, log)) id = link->newId();
    ranks.sendToOthers(kLinkIdTag, MessageWriter().list(id).buffer());
    ranks.flush();
  } else {
    sendOffer(ranks, own);
    id = MessageReader(ranks.receive(Communicator::kLeader, kLinkIdTag)).text();
  }
  if (id.empty()) return nullptr;
  link->connect(id, split.firstReplicaOf(ranks.rankInfo().rank), split.replicas());
  return link;
}

}  // namespace fermata::trainer
