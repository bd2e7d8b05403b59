#include "trainer/train/follower.hpp"

#include "trainer/parallel/leader_messages.hpp"
#include "trainer/parallel/replica_group.hpp"

namespace fermata::trainer {
namespace {

class FollowerJob final : public JobBase {
 public:
  FollowerJob(const Environment& environment, ReplicaGroup& replicas)
      : env_(environment), replicas_(replicas) {}

  void compute() {
    reporting([&] {
      const StepAssignment assignment = receiveAssignment(env_.ranks);
      step_ = assignment.step;
      replicas_.compute(assignment.microBatches, assignment.training);
    });
  }

  BatchSize exchange(const Step& /*step*/, const BatchSize& computed) override {
    reporting([&] { replicas_.exchange(); });
    return computed;
  }

  void apply(const Step& /*step*/) override {
    reporting([&] { replicas_.apply(step_); });
    updates_ = step_.update + 1;
  }

  void save(Draft& /*draft*/, const SaveRequest& /*request*/) override {}

  /// The updates of the whole run, or 0 if this rank has applied none.
  std::uint64_t updates() const { return updates_; }

 private:
  /// Sends the leader the message of an error, before the next vote tells it that a rank has
  /// failed.
  void reporting(const std::function<void()>& work) {
    try {
      work();
    } catch (const Stopped&) {
      throw;
    } catch (const std::exception& error) {
      env_.ranks.sendFailure(exitStatusFor(error), env_.explain(error));
      throw;
    }
  }

  const Environment& env_;
  ReplicaGroup& replicas_;
  Step step_;
  std::uint64_t updates_ = 0;
};

}  // namespace

Outcome follow(const TrainSettings& settings, const Environment& env) {
  Replica::Config config{settings.architecture, settings.regularisation, settings.optimizer};
  receiveHandshake(env.ranks, env.devices, settings.optionsYaml, config.architecture,
                   env.reporter.log);
  const auto group =
      std::make_shared<ReplicaGroup>(env.devices, env.ranks, env.stop, config, env.reporter.log);
  ReplicaGroup& replicas = *group;
  reportReady(env.ranks, env.devices, replicas.replica().model.precision());
  env.keepUntilExit(group);
  replicas.start();

  FollowerJob job(env, replicas);
  // The scheduler stops its source when the leader is done, and that must not look like a signal.
  StopSource own(env.stop.token());
  try {
    Outcome outcome = Scheduler({}, nullptr, env.ranks, own).follow(job, [&] { job.compute(); });
    outcome.progress.updates = job.updates();
    env.onOutcome(outcome);
    return outcome;
  } catch (const PeerFailed&) {
    // This may be only the end of a stream. The leader reports it, and decides the exit status.
    throw Stopped();
  }
}

}  // namespace fermata::trainer
