// These tests read files that PyTorch, NumPy and safetensors have written: see
// make_tensor_files.py.
#include "tools/drill/content/output_content.hpp"

#include <gmock/gmock.h>

#include <random>

#include "support/scratch.hpp"
#include "tools/drill/content/fine_number.hpp"

namespace fermata::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Path tensorFile(const std::string& name) { return sourcePath("tests/samples/tensor-files") / name; }

std::vector<std::string> tensorsThatDiffer(const std::string& one, const std::string& other) {
  const auto ours = tools::contentOf(tensorFile(one), {}).tensors;
  const auto theirs = tools::contentOf(tensorFile(other), {}).tensors;
  EXPECT_THAT(ours, testing::Not(IsEmpty()));
  EXPECT_NE(slurp(tensorFile(one)), slurp(tensorFile(other)));
  std::vector<std::string> names;
  for (std::size_t index = 0; index < ours.size(); ++index) {
    EXPECT_EQ(ours[index].name, theirs.at(index).name);
    if (ours[index].checksum != theirs.at(index).checksum) names.push_back(ours[index].name);
  }
  return names;
}

TEST(OutputContent, EqualTensorsAreEqualWhateverTheirLayoutCompressionAndMetadata) {
  for (const std::string ending : {".pt", ".npz", ".safetensors"})
    EXPECT_THAT(tensorsThatDiffer("first" + ending, "same" + ending), IsEmpty()) << ending;
}

TEST(OutputContent, OneChangedElementIsFoundInItsTensor) {
  EXPECT_THAT(tensorsThatDiffer("first.pt", "other.pt"), ElementsAre("model.output"));
  EXPECT_THAT(tensorsThatDiffer("first.npz", "other.npz"), ElementsAre("b"));
  EXPECT_THAT(tensorsThatDiffer("first.safetensors", "other.safetensors"), ElementsAre("b"));
}

TEST(OutputContent, EveryTensorOfATorchFileIsFoundAndNoPickleIsRun) {
  std::vector<std::string> names;
  for (const tools::TensorDigest& tensor : tools::contentOf(tensorFile("first.pt"), {}).tensors)
    names.push_back(tensor.name);
  EXPECT_THAT(names,
              ElementsAre("model.embedding", "model.output", "more.0", "more.1", "more.2", "step"));
  EXPECT_FALSE(std::filesystem::exists("the-pickle-was-run"));
}

TEST(OutputContent, APickleWithoutTensorsIsComparedByItsValues) {
  const auto checksumOf = [](const char* name) {
    return tools::contentOf(tensorFile(name), {}).checksum;
  };
  EXPECT_NE(slurp(tensorFile("first.pkl")), slurp(tensorFile("same.pkl")));
  EXPECT_EQ(checksumOf("first.pkl"), checksumOf("same.pkl"));
  EXPECT_NE(checksumOf("first.pkl"), checksumOf("other.pkl"));
}

TEST(OutputContent, AFileThatIsCutShortIsComparedByItsBytes) {
  const Scratch scratch;
  for (const char* name : {"first.pt", "first.npz", "first.safetensors", "first.pkl"}) {
    const std::string whole = slurp(tensorFile(name));
    for (std::size_t size = 0; size < whole.size(); size += 7) {
      const auto content = tools::contentOf(scratch.write("cut", whole.substr(0, size)), {});
      ASSERT_TRUE(content.tensors.empty() && !content.checksum.empty()) << name << " " << size;
    }
  }
}

TEST(OutputContent, AnyDamagedPickleOrHeaderIsReadWithoutAnError) {
  const Scratch scratch;
  const std::string torch = slurp(tensorFile("first.pt"));
  const std::size_t start = torch.find("\x80\x02}");
  std::mt19937 random(1);
  for (const std::string& whole :
       {torch.substr(start, torch.find("PK", start) - start), slurp(tensorFile("first.pkl")),
        slurp(tensorFile("first.safetensors")), slurp(tensorFile("first.npz"))}) {
    for (int round = 0; round < 500; ++round) {
      std::string damaged = whole;
      for (int byte = 0; byte <= round % 3; ++byte)
        damaged[random() % damaged.size()] = static_cast<char>(random());
      const auto content = tools::contentOf(scratch.write("damaged", damaged), {});
      ASSERT_NE(content.tensors.empty(), content.checksum.empty());
    }
  }
}

TEST(OutputContent, APickleThatIsEndlessOrVeryDeepIsRead) {
  const Scratch scratch;
  const std::string holdsItself(
      "\x80\x02]q\x01h\x01"
      "a.");
  const std::string deep = "\x80\x02)" + std::string(100'000, '\x85') + ".";
  for (const std::string& pickle : {holdsItself, deep})
    EXPECT_NE(tools::contentOf(scratch.write("odd", pickle), {}).checksum, "");
}

TEST(OutputContent, ALossOrAHashShowsAModelButARatioOrASettingDoesNot) {
  for (const char* fine : {"{\"loss\": 2.3025850929940455}", "-4.7182936e-05", "0.69314718",
                           "9f86d081884c7d65", "x=183746382910"})
    EXPECT_TRUE(tools::hasFineNumber(fine)) << fine;
  for (const char* coarse : {"", "0.6666666666666666", "91.21361889071939", "0.6666666865348816",
                             "0.66666667", "lr: 3.0000000000000004e-05", "60 steps", "0.1234",
                             "1e400", "0.00000000", "v1.2.3.4.5.6.7.8"})
    EXPECT_FALSE(tools::hasFineNumber(coarse)) << coarse;
}

TEST(OutputContent, AStopEndsTheReading) {
  StopSource stop;
  stop.requestStop();
  for (const char* name : {"first.pt", "first.npz", "first.safetensors", "first.pkl"})
    EXPECT_THROW(tools::contentOf(tensorFile(name), stop.token()), Stopped) << name;
}

}  // namespace
}  // namespace fermata::test
