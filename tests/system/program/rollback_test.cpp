// These tests keep several checkpoints of the real program, and go back to one.
#include <gmock/gmock.h>

#include <csignal>

#include "support/process.hpp"

namespace fermata::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

class Rollback : public testing::Test {
 protected:
  std::string train(const std::string& folder, const std::string& more) const {
    return Process(task.arguments(folder, "--save-freq 1 " + more)).outputAtExit(0);
  }
  std::string run(const std::string& command, int status = 0) const {
    return Process(words(command) + Arguments{model}).outputAtExit(status);
  }
  std::string rollBack(const std::string& to, int status = 0) const {
    return Process({"rollback", model, "--to", to}).outputAtExit(status);
  }

  ToyTask task{40};
  std::string model = task.model("run");
};

TEST_F(Rollback, GoesBackToAnyCheckpointThatStatusListsAndTrainsOnToTheSameBits) {
  train("early", "--after 4u --valid-freq 2" + task.validation());
  train("run", "--after 9u --valid-freq 2 --keep-checkpoints 3 --keep-every 4" + task.validation());
  const std::string end = task.state("run");
  EXPECT_THAT(run("status"),
              ContainsRegex("09' verifies .update 9.\n[^\n]*08' verifies .update 8, kept "
                            "for good.\n[^\n]*07' [^\n]*\n[^\n]*04' [^\n]*\n$"));
  const auto before = savedState(task.scratch / "run");
  EXPECT_THAT(rollBack("5", 2), HasSubstr("there is no checkpoint 5"));
  EXPECT_EQ(savedState(task.scratch / "run"), before);

  EXPECT_THAT(rollBack("4"), HasSubstr("00000010', which is a copy of checkpoint 4"));
  EXPECT_TRUE(slurp(model) == slurp(task.model("early")));
  EXPECT_THAT(run("status"),
              ContainsRegex("is stopped: rolled back to checkpoint 4\nSaved at update 4,"));
  EXPECT_THAT(run("status --json"), HasSubstr(R"("update": 4, "rolled_back_to": 4)"));
  EXPECT_THAT(train("run", "--after 9u --valid-freq 2" + task.validation()),
              HasSubstr("Resuming at update 4"));
  EXPECT_EQ(task.state("run"), end);
}

TEST_F(Rollback, RefusesARunThatIsRunningOrMissing) {
  EXPECT_THAT(rollBack("1", 2), HasSubstr("there is no checkpoint in"));
  Process training(task.arguments("run", "--save-freq 1"));
  ASSERT_TRUE(training.await("Saved update 2"));
  EXPECT_THAT(rollBack("1", 1), HasSubstr("another process is using"));
  training.signal(SIGTERM);
  training.outputAtExit(143);
  EXPECT_THAT(run("rollback", 2), HasSubstr("--to"));
}

}  // namespace
}  // namespace fermata::test
