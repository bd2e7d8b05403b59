#include <gmock/gmock.h>
#include <pty.h>
#include <sys/stat.h>

#include <csignal>

#include "support/feed.hpp"
#include "support/process.hpp"
#include "trainer/data/vocabulary.hpp"
#include "trainer/formats/line_reader.hpp"

namespace fermata::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

class ProgramTools : public testing::Test {
 protected:
  static std::string outputOf(const Arguments& arguments, int status = 0) {
    return Process(arguments).outputAtExit(status);
  }

  Arguments tool(const char* name, const std::string& more = "") const {
    return Arguments{name, "-c", model + ".decoder.yml"} + words("--quiet --cpu-threads 1 " + more);
  }

  ToyTask task{40};
  std::string model = task.model("run");
};

TEST_F(ProgramTools, DecodeAndScoreAgreeWithTheValidationOfTheSameModel) {
  const std::string source = task.scratch / "valid.src";
  outputOf(task.arguments(
      "run", task.validation() + "--valid-metrics ce-sum --after 30u --valid-log " +
                 (task.scratch / "log") + " --valid-translation-output " + (task.scratch / "out")));
  EXPECT_EQ(outputOf(tool("decode", "-i " + source)), slurp(task.scratch / "out"));
  double cost = 0;
  for (const std::string& score :
       words(outputOf(tool("score", "-t " + source + " " + (task.scratch / "valid.trg"))))) {
    cost -= std::stod(score);
  }
  const std::string line = slurp(task.scratch / "log");
  ASSERT_THAT(line,
              testing::MatchesRegex(
                  "\\[[-0-9 :]*\\] \\[valid\\] Ep. 6 : Up. 30 : ce-sum : [.0-9]* : new best\n"));
  EXPECT_NEAR(std::stod(line.substr(line.find("ce-sum") + 9)), cost, 1e-3);
}

TEST_F(ProgramTools, TranslationsGoThroughALinkOrAPipeAndIntoGzip) {
  const std::string plain = task.scratch.write("plain", "old");
  std::filesystem::create_symlink(plain, task.scratch / "link");
  ASSERT_EQ(::mkfifo((task.scratch / "pipe").c_str(), 0600), 0);
  const auto validateInto = [&](const std::string& name) {
    return task.arguments(
        "for-" + name,
        task.validation() + "--after 30u --valid-translation-output " + (task.scratch / name));
  };
  const auto textOf = [&](const char* name) {
    trainer::LineReader reader(task.scratch / name);
    std::string text;
    for (std::string line; reader.next(line, {});) text += line + "\n";
    return text;
  };
  outputOf(validateInto("link"));
  EXPECT_NE(slurp(plain), "old");
  outputOf(validateInto("out.gz"));
  EXPECT_EQ(textOf("out.gz"), slurp(plain));
  EXPECT_TRUE(slurp(task.scratch / "out.gz").starts_with("\x1F\x8B"));
  Process process(validateInto("pipe"));
  EXPECT_EQ(textOf("pipe"), slurp(plain));
  EXPECT_EQ(process.finish(), 0);
  EXPECT_TRUE(std::filesystem::is_fifo(task.scratch / "pipe"));
}

TEST_F(ProgramTools, DecodeAnswersEachLineAsItComesAndEndsOnAStop) {
  outputOf(task.arguments("run", "--after 1u"));
  Feed feed;
  Process process(tool("decode", "-b 2 --n-best"), feed.asInput());
  feed.write("w1 w2\n");
  ASSERT_TRUE(process.await("0 ||| ") && process.await("0 ||| "));
  feed.write("\n");
  ASSERT_TRUE(process.await("1 |||  ||| F0= 0 ||| 0\n"));
  process.signal(SIGTERM);
  EXPECT_EQ(process.finish(), 143);
}

TEST_F(ProgramTools, BadInputToDecodeGivesOneError) {
  outputOf(task.arguments("run", "--after 1u"));
  const std::string input = task.scratch.write("input", "w1\nw1 w2 w3\n");
  for (const auto& [options, message] : std::map<std::string, std::string>{
           {"--max-length 3", "input:2: the sentence is longer than --max-length 3"},
           {"--weights 1 2", "--weights takes 1 value"},
           {"--output-sampling nucleus 0.9", "--output-sampling takes full"},
           {"--alignment 2", "--alignment takes hard, soft or a number"},
           {"-m " + input, "not a whole npz file"},
           {"-o " + input, "also for --input"},
           {"-o " + model, "also for --models"},
           {"--shortlist lex.bin", "doesn't support Marian's --shortlist"}}) {
    EXPECT_THAT(outputOf(tool("decode", "-i " + input) + words(options), 2), HasSubstr(message));
  }
}

