#include "trainer/data/vocabularies.hpp"

namespace fermata::trainer {

Vocabularies::Vocabularies(const VocabularyFiles& files, const StopToken& stop)
    : paths_(files.paths) {
  const bool joint = paths_[0] == paths_[1] && files.sizes[0] == files.sizes[1];
  sides_[0] = Vocabulary::load(paths_[0], files.sizes[0], stop);
  sides_[1] = joint ? sides_[0] : Vocabulary::load(paths_[1], files.sizes[1], stop);
  checksums_[0] = sides_[0]->checksum(stop);
  checksums_[1] = joint ? checksums_[0] : sides_[1]->checksum(stop);
}

}  // namespace fermata::trainer
