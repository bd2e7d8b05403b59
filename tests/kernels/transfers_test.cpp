// These tests check that uploads and reads happen in order with the operations, on each back end.
#include <mutex>
#include <numeric>

#include "fermata/checkpoint.hpp"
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

TEST_P(Transfers, LanesSaveAndLoadInOrderWithTheQueueWhileOtherTransfersGoOn) {
  std::vector<float> values = manyNumbers();
  float* state = put(values);
  const std::span memory = std::as_writable_bytes(std::span(state, values.size()));
  const Matrix number = blank(1, 1);
  std::mutex turn;
  float count = 0;
  const auto step = [&](std::uint64_t /*offset*/, Bytes /*piece*/) {
    const std::lock_guard lock(turn);
    float back = -1;
    backend->upload(std::as_bytes(std::span(&++count, 1)), number.data);
    backend->download(number.data, std::as_writable_bytes(std::span(&back, 1)));
    EXPECT_EQ(back, count);
  };
  const test::Scratch folder;
  CheckpointStore store(folder / "store", {});
  for (const bool snapshot : {false, true}) {
    const std::size_t zeroed = snapshot ? 5 : 3;
    backend->launch(Zero{state, zeroed});
    std::fill_n(values.begin(), zeroed, 0);
    Draft draft = store.begin();
    draft.stage("state", FileContent().append(memory, backend->deviceMemory(), step));
    if (snapshot) {
      ASSERT_TRUE(draft.snapshot());
      backend->launch(Zero{state, values.size()});
    }
    const Generation saved = draft.commit();
    EXPECT_TRUE(std::ranges::equal(bytesOf(saved.read("state")), std::as_bytes(std::span(values))));

    backend->launch(Zero{state, values.size()});
    saved.readRanges("state", {{0, memory, backend->deviceMemory()}});
    std::vector<float> loaded(values.size());
    backend->download(state, std::as_writable_bytes(std::span(loaded)));
    EXPECT_TRUE(loaded == values);
  }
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
