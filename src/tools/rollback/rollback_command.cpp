// `fermata rollback`: makes an earlier checkpoint the one that a run continues from.
#include <fmt/format.h>

#include "cli/command_line.hpp"
#include "cli/logger.hpp"
#include "cli/printer.hpp"
#include "fermata/mirror.hpp"
#include "tools/run_name.hpp"
#include "tools/tools.hpp"

namespace fermata::tools {
namespace {

const OptionGroup kRollbackOptions{
    "Options",
    {kHelpOption,
     {"model", OptionKind::File, "PATH", nullptr, "The same as MODEL or FOLDER", 'm'},
     {"to", OptionKind::Value, "N", nullptr,
      "The number of the checkpoint's folder, as fermata status lists it"},
     {"mirror", OptionKind::Value, "DEST", nullptr,
      "The run's mirror, which goes back too. Checkpoint N is fetched from it if need be"}}};

/// Returns the store's `keepLast`, which the new checkpoint records too.
int retentionOf(const Path& folder, bool mayBeEmpty, const StopToken& stop) {
  const std::vector<Generation> all =
      CheckpointStore(folder, stop, {.readOnly = true}).generations();
  if (all.empty() && mayBeEmpty) return StoreOptions().keepLast;
  if (all.empty()) throw InputError(fmt::format("there is no checkpoint in '{}'", folder.string()));
  return std::max(all.front().keepLast, StoreOptions().keepLast);
}

}  // namespace

Command rollbackCommand(RollBackModel rollBackModel) {
  const auto run = [rollBackModel](Invocation& invocation) {
    const Options options(invocation.command, readFlags(invocation.command, invocation.words));
    const StopToken& stop = invocation.stop.token();
    RunName name(options.text("model"));
    const std::uint64_t id = options.count("to");
    const std::string destination = options.has("mirror") ? options.text("mirror") : "";
    // A new machine has neither of the two yet.
    if (!destination.empty() && name.path.extension() != ".npz") name.isModel = false;
    if (id == 0) throw options.error("to", "must be above 0, since there is no checkpoint 0");
    if (name.isModel && rollBackModel == nullptr)
      throw InputError("this build has no trainer, so it can roll back only a host's folder");

    CheckpointStore store(name.store(), stop,
                          {.log = invocation.reporter.log,
                           .lockWait = {},
                           .keepRelative = true,
                           .keepLast = retentionOf(name.store(), !destination.empty(), stop)});
    std::optional<Mirror> mirror;
    if (!destination.empty())
      mirror.emplace(store, MirrorOptions{.destination = destination, .rollbackTo = id});
    const Generation copy = name.isModel
                                ? rollBackModel(store, name.path, id, invocation.reporter.log)
                                : store.rollBack(id);
    RunRecorder(store).recordEnd(fmt::format("rolled back to checkpoint {}", id));
    if (mirror) {
      mirror->finish();
    } else if (!copy.origin.run.empty()) {
      invocation.reporter.warn(
          "The run has had a mirror, which goes back only when the run next starts from this "
          "folder. To make it go back now, run this command again with --mirror");
    }
    Printer("stdout", stop)
        .print(fmt::format("The run continues from '{}', which is a copy of checkpoint {}\n",
                           printable(copy.directory.string()), id));
    return kExitFinished;
  };
  return {.name = "rollback",
          .introduction = R"(Usage: fermata rollback MODEL|FOLDER --to N

Makes a stopped run continue from its checkpoint N, by saving a copy of it as the newest.
MODEL is the trainer's --model. FOLDER is the checkpoint store of any program that embeds Fermata.
The later checkpoints stay until the run trains again, so another rollback can undo this one.
)",
          .closing = R"(
It exits with 0, with 2 if that checkpoint is missing or damaged, with 74 if the copy can't be
saved, with 75 if it hasn't reached the mirror, or with 1 if the run is still running.
)",
          .groups = {kRollbackOptions},
          .run = run,
          .positional = "model"};
}

}  // namespace fermata::tools
