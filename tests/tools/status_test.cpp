#include <gmock/gmock.h>

#include "fermata/last_run.hpp"
#include "support/process.hpp"
#include "support/scratch.hpp"

namespace fermata::test {
namespace {

TEST(StatusOfAStore, AnOwnLoopIsFinishedOnlyWhileItsLastCheckpointIsThere) {
  const Scratch scratch;
  const std::string folder = scratch / "store";
  {
    CheckpointStore store(folder, {});
    for (const char* text : {"its own", "file"})
      store.save([&](Draft& draft) { draft.write("scheduler.yml", text); });
    RunRecorder(store).recordEnd(StopReason{});
  }
  EXPECT_THAT(Process({"status", folder}).outputAtExit(0), testing::HasSubstr("is finished"));
  std::filesystem::remove_all(folder + "/00000002");
  EXPECT_THAT(Process({"status", folder}).outputAtExit(0), testing::HasSubstr("damaged or gone"));
}

}  // namespace
}  // namespace fermata::test
