#include "trainer/search/beam_search.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace fermata::trainer {
namespace {

/// Compares two scores. NaN is worse than any number.
bool isBetter(float a, float b) { return std::isnan(b) ? !std::isnan(a) : a > b; }

/// The search for one sentence.
class Beam {
 public:
  Beam(std::size_t sourceLength, const SearchConfig& config)
      : config_(&config), longest_(config.maxLengthFactor * static_cast<double>(sourceLength)) {
    (sourceLength > 1 ? live_ : ended_).emplace_back();
  }

  /// Adds the live hypotheses to `step`. Their rows follow the `cached` rows and those already in
  /// `step`.
  void addTo(SearchStep& step, std::int32_t cached) {
    step.hypotheses.push_back(static_cast<std::int32_t>(live_.size()));
    for (Hypothesis& hypothesis : live_) {
      hypothesis.rows.push_back(cached + static_cast<std::int32_t>(step.words.size()));
      step.history.insert(step.history.end(), hypothesis.rows.begin(), hypothesis.rows.end());
      step.words.push_back(hypothesis.words.empty() ? kernels::kNoToken : hypothesis.words.back());
    }
  }

  /// Takes `count` words for each live hypothesis from the front of `ranked`.
  void extend(std::span<const kernels::RankedWord>& ranked, std::size_t count) {
    struct Candidate {
      std::size_t parent;
      Token word;
      float logProbability;
    };
    std::vector<Candidate> candidates;
    candidates.reserve(live_.size() * count);
    for (std::size_t i = 0; i < live_.size() * count; ++i) {
      candidates.push_back(
          {i / count, ranked[i].word, live_[i / count].logProbability + ranked[i].logProbability});
    }
    ranked = ranked.subspan(candidates.size());
    std::ranges::stable_sort(candidates, [](const Candidate& a, const Candidate& b) {
      return isBetter(a.logProbability, b.logProbability);
    });
    candidates.resize(std::min(candidates.size(), config_->beamSize - ended_.size()));

    const std::vector<Hypothesis> parents = std::exchange(live_, {});
    for (const Candidate& candidate : candidates) {
      Hypothesis next = parents[candidate.parent];
      const auto length = static_cast<double>(next.rows.size());
      if (candidate.word != Vocabulary::kEnd) next.words.push_back(candidate.word);
      next.logProbability = candidate.logProbability;
      next.score = static_cast<float>((next.logProbability - config_->wordPenalty * length) /
                                      std::pow(length, config_->normalize));
      const bool ends = candidate.word == Vocabulary::kEnd || length >= longest_;
      (ends ? ended_ : live_).push_back(std::move(next));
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
  };

  const SearchConfig* config_;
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

std::vector<std::vector<Translation>> beamSearch(Transformer& model,
                                                 std::span<const SentencePair> pairs,
                                                 const SearchConfig& config,
                                                 const StopToken& stop) {
  const Token banned = config.allowUnknown ? kernels::kNoToken : Vocabulary::kUnknown;
  const int count =
      std::min(config.beamSize, model.config().targetVocabulary - (config.allowUnknown ? 0 : 1));
  std::vector<Beam> beams;
  for (const SentencePair& pair : pairs) beams.emplace_back(pair.source.size(), config);
  model.beginSearch(packBatch(pairs, 1, stop).microBatches.at(0));

  for (std::int32_t cached = 0;;) {
    SearchStep step;
    for (Beam& beam : beams) beam.addTo(step, cached);
    if (step.words.empty()) break;
    cached += static_cast<std::int32_t>(step.words.size());

    const std::vector<kernels::RankedWord> ranked = model.continueSearch(step, banned, count);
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
