// This file loads a SentencePiece model as a `Vocabulary`.

#pragma once

#include "trainer/data/vocabulary.hpp"

namespace fermata::trainer {

/// Implements `Vocabulary::load` for a SentencePiece model, given the content of its file.
std::unique_ptr<Vocabulary> parseSentencePiece(const std::string& content, const Path& file,
                                               int size);

}  // namespace fermata::trainer
