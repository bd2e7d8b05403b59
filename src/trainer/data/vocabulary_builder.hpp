// This file builds vocabularies from text. A build can't be resumed: a stop throws `Stopped`, and
// leaves nothing behind. The result depends only on the text and the recipe. A mistake in either is
// an `InputError`.

#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "cli/reporter.hpp"
#include "trainer/data/pair_reader.hpp"
#include "trainer/data/vocabulary.hpp"

namespace fermata::trainer {

struct VocabularyRecipe {
  int size = 0;  ///< A size of 0 means every word, or 32,000 pieces for SentencePiece.
  std::string sentencePieceOptions;
  std::uint64_t sentencePieceLines = 0;  ///< The most lines to sample, or 0 to use all.
};

/// A function that calls its argument once for each sentence.
using Sentences = std::function<void(const std::function<void(const std::string&)>&)>;

/// Returns the content of a vocabulary file, in the format that the extension of `file` implies.
/// `Vocabulary::load` can read it.
std::string buildVocabulary(const Path& file, const Sentences& sentences,
                            const VocabularyRecipe& recipe, const StopToken& stop,
                            const Reporter& reporter = {});

/// Writes the file durably and atomically. It never replaces a file, and returns false if one has
/// appeared in the meantime. Throws `SaveError`.
bool storeVocabulary(const Path& file, const std::string& content);

/// Builds those of `vocabularies` that don't exist yet, at the sizes that `vocabularies` gives. A
/// joint vocabulary is built from both sides of the text.
void buildMissingVocabularies(const VocabularyFiles& vocabularies, const TextFiles& text,
                              VocabularyRecipe recipe, const StopToken& stop,
                              const Reporter& reporter);

}  // namespace fermata::trainer
