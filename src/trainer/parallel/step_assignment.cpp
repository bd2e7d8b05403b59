#include "trainer/parallel/step_assignment.hpp"

#include <fmt/format.h>

#include "trainer/ranks/rank_group.hpp"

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

void requireLeadersDevice(const std::string& leaders, const Environment& env) {
  if (env.devices.missingGpu) env.devices.missingGpu->refuseCpuFallback("");
  const std::string mine = env.backend().kind();
  if (mine == leaders) return;
  const std::string difference =
      fmt::format("its device is '{}', but that of rank 0 is '{}'", mine, leaders);
  if (env.devices.missingGpu && !leaders.starts_with("CPU"))
    throw std::runtime_error(difference + ", since " + env.devices.missingGpu->cause);
  if (mine.starts_with("CPU") != leaders.starts_with("CPU"))
    throw InputError(difference + "; give all ranks --devices, or all --cpu-threads");
  env.reporter.warn(difference + ", so a resume may differ from an undisturbed run by rounding");
}

}  // namespace

kernels::Type sendHandshake(const Environment& environment, const TrainSettings& settings,
                            const Transformer& model) {
  const ModelConfig& architecture = model.config();
  kernels::Type widest = model.precision();
  if (environment.ranks == nullptr) return widest;
  Communicator& communicator = environment.ranks->communicator();
  communicator.sendToOthers(Tag::Handshake, MessageWriter()
                                                .list(std::string_view(FERMATA_VERSION))
                                                .list(settings.optionsYaml)
                                                .list(environment.backend().kind())
                                                .value(architecture.sourceVocabulary)
                                                .value(architecture.targetVocabulary)
                                                .buffer());
  for (int rank = 1; rank < communicator.rankInfo().ranks; ++rank) {
    if (MessageReader(communicator.take(rank, Tag::Ready)).value<kernels::Type>() ==
        kernels::Type::Float32)
      widest = kernels::Type::Float32;
  }
  return widest;
}

ModelConfig receiveHandshake(const Environment& environment, const TrainSettings& settings) {
  MessageReader handshake(
      environment.ranks->communicator().take(Communicator::kLeader, Tag::Handshake));
  if (const std::string release = handshake.text(); release != FERMATA_VERSION)
    throw InputError("it runs Fermata " FERMATA_VERSION ", but rank 0 runs " + release);
  requireLeadersOptions(handshake.text(), settings.optionsYaml);
  requireLeadersDevice(handshake.text(), environment);
  ModelConfig architecture = settings.architecture;
  architecture.sourceVocabulary = handshake.value<int>();
  architecture.targetVocabulary = handshake.value<int>();
  return architecture;
}

void reportReady(const Environment& environment, kernels::Type precision) {
  environment.ranks->communicator().post(Communicator::kLeader, Tag::Ready,
                                         MessageWriter().value(precision).buffer());
}

std::span<const MicroBatch> sendAssignments(const Environment& environment, const Batch& batch,
                                            const Step& step, const Training& training) {
  if (environment.ranks == nullptr) return batch.microBatches;
  Communicator& communicator = environment.ranks->communicator();
  const int ranks = communicator.rankInfo().ranks;
  for (int rank = 1; rank < ranks; ++rank) {
    const std::span<const MicroBatch> share = shareOf(batch.microBatches, rank, ranks);
    MessageWriter assignment;
    assignment.value(step).value(training).value(share.size());
    for (const MicroBatch& microBatch : share)
      assignment.value<MicroBatchLayout>(microBatch).list(microBatch.arrays);
    communicator.post(rank, Tag::StepAssignment, assignment.buffer());
  }
  communicator.flush();
  return shareOf(batch.microBatches, Communicator::kLeader, ranks);
}

StepAssignment receiveAssignment(const Environment& environment) {
  MessageReader buffer(
      environment.ranks->communicator().take(Communicator::kLeader, Tag::StepAssignment));
  StepAssignment assignment{buffer.value<Step>(), buffer.value<Training>()};
  for (auto left = buffer.value<std::size_t>(); left > 0; --left)
    assignment.microBatches.push_back(
        {buffer.value<MicroBatchLayout>(), buffer.list<std::vector<std::int32_t>>()});
  return assignment;
}

}  // namespace fermata::trainer
