// These tests check that uploads and reads happen in order with the operations, on each back end.
#include <numeric>
#include <thread>

#include "kernels/kernel_fixture.hpp"

namespace fermata::kernels {
namespace {

class Transfers : public Device {
 protected:
  /// This is more than a GPU's ring of buffers holds, and is not a multiple of a buffer's size.
  static std::vector<float> manyNumbers() {
    std::vector<float> values(1'600'003);
    std::iota(values.begin(), values.end(), 0.0F);
    return values;
  }
};
FERMATA_ON_EACH_DEVICE(Transfers);

TEST_P(Transfers, ALargeArrayComesBackWholeThoughItsSourceIsReusedAtOnce) {
  std::vector<float> values = manyNumbers();
  const float* there = put(values);
  std::fill(values.begin(), values.end(), 0);
  backend->download(there, std::as_writable_bytes(std::span(values)));
  EXPECT_TRUE(values == manyNumbers());
}

TEST_P(Transfers, AnotherThreadCanReadWhileUploadsAndDownloadsGoOn) {
  const std::vector<float> values = manyNumbers();
  const float* state = put(values);
  const Matrix scratch = blank(1, 1);
  std::vector<float> seen(values.size());
  const ChunkVisitor keep = copyingTo(std::as_writable_bytes(std::span(seen)));
  float number = 0;
  const auto step = [&] {
    float back = -1;
    backend->upload(std::as_bytes(std::span(&++number, 1)), scratch.data);
    backend->download(scratch.data, std::as_writable_bytes(std::span(&back, 1)));
    EXPECT_EQ(back, number);
  };
  backend->read(state, values.size() * sizeof(float), [&](std::span<const std::byte> chunk) {
    std::thread(step).join();
    keep(chunk);
  });
  EXPECT_TRUE(seen == values);
}

TEST_P(Transfers, EachOperationSeesTheUploadBeforeItAndNotTheOneAfter) {
  const Matrix in = blank(1, 1);
  const Matrix out = blank(11, 1);
  Doubles expected;
  for (int row = 0; row < out.rows; ++row) {
    const auto value = static_cast<float>(expected.emplace_back(row));
    backend->upload(std::as_bytes(std::span(&value, 1)), in.data);
    backend->launch(DropAndAdd{.in = in, .out = out.rowRange(row, 1)});
  }
  expectNear(out, expected, 0);
}

TEST_P(Transfers, AReadThatIsGivenUpDisturbsNoLaterTransfer) {
  const std::vector<float> values = manyNumbers();
  const auto giveUp = [](std::span<const std::byte> /*chunk*/) { throw SaveError("disk full"); };
  EXPECT_THROW(backend->read(put(values), values.size() * sizeof(float), giveUp), SaveError);
  for (int round = 0; round < 5; ++round) expectNear({put(std::vector{7.0F}), 1, 1}, {7}, 0);
}

TEST_P(Transfers, MemoryCanBeReleasedWhileOperationsStillUseIt) {
  const Matrix out = blank(1, 3);
  {
    const Buffer<float> zeros(*backend, 3);
    backend->launch(Zero{zeros.data(), 3});
    backend->launch(DropAndAdd{.in = {zeros.data(), 1, 3}, .out = out});
  }
  expectNear(out, {0, 0, 0}, 0);
}

}  // namespace
}  // namespace fermata::kernels
