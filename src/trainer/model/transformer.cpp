#include "trainer/model/transformer.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "trainer/model/footprint.hpp"
#include "trainer/model/position_encodings.hpp"

namespace fermata::trainer {

Transformer::Layers::Layers(LayerContext context)
    : encoder(context, Stack::Kind::Encoder),
      decoder(context, Stack::Kind::Decoder),
      declaredBeforeOutput(context.parameters.declared()),
      output(context, decoder.embeddings()),
      sourceWords(context.newDropoutSite(context.regularisation.sourceWordDropout)),
      targetWords(context.newDropoutSite(context.regularisation.targetWordDropout)) {}

Transformer::Transformer(kernels::Backend& backend, const ModelConfig& config,
                         const std::optional<Regularisation>& regularisation,
                         kernels::Type precision)
    : backend_(backend),
      config_(config),
      footprints_{footprintOf(config, precision), footprintOf(config, precision, true)},
      parameters_(backend, precision),
      arena_(backend),
      layers_({config, regularisation.value_or(Regularisation{}), parameters_}) {
  parameters_.allocate(regularisation.has_value());
  if (!regularisation) return;
  // The stages of the backward pass are the output layer, and then each block. A tied output layer
  // declares no matrix of its own, so the embeddings are in no stage.
  std::vector stages{
      parameters_.setGradientsOf(layers_.declaredBeforeOutput, parameters_.declared())};
  for (const Stack* stack : {&layers_.decoder, &layers_.encoder}) {
    for (const GradientRange& range : stack->gradientsOfBlocks(parameters_))
      stages.push_back(range);
  }
  buckets_ = bucketsOf(stages, parameters_.gradientsSize());
}

void Transformer::queueGradients(std::span<const MicroBatch> microBatches, const Training& training,
                                 const Destination& destination, const BucketVisitor& onFinal) {
  if (microBatches.empty()) {
    backend_.launch(kernels::Zero{destination.gradients, parameters_.gradientsSize()});
  } else {
    parameters_.beginGradients(destination.gradients);
  }
  std::size_t stage = 0;
  std::size_t bucket = 0;
  const auto finishBuckets = [&](std::size_t end) {
    while (bucket < end) onFinal(bucket++);
  };
  for (const MicroBatch& microBatch : microBatches) {
    const auto afterStage = [&] {
      if (&microBatch == &microBatches.back()) finishBuckets(buckets_.finalAfter[stage++]);
    };
    addMicroBatch(microBatch, training, &microBatch == microBatches.data(), destination.loss,
                  std::ref(afterStage));
  }
  finishBuckets(buckets_.ranges.size());
}

void Transformer::queueSquaredNorm(double* total) {
  backend_.launch(kernels::AddTotal{parameters_.gradients(), parameters_.gradientsSize(),
                                    /*squares=*/true, total, /*ignoresStop=*/true});
}

std::int32_t* Transformer::upload(std::span<const std::int32_t> words) {
  auto* copy = arena_.array<std::int32_t>(words.size());
  backend_.upload(std::as_bytes(words), copy);
  return copy;
}

Transformer::Passes Transformer::place(const MicroBatch& microBatch,
                                       const std::optional<Training>& training) {
  stepScope_.reset();
  const Footprint& footprint = footprints_[microBatch.links || microBatch.weights ? 1 : 0];
  arena_.reset(training ? bytesToTrainOn(footprint, microBatch) : 0);
  parameters_.refreshOperands();
  std::int32_t* arrays = upload(microBatch.arrays);
  const float* signals =
      positionEncodings(std::max(microBatch.source.longest, microBatch.target.longest));

  const auto pairsOf = [&](const MicroBatch::Pairs& pairs, const MicroBatch::Side& queries,
                           const MicroBatch::Side& keys, bool causal) {
    return Pairs{{microBatch.sentences, std::max(queries.longest, keys.longest),
                  arrays + queries.starts, arrays + keys.starts, arrays + pairs.starts, causal},
                 static_cast<std::size_t>(pairs.count),
                 pairs.countBefore};
  };
  const auto passOver = [&](const MicroBatch::Side& side, const MicroBatch::Pairs& pairs,
                            bool causal) {
    return Pass{.backend = backend_,
                .arena = arena_,
                .precision = precision(),
                .training = training,
                .rows = side.rows,
                .rowsBefore = side.rowsBefore,
                .tokens = arrays + side.tokens,
                .positions = arrays + side.positions,
                .positionEncodings = signals,
                .segments = side.segments ? side.segments->in(arrays) : kernels::Segments{},
                .selfPairs = pairsOf(pairs, side, side, causal)};
  };
  const Pass encoding = passOver(microBatch.source, microBatch.sourcePairs, /*causal=*/false);
  Pass decoding = passOver(microBatch.target, microBatch.targetPairs, /*causal=*/true);
  decoding.crossPairs =
      pairsOf(microBatch.crossPairs, microBatch.target, microBatch.source, /*causal=*/false);
  if (const auto& links = microBatch.links)
    decoding.alignment = {.links = {arrays + links->starts, arrays + links->keys}};
  const auto& weights = microBatch.weights;
  return {encoding, decoding, arrays + microBatch.labels,
          weights ? reinterpret_cast<const float*>(arrays + *weights) : nullptr};
}

void Transformer::addMicroBatch(const MicroBatch& microBatch, const Training& training, bool first,
                                double* loss, const std::function<void()>& afterStage) {
  auto [encoding, decoding, labels, weights] = place(microBatch, training);
  encoding.firstMicroBatch = decoding.firstMicroBatch = first;
  decoding.alignment.loss = loss;
  encoding.wordDropout = encoding.dropout(layers_.sourceWords, encoding.rowsBefore);
  decoding.wordDropout = decoding.dropout(layers_.targetWords, decoding.rowsBefore);

  decoding.memory = layers_.encoder.forward(encoding);
  const Matrix y = layers_.decoder.forward(decoding);
  const Matrix dy = layers_.output.lossAndGradient(decoding, y, labels, weights, loss);
  afterStage();

  decoding.dMemory = arena_.like(decoding.memory);
  layers_.decoder.backward(decoding, dy, afterStage);
  layers_.encoder.backward(encoding, decoding.dMemory, afterStage);
  backend_.launch(kernels::FinishSums{});
}

std::vector<float> Transformer::score(const MicroBatch& microBatch) {
  auto [encoding, decoding, labels, weights] = place(microBatch, std::nullopt);
  decoding.memory = layers_.encoder.forward(encoding);
  const float* losses =
      layers_.output.tokenLosses(decoding, layers_.decoder.forward(decoding), labels);

  std::vector<float> scores(microBatch.target.rows);
  backend_.download(losses, std::as_writable_bytes(std::span(scores)));
  for (float& score : scores) score = -score;
  return scores;
}

std::vector<float> Transformer::align(const MicroBatch& microBatch) {
  Passes passes = place(microBatch, std::nullopt);
  std::vector<float> weights(microBatch.crossPairs.count);
  passes.decoding.alignment.weights = arena_.array<float>(weights.size());
  passes.decoding.memory = layers_.encoder.forward(passes.encoding);
  layers_.decoder.forward(passes.decoding);
  backend_.download(passes.decoding.alignment.weights, std::as_writable_bytes(std::span(weights)));
  return weights;
}

void Transformer::beginSearch(const MicroBatch& microBatch) {
  const std::int32_t* starts = &microBatch.arrays[microBatch.source.starts];
  search_ = {.memory = layers_.encoder.forward(place(microBatch, std::nullopt).encoding),
             .sourceStarts = {starts, starts + microBatch.sentences + 1},
             .longestSource = microBatch.source.longest};
}

void Transformer::continueSearch(const SearchStep& step) {
  const std::size_t sentences = step.hypotheses.size();
  const int rows = static_cast<int>(step.words.size());
  std::vector<std::int32_t> queryStarts{0};
  std::vector<std::int32_t> pairStarts{0};
  int longest = search_.longestSource;
  for (std::size_t i = 0; i < sentences; ++i) {
    longest = std::max(longest, step.hypotheses[i]);
    const int keys = search_.sourceStarts[i + 1] - search_.sourceStarts[i];
    queryStarts.push_back(queryStarts.back() + step.hypotheses[i]);
    pairStarts.push_back(pairStarts.back() + step.hypotheses[i] * keys);
  }

  // One copy takes all the arrays to the device.
  std::vector<std::int32_t> all;
  const auto append = [&](const std::vector<std::int32_t>& array) {
    all.insert(all.end(), array.begin(), array.end());
    return all.size() - array.size();
  };
  const std::size_t tokens = append(step.words);
  const std::size_t positions = append(std::vector(rows, search_.steps));
  const std::size_t history = append(step.history);
  const std::array starts{append(queryStarts), append(search_.sourceStarts), append(pairStarts)};
  stepScope_.emplace(arena_);
  std::int32_t* words = upload(all);

  const int length = ++search_.steps;
  const Pass pass{.backend = backend_,
                  .arena = arena_,
                  .precision = precision(),
                  .rows = rows,
                  .tokens = words + tokens,
                  .positions = words + positions,
                  .positionEncodings = positionEncodings(length),
                  .crossPairs = {{static_cast<int>(sentences), longest, words + starts[0],
                                  words + starts[1], words + starts[2]},
                                 static_cast<std::size_t>(pairStarts.back())},
                  .memory = search_.memory,
                  .history = History{words + history, length, search_.cached}};
  search_.cached += rows;

  search_.output = layers_.decoder.forward(pass);
}

Matrix Transformer::logitsOfStep(int first, const Matrix& room) {
  return layers_.output.project(backend_, search_.output.rowRange(first, room.rows), room)
      .columnRange(0, config_.targetVocabulary);
}

void Transformer::releaseWorkspace() {
  stepScope_.reset();
  arena_.release();
  layers_.decoder.clearCache();
}

const float* Transformer::positionEncodings(int positions) {
  const std::size_t width = config_.width;
  if (positions * width > positionEncodings_.size()) {
    const std::vector<float> table =
        positionTable(std::bit_ceil(static_cast<std::size_t>(positions)), width);
    positionEncodings_ = {backend_, table.size()};
    backend_.upload(std::as_bytes(std::span(table)), positionEncodings_.data());
  }
  return positionEncodings_.data();
}

}  // namespace fermata::trainer
