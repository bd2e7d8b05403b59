#include "support/in_process.hpp"

#include "cli/program.hpp"
#include "kernels/cpu/cpu_backend.hpp"
#include "trainer/commands/commands.hpp"
#include "trainer/train/train.hpp"

fermata::trainer::Config fermata::trainer::readOptions(Words words) {
  static const std::array kCommands{trainCommand(), decodeCommand()};
  const Command& command = takeCommand(kCommands, words);
  return readOptions(command, words);
}

namespace fermata::test {

WatchedBackend::WatchedBackend(int threads, const StopToken& stop)
    : inner_(kernels::cpu::makeBackend(threads, stop)) {}

void* WatchedBackend::allocate(std::size_t bytes) {
  ++allocations;
  // Bytes of all ones are a NaN, which exposes a read of memory that was never written.
  const auto release = [this](void* memory) { inner_->release(memory); };
  std::unique_ptr<void, decltype(release)> memory(inner_->allocate(bytes), release);
  if (poisons) inner_->upload(bytesOf(std::string(bytes, '\xFF')), memory.get());
  return memory.release();
}

void WatchedBackend::launch(const kernels::Operation& operation) {
  if (onLaunch) onLaunch(operation);
  inner_->launch(operation);
}

Outcome InProcess::run(const Arguments& arguments) {
  StopSource stop;
  RankGroup alone(stop);
  return run(arguments, stop, alone);
}

Outcome InProcess::run(const Arguments& arguments, StopSource& stop, RankGroup& ranks) {
  const trainer::Settings settings = trainer::makeSettings(trainer::readOptions(arguments));
  trainer::Devices devices =
      trainer::openDevices(settings.device, settings.threads, {}, stop.token(), logInto(log));
  for (std::size_t device = 0; device < devices.backends.size(); ++device) {
    auto watched = std::make_unique<WatchedBackend>(std::move(devices.backends[device]));
    if (onLaunch && device == watchedDevice)
      watched->onLaunch = [&](const kernels::Operation& op) { onLaunch(op, stop); };
    devices.backends[device] = std::move(watched);
  }
  const Reporter reporter{logInto(log)};
  TimeLimitPlanner limits(settings.limits.deadline, stop, reporter.log);
  const StopTriggers stopFile(stop, {.file = settings.limits.file});
  return trainer::train(settings.train, {stop, devices, *files, reporter, limits, ranks});
}

}  // namespace fermata::test
