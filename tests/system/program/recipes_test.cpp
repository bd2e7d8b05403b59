// These tests train and resume with the options and habits of the pipelines that Marian's users
// have.

#include <gmock/gmock.h>
#include <yaml-cpp/yaml.h>

#include <cmath>
#include <csignal>
#include <set>

#include "support/feed.hpp"
#include "support/process.hpp"
#include "trainer/formats/npz.hpp"

namespace fermata::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class Recipes : public testing::Test {
 protected:
  static std::string marian(const Arguments& arguments, int status = 0,
                            const char* name = "marian") {
    return Process(Path("marian") / name, arguments).outputAtExit(status);
  }

  /// Feeds `text` to a stage that ends by its own options, or else with the text.
  std::string stage(const std::string& text, const std::string& options, int status = 0) const {
    Feed feed;
    feed.write(text);
    feed.close();
    return Process("marian/marian", task.arguments("run", options + " --tsv -t stdin"),
                   feed.asInput())
        .outputAtExit(status);
  }

  /// Checks that a run which SIGTERM has stopped ends as an undisturbed one does.
  void expectExactResume(
      const std::string& options, const std::function<void()>& meanwhile = [] {}) const {
    const std::string all = options + " --after 150u";
    marian(task.arguments("whole", all));
    Process first("marian/marian", task.arguments("run", all + " --after 1000000u"));
    ASSERT_TRUE(first.await("Up. 2 "));
    first.signal(SIGTERM);
    ASSERT_EQ(first.finish(), 143);
    const std::string end = " --after " + std::to_string(std::max(150, savedUpdate() + 5));
    meanwhile();
    marian(task.arguments("whole", all + end));
    EXPECT_THAT(marian(task.arguments("run", all + end)), ContainsRegex("Resuming|Publishing"));
    EXPECT_TRUE(slurp(model + ".optimizer.npz") ==
                slurp(task.model("whole").string() + ".optimizer.npz"));
  }

  int savedUpdate() const { return YAML::LoadFile(model + ".progress.yml")["batches"].as<int>(); }
  std::string scores(const std::string& folder) const {
    return marian(words("--quiet --cpu-threads 1 -m " + task.model(folder).string() + " -v " +
                        vocabulary + " " + vocabulary + " -t " + (task.scratch / "src.txt") + " " +
                        (task.scratch / "trg.txt")),
                  0, "marian-scorer");
  }
  /// Returns a command with no option of the model in it.
  Arguments bare(const std::string& folder, const std::string& more) const {
    std::filesystem::create_directories(task.scratch / folder);
    return words("-t " + (task.scratch / "src.txt") + " " + (task.scratch / "trg.txt") + " -v " +
                 vocabulary + " " + vocabulary + " --cpu-threads 1 --after 1u -l 0 -m " +
                 task.model(folder).string() + " " + more);
  }

  ToyTask task{40};
  std::string model = task.model("run");
  std::string vocabulary = task.scratch / "vocab.txt";
};

TEST_F(Recipes, ATeacherSamplesSubwordsFromAStreamAndResetsItsStallsInEachStage) {
  const std::string options =
      task.sampledSubwords() +
      "-l 0 --valid-freq 1 --early-stopping 2 "
      "--valid-reset-stalled --no-restore-corpus --shuffle batches --valid-sets " +
      (task.scratch / "dev");
  const std::string text = task.columns("numbers.txt numbers.txt");
  task.scratch.write("dev", text);
  const std::string first = stage(text, options);
  EXPECT_EQ(savedUpdate(), 3);
  EXPECT_THAT(stage(text, options), HasSubstr("the counts of stalls start again"));
  EXPECT_EQ(savedUpdate(), 5);
  std::filesystem::remove_all(task.scratch / "run");
  EXPECT_EQ(trainingLines(stage(text, options)), trainingLines(first));
  std::filesystem::remove_all(task.scratch / "run");
  EXPECT_NE(trainingLines(stage(text, options + " --sentencepiece-alphas 0")),
            trainingLines(first));
}

