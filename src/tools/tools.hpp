// Declares the commands that serve any training job. They build without the trainer.

#pragma once

#include "cli/command.hpp"
#include "tools/status/run_status.hpp"

namespace fermata::tools {

Command drillCommand();
Command runCommand();

/// The command inspects a folder as a checkpoint store. It passes any other path to `inspectModel`.
Command statusCommand(RunStatus (*inspectModel)(FileSystem&, const Path&, const StopToken&));

/// Rolls back the trainer's `store`, and the files of its `model`.
using RollBackModel = Generation (*)(CheckpointStore& store, const Path& model, std::uint64_t id,
                                     const LogSink& log);
/// Without `rollBackModel`, the command refuses a model.
Command rollbackCommand(RollBackModel rollBackModel = nullptr);

}  // namespace fermata::tools