TEST_F(ProgramTools, ALogNeverGoesIntoAModelOrAnInput) {
  const std::string log = task.scratch / "log";
  for (const char* after : {"1u", "2u"})
    outputOf(task.arguments("run", "") +
             Arguments{"--log", log, "--valid-log", log, "--after", after});
  const auto before = snapshot(task.scratch.path());
  for (const std::string& file : {model, model + ".optimizer.npz", task.scratch / "src.txt"}) {
    for (const std::string option : {"--log ", "--valid-log "})
      EXPECT_THAT(outputOf(task.arguments("run", option + file), 2), HasSubstr(option + "would"));
  }
  EXPECT_THAT(outputOf(tool("decode", "--log " + model), 2), HasSubstr("--log would"));
  EXPECT_EQ(snapshot(task.scratch.path()), before);
}

TEST_F(ProgramTools, AFlagForTheModelWinsOverAConfigUnderEitherName) {
  outputOf(task.arguments("run", "--after 1u"));
  for (const std::string key : {"model", "models"}) {
    const std::string config = task.scratch.write("more.yml", key + ": " + model + "\n");
    for (const char* command : {"decode", "score"}) {
      const Arguments arguments{command, "-c", config, "-m", "absent.npz"};
      const std::string text = task.scratch / "src.txt";
      const Arguments input = *command == 'd' ? Arguments{"-i", text} : Arguments{"-t", text, text};
      EXPECT_THAT(outputOf(arguments + input, 2), HasSubstr("absent.npz"))
          << command << ", " << key;
    }
  }
}

TEST_F(ProgramTools, ScoreBlamesTheSideThatIsTooLong) {
  outputOf(task.arguments("run", "--after 1u"));
  const std::string fits = task.scratch.write("fits", "a b\n");
  const std::string over = task.scratch.write("over", "a b c\n");
  for (const Arguments& files : {Arguments{fits, over}, Arguments{over, fits}})
    EXPECT_THAT(outputOf(tool("score", "--max-length 3 -t") + files, 2), HasSubstr(over + ":1"));
}

TEST_F(ProgramTools, VocabRanksWordsAndEveryFormatKeepsThemAsText) {
  const Arguments tokens = words("b a \"q\" #x -: \\n null yes { \x01 \xF0\x9F\x98\x80");
  std::string text = "b b a <unk> " + std::string(1500, 'z') + "\n";
  for (const std::string& token : tokens) text += token + "\t";
  const std::string input = task.scratch.write("input", text);
  EXPECT_EQ(outputOf({"vocab", "-i", input, "-m", "4"}),
            "\"</s>\": 0\n\"<unk>\": 1\n\"b\": 2\n\"a\": 3\n");
  for (const char* name : {"v.yml", "v.json", "v.txt"}) {
    outputOf({"vocab", "-i", input, "-o", task.scratch / name});
    const auto vocabulary = trainer::Vocabulary::load(task.scratch / name, 0, {});
    for (const std::string& token : tokens) {
      std::vector<trainer::Token> ids;
      vocabulary->encode(token, ids);
      EXPECT_EQ(vocabulary->decode(ids), token) << name;
    }
    EXPECT_THAT(outputOf({"vocab", "-i", input, "-o", task.scratch / name}, 2),
                HasSubstr("exists; remove it"));
  }
}

TEST_F(ProgramTools, TrainingBuildsAMissingVocabularyTheSameEachTime) {
  for (const char* folder : {"run", "again"}) {
    const std::string pieces = task.scratch / (std::string(folder) + ".spm");
    outputOf(task.arguments(folder, "--after 2u --dim-vocabs 20 --sentencepiece-max-lines 60") +
             Arguments{"-v", pieces, pieces, "--sentencepiece-options",
                       "--model_type=bpe  --character_coverage=1.0"});
  }
  EXPECT_EQ(task.state("run"), task.state("again"));
  EXPECT_THAT(outputOf(tool("decode", "-i " + (task.scratch / "valid.src"))),
              testing::Not(HasSubstr("▁")));

  const Arguments tooMany{"-v", task.scratch / "v.spm", task.scratch / "v.spm", "--dim-vocabs",
                          "9000"};
  EXPECT_THAT(outputOf(task.arguments("other") + tooMany, 2),
              HasSubstr("Vocabulary size too high"));
  EXPECT_THAT(namesIn(task.scratch / "other"), testing::IsEmpty());
}

