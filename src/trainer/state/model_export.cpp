#include "trainer/state/model_export.hpp"

#include <algorithm>
#include <stdexcept>

#include "fermata/checksum.hpp"
#include "trainer/marian/tensor_files.hpp"

namespace fermata::trainer {
namespace {

/// Passes bytes on in pieces and computes their checksum. It checks the stop flag before each
/// piece.
class StoppableSink final : public ByteSink {
 public:
  /// Without a `sink`, it only computes the checksum.
  StoppableSink(ByteSink* sink, const StopToken& stop) : sink_(sink), stop_(stop) {}

  std::string checksum() const { return checksum_.hex(); }

  void append(Bytes bytes) override {
    constexpr std::size_t kBytesBetweenStopChecks = 1 << 20;
    for (std::size_t done = 0; done < bytes.size(); done += kBytesBetweenStopChecks) {
      stop_.throwIfStopped();
      const Bytes piece =
          bytes.subspan(done, std::min(kBytesBetweenStopChecks, bytes.size() - done));
      checksum_.append(piece);
      if (sink_ != nullptr) sink_->append(piece);
    }
  }

 private:
  ByteSink* sink_;
  Checksum checksum_;
  const StopToken& stop_;
};

}  // namespace

void exportModel(FileSystem& files, const Path& model, const Path& file, const Replica& replica,
                 const StopToken& stop,
                 const std::function<void(const std::string&)>& beforeRename) {
  // Publishing uses this name too, so whatever a kill leaves here is cleared by the next save.
  const Path temporary = model.string() + kTemporaryEnding;
  files.remove(temporary);
  try {
    const auto output = files.create(temporary);
    StoppableSink sink(output.get(), stop);
    if (!writeModelFile(sink, replica.optimizer, replica.model.config()))
      throw std::runtime_error("the weights are no longer finite, so nothing more is saved");
    output->sync();
    beforeRename(sink.checksum());
    files.rename(temporary, file);
  } catch (...) {
    files.remove(temporary);
    throw;
  }
}

std::string checksumOfWeights(const Replica& replica, const StopToken& stop) {
  StoppableSink sink(nullptr, stop);
  const Parameters& parameters = replica.optimizer.parameters;
  parameters.backend().read(replica.optimizer.weightsToTranslateWith(),
                            parameters.size() * sizeof(float),
                            [&](Bytes bytes) { sink.append(bytes); });
  return sink.checksum();
}

}  // namespace fermata::trainer
