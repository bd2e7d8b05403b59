#include "trainer/state/model_export.hpp"

#include <algorithm>
#include <stdexcept>

#include "checkpoint/lane_writer.hpp"
#include "fermata/checksum.hpp"
#include "trainer/marian/tensor_files.hpp"

namespace fermata::trainer {

FileContent modelToExport(const Replica& replica) {
  return modelFileContent(replica.optimizer, replica.model.config(), [] {
    throw std::runtime_error("the weights are no longer finite, so nothing more is saved");
  });
}

void exportModel(FileSystem& files, const Path& model, const Path& file, const FileContent& content,
                 int lanes, const StopToken& stop,
                 const std::function<void(const std::string&)>& beforeRename) {
  // Publishing uses this name too, so whatever a kill leaves here is cleared by the next save.
  const Path temporary = model.string() + kTemporaryEnding;
  files.remove(temporary);
  try {
    beforeRename(detail::writeInLanes(files, {{temporary, &content}}, {lanes}, stop)[0].checksum);
    files.rename(temporary, file);
  } catch (...) {
    files.remove(temporary);
    throw;
  }
}

std::string checksumOfWeights(const Replica& replica, const StopToken& stop) {
  Checksum checksum;
  const auto append = [&](Bytes bytes) {
    constexpr std::size_t kBytesBetweenStopChecks = 1 << 20;
    for (std::size_t done = 0; done < bytes.size(); done += kBytesBetweenStopChecks) {
      stop.throwIfStopped();
      checksum.append(bytes.subspan(done, std::min(kBytesBetweenStopChecks, bytes.size() - done)));
    }
  };
  const Parameters& parameters = replica.optimizer.parameters;
  parameters.backend().read(replica.optimizer.weightsToTranslateWith(),
                            parameters.size() * sizeof(float), append);
  return checksum.hex();
}

}  // namespace fermata::trainer
