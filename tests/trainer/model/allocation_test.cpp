// This test is a separate program, because it replaces the global operator new.
#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include "support/model_rig.hpp"
#include "trainer/model/optimizer.hpp"
#include "trainer/model/transformer.hpp"

namespace {
std::atomic<int> hostAllocations{0};
}

[[gnu::noinline]] void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  ++hostAllocations;
  return std::malloc(size);
}
[[gnu::noinline]] void* operator new(std::size_t size) {
  if (void* memory = operator new(size, std::nothrow)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/) noexcept {
  std::free(memory);
}

namespace fermata::trainer {
namespace {

TEST(Allocation, ASteadyStateStepAllocatesNothing) {
  test::WatchedBackend backend(2, {});
  Transformer model(backend, {300, 300, 128, 256, 4, 2, 2},
                    Regularisation{0.1, 0.1, 0.1, 0.1, 0.1, 0.1});
  test::PlainGradients plain(backend, model);
  Optimizer optimizer(model.parameters(), {.clipNorm = 1, .smoothing = 0.01});
  model.parameters().initialise(1);
  optimizer.reset();

  const std::vector<Token> sentence(9, 5);
  const Batch large = packBatch(std::vector<SentencePair>(60, {sentence, sentence}), 2, {});
  const Batch small = packBatch(std::vector<SentencePair>(7, {sentence, sentence}), 2, {});
  const auto step = [&](const Batch& batch) {
    optimizer.apply({1, 1e-3}, plain.compute(batch.microBatches, {1, 1}).gradientNorm);
  };
  step(large);

  const int onHost = hostAllocations;
  const int onDevice = backend.allocations;
  ASSERT_GT(onHost, 0) << "the counter must work";
  for (const Batch* batch : {&small, &large, &small}) step(*batch);
  EXPECT_EQ(hostAllocations, onHost);
  EXPECT_EQ(backend.allocations, onDevice);
}

}  // namespace
}  // namespace fermata::trainer
