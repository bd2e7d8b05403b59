// The `fermata` program: the table of its commands, of which the first is the default.
#include "cli/printer.hpp"
#include "cli/program.hpp"
#include "tools/tools.hpp"
#ifdef FERMATA_WITH_TRAINER
#include "trainer/commands/commands.hpp"
#include "trainer/state/model_status.hpp"
#include "trainer/state/publisher.hpp"
#endif

static std::vector<fermata::Command> commands() {
  using namespace fermata;
  using namespace tools;
#ifdef FERMATA_WITH_TRAINER
  using namespace trainer;
  const auto rollBack = [](CheckpointStore& store, const Path& model, std::uint64_t id,
                           const LogSink& log) {
    return Publisher(store.fileSystem(), model, store.directory(), log).rollBack(store, id);
  };
  return {trainCommand(),
          decodeCommand(),
          scoreCommand(),
          vocabCommand(),
          exportCommand(),
          statusCommand(statusOf),
          rollbackCommand(rollBack),
          drillCommand(),
          runCommand()};
#else
  const auto refuse = [](Invocation& invocation) {
    if (invocation.words != Words{"--version"})
      throw InputError(
          "this build has no trainer, only status, rollback, drill and run; see --help");
    Printer("stdout", invocation.stop.token()).print("Fermata " FERMATA_VERSION "\n");
    return kExitFinished;
  };
  const char* usage =
      "Usage: fermata status|rollback|drill|run --help\n\nThis build has no trainer.\n";
  const Command train{"train", usage, "", {{"Options", {kHelpOption}}}, refuse};
  return {train, statusCommand(statusOfStoreBeside), rollbackCommand(), drillCommand(),
          runCommand()};
#endif
}

int main(int argc, char** argv) { return fermata::runMain(commands, argc, argv); }
