// These tests use a model whose files have several chunks, and so go through lanes.
#include <gmock/gmock.h>

#include "base/text.hpp"
#include "fermata/checksum.hpp"
#include "support/hooked_file_system.hpp"
#include "support/in_process.hpp"
#include "trainer/marian/file_names.hpp"

namespace fermata::trainer {
namespace {

using testing::HasSubstr;
using testing::Not;

class LargeFiles : public testing::Test {
 protected:
  void train(const std::string& folder, const std::string& more) {
    process.log.clear();
    process.run(task.arguments(folder, "--transformer-dim-ffn 9000 --mini-batch 2 " + more));
  }

  /// Rewrites a run as release 0.1.0 would have saved it, with plain checksums of all its files.
  void makeChecksumsPlain(const std::string& folder) const {
    const Path model = task.model(folder);
    CheckpointStore store(storePath(model), {});
    const Generation saved = store.latest().value();
    const auto withPlain = [&](std::string text) {
      for (const auto& [name, file] : saved.files)
        text = replaceAll(text, file.checksum,
                          checksumOfFile(store.fileSystem(), saved.path(name), {}));
      return text;
    };
    const Generation plain = store.save([&](Draft& draft) {
      for (const auto& [name, file] : saved.files)
        draft.write(name, name == kProgressFile ? withPlain(saved.read(name)) : saved.read(name));
    });
    std::string record = "version: 1\ngeneration: " + std::to_string(plain.id) + "\nfiles-xxh3:\n";
    for (const auto& [name, file] : plain.files) {
      if (!name.starts_with(kModelFile)) continue;
      record += "  " + name + ": \"" + file.checksum + "\"\n";
      copyIntoPlace(store.fileSystem(), plain.path(name), publishedPath(model, name));
    }
    test::overwrite(store.directory() / "published.yml", record);
    std::filesystem::remove_all(saved.directory);
  }

  test::ToyTask task{36};
  test::InProcess process;
};

TEST_F(LargeFiles, AreTheSameForAnyNumberOfLanesAndARestartReadsThemOnce) {
  train("whole", "--after 3u --save-threads 1");
  ASSERT_THAT(test::slurp(publishedPath(task.model("whole"), kProgressFile)),
              HasSubstr("model.npz: \"2M:"));
  train("run", "--after 2u --save-threads 7");
  std::atomic<std::uint64_t> read = 0;
  test::HookedFileSystem files([&](const auto& call) {
    if (call.name == "read" && call.path.extension() == ".npz") read += call.bytes;
  });
  process.files = &files;
  train("run", "--after 3u");
  EXPECT_EQ(task.state("run"), task.state("whole"));
  const auto size =
      file_size(task.model("run")) + file_size(publishedPath(task.model("run"), kOptimizerFile));
  // libzip also reads each file's directory, and looks for that in its last 64 KiB.
  EXPECT_THAT(read.load(), testing::AllOf(testing::Ge(size), testing::Lt(size * 1.05)));
}

TEST_F(LargeFiles, DamageThatShowsOnlyWhileLoadingFallsBackToTheCheckpointBefore) {
  train("whole", "--after 3u");
  for (const std::size_t byte : {70, 5'000'000}) {
    std::filesystem::remove_all(task.scratch / "run");
    train("run", "--after 2u --save-freq 1");
    test::flipBit(publishedPath(task.model("run"), kOptimizerFile), byte);
    train("run", "--after 3u");
    EXPECT_THAT(process.log, testing::ContainsRegex("00000002' is damaged.*Resuming at update 1"));
    EXPECT_EQ(task.state("run"), task.state("whole"));
  }
}

TEST_F(LargeFiles, WithPlainChecksumsResumeFromTheStoreOrWithoutIt) {
  train("whole", "--after 3u");
  for (const bool withStore : {true, false}) {
    std::filesystem::remove_all(task.scratch / "run");
    train("run", "--after 2u");
    makeChecksumsPlain("run");
    if (!withStore) std::filesystem::remove_all(storePath(task.model("run")));
    train("run", "--after 3u");
    EXPECT_THAT(process.log,
                testing::AllOf(HasSubstr("Resuming at update 2"), Not(HasSubstr("npz.old")),
                               Not(HasSubstr("again")), Not(HasSubstr("replaced"))));
    EXPECT_EQ(task.state("run"), task.state("whole"));
  }
}

}  // namespace
}  // namespace fermata::trainer
