#include "trainer/parallel/step_assignment.hpp"

#include "trainer/parallel/tags.hpp"

namespace fermata::trainer {

std::span<const MicroBatch> sendAssignments(Communicator& ranks, const Batch& batch,
                                            const Step& step, const Training& training) {
  const int count = ranks.rankInfo().ranks;
  for (int rank = 1; rank < count; ++rank) {
    const std::span<const MicroBatch> share = shardOf(batch.microBatches, rank, count);
    MessageWriter message;
    message.value(step).value(training).value(share.size());
    for (const MicroBatch& part : share) message.value<MicroBatchLayout>(part).list(part.arrays);
    ranks.send(rank, kAssignmentTag, message.buffer());
  }
  ranks.flush();
  return shardOf(batch.microBatches, Communicator::kLeader, count);
}

StepAssignment receiveAssignment(Communicator& ranks) {
  MessageReader message(ranks.receive(Communicator::kLeader, kAssignmentTag));
  StepAssignment assignment{message.value<Step>(), message.value<Training>()};
  for (auto left = message.value<std::size_t>(); left > 0; --left)
    assignment.microBatches.push_back(
        {message.value<MicroBatchLayout>(), message.list<std::vector<std::int32_t>>()});
  return assignment;
}

}  // namespace fermata::trainer
