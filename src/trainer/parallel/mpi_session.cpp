#include "trainer/parallel/mpi_session.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <utility>

#include "base/number.hpp"
#include "fermata/limits.hpp"

namespace fermata::trainer {
namespace {

int countInVariable(const char* variable) {
  const char* text = std::getenv(variable);
  return text != nullptr ? parseNumber<int>(text).value_or(1) : 1;
}

/// The number of ranks that the launcher has started. It knows Open MPI's mpirun, srun with PMIx,
/// and MPICH's mpiexec or srun with PMI-2.
int launchedRanks() {
  if (std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr)
    return countInVariable("OMPI_COMM_WORLD_SIZE");
  return countInVariable(std::getenv("PMIX_RANK") != nullptr ? "SLURM_STEP_NUM_TASKS" : "PMI_SIZE");
}

}  // namespace

std::string remarkOnLoneTasks() {
  const int tasks = countInVariable("SLURM_STEP_NUM_TASKS");
  if (tasks < 2 || launchedRanks() > 1) return "";
  return fmt::format(
      "Each of Slurm's {} tasks is a run of its own; srun --mpi=pmix makes them the ranks of one",
      tasks);
}

void MpiSession::join(const RankConfig& config, const std::function<int()>& statusOfStop,
                      const std::string& pendingError) {
  const int launched = launchedRanks();
  if (std::exchange(asked_, true) || !config.mpi || launched < 2) return;

  const auto complain = [&] {
    const std::string absence = fmt::format("not all {} ranks have started", launched);
    reporter_.log(LogLevel::Error,
                  pendingError.empty() ? absence : pendingError + "; and " + absence);
  };
  // A signal may have killed a rank before it could catch any, and then MPI waits for ever.
  const ExitGuard afterStop(stop_.token(), {kGraceOfStartingRanks, statusOfStop, complain});
  const auto patience = std::max(config.timeout, RankConfig().timeout);
  StopSource late{StopToken()};
  const StopTriggers clock(late, {.deadline = StopTriggers::Clock::now() + patience});
  const ExitGuard afterTimeout(
      late.token(), {std::chrono::milliseconds(100), [] { return kExitFailure; }, complain});

  std::unique_ptr<Transport> transport = openMpi();
  if (transport->rankInfo().ranks != launched) {
    throw InputError(fmt::format(
        "the launcher has started {} ranks, but MPI finds {}: it is not the launcher of the MPI "
        "that this program was built with",
        launched, transport->rankInfo().ranks));
  }

  ranks_.emplace(std::move(transport), stop_, RankOptions{config.timeout, "--rank-timeout"});
}

int MpiSession::leave(int status) {
  if (const std::optional<int> agreed = ranks_->close(status)) return *agreed;
  reporter_.log(LogLevel::Error, ranks_->failure().value().what + ". The last checkpoint stands");
  return kExitFailure;
}

int MpiSession::leaveAfterError(int status, const std::string& message) {
  if (!ranks_->leads()) {
    ranks_->sendFailure(status, message);
  } else {
    reporter_.log(LogLevel::Error, message);
  }
  return leave(status);
}

}  // namespace fermata::trainer
