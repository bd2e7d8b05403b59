#pragma once

#include <optional>
#include <string>

#include "fermata/checkpoint.hpp"
#include "trainer/marian/progress_file.hpp"

namespace fermata::trainer {

struct RunStatus {
  std::string state;  ///< "running", "stopped", "finished", or without locks "unknown".
  std::string reason;
  std::optional<TrainingState> saved;  ///< In the newest checkpoint that verifies.
  std::vector<StoreReport::Entry> checkpoints;

  bool verifies() const;
};

/// Changes nothing. Throws `Stopped`, or `InputError` if there is no run of that name.
RunStatus statusOf(FileSystem& files, const Path& model, const StopToken& stop);

}  // namespace fermata::trainer
