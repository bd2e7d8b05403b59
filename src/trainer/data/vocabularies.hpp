// This file loads the two vocabularies of a translation model.

#pragma once

#include <array>
#include <memory>
#include <string>

#include "trainer/data/vocabulary.hpp"

namespace fermata::trainer {

struct VocabularyFiles {
  std::array<Path, 2> paths;
  std::array<int, 2> sizes{};  ///< A size of 0 means the size that the file has.
};

/// The source and target vocabularies, which may be the same one.
class Vocabularies {
 public:
  /// Throws the same errors as `Vocabulary::load`.
  Vocabularies(const VocabularyFiles& files, const StopToken& stop);

  const Vocabulary& operator[](std::size_t side) const { return *sides_[side]; }
  const Path& file(std::size_t side) const { return paths_[side]; }
  const std::array<std::string, 2>& checksums() const { return checksums_; }

 private:
  std::array<Path, 2> paths_;
  std::array<std::shared_ptr<const Vocabulary>, 2> sides_;
  std::array<std::string, 2> checksums_;
};

}  // namespace fermata::trainer
