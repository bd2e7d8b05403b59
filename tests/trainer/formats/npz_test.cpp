#include "trainer/formats/npz.hpp"

#include <gmock/gmock.h>

#include <fstream>
#include <random>

#include "support/scratch.hpp"

namespace fermata::trainer {
namespace {

using testing::HasSubstr;

/// Leaves a hole for each long run of zeros, so that a huge file takes no room.
class SparseFile final : public ByteSink {
 public:
  explicit SparseFile(const Path& file) : out_(file, std::ios::binary) {}
  void append(Bytes bytes) override {
    const auto size = static_cast<std::streamsize>(bytes.size());
    if (bytes.data() == zeros().data()) {
      out_.seekp(size, std::ios::cur);
    } else {
      out_.write(reinterpret_cast<const char*>(bytes.data()), size).flush();
    }
  }
  static Bytes zeros() {
    static const std::vector<std::byte> block(1 << 20);
    return block;
  }

 private:
  std::ofstream out_;
};

class Npz : public testing::Test {
 protected:
  std::string read(const std::string& name, const ArraySpec& form) {
    std::string bytes;
    NpzReader(FileSystem::posix(), file, {}).read(name, form, [&](Bytes more) {
      bytes.append(reinterpret_cast<const char*>(more.data()), more.size());
    });
    return bytes;
  }

  void writeOneArray() {
    SparseFile sink(file);
    NpzWriter writer(sink);
    writer.add("a", floatMatrix(1, 3), bytesOf("0123456789ab"));
    writer.finish();
  }

  test::Scratch scratch;
  Path file = scratch / "a.npz";
};

TEST_F(Npz, AnyBytesReadBackExactly) {
  std::mt19937 random(1);
  std::map<std::string, std::pair<ArraySpec, std::string>> arrays;
  SparseFile sink(file);
  NpzWriter writer(sink);
  for (int i = 0; i < 30; ++i) {
    const ArraySpec form = floatMatrix(1 + random() % 20, i == 0 ? 300'000 : 1 + random() % 200);
    std::string bytes(form.shape[0] * form.shape[1] * 4, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random());
    writer.add("t" + std::to_string(i), form, bytesOf(bytes));
    arrays["t" + std::to_string(i)] = {form, bytes};
  }
  writer.add("special:text", {"<i1", {6}}, bytesOf({"a: b\n\0", 6}));
  writer.finish();

  for (const auto& [name, array] : arrays)
    EXPECT_TRUE(read(name, array.first) == array.second) << name;
  NpzReader reader(FileSystem::posix(), file, {});
  EXPECT_EQ(reader.readText("special:text"), "a: b\n");
  EXPECT_FALSE(reader.has("t30"));
  EXPECT_NO_THROW(reader.verify());
}

TEST_F(Npz, AMemberBeyondFourGigabytesIsFound) {
  constexpr std::uint64_t kBlocks = 4100;
  SparseFile sink(file);
  NpzWriter writer(sink);
  writer.add("huge", floatMatrix(kBlocks, SparseFile::zeros().size() / 4),
             [](const ByteVisitor& visit) {
               for (std::uint64_t i = 0; i < kBlocks; ++i) visit(SparseFile::zeros());
             });
  writer.add("after", floatMatrix(1, 1), bytesOf("last"));
  writer.finish();
  EXPECT_EQ(read("after", floatMatrix(1, 1)), "last");
}

TEST_F(Npz, AWrongShapeIsNamed) {
  writeOneArray();
  EXPECT_THAT(test::messageOf<InputError>([&] { read("a", floatMatrix(3, 1)); }),
              HasSubstr("a.npz': a is float32 [1, 3], but the model needs float32 [3, 1]"));
}

TEST_F(Npz, DamageIsAnInputErrorAndNeverWrongData) {
  writeOneArray();
  const std::string whole = test::slurp(file);
  for (std::size_t at = 0; at < whole.size(); ++at) {
    test::overwrite(file, whole.substr(0, at));
    EXPECT_THROW(read("a", floatMatrix(1, 3)), InputError) << "cut at " << at;
    test::overwrite(file, whole);
    test::flipBit(file, at);
    try {
      EXPECT_EQ(read("a", floatMatrix(1, 3)), "0123456789ab") << "flipped at " << at;
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), HasSubstr("a.npz"));
    }
  }
}

TEST_F(Npz, ReadingChecksTheStopFlag) {
  writeOneArray();
  StopSource stop;
  NpzReader reader(FileSystem::posix(), file, stop.token());
  stop.requestStop();
  EXPECT_THROW(reader.verify(), Stopped);
}

}  // namespace
}  // namespace fermata::trainer
