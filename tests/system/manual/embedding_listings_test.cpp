// Runs the listings on time limits, workers and leases in docs/guides/embedding.md, and that in
// docs/guides/spot.md. Those pages must match them.
#include <gmock/gmock.h>

#include "fermata/fermata.hpp"
#include "support/scratch.hpp"

namespace {

TEST(Manual, TheListingOnTimeLimitsStopsBeforeSlurmDoesAndRecordsWhy) {
  const fermata::test::Scratch scratch;
  fermata::StopSource stop;
  fermata::CheckpointStore store(scratch / "store", stop.token());
  ::setenv("SLURM_JOB_END_TIME", std::to_string(std::time(nullptr) + 2).c_str(), 1);
  const std::uint64_t stateBytes = 5;

  std::optional<std::chrono::steady_clock::time_point> deadline;
  if (const auto left = fermata::timeLeftInSlurm())
    deadline = std::chrono::steady_clock::now() + *left;
  fermata::TimeLimitPlanner planner(deadline, stop);
  fermata::RunRecorder recorder(store, &planner);
  store.warnOfLackOfSpace(stateBytes, stateBytes);
  planner.expectSave(stateBytes, recorder.earlier().saveTime);
  recorder.recordStart();

  ::unsetenv("SLURM_JOB_END_TIME");
  EXPECT_EQ(fermata::RunRecorder(store).earlier().process, ::getpid());
  planner.noteUpdate();
  planner.noteSave(std::chrono::milliseconds(700));
  EXPECT_TRUE(stop.takeSaveRequest()) << "no save had been timed";
  EXPECT_FALSE(stop.token().sleepFor(std::chrono::minutes(1)));
  recorder.recordEnd(stop.token().reason());
  const fermata::LastRun last = fermata::RunRecorder(store).earlier();
  EXPECT_EQ(last.ending, "stopped by the time limit");
  EXPECT_EQ(last.saveTime.count(), 700);
}

TEST(Manual, TheListingOnSpotMachinesResumesOnAnEmptyDisk) {
  const fermata::test::Scratch scratch;
  const std::string bucket = scratch / "mirror";
  const fermata::Cloud cloud = fermata::Cloud::None;
  fermata::StopSource stop;
  for (const std::string machine : {"first", "second"}) {
    const std::string folder = scratch / machine;
    const std::string best = folder + ".best";

    fermata::NoticeWatcher notices(stop, {.cloud = cloud});
    fermata::CheckpointStore store(folder, stop.token());
    fermata::Mirror mirror(store, {.destination = bucket, .attachments = {{"best", {best}}}});
    const std::optional<fermata::Generation> saved = store.latest();

    EXPECT_EQ(saved ? saved->read("state") + fermata::test::slurp(best) : "",
              machine == "first" ? "" : "firstfirst");
    fermata::test::overwrite(best, machine);
    store.save([&](fermata::Draft& draft) { draft.write("state", machine); });
    mirror.finish();
  }
}

TEST(Manual, TheListingOnWorkersRuns) {
  const fermata::test::Scratch scratch;
  const std::string script = scratch.write("evaluate.sh", "exit 3\n");
  const std::string model = "model.bin";
  const fermata::StopSource stop;
  std::string uploaded;
  const auto upload = [&](const std::string& file, const auto& /*token*/) { uploaded = file; };
  std::vector<std::string> endings;
  const auto log = [&](const std::string& line) { endings.push_back(line); };

  fermata::WorkerGroup workers(stop.token(), {.grace = std::chrono::seconds(2)});
  workers.add([&](const fermata::StopToken& token) { upload(model, token); });
  workers.add(fermata::ChildProcess{std::vector<std::string>{"sh", script, model}});
  for (const fermata::WorkerResult& result : workers.waitForAll()) log(result.ending());

  EXPECT_EQ(uploaded, model);
  EXPECT_THAT(endings, testing::ElementsAre("exited with 0", "exited with 3"));
}

TEST(Manual, TheListingOnLeasesRuns) {
  const fermata::StopSource stop;
  fermata::WorkerGroup workers(stop.token());
  const std::vector<std::string> command{"grep", "Cpus_allowed_list", "/proc/self/status"};
  fermata::WorkerResult result;

  fermata::ResourcePool pool(fermata::availableResources(), stop.token());
  const fermata::Lease lease = pool.request({.cpus = 1});  // Throws if that can never fit.
  if (const std::optional<fermata::Resources> held = lease.wait())
    result = workers.wait(workers.add({.body = command, .cpus = held->cpus}));

  EXPECT_THAT(result.output,
              testing::EndsWith("\t" + std::to_string(lease.held()->cpus[0]) + "\n"));
}

}  // namespace
