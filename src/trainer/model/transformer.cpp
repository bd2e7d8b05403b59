#include "trainer/model/transformer.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <vector>

namespace fermata::trainer {

Transformer::Layers::Layers(Blueprint blueprint)
    : encoder(blueprint, Stack::Kind::Encoder),
      decoder(blueprint, Stack::Kind::Decoder),
      output(blueprint, decoder.embeddings()) {}

Transformer::Transformer(kernels::Backend& backend, const ModelConfig& config,
                         const Regularisation& regularisation)
    : backend_(backend),
      width_(config.width),
      parameters_(backend),
      arena_(backend),
      totals_(backend, 2),
      layers_({config, regularisation, parameters_}) {
  parameters_.allocate();
}

BatchResult Transformer::computeGradients(const Batch& batch, std::uint64_t seed,
                                          std::uint64_t update) {
  std::array<double, 2> totals{};
  double* const loss = totals_.data();
  double* const squaredNorm = totals_.data() + 1;
  backend_.upload(std::as_bytes(std::span(totals)), totals_.data());
  backend_.launch(kernels::Zero{parameters_.gradients(), parameters_.size()});

  for (const Slice& slice : batch.slices) addSlice(slice, seed, update, loss);

  backend_.launch(
      kernels::AddTotal{parameters_.gradients(), parameters_.size(), true, squaredNorm});
  backend_.download(totals_.data(), std::as_writable_bytes(std::span(totals)));
  return {totals[0], std::sqrt(totals[1])};
}

void Transformer::addSlice(const Slice& slice, std::uint64_t seed, std::uint64_t update,
                           double* loss) {
  arena_.reset();
  auto* words = arena_.array<std::int32_t>(slice.words.size());
  backend_.upload(std::as_bytes(std::span(slice.words)), words);
  const Matrix signals = positionSignals(slice.longest);

  const auto pairsOf = [&](const Slice::Pairs& pairs, const Slice::Side& queries,
                           const Slice::Side& keys, bool causal) {
    return Pairs{{slice.sentences, words + queries.starts, words + keys.starts,
                  words + pairs.starts, causal},
                 static_cast<std::size_t>(pairs.count),
                 pairs.countBefore};
  };
  const auto passOver = [&](const Slice::Side& side, const Slice::Pairs& pairs, bool causal) {
    return Pass{.backend = backend_,
                .arena = arena_,
                .seed = seed,
                .update = update,
                .rows = side.rows,
                .rowsBefore = side.rowsBefore,
                .tokens = words + side.tokens,
                .positions = words + side.positions,
                .positionSignals = signals,
                .selfPairs = pairsOf(pairs, side, side, causal)};
  };
  const Pass encoding = passOver(slice.source, slice.sourcePairs, /*causal=*/false);
  Pass decoding = passOver(slice.target, slice.targetPairs, /*causal=*/true);
  decoding.crossPairs = pairsOf(slice.crossPairs, slice.target, slice.source, /*causal=*/false);

  decoding.memory = layers_.encoder.forward(encoding);
  const Matrix y = layers_.decoder.forward(decoding);
  const Matrix dy = layers_.output.lossAndGradient(decoding, y, words + slice.labels, loss);

  decoding.dMemory = arena_.like(decoding.memory);
  backend_.launch(kernels::Zero{decoding.dMemory.data, decoding.dMemory.size()});
  layers_.decoder.backward(decoding, dy);
  layers_.encoder.backward(encoding, decoding.dMemory);
}

/// Sines fill the first half of each row and cosines the second, at wavelengths from 2π to 10000 ×
/// 2π.
Matrix Transformer::positionSignals(int positions) {
  const std::size_t width = width_;
  if (positions * width > positionSignals_.size()) {
    const std::size_t half = width / 2;
    const std::size_t rows = std::bit_ceil(static_cast<std::size_t>(positions));
    std::vector<float> table(rows * width);
    for (std::size_t i = 0; i < half; ++i) {
      const double rate = std::pow(1e4, -static_cast<double>(i) / static_cast<double>(half - 1));
      for (std::size_t position = 0; position < rows; ++position) {
        const double angle = static_cast<double>(position) * rate;
        table[position * width + i] = static_cast<float>(std::sin(angle));
        table[position * width + half + i] = static_cast<float>(std::cos(angle));
      }
    }
    positionSignals_ = {backend_, table.size()};
    backend_.upload(std::as_bytes(std::span(table)), positionSignals_.data());
  }
  return {positionSignals_.data(), positions, width_};
}

}  // namespace fermata::trainer
