// These tests run the program under a real mpirun, in a network namespace of its own.
#include <gmock/gmock.h>

#include <csignal>
#include <random>
#include <thread>

#include "support/feed.hpp"
#include "support/mpi_job.hpp"

namespace fermata::test {
namespace {

using testing::Each;
using testing::HasSubstr;

class Mpi : public testing::Test {
 protected:
  void SetUp() override { skipWithoutMpi(); }

  std::string finish(int ranks, const std::string& folder, const std::string& options) const {
    MpiJob job(ranks, task.arguments(folder, options));
    EXPECT_THAT(job.statuses(), Each(0)) << job.output();
    return job.output();
  }

  static int countOf(const std::string& text, const std::string& log) {
    int count = 0;
    for (auto at = log.find(text); at != std::string::npos; at = log.find(text, at + 1)) ++count;
    return count;
  }

  /// Finishes the run whose log so far is `log`, and checks that it has the same bits and log lines
  /// as an undisturbed run.
  void expectExactEnd(int ranks, std::string options, std::string log) const {
    options += " --after " + std::to_string(countOf(" : Cost ", log) + 5);
    log += finish(ranks, "run", options);
    EXPECT_EQ(trainingLines(log), trainingLines(finish(ranks, "whole", options)));
    EXPECT_EQ(task.state("run"), task.state("whole"));
  }