TEST_F(Recipes, AStudentTakesItsColumnsFromFilesOrFieldsAndIsThenQuantised) {
  const std::string options = task.student() + "--quantize-bits 0";
  expectExactResume(options);
  const std::string table =
      task.scratch.write("all.tsv", task.columns("weights.txt src.txt trg.txt links.txt"));
  marian(task.arguments("tsv", options + " --tsv -t " + table +
                                   " --guided-alignment 3 --data-weighting 0 "
                                   "--tsv-fields 4 --after " +
                                   std::to_string(savedUpdate())));
  EXPECT_TRUE(slurp(task.model("tsv")) == slurp(model));

  const std::string more =
      " --exponential-smoothing 0 --quantize-bits 3 --data-weighting= --guided-alignment 2 "
      "--after ";
  stage(task.columns("src.txt trg.txt links.txt"),
        options + more + std::to_string(savedUpdate() + 2) + " --no-restore-corpus");
  std::set<float> levels;
  trainer::NpzReader(FileSystem::posix(), model, {})
      .read("decoder_l1_rnn_Wf", trainer::floatMatrix(16, 16), [&](Bytes bytes) {
        const std::span values(reinterpret_cast<const float*>(bytes.data()),
                               bytes.size() / sizeof(float));
        levels.insert(values.begin(), values.end());
      });
  EXPECT_THAT(levels.size(), testing::AllOf(testing::Gt(2U), testing::Le(7U)));
}

TEST_F(Recipes, OpusMtHasItsEndTokenAnywhereRemovesTheSavedOptionsAndGoesOnFromALoneModel) {
  const std::string listed = slurp(vocabulary);
  overwrite(vocabulary, listed.substr(listed.find("w0")) + "<unk>\n<s>\n</s>\n");
  expectExactResume(task.student() + "--quantize-bits 0",
                    [&] { std::filesystem::remove(model + ".yml"); });
  const std::string translations = marian(words("--quiet --cpu-threads 1 -c " + model +
                                                ".decoder.yml -i " + (task.scratch / "valid.src")),
                                          0, "marian-decoder");
  EXPECT_THAT(translations, testing::MatchesRegex("(w[0-9]+[ \n])+"));

  const Arguments alone = bare("lone", "");
  std::filesystem::copy(model, task.model("lone"));
  EXPECT_THAT(marian(alone + words("--dim-emb 32"), 2),
              HasSubstr("--dim-emb is '32' but was '16'"));
  EXPECT_THAT(marian(alone), HasSubstr("a new run starts from its weights"));
  EXPECT_EQ(scores("lone"), scores("run"));
  EXPECT_TRUE(slurp(task.model("lone").string() + ".initial.npz") == slurp(model));
}

TEST_F(Recipes, FineTuningKeepsTheEmbeddingsAndNamesAVocabularyOfAnotherSize) {
  marian(task.arguments("run", "--after 5u"));
  const std::string from = "-c " + task.scratch.write("empty.yml", "{}") + " --pretrained-model ";
  marian(bare("tied", from + model));
  marian(bare("untied", from + model + " --tied-embeddings-all false"));
  EXPECT_EQ(scores("tied"), scores("run"));
  EXPECT_EQ(scores("untied"), scores("run"));
  EXPECT_THAT(
      marian(bare("again", from + task.model("untied").string() + " --tied-embeddings-all"), 2),
      HasSubstr("tying them would discard them"));
  const std::string longer = task.scratch.write("longer.txt", slurp(vocabulary) + "more\n");
  EXPECT_THAT(marian(bare("other", from + model + " -v " + longer + " " + longer), 2),
              HasSubstr("longer.txt' has 23 tokens"));
  std::filesystem::remove_all(task.scratch / "run");
  EXPECT_THAT(marian(bare("tied", from + model + " --after 2u")), HasSubstr("Resuming"))
      << "without that model";
}

TEST_F(Recipes, GradientDescentResumesAndASmallGainIsAStallThatStillKeepsTheBestModel) {
  expectExactResume("-o sgd --data-weighting " + (task.scratch / "weights.txt"));
  const std::string log = marian(task.arguments(
      "early",
      task.validation() + "--valid-freq 4 --early-stopping 2 --early-stopping-epsilon 9 0"));
  EXPECT_THAT(log, ContainsRegex("Up. 12 : ce-mean-words : [.0-9]* : stalled 2 times"));
  EXPECT_TRUE(slurp(task.model("early").string() + ".best-ce-mean-words.npz") ==
              slurp(task.model("early")));
}

