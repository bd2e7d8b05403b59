#include "trainer/formats/line_reader.hpp"

#include <gmock/gmock.h>

#include <random>

#include "support/compressed_text.hpp"
#include "support/scratch.hpp"

namespace fermata::trainer {
namespace {

std::string restOf(LineReader& reader) {
  std::string text;
  for (std::string line; reader.next(line, {});) text += line + "\n";
  return text;
}

std::string randomLines(std::size_t bytes) {
  std::mt19937 random(1);
  std::string text;
  while (text.size() < bytes)
    text += std::to_string(random() % 5000) + (random() % 9 == 0 ? "\n" : " ");
  return text + "\n";
}

TEST(LineReader, AnotherGoesOnFromAnyBookmarkInAnyFormat) {
  const test::Scratch scratch;
  const std::string text = randomLines(3'500'000);
  const std::string start = text.substr(0, 1'300'001);
  const std::string rest = text.substr(start.size());
  for (const std::string& content :
       {text, test::gzip(start) + test::gzip("") + test::gzip(rest) + std::string(9, '\0'),
        test::zstd(start) + test::zstd(rest)}) {
    const Path file = scratch.write("text", content);
    LineReader reader(file);
    std::uint64_t furthest = 0;
    for (std::string line; reader.next(line, {});) {
      if (reader.count() % 13001 != 0) continue;
      const Bookmark mark = reader.bookmark();
      furthest = std::max(furthest, mark.textOffset - mark.point.textOffset);
      LineReader again(file, {.start = mark});
      ASSERT_TRUE(restOf(again) == text.substr(mark.textOffset)) << "from line " << mark.lines;
      ASSERT_EQ(again.count(),
                static_cast<std::uint64_t>(std::count(text.begin(), text.end(), '\n')));
    }
    EXPECT_LT(furthest, content[0] == '\x28' ? rest.size() : 1'400'000)
        << "little is unpacked twice";
  }
}

TEST(LineReader, AGzipMemberThatWasEnteredLateIsStillChecked) {
  const test::Scratch scratch;
  std::string packed = test::gzip(randomLines(1'500'000));
  packed[packed.size() - 6] ^= 1;
  LineReader reader(scratch.write("text", packed));
  for (std::string line; reader.next(line, {}) && reader.bookmark().point.memberSize == 0;) {
  }
  LineReader again(reader.file(), {.start = reader.bookmark()});
  EXPECT_THAT(test::messageOf<InputError>([&] { restOf(again); }),
              testing::HasSubstr("the gzip data is damaged"));
}

TEST(LineReader, AnArchiveThatIsCutAnywhereIsNeverTakenForWhole) {
  const test::Scratch scratch;
  const std::string text = randomLines(300);
  for (const std::string& packed : {test::gzip(text), test::zstd(text)}) {
    for (std::size_t size = 4; size < packed.size(); ++size) {
      LineReader reader(scratch.write("text", packed.substr(0, size)));
      ASSERT_THROW(restOf(reader), CutShort) << size;
    }
    LineReader reader(scratch.write("text", packed + "and more\n"));
    EXPECT_THAT(test::messageOf<InputError>([&] { restOf(reader); }),
                testing::HasSubstr("data is damaged"));
  }
}

}  // namespace
}  // namespace fermata::trainer
