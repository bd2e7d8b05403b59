#include "trainer/validation/bleu_chrf.hpp"

#include <gtest/gtest.h>

#include <vector>

namespace fermata::trainer {
namespace {

TEST(BleuChrf, BleuAndChrfAreThoseOfSacreBleu) {
  struct Case {
    std::vector<std::string> translations, references;
    double bleu, chrf;  // These values come from sacreBLEU 2.6.0.
  };
  const std::vector<Case> cases{
      {{"The cat sat on the mat.", "It costs $1,000.50 (or 3-4 €), isn't it?",
        "a &amp; b <skipped>well-known...  Größe\u00a0x", ""},
       {"The cat sits on the mat.", "It costs $1,000.50 (3-4 €), doesn't it?",
        "a & b well-known ... Größe x", "Nothing here"},
       68.310958970,
       66.556560271},
      {{"a b c d e f g"}, {"a x b y c d"}, 15.619699685, 13.958160155},
      {{"a b"}, {"a b"}, 0.000000000, 100.000000000},
      {{"w x y z"}, {"a b c d"}, 0.000000000, 0.000000000},
      {{"猫が マットの 上に 座った 。", "ab"},
       {"猫は マットの 上に 座った 。", ""},
       63.894310425,
       79.615199615}};
  for (const Case& one : cases) {
    EXPECT_NEAR(bleu(one.translations, one.references, {}), one.bleu, 1e-8) << one.references[0];
    EXPECT_NEAR(chrf(one.translations, one.references, {}), one.chrf, 1e-8) << one.references[0];
  }
}

TEST(Bleu, CountsAScriptWithoutSpacesByCharacter) {
  const auto scoreOf = [](const char* translation, const char* reference, bool unsegmented) {
    return bleu(std::vector<std::string>{translation}, std::vector<std::string>{reference}, {},
                unsegmented);
  };
  const double expected = scoreOf("a b c d GPU e f .", "a b c d GPU e g .", false);
  EXPECT_GT(expected, 50);
  EXPECT_EQ(scoreOf("狗猫吃看GPU鱼大。", "狗猫吃看GPU鱼小。", true), expected);
  EXPECT_EQ(scoreOf("データをGPUで見。", "データをGPUで読。", true), expected);
  EXPECT_EQ(scoreOf("กขคง GPU จฉ.", "กขคง GPU จช.", true), expected);
  EXPECT_EQ(scoreOf("狗猫 吃看 鱼 大", "狗 猫吃 看 鱼大", false), 0) << "words stay words";
}

}  // namespace
}  // namespace fermata::trainer