TEST_F(Recipes, ADivergedRunFailsAndKeepsItsLastSave) {
  marian(task.arguments("run", "--throw-on-divergence 30 2 2 --after 60u --lr-warmup 0"));
  EXPECT_THAT(marian(task.arguments("run", "--throw-on-divergence 30 2 2.0f --after 99u -l 30"), 1),
              HasSubstr("has diverged"));
  EXPECT_EQ(savedUpdate(), 60);
}

TEST_F(Recipes, NoSaveHasStatisticsThatShowDivergence) {
  const std::string options = "--throw-on-divergence 30 2 2 --lr-warmup 0 --overwrite ";
  marian(task.arguments("run", options + "--after 60u"));
  marian(task.arguments("run", options + "--after 99u -l 30 --save-freq 1u"), 1);
  const YAML::Node saved = YAML::LoadFile(model + ".progress.yml");
  EXPECT_LE(saved["loss-avg-fast"].as<double>() - saved["loss-avg-slow"].as<double>(),
            2 * std::sqrt(saved["loss-var-slow"].as<double>()));
}

TEST_F(Recipes, TheCheckForDivergenceWaitsForItsOwnWindowWhenItIsAddedLater) {
  marian(task.arguments("run", "--after 60u"));
  const std::string strict = "--throw-on-divergence 30 1 0.0001 -l 0 ";
  marian(task.arguments("run", strict + "--after 89u"));
  EXPECT_THAT(marian(task.arguments("run", strict + "--after 150u"), 1), HasSubstr("has diverged"));
}

TEST_F(Recipes, WithCostScalingAnUpdateThatIsNotFiniteIsSkipped) {
  const std::string weights = slurp(task.scratch / "weights.txt");
  const std::string options =
      "--after 2e --data-weighting " + task.scratch.write("huge", "3e38" + weights.substr(3));
  EXPECT_THAT(marian(task.arguments("plain", options), 1), HasSubstr("no longer finite"));
  EXPECT_THAT(marian(task.arguments("run", options + " --cost-scaling 8.f 10000 1.f 8.f")),
              HasSubstr("is skipped"));
  EXPECT_THAT(scores("run"), Not(HasSubstr("nan")));
  EXPECT_THAT(
      marian(task.arguments("hopeless", "--after 99u -l 1e30 --clip-norm 0 --cost-scaling"), 1),
      HasSubstr("no longer finite"));
}

TEST_F(Recipes, UnderMariansNameTheLogStartsWithAVersionTheCommandAndTheOptions) {
  const std::string log = marian(task.arguments("run", "--after 1u"));
  EXPECT_THAT(log,
              ContainsRegex("^[^\n]* .marian. Marian v1.12.42 [^ ]+ [-0-9]+ .this is Fermata"));
  std::string config;
  for (auto at = log.find("[config] "); at != std::string::npos; at = log.find("[config] ", at + 1))
    config += log.substr(at + 9, log.find('\n', at) - at - 8);
  EXPECT_EQ(config, slurp(model + ".yml"));
  EXPECT_THAT(marian({"-i", task.scratch / "src.txt"}, 0, "marian-vocab"),
              HasSubstr("\"<unk>\": 1"));
}

TEST_F(Recipes, WithACheckpointFolderTheModelsFolderIsFlatAndEnoughToResumeFrom) {
  const std::string store = task.scratch / "store";
  expectExactResume("--checkpoint-dir " + store + "/", [&] {
    for (const auto& entry : std::filesystem::directory_iterator(task.scratch / "run"))
      EXPECT_TRUE(entry.is_regular_file()) << entry.path();
    EXPECT_THAT(Process({"status", model}).outputAtExit(0), HasSubstr(store));
    std::filesystem::remove_all(store);
  });
  EXPECT_THAT(Process({"rollback", model, "--to", "1"}).outputAtExit(0), HasSubstr(store));
}

