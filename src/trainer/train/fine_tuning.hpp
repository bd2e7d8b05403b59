// Starts a run from the weights of a model file: --pretrained-model, or a --model that has no other
// files beside it. These functions throw `Stopped` or `InputError`.

#pragma once

#include "trainer/model/transformer.hpp"
#include "trainer/train/environment.hpp"
#include "trainer/train/train_settings.hpp"

namespace fermata::trainer {

/// Requires the file, and the vocabularies. A vocabulary that is built now would have other ids.
void requireFilesToFineTune(const Path& weights, const TrainSettings& settings);
/// A tensor that --pretrained-model lacks keeps its value, unless it is a table of embeddings.
void loadInitialWeights(Transformer& into, const Path& weights, const TrainSettings& settings,
                        const Environment& env);
/// Keeps a copy of the lone model, which the first save will replace. Also throws `SaveError`.
void keepLoneModel(const TrainSettings& settings, const Environment& env);

}  // namespace fermata::trainer
