#include "trainer/train/follower.hpp"

#include <utility>

#include "trainer/parallel/replica_group.hpp"
#include "trainer/parallel/step_assignment.hpp"
#include "trainer/ranks/rank_group.hpp"

namespace fermata::trainer {
namespace {

/// A batch of the follower's scheduler, which stands for the leader's next order.
struct Turn {};

class FollowerJob final : public Job<Turn> {
 public:
  FollowerJob(const Environment& environment, ReplicaGroup& replicas)
      : env_(environment), replicas_(replicas) {}

  BatchSize compute(const Turn& /*turn*/, const Step& /*step*/,
                    const StopToken& /*stop*/) override {
    reporting([&] {
      const StepAssignment assignment = receiveAssignment(env_);
      step_ = assignment.step;
      replicas_.compute(assignment.microBatches, assignment.training);
    });
    return {};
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

  /// Of the whole run, or 0 if this rank has applied none.
  std::uint64_t updates() const { return updates_; }

 private:
  /// The leader is to hear the cause before the vote tells it that there is one.
  void reporting(const std::function<void()>& work) {
    try {
      work();
    } catch (const Stopped&) {
      throw;
    } catch (const std::exception& error) {
      env_.ranks->communicator().sendFailure(exitStatusFor(error), env_.explain(error));
      throw;
    }
  }

  const Environment& env_;
  ReplicaGroup& replicas_;
  Step step_;
  std::uint64_t updates_ = 0;
};

}  // namespace

Outcome follow(const TrainSettings& settings, const Environment& environment) {
  ReplicaGroup replicas(environment, receiveHandshake(environment, settings), settings);
  reportReady(environment, replicas.replica().model.precision());
  replicas.broadcastState();

  FollowerJob job(environment, replicas);
  const auto turns = [](auto /*epoch*/, auto /*window*/, const StopToken& /*stop*/) {
    return std::optional(Window<Turn>{SIZE_MAX, [](auto, const StopToken&) { return Turn{}; }});
  };
  // The scheduler stops its source when the leader is done, and that must not pass for a signal.
  StopSource own(environment.stop.token());
  try {
    Outcome outcome = Scheduler({}, nullptr, *environment.ranks, own)
                          .run(job, turns, std::nullopt, {.threads = 1});
    outcome.progress.updates = job.updates();
    environment.onOutcome(outcome);
    return outcome;
  } catch (const PeerFailed&) {
    // It may be no more than the end of a stream. The leader tells of it, and gives the status.
    throw Stopped();
  }
}

}  // namespace fermata::trainer
