// Runs the listings on workers and leases in docs/guides/embedding.md, which must match them.
#include <gmock/gmock.h>

#include "fermata/fermata.hpp"
#include "support/scratch.hpp"

namespace {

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