TEST_F(ProgramTools, StatusTellsWhetherWhereAndWhy) {
  EXPECT_THAT(outputOf({"status", model}, 2), HasSubstr("there is no run"));
  for (const int signal : {SIGKILL, SIGHUP}) {
    Process process(task.arguments("run", "--save-freq 20 --disp-freq 1000000"));
    ASSERT_TRUE(process.await("Saved"));
    EXPECT_THAT(outputOf({"status", model}), ContainsRegex("is running: .* process [0-9]* on"));
    process.signal(signal);
    process.finish();
    EXPECT_THAT(outputOf({"status", model}),
                ContainsRegex(signal == SIGKILL ? "is stopped: .*SIGKILL or a crash"
                                                : "is stopped: .*SIGHUP"));
  }
  model = task.model("short");
  outputOf(task.arguments("short", task.validation() + "--after 7u --save-freq 5"));
  const auto before = snapshot(task.scratch / "short");
  EXPECT_THAT(
      outputOf({"status", "--json", model}),
      ContainsRegex(
          R"("state": "finished", "reason": "[^"]*--after[^"]*", "update": 7, "epoch": 2, "sentences": 16, )"
          R"(.*"chrf": \{"best": [.0-9]*, "stalled": 0\}.*"verified": true)"));
  EXPECT_EQ(outputOf({"status", model + ".checkpoints/"}), outputOf({"status", model}));
  EXPECT_EQ(snapshot(task.scratch / "short"), before);
  std::filesystem::rename(model, model + ".aside");
  EXPECT_THAT(outputOf({"status", model}, 1),
              HasSubstr("model.npz' is damaged: it has been removed"));
  std::filesystem::rename(model + ".aside", model);
  flipBit(model, 5000);
  EXPECT_THAT(outputOf({"status", model}, 1), ContainsRegex("update 7.*a resume writes it again"));
  flipBit(model + ".optimizer.npz", 5000);
  EXPECT_THAT(outputOf({"status", model}, 1),
              ContainsRegex("update 5.*00000002' is damaged.*00000001' verifies"));
}

TEST_F(ProgramTools, AStopOrAKillEndsAValidationScriptWithItsChildrenAndRecordsNoScore) {
  for (const int signal : {SIGKILL, SIGTERM}) {
    Process process(
        task.arguments("run", "--valid-metrics valid-script --valid-freq 2") +
        Arguments{"--valid-script-path", "sleep 1000 & echo 5; echo asleep >&2; wait; true"});
    ASSERT_TRUE(process.await("asleep"));
    process.signal(signal);
    EXPECT_EQ(process.finish(), signal == SIGKILL ? -SIGKILL : 143)
        << "the output ends only once `sleep` is gone";
    EXPECT_THAT(process.output(), testing::Not(HasSubstr("[valid]")));
  }
  EXPECT_THAT(outputOf({"status", model}), ContainsRegex("update 2,.* a validation is due"));
}

TEST_F(ProgramTools, AValidationKeepsItsTranslationsEvenThroughAKill) {
  for (const char* awaited : {"asleep", "Taking up the validation"}) {
    Process process(
        task.arguments("run", task.validation() + "--valid-metrics translation --after 2u") +
        Arguments{"--valid-script-path", "echo asleep >&2; sleep 1000; true"});
    ASSERT_TRUE(process.await(awaited));
  }
}

TEST_F(ProgramTools, ATerminalShowsTheTimeLeftAndTheLogFileStaysPlain) {
  int terminal = -1;
  int program = -1;
  ASSERT_EQ(::openpty(&terminal, &program, nullptr, nullptr, nullptr), 0);
  Process process(
      task.arguments("run", "--after 1Gu --disp-freq 100 --log " + (task.scratch / "log")),
      [&] { ::dup2(program, STDERR_FILENO); });
  ::close(program);
  std::string shown;
  for (char byte = 0; !shown.ends_with(" left") && ::read(terminal, &byte, 1) == 1;) shown += byte;
  process.signal(SIGTERM);
  EXPECT_EQ(process.finish(), 143);
  ::close(terminal);
  EXPECT_THAT(shown, ContainsRegex("\rTraining \\[ *\\] 0%, [:0-9]* left"));
  EXPECT_EQ(slurp(task.scratch / "log").find_first_of("\r\033"), std::string::npos);
}

}  // namespace
}  // namespace fermata::test
