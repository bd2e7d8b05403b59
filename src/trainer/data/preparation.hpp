// This file tokenises the training text once, and keeps the result on disk for later runs.

#pragma once

#include <optional>
#include <string>

#include "trainer/data/corpus_index.hpp"

namespace fermata::trainer {

/// Keeps a tokenised copy of a corpus in a folder, which only one process may use at a time. Both
/// passes over the text (hashing and tokenising) keep their progress on a stop. They throw
/// `Stopped`, `InputError` or `SaveError`. The object borrows everything that it is given.
class Preparation {
 public:
  Preparation(FileSystem& files, Path folder, const CorpusConfig& config,
              const Vocabularies& vocabularies, const Reporter& reporter);

  /// Returns a checksum of the sentences, which doesn't depend on the format of their files. It
  /// reads them only if the files' stamp has changed, and writes nothing except its progress.
  std::string textChecksum(const StopToken& stop);

  /// Prepares the part of the corpus that isn't ready yet. An error in the text removes the folder.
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
