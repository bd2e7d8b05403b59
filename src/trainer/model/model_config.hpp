// This file holds the settings for the model's architecture and for its regularisation.

#pragma once

#include <string>
#include <vector>

#include "kernels/operations.hpp"

namespace fermata::trainer {

/// The architecture, which gives a set of weights its meaning. It can't change during a run.
struct ModelConfig {
  int sourceVocabulary = 0;
  int targetVocabulary = 0;
  int width = 0;
  int feedForwardWidth = 0;
  int heads = 0;
  int encoderDepth = 0;
  int decoderDepth = 0;
  kernels::Activation activation = kernels::Activation::Swish;

  /// These four strings list steps in order: d for dropout, a to add the residual, n to normalise.
  std::string preprocess;
  std::string postprocess = "dan";
  std::string postprocessEmbedding = "d";
  std::string postprocessTop;

  bool tieOutput = false;           ///< The output layer uses the target embeddings.
  bool tieSource = false;           ///< Source and target share their embeddings.
  bool tieAll = false;              ///< Both `tieOutput` and `tieSource` apply.
  int decoderFeedForwardWidth = 0;  ///< 0 means the same as `feedForwardWidth`.
  bool ssruDecoder = false;         ///< The decoder has SSRUs in place of self-attention.
  /// For each decoder layer, the number of the layer whose weights it uses. If this is empty, each
  /// has its own.
  std::vector<int> tiedLayers;
  /// The decoder layer whose attention gives word alignments, counted from 1. 0 means the last.
  int alignmentLayer = 0;

  bool sharesEmbeddings() const { return tieSource || tieAll; }
  int feedForwardWidthOfDecoder() const {
    return decoderFeedForwardWidth > 0 ? decoderFeedForwardWidth : feedForwardWidth;
  }
};

struct Regularisation {
  double dropout = 0;
  double attentionDropout = 0;
  double feedForwardDropout = 0;
  double labelSmoothing = 0;
  double sourceWordDropout = 0;
  double targetWordDropout = 0;
};

}  // namespace fermata::trainer
