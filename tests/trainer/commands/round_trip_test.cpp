// These tests check that the trainer can read back any text of its users that it has written.
#include <gmock/gmock.h>

#include <random>
#include <set>

#include "support/in_process.hpp"
#include "trainer/commands/config_files.hpp"
#include "trainer/data/vocabulary_builder.hpp"

namespace fermata::trainer {
namespace {

/// Returns a UTF-8 word without spaces, made of characters that YAML, JSON or a reader of lines
/// treats specially.
std::string awkwardWord(std::mt19937& random) {
  static const std::vector<std::string> kPieces{"\xEF\xBF\xBF",
                                                "\xEF\xBF\xBE",
                                                "\xEF\xBF\xBD",
                                                "\xEF\xB7\x90",
                                                "\xEF\xBB\xBF",
                                                "\xC2\xA0",
                                                "\xC2\x85",
                                                "\xE2\x80\xA8",
                                                "\xF0\x9F\x98\x80",
                                                "\xF4\x8F\xBF\xBF",
                                                "\r",
                                                "\t",
                                                "\x04",
                                                "\x7F",
                                                "\\",
                                                "\\u",
                                                "\"",
                                                "'",
                                                ":",
                                                "#",
                                                "~",
                                                "null",
                                                "!!binary",
                                                "a"};
  std::string word;
  for (auto left = 1 + random() % 4; left > 0; --left) word += kPieces[random() % kPieces.size()];
  return word;
}

TEST(RoundTrip, EveryVocabularyThatIsBuiltIsReadWithTheSameWords) {
  std::mt19937 random(1);
  std::set<std::string> words{std::string(990, 'x'), std::string(2000, 'x'),
                              std::string(300, '\1')};
  while (words.size() < 2000) words.insert(awkwardWord(random));
  const Sentences sentences = [&](const auto& visit) {
    for (const std::string& word : words) visit(word);
  };
  const test::Scratch scratch;
  for (const std::string ending : {".yml", ".json", ".txt"}) {
    const Path file = scratch / ("vocab" + ending);
    std::string log;
    storeVocabulary(file, buildVocabulary(file, sentences, {}, {}, {test::logInto(log)}));
    const auto vocabulary = Vocabulary::load(file, 0, {});
    for (Token token = 2; token < vocabulary->size(); ++token)
      ASSERT_TRUE(words.contains(std::string(vocabulary->spelling(token)))) << ending << token;
    const std::size_t missing = words.size() + 2 - vocabulary->size();
    EXPECT_EQ(missing == 0, ending == ".yml");
    EXPECT_THAT(
        log, testing::HasSubstr(missing == 0 ? "" : "out " + std::to_string(missing) + " words"));
  }
}

TEST(RoundTrip, AVocabularyThatCouldNotBeReadIsRefusedBeforeItIsWritten) {
  const Sentences huge = [](const auto& visit) {
    for (int word = 0; word < 130; ++word) visit(std::to_string(word) + std::string(1 << 19, 'x'));
  };
  EXPECT_THAT(test::messageOf<InputError>([&] { buildVocabulary("v.yml", huge, {}, {}); }),
              testing::HasSubstr("64 MiB"));
  const Sentences few = [](const auto& visit) { visit("a b c ab abc"); };
  EXPECT_THAT(test::messageOf<InputError>([&] {
                buildVocabulary("v.spm", few,
                                {7, "--user_defined_symbols=</s> --hard_vocab_limit=false"}, {});
              }),
              testing::HasSubstr("lacks </s>"));
}

TEST(RoundTrip, AnyPathComesBackFromTheSavedOptionsAndTheDecodersConfig) {
  std::mt19937 random(2);
  const test::ToyTask task(10);
  for (int round = 0; round < 20; ++round) {
    const std::string name = awkwardWord(random) + " \n" + (round % 2 == 0 ? "caf\xE9" : "");
    const std::string vocabulary = task.scratch / (name + ".txt");
    const std::string model = task.scratch / (name + ".npz");
    using test::operator+;
    test::InProcess().run(task.arguments(".", "--after 1u") +
                          test::Arguments{"-m", model, "-v", vocabulary, vocabulary});
    EXPECT_EQ(test::InProcess().run({"-m", model, "--after", "2u"}).progress.updates, 2U);
    const Options decoder = readOptions({"decode", "-c", model + ".decoder.yml"}).options;
    EXPECT_EQ(decoder.text("models"), model);
    EXPECT_EQ(decoder.list("vocabs", 2, 2).back(), vocabulary);
  }
}

TEST(RoundTrip, TheLongestNameOfAModelTrainsAndALongerOneIsRefused) {
  const test::ToyTask task(36);
  const auto run = [&](std::size_t length) {
    const std::string model = task.scratch / (std::string(length - 4, 'm') + ".npz");
    return test::InProcess().run(task.arguments(".", task.validation() + "--after 1u -m " + model));
  };
  EXPECT_TRUE(run(208).progress.finished);
  EXPECT_THROW(run(209), InputError);
}

}  // namespace
}  // namespace fermata::trainer
