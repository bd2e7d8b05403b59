#include "trainer/train/orders.hpp"

#include <fmt/format.h>

#include "trainer/ranks/ranks.hpp"

namespace fermata::trainer {
namespace {

void requireLeadersOptions(const std::string& leaders, const std::string& own) {
  Facts mine = optionsOfWholeRun(own);
  for (const auto& [name, value] : factsOf(leaders)) {
    if (mine.contains(name) && mine[name] != value)
      throw InputError(
          fmt::format("--{} is '{}', but on rank 0 it is '{}'", name, mine[name], value));
  }
}

void requireLeadersDevice(const std::string& leaders, const Environment& env) {
  if (env.devices.missingGpu) env.devices.missingGpu->refuseToCrawl("");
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

kernels::Type briefRanks(const Environment& environment, const TrainSettings& settings,
                         const Transformer& model) {
  const ModelConfig& architecture = model.config();
  kernels::Type widest = model.precision();
  if (environment.ranks == nullptr) return widest;
  Mail& mail = environment.ranks->mail();
  mail.postToOthers(Topic::Briefing, Packer()
                                         .list(std::string_view(FERMATA_VERSION))
                                         .list(settings.optionsYaml)
                                         .list(environment.backend().kind())
                                         .value(architecture.sourceVocabulary)
                                         .value(architecture.targetVocabulary)
                                         .parcel());
  for (int rank = 1; rank < mail.seat().ranks; ++rank) {
    if (Unpacker(mail.take(rank, Topic::Ready)).value<kernels::Type>() == kernels::Type::Float32)
      widest = kernels::Type::Float32;
  }
  return widest;
}

ModelConfig awaitBriefing(const Environment& environment, const TrainSettings& settings) {
  Unpacker briefing(environment.ranks->mail().take(Mail::kLeader, Topic::Briefing));
  if (const std::string release = briefing.text(); release != FERMATA_VERSION)
    throw InputError("it runs Fermata " FERMATA_VERSION ", but rank 0 runs " + release);
  requireLeadersOptions(briefing.text(), settings.optionsYaml);
  requireLeadersDevice(briefing.text(), environment);
  ModelConfig architecture = settings.architecture;
  architecture.sourceVocabulary = briefing.value<int>();
  architecture.targetVocabulary = briefing.value<int>();
  return architecture;
}

void reportReady(const Environment& environment, kernels::Type precision) {
  environment.ranks->mail().post(Mail::kLeader, Topic::Ready, Packer().value(precision).parcel());
}

std::span<const Slice> sendOrders(const Environment& environment, const Batch& batch,
                                  const Step& step, const Training& training) {
  if (environment.ranks == nullptr) return batch.slices;
  Mail& mail = environment.ranks->mail();
  const int ranks = mail.seat().ranks;
  for (int rank = 1; rank < ranks; ++rank) {
    const std::span<const Slice> share = shareOf(batch.slices, rank, ranks);
    Packer order;
    order.value(step).value(training).value(share.size());
    for (const Slice& slice : share) order.value<SliceLayout>(slice).list(slice.arrays);
    mail.post(rank, Topic::Order, order.parcel());
  }
  mail.flush();
  return shareOf(batch.slices, Mail::kLeader, ranks);
}

Order awaitOrder(const Environment& environment) {
  Unpacker parcel(environment.ranks->mail().take(Mail::kLeader, Topic::Order));
  Order order{parcel.value<Step>(), parcel.value<Training>()};
  for (auto left = parcel.value<std::size_t>(); left > 0; --left)
    order.slices.push_back({parcel.value<SliceLayout>(), parcel.list<std::vector<std::int32_t>>()});
  return order;
}

}  // namespace fermata::trainer
