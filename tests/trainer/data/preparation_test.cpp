#include "trainer/data/preparation.hpp"

#include <gmock/gmock.h>

#include <numeric>
#include "support/compressed_text.hpp"
#include "support/memory_file_system.hpp"
#include "support/scratch.hpp"

namespace fermata::trainer {
namespace {

using test::gzip;
using testing::ContainsRegex;
using testing::HasSubstr;

class Preparing : public testing::Test {
 protected:
  void give(std::string_view source, std::string_view target) {
    config.files = {{scratch.write("src", source), scratch.write("trg", target)}};
  }

  Preparation preparation() { return {*files, folder, config, vocabularies, reporter}; }

  /// Returns a line for each pair, with its tokens as digits, including the end tokens.
  std::string prepared(const StopToken& stop = {}) {
    const Corpus corpus = preparation().open(stop);
    std::vector<std::uint32_t> all(corpus.blocks());
    std::iota(all.begin(), all.end(), 0);
    const Records records = corpus.read(all, {});
    std::vector<PackedPair> packed;
    viewRecords(records, packed);
    std::vector<Token> tokens;
    std::string text;
    for (const SentencePair& pair : unpack(packed, tokens, {})) {
      for (const auto side : {pair.source, pair.target}) {
        for (const Token token : side) text += static_cast<char>('0' + token);
      }
      text += "\n";
    }
    return text;
  }

  std::string prepared(std::string_view source, std::string_view target) {
    std::filesystem::remove_all(folder);
    give(source, target);
    return prepared();
  }

  std::string errorOf(std::string_view source, std::string_view target) {
    std::string message = test::messageOf<InputError>([&] { prepared(source, target); });
    EXPECT_FALSE(std::filesystem::exists(folder));
    return message;
  }

  /// Makes long lines, of which `maxLength` keeps three words, so there is much text but few
  /// tokens.
  std::string giveMuch(int lines) {
    config.crop = true;
    std::string text;
    std::string expected;
    for (int i = 0; i < lines; ++i) {
      text += std::string{"abc"[i % 3], ' ', "abc"[i / 100 % 3], ' ', 'a', ' '} +
              std::to_string(i * 7919L) + std::string(150, 'x') + "\n";
      const std::string side{static_cast<char>('2' + i % 3), static_cast<char>('2' + i / 100 % 3),
                             '2', '0'};
      expected += side + side + "\n";
    }
    give(gzip(text), text);
    return expected;
  }

