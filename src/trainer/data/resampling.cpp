#include "trainer/data/resampling.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "trainer/data/permutation.hpp"

namespace fermata::trainer {

PairResampler::PairResampler(const Vocabularies& vocabularies, const std::array<double, 2>& alphas,
                             const CorpusConfig& corpus, const Reporter& reporter)
    : maxLength_(corpus.maxLength), threads_(corpus.threads) {
  for (const int side : {0, 1}) {
    if (alphas[side] == 0) continue;
    const std::string file = vocabularies.file(side);
    if (!vocabularies[side].splitsText()) {
      reporter.info(fmt::format(
          "--sentencepiece-alphas has no effect on '{}', which is not a .spm vocabulary", file));
      continue;
    }
    std::vector<float> scores = vocabularies[side].unigramScores();
    if (scores.empty()) {
      throw InputError(fmt::format(
          "--sentencepiece-alphas needs a SentencePiece model of the type unigram, and '{}' is of "
          "another",
          file));
    }
    if (corpus.files.alignments || (side == 1 && corpus.files.weights && corpus.weighsWords)) {
      throw InputError(fmt::format(
          "--sentencepiece-alphas would change the tokens that --{} refers to; give only one",
          corpus.files.alignments ? "guided-alignment" : "data-weighting-type word"));
    }
    samplers_[side].emplace(vocabularies[side], std::move(scores), alphas[side]);
  }
}

Records PairResampler::resampleSome(std::span<const PackedPair> pairs, std::uint64_t firstPlace,
                                    const kernels::RandomStream& keys,
                                    const StopToken& stop) const {
  Records records;
  SubwordSampler::Lattice lattice;
  std::vector<Token> tokens;
  std::array<std::vector<Token>, 2> sampled;
  for (SentencePair pair : unpack(pairs, tokens, stop)) {
    stop.throwIfStopped();
    const kernels::RandomBlock key = kernels::randomBlock(keys, firstPlace++);
    for (const std::size_t side : {0, 1}) {
      if (!samplers_[side]) continue;
      std::span<const Token>& sentence = side == 0 ? pair.source : pair.target;
      sampled[side].clear();
      samplers_[side]->sample(sentence,
                              {std::uint64_t{key.v[2 * side]} << 32 | key.v[2 * side + 1]}, lattice,
                              sampled[side]);
      if (sampled[side].size() <= maxLength_) sentence = sampled[side];
    }
    appendRecord(records, pair);
  }
  records.shrink_to_fit();
  return records;
}

std::shared_ptr<const void> PairResampler::resample(std::vector<PackedPair>& pairs,
                                                    std::uint64_t seed, Cursor window,
                                                    const StopToken& stop) const {
  constexpr std::size_t kPairsInPart = 256;
  // The inverted seed keeps these numbers apart from those of the shuffle.
  const auto keys = shuffleOf(kernels::Purpose::SentenceOrder, ~seed, window.window, window.epoch);
  const std::vector<PackedPair> all = std::exchange(pairs, {});
  const auto part = [&](std::size_t number, const StopToken& building) {
    const std::size_t first = number * kPairsInPart;
    return resampleSome(std::span(all).subspan(first, std::min(kPairsInPart, all.size() - first)),
                        first, keys, building);
  };
  const auto source = [&](std::uint64_t epoch, std::uint64_t number,
                          const StopToken& /*stop*/) -> std::optional<Window<Records>> {
    if (epoch > 0 || number > 0) return std::nullopt;
    return Window<Records>{(all.size() + kPairsInPart - 1) / kPairsInPart, part};
  };

  const auto records = std::make_shared<std::vector<Records>>();
  pairs.reserve(all.size());
  Prefetcher<Records> parts(source, {}, stop, {.capacity = 256, .threads = threads_});
  while (std::optional<Records> next = parts.next())
    viewRecords(records->emplace_back(std::move(*next)), pairs);
  return records;
}

}  // namespace fermata::trainer
