// The options of dropout, the optimizer and the learning rate.
#include <algorithm>
#include <cmath>

#include "trainer/commands/options/option_groups.hpp"

namespace fermata::trainer {

using enum OptionKind;

const OptionGroup kTrainingOptions{
    "Training",
    {{"transformer-dropout", Value, "P", "0", "Dropout after embeddings and sublayers"},
     {"transformer-dropout-attention", Value, "P", "0", "Dropout of attention weights"},
     {"transformer-dropout-ffn", Value, "P", "0", "Dropout inside the feed-forward layers"},
     {"dropout-src", Value, "P", "0", "Dropout of whole source tokens"},
     {"dropout-trg", Value, "P", "0", "Dropout of whole target tokens"},
     {"label-smoothing", Value, "P", "0", "The share of each target that is spread over all words"},
     {"optimizer", Value, "NAME", "adam", "adam, or sgd for plain gradient descent", 'o'},
     {"optimizer-params", Values, "B1 B2 EPS", "0.9 0.999 1e-08",
      "Adam's two decay rates and its epsilon"},
     {"optimizer-delay", Value, "N", "1",
      "Compute each part of a batch in N passes, to save memory"},
     {"learn-rate", Value, "X", "0.0001", "The learning rate", 'l'},
     {"lr-warmup", Value, "AMOUNT", "0", "Raise the rate from 0 over this long"},
     {"lr-warmup-cycle", Flag, "", "false",
      "Raise it from 0 again each time that it reaches the top"},
     {"lr-decay-inv-sqrt", Values, "AMOUNT [START]", "0",
      "Scale the rate by sqrt(AMOUNT / t) from then on, or from START"},
     {"clip-norm", Value, "X", "1", "Clip the norm of the summed loss's gradient. 0 for never"},
     {"exponential-smoothing", Value, "[X]", "0",
      "Save a moving average of the weights, at this rate (bare: 0.0001)", 0, "0.0001"},
     {"quantize-bits", Value, "N", "0",
      "Keep each matrix's weights on the levels of N bits. 0 for off"},
     {"quantize-biases", Flag, "", "false", "Do that to the vectors too"},
     {"check-gradient-nan", Flag, "", "false",
      "Skip an update that isn't finite, up to 10 in a row. --fp16 on a GPU implies it"},
     {"cost-scaling", Values, "[X...]", nullptr, "The same. No cost needs scaling in bfloat16", 0,
      "8"},
     {"throw-on-divergence", Values, "[SLOW FAST K]", nullptr,
      "Fail if the cost of the last FAST updates is K sigmas above that of the last SLOW (bare: "
      "1000 10 5)",
      0, "1000"},
     {"layer-norm-gradient", Value, "WHICH", nullptr,
      "exact, or marian for its approximate one, which a run taken over from Marian keeps"}}};

namespace {

Regularisation regularisation(const Options& options) {
  return {.dropout = options.real("transformer-dropout", Range::BelowOne),
          .attentionDropout = options.real("transformer-dropout-attention", Range::BelowOne),
          .feedForwardDropout = options.real("transformer-dropout-ffn", Range::BelowOne),
          .labelSmoothing = options.real("label-smoothing", Range::BelowOne),
          .sourceWordDropout = options.real("dropout-src", Range::BelowOne),
          .targetWordDropout = options.real("dropout-trg", Range::BelowOne)};
}

OptimizerConfig optimizer(const Options& options) {
  OptimizerConfig config{.clipNorm = options.real("clip-norm", Range::NotNegative),
                         .smoothing = options.real("exponential-smoothing", Range::BelowOne)};
  config.adam = options.choice<bool>("optimizer", {{"adam", true}, {"sgd", false}});
  config.quantizer = {options.integer("quantize-bits", 0, 24), options.flag("quantize-biases")};
  if (config.quantizer.bits == 1) throw options.error("quantize-bits", "must be 0, or at least 2");
  const std::size_t given = options.list("optimizer-params", 1, 3).size();
  config.beta1 = options.real("optimizer-params", Range::BelowOne, 0);
  if (given > 1) config.beta2 = options.real("optimizer-params", Range::BelowOne, 1);
  if (given > 2) config.epsilon = options.real("optimizer-params", Range::Positive, 2);
  return config;
}

LearningRate learningRate(const Options& options) {
  constexpr const char* kDecay = "lr-decay-inv-sqrt";
  LearningRate rate{.base = options.real("learn-rate", Range::NotNegative),
                    .warmup = fineAmount(options, "lr-warmup"),
                    .inverseSqrt = fineAmount(options, kDecay),
                    .warmupCycles = options.flag("lr-warmup-cycle")};
  if (options.list(kDecay, 1, 2).size() == 2) {
    const Amount start = fineAmount(options, kDecay, 1);
    if (start.count > 0 && start.unit != rate.inverseSqrt.unit) {
      throw options.error(kDecay, "takes two amounts of one unit");
    }
    rate.inverseSqrtStart = start.count;
  }
  return rate;
}

std::optional<DivergenceConfig> divergence(const Options& options) {
  constexpr const char* kThrow = "throw-on-divergence";
  if (!options.has(kThrow)) return std::nullopt;
  Words values = options.list(kThrow, 1, 3);
  if (values.back().ends_with('f')) values.back().pop_back();  // Marian saves its default as 5.0f.
  const Options plain = options.with({{kThrow, values}});
  DivergenceConfig config{plain.integer<std::uint64_t>(kThrow, 1, UINT32_MAX)};
  if (values.size() > 1) config.fastWindow = plain.integer<std::uint64_t>(kThrow, 1, UINT32_MAX, 1);
  if (values.size() > 2) config.tolerance = plain.real(kThrow, Range::Positive, 2);
  return config;
}

}  // namespace

void readTrainingOptions(const Options& options, TrainSettings& train) {
  train.regularisation = regularisation(options);
  train.optimizer = optimizer(options);
  train.skipsNonFiniteUpdates = options.flag("check-gradient-nan") || options.has("cost-scaling");
  train.divergence = divergence(options);
  train.schedule.learningRate = learningRate(options);
  // As in Marian, a fractional delay rounds up.
  const double delay = std::ceil(options.real("optimizer-delay", Range::Positive));
  train.batching.microBatches = static_cast<int>(std::min<double>(delay, kLargestSize));
  if (options.has("layer-norm-gradient")) {
    train.marianNormGradient =
        options.choice<bool>("layer-norm-gradient", {{"exact", false}, {"marian", true}});
  }
}

}  // namespace fermata::trainer