  ToyTask task{80};
};

class MpiRanks : public Mpi, public testing::WithParamInterface<int> {};
INSTANTIATE_TEST_SUITE_P(, MpiRanks, testing::Values(2, 3), testing::PrintToStringParamName());

TEST_P(MpiRanks, SigtermsToRandomRanksAtRandomMomentsLeaveTheSameBitsAndTheSameLog) {
  const std::string options =
      "--dim-emb 64 --mini-batch 16 --save-freq 5 --valid-freq 3 --early-stopping 0" +
      task.validation();
  std::mt19937 random(GetParam());
  std::string log;
  for (int round = 0; round < (std::getenv("FERMATA_THOROUGH") != nullptr ? 100 : 6); ++round) {
    MpiJob job(GetParam(), task.arguments("run", options));
    const int rank = static_cast<int>(random() % GetParam());
    const char* mark =
        std::array{"", "Fermata", "Training started", "Ep. ", "Up. ", "Saved"}[round % 6];
    job.await(mark);
    if (*mark == 0) job.awaitHandlers(rank);  // The signal then comes while MPI starts.
    std::this_thread::sleep_for(
        std::chrono::microseconds(random() % (*mark == 0 ? 200'000 : 20'000)));
    job.signalRank(rank, SIGTERM);
    ASSERT_THAT(job.statuses(), Each(143)) << job.output();
    EXPECT_EQ(countOf("Stopped by SIGTERM", job.output()), 1) << job.output();
    log += job.output();
  }
  expectExactEnd(GetParam(), options, log);
}

// The toy task has dropout, clipping and smoothing.
TEST_F(Mpi, SigtermsFromFourRanksToTwoToOneToFourLeaveTheBitsOfFour) {
  std::string log;
  for (const int ranks : {4, 2, 1}) {
    MpiJob job(ranks, task.arguments("run"));
    ASSERT_TRUE(job.await("Seen 80 samples"));
    job.signalRank(ranks - 1, SIGTERM);
    ASSERT_THAT(job.statuses(), Each(143)) << job.output();
    log += job.output();
  }
  EXPECT_THAT(log, testing::Not(HasSubstr("rounding")));
  expectExactEnd(4, "", log);
}

TEST_F(Mpi, AMirrorTakesARunToAnEmptyDiskWithOtherRanksAndAllHearOfItsFailure) {
  const std::string mirror = task.scratch / "mirror";
  const std::string options = "--mirror-timeout 0 --mirror " + mirror;
  finish(2, "whole", "--after 9u");
  finish(2, "first", options + " --after 4u");
  EXPECT_THAT(finish(1, "run", options + " --after 9u"), HasSubstr("Resuming at update 4"));
  EXPECT_EQ(task.state("run"), task.state("whole"));

  MpiJob job(2, task.arguments("last", options));
  ASSERT_TRUE(job.await("Up. 11 "));
  std::filesystem::rename(mirror, mirror + ".away");
  overwrite(mirror, "");
  job.signalRank(1, SIGTERM);
  EXPECT_THAT(job.statuses(), Each(75)) << job.output();
}

TEST_F(Mpi, GoingFromTwoRanksToOneToThreeSeesTheSameBatchesWithTheSameCosts) {
  std::string log = finish(2, "run", "--after 7u");
  log += finish(1, "run", "--after 13u");
  log += finish(3, "run", "--after 3e");
  const std::string whole = finish(2, "whole", "--after 3e");
  ASSERT_THAT(costsIn(whole), testing::SizeIs(30));
  EXPECT_THAT(costsIn(log), testing::Pointwise(testing::DoubleNear(1e-3), costsIn(whole)));

  // This keeps each line's position in the corpus, and its counts of labels.
  const auto places = [](const std::string& text) {
    std::vector<std::string> lines = trainingLines(text);
    for (std::string& line : lines) {
      if (line.starts_with("Ep. "))
        line = line.substr(0, line.find("Cost")) +
               line.substr(0, line.find(" : gNorm")).substr(line.find('*'));
    }
    return lines;
  };
  EXPECT_EQ(places(log), places(whole));
  EXPECT_EQ(countOf("Seen 80 samples", log), 3);
}

TEST_F(Mpi, ASuspendedRankHoldsUpNoSave) {
  MpiJob job(3, task.arguments("run"));
  ASSERT_TRUE(job.await("Up. 2 "));
  job.signalRank(2, SIGSTOP);
  job.signalRank(1, SIGTERM);
  EXPECT_TRUE(job.await("The stop came from rank 1"));
  job.signalRank(2, SIGCONT);
  EXPECT_THAT(job.statuses(), Each(143)) << job.output();
  expectExactEnd(3, "", job.output());
}

TEST_F(Mpi, WhenARankDiesTheOthersEndByThemselvesAndTheRunResumesExactly) {
  std::string log;
  for (const int dead : {1, 0}) {
    MpiJob job(3, task.arguments("run", "--rank-timeout 2"));
    ASSERT_TRUE(job.await("Ep. "));
    job.signalRank(dead, SIGKILL);
    std::vector expected{1, 1, 1};
    expected[dead] = 137;
    EXPECT_EQ(job.statuses(), expected) << job.output();
    EXPECT_THAT(job.output(), HasSubstr("rank " + std::to_string(dead) + " is lost"));
    if (dead != 0) log = job.output();  // Rank 0 has saved.
  }
  expectExactEnd(3, "", log);
}

TEST_F(Mpi, MpirunPassesSigusr2OnAndExitsWithTheRanksStatus) {
  Process job(sourcePath("scripts/isolate"), mpirun(2) + Arguments{programPath("fermata")} +
                                                 task.arguments("run", "--stop-exit-code 99"));
  ASSERT_TRUE(job.await("Up. 2 "));
  job.signal(SIGUSR2);
  EXPECT_EQ(job.finish(), 99);
  EXPECT_THAT(job.output(), HasSubstr("Stopped by SIGUSR2 with update"));
}

TEST_F(Mpi, TheLauncherTurnsASigtermIntoASignalThatMpirunSurvives) {
  const std::string program = programPath("fermata");
  Process job(sourcePath("scripts/isolate"),
              Arguments{program, "run", "--stop-signal", "USR2", "--"} + mpirun(2) +
                  Arguments{program} + task.arguments("run"));
  ASSERT_TRUE(job.await("Up. 2 "));
  job.signal(SIGTERM);
  EXPECT_EQ(job.finish(), 143);
  EXPECT_THAT(job.output(), HasSubstr("Stopped by SIGUSR2 with update"));
}

TEST_F(Mpi, AnyRanksSigusr1SavesAndALimitStopsAll) {
  const std::string file = task.scratch / "stop";
  MpiJob job(2, task.arguments("run"), "--stop-file '" + file + "'");
  ASSERT_TRUE(job.await("Ep. "));
  job.signalRank(1, SIGUSR1);
  ASSERT_TRUE(job.await("Saved update"));
  overwrite(file, "");
  EXPECT_THAT(job.statuses(), Each(143)) << job.output();
  EXPECT_THAT(job.output(), HasSubstr("Stopped by the stop file"));
}

TEST_F(Mpi, BadInputOnAnyRankGivesOneErrorAndStatus2OnAll) {
  const std::vector<std::array<std::string, 3>> cases{
      {"--beam 3", "", "Error: unknown option --beam"},
      {"-t no such", "", "Error: cannot read 'no'"},
      {"", "--beam 3", "Error: rank 1: unknown option --beam"},
      {"", "--label-smoothing 0.2",
       "Error: rank 1: --label-smoothing is '0.2', but on rank 0 it is '0.1'"}};
  for (const auto& [forAll, forRankOne, error] : cases) {
    MpiJob job(2, task.arguments("run", "--after 1u " + forAll), forRankOne);
    EXPECT_THAT(job.statuses(), Each(2)) << job.output();
    EXPECT_THAT(job.output(), HasSubstr(error));
    EXPECT_EQ(countOf("Error: ", job.output()), 1);
    EXPECT_THAT(namesIn(task.scratch / "run"), testing::IsEmpty());
  }
}

TEST_F(Mpi, RankZeroReadsAStreamForAll) {
  Feed feed;
  for (int pair = 0; pair < 20; ++pair) feed.write("w1 w2\tw2 w1\n");
  feed.close();
  MpiJob job(2, task.arguments("run", "-t stdin"), "", feed.asInput());
  EXPECT_THAT(job.statuses(), Each(0)) << job.output();
  EXPECT_THAT(job.output(), HasSubstr("Update 3 is saved"));
}

TEST(WithoutMpi, AProcessThatIsAloneOrToldSoStartsNone) {
  const ToyTask task(8);
  for (const auto& [variable, options, line] :
       {std::array{"SLURM_STEP_NUM_TASKS", "", "srun --mpi=pmix makes them"},
        {"OMPI_COMM_WORLD_SIZE", "--no-mpi", "The run ended at update 1"}}) {
    Process process(task.arguments("run", std::string("--after 1u ") + options),
                    [variable = variable] { ::setenv(variable, "2", 1); });
    EXPECT_EQ(process.finish(), 0);
    EXPECT_THAT(process.output(), HasSubstr(line));
  }
}

}  // namespace
}  // namespace fermata::test
