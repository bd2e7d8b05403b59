// The `fermata` program: the table of its commands, of which the first is the default.
#include "cli/program.hpp"
#include "tools/tools.hpp"

#ifdef FERMATA_WITH_TRAINER
#include "trainer/commands/commands.hpp"
#include "trainer/state/model_status.hpp"

static std::vector<fermata::Command> commands() {
  using namespace fermata::tools;
  using namespace fermata::trainer;
  return {trainCommand(),          decodeCommand(), scoreCommand(), vocabCommand(),
          statusCommand(statusOf), drillCommand(),  runCommand()};
}
#else
#include "cli/printer.hpp"

static int refuseToTrain(fermata::Invocation& invocation) {
  if (invocation.words != fermata::Words{"--version"})
    throw fermata::InputError("this build has no trainer, only status, drill and run; see --help");
  fermata::Printer("stdout", invocation.stop.token()).print("Fermata " FERMATA_VERSION "\n");
  return fermata::kExitFinished;
}

static std::vector<fermata::Command> commands() {
  using namespace fermata::tools;
  return {{"train",
           "Usage: fermata status|drill|run --help\n",
           "\nThis build has no trainer.\n",
           {{"Options", {fermata::kHelpOption}}},
           refuseToTrain},
          statusCommand(statusOfStoreBeside),
          drillCommand(),
          runCommand()};
}
#endif

int main(int argc, char** argv) { return fermata::runMain(commands, argc, argv); }
