// Reads and writes Marian's two npz files: the model and the optimizer's state. Both are written
// directly from the back end's memory.

#pragma once

#include <string>
#include <vector>

#include "trainer/data/vocabulary.hpp"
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
/// This overload takes any `weights` that have the layout of `parameters`. It also borrows
/// `positions`, which is a table of position encodings in the host's memory, and stores it as Wpos.
FileContent modelFileContent(const Parameters& parameters, const float* weights,
                             const ModelConfig& config, const std::function<void()>& ifNotFinite,
                             std::span<const float> positions = {});
FileContent optimizerFileContent(const Optimizer& optimizer);

/// Restores the weights and the optimizer's state of a run that has made `updates` updates. If
/// smoothing, Adam or quantisation was off before, it starts afresh. Older releases of Marian leave
/// the weights out of this file, and they then come from `model`. If the file is in a `generation`,
/// lanes read it, and verify it in the same pass.
void readOptimizerFile(NpzReader& file, NpzReader& model, const Generation* generation,
                       std::uint64_t updates, Optimizer& optimizer);
/// Loads what the model file of the same save holds: the average, or else the weights.
void readWeightsToTranslateWith(NpzReader& optimizerFile, Parameters& parameters);
/// Whether the file has exactly the arrays that a save of `optimizer` would write.
bool holdsArraysOf(NpzReader& optimizerFile, const Optimizer& optimizer);
/// Returns the number of source and of target embeddings, or 0 if the file has none.
std::array<int, 2> vocabularySizesIn(NpzReader& model);
/// Throws `InputError` unless each vocabulary has as many tokens as `model`, which is the file
/// `weights`, has embeddings for it.
void requireVocabulariesOf(NpzReader& model, const Path& weights, const Vocabularies& vocabularies);
/// Whether `model` holds the optimizer file's weights or its average. It is also true if the
/// optimizer file has no weights.
bool belongTogether(NpzReader& optimizerFile, NpzReader& model, const Parameters& parameters);

/// Throws `InputError` if the file lacks a tensor.
void readWholeModelFile(NpzReader& model, Parameters& parameters);
/// Loads the tensors that `model` has, and returns the names of the others. It unties embeddings.
std::vector<std::string> readTensorsPresent(NpzReader& model, Parameters& parameters);

}  // namespace fermata::trainer
