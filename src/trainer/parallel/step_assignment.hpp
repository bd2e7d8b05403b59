// Sends each rank its share of a batch. Only rank 0 makes batches. Both calls throw `Stopped`.
#pragma once

#include "fermata/communicator.hpp"
#include "trainer/model/transformer.hpp"

namespace fermata::trainer {

/// One rank's share of an update.
struct StepAssignment {
  Step step;
  Training training{};
  std::vector<MicroBatch> microBatches;
};

/// Returns the leader's own share, which is the whole batch if the leader is alone.
std::span<const MicroBatch> sendAssignments(Communicator& ranks, const Batch& batch,
                                            const Step& step, const Training& training);
StepAssignment receiveAssignment(Communicator& ranks);

}  // namespace fermata::trainer
