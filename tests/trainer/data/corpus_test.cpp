#include "trainer/data/corpus.hpp"

#include <gmock/gmock.h>
#include <sys/stat.h>
#include <zlib.h>

#include "support/scratch.hpp"

namespace fermata::trainer {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class CorpusTest : public testing::Test {
 protected:
  Corpus load(std::string_view source, std::string_view target, const StopToken& stop = {}) {
    config.files = {scratch.write("src", source), scratch.write("trg", target)};
    return {config, *vocabulary, *vocabulary, stop, test::logInto(log)};
  }

  std::string errorOf(std::string_view source, std::string_view target) {
    return test::messageOf<InputError>([&] { load(source, target); });
  }

  std::string gzip(const std::string& text) {
    gzFile out = ::gzopen((scratch / "packed").c_str(), "wb");
    ::gzputs(out, text.c_str());
    ::gzclose(out);
    return test::slurp(scratch / "packed");
  }

  test::Scratch scratch;
  std::unique_ptr<Vocabulary> vocabulary =
      Vocabulary::load(scratch.write("vocab", "</s>\n<unk>\na\nb\nc\n"), 0, {});
  CorpusConfig config{.maxLength = 4};
  std::string log;
};

std::vector<Token> copy(std::span<const Token> tokens) { return {tokens.begin(), tokens.end()}; }

TEST_F(CorpusTest, EmptyAndLongPairsAreSkippedAndCounted) {
  const Corpus corpus = load("a b c\n\na b c a\nb\nc\n", "c\na\na\n \t\nb x\n");
  ASSERT_EQ(corpus.size(), 2U);
  EXPECT_THAT(copy(corpus[0].source), ElementsAre(2, 3, 4, 0));
  EXPECT_THAT(copy(corpus[1].target), ElementsAre(3, 1, 0));
  EXPECT_THAT(log, HasSubstr("skipped 2 empty, 1 longer than --max-length 4"));
}

TEST_F(CorpusTest, CroppingKeepsTheEndToken) {
  config.crop = true;
  EXPECT_THAT(copy(load("a b c a b", "a")[0].source), ElementsAre(2, 3, 4, 0));
}

TEST_F(CorpusTest, FilesAsPeopleSaveThemGiveTheSameTokens) {
  const std::string target = "c\nb\n";
  const std::string expected = load("a b\nc\n", target).checksum();
  for (const std::string& source : {std::string("\xEF\xBB\xBF"
                                                "a b\r\nc\r\n"),
                                    std::string("a b\nc"), std::string("  a   b \nc\n\n \n"),
                                    gzip("a b\nc\n"), gzip("a ") + gzip("b\nc\n")}) {
    EXPECT_EQ(load(source, target).checksum(), expected) << source;
  }
  EXPECT_NE(load("a c\nc\n", target).checksum(), expected);
  EXPECT_EQ(load("a\rb\na\u2028b\n", target).size(), 2U);
}

TEST_F(CorpusTest, ManyLinesKeepTheirOrderOnAnyNumberOfThreads) {
  constexpr int kLines = 70'000;
  std::string text;
  for (int i = 0; i < kLines; ++i) text += {"abc"[i % 3], ' ', "abc"[i / 1000 % 3], '\n'};
  for (const int threads : {1, 2}) {
    config.threads = threads;
    const Corpus corpus = load(text, gzip(text));
    ASSERT_EQ(corpus.size(), kLines);
    for (int i = 0; i < kLines; ++i) {
      ASSERT_EQ(copy(corpus[i].target), (std::vector{2 + i % 3, 2 + i / 1000 % 3, 0})) << i;
    }
  }
}

TEST_F(CorpusTest, EachFaultNamesItsFileAndLine) {
  EXPECT_THAT(errorOf("a\nb\nc\na\n", "a\nb\n"),
              testing::ContainsRegex("src' has 4 lines and '.*trg' has 2"));
  EXPECT_THAT(errorOf("a\n", "a\n\nb\n"), HasSubstr("trg' has 3"));
  EXPECT_THAT(errorOf("a\nb \xE4 c\n", "a\nb\n"), HasSubstr("src:2: byte 3 is not valid UTF-8"));
  EXPECT_THAT(errorOf("a\n", "\xFF\xFEx"), HasSubstr("trg:1: the file is UTF-16"));
  EXPECT_THAT(errorOf("a\n", {"a\0\n\0", 4}), HasSubstr("trg:1: the line holds a NUL"));
  EXPECT_THAT(errorOf(std::string(2 << 20, 'a'), "a\n"),
              HasSubstr("src:1: the line is over 1 MiB"));
  EXPECT_THAT(errorOf("", ""), HasSubstr("hold no pair"));

  std::string packed = gzip("a\nb\n");
  EXPECT_THAT(errorOf(packed.substr(0, packed.size() - 3), "a\nb\n"),
              HasSubstr("src:3: the gzip data is cut short"));
  packed[packed.size() - 6] ^= 1;
  EXPECT_THAT(errorOf(packed, "a\nb\n"), HasSubstr("the gzip data is damaged"));
}

TEST_F(CorpusTest, APipeIsRefusedAndNotWaitedFor) {
  config.files.fill(scratch / "pipe");
  ASSERT_EQ(::mkfifo(config.files[0].c_str(), 0600), 0);
  EXPECT_THAT(test::messageOf<InputError>(
                  [&] { return Corpus(config, *vocabulary, *vocabulary, {}, discardLog); }),
              HasSubstr("pipes and devices are not supported"));
}

TEST_F(CorpusTest, AStopIsNotTakenForTheEndOfTheFiles) {
  StopSource stop;
  stop.requestStop();
  EXPECT_THROW(load("a\n", "a\n", stop.token()), Stopped);
}

}  // namespace
}  // namespace fermata::trainer
