#include "support/threaded_ranks.hpp"

#include <future>
#include <random>

namespace fermata::test {

class ThreadedRanks::ThreadTransport final : public Transport {
 public:
  ThreadTransport(ThreadedRanks& all, int rank)
      : all_(all),
        rankInfo_{rank, static_cast<int>(all.ranks_.size())},
        random_(all.seed_ + rank) {}

  RankInfo rankInfo() const override { return rankInfo_; }

  void send(int to, int tag, MessageBuffer buffer) override {
    const MessageBuffer copy(buffer.bytes().size());
    std::ranges::copy(buffer.bytes(), copy.bytes().begin());
    const std::lock_guard lock(all_.mutex_);
    all_.messages_[{rankInfo_.rank, to}].push_back({rankInfo_.rank, tag, copy});
  }

  std::vector<Message> poll() override {
    const std::lock_guard lock(all_.mutex_);
    std::vector<Message> messages;
    for (int from = 0; from < rankInfo_.ranks && !all_[rankInfo_.rank].cutOff; ++from) {
      auto& waiting = all_.messages_[{from, rankInfo_.rank}];
      for (; !waiting.empty() && !all_[from].cutOff && random_() % 4 > 0; waiting.pop_front())
        messages.push_back(waiting.front());
    }
    return messages;
  }

 private:
  ThreadedRanks& all_;
  RankInfo rankInfo_;
  std::minstd_rand random_;
};

std::vector<int> ThreadedRanks::each(const std::function<int(RankGroup&)>& body) {
  const auto runRank = [&](int number) {
    Rank& rank = ranks_[number];
    RankGroup ranks(std::make_unique<ThreadTransport>(*this, number), rank.stop,
                    {timeout, "--rank-timeout"});
    int status = 0;
    try {
      status = body(ranks);
    } catch (const std::exception& error) {
      status = exitStatusFor(error);
      rank.error = error.what();
      if (!ranks.leads() && status != kExitStopped) ranks.sendFailure(status, rank.error);
    }
    return ranks.close(status).value_or(kExitFailure);
  };
  std::vector<std::future<int>> running(ranks_.size());
  for (std::size_t number = 0; number < ranks_.size(); ++number)
    running[number] = std::async(std::launch::async, runRank, number);
  std::vector<int> statuses(running.size());
  std::ranges::transform(running, statuses.begin(), &std::future<int>::get);
  return statuses;
}

std::vector<int> ThreadedRanks::train(const Arguments& arguments) {
  return each([&](RankGroup& ranks) {
    Rank& rank = ranks_[ranks.rankInfo().rank];
    return rank.outcome.emplace(rank.process.run(arguments + rank.ownArguments, rank.stop, ranks))
        .exitStatus();
  });
}

}  // namespace fermata::test
