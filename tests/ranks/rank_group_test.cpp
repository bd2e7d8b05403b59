#include <gmock/gmock.h>

#include <csignal>
#include <thread>

#include "kernels/cpu/cpu_backend.hpp"
#include "support/threaded_ranks.hpp"
#include "trainer/parallel/rank_collectives.hpp"

namespace fermata::trainer {
namespace {

TEST(RankGroup, ARankThatIsSlowForLongerThanTheTimeoutIsNotLost) {
  test::ThreadedRanks all(2);
  all.timeout = std::chrono::seconds(1);
  const auto vote = [&](RankGroup& ranks) {
    if (!ranks.leads()) std::this_thread::sleep_for(all.timeout * 3 / 2);
    return ranks.agree({}).ends() ? 1 : 0;
  };
  EXPECT_THAT(all.each(vote), testing::Each(0));
}

TEST(RankGroup, WhicheverFallsSilentInAVoteOrASumAllEndWithStatus1) {
  for (const auto& [silent, inSum] : {std::pair{0, false}, {2, false}, {0, true}, {1, true}}) {
    test::ThreadedRanks all(3);
    all.timeout = std::chrono::seconds(1);
    all[silent].cutOff = true;
    const auto work = [inSum = inSum](RankGroup& ranks) {
      const auto backend = kernels::cpu::makeBackend(1, {});
      std::array<float, 10> values{};
      try {
        if (inSum)
          allReduce(ranks, {{{backend.get(), values.data()}}}, values.size(),
                    std::vector(ranks.rankInfo().ranks, 1));
        EXPECT_TRUE(!inSum && ranks.agree({}).ends());
      } catch (const Stopped&) {
        // A lost rank is first noticed as a stop.
      }
      ranks.throwIfFailed();
      return 0;
    };
    EXPECT_THAT(all.each(work), testing::Each(1));
    EXPECT_THAT(all[0].error, testing::MatchesRegex("rank [12] is lost: .*--rank-timeout, 1 s"));
  }
}

TEST(RankGroup, AVoteOfAllWaitsForEveryBallotAfterAStopButNotForALostRank) {
  for (const bool lost : {false, true}) {
    test::ThreadedRanks all(3);
    all.timeout = std::chrono::seconds(1);
    all[0].stop.requestStop();
    all[2].cutOff = lost;
    const auto vote = [](RankGroup& ranks) {
      Ballot mine;
      mine.marks[1] = ranks.rankInfo().rank;
      EXPECT_EQ(ranks.agreeWithAll(mine).marks[1], 2);
      return 0;
    };
    EXPECT_THAT(all.each(vote), testing::Each(lost ? 1 : 0));
  }
}

TEST(RankGroup, AStopReachesAllWithItsReasonAndTheLeadersStatusIsEveryones) {
  test::ThreadedRanks all(4);
  const auto wait = [&](RankGroup& ranks) {
    StopSource& stop = all[ranks.rankInfo().rank].stop;
    if (ranks.rankInfo().rank == 2) stop.requestStop(SIGHUP);
    EXPECT_FALSE(stop.token().sleepFor(std::chrono::minutes(1)));
    EXPECT_EQ(stop.token().reason().name(), "SIGHUP");
    return ranks.leads() ? 70 + ranks.originOfStop() : 0;
  };
  EXPECT_THAT(all.each(wait), testing::Each(72));
}

TEST(RankGroup, AVoteThatAStopHasEndedNeverOvertakesTheNewsOfWhoseStopItWas) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    test::ThreadedRanks all(2, seed);
    const auto vote = [&](RankGroup& ranks) {
      Ballot mine;
      if (!ranks.leads()) {
        all[1].stop.requestStop(SIGTERM);
        mine.end();
      }
      EXPECT_TRUE(ranks.agree(mine).ends());
      return ranks.originOfStop();
    };
    EXPECT_THAT(all.each(vote), testing::Each(1));
  }
}

TEST(Messages, OneThatIsCutShortIsNeverReadPastItsEnd) {
  const MessageBuffer whole = MessageWriter().value(7).list(std::string("text")).buffer();
  for (std::size_t size = 0; size < whole.bytes().size(); ++size) {
    const MessageBuffer part(size);
    std::ranges::copy(whole.bytes().first(size), part.bytes().begin());
    MessageReader reader(part);
    EXPECT_THROW((std::pair{reader.value<int>(), reader.text()}), std::runtime_error);
  }
}

}  // namespace
}  // namespace fermata::trainer
