#include "trainer/data/stream.hpp"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "trainer/data/permutation.hpp"

namespace fermata::trainer {
namespace {

class Stream {
 public:
  Stream(const CorpusConfig& corpus, const Vocabularies& vocabularies, const BatchingConfig& config,
         std::uint64_t seed, const Reporter& reporter)
      : corpus_(corpus),
        vocabularies_(vocabularies),
        config_(config),
        seed_(seed),
        reporter_(reporter),
        reader_(corpus.files, {}, /*needsFinalNewline=*/true) {}

  Window<Batch> open(Cursor at, const StopToken& stop) {
    const bool first = stats_.pairs == 0;
    const auto records = std::make_shared<std::vector<Records>>();
    std::vector<PackedPair> pairs;
    try {
      // Pairs that are skipped leave room for more.
      while (!end_ && pairs.size() < config_.windowSize()) {
        std::uint64_t wanted = config_.windowSize() - pairs.size();
        const auto supply = [&](const StopToken& token) { return read(wanted, token); };
        encodeBlocks(supply, corpus_, vocabularies_, stop, [&](EncodedBlock block) {
          stats_.add(block.stats);
          block.records.shrink_to_fit();
          viewRecords(records->emplace_back(std::move(block.records)), pairs);
        });
      }
    } catch (const InputError& fault) {
      if (first) throw;
      throw StreamEnded(StreamEnded::How::BadLine, fault.what());
    }
    if (first) stats_.checkVocabularyFit(corpus_.files, vocabularies_, reporter_);
    logStats();
    if (pairs.empty()) throw StreamEnded(end_->how, end_->what());

    if (config_.shuffle == Shuffle::Data) shuffle(pairs, at, stop);
    return batchesOfWindow(std::move(pairs), records, config_, seed_, at, stop);
  }

 private:
  /// Reads up to `wanted` pairs. If the input is cut short, the lines before the cut are complete,
  /// and are still trained on.
  std::vector<TextBlock> read(std::uint64_t& wanted, const StopToken& stop) {
    constexpr std::size_t kBlocksAtATime = 32;
    std::vector<TextBlock> blocks;
    while (!end_ && wanted > 0 && blocks.size() < kBlocksAtATime) {
      TextBlock& block = blocks.emplace_back();
      try {
        if (!block.fill(reader_, stop, std::min(wanted, TextBlock::kMaxPairs))) {
          end_.emplace(StreamEnded::How::Cleanly, "The input has ended");
        }
      } catch (const CutShort& cut) {
        end_.emplace(StreamEnded::How::CutShort, cut.what());
      }
      wanted -= block.lines.size();
    }
    return blocks;
  }

  /// Logs the counts each time the number of lines has grown tenfold, and at the end.
  void logStats() {
    if (reader_.line() == countedLines_ || (!end_ && reader_.line() < 10 * countedLines_)) return;
    reporter_.info("[data] So far " + stats_.describe(corpus_));
    countedLines_ = reader_.line();
  }

  void shuffle(std::vector<PackedPair>& pairs, Cursor at, const StopToken& stop) const {
    const auto order = shuffleOf(kernels::Purpose::SentenceOrder, seed_, at.window, at.epoch);
    const std::vector<PackedPair> read = pairs;
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      stop.throwIfStopped();
      pairs[i] = read[permuted(order, read.size(), i)];
    }
  }

  const CorpusConfig& corpus_;
  const Vocabularies& vocabularies_;
  BatchingConfig config_;
  std::uint64_t seed_;
  const Reporter& reporter_;
  PairReader reader_;
  CorpusStats stats_;
  std::optional<StreamEnded> end_;
  std::uint64_t countedLines_ = 0;
};

}  // namespace

BatchSource<Batch> batchesOfStream(const CorpusConfig& corpus, const Vocabularies& vocabularies,
                                   const BatchingConfig& config, std::uint64_t seed,
                                   const Reporter& reporter) {
  return [stream = std::make_shared<Stream>(corpus, vocabularies, config, seed, reporter)](
             std::uint64_t epoch, std::uint64_t window, const StopToken& stop) {
    return std::optional(stream->open({epoch, window}, stop));
  };
}

}  // namespace fermata::trainer
