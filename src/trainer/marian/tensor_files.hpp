#pragma once

#include <string>
#include <vector>

#include "trainer/formats/npz.hpp"
#include "trainer/model/model_config.hpp"
#include "trainer/model/optimizer.hpp"

// Marian's two npz files. Both are written straight from the back end's memory.
namespace fermata::trainer {

/// The model's options as YAML, as the model file holds them.
std::string describeModel(const ModelConfig& config);
/// The same from a model file, or nothing if it has none.
std::string readModelDescription(NpzReader& model);

/// Returns whether all weights were finite. An average takes in whatever the weights hold.
[[nodiscard]] bool writeModelFile(ByteSink& sink, const Optimizer& optimizer,
                                  const ModelConfig& config);
/// The same for any `weights` in the layout of `parameters`.
[[nodiscard]] bool writeModelFile(ByteSink& sink, const Parameters& parameters,
                                  const float* weights, const ModelConfig& config);
void writeOptimizerFile(ByteSink& sink, const Optimizer& optimizer);

/// Restores weights and optimizer state after so many `updates`. Smoothing that is new starts from
/// the weights. Older releases of Marian leave the weights out, and then they come from `model`.
void readOptimizerFile(NpzReader& file, NpzReader& model, std::uint64_t updates,
                       Optimizer& optimizer);
/// Loads what the model file of the same save holds: the average, or else the weights.
void readWeightsToTranslateWith(NpzReader& optimizerFile, Parameters& parameters);
bool holdsAverage(NpzReader& optimizerFile);
/// Whether `model` holds the weights or the average that the optimizer file has, if it has any.
bool belongTogether(NpzReader& optimizerFile, NpzReader& model, const Parameters& parameters);

/// Throws `InputError` if the file lacks a tensor.
void readWholeModelFile(NpzReader& model, Parameters& parameters);
/// Loads the tensors that `model` has, and returns the names of the others.
std::vector<std::string> readTensorsPresent(NpzReader& model, Parameters& parameters);

}  // namespace fermata::trainer
