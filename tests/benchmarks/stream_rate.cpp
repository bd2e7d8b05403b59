// stream_rate VOCABULARY ALPHA < PAIRS.tsv
// Prints the pairs that a stream delivers to a consumer that only counts them: in a second, and in
// a second of one core. The batches are those of a GPU.
#include <chrono>
#include <cstdio>
#include <ctime>
#include <string>
#include <vector>

#include "trainer/data/resampling.hpp"
#include "trainer/data/stream.hpp"

int main(int count, char** arguments) try {
  using namespace fermata;
  using namespace fermata::trainer;
  const std::vector<std::string> given(arguments, arguments + count);
  const CorpusConfig text{.files = {{"stdin"}}, .maxLength = 100};
  const Vocabularies vocabularies({{given.at(1), given.at(1)}}, {});
  const Reporter silent;
  BatchingConfig batching{.miniBatch = 1000, .maxiBatch = 100, .withSegments = true};
  if (const double alpha = std::stod(given.at(2)); alpha > 0)
    batching.resampler =
        std::make_shared<PairResampler>(vocabularies, std::array{alpha, alpha}, text, silent);

  const auto start = std::chrono::steady_clock::now();
  const std::clock_t ticks = std::clock();
  double pairs = 0;
  try {
    Prefetcher<Batch> batches(batchesOfStream(text, vocabularies, batching, 1, silent), {}, {});
    while (const auto batch = batches.next()) pairs += static_cast<double>(batch->size.samples);
  } catch (const StreamEnded&) {
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    std::printf("%.0f %.0f\n", pairs / time.count(),
                pairs * CLOCKS_PER_SEC / static_cast<double>(std::clock() - ticks));
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
