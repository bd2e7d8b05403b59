#include "trainer/data/vocabulary.hpp"

#include <gmock/gmock.h>

#include "support/toy_task.hpp"
#include "trainer/formats/line_reader.hpp"

namespace fermata::trainer {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::vector<Token> encode(const Vocabulary& vocabulary, std::string_view text) {
  std::vector<Token> tokens;
  vocabulary.encode(text, tokens);
  return tokens;
}

std::unique_ptr<Vocabulary> load(const std::string& name, std::string_view content, int size = 0) {
  return Vocabulary::load(test::Scratch().write(name, content), size, {});
}

TEST(Vocabulary, EveryFormatGivesTheSameIdsAndWordsStayText) {
  const std::map<std::string, std::string> files{
      {"v.txt", "\xEF\xBB\xBF</s>\r\n<unk>\r\nnull \r\n~\r\nyes\r\n1.0\r\nö:\r\nNULL\r\n\r\n"},
      {"v.yml", "</s>: 0\n<unk>: 1\nnull: 2\n~: 3\nyes: 4\n1.0: 5\n\"ö:\": 6\nNULL: 7"},
      {"v.json",
       R"({"NULL": 7, "</s>": 0, "<unk>": 1, "null": 2, "~": 3, "yes": 4, "1.0": 5, "\u00f6:": 6})"}};
  for (const auto& [name, content] : files) {
    const auto vocabulary = load(name, content);
    EXPECT_EQ(vocabulary->size(), 8) << name;
    EXPECT_EQ(vocabulary->checksum({}), load("v.txt", files.at("v.txt"))->checksum({})) << name;
    EXPECT_THAT(encode(*vocabulary, " null  ~ yes 1.0 ö: NULL other "),
                ElementsAre(2, 3, 4, 5, 6, 7, 1))
        << name;
  }
}

TEST(Vocabulary, TheEndAndTheUnknownTokenMayHaveAnyId) {
  for (const auto& [name, content] : std::map<std::string, std::string>{
           {"v.txt", "a\n<unk>\nb\n</s>\n"},
           {"v.yml", "a: 0\n<unk>: 1\nb: 2\n</s>: 3\n"},
           {"v.json", R"({"</s>": 3, "<unk>": 1, "a": 0, "b": 2})"}}) {
    EXPECT_EQ(load(name, content)->end(), 3);
    EXPECT_THAT(encode(*load(name, content), "a c b"), ElementsAre(0, 1, 2));
  }
  EXPECT_THAT(encode(*load("v.txt", "</s>\na\n<unk>\n"), "a c"), ElementsAre(1, 2));
  EXPECT_THAT(test::messageOf<InputError>([] { load("v.txt", "<unk>\na\n</s>\n", 2); }),
              HasSubstr("gives </s> the id 2, which --dim-vocabs 2 cuts off"));
}

TEST(Vocabulary, WhatMarianWritesLoadsAlthoughItIsNotYaml) {
  const std::string word(2000, 'x');
  const auto vocabulary = load("v.yml", "</s>: 0\n<unk>: 1\n\"z\xC1\xBF\": 2\nz\rz: 3\n" + word +
                                            ": 4\n\"\\t" + word + "\": 5\nz\xE2\x82: 6\nlast: 7");
  EXPECT_THAT(encode(*vocabulary, "z\x7F z\rz " + word + " \t" + word + " last"),
              ElementsAre(2, 3, 4, 5, 7));
  EXPECT_EQ(vocabulary->decode(std::vector<Token>{6, 7, 6}), "z\uFFFD last z\uFFFD");
}

TEST(Vocabulary, AStopEndsTheChecksum) {
  StopSource stop;
  stop.requestStop();
  EXPECT_THROW(load("v.txt", "</s>\n<unk>\n")->checksum(stop.token()), Stopped);
}

TEST(Vocabulary, JsonMaySpellACharacterAsASurrogatePair) {
  const auto vocabulary =
      load("v.json", R"({"</s>": 0, "<unk>": 1, "a\ud83d\ude00": 2, "\\ud83d\\ude00": 3})");
  EXPECT_THAT(encode(*vocabulary, "a😀 \\ud83d\\ude00"), ElementsAre(2, 3));
}

TEST(Vocabulary, ASizeCutsOrPadsIt) {
  EXPECT_THAT(encode(*load("v.txt", "</s>\n<unk>\na\nb\n", 3), "a b"), ElementsAre(2, 1));
  EXPECT_EQ(load("v.txt", "</s>\n<unk>\n", 10)->size(), 10);
}

TEST(Vocabulary, EachFaultNamesItsFileAndLine) {
  const std::vector<std::array<std::string, 3>> cases{
      {"v.txt", "a\n<unk>\n", "v.txt' lacks </s>"},
      {"v.txt", "</s>\n<unk>\n\na\n", "v.txt:3: a blank line"},
      {"v.txt", "</s>\n<unk>\na\na\n", "v.txt:4: 'a' is listed twice"},
      {"v.yml", "</s>: 0\n<unk>: 1\na: 1\n", "v.yml:3: id 1 is given twice"},
      {"v.yml", "</s>: 0\n<unk>: one\n", "v.yml:2: '<unk>' needs an id"},
      {"v.yml", "</s>: 0\n<unk>: 99999999999\n", "v.yml:2: '<unk>' needs an id"},
      {"v.yml", "- a\n- b\n", "v.yml:1: expected one YAML mapping"},
      {"v.yml", "</s>: 0\n\"\\q\": 1\n", "v.yml:2: not valid YAML"},
      {"v.yml", ",", "v.yml:1: expected one YAML mapping"},
      {"v.model", "", "must end in .spm"},
      {"v.spm", "words", "v.spm' is not a SentencePiece model"}};
  for (const auto& fault : cases) {
    EXPECT_THAT(test::messageOf<InputError>([&] { load(fault[0], fault[1]); }),
                HasSubstr(fault[2]));
  }
}

TEST(Vocabulary, SentencePieceEncodesRawText) {
  const Path file = test::sourcePath("tests/samples/numbers.spm");
  const auto vocabulary = Vocabulary::load(file, 0, {});
  EXPECT_EQ(vocabulary->size(), 40);
  EXPECT_THAT(encode(*vocabulary, "hundred"), ElementsAre(testing::Gt(1)));
  EXPECT_THAT(encode(*vocabulary, "hundred ☃"), testing::Contains(vocabulary->unknown()));
  EXPECT_THAT(test::messageOf<InputError>([&] { Vocabulary::load(file, 41, {}); }),
              HasSubstr("has 40 pieces, but --dim-vocabs asks for 41"));

  std::string damaged = test::slurp(file);
  damaged[damaged.find("▁hundred")] = '\0';
  EXPECT_THAT(test::messageOf<InputError>([&] { load("v.spm", damaged); }),
              HasSubstr("is not a SentencePiece model"));
}

TEST(Vocabulary, MariansThreeFormatsAgreeOnRealText) {
  if (test::referenceData().empty()) GTEST_SKIP() << "no reference data";
  const Path folder = test::referenceData() / "marian";
  const auto pieces = Vocabulary::load(folder / "vocab.spm", 0, {});
  const auto mapping = Vocabulary::load(folder / "vocab.yml", 0, {});
  const auto list = Vocabulary::load(folder / "vocab.txt", 0, {});
  LineReader raw(folder / "trg.raw.txt");
  LineReader split(folder / "trg.txt");
  for (std::string rawLine, splitLine; raw.next(rawLine, {}) && split.next(splitLine, {});) {
    EXPECT_EQ(encode(*pieces, rawLine), encode(*mapping, splitLine));
    EXPECT_EQ(encode(*pieces, rawLine), encode(*list, splitLine));
  }
  EXPECT_EQ(raw.count(), 50U);
}

}  // namespace
}  // namespace fermata::trainer
