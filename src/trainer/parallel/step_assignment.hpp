#pragma once

#include <span>

#include "trainer/data/batch.hpp"
#include "trainer/model/transformer.hpp"
#include "trainer/train/environment.hpp"

// Rank 0 alone reads files and makes batches. This is what it tells the others. All of it throws
// `Stopped`.
namespace fermata::trainer {

/// Sends the model's shape, and waits until each rank has made room for it. Gives the widest
/// precision of any rank, since one with an older card may lack bfloat16.
kernels::Type sendHandshake(const Environment& environment, const TrainSettings& settings,
                            const Transformer& model);
/// Throws `InputError` if this rank's release, options or device don't go with the leader's.
ModelConfig receiveHandshake(const Environment& environment, const TrainSettings& settings);
void reportReady(const Environment& environment, kernels::Type precision);

/// One rank's share of an update.
struct StepAssignment {
  Step step;
  Training training{};
  std::vector<MicroBatch> microBatches;
};

/// Returns the leader's own share, which without ranks is all.
std::span<const MicroBatch> sendAssignments(const Environment& environment, const Batch& batch,
                                            const Step& step, const Training& training);
StepAssignment receiveAssignment(const Environment& environment);

}  // namespace fermata::trainer
