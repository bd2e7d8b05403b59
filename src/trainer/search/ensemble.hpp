// This file chooses the next words of a search, from the predictions of one or more models.

#pragma once

#include <span>
#include <vector>

#include "trainer/model/transformer.hpp"

namespace fermata::trainer {

/// Says how the next words of each hypothesis are chosen.
struct WordChoice {
  std::span<const Token> banned;
  int count = 1;
  bool normalise = true;  ///< If it is false, logits stand in for log probabilities.
  /// If there are any, one for each hypothesis, the words are ranked with Gumbel noise from them.
  std::span<const kernels::RandomStream> noise;
  float temperature = 1;  ///< It applies only with noise.
};

/// Models on one back end with the same vocabularies. The score of a word is the weighted sum of
/// their log probabilities. The models are borrowed.
class Ensemble {
 public:
  struct Member {
    Transformer* model;
    float weight = 1;
  };

  explicit Ensemble(std::vector<Member> members) : members_(std::move(members)) {}
  explicit Ensemble(Transformer& model) : members_{{&model}} {}

  const std::vector<Member>& members() const { return members_; }
  Transformer& first() const { return *members_.front().model; }

  /// These work like the methods of `Transformer`. The second returns `choice.count` words for each
  /// hypothesis, best first.
  void beginSearch(const MicroBatch& microBatch) const;
  std::vector<kernels::RankedWord> continueSearch(const SearchStep& step,
                                                  const WordChoice& choice) const;

 private:
  void rankRows(int firstRow, int rows, const WordChoice& choice, kernels::TopK op) const;

  std::vector<Member> members_;
};

}  // namespace fermata::trainer
