#include "fermata/resources.hpp"

#include <gmock/gmock.h>

#include <cstdlib>
#include <future>
#include <list>
#include <random>

#include "support/scratch.hpp"

namespace fermata {
namespace {

using testing::ElementsAre;
using testing::SizeIs;

class Pool : public testing::Test {
 protected:
  const Resources all{{2, 3, 6, 7}, {"0", "GPU-a"}};
  StopSource stop;
  ResourcePool pool{all, stop.token()};
};

TEST_F(Pool, ABundleIsGrantedWholeOrWaitsAndIsFreedByScope) {
  std::optional first = pool.request({1, 2});
  EXPECT_EQ(first->held(), (Resources{{2}, {"0", "GPU-a"}}));
  {
    const Lease second = pool.request({2, 1});
    EXPECT_EQ(second.held(), std::nullopt);
    auto waiting = std::async(std::launch::async, [&] { return second.wait(); });
    first.reset();
    EXPECT_EQ(waiting.get(), (Resources{{2, 3}, {"0"}}));
  }
  EXPECT_EQ(pool.request({4, 2}).held(), all);
}

TEST_F(Pool, ACancelledRequestEndsItsWaitAndLetsTheNextOnesBy) {
  const Lease first = pool.request({3});
  Lease large = pool.request({4});
  const Lease small = pool.request({1});
  EXPECT_EQ(small.held(), std::nullopt);
  auto waiting = std::async(std::launch::async, [&] { return large.wait(); });
  large.cancel();
  EXPECT_EQ(waiting.get(), std::nullopt);
  EXPECT_EQ(small.held(), (Resources{{7}}));
}

TEST_F(Pool, AStopClearsEveryLeaseAndEndsEveryWait) {
  const Lease granted = pool.request({4, 2});
  const Lease pending = pool.request({1});
  auto waiting = std::async(std::launch::async, [&] { return pending.wait(); });
  stop.requestStop();
  EXPECT_EQ(waiting.get(), std::nullopt);
  EXPECT_EQ(granted.held(), std::nullopt);
  EXPECT_EQ(pool.request({}).wait(), std::nullopt);
}

TEST_F(Pool, WhatCanNeverFitIsRefusedAtOnce) {
  EXPECT_EQ(test::messageOf<InputError>([&] {
              return pool.request({1, 3});
            }),
            "a lease of 3 GPUs can never be granted, since the capacity is 2");
  EXPECT_THROW(static_cast<void>(pool.request({5})), InputError);
  EXPECT_EQ(pool.request({4, 2}).held(), all);
  EXPECT_THROW(ResourcePool({{1, 1}}, {}), InputError);
}

TEST_F(Pool, ALeaseMayBeMovedAndOutliveItsPool) {
  Lease kept = pool.request({4});
  kept = ResourcePool({{9}}, {}).request({1});
  EXPECT_EQ(pool.request({4, 2}).held(), all);
  EXPECT_EQ(kept.held(), (Resources{{9}}));
}

TEST_F(Pool, WhateverIsAskedAndFreedEachUnitHasOneHolderAndTheFirstInLineDoesNotFit) {
  std::mt19937 random(1);
  std::list<std::pair<Bundle, Lease>> leases;
  for (int step = 0; step < 2000; ++step) {
    if (random() % 8 >= leases.size()) {
      const Bundle bundle{random() % 5, random() % 3};
      leases.emplace_back(bundle, pool.request(bundle));
    } else {
      leases.erase(std::next(leases.begin(), static_cast<int>(random() % leases.size())));
    }
    Resources left = all;
    bool anyWaits = false;
    for (const auto& [bundle, lease] : leases) {
      if (const std::optional<Resources> held = lease.held()) {
        ASSERT_TRUE(!anyWaits && held->cpus.size() == bundle.cpus &&
                    held->gpus.size() == bundle.gpus);
        for (const int cpu : held->cpus) ASSERT_EQ(std::erase(left.cpus, cpu), 1U);
        for (const std::string& gpu : held->gpus) ASSERT_EQ(std::erase(left.gpus, gpu), 1U);
      } else if (!std::exchange(anyWaits, true)) {
        ASSERT_TRUE(bundle.cpus > left.cpus.size() || bundle.gpus > left.gpus.size());
      }
    }
  }
}

/// The root directory of a machine that has only the given files.
struct FakeRoot : test::Scratch {
  FakeRoot(std::initializer_list<std::pair<std::string, std::string>> files) {
    for (const auto& [name, content] : files) {
      std::filesystem::create_directories((path() / name).parent_path());
      write(name, content);
    }
  }
};

Resources resourcesWith(const FakeRoot& root) { return availableResources(root.path()); }
std::uint64_t memoryWith(const FakeRoot& root) { return availableMemory(root.path()); }

TEST(Capacity, FreeMemoryIsTheLeastThatTheMachineAndEachCgroupHaveLeft) {
  const auto freeWith = [](const FakeRoot& root) { return freeMemory(root.path()); };
  const std::pair<std::string, std::string> machine{"proc/meminfo",
                                                    "MemFree: 1 kB\nMemAvailable: 100 kB\n"};
  EXPECT_EQ(freeWith({}), 0U);
  EXPECT_EQ(freeWith({machine}), 102'400U);
  const auto unified = [&](const char* high) {
    return freeWith(
        {machine,
         {"proc/self/cgroup", "0::/pod/box\n"},
         {"sys/fs/cgroup/pod/memory.max", "9000\n"},
         {"sys/fs/cgroup/pod/memory.high", high},
         {"sys/fs/cgroup/pod/memory.current", "8000\n"},
         {"sys/fs/cgroup/pod/memory.stat", "file 999\ninactive_file 300\nactive_file 20\n"},
         {"sys/fs/cgroup/pod/box/memory.max", "max\n"}});
  };
  EXPECT_EQ(unified("max\n"), 1320U);
  EXPECT_EQ(unified("7000\n"), 0U);
  EXPECT_EQ(freeWith({machine,
                      {"proc/self/cgroup", "4:memory:/job\n"},
                      {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"},
                      {"sys/fs/cgroup/memory/job/memory.limit_in_bytes", "5000\n"},
                      {"sys/fs/cgroup/memory/job/memory.usage_in_bytes", "4000\n"},
                      {"sys/fs/cgroup/memory/job/memory.stat",
                       "inactive_file 1\ntotal_inactive_file 50\n"}}),
            1050U);
}

TEST(Capacity, AQuotaAnywhereAboveTheCgroupLimitsTheCpus) {
  const std::vector<int> mask = resourcesWith({}).cpus;
  if (mask.size() < 2) GTEST_SKIP() << "there is only one CPU";
  const auto unified = [](const char* parent, const char* own) {
    return resourcesWith({{"proc/self/cgroup", "0::/pod/box\n"},
                          {"sys/fs/cgroup/pod/cpu.max", parent},
                          {"sys/fs/cgroup/pod/box/cpu.max", own}})
        .cpus;
  };
  EXPECT_EQ(unified("max 100000\n", "max 100000\n"), mask);
  EXPECT_THAT(unified("50000 100000\n", "max 100000\n"), ElementsAre(testing::AnyOfArray(mask)));
  EXPECT_THAT(unified("max 100000\n", "150000 100000\n"), SizeIs(2));

  const auto firstVersion = [](const char* quota) {
    return resourcesWith({{"proc/self/cgroup", "3:cpuset:/\n2:cpu,cpuacct:/docker/box\n"},
                          {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota},
                          {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}})
        .cpus;
  };
  EXPECT_EQ(firstVersion("-1\n"), mask);
  EXPECT_THAT(firstVersion("100000\n"), SizeIs(1));
}

TEST(Capacity, TheGpusAreTheVisibleOnesOrElseThoseWithADeviceFile) {
  const auto gpus = [] {
    return resourcesWith({{"dev/nvidia2", ""}, {"dev/nvidia5", ""}, {"dev/nvidiactl", ""}}).gpus;
  };
  ::setenv("CUDA_VISIBLE_DEVICES", "3,GPU-8a,-1,0", 1);
  EXPECT_THAT(gpus(), ElementsAre("3", "GPU-8a"));
  ::setenv("CUDA_VISIBLE_DEVICES", "", 1);
  EXPECT_THAT(gpus(), ElementsAre());
  ::unsetenv("CUDA_VISIBLE_DEVICES");
  EXPECT_THAT(gpus(), ElementsAre("0", "1"));
}

TEST(Capacity, ALimitAnywhereAboveTheCgroupBoundsTheMemory) {
  EXPECT_EQ(memoryWith({{"proc/self/cgroup", "0::/pod/box\n"},
                        {"sys/fs/cgroup/pod/memory.max", "1048576\n"},
                        {"sys/fs/cgroup/pod/box/memory.max", "max\n"}}),
            1U << 20);
  const auto firstVersion = [](const char* limit) {
    return memoryWith({{"proc/self/cgroup", "4:memory:/job\n"},
                       {"sys/fs/cgroup/memory/job/memory.limit_in_bytes", limit}});
  };
  EXPECT_EQ(firstVersion("4096\n"), 4096U);
  EXPECT_EQ(firstVersion("9223372036854771712\n"), memoryWith({}));
}

}  // namespace
}  // namespace fermata
