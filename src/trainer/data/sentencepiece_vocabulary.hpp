#pragma once

#include "trainer/data/vocabulary.hpp"

namespace fermata::trainer {

/// `Vocabulary::load` for a SentencePiece model.
std::unique_ptr<Vocabulary> parseSentencePiece(const std::string& content, const Path& file,
                                               int size);

}  // namespace fermata::trainer
