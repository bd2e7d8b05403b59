#include <gmock/gmock.h>
#include <sys/stat.h>

#include <csignal>
#include <sstream>

#include "support/compressed_text.hpp"
#include "support/feed.hpp"
#include "support/process.hpp"

namespace fermata::test {
namespace {

using testing::HasSubstr;
using testing::Not;

/// 40 pairs are two windows of two batches, and one batch more.
class ProgramStreams : public testing::Test {
 protected:
  Process start(const Feed& feed, const std::string& more = "") const {
    return Process(task.arguments("run", "--tsv -t stdin --after 1e " + more), feed.asInput());
  }

  std::string status() const {
    Process process({"status", task.model("run")});
    process.finish();
    return process.output();
  }

  ToyTask task{40};
  std::string pairs = task.columns("src.txt trg.txt");
};

TEST_F(ProgramStreams, TheEndIsAFailureIfTheScriptHasNeverGivenAScore) {
  for (const char* frequency : {"5", "100"}) {
    std::filesystem::remove_all(task.scratch / "run");
    Feed feed;
    Process process = start(
        feed, std::string("--valid-metrics valid-script --valid-script-path true --valid-freq ") +
                  frequency);
    feed.write(pairs);
    feed.close();
    EXPECT_EQ(process.finish(), 1);
    EXPECT_THAT(process.output(), testing::ContainsRegex("gives no score.*Update 5 is saved"));
  }
}

TEST_F(ProgramStreams, TheEndSavesAndExits0ButTheRunIsNotFinished) {
  Feed feed;
  Process process = start(feed, task.validation() + "--tsv false --shuffle batches");
  feed.write(gzip(pairs));
  feed.close();
  EXPECT_EQ(process.finish(), 0);
  EXPECT_THAT(process.output(), Not(HasSubstr("Training finished")));
  EXPECT_THAT(process.output(),
              testing::ContainsRegex("Saved update 5.*waiting 2 s.*Up. 5 : chrf"));
  EXPECT_THAT(status(), HasSubstr("is stopped: its input ended\nSaved at update 5, 40 sentences"));
  ASSERT_EQ(Process(task.arguments("files", "--shuffle batches --after 5u")).finish(), 0);
  EXPECT_TRUE(slurp(task.model("run")) == slurp(task.model("files")));

  Feed more;
  Process again = start(more, "--tsv false --after 7u");
  more.write(pairs);
  EXPECT_EQ(again.finish(), 0) << "the producer is still there";
  EXPECT_THAT(status(), HasSubstr("is finished"));
}

TEST_F(ProgramStreams, AHalfLineTheEndAndSigtermInAnyOrderGive143) {
  for (const std::string order : {"T", "HT", "ET", "HET", "HTE", "TE", "THE"}) {
    std::filesystem::remove_all(task.scratch / "run");
    Feed feed;
    Process process = start(feed);
    feed.write(pairs);
    ASSERT_TRUE(process.await("Up. 4 "));
    for (const char event : order) {
      if (event == 'H') feed.write("w1 \xC3");
      if (event == 'T') process.signal(SIGTERM);
      if (event != 'E') continue;
      feed.close();
      process.await("waiting 2 s");
    }
    EXPECT_EQ(process.finish(), 143) << order;
    EXPECT_THAT(status(),
                testing::ContainsRegex("is stopped: stopped by SIGTERM\nSaved at update [45],"))
        << order;
  }
}

TEST_F(ProgramStreams, AnEndInMidLineSavesAndFails) {
  Feed feed;
  Process process = start(feed);
  feed.write(pairs + "w1\tw");
  feed.close();
  EXPECT_EQ(process.finish(), 1);
  EXPECT_THAT(process.output(),
              HasSubstr("stdin:41: the input ends in the middle of this line. Update 5 is saved"));
}

TEST_F(ProgramStreams, ABadLineLosesNoUpdateAndAtTheStartLeavesNothing) {
  for (const bool atTheStart : {true, false}) {
    Feed feed;
    Process process = start(feed);
    feed.write((atTheStart ? "" : pairs) + "w1\n");
    EXPECT_EQ(process.finish(), atTheStart ? 2 : 1);
    EXPECT_THAT(process.output(),
                HasSubstr(atTheStart ? "stdin:1: the line has 1 field" : "Update 4 is saved"));
    EXPECT_EQ(namesIn(task.scratch / "run").empty(), atTheStart);
  }
}

TEST_F(ProgramStreams, NamedPipesAreWaitedForUntilAStop) {
  const Arguments pipes{"-t", task.scratch / "src.pipe", task.scratch / "trg.pipe"};
  for (const int side : {1, 2}) ASSERT_EQ(::mkfifo(pipes[side].c_str(), 0600), 0);
  Process waiting(task.arguments("run") + pipes);
  ASSERT_TRUE(waiting.await("Training started"));
  waiting.signal(SIGTERM);
  EXPECT_EQ(waiting.finish(), 143);

  Process process(task.arguments("run", "--after 5u") + pipes);
  overwrite(pipes[1], slurp(task.scratch / "src.txt"));
  overwrite(pipes[2], slurp(task.scratch / "trg.txt"));
  EXPECT_EQ(process.finish(), 0);
  EXPECT_THAT(process.output(), HasSubstr("Up. 5 : Sen. 40 "));
}

}  // namespace
}  // namespace fermata::test
