#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "cli/reporter.hpp"
#include "trainer/data/pair_reader.hpp"
#include "trainer/data/vocabularies.hpp"

// Building a vocabulary can't be split: a stop throws `Stopped`, and leaves nothing. The result
// follows from the text and the recipe alone. Faults in either are `InputError`s.
namespace fermata::trainer {

struct VocabularyRecipe {
  int size = 0;  ///< 0 for every word, or for 32,000 pieces.
  std::string sentencePieceOptions;
  std::uint64_t sentencePieceLines = 0;  ///< The most that are sampled; 0 for all.
};

/// Shows each sentence to its argument.
using Sentences = std::function<void(const std::function<void(const std::string&)>&)>;

/// The content of a vocabulary with the ending of `file`, which `Vocabulary::load` can read.
std::string buildVocabulary(const Path& file, const Sentences& sentences,
                            const VocabularyRecipe& recipe, const StopToken& stop,
                            const Reporter& reporter = {});

/// Durably, and whole or not at all. It replaces nothing, and returns false if the file has
/// appeared meanwhile. Throws `SaveError`.
bool storeVocabulary(const Path& file, const std::string& content);

/// Builds those of `vocabularies` that don't exist, a joint one from both sides, and at the
/// sizes that it gives.
void buildMissingVocabularies(const VocabularyFiles& vocabularies, const TextFiles& text,
                              VocabularyRecipe recipe, const StopToken& stop,
                              const Reporter& reporter);

}  // namespace fermata::trainer