TEST_F(Recipes, ASecondProcessWaitsForTheModelWhateverItsCheckpointFolder) {
  const std::string elsewhere = "--checkpoint-dir " + (task.scratch / "store");
  for (const auto& [one, other] :
       {std::pair(std::string(), elsewhere), {elsewhere, elsewhere + "2"}, {elsewhere, ""}}) {
    std::filesystem::remove_all(task.scratch / "run");
    Process first(task.arguments("run", one + " --after 0 --no-reload"));
    ASSERT_TRUE(first.await("Up. 2 "));
    Process second(task.arguments("run", other + " --after 0"));
    EXPECT_TRUE(second.await("Waiting for another process")) << one << other;
    second.signal(SIGTERM);
    EXPECT_EQ(second.finish(), 143);
  }
}

TEST_F(Recipes, AnExportHasThePositionsWhichTheModelLacks) {
  marian(task.arguments("run", "--after 1u"));
  const std::string copy = task.scratch / "copy.npz";
  marian({"export", "-m", model, "-o", copy});
  EXPECT_EQ(trainer::NpzReader(FileSystem::posix(), copy, {}).specOf("Wpos"),
            trainer::floatMatrix(1024, 16));
  EXPECT_FALSE(trainer::NpzReader(FileSystem::posix(), model, {}).has("Wpos"));
  EXPECT_THAT(marian({"export", "-m", copy, "-o", model}, 2), HasSubstr("exists; remove it first"));
}

TEST_F(Recipes, BadLinesAreNamedOrElseSkippedAndCounted) {
  const std::string good = task.columns("src.txt trg.txt links.txt");
  const auto train = [&](const std::string& folder, const std::string& text, const char* more,
                         int status) {
    const std::string file = task.scratch.write(folder + ".tsv", text);
    return marian(task.arguments(folder, "--after 1e --tsv --guided-alignment 2 -t " + file + more),
                  status);
  };
  train("clean", good, "", 0);
  std::string all;
  for (const std::string& line :
       {std::string("w1\tw1\n"), std::string("w1\tw\xFF\t0-0\n"), std::string("w1\tw1\t0-7\n"),
        std::string(1 << 21, 'w') + "\tw1\t0-0\n"}) {
    EXPECT_THAT(train("bad", good + line, "", 2),
                ContainsRegex("bad.tsv:41: .* --skip-bad-lines skips"));
    all += line;
  }
  EXPECT_THAT(train("run", all + good, " --skip-bad-lines", 0), HasSubstr(", 4 bad"));
  EXPECT_TRUE(slurp(model) == slurp(task.model("clean")));

  const auto withFirst = [&](const char* name, const char* line) {
    return task.scratch.write(std::string("more-") + name, line + slurp(task.scratch / name));
  };
  marian(task.arguments("files", "--after 1e --skip-bad-lines -t " +
                                     withFirst("src.txt", "\xFF\n") + " " +
                                     withFirst("trg.txt", "w1\n") + " --guided-alignment " +
                                     withFirst("links.txt", "\n")));
  EXPECT_TRUE(slurp(task.model("files")) == slurp(model)) << "the files stay in step";
  EXPECT_THAT(
      marian(task.arguments("short", "--guided-alignment " + task.scratch.write("one", "0-0\n")),
             2),
      HasSubstr("has no partner"));
}

TEST_F(Recipes, ControlBytesAreNotChosenUnlessAllowed) {
  const std::string pieces = task.scratch / "bytes.spm";
  marian(
      {"-i", task.scratch / "src.txt", "-o", pieces, "--max-size", "276", "--sentencepiece-options",
       "--byte_fallback=true --eos_id=2 --unk_id=0 --bos_id=1 --hard_vocab_limit=false"},
      0, "marian-vocab");
  marian(task.arguments("run", "--after 1u -v " + pieces + " " + pieces));
  const Arguments sample =
      words("--quiet --cpu-threads 1 --output-sampling full 100 --seed 1 -b 1 -c " + model +
            ".decoder.yml -i " + (task.scratch / "src.txt"));
  const auto hasControls = [&](const char* more) {
    return marian(sample + words(more), 0, "marian-decoder").find_first_of("\1\2\3\4\5\6\t") !=
           std::string::npos;
  };
  EXPECT_FALSE(hasControls(""));
  EXPECT_TRUE(hasControls("--allow-special"));
}

}  // namespace
}  // namespace fermata::test
