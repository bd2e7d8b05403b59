#include "trainer/train/model_aside.hpp"

#include <algorithm>
#include <stdexcept>

#include "fermata/checksum.hpp"
#include "trainer/model/tensor_files.hpp"

namespace fermata::trainer {
namespace {

/// Passes bytes on in pieces, until a stop.
class StoppableSink final : public ByteSink {
 public:
  StoppableSink(ByteSink& sink, const StopToken& stop) : sink_(sink), stop_(stop) {}

  void append(Bytes bytes) override {
    constexpr std::size_t kPiece = 1 << 20;
    for (std::size_t done = 0; done < bytes.size(); done += kPiece) {
      stop_.throwIfStopped();
      sink_.append(bytes.subspan(done, std::min(kPiece, bytes.size() - done)));
    }
  }

 private:
  ByteSink& sink_;
  const StopToken& stop_;
};

}  // namespace

void writeModelAside(FileSystem& files, const Path& model, const Path& file, const Learner& learner,
                     const StopToken& stop) {
  // Publishing uses this name too, so whatever a kill leaves here is cleared by the next save.
  const Path temporary = model.string() + ".tmp";
  files.remove(temporary);
  const auto output = files.create(temporary);
  StoppableSink sink(*output, stop);
  if (!writeModelFile(sink, learner.optimizer, learner.model.config())) {
    throw std::runtime_error("the weights are no longer finite, so nothing more is saved");
  }
  output->sync();
  files.rename(temporary, file);
}

std::string checksumOfWeights(const Learner& learner, const StopToken& stop) {
  Checksum checksum;
  StoppableSink sink(checksum, stop);
  const Parameters& parameters = learner.optimizer.parameters;
  parameters.backend().read(learner.optimizer.weightsToTranslateWith(),
                            parameters.size() * sizeof(float),
                            [&](Bytes bytes) { sink.append(bytes); });
  return checksum.hex();
}

}  // namespace fermata::trainer
