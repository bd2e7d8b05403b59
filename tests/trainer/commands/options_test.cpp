#include <gmock/gmock.h>

#include <csignal>

#include "support/in_process.hpp"
#include "trainer/marian/option_lists.hpp"
#include "trainer/marian/option_values.hpp"

namespace fermata::trainer {
namespace {

using test::Arguments;
using test::words;
using test::operator+;
using testing::Contains;
using testing::HasSubstr;

Settings settingsOf(const Arguments& arguments) {
  return makeSettings(readOptions(words("-t s t -v a b") + arguments));
}

std::string errorOf(const Arguments& arguments) {
  return test::messageOf<InputError>([&] { settingsOf(arguments); });
}

TEST(Options, DefaultsAreMarians) {
  const Settings settings = settingsOf({});
  EXPECT_EQ(settings.train.model, "model.npz");
  EXPECT_EQ(settings.train.optimizer.clipNorm, 1);
  EXPECT_EQ(settings.train.optimizer.beta2, 0.999);
  EXPECT_EQ(settings.train.schedule.learningRate.base, 1e-4);
  EXPECT_EQ(settings.train.corpus.maxLength, 50);
  EXPECT_EQ(settings.train.architecture.postprocess, "dan");
  EXPECT_TRUE(settings.signals.actions.empty());
}

TEST(Options, SavesFallDueByAnAmountATimeOrBoth) {
  using namespace std::chrono_literals;
  const auto periods = [](const char* text) {
    const Schedule schedule = settingsOf({"--save-freq", text}).train.schedule;
    return std::pair(schedule.saveEvery.count, schedule.saveInterval);
  };
  EXPECT_THAT(periods("10000u,15min"), testing::Pair(10000U, 15min));
  EXPECT_THAT(periods("30s, 2e"), testing::Pair(2U, 30s));
  EXPECT_THAT(periods("1h"), testing::Pair(0U, 1h));
  EXPECT_THAT(settingsOf({"--save-freq", "15m"}).remarks, Contains(HasSubstr("minutes are 15min")));
  EXPECT_THAT(errorOf({"--save-freq", "10,000"}), HasSubstr("--save-freq takes one amount"));
  EXPECT_THAT(errorOf({"--save-freq", "5mins"}), HasSubstr("'5mins' is not a time"));
  EXPECT_THAT(errorOf({"--time-limit", "4:00:00"}), HasSubstr("--time-limit has a bad value"));
}

TEST(Options, RecipesSpellingsAreUnderstood) {
  const Settings settings = settingsOf(
      words(
          "--learn-rate=0.5 -l 0.25 --overwrite True --lr-report --tied-embeddings-all false "
          "--exponential-smoothing -a 10e,300Ku -w -4000 --sync-sgd --sigterm exit-immediately "
          "--optimizer-delay 1.5 --dim-vocabs 9 -d 0 1 --cpu-threads 3 --transformer-postprocess") +
      Arguments{""});
  const TrainSettings& train = settings.train;
  EXPECT_EQ(train.schedule.learningRate.base, 0.25);
  EXPECT_TRUE(train.overwrite && train.display.learningRate && !train.architecture.tieAll);
  EXPECT_EQ(train.optimizer.smoothing, 1e-4);
  EXPECT_THAT(train.schedule.endAfter, Contains(Amount{10, Unit::Epochs}));
  EXPECT_THAT(train.schedule.endAfter, Contains(Amount{300'000}));
  EXPECT_EQ(train.batching.microBatches, 2);
  EXPECT_EQ(train.vocabularies.sizes, (std::array{9, 9}));
  EXPECT_EQ(train.architecture.postprocess, "");
  EXPECT_EQ(settings.threads, 3);
  EXPECT_EQ(settings.signals.actions.at(SIGTERM), SignalAction::ExitImmediately);
  for (const char* idle : {"--workspace", "--sync-sgd", "--devices"}) {
    EXPECT_THAT(settings.remarks, Contains(HasSubstr(idle)));
  }
}

TEST(Options, AnEqualsSignAloneGivesAnEmptyValue) {
  EXPECT_EQ(settingsOf({"--transformer-postprocess=", "--seed=3"}).train.architecture.postprocess,
            "");
}

TEST(Options, AWordIsAValueUnlessItHasOneOrTwoDashesAndThenALetter) {
  const Arguments values{"-", "-1", "-.5", "---x", "- x", "[a,b]", "", "a=b"};
  const Arguments more{"-l0.5", "--sentencepiece-options", "--a=1"};
  const Options options = readOptions(Arguments{"--valid-script-args"} + values + more).options;
  EXPECT_EQ(options.list("valid-script-args", 0, 9), values);
  EXPECT_EQ(options.text("learn-rate") + options.text("sentencepiece-options"), "0.5--a=1");
}

TEST(Options, LaterFilesWinAndFlagsWinOverAll) {
  const test::Scratch scratch;
  const std::string first = scratch.write(
      "a.yml",
      "---\nseed: 1\nmini-batch: &size 7\nmaxi-batch: *size\ndim-emb: 16\nlog:\n"
      "exponential-smoothing: True\ntransformer-preprocess: n\noptimizer-params: 0.5\n");
  const std::string second = scratch.write("b.yml", "\xEF\xBB\xBFseed: 2\r\ndim-emb: 32\r\n");
  const TrainSettings train = settingsOf({"--dim-emb", "64", "-c", first, second}).train;
  EXPECT_EQ(train.seed, 2U);
  EXPECT_EQ(train.batching.maxiBatch, 7);
  EXPECT_EQ(train.architecture.width, 64);
  EXPECT_EQ(train.architecture.preprocess, "n");
  EXPECT_EQ(train.optimizer.smoothing, 1e-4);
  EXPECT_EQ(train.optimizer.beta1, 0.5);
}

TEST(Options, TheSavedOptionsAreAConfigInWhichTextStaysText) {
  const test::Scratch scratch;
  for (const char* path : {"null", "[a,b]", "[[aa]]", "[]", "a: b # c", "%%", "{}", "\"q\"\\\n",
                           " größe ", "1e3", "~"}) {
    const TrainSettings train = settingsOf({"-t", path, "x", "-v", "y", path, "--lr-report"}).train;
    EXPECT_EQ(train.corpus.files.paths[0], path);
    EXPECT_EQ(optionValuesOf(train.decoder.yamlFor("m.npz")).at("vocabs"),
              std::string("y ") + path);
    const std::string saved = scratch.write("saved.yml", train.optionsYaml);
    const TrainSettings again = makeSettings(readOptions({"train", "-c", saved})).train;
    EXPECT_EQ(again.vocabularies.paths[1], path);
    EXPECT_EQ(again.optionsYaml, train.optionsYaml);
  }
}

TEST(Options, EachBadFlagGetsOneMessageThatNamesIt) {
  const std::map<std::string, std::string> cases{
      {"--lern-rate 1", "unknown option --lern-rate; did you mean --learn-rate?"},
      {"--mini_batch=4", "unknown option --mini_batch; did you mean --mini-batch?"},
      {"--dropout 0.1", "did you mean --transformer-dropout?"},
      {"--zzzzzzzz", "unknown option --zzzzzzzz; see --help"},
      {"-x", "unknown option -x"},
      {"-learn-rate 1", "did you mean --learn-rate?"},
      {"--after 10,000u", "'10' needs a unit"},
      {"--valid-metrics rouge", "--valid-metrics takes one of cross-entropy"},
      {"--valid-metrics valid-script", "needs a --valid-script-path"},
      {"--task tiny", "--task takes transformer-base"},
      {"--tsv", "--train-sets takes 2 files, or with --tsv one"},
      {"--precision int8", "--precision takes float32, float16 or bfloat16"},
      {"--learn-rate fast", "--learn-rate takes a number of 0 or more, not 'fast'"},
      {"--learn-rate nan", "--learn-rate takes a number"},
      {"--learn-rate", "--learn-rate needs a value"},
      {"--seed 1 2", "--seed takes 1 value, but got '1' '2'"},
      {"--seed -1", "--seed takes a whole number"},
      {"--mini-batch 0", "--mini-batch takes a whole number from 1"},
      {"--transformer-dropout 1", "--transformer-dropout takes a number from 0 to below 1"},
      {"--overwrite maybe", "--overwrite takes true or false, not 'maybe'"},
      {"--sigterm graceful", "--sigterm takes one of save-and-exit, exit-immediately"},
      {"--type s2s", "doesn't support Marian's --type s2s"},
      {"--after 10x", "--after has a bad value: '10x'"},
      {"--multi-loss-type mean", "--multi-loss-type takes one of sum, scaled"},
      {"-o adagrad", "--optimizer takes one of adam, sgd"},
      {"--transformer-decoder-autoreg rnn", "--dec-cell takes only ssru, not 'gru'"},
      {"--dec-depth 2 --transformer-tied-layers 1", "--transformer-tied-layers takes 2 values"},
      {"--transformer-guided-alignment-layer 2", "takes a whole number from 1 to 1"},
      {"--quantize-bits 1", "--quantize-bits must be 0, or at least 2"},
      {"--tsv -t a --guided-alignment 3",
       "--guided-alignment needs a field of its own, from 0 to 2"},
      {"--tsv -t a --guided-alignment 2 --data-weighting 2",
       "--data-weighting needs a field of its own"},
      {"--tsv -t a --tsv-fields 3", "--tsv-fields is 3, but the other options ask for 2"},
      {"--early-stopping-epsilon 1 2", "one for each of --valid-metrics"},
      {"--throw-on-divergence 100 0", "--throw-on-divergence takes a whole number from 1"},
      {"--lr-warmup 2e", "--lr-warmup counts updates"},
      {"--transformer-postprocess dahn", "--transformer-postprocess takes the letters 'dan'"},
      {"--dim-emb 30", "--dim-emb must be even and a multiple of --transformer-heads 8"},
      {"--optimizer-params 0.9 0.98 0", "--optimizer-params takes a number above 0"},
      {"-t one", "--train-sets takes 2 files"},
      {"-m model.bin", "--model must end in .npz"},
      {"-m no/such/model.npz", "--model is in 'no/such', but there is no such folder"},
      {"--devices 0 1 0", "--devices lists GPU 0 twice"},
      {"--rank-timeout 0", "--rank-timeout must be at least 1 s"},
      {"--stop-file-exit-code 3", "--stop-file-exit-code needs a --stop-file"},
      {"--devices 0 all", "--devices takes a whole number from 0"},
      {"--devices -1", "--devices takes a whole number from 0"},
      {"--seed -- 1", "'1' belongs to no option"},
      {"-c absent.yml", "cannot read 'absent.yml': No such file"}};
  for (const auto& [flags, message] : cases) EXPECT_THAT(errorOf(words(flags)), HasSubstr(message));
  EXPECT_THAT(test::messageOf<InputError>([] {
                readOptions({"translate", "-m", "x"});
              }),
              HasSubstr("'translate' belongs to no option"));
}

TEST(Options, EachFaultInAFileNamesItsLine) {
  const test::Scratch scratch;
  const std::map<std::string, std::string> cases{
      {"seed: 1\nlern-rate: 1\n",
       "c.yml:2: unknown option 'lern-rate'; did you mean 'learn-rate'?"},
      {"\n\nmini-batch: lots\n", "c.yml:3: --mini-batch takes a whole number"},
      {"seed: 1\nseed: 2\n", "c.yml:2: 'seed' is given twice"},
      {"seed:\n  a: 1\n", "c.yml:2: 'seed' needs a value or a list"},
      {"seed:\n", "c.yml:1: --seed needs a value"},
      {"seed: 1\n---\nseed: 2\n", "c.yml:3: expected one YAML mapping"},
      {"seed: " + std::string(5000, '['), "c.yml:"},
      {"config: c.yml\n", "c.yml:1: --config is only for the command line"}};
  for (const auto& [content, message] : cases) {
    EXPECT_THAT(errorOf({"-c", scratch.write("c.yml", content)}), HasSubstr(message));
  }
}

TEST(Options, AllThatIsLackedIsRefusedInOneMessageUnlessItAsksForNothing) {
  const test::Scratch scratch;
  const std::string file = scratch.write("c.yml", "right-left: true\nlr-decay: 0.5\n");
  const std::string refining =
      " --dropout-rnn 0.1 --quantize-log-based --guided-alignment-cost mse";
  const std::string message = errorOf(
      Arguments{"-c", file} +
      words("--type s2s --transformer-decoder-autoreg rnn --quantize-bits 8 --guided-alignment a" +
            refining));
  for (const char* name :
       {"--type s2s", "--right-left", "--lr-decay 0.5", "c.yml:2", "--dropout-rnn 0.1 with",
        "--quantize-log-based with --quantize-bits", "--guided-alignment-cost mse"}) {
    EXPECT_THAT(message, HasSubstr(name));
  }
  const Settings settings = settingsOf(
      Arguments{"-c", file} +
      words("--right-left False --lr-decay 0.0 --enc-cell lstm --layer-normalization" + refining));
  EXPECT_THAT(settings.remarks,
              Contains(HasSubstr("--enc-cell, --guided-alignment-cost, --layer-normalization")));
}

TEST(Options, ATaskYieldsToTheOptionsBesideIt) {
  const test::Scratch scratch;
  const std::string file = scratch.write("c.yml", "enc-depth: 3\ntask: transformer-big-prenorm\n");
  const TrainSettings train = settingsOf({"-l", "0.5", "-c", file}).train;
  EXPECT_EQ(train.architecture.width, 1024);
  EXPECT_EQ(train.architecture.encoderDepth, 3);
  EXPECT_EQ(train.architecture.decoderDepth, 6);
  EXPECT_EQ(train.architecture.postprocessTop, "n");
  EXPECT_EQ(train.optimizer.beta2, 0.998);
  EXPECT_EQ(train.schedule.learningRate.base, 0.5);
  EXPECT_EQ(train.workspace, 13000);
  EXPECT_EQ(settingsOf({"-c", file, "--task", "transformer-base"}).train.architecture.encoderDepth,
            6)
      << "as in Marian";
}

TEST(Options, RelativePathsStartFromTheirOwnFile) {
  const test::Scratch scratch;
  const std::string file =
      scratch.write("c.yml", "vocabs: [v.yml, /v.yml]\nmodel: m.npz\ntrain-sets: stdin\n");
  EXPECT_EQ(makeSettings(readOptions({"-c", file})).train.model, "m.npz");
  const TrainSettings train = makeSettings(readOptions({"-c", file, "--relative-paths"})).train;
  EXPECT_EQ(train.model, scratch / "m.npz");
  EXPECT_EQ(train.vocabularies.paths, (std::array<Path, 2>{scratch / "v.yml", "/v.yml"}));
  EXPECT_TRUE(train.corpus.files.isStream());
  EXPECT_EQ(optionValuesOf(train.decoder.yamlFor(train.model)).at("models"), "m.npz");
}

TEST(Options, ADumpIsAConfigForTheSameRun) {
  const test::Scratch scratch;
  const Arguments command =
      words("-t s t -v a b --task transformer-base --seed 3 --valid-sets c d");
  for (const char* what : {"full", "minimal", "expand"}) {
    const std::string dump =
        dumpConfig(readOptions(command + Arguments{"--dump-config", what}).options);
    EXPECT_EQ(optionValuesOf(dump).contains("early-stopping"), what == std::string("full"));
    EXPECT_EQ(toYaml(readOptions({"-c", scratch.write("c.yml", dump)}).options),
              toYaml(readOptions(command).options));
  }
}

TEST(Options, TheManualNamesEveryOptionOfMarianThatIsKnown) {
  const std::string manual = test::slurp(test::sourcePath("docs/reference/marian-options.md"));
  for (const auto& [name, option] : marianOptions())
    EXPECT_THAT(manual, HasSubstr("`" + std::string(name) + "`"));
}

TEST(Options, TheShippedConfigsAreValid) {
  for (const std::string& name : test::namesIn(test::sourcePath("configs"))) {
    if (!name.ends_with(".yml")) continue;  // The job files are tested in tests/system.
    EXPECT_TRUE(settingsOf({"-c", test::sourcePath("configs") / name}).train.overwrite) << name;
  }
}

}  // namespace
}  // namespace fermata::trainer
