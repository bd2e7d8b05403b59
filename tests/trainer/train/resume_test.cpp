#include <gmock/gmock.h>

#include "support/in_process.hpp"
#include "trainer/formats/npz.hpp"
#include "trainer/state/model_export.hpp"
#include "trainer/state/model_status.hpp"
#include "trainer/state/training_state.hpp"

namespace fermata::trainer {
namespace {

using test::operator+;

using test::InProcess;
using test::stopBefore;
using testing::ContainsRegex;
using testing::HasSubstr;

class Resume : public testing::Test {
 protected:
  std::string errorOf(const std::string& more) {
    const auto before = test::snapshot(task.scratch / "run");
    std::string message =
        test::messageOf<InputError>([&] { InProcess().run(task.arguments("run", more)); });
    EXPECT_EQ(test::snapshot(task.scratch / "run"), before) << "a refusal changes nothing";
    return message;
  }

  test::ToyTask task{36};
};

TEST_F(Resume, ADrawnSeedSurvivesEvenFromBeforeTheFirstUpdate) {
  const auto seedOf = [&](const std::string& folder) {
    return readProgressFile(FileSystem::posix(), task.model(folder).string() + ".progress.yml")
        .seed;
  };
  const auto arguments = task.arguments("run", "--seed 0 --after 8u");
  InProcess{stopBefore<kernels::Embed>(0)}.run(arguments);
  const std::uint64_t seed = seedOf("run");
  InProcess{stopBefore<kernels::Adam>(3)}.run(arguments);
  InProcess().run(arguments);

  InProcess().run(task.arguments("whole", "--after 8u --seed " + std::to_string(seed)));
  EXPECT_EQ(task.state("run"), task.state("whole"));
  InProcess().run(task.arguments("other", "--after 1u --seed 0"));
  EXPECT_NE(seedOf("other"), seed);
}

TEST_F(Resume, AFinishedRunChangesNothingAndGoesOnIfItsEndMoves) {
  InProcess().run(task.arguments("run", "--after 1e --save-freq 2"));
  const auto before = test::snapshot(task.scratch / "run");
  EXPECT_EQ(InProcess().run(task.arguments("run", "--after 1e --save-freq 2")).exitStatus(), 0);
  EXPECT_EQ(test::snapshot(task.scratch / "run"), before);

  InProcess().run(task.arguments("run", "--after 9u"));
  InProcess().run(task.arguments("whole", "--after 9u"));
  EXPECT_EQ(task.state("run"), task.state("whole"));
}

TEST_F(Resume, WhatTheSavedStateCannotFollowIsRefusedWithBothValues) {
  InProcess().run(task.arguments("run", "--after 2u"));
  EXPECT_THAT(errorOf("--transformer-heads 4"),
              HasSubstr("--transformer-heads is '4' but was '2'"));
  EXPECT_THAT(errorOf("--seed 2"), HasSubstr("--seed is '2' but was '1'"));
  EXPECT_THAT(errorOf("--mini-batch 4 --after 3u"),
              ContainsRegex("--mini-batch is '4' but was '8'.*--no-restore-corpus"));
  const std::string words = test::slurp(task.scratch / "vocab.txt");
  task.scratch.write("vocab.txt", std::string(words).replace(words.find("w0\nw1"), 5, "w1\nw0"));
  EXPECT_THAT(errorOf("--no-restore-corpus"), HasSubstr("--vocabs list other tokens"));
  task.scratch.write("vocab.txt", words);
  std::string text = test::slurp(task.scratch / "trg.txt");
  task.scratch.write("trg.txt", text.insert(0, "w1 "));
  EXPECT_THAT(errorOf("--after 3u"),
              ContainsRegex("training text.*has changed.*--no-restore-corpus"));

  InProcess process;
  const Outcome outcome = process.run(
      task.arguments("run", "--no-restore-corpus --after 3u -l 0.5 --layer-norm-gradient exact"));
  EXPECT_EQ(outcome.progress.samplesInEpoch, 8U);
  EXPECT_THAT(process.log, HasSubstr("--learn-rate is '0.5' but was '0.01'"));
  EXPECT_THAT(process.log, HasSubstr("--layer-norm-gradient is 'exact' but was ''"));
  EXPECT_EQ(InProcess()
                .run(task.arguments("run", "--no-restore-corpus --after 4u"))
                .progress.samplesInEpoch,
            16U)
      << "left in the command, it doesn't start each resume's epoch again";
}

TEST_F(Resume, EvenAWordThatIsUnknownEitherWayChangesTheCorpusButItsFormDoesNot) {
  const std::string text = test::slurp(task.scratch / "trg.txt");
  task.scratch.write("trg.txt", "cat " + text);
  InProcess().run(task.arguments("run", "--after 2u"));
  task.scratch.write("trg.txt", "dog " + text);
  EXPECT_THAT(errorOf("--after 3u"), HasSubstr("--no-restore-corpus"));

  task.scratch.write("trg.txt", " cat  " + text + "\r\n");
  InProcess process;
  process.run(task.arguments("run", "--after 3u"));
  EXPECT_THAT(process.log,
              testing::AllOf(HasSubstr("Hashing"), testing::Not(HasSubstr("Preparing"))));
  process.log.clear();
  process.run(task.arguments("run", "--after 4u"));
  EXPECT_THAT(process.log, testing::Not(HasSubstr("Hashing")));
}

TEST_F(Resume, WithoutAConfigTheSavedOptionsServeButNotTheOneOffs) {
  InProcess().run(task.arguments("run", "--after 5u --seed 9"));
  InProcess().run(task.arguments("run", "--after 2u --no-reload"));
  InProcess process;
  process.run({"-m", task.model("run"), "--after", "3u"});
  process.run({"-c", task.model("run").string() + ".yml", "--after", "4u"});
  EXPECT_EQ(test::costsIn(process.log).size(), 2U);
  InProcess().run(task.arguments("whole", "--after 4u"));
  EXPECT_EQ(task.state("run"), task.state("whole"));
}

TEST_F(Resume, BatchesKeepTheSizeThatTheFirstWorkspaceGaveThem) {
  const std::string options =
      "--mini-batch-fit --dim-emb 64 --transformer-dim-ffn 512 --mini-batch 18 --optimizer-delay "
      "1 ";
  const auto sentencesAfter = [&](const char* folder, const char* more) {
    return InProcess().run(task.arguments(folder, options + more)).progress.samplesInEpoch;
  };
  const std::uint64_t small = sentencesAfter("whole", "-w 1 --after 2u");
  sentencesAfter("run", "-w 1 --after 1u");
  EXPECT_EQ(sentencesAfter("run", "-w 100 --after 2u"), small);
  EXPECT_GT(sentencesAfter("large", "-w 100 --after 1u"), small);
}

class FlatCopy : public Resume {
 protected:
  void copy(const char* from, const char* to,
            const std::vector<std::string>& endings = {"", ".optimizer.npz", ".progress.yml"}) {
    std::filesystem::create_directories(task.scratch / to);
    for (const std::string& ending : endings) {
      test::overwrite(task.model(to).string() + ending,
                      test::slurp(task.model(from).string() + ending));
    }
  }
};

TEST_F(FlatCopy, ResumesInAnotherFolderWithItsBestScores) {
  const std::string options = task.validation() + "--keep-best false --valid-freq 2 --after ";
  InProcess whole;
  whole.run(task.arguments("whole", options + "8u"));
  InProcess process{stopBefore<kernels::Adam>(2)};
  process.run(task.arguments("first", options + "8u"));
  copy("first", "run");
  process.onLaunch = {};
  process.run(task.arguments("run", options + "8u"));
  EXPECT_EQ(task.state("run"), task.state("whole"));
  EXPECT_EQ(test::trainingLines(process.log), test::trainingLines(whole.log));
}

TEST_F(FlatCopy, OfTwoSavesOrADamagedFileOrOtherTextIsRefused) {
  InProcess().run(task.arguments("first", "--after 2u"));
  copy("first", "run");
  InProcess().run(task.arguments("first", "--after 3u"));
  copy("first", "run", {".optimizer.npz"});
  EXPECT_THAT(errorOf("--after 5u"), HasSubstr("optimizer.npz' is not from the same save"));
  copy("first", "run");
  test::flipBit(task.model("run"), 5000);
  EXPECT_THAT(errorOf("--after 5u"), HasSubstr("model.npz' is damaged"));
  copy("first", "run");
  task.scratch.write("trg.txt", "w1 " + test::slurp(task.scratch / "trg.txt"));
  EXPECT_THAT(errorOf("--after 5u"), HasSubstr("--no-restore-corpus"));
}

TEST_F(FlatCopy, OverAnOlderRunTakesItsPlaceWithAWarning) {
  InProcess().run(task.arguments("run", "--after 2u"));
  InProcess().run(task.arguments("whole", "--after 4u"));
  copy("whole", "run");
  InProcess process;
  process.run(task.arguments("run", "--after 6u"));
  EXPECT_THAT(process.log, HasSubstr("have been replaced as a whole"));
  EXPECT_EQ(test::costsIn(process.log).size(), 2U);

  // This imitates a kill between the commit and the publish.
  for (const char* ending : {"", ".optimizer.npz", ".progress.yml", ".checkpoints/published.yml"}) {
    std::filesystem::remove(task.model("run").string() + ending);
  }
  copy("whole", "run");
  process.run(task.arguments("run", "--after 7u"));
  EXPECT_EQ(test::costsIn(process.log).size(), 3U);
  InProcess().run(task.arguments("whole", "--after 7u"));
  EXPECT_EQ(task.state("run"), task.state("whole"));
}

TEST_F(FlatCopy, InMariansFormGoesOnFromItsPlaceUnlessTheModelWasReplaced) {
  const std::string options = "--shuffle none --layer-norm-gradient exact --after ";
  InProcess().run(task.arguments("first", options + "3u"));
  copy("first", "run");
  const Path file = task.model("run").string() + ".progress.yml";
  std::string progress = test::slurp(file);
  const std::size_t ours = progress.find("fermata:");
  test::overwrite(file, progress.erase(ours, progress.find("\nreset:") + 1 - ours));

  InProcess().run(task.arguments("whole", options + "7u"));
  copy("whole", "run", {""});
  EXPECT_THAT(errorOf(options + "7u"), HasSubstr("model.npz' is not from the same save"));
  copy("first", "run", {""});
  copy("run", "fitted");
  const Outcome fitted = InProcess().run(task.arguments(
      "fitted", options + "4u --mini-batch-fit --mini-batch 36 --no-restore-corpus"));
  EXPECT_THAT(fitted.progress.samplesInEpoch, testing::AllOf(testing::Gt(5), testing::Lt(20)))
      << "about as many labels as before";
  InProcess().run(task.arguments("run", options + "7u"));
  EXPECT_EQ(task.state("run"), task.state("whole"));
}

// Marian pads each tensor to 256 bytes, which under --fp16 are 128 weights.
TEST_F(FlatCopy, InTheFormOfMariansFp16GoesOnWithTheSameState) {
  const std::string options = "--shuffle none --layer-norm-gradient exact --after ";
  InProcess().run(task.arguments("whole", options + "7u"));
  InProcess().run(task.arguments("first", options + "3u"));
  copy("first", "run");
  const std::string model = task.model("run");
  std::string progress = test::slurp(model + ".progress.yml");
  const std::size_t ours = progress.find("fermata:");
  test::overwrite(model + ".progress.yml",
                  progress.erase(ours, progress.find("\nreset:") + 1 - ours));

  ModelConfig config = makeSettings(readOptions(task.arguments("run"))).train.architecture;
  config.sourceVocabulary = config.targetVocabulary = 22;
  test::WatchedBackend backend(1, {});
  const Transformer shapes(backend, config, std::nullopt);
  NpzReader narrow(FileSystem::posix(), task.model("first").string() + ".optimizer.npz", {});
  const auto contentOf = [&](const char* array) {
    std::string bytes;
    narrow.read(array, narrow.specOf(array), [&](Bytes more) {
      bytes.append(reinterpret_cast<const char*>(more.data()), more.size());
    });
    return bytes;
  };
  NpzWriter wide;
  wide.addCopy("adam_denoms", narrow.specOf("adam_denoms"), bytesOf(contentOf("adam_denoms")));
  for (const char* array : {"adam_mt", "adam_vt", "exp_smoothing", "master_parameters"}) {
    std::string padded;
    for (const auto& [name, tensor] : shapes.parameters().byName()) {
      padded += contentOf(array).substr(4 * tensor.offset, tensor.value.bytes());
      padded.resize(kernels::roundUpTo(padded.size(), 512));
    }
    ASSERT_GT(padded.size() / 4, shapes.parameters().size());
    wide.addCopy(array, floatMatrix(1, padded.size() / 4), bytesOf(padded));
  }
  exportModel(FileSystem::posix(), model, model + ".optimizer.npz", wide.finish(), 1, {},
              [](auto&) {});
  InProcess().run(task.arguments("run", options + "7u --fp16 --cost-scaling 8.f 10000 1.f 8.f"));
  EXPECT_EQ(task.state("run"), task.state("whole"));
}

TEST_F(Resume, APretrainedModelIsNeededOnlyAtTheStart) {
  InProcess teacher;
  teacher.run(task.arguments("teacher", "--after 60u"));
  const test::Arguments pretrained{"--pretrained-model", task.model("teacher")};
  EXPECT_THAT(test::messageOf<InputError>(
                  [&] { InProcess().run(task.arguments("run", "--dim-emb 8") + pretrained); }),
              HasSubstr("Wemb is float32 [22, 16], but the model needs float32 [22, 8]"));
  EXPECT_THAT(test::namesIn(task.scratch / "run"), testing::IsEmpty());

  InProcess student;
  student.run(task.arguments("run", "--after 1u") + pretrained);
  EXPECT_LT(test::costsIn(student.log).front(), test::costsIn(teacher.log).front() - 0.5);
  std::filesystem::remove_all(task.scratch / "teacher");
  EXPECT_EQ(student.run(task.arguments("run", "--after 2u") + pretrained).progress.updates, 2U);
}

class CommittedSample : public Resume, public testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(, CommittedSample, testing::Values("v2", "v3"),
                         [](const auto& version) { return version.param; });

// Each sample's run was stopped in the validation of its second update. The later sample has only
// the store, and shares the other files.
TEST_P(CommittedSample, Opens) {
  const Path inputs = test::sourcePath("tests/samples/checkpoint-v2");
  std::filesystem::copy(inputs, task.scratch.path(), std::filesystem::copy_options::recursive);
  std::filesystem::remove_all(task.scratch / "model.npz.checkpoints");
  std::filesystem::copy(test::sourcePath(std::string("tests/samples/checkpoint-") + GetParam()) /
                            "model.npz.checkpoints",
                        task.scratch / "model.npz.checkpoints",
                        std::filesystem::copy_options::recursive);
  std::filesystem::copy(task.scratch / "model.npz.checkpoints/00000001/model.npz",
                        task.scratch.path());
  EXPECT_EQ(statusOf(FileSystem::posix(), task.scratch / "model.npz", {}).reason,
            "stopped by SIGTERM");
  const std::string text = inputs / "text.txt";
  const std::string words = inputs / "words.txt";
  const test::Arguments common{"-t", text, text, "-v", words, words, "-c", inputs / "options.yml"};
  InProcess process;
  process.run(common + test::Arguments{task.scratch / "validation.yml", "--valid-sets", text, text,
                                       "-m", task.scratch / "model.npz"});
  EXPECT_THAT(
      process.log,
      testing::AllOf(HasSubstr("Taking up the validation"), testing::Not(HasSubstr("Preparing")),
                     testing::Not(HasSubstr("but was ''")),
                     HasSubstr("Up. 2 : valid-script : 1 : stalled 1 times (last best: 1)")));
  const std::vector<double> resumed = test::costsIn(process.log);
  ASSERT_EQ(resumed.size(), 3U);
  InProcess fresh;
  fresh.run(common + test::Arguments{"-m", task.scratch / "fresh.npz"});
  const std::vector<double> whole = test::costsIn(fresh.log);
  ASSERT_EQ(whole.size(), 4U);
  EXPECT_THAT(resumed, testing::Pointwise(testing::DoubleNear(1e-4),
                                          std::vector(whole.begin() + 1, whole.end())));
}

}  // namespace
}  // namespace fermata::trainer
