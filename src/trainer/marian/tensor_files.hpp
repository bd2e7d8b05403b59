// Reads and writes Marian's two npz files: the model and the optimizer's state. Both are written
// directly from the back end's memory.

#pragma once

#include <string>
#include <vector>

#include "trainer/formats/npz.hpp"
#include "trainer/model/model_config.hpp"
#include "trainer/model/optimizer.hpp"

namespace fermata::trainer {

/// Returns the model's options as YAML, in the form that the model file holds them.
std::string describeModel(const ModelConfig& config);
/// Returns that YAML from a model file, or an empty text if the file has none.
std::string readModelDescription(NpzReader& model);

/// These return the content of the two files, which borrows the back end's memory. The model file
/// has the weights to translate with, and writing it calls `ifNotFinite`, which must throw, if any
/// isn't finite. Checking a moving average is enough, because such a weight spreads to its average.
FileContent modelFileContent(const Optimizer& optimizer, const ModelConfig& config,
                             const std::function<void()>& ifNotFinite);
/// This overload takes any `weights` that have the layout of `parameters`.
FileContent modelFileContent(const Parameters& parameters, const float* weights,
                             const ModelConfig& config, const std::function<void()>& ifNotFinite);
FileContent optimizerFileContent(const Optimizer& optimizer);

/// Restores the weights and the optimizer's state of a run that has made `updates` updates. If
/// smoothing was off before, the average starts from the weights. Older releases of Marian leave
/// the weights out of this file, and they then come from `model`. If the file is in a `generation`,
/// lanes read it, and verify it in the same pass.
void readOptimizerFile(NpzReader& file, NpzReader& model, const Generation* generation,
                       std::uint64_t updates, Optimizer& optimizer);
/// Loads what the model file of the same save holds: the average, or else the weights.
void readWeightsToTranslateWith(NpzReader& optimizerFile, Parameters& parameters);
bool holdsAverage(NpzReader& optimizerFile);
/// Whether `model` holds the optimizer file's weights or its average. It is also true if the
/// optimizer file has no weights.
bool belongTogether(NpzReader& optimizerFile, NpzReader& model, const Parameters& parameters);

/// Throws `InputError` if the file lacks a tensor.
void readWholeModelFile(NpzReader& model, Parameters& parameters);
/// Loads the tensors that `model` has, and returns the names of the others.
std::vector<std::string> readTensorsPresent(NpzReader& model, Parameters& parameters);

}  // namespace fermata::trainer
