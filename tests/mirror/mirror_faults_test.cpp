// These tests fail each call that a mirror makes, to its own disk and to the machine's.
#include <gmock/gmock.h>

#include <cstdlib>

#include "support/memory_file_system.hpp"
#include "support/mirrored_machine.hpp"

namespace fermata {
namespace {

/// A machine with a disk of its own, and a mirror on another.
struct TwoDisks {
  TwoDisks(test::MemoryFileSystem& remote, bool links) {
    local.supportsLinks = links;
    local.makeDirectories("home");
    machine.options.fileSystem = &remote;
  }

  /// Resumes, and saves `state` with a best model of the same content.
  void resumeAndSave(const std::string& state) {
    machine.start();
    machine.write("best", state);
    machine.save(state);
  }

  /// Returns the state, if its best model has come with it.
  std::string resume() {
    const std::string state = machine.start();
    machine.end();
    return state == "nothing" || machine.read("best") == state ? state : "another best model";
  }

  test::MemoryFileSystem local;
  test::MirroredMachine machine{"home", "mirror", local};
};

struct MirrorFault {
  bool onMirror;
  bool forGood;
  test::MemoryFileSystem::Loss loss;
  int earlierSaves;
};

/// Returns false once `call` lies beyond the end of the work.
bool mirrorSurvives(const MirrorFault& fault, int call) {
  test::MemoryFileSystem remote;
  remote.makeDirectories("mirror");
  std::string old = "nothing";
  for (int i = 0; i < fault.earlierSaves; ++i)
    TwoDisks(remote, true).resumeAndSave(old = "old" + std::to_string(i));

  TwoDisks failing(remote, /*links=*/call % 2 == 0);
  test::MemoryFileSystem& disk = fault.onMirror ? remote : failing.local;
  disk.failCall(call, fault.forGood);
  bool promised = false;
  test::messageOf<std::runtime_error>([&] {
    failing.resumeAndSave("new");
    promised = true;
  });
  failing.machine.end();
  const bool reached = disk.hasFailed();
  EXPECT_TRUE(reached || promised);
  disk.reboot(fault.loss);

  TwoDisks next(remote, true);
  const std::string found = next.resume();
  EXPECT_TRUE(found == "new" || (found == old && !promised)) << found << " after call " << call;
  EXPECT_THAT(next.machine.log.text(), testing::Not(testing::HasSubstr("damaged"))) << call;

  // The disk that has failed may come back too.
  EXPECT_THAT(failing.machine.start(), testing::AnyOf(found, "new")) << call;
  failing.resumeAndSave("next");
  EXPECT_THAT(failing.machine.log.text(), testing::Not(testing::HasSubstr("damaged"))) << call;
  EXPECT_EQ(TwoDisks(remote, true).resume(), "next") << call;
  return reached;
}

/// ThreadSanitizer makes a sweep seven times as slow, so it gets a sample of the calls. The stride
/// is odd, so that disks with links and without still take turns.
int sweepStride() {
#ifdef __SANITIZE_THREAD__
  if (std::getenv("FERMATA_THOROUGH") == nullptr) return 5;
#endif
  return 1;
}

void sweepMirror(bool onMirror) {
  using enum test::MemoryFileSystem::Loss;
  for (const MirrorFault& fault :
       {MirrorFault{onMirror, false, Nothing, 3}, MirrorFault{onMirror, true, Data, 0},
        MirrorFault{onMirror, true, DataAndNames, 3}}) {
    int call = 0;
    while (mirrorSurvives(fault, call) && !testing::Test::HasFailure()) call += sweepStride();
    EXPECT_GT(call, 50);
  }
}

TEST(MirrorFaults, AFailureOrPowerCutAtAnyCallToTheMirrorLeavesTheOldStateOrTheNew) {
  sweepMirror(/*onMirror=*/true);
}

TEST(MirrorFaults, AFailureOrPowerCutAtAnyCallToTheMachinesDiskDoesTheSame) {
  sweepMirror(/*onMirror=*/false);
}

}  // namespace
}  // namespace fermata
