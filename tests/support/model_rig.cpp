#include "support/model_rig.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "kernels/cpu/cpu_backend.hpp"

namespace fermata::test {

trainer::BatchResult PlainGradients::compute(std::span<const trainer::MicroBatch> batch,
                                             const trainer::Training& training) {
  backend_.launch(kernels::Zero{totals_.data(), totals_.size()});
  model_.queueGradients(batch, training, {model_.parameters().gradients(), totals_.data()},
                        [](std::size_t /*bucket*/) {});
  model_.queueSquaredNorm(totals_.data() + 1);
  std::array<double, 2> totals{};
  backend_.download(totals_.data(), std::as_writable_bytes(std::span(totals)));
  return {totals[0], std::sqrt(totals[1])};
}

std::vector<float> fetch(kernels::Backend& backend, const float* data, std::size_t size) {
  std::vector<float> values(size);
  backend.download(data, std::as_writable_bytes(std::span(values)));
  return values;
}

ModelRig::ModelRig(std::unique_ptr<kernels::Backend> device, const trainer::ModelConfig& config,
                   Text text, kernels::Type precision)
    : backend(std::move(device)),
      model(backend, config, kAllOn, precision),
      weights(parameters().size()) {
  std::mt19937 random(1);
  for (float& weight : weights) weight = std::uniform_real_distribution(-0.5F, 0.5F)(random);
  for (int i = 0; i < 2 * text.sentences; ++i) {
    auto& sentence = tokens_.emplace_back(i == 0 ? 1 : 1 + random() % text.longest);
    const int size = i % 2 == 0 ? config.sourceVocabulary : config.targetVocabulary;
    for (trainer::Token& token : sentence) {  // Tokens roughly follow Zipf's law.
      const double draw = std::uniform_real_distribution()(random);
      token = static_cast<trainer::Token>(std::pow(size + 1, draw)) - 1;
    }
  }
  for (std::size_t i = 0; i < tokens_.size(); i += 2) pairs.push_back({tokens_[i], tokens_[i + 1]});
}

ModelRig::ModelRig(const trainer::ModelConfig& config, int sentences, int threads)
    : ModelRig(kernels::cpu::makeBackend(threads, {}), config, {sentences}) {}

void ModelRig::drawLikeANewModel() {
  model.parameters().initialise(1);
  const std::vector<float> start = fetch(backend, parameters().values(), weights.size());
  for (const auto& [name, tensor] : parameters().byName()) {
    for (std::size_t i = tensor.offset; i < tensor.offset + tensor.value.size(); ++i)
      weights[i] = start[i] + (tensor.value.rows == 1 ? 0.3F * weights[i] : 0);
  }
}

void ModelRig::avoidKinks(float distance) {
  for (const auto& [name, bias] : parameters().byName()) {
    if (!name.ends_with("_b1")) continue;
    for (int i = 0; i < bias.value.cols; ++i)
      weights[bias.offset + i] = i % 2 == 0 ? distance : -distance;
  }
}

void ModelRig::annotate() {
  std::mt19937 random(2);
  annotations_.reserve(pairs.size());
  for (trainer::SentencePair& pair : pairs) {
    trainer::Annotations made{.links = {{0, 0}}};
    for (int i = 0; i < std::ssize(pair.target); ++i) {
      for (auto links = random() % 3; links > 0; --links)
        made.links.push_back({static_cast<int>(random() % pair.source.size()), i});
      made.weights.push_back(std::uniform_real_distribution(0.0F, 1.5F)(random));
    }
    pair.annotations = annotations_.emplace_back(packAnnotations(made));
  }
}

void ModelRig::uploadWeights() {
  backend.upload(std::as_bytes(std::span(weights)), model.parameters().valuesToChange());
}

trainer::BatchResult ModelRig::compute(int microBatches, std::uint64_t update) {
  uploadWeights();
  return plain.compute(packBatch(pairs, microBatches, {}, backend.needsSegments()).microBatches,
                       {1, update, false, 0.7F});
}

std::vector<float> ModelRig::score() {
  uploadWeights();
  return model.score(packBatch(pairs, 1, {}).microBatches[0]);
}

std::vector<float> ModelRig::gradients() {
  const std::vector<float> all =
      fetch(backend, parameters().gradients(), parameters().gradientsSize());
  std::vector<float> saved(weights.size());
  for (const auto& [name, tensor] : parameters().byName()) {
    for (std::size_t row = 0; row < static_cast<std::size_t>(tensor.value.rows); ++row) {
      std::copy_n(&all[tensor.gradient.row(static_cast<int>(row)) - parameters().gradients()],
                  tensor.value.cols, &saved[tensor.offset + row * tensor.value.cols]);
    }
  }
  return saved;
}

double ModelRig::slope(std::size_t index, float step) {
  const float original = weights[index];
  weights[index] = original + step;
  const double above = compute().loss;
  weights[index] = original - step;
  const double below = compute().loss;
  weights[index] = original;
  return (above - below) / (2 * step);
}

}  // namespace fermata::test
