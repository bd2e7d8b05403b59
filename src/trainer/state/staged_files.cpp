#include "trainer/state/staged_files.hpp"

#include "trainer/marian/file_names.hpp"
#include "trainer/state/file_identity.hpp"
#include "trainer/state/training_state.hpp"

namespace fermata::trainer {
namespace {

std::array<std::string, 5> inOrderOfPlacing() {
  return {kModelFile, kOptimizerFile, kOptionsFile, kDecoderFile, kProgressFile};
}

bool isHalfPlaced(FileSystem& files, const Path& model, const StopToken& stop) {
  const Path progress = stagedPath(model, kProgressFile);
  if (!files.exists(progress) || !files.exists(model) ||
      files.exists(stagedPath(model, kModelFile)))
    return false;
  const std::string expected = readProgressFile(files, progress).fileChecksums.at(kModelFile);
  return identify(files, model, stop, expected) == expected;
}

}  // namespace

Path stagedPath(const Path& model, const std::string& file) {
  return publishedPath(model, file).string() + ".fermata-new";
}

void placeStagedFiles(FileSystem& files, const Path& model) {
  for (const std::string& file : inOrderOfPlacing()) {
    const Path staged = stagedPath(model, file);
    if (!files.exists(staged)) continue;
    // A power cut must keep the order of these renames.
    files.syncDirectory(directoryOf(model));
    files.rename(staged, publishedPath(model, file));
    files.remove(staged);  // Renaming one link over another of the same file does nothing.
  }
  files.syncDirectory(directoryOf(model));
}

void settleStagedFiles(FileSystem& files, const Path& model, const StopToken& stop) {
  if (isHalfPlaced(files, model, stop)) return placeStagedFiles(files, model);
  // Without this file, what is left can't look like a whole set.
  files.remove(stagedPath(model, kProgressFile));
  files.syncDirectory(directoryOf(model));
  for (const std::string& file : inOrderOfPlacing()) files.remove(stagedPath(model, file));
}

}  // namespace fermata::trainer
