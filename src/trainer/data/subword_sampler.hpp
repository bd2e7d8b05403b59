// This file draws other segmentations of sentences that SentencePiece has split already.
//
// The distribution is that of SentencePiece's own sampling. The library can't be used for it, since
// its random numbers belong to a thread, and not to a sentence, and so can't be resumed. Starting
// from the pieces also means that a prepared corpus needs no text.

#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/random.hpp"
#include "trainer/data/vocabulary.hpp"

namespace fermata::trainer {

/// Any number of threads may use a sampler at once. It borrows the vocabulary.
class SubwordSampler {
 public:
  /// A segmentation's chance is its probability to the power `alpha`. `scores` are the
  /// vocabulary's `unigramScores`.
  SubwordSampler(const Vocabulary& vocabulary, std::vector<float> scores, double alpha);

  /// Memory that one thread reuses from sentence to sentence.
  struct Lattice {
    struct Edge {
      std::uint32_t end;
      Token piece;
      double weight;
    };
    std::string text;
    std::vector<Edge> edges;
    std::vector<std::uint32_t> firstEdges;  ///< The first edge from each byte of the text.
    std::vector<double> rest;  ///< The log of the total weight of the paths from each byte on.
  };

  /// Appends a segmentation of the text that `tokens` spell. It depends only on them and `random`.
  void sample(std::span<const Token> tokens, const kernels::RandomStream& random, Lattice& lattice,
              std::vector<Token>& sampled) const;

 private:
  /// A node of the trie of all pieces that can be chosen.
  struct Node {
    std::uint32_t firstChild = 0;
    std::uint32_t children = 0;
    Token piece = -1;
  };

  void buildTrie();
  void fill(Lattice& lattice) const;

  std::vector<std::string_view> spellings_;
  std::vector<float> scores_;
  double alpha_;
  std::vector<Node> nodes_;  // The children of a node are adjacent.
  std::string labels_;       // The byte that leads to each node.
};

}  // namespace fermata::trainer
