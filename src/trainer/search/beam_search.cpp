#include "trainer/search/beam_search.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/element.hpp"

namespace fermata::trainer {
namespace {

/// Compares two scores. NaN is worse than any number.
bool isBetter(float a, float b) { return std::isnan(b) ? !std::isnan(a) : a > b; }

/// Draws one of the `words`, by the same noise as a device uses to draw from all words.
kernels::RankedWord drawFrom(std::span<const kernels::RankedWord> words, const Sampling& sampling,
                             const kernels::RandomStream& noise) {
  return std::ranges::max(words, {}, [&](const kernels::RankedWord& next) {
    const std::uint32_t bits = kernels::randomBlock(noise, next.word / 4).v[next.word % 4];
    return next.logProbability / sampling.temperature + kernels::gumbel(bits);
  });
}

/// The search for one sentence.
class Beam {
 public:
  Beam(std::size_t sourceLength, const SearchConfig& config, Token end, std::uint64_t line)
      : config_(&config),
        end_(end),
        longest_(config.maxLengthFactor * static_cast<double>(sourceLength)) {
    if (sourceLength == 1) {
      ended_.emplace_back();
      return;
    }
    live_.resize(config.sampling ? config.beamSize : 1);
    for (std::uint32_t i = 0; config.sampling && i < live_.size(); ++i) {
      const kernels::RandomBlock key = kernels::randomBlock({config.sampling->seed, {}, i}, line);
      live_[i].noise.seed = std::uint64_t{key.v[0]} << 32 | key.v[1];
    }
  }

  /// Adds the live hypotheses to `step`, and their random streams to `noise`. Their rows follow the
  /// `cached` rows and those already in `step`.
  void addTo(SearchStep& step, std::int32_t cached, std::vector<kernels::RandomStream>& noise) {
    step.hypotheses.push_back(static_cast<std::int32_t>(live_.size()));
    for (Hypothesis& hypothesis : live_) {
      hypothesis.noise.time = hypothesis.rows.size();
      noise.push_back(hypothesis.noise);
      hypothesis.rows.push_back(cached + static_cast<std::int32_t>(step.words.size()));
      step.history.insert(step.history.end(), hypothesis.rows.begin(), hypothesis.rows.end());
      step.words.push_back(hypothesis.words.empty() ? kernels::kNoToken : hypothesis.words.back());
    }
  }

  /// Takes `count` words for each live hypothesis from the front of `ranked`.
  void extend(std::span<const kernels::RankedWord>& ranked, std::size_t count) {
    const std::span<const kernels::RankedWord> own = ranked.first(live_.size() * count);
    ranked = ranked.subspan(own.size());
    const std::vector<Candidate> candidates =
        config_->sampling ? drawn(own, count) : likeliest(own, count);
    const std::vector<Hypothesis> parents = std::exchange(live_, {});
    for (const auto& [parent, chosen] : candidates) {
      Hypothesis next = parents[parent];
      const auto length = static_cast<double>(next.rows.size());
      if (chosen.word != end_) next.words.push_back(chosen.word);
      next.wordScores.push_back(chosen.logProbability);
      next.logProbability += chosen.logProbability;
      next.score = static_cast<float>((next.logProbability - config_->wordPenalty * length) /
                                      std::pow(length, config_->normalize));
      (chosen.word == end_ || length >= longest_ ? ended_ : live_).push_back(std::move(next));
    }
  }

  std::vector<Translation> translations() const {
    std::vector<Translation> all(ended_.begin(), ended_.end());
    std::ranges::stable_sort(
        all, [](const auto& a, const auto& b) { return isBetter(a.score, b.score); });
    return all;
  }

 private:
  struct Hypothesis : Translation {
    std::vector<std::int32_t> rows;  // The row of each of its positions in the model's cache.
    kernels::RandomStream noise;
  };

  struct Candidate {
    std::size_t parent;
    kernels::RankedWord next;
  };

  std::vector<Candidate> likeliest(std::span<const kernels::RankedWord> ranked,
                                   std::size_t count) const {
    std::vector<Candidate> all;
    all.reserve(ranked.size());
    for (std::size_t i = 0; i < ranked.size(); ++i) all.push_back({i / count, ranked[i]});
    std::ranges::stable_sort(all, isBetter, [&](const Candidate& candidate) {
      return live_[candidate.parent].logProbability + candidate.next.logProbability;
    });
    all.resize(std::min(all.size(), config_->beamSize - ended_.size()));
    return all;
  }

  std::vector<Candidate> drawn(std::span<const kernels::RankedWord> ranked,
                               std::size_t count) const {
    std::vector<Candidate> all;
    all.reserve(live_.size());
    for (std::size_t i = 0; i < live_.size(); ++i)
      all.push_back(
          {i, drawFrom(ranked.subspan(i * count, count), *config_->sampling, live_[i].noise)});
    return all;
  }

  const SearchConfig* config_;
  Token end_;
  double longest_;
  std::vector<Hypothesis> live_;
  std::vector<Hypothesis> ended_;
};

}  // namespace

std::size_t mostTokensToSearch(const ModelConfig& model, const SearchConfig& config) {
  const double rows = std::max(1.0, config.beamSize * config.maxLengthFactor);
  const double keysAndValues = 2.0 * model.decoderDepth * model.width * sizeof(float);
  return static_cast<std::size_t>((512 << 20) / (rows * keysAndValues));
}

SpecialTokens specialTokensOf(const Vocabulary& target, const SearchConfig& config) {
  SpecialTokens special{target.end()};
  if (!config.allowSpecial) special.banned = target.controlBytes();
  if (!config.allowUnknown) special.banned.push_back(target.unknown());
  return special;
}

std::vector<std::vector<Translation>> beamSearch(
    const Ensemble& models, std::span<const SentencePair> pairs, const SearchConfig& config,
    const SpecialTokens& special, const StopToken& stop, std::span<const std::uint64_t> lines) {
  const std::optional<Sampling>& sampling = config.sampling;
  const int allowed =
      models.first().config().targetVocabulary - static_cast<int>(special.banned.size());
  const int count = std::min(sampling ? std::max(sampling->topK, 1) : config.beamSize, allowed);
  std::vector<Beam> beams;
  for (const SentencePair& pair : pairs)
    beams.emplace_back(pair.source.size(), config, special.end, sampling ? lines[beams.size()] : 0);
  models.beginSearch(packBatch(pairs, 1, stop).microBatches.at(0));

  for (std::int32_t cached = 0;;) {
    SearchStep step;
    std::vector<kernels::RandomStream> noise;
    for (Beam& beam : beams) beam.addTo(step, cached, noise);
    if (step.words.empty()) break;
    cached += static_cast<std::int32_t>(step.words.size());
    if (!sampling || sampling->topK > 0) noise.clear();
    const std::vector<kernels::RankedWord> ranked = models.continueSearch(
        step,
        {special.banned, count, !config.skipSoftmax, noise, sampling ? sampling->temperature : 1});
    stop.throwIfStopped();  // After a stop, the device's results are undefined.
    std::span<const kernels::RankedWord> rest = ranked;
    for (Beam& beam : beams) beam.extend(rest, count);
  }

  std::vector<std::vector<Translation>> translations;
  translations.reserve(beams.size());
  for (const Beam& beam : beams) translations.push_back(beam.translations());
  return translations;
}

}  // namespace fermata::trainer
