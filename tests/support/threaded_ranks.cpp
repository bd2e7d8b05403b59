#include "support/threaded_ranks.hpp"

#include <future>
#include <random>

namespace fermata::test {

class ThreadedRanks::Pigeonholes final : public trainer::Transport {
 public:
  Pigeonholes(ThreadedRanks& all, int rank)
      : all_(all), seat_{rank, static_cast<int>(all.ranks_.size())}, random_(all.seed_ + rank) {}

  trainer::Seat seat() const override { return seat_; }

  void post(int to, int topic, trainer::Parcel parcel) override {
    const trainer::Parcel copy(parcel.bytes().size());
    std::ranges::copy(parcel.bytes(), copy.bytes().begin());
    const std::lock_guard lock(all_.mutex_);
    all_.letters_[{seat_.rank, to}].push_back({seat_.rank, topic, copy});
  }

  std::vector<trainer::Letter> collect() override {
    const std::lock_guard lock(all_.mutex_);
    std::vector<trainer::Letter> letters;
    for (int from = 0; from < seat_.ranks && !all_[seat_.rank].cutOff; ++from) {
      auto& waiting = all_.letters_[{from, seat_.rank}];
      for (; !waiting.empty() && !all_[from].cutOff && random_() % 4 > 0; waiting.pop_front())
        letters.push_back(waiting.front());
    }
    return letters;
  }

  bool isSending() const override { return false; }
  void close() override {}

 private:
  ThreadedRanks& all_;
  trainer::Seat seat_;
  std::minstd_rand random_;
};

std::vector<int> ThreadedRanks::each(const std::function<int(trainer::Ranks&)>& body) {
  const auto runRank = [&](int number) {
    Rank& rank = ranks_[number];
    trainer::Ranks ranks(std::make_unique<Pigeonholes>(*this, number), rank.stop, timeout);
    int status = 0;
    try {
      status = body(ranks);
    } catch (const std::exception& error) {
      status = exitStatusFor(error);
      rank.error = error.what();
      if (!ranks.leads() && status != kExitStopped) ranks.mail().postFailure(status, rank.error);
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
  return each([&](trainer::Ranks& ranks) {
    Rank& rank = ranks_[ranks.seat().rank];
    return rank.outcome.emplace(rank.process.run(arguments, rank.stop, &ranks)).exitStatus();
  });
}

}  // namespace fermata::test
