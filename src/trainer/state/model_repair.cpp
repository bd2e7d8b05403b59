#include "trainer/state/model_repair.hpp"

#include "base/text.hpp"
#include "kernels/cpu/cpu_backend.hpp"
#include "trainer/marian/file_names.hpp"
#include "trainer/marian/tensor_files.hpp"
#include "trainer/model/transformer.hpp"

namespace fermata::trainer {

Generation rebuildModelFile(CheckpointStore& store, const Generation& damaged,
                            const ModelConfig& config, const StopToken& stop) {
  FileSystem& files = store.fileSystem();
  const auto cpu = kernels::cpu::makeBackend(1, stop);
  Transformer model(*cpu, config, std::nullopt);
  Parameters& parameters = model.parameters();
  NpzReader state(files, damaged.path(kOptimizerFile), stop);
  readWeightsToTranslateWith(state, parameters);

  Draft draft = store.begin();
  draft.markNoUpdate();
  draft.stage(kModelFile, modelFileContent(parameters, parameters.values(), config, [] {
                throw SaveError("the saved weights are not finite");
              }));
  if (!draft.flush(stop)) throw Stopped();
  const FileRecord written = draft.record(kModelFile);
  // The file names the release that wrote it, so its checksum may be a new one.
  draft.write(kProgressFile, replaceAll(damaged.read(kProgressFile),
                                        damaged.files.at(kModelFile).checksum, written.checksum));
  for (const auto& entry : damaged.files) {
    const std::string& name = entry.first;
    if (name == kModelFile || name == kProgressFile || draft.reuse(name)) continue;
    draft.copy(damaged, name, stop);
  }
  return draft.commit();
}

}  // namespace fermata::trainer
