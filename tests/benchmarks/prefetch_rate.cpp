// prefetch_rate SOURCE TARGET VOCABULARY FOLDER MINI_BATCH MAXI_BATCH CPU|GPU
// Prepares a corpus in the folder, and prints the pairs and the target words a second that the
// prefetcher delivers over three shuffled epochs, from its start on, to a consumer that only counts
// them.
#include <chrono>
#include <cstdio>
#include <string>
#include <vector>

#include "trainer/data/epochs.hpp"
#include "trainer/data/preparation.hpp"

int main(int count, char** arguments) try {
  using namespace fermata;
  using namespace fermata::trainer;
  const std::vector<std::string> given(arguments, arguments + count);
  const CorpusConfig text{.files = {{given.at(1), given.at(2)}}, .maxLength = 100};
  const Vocabularies vocabularies({{given.at(3), given.at(3)}}, {});
  const Reporter silent;
  const Corpus corpus =
      Preparation(FileSystem::posix(), given.at(4), text, vocabularies, silent).open({});
  const BatchingConfig batching{.miniBatch = std::stoi(given.at(5)),
                                .maxiBatch = std::stoi(given.at(6)),
                                .withSegments = given.at(7) == "GPU"};

  const auto start = std::chrono::steady_clock::now();
  Prefetcher<Batch> batches(batchesOf(corpus, batching, 1), {}, {});
  double pairs = 0;
  double words = 0;
  while (batches.cursor().epoch < 3) {
    if (const auto batch = batches.next()) {
      pairs += static_cast<double>(batch->size.samples);
      words += static_cast<double>(batch->size.labels);
    }
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  std::printf("%.0f %.0f\n", pairs / time.count(), words / time.count());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
