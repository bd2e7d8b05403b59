// Sends the messages from rank 0 to the other ranks. Only rank 0 reads files and makes batches. A
// handshake checks that all ranks run the same release with the same options. After that, each step
// has a step assignment. Every call throws `Stopped` after a stop.

#pragma once

#include "fermata/communicator.hpp"
#include "fermata/log.hpp"
#include "trainer/model/transformer.hpp"
#include "trainer/parallel/batch_split.hpp"
#include "trainer/parallel/devices.hpp"

namespace fermata::trainer {

/// What the leader learns from the replies to its handshake.
struct RankDevices {
  kernels::Type widestPrecision;  ///< A rank with an older card may lack bfloat16.
  std::vector<int> counts;        ///< The number of devices of each rank.
};

/// The leader calls this. It waits until each rank has allocated the model.
RankDevices sendHandshake(Communicator& ranks, const Devices& devices,
                          const std::string& optionsYaml, const Transformer& model);

/// The other ranks call this. It fills in the sizes of the vocabularies. Throws `InputError` if
/// this rank's release, options or device don't match the leader's.
void receiveHandshake(Communicator& ranks, const Devices& devices, const std::string& optionsYaml,
                      ModelConfig& architecture, const LogSink& log);
/// Replies to the handshake, once the rank has allocated the model.
void reportReady(Communicator& ranks, const Devices& devices, kernels::Type precision);

/// One rank's share of an update.
struct StepAssignment {
  Step step;
  Training training{};
  std::vector<MicroBatch> microBatches;
};

/// Returns the leader's own share, which is the whole batch if the leader is alone.
std::span<const MicroBatch> sendAssignments(Communicator& ranks, const BatchSplit& split,
                                            const Batch& batch, const Step& step,
                                            const Training& training);
StepAssignment receiveAssignment(Communicator& ranks);

}  // namespace fermata::trainer
