#pragma once

#include <optional>
#include <string>

#include "trainer/data/corpus_index.hpp"

namespace fermata::trainer {

/// Keeps a corpus of files, as tokens, in a folder that one process uses at a time. Both passes
/// over the text keep their progress on a stop. They throw `Stopped`, `InputError` or `SaveError`.
/// It borrows all that it is given.
class Preparation {
 public:
  Preparation(FileSystem& files, Path folder, const CorpusConfig& config,
              const Vocabularies& vocabularies, const Reporter& reporter);

  /// Of the sentences, whatever the form of their files. It reads them only if their stamp is new,
  /// and writes nothing but how far it has got.
  std::string textChecksum(const StopToken& stop);

  /// Prepares whatever isn't yet. After a fault in the text there is no folder.
  Corpus open(const StopToken& stop);

 private:
  std::string recipe() const;
  ReadPosition rereadPrepared(const StopToken& stop);
  std::optional<Corpus> openPieces(const StopToken& stop);
  void prepare(const StopToken& stop);
  void clear(const StopToken& stop);
  void store(const char* name, const CorpusIndex& index);

  FileSystem& files_;
  Path folder_;
  const CorpusConfig& config_;
  const Vocabularies& vocabularies_;
  const Reporter& reporter_;
  std::string stamp_;
  CorpusIndex index_;
  std::optional<ReadPosition> hashed_;
};

}  // namespace fermata::trainer
