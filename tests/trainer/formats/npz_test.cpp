#include "trainer/formats/npz.hpp"

#include <gmock/gmock.h>
#include <zlib.h>

#include <cmath>
#include <cstring>
#include <fstream>
#include <random>

#include "checkpoint/chunks.hpp"
#include "checkpoint/lane_writer.hpp"
#include "checkpoint/lanes.hpp"
#include "support/forwarding_file_system.hpp"
#include "support/scratch.hpp"
#include "trainer/formats/finite_check.hpp"

namespace fermata::trainer {
namespace {

using testing::HasSubstr;

/// Leaves a hole for each chunk of zeros, so that a huge file takes no room.
class SparseFiles final : public test::ForwardingFileSystem {
  struct File final : WritableFile {
    explicit File(const Path& path) : out(path, std::ios::binary) {}
    void append(Bytes bytes) override {
      static const std::vector<std::byte> zeros(detail::kChunkBytes);
      const auto size = static_cast<std::streamsize>(bytes.size());
      if (bytes.size() == zeros.size() && std::memcmp(bytes.data(), zeros.data(), size) == 0) {
        out.seekp(size, std::ios::cur);
      } else {
        out.write(reinterpret_cast<const char*>(bytes.data()), size);
      }
    }
    void sync() override {}
    std::ofstream out;
  };

  std::unique_ptr<WritableFile> create(const Path& file) override {
    return std::make_unique<File>(file);
  }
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

  void write(const FileContent& content, int lanes = 1, FileSystem& files = FileSystem::posix()) {
    std::filesystem::remove(file);
    detail::writeInLanes(files, {{file, &content}}, {lanes}, {});
  }

  void writeOneArray() {
    NpzWriter writer;
    writer.add("a", floatMatrix(1, 3), bytesOf("0123456789ab"));
    write(writer.finish());
  }

  test::Scratch scratch;
  Path file = scratch / "a.npz";
};

TEST_F(Npz, AnyBytesReadBackExactlyAndTheFileIsTheSameForAnyLanes) {
  std::mt19937 random(1);
  std::map<std::string, std::pair<ArraySpec, std::string>> arrays;
  NpzWriter writer;
  for (int i = 0; i < 30; ++i) {
    const ArraySpec form =
        floatMatrix(1 + random() % 20, i % 9 == 0 ? 100'000 : 1 + random() % 200);
    std::string bytes(form.shape[0] * form.shape[1] * 4, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random());
    const std::string name = "t" + std::to_string(i);
    writer.add(name, form, bytesOf((arrays[name] = {form, bytes}).second));
  }
  writer.addCopy("special:text", {"<i1", {6}}, bytesOf({"a: b\n\0", 6}));
  const FileContent content = writer.finish();
  test::ForwardingFileSystem appendsOnly;
  write(content, 1, appendsOnly);
  const std::string whole = test::slurp(file);
  ASSERT_GT(whole.size(), 3 * detail::kChunkBytes);
  for (const int lanes : {1, 2, 7}) {
    write(content, lanes);
    EXPECT_TRUE(test::slurp(file) == whole) << lanes;
  }

  NpzReader reader(FileSystem::posix(), file, {});
  for (const auto& [name, array] : arrays) {
    const auto& [form, bytes] = array;
    EXPECT_TRUE(read(name, form) == bytes) << name;
    EXPECT_TRUE(whole.substr(reader.locate(name, form).value(), bytes.size()) == bytes) << name;
  }
  EXPECT_EQ(reader.readText("special:text"), "a: b\n");
  EXPECT_FALSE(reader.has("t30"));
  EXPECT_NO_THROW(reader.verify());
}

TEST_F(Npz, AMemberBeyondFourGigabytesIsFound) {
  constexpr std::uint64_t kFloats = std::uint64_t{1025} << 20;
  const std::shared_ptr<std::byte> zeros = detail::mapMemory(4 * kFloats);
  NpzWriter writer;
  writer.add("huge", floatMatrix(1, kFloats), {zeros.get(), 4 * kFloats});
  writer.add("after", floatMatrix(1, 1), bytesOf("last"));
  SparseFiles sparse;
  write(writer.finish(), 1, sparse);
  EXPECT_EQ(read("after", floatMatrix(1, 1)), "last");
}

TEST(FiniteCheck, FindsAValueWhereverPiecesSplitIt) {
  for (const float middle : {1e38F, INFINITY, NAN}) {
    const std::array values{1.0F, middle, -3e38F};
    const Bytes bytes = std::as_bytes(std::span(values));
    for (std::size_t first = 0; first <= bytes.size(); ++first) {
      for (std::size_t second = first; second <= bytes.size(); ++second) {
        bool found = false;
        const FileContent::Inspector check = finiteCheck([&] { found = true; });
        check(second, bytes.subspan(second));
        check(0, bytes.first(first));
        check(first, bytes.subspan(first, second - first));
        EXPECT_EQ(found, !std::isfinite(middle)) << first << " " << second;
      }
    }
  }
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

// Marian keeps only the low 32 bits of each offset. The two large members are holes in the file.
TEST(LargeNpz, AMemberPastFourGibibytesIsFoundInAFileWithoutZip64) {
  const test::Scratch scratch;
  const std::string array = std::string("\x93NUMPY\1\0\x37\0", 10) +
                            "{'descr': '<i1', 'fortran_order': False, 'shape': (3,)}" + "abc";
  const auto field = [](std::uint64_t value, std::size_t size) {
    return std::string(reinterpret_cast<const char*>(&value), size);
  };
  std::ofstream out(scratch / "m.npz", std::ios::binary);
  std::string directory;
  for (const std::string name : {"a.npy", "b.npy", "c.npy"}) {
    const std::uint64_t size = name == "c.npy" ? array.size() : 3ULL << 30;
    const std::uint64_t start = out.tellp();
    const auto crc = ::crc32_z(0, reinterpret_cast<const Bytef*>(array.data()), array.size());
    const std::string fields = field(20, 2) + field(0, 8) + field(crc, 4) + field(size, 4) +
                               field(size, 4) + field(name.size(), 4);
    out << "PK\3\4" << fields << name << array;
    out.seekp(static_cast<std::streamoff>(size - array.size()), std::ios::cur);
    directory.append("PK\1\2" + field(20, 2))
        .append(fields)
        .append(10, '\0')
        .append(field(start, 4) + name);
  }
  const std::uint64_t end = out.tellp();
  out << directory << "PK\5\6" << field(0, 4) << field(3, 2) << field(3, 2)
      << field(directory.size(), 4) << field(end, 4) << field(0, 2) << std::flush;
  NpzReader reader(FileSystem::posix(), scratch / "m.npz", {});
  EXPECT_EQ(reader.readText("c"), "abc");
  EXPECT_EQ(reader.specOf("b"), (ArraySpec{"<i1", {3}}));
}

}  // namespace
}  // namespace fermata::trainer
