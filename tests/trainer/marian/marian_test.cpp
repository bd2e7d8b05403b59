// These tests compare costs, scores and translations with Marian's own, on each back end.
#include <gmock/gmock.h>

#include "base/number.hpp"
#include "support/in_process.hpp"
#include "support/on_device.hpp"
#include "support/process.hpp"

namespace fermata::trainer {
namespace {

using test::Arguments;
using test::words;
using test::operator+;
using testing::DoubleNear;
using testing::Pointwise;

class Marian : public test::OnDevice {
 protected:
  void SetUp() override {
    if (test::referenceData().empty()) GTEST_SKIP() << "no reference data";
    OnDevice::SetUp();
  }

  Arguments common() const {
    return Arguments{"-t", folder / "src.txt",   folder / "trg.txt",
                     "-v", folder / "vocab.yml", folder / "vocab.yml",
                     "-m", scratch / "new.npz"} +
           words(
               "--type transformer --transformer-heads 4 --dec-depth 2 --mini-batch 50 "
               "--maxi-batch 1 "
               "--shuffle none --max-length 100 --label-smoothing 0.1 --cost-type ce-mean-words "
               "--lr-warmup 5 --lr-decay-inv-sqrt 8 --optimizer-params 0.9 0.98 1e-9 --seed 1 "
               "--overwrite --disp-freq 1 --lr-report" +
               device());
  }

  Arguments vocabularies() const { return {"-v", folder / "vocab.yml", folder / "vocab.yml"}; }

  std::string output(const Arguments& command, const std::string& model = "trained") const {
    test::Process process(GetParam().program, command + vocabularies() +
                                                  words(device() + "--quiet") +
                                                  Arguments{"-m", folder / model / "model.npz"});
    EXPECT_EQ(process.finish(), 0) << process.output();
    return process.output();
  }

  static std::vector<double> numbersIn(const std::string& text) {
    std::vector<double> numbers;
    for (const std::string& word : words(text)) {
      if (const auto number = parseNumber<double>(word)) numbers.push_back(*number);
    }
    EXPECT_FALSE(numbers.empty());
    return numbers;
  }

  test::Scratch scratch;
  Path folder = test::referenceData() / "marian";
};
FERMATA_ON_EACH_DEVICE(Marian);

TEST_P(Marian, ItsTwentyCostsAreReproducedPostNormAndTied) {
  test::InProcess process;
  process.run(common() + Arguments{"--pretrained-model", folder / "trained/model.npz"} +
              words("--dim-emb 64 --transformer-dim-ffn 256 --enc-depth 2 --tied-embeddings-all "
                    "--learn-rate 0.001 --clip-norm 0 --layer-norm-gradient marian --after " +
                    std::to_string(20 / stride())));
  std::vector<double> expected = test::costsIn(test::slurp(folder / "trained/costs.txt"));
  ASSERT_EQ(expected.size(), 20U);
  expected.resize(20 / stride());
  EXPECT_THAT(test::costsIn(process.log), Pointwise(DoubleNear(1e-4), expected));
  EXPECT_NEAR(test::costsIn(process.log).front(), expected.front(), 1e-5);
}

TEST_P(Marian, ARunThatItStoppedGoesOnWithItsOwnOptionsAndCosts) {
  for (const std::string& name : test::namesIn(folder / "stopped"))
    scratch.write(name, test::slurp(folder / "stopped" / name));
  const Arguments command =
      Arguments{"-m", scratch / "model.npz", "-t", folder / "src.txt", folder / "trg.txt"} +
      vocabularies() + words(device());
  test::InProcess process;
  process.run(command + words("--after 11u"));
  process.run(command + words("--after " + std::to_string(11 + 9 / stride())));
  std::vector<double> expected = test::costsIn(test::slurp(folder / "stopped/costs.txt"));
  ASSERT_EQ(expected.size(), 10U);
  expected.resize(1 + 9 / stride());
  EXPECT_THAT(test::costsIn(process.log), Pointwise(DoubleNear(2e-5), expected));
  EXPECT_THAT(process.log, testing::HasSubstr("Ep. 11 : Up. 11 : Sen. 50 : Cost 6.3811"));
}

TEST_P(Marian, ItsScoresAreReproducedPostNormAndPreNorm) {
  for (const std::string model : {"trained", "stopped"}) {
    const std::string printed =
        output({"score", "-t", folder / "src.txt", folder / "trg.txt"}, model);
    EXPECT_THAT(numbersIn(printed),
                Pointwise(DoubleNear(2e-4), numbersIn(test::slurp(folder / model / "scores.txt"))));
  }
  const std::string printed =
      output({"score", "--word-scores", "-t", folder / "src.txt", folder / "trg.txt"});
  EXPECT_THAT(
      numbersIn(printed),
      Pointwise(DoubleNear(2e-4), numbersIn(test::slurp(folder / "trained/word_scores.txt"))));
}

TEST_P(Marian, ItsGreedyAndBeamTranslationsAreReproduced) {
  const auto firstLines = [](const Path& file, int lines) {
    const std::string text = test::slurp(file);
    std::size_t end = 0;
    while (lines-- > 0) end = text.find('\n', end) + 1;
    return text.substr(0, end);
  };
  const int sentences = 50 / stride() / stride();
  const Arguments decode{"decode", "-i",
                         scratch.write("input", firstLines(folder / "src.txt", sentences))};
  for (const auto& [options, file] : {std::pair{"-b 1", "greedy.txt"},
                                      {"-b 4 --mini-batch 7", "beam4.txt"},
                                      {"-b 4 --normalize 0.6", "beam4.norm0.6.txt"}}) {
    EXPECT_EQ(output(decode + words(options)), firstLines(folder / "trained" / file, sentences))
        << options;
  }
  const std::string beams = output(decode + words("-b 4 --n-best"));
  const std::string expected = firstLines(folder / "trained/beam4.nbest.txt", 4 * sentences);
  EXPECT_THAT(numbersIn(beams), Pointwise(DoubleNear(2e-4), numbersIn(expected)));
  const auto wordsOf = [](const std::string& text) {
    Arguments all = words(text);
    std::erase_if(all,
                  [](const std::string& word) { return parseNumber<double>(word).has_value(); });
    return all;
  };
  EXPECT_EQ(wordsOf(beams), wordsOf(expected));
}

}  // namespace
}  // namespace fermata::trainer
