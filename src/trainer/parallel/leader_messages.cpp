#include "trainer/parallel/leader_messages.hpp"

#include <fmt/format.h>

#include "trainer/marian/option_values.hpp"
#include "trainer/parallel/tags.hpp"

namespace fermata::trainer {
namespace {

void requireLeadersOptions(const std::string& leaders, const std::string& own) {
  OptionValues mine = optionsOfWholeRun(own);
  for (const auto& [name, value] : optionValuesOf(leaders)) {
    if (mine.contains(name) && mine[name] != value)
      throw InputError(
          fmt::format("--{} is '{}', but on rank 0 it is '{}'", name, mine[name], value));
  }
}

void requireLeadersDevice(const std::string& leaders, const Devices& devices, const LogSink& log) {
  if (devices.missingGpu) devices.missingGpu->refuseCpuFallback("");
  const std::string mine = devices.backends[0]->kind();
  if (mine == leaders) return;
  const std::string difference =
      fmt::format("its device is '{}', but that of rank 0 is '{}'", mine, leaders);
  if (devices.missingGpu && !leaders.starts_with("CPU"))
    throw std::runtime_error(difference + ", since " + devices.missingGpu->cause);
  if (mine.starts_with("CPU") != leaders.starts_with("CPU"))
    throw InputError(difference + "; give all ranks --devices, or all --cpu-threads");
  log(LogLevel::Warning,
      difference + ", so a resume may differ from an undisturbed run by rounding");
}

}  // namespace

RankDevices sendHandshake(Communicator& ranks, const Devices& devices,
                          const std::string& optionsYaml, const Transformer& model) {
  MessageWriter handshake;
  handshake.list(std::string_view(FERMATA_VERSION))
      .list(optionsYaml)
      .list(devices.backends[0]->kind());
  handshake.value(model.config().sourceVocabulary).value(model.config().targetVocabulary);
  ranks.sendToOthers(kHandshakeTag, handshake.buffer());

  RankDevices all{model.precision(), {static_cast<int>(devices.backends.size())}};
  for (int rank = 1; rank < ranks.rankInfo().ranks; ++rank) {
    MessageReader reply(ranks.receive(rank, kReadyTag));
    if (reply.value<kernels::Type>() == kernels::Type::Float32)
      all.widestPrecision = kernels::Type::Float32;
    all.counts.push_back(reply.value<int>());
  }
  return all;
}

void receiveHandshake(Communicator& ranks, const Devices& devices, const std::string& optionsYaml,
                      ModelConfig& architecture, const LogSink& log) {
  MessageReader handshake(ranks.receive(Communicator::kLeader, kHandshakeTag));
  if (const std::string release = handshake.text(); release != FERMATA_VERSION)
    throw InputError("it runs Fermata " FERMATA_VERSION ", but rank 0 runs " + release);
  requireLeadersOptions(handshake.text(), optionsYaml);
  requireLeadersDevice(handshake.text(), devices, log);
  architecture.sourceVocabulary = handshake.value<int>();
  architecture.targetVocabulary = handshake.value<int>();
}

void reportReady(Communicator& ranks, const Devices& devices, kernels::Type precision) {
  const int count = static_cast<int>(devices.backends.size());
  ranks.send(Communicator::kLeader, kReadyTag,
             MessageWriter().value(precision).value(count).buffer());
}

std::span<const MicroBatch> sendAssignments(Communicator& ranks, const BatchSplit& split,
                                            const Batch& batch, const Step& step,
                                            const Training& training) {
  const int each = split.partsOfEach();
  const auto shareOf = [&](int rank) {
    return microBatchesOf(batch.microBatches, split.firstReplicaOf(rank) * each,
                          split.devices[rank] * each);
  };
  for (int rank = 1; rank < ranks.rankInfo().ranks; ++rank) {
    const std::span<const MicroBatch> share = shareOf(rank);
    MessageWriter message;
    message.value(step).value(training).value(share.size());
    for (const MicroBatch& one : share) message.value<MicroBatchLayout>(one).list(one.arrays);
    ranks.send(rank, kAssignmentTag, message.buffer());
  }
  ranks.flush();
  return shareOf(Communicator::kLeader);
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