  test::Scratch scratch;
  FileSystem* files = &FileSystem::posix();
  Path folder = scratch / "corpus";
  Vocabularies vocabularies{{{scratch.write("vocab", "</s>\n<unk>\na\nb\nc\n"), scratch / "vocab"}},
                            {}};
  CorpusConfig config{.maxLength = 4};
  std::string log;
  Reporter reporter{test::logInto(log)};
};

TEST_F(Preparing, EmptyAndLongPairsAreSkippedAndCounted) {
  EXPECT_EQ(prepared("a b c\n\na b c a\nb\n\nc\n", "c\na\na\n \t\n\nb x\n"), "234040\n40310\n");
  EXPECT_THAT(log, HasSubstr("skipped 3 empty, 1 longer than --max-length 4"));
  config.crop = true;
  EXPECT_EQ(prepared(), "234040\n234020\n40310\n");
}

TEST_F(Preparing, FilesAsPeopleSaveThemGiveTheSameTokensAndChecksum) {
  const std::string target = "c\nb\n";
  const std::string expected = prepared("a b\nc\n", target);
  const std::string checksum = preparation().textChecksum({});
  for (const std::string& source :
       {std::string("\xEF\xBB\xBF") + "a b\r\nc\r\n", std::string("a b\nc"),
        std::string("  a   b \t\nc\n\n \n"), gzip("a b\nc\n"), gzip("a ") + gzip("b\nc\n"),
        test::zstd("a b\nc\n")}) {
    EXPECT_EQ(prepared(source, target), expected) << source;
    EXPECT_EQ(preparation().textChecksum({}), checksum) << source;
  }
  config.files = {{scratch.write("tsv", "a b \t c\r\n\nc\tb")}};
  EXPECT_EQ(preparation().textChecksum({}), checksum);
  EXPECT_EQ(prepared("a\rb\na\u2028b\n", target), "1040\n1030\n");
}

TEST_F(Preparing, EachFaultNamesItsFileAndLineAndLeavesNothing) {
  EXPECT_THAT(errorOf("a\nb\nc\na\n", "a\nb\n"),
              ContainsRegex("src:3: .*src' has 4 lines and '.*trg' has 2"));
  EXPECT_THAT(errorOf("a\n", "a\n\nb\n"), HasSubstr("trg:3: the line has no partner"));
  EXPECT_THAT(errorOf("a\nb \xE4 c\n", "a\nb\n"), HasSubstr("src:2: byte 3 is not valid UTF-8"));
  EXPECT_THAT(errorOf("a\n", "\xFF\xFEx"), HasSubstr("trg:1: the file is UTF-16"));
  EXPECT_THAT(errorOf("a\n", {"a\0\n\0", 4}), HasSubstr("trg:1: the line holds a NUL"));
  EXPECT_THAT(errorOf(std::string(2 << 20, 'a'), "a\n"),
              HasSubstr("src:1: the line is over 1 MiB"));
  EXPECT_THAT(errorOf("", ""), HasSubstr("there is no pair"));
  const std::string packed = gzip("a\nb\n");
  EXPECT_THAT(errorOf(packed.substr(0, packed.size() - 3), "a\nb\n"),
              HasSubstr("src:3: the gzip data is cut short"));

  std::string known;
  std::string foreign;
  for (int i = 0; i < 100; ++i) {
    known += "a b\n";
    foreign += i == 6 ? "x y z\n" : "x a y\n";
  }
  EXPECT_THAT(
      errorOf(known, foreign),
      ContainsRegex("trg:7: the vocabulary '.*vocab' doesn't fit.* 67% of all in the target"));
  config.files = {{scratch.write("tsv", "a\tb\na\tb\t0-0\n")}};
  EXPECT_THAT(test::messageOf<InputError>([&] { prepared(); }),
              HasSubstr("tsv:2: the line has 3 fields"));
}

TEST_F(Preparing, BothPassesEndEvenIfEachProcessIsStoppedAfterOneStretch) {
  const std::string expected = giveMuch(20'000);
  const auto inShortSlots = [&](const std::function<std::string(const StopToken&)>& pass) {
    for (int slot = 0; slot < 20; ++slot) {
      StopSource stop;
      config.threads = 1 + slot % 2;
      reporter.progress = [&](std::string_view, double share) {
        if (share < 1) stop.requestStop();
      };
      try {
        std::string result = pass(stop.token());
        EXPECT_GT(slot, 3);
        return result;
      } catch (const Stopped&) {
        continue;
      }
    }
    return std::string("never ends");
  };
  const std::string checksum =
      inShortSlots([&](const StopToken& stop) { return preparation().textChecksum(stop); });
  EXPECT_TRUE(inShortSlots([&](const StopToken& stop) { return prepared(stop); }) == expected);
  EXPECT_THAT(log, HasSubstr("20,000 sentence pairs"));
  EXPECT_EQ(preparation().textChecksum({}), checksum);
}

TEST_F(Preparing, HalfOfItServesACopyOfTheFilesButNotOtherText) {
  for (const bool changed : {false, true}) {
    std::filesystem::remove_all(folder);
    std::string expected = giveMuch(9000);
    StopSource stop;
    reporter.progress = [&](std::string_view, double) { stop.requestStop(); };
    EXPECT_THROW(prepared(stop.token()), Stopped);

    std::string text = test::slurp(scratch / "trg");
    if (changed) {
      text[0] = 'b';
      expected[0] = expected[4] = '3';
    }
    give(text, test::zstd(text));
    log.clear();
    EXPECT_TRUE(prepared() == expected);
    EXPECT_EQ(log.find("corpus', from line") == std::string::npos, changed) << log;
  }
}

TEST_F(Preparing, AFailureOrPowerCutAtAnyCallEndsInTheSameCorpus) {
  const std::string expected = giveMuch(600);
  folder = "corpus";
  int call = 0;
  for (bool failed = true; failed; ++call) {
    test::MemoryFileSystem memory;
    files = &memory;
    memory.failCall(call, true);
    test::messageOf<std::runtime_error>([&] { preparation().open({}); });
    failed = memory.hasFailed();
    memory.reboot(test::MemoryFileSystem::Loss::DataAndNames);
    log.clear();
    ASSERT_TRUE(prepared() == expected) << call;
  }
  EXPECT_GT(call, 20);
  EXPECT_THAT(log, testing::Not(HasSubstr("Preparing"))) << "what was finished is durable";
}

TEST_F(Preparing, DamageIsNeverTrainedOnAndIsRepairedByTheNextStart) {
  const std::string expected = giveMuch(600);
  prepared();
  test::flipBit(piecePath(folder, 0), 100);
  EXPECT_THAT(test::messageOf<Halted>([&] { prepared(); }), HasSubstr("000001.piece' is damaged"));
  EXPECT_TRUE(prepared() == expected);
  std::filesystem::resize_file(piecePath(folder, 0), 1000);
  EXPECT_TRUE(prepared() == expected);
  test::flipBit(folder / kCorpusIndex, 60);
  EXPECT_TRUE(prepared() == expected);
}

}  // namespace
}  // namespace fermata::trainer
